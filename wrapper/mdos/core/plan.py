"""Plan: an agent's own steps and checks, or its choice of a workflow.

Written steps are their own plan, and never come here.
"""

from dataclasses import replace
from typing import Any

from mdos.core.agents.brief import task_text
from mdos.core.intake import called, check_operations, notices
from mdos.core.journal import Check, Step, stores
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.system.common import UsageError
from mdos.system.common.phrases import one_line
from mdos.system.prompts import render
from mdos.system.shell import bash
from mdos.system.tools import Refused
from mdos.workspace.memory import refuse_if_out
from mdos.workspace.playbooks import find_workflow, merge, resolve_inputs
from mdos.workspace.skills import skill_text

MAX_STEPS = MAX_CHECKS = 20
MAX_SKILLS = 2


def plan(run: Run, given: dict[str, Any]) -> tuple[str, list[ev.Event]]:
    """What the model is told, and the events that set its plan. Raises Refused."""
    state = run.state
    if state.verdict:
        raise Refused(render("work/plan-too-late"))
    if state.progress.plan_fixed:
        from mdos.core.verdict.correction import correct

        return correct(run, _checks(given))
    free = state.planned_by in ("default", "model")
    try:
        if free and given.get("workflow"):
            return _follow(run, given["workflow"], given.get("inputs", {}))
        names = given.get("skills", [])[:MAX_SKILLS]
        skills = [skill_text(run.workspace, run.settings, name) for name in names]
        refuse_if_out(run.workspace, skills=names)
    except UsageError as error:
        raise Refused(str(error)) from error
    base = state.started.task if free else state.playbook
    own = state.started.task.checks
    kept = tuple(check for check in base.checks if check.author == "person" or check in own)
    playbook = replace(base, checks=kept + _checks(given), skills=base.skills + tuple(names))
    steps = tuple(
        Step(one_line(text, 120), text) for text in given.get("steps", ()) if text.strip()
    )
    if len(steps) > MAX_STEPS:
        raise Refused(f"a plan has at most {MAX_STEPS} steps")
    if not (steps or given.get("checks") or names):
        raise Refused("give `steps` and `checks`, or a `workflow`")
    events: list[ev.Event] = [
        ev.Planned(replace(playbook, steps=steps or state.playbook.steps), "model")
        if free
        else ev.ChecksAdded(playbook)
    ]
    events += [stores.STOP_WHEN.set(given["stop_when"])] if given.get("stop_when") else []
    return "\n\n".join([render("work/planned"), *skills]), events


def _checks(given: dict[str, Any]) -> tuple[Check, ...]:
    checks = tuple(Check(c["claim"], c["command"], "model") for c in given.get("checks", ()))
    if len(checks) > MAX_CHECKS:
        raise Refused(f"a plan has at most {MAX_CHECKS} checks")
    for check in checks:
        problem = (
            bash.syntax_error(bash.encode(check.command)) if check.command.strip() else "empty"
        )
        if problem:
            raise Refused(f"the check `{one_line(check.command, 80)}` is not valid bash: {problem}")
    return checks


def _follow(run: Run, name: str, inputs: dict[str, Any]) -> tuple[str, list[ev.Event]]:
    workflow = find_workflow(run.workspace, name)
    refuse_if_out(run.workspace, workflow=name)
    check_operations(workflow)
    called(workflow, run.options)
    if not workflow.steps:
        raise Refused(f"the workflow {name} has no steps")
    if unknown := sorted(set(inputs) - {declared.name for declared in workflow.inputs}):
        takes = ", ".join(declared.name for declared in workflow.inputs) or "none"
        raise Refused(f"{name} has no input {unknown[0]}. Its inputs: {takes}")
    values = resolve_inputs(workflow, {key: str(value) for key, value in inputs.items()})
    task = run.state.started.task
    # The task's checks keep their places, as their results so far are kept by position.
    checks = task.checks + tuple(check for check in workflow.checks if check not in task.checks)
    playbook = replace(merge(task, workflow), checks=checks)
    told = task_text(replace(run.state, playbook=playbook))
    skills = [skill_text(run.workspace, run.settings, skill) for skill in workflow.skills]
    events = [ev.Planned(playbook, "choice"), ev.VarsSet(values | run.state.variables)]
    return "\n\n".join([render("work/planned"), told, *skills]), events + notices(workflow)
