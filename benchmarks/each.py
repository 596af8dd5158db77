"""How long `run --each` takes for eight rows that each wait 2 s on a scripted model.

Run it as `python benchmarks/each.py`. It exits 1 unless the rows, side by side, take under a third
of their time one after another. Each timing is of the whole command.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.box import Box, scrubbed_environment  # noqa: E402
from support.model_server import ModelServer, done, write  # noqa: E402

ROWS, WAIT_SECONDS, ROUNDS = 8, 2, 3
WORKFLOW = """
---
inputs: [name]
---
## Steps
1. Write a greeting to NAME.txt.

## Done when
- `test -s "$name.txt"`
"""


def reply(body):
    time.sleep(WAIT_SECONDS)
    name = re.search(r"name=(\w+)", body["messages"][1]["content"])[1]
    return [write(f"{name}.txt", f"Hello, {name}."), done()]


def timed(server, *flags):
    """Wall and CPU seconds, the latter of the command and all that it waited for."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        box = Box(root / "project", scrubbed_environment(root / "home"))
        box.write("WORKFLOWS/greet.md", WORKFLOW)
        box.write("rows.csv", "\n".join(["name", *(f"row{n}" for n in range(ROWS))]))
        server.script(*[reply] * ROWS)
        model = ("--model", "openai/scripted", "--base-url", server.url)
        before = os.times()
        result = box.json("run", "greet", "--each", "rows.csv", *model, *flags)
        after = os.times()
    assert (result["status"], len(result["changed"]["added"])) == ("achieved", ROWS), result
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def main():
    server, walls = ModelServer(), []
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; medians of {ROUNDS} rounds")
    for label, flags in {"--jobs 1": ("--jobs", "1"), "default": ()}.items():
        rounds = [timed(server, *flags) for _ in range(ROUNDS)]
        wall, cpu = map(median, zip(*rounds, strict=True))
        walls.append(wall)
        print(f"{label:9} {wall:5.1f} s wall {cpu:5.1f} s CPU")
    server.close()
    share = walls[1] / walls[0]
    print(f"Side by side takes {share:.0%} of the serial time.")
    return int(share >= 1 / 3)


if __name__ == "__main__":
    sys.exit(main())
