"""Intake: everything that can be refused before a run exists, with no model call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mdos.core.journal import Playbook, Step, stores
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.plugins.loading import plugins
from mdos.core.team import Team
from mdos.core.toolbox import check_tools
from mdos.system.common import UsageError
from mdos.workspace.markdown import suggest
from mdos.workspace.memory import reuse
from mdos.workspace.playbooks import (
    VERIFY_OPERATIONS,
    as_notice,
    carryover,
    load_moment,
    load_verify,
    operations_of,
    resolve_inputs,
    with_checks,
)
from mdos.workspace.skills import skill_text

MOST_ATTEMPTS = 99


def amend(task: Playbook, checks: Sequence[str], may_change: Sequence[str]) -> Playbook:
    """The task with its --check and --may-change flags. An agent that calls mdos is a model."""
    return with_checks(task, checks, may_change, by_model=bool(plugins().caller()))


def admit(
    run_id: str, task: Playbook, given: Mapping[str, str], team: Team, *, reusing: bool = True
) -> list[ev.Event]:
    """A run's first events. With `reusing`, a workflow learned from the same task may do it.

    Raises UsageError.
    """
    options, notes = team.options, list[ev.Event]()
    if reusing and not options.parent:
        task, notes = reuse(options.workspace, task, given)
    values = check(task, given, team) | dict(options.variables)
    first = started(run_id, task, load_verify(options.workspace), options)
    return [first, first_plan(task), ev.VarsSet(values), *notes, *notices(task)]


def check(task: Playbook, given: Mapping[str, str], team: Team) -> dict[str, str]:
    """The values of the task's inputs. Raises UsageError if it names anything that is missing."""
    options = team.options
    values = resolve_inputs(task, given)
    check_operations(task)
    check_folders(task, options.project)
    check_tools(options.workspace, team.settings, stores.TOOLS.get(task) or ())
    called(task, options)
    for skill in task.skills:
        skill_text(options.workspace, team.settings, skill)
    return values


def started(run_id: str, task: Playbook, verify: Playbook, options: Options) -> ev.Started:
    """It freezes the task and verify.md, so that no later edit changes what the run is held to."""
    return ev.Started(
        ev.FORMAT,
        run_id,
        str(options.project),
        task,
        verify,
        _kind(task),
        _risk(task, first_plan(task).playbook.all_steps),
        options.parent.run if options.parent else "",
        str(options.workspace.root),
        scheduled=options.scheduled,
    )


def notices(task: Playbook) -> list[ev.Event]:
    """What in the playbook will not do what it seems to."""
    said = [*task.notices, *map(as_notice, carryover.lost(task))]
    return [ev.Noted("warning", text, reason="reading") for text in said]


def check_folders(task: Playbook, project: Path) -> None:
    for folder in task.folders:
        if not (project / folder.name).resolve().is_relative_to(project.resolve()):
            problem = f"`cwd={folder.name}` is a link that leads outside the project"
            fix = "name a folder inside it"
            raise UsageError(problem, path=folder.path, line=folder.line, fix=fix)


def require_models(task: Playbook, team: Team) -> None:
    """Refuse at once a task that is sure to need a model which cannot be used."""
    playbooks = [task, *called(task, team.options)]
    steps = [step for playbook in playbooks for step in playbook.steps + playbook.after]
    prose = not all(playbook.steps for playbook in playbooks)
    if prose or any(not step.scripted and not step.of("when") for step in steps):
        may_be_routed = load_moment(team.options.workspace, "intake").steps and not task.steps
        if may_be_routed and not team.is_ready():
            return  # Its workflow may need no model.
        team.require()
        if not team.is_outside:
            team.reviewers()


def called(task: Playbook, options: Options) -> list[Playbook]:
    """The playbooks that the task's operations are sure to start. Raises UsageError."""
    found: list[Playbook] = []
    for name in dict.fromkeys(words[0] for _, words in operations_of(task)):
        operation = plugins().find("operation", name)
        if operation and (foresee := operation.details["foresee"]):
            with operation.blamed():
                found += operation.resolve(foresee)(options.for_plugin(), task)
    return found


def with_attempts(task: Playbook, attempts: int | None) -> Playbook:
    """The task with its --attempts flag."""
    if attempts is not None and not 1 <= attempts <= MOST_ATTEMPTS:
        raise UsageError(
            f"{attempts} is not a number of attempts", fix=f"give 1 to {MOST_ATTEMPTS}"
        )
    return stores.ATTEMPTS.put(task, str(attempts)) if attempts else task


def first_plan(task: Playbook) -> ev.Planned:
    """Written steps are their own plan. A prose task is one step, until a model plans it."""
    if task.steps:
        return ev.Planned(task, "person")
    return ev.Planned(replace(task, steps=(Step(task.title or "Do the task"),)), "default")


def check_operations(playbook: Playbook) -> None:
    known = [operation.name for operation in plugins().all("operation")]
    for number, (name, *_) in operations_of(playbook):
        if name in known:
            continue
        problem, fix = f"there is no operation `{name}`", plugins().absences()
        if name in VERIFY_OPERATIONS:
            problem, fix = f"`{name}` is part of the verdict", "it belongs in WORKFLOWS/verify.md"
        raise UsageError(problem, path=playbook.path, line=number, fix=fix or suggest(name, known))


def _kind(task: Playbook) -> str:
    if task.steps:
        return "workflow"
    return "skill" if task.skills else "prose"


def _risk(task: Playbook, steps: Sequence[Step]) -> str:
    """High if it reaches beyond the project or deletes unasked, medium if a model acts."""
    blocks = [block for step in steps for block in step.blocks]
    if task.may_change or any(block.needs or block.kind == "confirm" for block in blocks):
        return "high"
    return "low" if all(step.scripted for step in steps) else "medium"
