"""`continue`: what a new run takes over from an earlier one."""

from contextlib import suppress
from dataclasses import replace

from mdos.cli.views import wording
from mdos.core.journal import (
    OUTSIDE,
    Message,
    Playbook,
    State,
    combined,
    content_of,
    fold,
    in_git,
    read_true,
    runs,
    stores,
)
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run
from mdos.system.common import MdosError, UsageError, Workspace, program
from mdos.system.common.phrases import first, one_line
from mdos.system.prompts import render
from mdos.system.snapshots import applied
from mdos.system.tools import clip
from mdos.system.tools.sightings import named_in

MOST_ASKED, ASKED_CHARACTERS = 5, 2000


def earlier_run(workspace: Workspace, run_id: str) -> State:
    """The run, if another can follow it. Raises UsageError, which names what to do instead."""
    state, mdos = runs.load(workspace, run_id), program()
    if parent := state.started.parent:
        raise UsageError(f"run {run_id} is part of another run", fix=f"continue {parent} instead")
    if state.status == "running":
        raise UsageError(f"run {run_id} is still working", fix=f"wait, or use `{mdos} tell TEXT`")
    if state.status == "waiting" or state.footprint.open_action or state.footprint.loss:
        waits = state.status == "waiting"
        problem = f"is {wording.verdict(state)}" if waits else "stopped in the middle of an action"
        fix = f"see how to go on with `{mdos} status {run_id}`, or first `{mdos} cancel {run_id}`"
        raise UsageError(f"run {run_id} {problem}", fix=fix)
    read_true(workspace, run_id)
    return state


def last_team(earlier: State) -> ev.Opened | None:
    """A conversation stays with its model until a flag says otherwise. A caller is not one."""
    return None if earlier.opened.model == OUTSIDE or plugins().caller() else earlier.opened


def narrowed(task: Playbook, earlier: State) -> Playbook:
    """The earlier task's skills and limits still hold. What it allowed does not."""
    old = earlier.started.task
    if (tools := stores.TOOLS.get(old)) is not None:
        task = stores.TOOLS.put(task, tools)
    return replace(
        task,
        skills=tuple(dict.fromkeys(old.skills + task.skills)),
        protect=tuple(dict.fromkeys(earlier.playbook.protect + task.protect)),
    )


def link(workspace: Workspace, earlier: State, model: str) -> list[ev.Event]:
    """The events that tie a new run to the earlier one."""
    task, before = earlier.started.task, earlier.continued
    asked = clip(task.brief or task.description or task.title, ASKED_CHARACTERS)
    events: list[ev.Event] = [
        ev.Continued(
            earlier.run,
            (*(before.asked if before else ()), asked)[-MOST_ASKED:],
            f"{wording.verdict(earlier)}: {one_line(earlier.result().message, 600)}",
            clip(earlier.summary, ASKED_CHARACTERS),
            tuple(first(earlier.changed().paths, 20)),
            _undone(workspace, earlier),
        ),
        *(note for note in earlier.notes if note.kind == "untrusted"),
    ]
    if earlier.footprint.undone:
        text = f"Run {earlier.run} was undone. The model is told that its changes are gone."
        events.append(ev.Noted("warning", text))
    if earlier.conversation.messages and model and model != earlier.opened.model:
        text = f"Run {earlier.run} was done by {earlier.opened.model}. {model} takes over from it."
        events.append(ev.Noted("warning", text))
    return events


def _undone(workspace: Workspace, state: State) -> int:
    """How many runs in a row, back from this one, were undone."""
    undone = 0
    with suppress(UsageError):
        while state.footprint.undone:
            undone += 1
            if not state.continued:
                break
            state = runs.load(workspace, state.continued.run)
    return undone


def carried(run: Run, earlier_id: str) -> ev.Carried | None:
    """The earlier run's conversation, if it had one, with every call answered."""
    events = read_true(run.workspace, earlier_id)[0]
    earlier = fold(events)
    old = earlier.conversation
    unanswered = (Message("tool", render("work/after-done"), call_id=c.id) for c in old.pending)
    if not (messages := (*old.messages[1:], *unanswered, *old.held)):
        return None
    changed = _changed_since(run, earlier, events)
    if before := old.carried:  # What it was told had changed, and did not look at.
        changed |= set(before.stale) - named_in(messages[len(before.messages) :], before.stale)
    stale = tuple(sorted(named_in(messages, changed)))
    return ev.Carried(messages, old.compacted.upto, old.compacted.dropped, stale)


def _changed_since(run: Run, earlier: State, events: list[ev.Event]) -> set[str]:
    """The files that are no longer as the earlier run found or left them."""
    made = combined(*(e.outcome.changes for e in events if isinstance(e, ev.ActionFinished)))
    now, known = run.project.tracker.manifest, applied({}, made)
    with suppress(MdosError):  # With the snapshot gone, any other file may have changed.
        if snapshot := earlier.footprint.snapshot:
            known = applied(run.project.store.load(snapshot.manifest), made)
    differing = {path for path, _ in known.items() ^ now.items() if not in_git(path)}
    return {path for path in differing if content_of(known.get(path)) != content_of(now.get(path))}
