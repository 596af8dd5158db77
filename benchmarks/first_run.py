"""The first `./agent run task.md` in a fresh clone: the released commit against HEAD.

It uses your package index with an empty cache, and exits 1 if HEAD takes longer.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import MB, machine, options, progress, scrubbed_environment

REPOSITORY = Path(__file__).resolve().parents[1]
COMMITS = {"released": "dc2204b1c4399d20d56e3db0cd80f28681576789", "today": "HEAD"}
INDEX_SETTINGS = re.compile(r"PIP_.*|SSL_CERT_.*|REQUESTS_CA_BUNDLE|.*_PROXY", re.IGNORECASE)
TARGET = 1.0


def first_run(commit: str, folder: Path) -> dict[str, float]:
    """What a person with Python and pip, and no uv, waits for."""
    clone, tools = folder / "clone", folder / "bin"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    env = scrubbed_environment(folder / "home") | {"PATH": f"{tools}:/usr/bin:/bin"}
    env |= {name: value for name, value in os.environ.items() if INDEX_SETTINGS.fullmatch(name)}
    env["PIP_CACHE_DIR"] = str(folder / "pip-cache")
    if shutil.which("uv", path=env["PATH"]):
        sys.exit("uv is in /usr/bin, so the set-up would not use pip")

    def seconds(*command: str | Path, cwd: Path = clone) -> float:
        began = time.perf_counter()
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - began

    seconds("git", "clone", "-q", REPOSITORY, clone, cwd=folder)
    seconds("git", "checkout", "-q", commit)
    figures = {"First run, s": seconds("./agent", "run", "task.md"), ".venv, MB": size(clone)}
    # Opening a hosted model is what first needs litellm. `doctor` does that, and calls nothing.
    env["ANTHROPIC_API_KEY"] = "dummy-key-for-benchmarks"
    figures["Then `doctor` with a provider's key, s"] = seconds("./agent", "doctor")
    return figures | {".venv after that, MB": size(clone)}


def size(clone: Path) -> float:
    return sum(path.lstat().st_blocks for path in (clone / ".venv").rglob("*")) * 512 / MB


def main() -> None:
    given = options(__doc__, rounds=3).parse_args()
    given.cache.mkdir(parents=True, exist_ok=True)
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in COMMITS}
    for number in range(given.rounds):
        for name in sorted(COMMITS, reverse=bool(number % 2)):
            with tempfile.TemporaryDirectory(dir=given.cache) as folder:
                runs[name].append(first_run(COMMITS[name], Path(folder)))
            progress(f"{name}: {runs[name][-1]}")
    print(f"{machine()}\n\n| | Released | Today | Today / released |\n|---|---|---|---|")
    ratios = {}
    for figure in runs["today"][0]:
        before, now = (median(run[figure] for run in runs[name]) for name in COMMITS)
        ratios[figure] = now / before
        print(f"| {figure} | {before:.1f} | {now:.1f} | {now / before:.2f} |")
    sys.exit(ratios["First run, s"] > TARGET)


if __name__ == "__main__":
    main()
