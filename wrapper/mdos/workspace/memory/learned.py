"""Knowing a task again: the workflow that was learned from it, and when to suggest one."""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from mdos.core.journal import Extra, Playbook, State
from mdos.core.journal import events as ev
from mdos.system.common import UsageError, Workspace, digest, program, write_atomic
from mdos.workspace.markdown import read_text
from mdos.workspace.memory.records import refuse_if_out
from mdos.workspace.playbooks import find_workflow, workflow_paths


def fingerprint(task: Playbook) -> str:
    """The same for a task however it was saved. Flags and inputs' values are no part of it."""
    lines = unicodedata.normalize("NFC", task.text).strip().split("\n")
    return digest(*filter(None, map(str.rstrip, lines)))


def origin(playbook: Playbook) -> dict[str, str]:
    """The `learned` key of a workflow: its `run`, `task`, `model_calls` and `cost_usd`."""
    found = Extra("learned", dict[str, str]).get(playbook)
    return found if isinstance(found, dict) else {}


def reuse(
    workspace: Workspace, task: Playbook, given: Collection[str]
) -> tuple[Playbook, list[ev.Event]]:
    """The task, to be done by the newest workflow that was learned from it, and what to say."""
    workflow = None if task.workflow else _learned_from(workspace, fingerprint(task))
    # An input that the workflow lacks makes this another task.
    if workflow is None or set(given) - {declared.name for declared in workflow.inputs}:
        return task, []
    try:
        refuse_if_out(workspace, workflow.name)
    except UsageError as refusal:
        return task, [ev.Noted("hint", f"The learned workflow was not used: {refusal.problem}.")]
    joined = replace(
        workflow,
        name=task.name,
        text=task.text,
        path=task.path,
        title=task.title,
        inputs=tuple({held.name: held for held in workflow.inputs + task.inputs}.values()),
        checks=task.checks or workflow.checks,
        may_change=tuple(dict.fromkeys(workflow.may_change + task.may_change)),
    )
    said = f"This task was learned before, so the run follows WORKFLOWS/{workflow.name}.md."
    return joined, [ev.Noted("hint", said)]


def _learned_from(workspace: Workspace, task: str) -> Playbook | None:
    names = []
    for path in workflow_paths(workspace):
        with suppress(UsageError):
            names += [path.stem] if task in read_text(path) else []
    found = (find_workflow(workspace, name) for name in names)
    ours = (workflow for workflow in found if origin(workflow).get("task") == task)
    return max(ours, key=lambda workflow: origin(workflow).get("run", ""), default=None)


def learning_hints(workspace: Workspace, state: State, ended: ev.Ended) -> list[ev.Event]:
    """A hint for a run that a model mended, or whose task a model has done before."""
    if ended.status != "achieved" or not state.progress.model_steps or state.started.parent:
        return []
    task, learn = state.started.task, f"{program()} learn {state.run}"
    if state.progress.repaired and state.playbook.workflow:
        return [ev.Noted("hint", f"A model mended a step. `{learn}` offers its fix as a diff.")]
    if task.workflow:
        return []
    first = workspace.state / "achieved" / fingerprint(task)
    if not first.exists():
        write_atomic(first, state.run)
    elif first.read_text(errors="replace") != state.run:
        said = f"This task recurs. `{learn} --name NAME` turns this run into a workflow."
        return [ev.Noted("hint", said)]
    return []
