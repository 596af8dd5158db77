"""Which runs can be learned from, and under what name."""

import re
from collections.abc import Sequence
from pathlib import Path

from mdos.api import (
    History,
    State,
    UsageError,
    Workspace,
    one_line,
    playbooks,
    program,
    wording,
)
from mdos_plugins.missions.stores import ROWS

RUNBOOK = "learn"


def meant(workspace: Workspace, run_id: str) -> list[State]:
    """The run, or if it is one of `learn` itself, those that it learns from."""
    state = History(workspace).load(run_id)
    for _, words in playbooks.operations_of(state.started.task):
        if words[0] == "learn":
            sources = words[3:] or [state.variables.get("run", run_id)]
            return [History(workspace).load(source) for source in sources]
    return [state]


def admit(workspace: Workspace, states: Sequence[State], name: str | None, kind: str) -> str:
    """The name to learn under. `kind` is `workflow`, `replace` or `skill`. Raises UsageError."""
    for state in states:
        if state.status != "achieved":
            problem = (
                f"run {state.run} is {wording.verdict(state)}, and only an achieved run is learned"
            )
            raise UsageError(problem, fix=f"pick one from `{program()} runs`")
        if ROWS.get(state.playbook):
            raise UsageError(f"run {state.run} ran rows", fix="learn from the run of one row")
    state = states[0]
    workflow = state.playbook.workflow
    if state.started.task.workflow and not state.progress.model_steps and kind != "skill":
        raise UsageError(f"run {state.run} followed the workflow {workflow}, and used no model")
    mended = workflow if state.progress.repaired and kind != "skill" else ""
    slug = "-".join(re.findall(r"[^\W_]+", wording.objective(state).lower())[:5])[:64]
    name = (mended or slug if name is None else name).removesuffix(".md")
    if not (mended and name == mended) and not re.fullmatch(r"\w[\w-]{0,63}", name):
        fix = "give --name letters, digits and `-`, such as weekly-totals"
        raise UsageError(f"`{one_line(name)}` cannot be a name", fix=fix)
    if name.lower() in (*playbooks.NOT_RUNBOOKS, "readme", RUNBOOK):
        raise UsageError(f"the name `{name}` is reserved", fix="give another --name")
    if kind == "skill" and (workspace.skills / name).exists():
        raise UsageError(f"there is a skill `{name}` already", fix="give another --name")
    if kind == "workflow" and name != mended and workflow_path(workspace, name).exists():
        fix = "give another --name, or pass --replace to see the change as a diff"
        raise UsageError(f"there is a workflow `{name}` already", fix=fix)
    return name


def workflow_path(workspace: Workspace, name: str) -> Path:
    return playbooks.workflow_named(workspace, name) or workspace.workflows / f"{name}.md"
