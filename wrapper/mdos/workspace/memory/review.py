"""Observations that wait for a person, in an append-only file that no run is given."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path

from mdos.core.journal import decode
from mdos.system.common import UsageError, Workspace, digest
from mdos.workspace.markdown import append, read_notes
from mdos.workspace.memory.entries import add_entry, forget, read_memory
from mdos.workspace.memory.reading import Entry

FORMAT = 1


@dataclass(frozen=True)
class Held:
    """`decision` is `accepted`, `rejected`, or empty while it waits.

    `replaces` is the entry that it corrects.
    """

    entry: Entry
    why: str
    decision: str = ""
    replaces: str = ""

    @property
    def id(self) -> str:
        return digest(self.entry.key)[:8]


def hold(workspace: Workspace, entry: Entry, why: str, replaces: str = "") -> None:
    """Queue the entry, unless it waits already or was rejected."""

    def addition(text: str) -> str:
        earlier = _latest(text).get(entry.key)
        if earlier and earlier.decision != "accepted":
            return ""
        return _line(Held(entry, why, replaces=replaces))

    append(_queue(workspace), addition)


def awaiting_review(workspace: Workspace) -> list[Held]:
    """The undecided observations that MEMORY.md does not have, oldest first."""
    known = read_memory(workspace).known()
    queue = _latest(read_notes(_queue(workspace)))
    return [held for key, held in queue.items() if not held.decision and key not in known]


def was_rejected(workspace: Workspace, entry: Entry) -> bool:
    held = _latest(read_notes(_queue(workspace))).get(entry.key)
    return held is not None and held.decision == "rejected"


def settle(workspace: Workspace, held: Held, *, accept: bool) -> None:
    """An accepted entry stays an observation, and is dated today so that it has its full life."""
    if accept:
        keep(workspace, replace(held, entry=replace(held.entry, date=str(date.today()))))
    line = _line(replace(held, decision="accepted" if accept else "rejected"))
    append(_queue(workspace), lambda _: line)


def keep(workspace: Workspace, held: Held) -> None:
    add_entry(workspace, held.entry)
    if held.replaces in (passage.text for passage in read_memory(workspace).passages):
        with suppress(UsageError):
            forget(workspace, held.replaces, other_than=held.entry.key)


def _queue(workspace: Workspace) -> Path:
    return workspace.state / "memory-review.jsonl"


def _line(held: Held) -> str:
    return json.dumps({"format": FORMAT, **asdict(held)}) + "\n"


def _latest(text: str) -> dict[str, Held]:
    """A line that a crash cut short, or of another format, is passed over and stays in the file."""
    queue = {}
    for line in text.splitlines():
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            record = json.loads(line)
            if record["format"] == FORMAT:
                held = decode(Held, record)
                queue[held.entry.key] = held
    return queue
