"""What missions and rows keep with a run."""

from dataclasses import dataclass
from pathlib import Path

from mdos.api import Extra, Playbook, Runs, Store, digest


@dataclass(frozen=True)
class Rows:
    """The task of `--each`, with the inputs of each row and those that all share.

    `doubts` are the rows that may be no jobs: each one's number, and why.
    """

    task: Playbook
    rows: list[dict[str, str]]
    shared: dict[str, str]
    jobs: int | None = None
    doubts: tuple[tuple[int, str], ...] = ()


CHECKLIST = Extra("mission", str)
"""The path of a mission's file."""
IS_ITEM = Extra("item", bool)
COMMIT = Extra("commit", bool)
JOBS = Extra("jobs", int)
ROWS = Extra("each", Rows)

LEFT_OUT = Store("each.left_out", bool)
"""Whether a person said that a row is no job."""
EARLIER = Store("mission.earlier", str)
"""The mission's run before this one."""


def latest_run_file(runs: Runs, mission: Playbook) -> Path:
    """Names the latest run of this mission in this project."""
    plan = Path(CHECKLIST.get(mission) or "").resolve()
    return runs.workspace.state / "missions" / digest(str(runs.project), str(plan))
