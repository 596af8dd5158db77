"""Playbooks that run beside a run's own steps: the moments' runbooks, and workflows as tools."""

import os
import re
from dataclasses import replace

from mdos.core.journal import Playbook, Step
from mdos.system.common import UsageError, Workspace
from mdos.workspace.markdown import Warn, ignore
from mdos.workspace.playbooks.parse import NOT_RUNBOOKS, load_playbook
from mdos.workspace.playbooks.tasks import find_workflow

MOMENTS = ("intake", "budget", "persist")
MOMENT_SECONDS = 60


def load_moment(workspace: Workspace, name: str, warn: Warn = ignore) -> Playbook:
    """The scripts in one of the `MOMENTS`' runbooks. Without the file, there are none."""
    path = workspace.workflows / f"{name}.md"
    if not os.path.lexists(path):
        return Playbook(name, "")
    runbook = load_playbook(path)
    for step in runbook.all_steps:
        if not step.blocks:
            problem = "this step has no script, and no model reads this file"
            fix = "give it a `sh run` block"
            warn(UsageError(problem, path=path, line=step.line, fix=fix))
    if name == "budget":  # Its `agent` blocks are the meter's settings.
        runbook = replace(runbook, steps=tuple(map(_without_operations, runbook.steps)))
    _require_scripts(runbook, f"{path.name} can hold only scripts")
    steps = tuple(step for step in runbook.steps if step.blocks)
    return replace(runbook, steps=steps, timeout=runbook.timeout or MOMENT_SECONDS)


def load_tool(workspace: Workspace, name: str) -> Playbook:
    """The workflow, if it can be a tool. Raises UsageError."""
    workflow = find_workflow(workspace, name)
    refusal = f"`{name}` cannot be a tool"
    if name.lower() in NOT_RUNBOOKS or not workflow.steps:
        fix = "take it out of `tools`"
        raise UsageError(f"{refusal}: it is no list of steps to run", path=workflow.path, fix=fix)
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        fix = "rename it, with up to 64 letters, digits, `-` and `_`"
        raise UsageError(f"{refusal}: models refuse such a name", path=workflow.path, fix=fix)
    for step in workflow.all_steps:
        if not step.scripted:
            problem = f"{refusal}: a model would have to do this step"
            fix = "give it a `sh run` block, or take the workflow out of `tools`"
            raise UsageError(problem, path=workflow.path, line=step.line, fix=fix)
    _require_scripts(workflow, refusal)
    return workflow


def _without_operations(step: Step) -> Step:
    return replace(step, blocks=tuple(block for block in step.blocks if block.kind != "agent"))


def _require_scripts(playbook: Playbook, refusal: str) -> None:
    for step in playbook.all_steps:
        if step.of("confirm") or step.rollback:
            found = "waits for a sign-off"
        elif step.of("agent"):
            found = "has an `agent` block"
        else:
            continue
        fix = "keep such steps for workflows that are run by name"
        problem = f"{refusal}: this step {found}"
        raise UsageError(problem, path=playbook.path, line=step.line, fix=fix)
