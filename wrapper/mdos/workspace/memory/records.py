"""Each playbook's record of verdicts and cost, and whether it may still be chosen automatically."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdos.core.journal import State
from mdos.system.common import UsageError, Workspace, digest
from mdos.workspace.markdown import read_text
from mdos.workspace.memory import kept
from mdos.workspace.playbooks import workflow_named
from mdos.workspace.skills import known_paths

# mdos follows these itself, or a person starts them. No model chooses one.
OWN_RUNBOOKS = (
    *("budget", "intake", "persist", "verify"),
    *("adopt", "compact-memory", "correct", "examine", "improve", "learn"),
)
FAILURES = 3
SUCCESSES = 2
MOST_RUNS = 100


@dataclass(frozen=True)
class _Use:
    """One run of a playbook. `version` is a digest of its text at the time."""

    path: str
    version: str
    status: str
    cost_usd: float | None = None


@dataclass(frozen=True)
class Record:
    """A playbook's latest runs. It is `queued` for improvement while it is `out` and unedited."""

    path: str
    runs: int = 0
    achieved: int = 0
    not_achieved: int = 0
    cost_usd: float | None = 0.0
    out: bool = False
    queued: bool = False


def record_run(workspace: Workspace, state: State) -> None:
    """Add the verdict to the run's workflow and skills. A resumed run replaces its earlier one."""
    refused = state.status == "not-achieved" and state.decisions and not state.decisions[-1].allowed
    status, cost = "denied" if refused else state.status, state.result().cost_usd
    for path in _paths(workspace, state.playbook.workflow, state.playbook.skills):
        with kept.updating(_file(workspace, path), _Use) as uses:
            uses.pop(state.run, None)
            uses[state.run] = _Use(path, _version(workspace, path), status, cost)
            for run in list(uses)[:-MOST_RUNS]:
                del uses[run]


def record_of(workspace: Workspace, path: str) -> Record:
    """`path` is a workflow or a SKILL.md, relative to the workspace."""
    uses = list(kept.load(_file(workspace, path), _Use).values())
    return _sum_up(workspace, uses) if uses else Record(path)


def all_records(workspace: Workspace) -> list[Record]:
    """Those of the playbooks that have run and still exist, by path."""
    every = (list(kept.load(file, _Use).values()) for file in _folder(workspace).glob("*.json"))
    records = [_sum_up(workspace, uses) for uses in every if uses]
    return sorted((r for r in records if (workspace.root / r.path).exists()), key=lambda r: r.path)


def improve_queue(workspace: Workspace) -> list[str]:
    """The paths of the playbooks that keep failing, and that nobody has edited since."""
    return [record.path for record in all_records(workspace) if record.queued]


def refuse_if_out(workspace: Workspace, workflow: str = "", skills: Sequence[str] = ()) -> None:
    """Raise UsageError if one of these, which no person named, is out of automatic choice."""
    if Path(workflow.strip()).stem.lower() in OWN_RUNBOOKS:
        raise UsageError(f"only a person may choose {workflow}", fix="do the task without it")
    for path in _paths(workspace, workflow, skills):
        if record_of(workspace, path).out:
            raise UsageError(
                f"{path} failed {FAILURES} times in a row, so only a person may choose it",
                fix="do the task without it",
            )


def _sum_up(workspace: Workspace, uses: list[_Use]) -> Record:
    """Only `achieved` and `not-achieved` make or break a streak."""
    failed_as, failures, successes = None, 0, 0
    for use in uses:
        if use.status == "not-achieved":
            failures, successes = failures + 1, 0
            if failures >= FAILURES:
                failed_as, failures = use.version, 0
        elif use.status == "achieved":
            failures, successes = 0, successes + 1 if use.version != failed_as else 0
            failed_as = None if successes >= SUCCESSES else failed_as
    path, statuses = uses[0].path, [use.status for use in uses]
    costs = [use.cost_usd for use in uses if use.cost_usd is not None]
    return Record(
        path,
        len(uses),
        statuses.count("achieved"),
        statuses.count("not-achieved"),
        round(sum(costs), 8) if len(costs) == len(uses) else None,
        out=failed_as is not None,
        queued=failed_as is not None and failed_as == _version(workspace, path),
    )


def _paths(workspace: Workspace, workflow: str, skills: Sequence[str]) -> list[str]:
    name = re.sub(r"(?i)\.md$", "", Path(workflow.strip()).name)
    path = workflow_named(workspace, name) if name else None
    workflows = [os.path.relpath(path, workspace.root)] if path else []
    return workflows + (known_paths(workspace, skills) if skills else [])


def _version(workspace: Workspace, path: str) -> str:
    try:
        return digest(read_text(workspace.root / path).strip())
    except UsageError:
        return ""


def _folder(workspace: Workspace) -> Path:
    return workspace.state / "records"


def _file(workspace: Workspace, path: str) -> Path:
    return _folder(workspace) / f"{digest(path)}.json"
