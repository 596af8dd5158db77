"""What memory and the offers add to a start, and how often a run is given the right one.

Run it as `python benchmarks/recall.py`. Each timing is of one call in a new process.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from memory.corpus import fill, misses, reworded  # noqa: E402

ROUNDS = 5
TASK = "The staging database job fails after the billing export; find the commit and fix the test"
TIMED = """
import sys, time
from pathlib import Path
from mdos.workspace.memory import briefing, offers_text
from mdos.workspace.skills import skill_folders
from mdos.workspace.config import Settings
from mdos.system.common import Workspace
workspace = Workspace(Path(sys.argv[1]))
wall, cpu = time.perf_counter(), time.process_time()
skill_folders(workspace, Settings())
briefing(workspace, sys.argv[2])
offers_text(workspace, Settings(), sys.argv[2])
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def report(label: str, root: Path, rounds: int) -> None:
    command = [sys.executable, "-c", TIMED, str(root), TASK]
    times = [subprocess.check_output(command).split() for _ in range(rounds)]
    wall, cpu = (median(map(float, column)) * 1000 for column in zip(*times, strict=True))
    print(f"{label}: {wall:.1f} ms, {cpu:.1f} ms of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name in ("WORKFLOWS", "SKILLS"):
            shutil.copytree(REPOSITORY / name, root / name)
        shutil.copy(REPOSITORY / "MEMORY.md", root)
        report("starter files, cold", root, 1)
        report("starter files, warm", root, ROUNDS)
        fill(root)
        report("10,000 entries and 1,000 skills, cold", root, 1)
        report("10,000 entries and 1,000 skills, warm", root, ROUNDS)
        for kind in ("entry", "skill"):
            asked, missed = len(reworded(kind)), misses(root, kind, held_out=True)
            print(f"the right {kind} is given for {asked - len(missed)} of {asked} queries")


if __name__ == "__main__":
    main()
