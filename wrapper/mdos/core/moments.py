"""The runbooks of the loop's moments: intake.md, budget.md and persist.md."""

import json
from dataclasses import replace

from mdos.core import intake
from mdos.core.journal import VERDICTS, Action, Aside, Outcome, Playbook, Store, stores
from mdos.core.journal import events as ev
from mdos.core.journal.endings import FellShort
from mdos.core.run import Run
from mdos.system.common import MdosError, UsageError, write_atomic
from mdos.system.tools import clip
from mdos.workspace.playbooks import NOT_RUNBOOKS, as_notice, find_workflow, load_moment, merge

CONTEXT_CHARACTERS = 8000
TASK_CHARACTERS = 30_000  # Linux takes 128 KB in one variable.

HELD_ENDING = Store("moment.ending", ev.Ended)
"""How the run will end, for as long as a runbook follows that ending."""
_KEY = Store("moment.key", str)
"""The key of the runbook that is under way, so that a resume repeats none of its blocks."""


def before_agent(run: Run) -> bool:
    """Follow intake.md, once in an attempt. True if it gave the task a workflow to follow.

    If it fails, the run stops as an error: the task may have needed its route.
    """
    if stores.INTAKE.get(run.state) is not None:
        return False
    runbook = _load(run, "intake")
    if not runbook.all_steps:
        return False
    outcome = _follow(run, runbook, {})
    if not outcome.ok:
        raise MdosError(f"In intake.md, {outcome.blocked}")
    route = _route(run, outcome.variables)
    run.emit(stores.INTAKE.set(clip(outcome.output, CONTEXT_CHARACTERS)), *route)
    return bool(route)


def after_ending(run: Run, ended: ev.Ended) -> ev.Ended:
    """Follow budget.md at a cap, and persist.md after a verdict. Neither changes the ending."""
    if ended.waiting_for == "budget":
        name = "budget"
    elif ended.status in VERDICTS:
        name = "persist"
    else:
        return ended
    try:
        if HELD_ENDING.get(run.state):
            run.gate.recover()
        failure = _follow_ending(run, _load(run, name), ended)
    except (MdosError, FellShort, OSError) as error:
        failure = str(error)
    if HELD_ENDING.get(run.state):
        run.emit(HELD_ENDING.set(None), _KEY.set(None))
    if not failure:
        return ended
    run.emit(ev.Noted("warning", f"In {name}.md, {failure}"))
    return replace(ended, message=f"{ended.message}\n{name}.md failed: see the receipt.")


def _load(run: Run, name: str) -> Playbook:
    def warn(doubt: UsageError) -> None:
        run.emit(ev.Noted("warning", as_notice(doubt)))

    return load_moment(run.workspace, name, warn)


def _follow_ending(run: Run, runbook: Playbook, ended: ev.Ended) -> str:
    """Returns what went wrong, if anything did."""
    if not runbook.all_steps:
        return ""
    run.emit(HELD_ENDING.set(ended))
    result = replace(run.state, ended=ended).result().to_json()
    path = run.sandbox.temp / "mdos-result.json"
    write_atomic(path, run.journal.scrub(json.dumps(result, indent=2)) + "\n")
    return _follow(run, runbook, {"MDOS_RESULT": str(path)}).blocked


def _follow(run: Run, runbook: Playbook, variables: dict[str, str]) -> Outcome:
    from mdos.core.aside import follow

    key = _KEY.get(run.state) or f"{runbook.name}{len(run.journal.events)}"
    run.emit(_KEY.set(key))
    task = run.state.started.task
    words = run.journal.scrub(task.brief or task.description or task.title)
    aside = Aside({"MDOS_TASK": words[:TASK_CHARACTERS], **variables})
    outcome = follow(run, runbook, Action(key, "runbook", runbook.name, aside=aside))
    run.emit(_KEY.set(None))
    return outcome


def _route(run: Run, variables: dict[str, str]) -> list[ev.Event]:
    """The events by which a prose task follows `workflow`. Other variables are its inputs."""
    state, name = run.state, variables.get("workflow", "").strip()
    if not name or state.planned_by != "default" or state.progress.plan_fixed:
        return []
    try:
        workflow = find_workflow(run.workspace, name)
        if workflow.name.lower() in NOT_RUNBOOKS:
            raise UsageError(f"{workflow.name}.md is a runbook of the loop, and does no task")
        task = merge(replace(state.playbook, steps=()), workflow)
        given = {one.name: variables[one.name] for one in task.inputs if one.name in variables}
        values = intake.check(task, given, run.team)
        intake.require_models(task, run.team)
    except UsageError as error:
        raise MdosError(f"intake.md sent the task to `{name}`, but {error}") from error
    return [
        ev.Noted("hint", f"intake.md sent the task to the workflow {workflow.name}."),
        intake.first_plan(task),
        ev.VarsSet(values | state.variables),
        *intake.notices(workflow),
    ]
