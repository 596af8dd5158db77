"""What a run leaves behind: its observations, and its playbooks' records."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

from mdos.core.journal import VERDICTS, State, stores
from mdos.core.journal import events as ev
from mdos.system.common import UsageError, Workspace, program
from mdos.workspace.markdown import one_line
from mdos.workspace.memory.daily import withhold_lines
from mdos.workspace.memory.entries import find, read_memory
from mdos.workspace.memory.learned import learning_hints
from mdos.workspace.memory.reading import TYPES, Entry
from mdos.workspace.memory.records import record_run
from mdos.workspace.memory.review import Held, hold, keep, was_rejected


def took_in_untrusted(state: State) -> bool:
    return any(note.kind == "untrusted" for note in state.notes)


def suggestions(workspace: Workspace, state: State, ended: ev.Ended) -> list[ev.Event]:
    """The hints for a run that is about to end so."""
    hints = learning_hints(workspace, state, ended)
    for held in _observations(workspace, state, ended):
        if held.why:
            where = f"`{program()} memory review`"
            hints.append(ev.Noted("hint", f"This waits for you in {where}: {held.entry.statement}"))
    return hints


def after_run(workspace: Workspace, state: State) -> None:
    """Call it whenever a run ends or pauses. Calling it again changes nothing.

    A run with a parent has frozen memory.
    """
    if state.started.parent or state.ended is None:
        return
    if took_in_untrusted(state):
        withhold_lines(workspace, state.run, "may have read untrusted text")
    if state.status in VERDICTS and not state.ended.cancelled:
        record_run(workspace, state)
    for held in _observations(workspace, state, state.ended):
        if not held.why:
            with suppress(OSError, UsageError):
                keep(workspace, held)
                continue
        hold(workspace, held.entry, held.why or "MEMORY.md could not be written", held.replaces)


def _observations(workspace: Workspace, state: State, ended: ev.Ended) -> list[Held]:
    """What the run proposed, each with `why` it must wait for a person, if it must."""
    if state.started.parent or not (ended.status in VERDICTS or ended.cancelled):
        return []
    doubt = ""
    if ended.cancelled:
        doubt = "the run was cancelled"
    elif ended.status != "achieved":
        doubt = f"the run was {ended.status.replace('-', ' ')}"
    elif took_in_untrusted(state):
        doubt = "the run may have read pasted or fetched text"
    observations = []
    for lesson in stores.LESSONS.all(state).values():
        kind = lesson.type.title() if lesson.type.title() in TYPES else "Fact"
        today, run = str(date.today()), f"run {state.run}"
        entry = Entry(kind, one_line(lesson.statement), "observation", today, run)
        if entry.key and not was_rejected(workspace, entry):
            observations.append(_as_correction(workspace, Held(entry, doubt), lesson.replaces))
    return observations


def _as_correction(workspace: Workspace, held: Held, words: str) -> Held:
    """A run may correct an observation by itself, and nothing else."""
    try:
        copies = find(read_memory(workspace), words, other_than=held.entry.key)
    except UsageError:
        return held
    held = replace(held, replaces=copies[0].text)
    if held.why or all(old.entry and old.entry.is_from_run for old in copies):
        return held
    return replace(held, why="it would replace an entry of yours")
