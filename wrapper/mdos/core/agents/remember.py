"""The `remember` tool. What quotes the person is theirs, and all else is an observation."""

from datetime import date
from pathlib import Path
from typing import Any

from mdos.core import inbox, person
from mdos.core.journal import events as ev
from mdos.core.journal import stores
from mdos.core.run import Run
from mdos.system.common import UsageError
from mdos.system.prompts import render
from mdos.system.tools import Refused
from mdos.workspace import memory
from mdos.workspace.markdown import one_line

# Less than this, such as "the", is in any task by chance. A whole answer may be shorter.
SHORTEST_QUOTE = 8


def remember(run: Run, given: dict[str, Any]) -> tuple[str, list[ev.Event]]:
    """What the model is told, and the events to record with that. Raises Refused."""
    statement = one_line(run.journal.scrub(given["statement"]))
    replaces = one_line(run.journal.scrub(given.get("replaces", "")))
    entry = memory.Entry(given["type"], statement, "user", str(date.today()))
    if not entry.key:
        raise Refused("the statement is empty")
    if not run.options.parent:  # Or the log would bring back what is later corrected.
        memory.withhold_lines(run.workspace, run.state.run, "spoke of what to remember")
    if _is_persons(run, given.get("quote", "")):
        try:
            return _store(run, entry, replaces)
        except (OSError, UsageError) as error:
            run.emit(ev.Noted("warning", f"MEMORY.md could not be written: {error}"))
    said = "work/not-quoted" if given.get("quote") else "work/remembered"
    return render(said), [stores.lesson(entry.type, statement, replaces)]


def _store(run: Run, entry: memory.Entry, replaces: str) -> tuple[str, list[ev.Event]]:
    """The new entry is added first, so that nothing is lost if the old one cannot be found."""
    memory.add_entry(run.workspace, entry)
    said = [f"Remembered in MEMORY.md: {entry.statement}"]
    if replaces:
        try:
            old = memory.forget(run.workspace, replaces, other_than=entry.key)
            said.append(f"It replaces: {old.statement}")
        except UsageError as error:
            said.append(f"It replaces nothing, as {error}")
    return "\n".join(said), [ev.Noted("hint", run.journal.scrub(line)) for line in said]


def _is_persons(run: Run, quote: str) -> bool:
    state = run.state
    if not (person.ONLY_PERSON.get(state) and person.speaks(run.options)):
        return False
    if memory.took_in_untrusted(state) or inbox.was_relayed(run):
        return False
    quote = _plain(quote)
    if len(quote) < SHORTEST_QUOTE:
        return bool(quote) and quote in map(_plain, _words_given(run))
    return any(quote in _plain(text) for text in _words_given(run))


def _words_given(run: Run) -> list[str]:
    """The task, unless it is a workflow, with the answers and the messages."""
    task = run.state.started.task
    is_workflow = Path(task.path).absolute().parent == run.workspace.workflows
    answers = [event.text for event in run.journal.events if isinstance(event, ev.Answered)]
    return ["" if is_workflow else task.text, *answers, *inbox.TOLD.all(run.state).values()]


def _plain(text: str) -> str:
    return one_line(text).casefold().replace("\u2019", "'").strip('.!。"“” ')
