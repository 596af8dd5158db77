"""Undo, On failure, Rollback and Always: steps that follow a run's ending and never change it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from mdos.core.execute import may_have_acted
from mdos.core.journal import (
    ALWAYS,
    ON_FAILURE,
    ROLLBACK,
    UNDO,
    Action,
    Approval,
    NotAchieved,
    State,
    Unverified,
    did_work,
)
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.system.common import MdosError, program
from mdos.system.common.phrases import first, one_line

MOST_NAMED = 20


def wind_up(run: Run, advance: Callable[[Run], None], ended: ev.Ended | None) -> ev.Ended:
    """Do the steps that follow `ended`, or without one, go on with those that were begun."""
    state = run.state
    if ended:
        passed = 0 if ended.status == "not-achieved" else len(state.playbook.after_failure)
        run.emit(ev.WindingUp(ended, state.playbook.wind_up_index + passed))
    else:
        run.gate.recover()
    while state.cursor < len(state.steps):
        index = state.cursor
        target = state.playbook.undo_targets.get(index)
        try:
            if target is not None and target not in state.progress.ran:
                run.emit(ev.StepFinished(index, skipped=True))
            elif why := _left_out(run):
                run.emit(ev.StepFinished(index, skipped=True), _note(state, f"did not run: {why}"))
            else:
                advance(run)
        except (NotAchieved, Unverified, MdosError) as stop:
            said = str(stop).removeprefix(f"Step {index + 1} failed: {state.steps[index].title}")
            run.emit(ev.StepFinished(index, failed=True), _note(state, f"failed: {said.strip()}"))
    return _summed_up(run)


def _left_out(run: Run) -> str:
    """Why the current step must not run, if it must not. Raises Waiting to ask about a Rollback."""
    state = run.state
    if state.this_try.started:
        return ""
    section = state.playbook.section_of(state.cursor)
    # Steps that go back depend on each other. Each clean-up is tried, whatever came before.
    if section != ALWAYS and section in map(state.playbook.section_of, _failed(state)):
        return "the one before it failed."
    if section in (ON_FAILURE, ROLLBACK) and _was_denied(state) and not _has_acted(run):
        return "the run was denied before any step had acted."
    if not state.step.scripted and not run.team.is_ready():
        return "it is prose, and there is no model to do it."
    if section == ROLLBACK and not _may_roll_back(run):
        return "the Rollback was denied."
    return ""


def _was_denied(state: State) -> bool:
    """Whether a person's last answer, in the step at which the run ended, was no."""
    assert state.progress.winding
    answers = list(state.progress.winding.this_try.answers.values())
    return bool(answers) and not answers[-1]


def _has_acted(run: Run) -> bool:
    """Whether any of the run's work changed something, or may have where no snapshot shows it."""
    action: Action | None = None
    for event in run.journal.events:
        if isinstance(event, ev.ActionStarted):
            action = event.action
        if not (action and isinstance(event, ev.ActionFinished)):
            continue
        if did_work(action, event) and may_have_acted(run, action, event.outcome):
            return True
    return False


def _may_roll_back(run: Run) -> bool:
    """One answer holds for the whole section, and for one ending of the run."""
    endings = sum(isinstance(event, ev.WindingUp) for event in run.journal.events)
    key = f"rollback{endings}#confirm"
    answers = [decided.allowed for decided in run.state.decisions if decided.approval.key == key]
    if not answers or run.options.seal:
        run.gate.consent.require(_question(run.state, key))
    return answers[-1]


def _question(state: State, key: str) -> Approval:
    assert state.progress.winding
    playbook = state.playbook
    names = [f"“{one_line(title, 80)}” ({status})" for title, status in _what_ran(state)]
    ran = f"These steps ran: {_listed(names)}." if names else "No step ran."
    titles = (f"“{one_line(step.title, 80)}”" for step in playbook.on_failure if step.rollback)
    reason = f"{ran} The run failed with: {one_line(state.progress.winding.ended.message)}"
    return Approval(
        key, "confirm", f"Run the Rollback ({_listed(titles)})?", f"{reason.rstrip('.')}."
    )


def _what_ran(state: State) -> Iterator[tuple[str, str]]:
    """Each step that began, or each part of a whole, with how it stands."""
    if state.playbook.has_parts:
        yield from ((part.name, part.status) for part in state.parts() if part.run)
        return
    for index, step in enumerate(state.playbook.steps):
        if index in state.progress.taken_back:
            yield step.title, "taken back"
        elif index in state.progress.ran:
            yield step.title, state.step_status(index)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(first(list(names), MOST_NAMED))


def _failed(state: State) -> list[int]:
    return [index for index, finished in state.progress.finished.items() if finished.failed]


def _named(state: State, index: int) -> str:
    return f"The {state.playbook.section_of(index)} step “{state.steps[index].title}”"


def _note(state: State, what: str) -> ev.Noted:
    return ev.Noted("warning", one_line(f"{_named(state, state.cursor)} {what}", 800))


def _summed_up(run: Run) -> ev.Ended:
    state = run.state
    assert state.progress.winding
    ran = (index for index, finished in state.progress.finished.items() if not finished.skipped)
    sections = {state.playbook.section_of(index) for index in ran}
    for section in sorted(sections & {ON_FAILURE, ROLLBACK}):
        text = (
            f"The {section} steps ran. A resume does not know what they did, so if they took "
            "back what earlier steps did, start a new run instead."
        )
        run.emit(ev.Noted("rollback", text))
    ended = state.progress.winding.ended
    failures = [f"{_named(state, index)} failed." for index in _failed(state)]
    undone = _what_was_undone(state) if UNDO in sections else []
    return replace(ended, message="\n".join([ended.message, *failures, *undone]))


def _what_was_undone(state: State) -> list[str]:
    def titles(steps: set[int]) -> str:
        targets = (index for index in state.playbook.undo_targets.values() if index in steps)
        return _listed(f"“{one_line(state.steps[index].title, 80)}”" for index in targets)

    lines = []
    if state.progress.taken_back:
        again = f"`{program()} resume` starts again at step {min(state.progress.taken_back) + 1}."
        lines.append(f"Taken back: {titles(state.progress.taken_back)}. {again}")
    if standing := titles(state.progress.ran):
        lines.append(f"Not taken back: {standing}.")
    return lines
