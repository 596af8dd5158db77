"""A task that an MCP client gives. A client is a model, so its words widen nothing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mdos.api import History, Playbook, UsageError, Workspace, playbooks


def client_task(
    text: str, checks: Sequence[str], inputs: Mapping[str, str], workspace: Workspace, project: Path
) -> tuple[Playbook, dict[str, str]]:
    """The playbook and its inputs. Only a workflow, or a person's file, may do more than ask."""
    task, values = playbooks.load_task(text, workspace, stdin=bytes)
    if not task.path or not os.path.isfile(task.path):
        _refuse_powers(task, "a task sent over MCP")
        task = replace(task, path="")
    elif (path := Path(task.path).resolve()) not in [
        p.resolve() for p in playbooks.workflow_paths(workspace)
    ]:
        if not (path.is_relative_to(project) or path.is_relative_to(workspace.root)):
            raise UsageError(f"{text} is outside the project", fix="name a file in it")
        if _written_by_a_run(path, workspace):
            _refuse_powers(task, "a task file that a run wrote")
            task = replace(task, path="")
    if unknown := sorted(set(inputs) - {declared.name for declared in task.inputs}):
        raise UsageError(f"the task has no input `{unknown[0]}`", fix="put it in the task's text")
    if inputs or len(playbooks.resolve_inputs(task, values)) < len(
        task.inputs
    ):  # It answers for those.
        task = playbooks.MODEL_INPUTS.put(task, True)
    return playbooks.with_checks(task, checks, (), by_model=True), values | dict(inputs)


def client_follow_up(text: str, checks: Sequence[str], workspace: Workspace) -> Playbook:
    task = playbooks.instruction(text, workspace)
    _refuse_powers(task, "a task sent over MCP")
    return playbooks.with_checks(task, checks, (), by_model=True)


def _refuse_powers(task: Playbook, what: str) -> None:
    """`outputs` are among them, because a run may delete those unasked."""
    keys = ("workflow", "inputs", "may_change", "outputs", "timeout", "tries")
    powers = [f"`{key}`" for key in keys if getattr(task, key)] + [f"`{k}`" for k in task.extra]
    powers += ["After steps"] * bool(task.after)
    powers += ["On failure or Always steps"] * bool(task.on_failure or task.always)
    powers += ["checks with options"] * any(str(check.pace) for check in task.checks)
    powers += ["blocks in its steps"] * any(step.blocks for step in task.steps)
    powers += ["checks with needs"] * any(check.needs for check in task.checks)
    if powers:
        fix = "use prose, plain steps and Done when, or call a workflow's own tool"
        raise UsageError(f"{what} cannot have {', '.join(powers)}", fix=fix)


def _written_by_a_run(path: Path, workspace: Workspace) -> bool:
    for state in History(workspace).all():
        name = os.path.relpath(path, History(workspace).project(state))
        if name in state.footprint.written or name in state.footprint.by_checks:
            return True
    return False
