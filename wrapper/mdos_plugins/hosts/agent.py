"""`--model host`: the calling agent, or a person, does each model step and then resumes."""

from collections.abc import Sequence
from typing import Any, NoReturn

from mdos.api import (
    OUTSIDE,
    REVIEW_DUE,
    Agent,
    Brief,
    Outcome,
    Refused,
    Run,
    State,
    Store,
    UsageError,
    Waiting,
    digest,
    program,
    render,
    skills,
)
from mdos.api import events as ev
from mdos_plugins.hosts.caller import host_thread
from mdos_plugins.hosts.threads import Notes, Thread
from mdos_plugins.hosts.turns import TURN, is_to_a_file

GUARDS = ev.Noted(
    "host",
    "The host's own actions ran outside mdos: its policy, sandbox, rollback and budget did not "
    "apply to them. The snapshot, the diff, the pins, the checks and undo did.",
)
UNKNOWN = ev.Noted("untrusted", "What the host read cannot be known.")

_TOLD_TO = Store("told-to", list[str])


class HostAgent(Agent):
    page = "host"

    def work(self, run: Run, brief: Brief) -> NoReturn:
        """Hand the step to the caller. Whatever changes until it resumes is its work."""
        state, workspace, settings = run.state, run.workspace, run.settings
        untold = _Untold(run)
        parts = [untold(render("host/opening", project=run.project))]
        if untold(brief.task()):
            parts.append(brief.opening())
        parts.append(untold(skills.instructions(workspace, settings)))
        parts += [
            untold(skills.skill_text(workspace, settings, skill)) for skill in state.playbook.skills
        ]
        parts += [*brief.messages(), brief.weakness(), untold(brief.inputs()), brief.step()]
        parts.append(_closing(state))
        if not state.awaits_plan:
            parts[-1] += f"\n{untold(render('host/resuming'))}"
        run.files.notice_drift()
        notes = [] if state.has_note(GUARDS) else [GUARDS]
        run.emit(*notes, *untold.record(), run.hold())
        raise Waiting(OUTSIDE, run.scrub("\n\n".join(filter(None, parts)).rstrip()))

    def resumed(self, run: Run) -> list[ev.Event]:
        return report(run)

    def postpone_review(self, run: Run) -> str:
        """Inside a host's sandbox no model can be reached, so the Stop hook has it reviewed."""
        thread = host_thread()
        has_hooks = thread and Thread(thread).turn_in(run.project)
        if has_hooks and run.settings.review_model and run.sandbox.confines:
            return render("host/review-due")
        return ""


def reminder(state: State) -> str:
    """The open step with its task, for a thread that has not seen them, or has lost them."""
    return f"{Brief.reminder(state, HostAgent.page)}\n\n{_closing(state)}"


def _closing(state: State) -> str:
    part = "host/plan" if state.awaits_plan else "host/resume"
    return render(part, program=program(), run=state.run)


class _Untold:
    """Lets a text through unless the host's thread holds it, from a hook or from this run.

    A caller with no thread may keep nothing between steps, so it is told everything.
    """

    def __init__(self, run: Run) -> None:
        self.thread = host_thread() or (run.state.opened.thread if run.is_sealed else "")
        notes = Thread(self.thread).notes if self.thread else Notes()
        self.store = _TOLD_TO.at(digest(self.thread, str(notes.epoch)))
        self.known, self.told = notes.told, self.store.get(run.state) or []

    def __call__(self, text: str) -> str:
        if digest(text) in (*self.known, *self.told):
            return ""
        self.told.append(digest(text))
        return text

    def record(self) -> list[ev.Event]:
        return [self.store.set(self.told)] if self.thread else []


def report(
    run: Run, summary: str = "", files: Sequence[str] = (), lessons: Sequence[str] = ()
) -> list[ev.Event]:
    """What a `resume` means for a step that the host holds: that it is done.

    A host also mends a run that failed. That is its work too, or it would escape the pins and undo.
    """
    state, is_host = run.state, run.team.is_outside
    mended = (
        state.fell_short
        and is_host
        and state.opened.model == OUTSIDE
        and state.progress.model_steps
        and not TURN.get(state)  # Its hooks know what the host changed.
    )
    if not state.is_held and not mended:
        if summary or files or lessons:
            raise UsageError(f"run {state.run} is not waiting for a host's step")
        return []
    if not is_host:
        return [ev.Retried(state.cursor, "", fresh=True)]
    events = _lessons(run, lessons)
    if not state.is_held:
        run.files.look()
        return [*events, run.hold()]
    if REVIEW_DUE.get(state):  # Its last step is over, and claimed.
        return events
    if summary or not state.awaits_plan or _has_worked(run):
        events.append(ev.Claimed(summary, tuple(files)))
    return events


def _lessons(run: Run, lessons: Sequence[str]) -> list[ev.Event]:
    said = f"A host's lesson waits for you, once the run ends, in `{program()} memory review`:"
    events: list[ev.Event] = []
    for text in map(run.scrub, lessons):
        events += [run.lesson(text), ev.Noted("hint", f"{said} {text}")]
    return [*events, UNKNOWN] if events else []


def plan(run: Run, given: dict[str, Any]) -> list[ev.Event]:
    """The host's plan and checks, which count only if they come before its work."""
    if not run.state.is_held:
        raise UsageError(f"run {run.state.run} is not waiting for a plan")
    if _has_worked(run):
        fix = f"put the changes back and plan again, or go on with `{program()} resume`"
        raise UsageError("files have changed, and checks must come before the work", fix=fix)
    try:
        return [ev.ActionFinished(Outcome(None), void=True), *run.plan(given)]
    except Refused as refusal:
        raise UsageError(str(refusal)) from refusal


def _has_worked(run: Run) -> bool:
    return any(map(is_to_a_file, run.files.take_up().changes))
