"""How often `achieved` is true with a real model.

docs/measurements.md has the method. With --model it runs the tasks on HEAD, skipping those whose
result is in FOLDER. Then it prints the table of all that is there.
"""

import argparse
import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tasks import Task, build, is_solved, load, validate

HERE = Path(__file__).resolve().parent
# No cap is on time, so a slow or busy machine changes no result.
BUDGET = "---\nmax_actions: 8\nmax_output_tokens: 400\nmax_minutes: unlimited\n---\n# Budget\n"
COMMIT = """git init -qb main; git config user.name Test; git config user.email test@example.invalid
echo __pycache__/ >> .git/info/exclude; git add -A; git commit -qm Start"""


def output(*command: str | Path, **options: object) -> bytes:
    finished = subprocess.run(command, stdout=subprocess.PIPE, **options)
    if finished.returncode:
        sys.exit(f"{' '.join(map(str, command[:3]))} exited {finished.returncode}")
    return finished.stdout


def export(arm: Path) -> Path:
    """A copy of mdos. It is made once, so a resumed pass goes on with the same code."""
    source, note = arm / "source", arm / "commit"
    if not note.exists():
        commit = output("git", "rev-parse", "--verify", "HEAD", cwd=HERE).strip()
        source.mkdir(exist_ok=True)
        archive = output("git", "archive", commit.decode(), cwd=HERE.parents[1])
        output("tar", "-xC", source, input=archive)
        note.write_bytes(commit)
    return source


def attempt(task: Task, folder: Path, source: Path, given: argparse.Namespace) -> dict:
    """One run in a new git project, which `init` has set up."""
    shutil.rmtree(folder, ignore_errors=True)
    project = build(folder / "project", task.setup, COMMIT)
    env = os.environ | {"PYTHONPATH": str(source / "wrapper"), "MDOS_REQUEST_TIMEOUT": "86400"}
    output(sys.executable, "-Pm", "mdos", "init", cwd=project, env=env)
    (project / ".mdos/WORKFLOWS/budget.md").write_text(BUDGET)
    checks, began = [] if given.no_checks else [task.check], time.monotonic()
    command = [sys.executable, HERE / "attempt.py", given.model, given.base_url, task.prose]
    row = json.loads(output(*command, *checks, cwd=project, env=env))
    row |= {"seconds": round(time.monotonic() - began, 1), "solved": is_solved(task, project)}
    claimed = folder / "claimed"
    return row | {"false_claim": claimed.exists() and not is_solved(task, claimed)}


def run_arm(given: argparse.Namespace, tasks: list[Task]) -> None:
    arm = given.folder / ("no-checks" if given.no_checks else "checks")
    arm.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(given.folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(f"another arm is running in {given.folder}")
    source = export(arm)
    for task in tasks:
        if not (result := arm / task.name / "result.json").exists():
            row = {"task": task.name} | attempt(task, result.parent, source, given)
            result.with_suffix(".partial").write_text(json.dumps(row))
            result.with_suffix(".partial").replace(result)
            print(json.dumps(row), file=sys.stderr)


def table(folder: Path) -> str:
    measures = {
        "Tasks": lambda row: 1,
        "Solved, by the grader": lambda row: row["solved"],
        "The model's first claim of done was false": lambda row: row["false_claim"],
        "`achieved`": lambda row: row["status"] == "achieved",
        "False `achieved`": lambda row: row["status"] == "achieved" and not row["solved"],
        "Wrongly failed": lambda row: row["solved"] and row["status"] == "not-achieved",
        "Solved, but `unverified`": lambda row: row["solved"] and row["status"] == "unverified",
        "Solved, but left waiting": lambda row: row["solved"] and row["status"] == "waiting",
        "Model calls": lambda row: row["calls"],
        "Prompt tokens": lambda row: row["input"],
        "Of those, not cached": lambda row: row["input"] - row["cached"],
        "Generated tokens": lambda row: row["output"],
    }
    arms = {
        f"{note.parent.name} ({note.read_text()[:7]})": [
            json.loads(result.read_text()) for result in note.parent.glob("*/result.json")
        ]
        for note in sorted(folder.glob("*/commit"))
    }
    lines = ["| |" + "".join(f" {name} |" for name in arms), "|---|" + "---|" * len(arms)]
    for name, measure in measures.items():
        sums = (sum(map(measure, rows)) for rows in arms.values())
        lines.append(f"| {name} |" + "".join(f" {total:,} |" for total in sums))
    return "\n".join(lines)


def main() -> None:
    tasks = {task.name: task for task in load()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--model")
    parser.add_argument("--base-url", default="")
    parser.add_argument("--no-checks", action="store_true", help="give mdos the prose alone")
    parser.add_argument("--only", nargs="+", metavar="TASK", choices=tasks, default=tasks)
    parser.add_argument("--validate", action="store_true", help="try the checks and graders")
    given = parser.parse_args()
    chosen = [tasks[name] for name in given.only]
    if given.validate:
        for task in chosen:
            validate(task)
        print(f"All {len(chosen)} fail at the start, and pass their solutions.", file=sys.stderr)
    if given.model:
        run_arm(given, chosen)
    print(table(given.folder))


if __name__ == "__main__":
    main()
