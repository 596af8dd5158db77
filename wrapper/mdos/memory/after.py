"""What a run asked to remember goes to MEMORY.md, or waits for a person's review."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import date
from pathlib import Path

from mdos.memory.entries import TYPES, Entry, add_entry, read_memory
from mdos.memory.notes import append, one_line, read_notes
from mdos.record.codec import decode
from mdos.record.paths import Workspace
from mdos.record.state import State

FORMAT = 1


def after_run(workspace: Workspace, state: State) -> None:
    """File the run's observations once it has a final status. Calling it again changes nothing."""
    cancelled = state.ended is not None and state.ended.cancelled
    if not cancelled and state.status not in ("achieved", "not-achieved", "unverified"):
        return
    untrusted = any(note.kind == "untrusted" for note in state.notes)
    for entry in _observations(state):
        if state.status != "achieved":
            _hold(workspace, entry, f"the run was {'cancelled' if cancelled else state.status}")
        elif untrusted:
            _hold(workspace, entry, "the run took in pasted or fetched text")
        else:
            try:
                add_entry(workspace, entry)
            except OSError:
                _hold(workspace, entry, "MEMORY.md could not be written")


def awaiting_review(workspace: Workspace) -> list[Entry]:
    """The held observations that MEMORY.md does not have, oldest first."""
    known = {entry.key for entry in read_memory(workspace).entries}
    return [entry for entry in _held(read_notes(_queue(workspace))) if entry.key not in known]


def _observations(state: State) -> list[Entry]:
    today, entries = date.today().isoformat(), []
    for key, value in state.stored.items():
        if key.startswith("remember.") and value:
            kind = value["type"].title() if value["type"].title() in TYPES else "Fact"
            statement = one_line(value["statement"])
            entries.append(Entry(kind, statement, "observation", today, f"run {state.run}"))
    return [entry for entry in entries if entry.key]


def _queue(workspace: Workspace) -> Path:
    return workspace.state / "memory-review.jsonl"


def _hold(workspace: Workspace, entry: Entry, why: str) -> None:
    line = json.dumps({"format": FORMAT, "entry": asdict(entry), "why": why}) + "\n"
    append(
        _queue(workspace), lambda text: "" if entry.key in {e.key for e in _held(text)} else line
    )


def _held(text: str) -> list[Entry]:
    """A line that a crash cut short, or of another format, is passed over and stays in the file."""
    entries = []
    for line in text.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(line)
            if record["format"] == FORMAT:
                entries.append(decode(Entry, record["entry"]))
    return entries
