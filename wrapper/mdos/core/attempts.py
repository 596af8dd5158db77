"""Fresh attempts: a run that is out of tries, or stuck, takes its changes back and starts again."""

from collections.abc import Iterator
from dataclasses import replace

from mdos.core import intake
from mdos.core.change import put_back
from mdos.core.journal import Exhausted, stores
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.core.take_back import to_take_back
from mdos.guards.verify import rules as verify
from mdos.system.common import UsageError
from mdos.system.common.phrases import first
from mdos.system.tools import clip

FAILURE_CHARACTERS = 4000


def give_up(run: Run, stop: Exhausted) -> None:
    """Mark the attempt as failed, so that the next begins. Raises `stop` if there is no next."""
    state = run.state
    allowed = int(stores.ATTEMPTS.get(state.playbook) or 1)
    if len(state.restarts) + 1 >= allowed or run.team.is_outside:
        raise stop
    if state.parts() and any(note.reason == "network" for note in state.notes):
        text = "There is no fresh attempt: it might repeat a part that reached the network."
        run.emit(ev.Noted("warning", text))
        raise stop
    shown = verify.feedback(verify.failures(state))
    run.emit(stores.FAILED_ATTEMPT.set(clip(f"{stop}\n{shown}".strip(), FAILURE_CHARACTERS)))


def start_afresh(run: Run) -> None:
    """It is safe to kill: until `Restarted` is recorded, a resume does all of this again."""
    state, team, stronger = run.state, run.team, run.settings.escalate
    failed = len(state.restarts) + 1
    run.gate.end_background()
    wanted, conflicts = to_take_back(run, _undoable(run), "a fresh attempt")
    if stronger:
        try:
            team.escalate(stronger[min(failed, len(stronger)) - 1])
        except UsageError as error:
            run.emit(ev.Noted("warning", f"`escalate` was passed over: {error}"))
    report = put_back(run.project, "model", "a failed attempt", wanted)
    said = [f"Attempt {failed} failed, so {team.name} starts afresh.", report.account("Took back")]
    if conflicts:
        files = ", ".join(first(sorted(conflicts), 8))
        said.append(f"Others changed these too, so they stay: {files}.")
    if state.moved_refs:
        said.append("Its commits stay.")
    opened = replace(state.opened, model=team.model, base_url=team.base_url, worker=team.worker)
    run.emit(
        ev.Noted("rollback", " ".join(filter(None, said)), report.saved, reason="redo"),
        replace(opened, budget_usd=None),
        ev.Restarted(stores.FAILED_ATTEMPT.get(state) or ""),
        intake.first_plan(replace(state.started.task, may_change=_may_change(run))),
    )


def _undoable(run: Run) -> Iterator[ev.Event]:
    """A block that reached the network is never run twice, so what it wrote has to stay."""
    key = ""
    for event in run.journal.events:
        key = event.action.key if isinstance(event, ev.ActionStarted) else key
        if key not in run.state.progress.sent:
            yield event


def _may_change(run: Run) -> tuple[str, ...]:
    allowed = (event.globs for event in run.journal.events if isinstance(event, ev.Allowed))
    return sum(allowed, run.state.started.task.may_change)
