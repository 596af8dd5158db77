"""The append-only journal of a run, with its spare copy where commands cannot write."""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mdos.record import events as ev
from mdos.record.codec import decode, encode
from mdos.record.errors import UsageError
from mdos.record.files import write_atomic
from mdos.record.paths import Workspace
from mdos.record.state import State, fold

NAMES = {
    cls: re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower() for cls in ev.Event.__subclasses__()
}
TYPES = {name: cls for cls, name in NAMES.items()}
_ENCODER = json.JSONEncoder(default=encode, separators=(",", ":"))
Listener = Callable[[ev.Event, State], None]


def public_path(workspace: Workspace, run: str) -> Path:
    return workspace.logs / run / "events.jsonl"


def spare_path(vault: Path, workspace: Workspace, run: str) -> Path:
    return vault / "runs" / workspace.key / f"{run}.jsonl"


def parse(data: bytes, path: Path) -> tuple[list[ev.Event], int]:
    """The whole events in `data`, and how many bytes they take.

    A line marked `more` belongs with the next, so a cut anywhere drops all of a group or none.
    """
    events: list[ev.Event] = []
    whole = size = offset = 0
    lines = data.split(b"\n")[:-1]
    for number, line in enumerate(lines, 1):
        offset += len(line) + 1
        try:
            record = json.loads(line)
            if number == 1 and record["format"] > ev.FORMAT:
                raise UsageError("a newer mdos wrote this journal", path=path, fix="upgrade mdos")
            events.append(decode(TYPES[record["type"]], record))
        except (ValueError, KeyError, TypeError) as error:
            if number == len(lines):
                break
            raise UsageError(
                "the journal is damaged",
                path=path,
                line=number,
                fix="restore the file from a backup, or cut it off before this line",
            ) from error
        if not record.get("more"):
            whole, size = len(events), offset
    return events[:whole], size


def read(workspace: Workspace, run: str) -> tuple[list[ev.Event], bytes]:
    """A run's events and their bytes, from the safest copy that there is.

    A process that could not reach the user's state folder went on in STATE/, so that copy wins
    when it extends the other.
    """
    copies = []
    for path in [spare_path(vault, workspace, run) for vault in workspace.vaults]:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            copies.append((path, path.read_bytes()))
    if not copies:
        path = public_path(workspace, run)
        copies.append((path, path.read_bytes() if path.is_file() else b""))
    path, data = copies[0]
    events, size = parse(data, path)
    if len(copies) > 1 and copies[1][1].startswith(data[:size]):
        path, data = copies[1]
        events, size = parse(data, path)
    if not events or not isinstance(events[0], ev.Started):
        raise UsageError(f"run {run} has no journal", fix="list the runs with `mdos runs`")
    return events, data[:size]


class Journal:
    """Events and their state, in memory only: for looking at a run without changing it."""

    def __init__(self, events: list[ev.Event]) -> None:
        self.events = events
        self.state = fold(events)
        self.listeners: list[Listener] = []
        self.scrub: Callable[[str], str] = str

    def emit(self, *events: ev.Event, sync: bool = False) -> None:
        """Record events as one group, then tell the listeners. `sync` waits for the disk."""
        now = round(time.time(), 4)
        stamped = [replace(event, at=now) for event in events]
        self._record(stamped, sync)
        for event in stamped:
            for listener in self.listeners:
                listener(event, self.state)

    def reload(self) -> None:
        """Fold the state again, after an interrupt that may have come in the middle of `emit`."""
        self.state = fold(self.events)

    def _record(self, events: list[ev.Event], sync: bool) -> None:
        self.events += events
        for event in events:
            self.state.apply(event)


class SavedJournal(Journal):
    """A run open for writing. The caller holds its project.

    The copy in LOGS/ passes through `scrub`. The spare, which only the user can read, keeps a
    task's own text whole, so that a resumed run does what was written.
    """

    def __init__(self, workspace: Workspace, run: str, first: Sequence[ev.Event] = ()) -> None:
        """Begin a journal with its `first` events, or else open the run's own."""
        if first:
            events = [replace(event, at=time.time()) for event in first]
            data = _lines(events).encode()
        else:
            events, data = read(workspace, run)
        super().__init__(events)
        self._spare_path = spare_path(workspace.vault, workspace, run)
        self._public_path = public_path(workspace, run)
        write_atomic(self._spare_path, data, sync=not first)
        self._spare = os.open(self._spare_path, os.O_RDWR | os.O_APPEND)
        self._size = len(data)
        self._stamp: tuple[int, ...] = ()
        self._unpublished, self._due = "", 0.0

    def _record(self, events: list[ev.Event], sync: bool) -> None:
        text = _lines(events)
        self._append(text.encode(), sync)
        super()._record(events, sync)
        self._unpublished += text
        if sync or isinstance(events[-1], ev.ModelAsked) or time.monotonic() > self._due:
            self._publish()

    def reload(self) -> None:
        self.events, self._size = parse(self._read_spare(), self._spare_path)
        os.ftruncate(self._spare, self._size)
        self.state, self._stamp = fold(self.events), ()

    def close(self) -> None:
        if self._unpublished:
            with suppress(OSError):
                self._publish()
        os.close(self._spare)

    def _read_spare(self) -> bytes:
        return os.pread(self._spare, os.fstat(self._spare).st_size, 0)

    def _append(self, data: bytes, sync: bool) -> None:
        found = os.fstat(self._spare)
        if not found.st_nlink:  # a command reached a vault in STATE/
            write_atomic(self._spare_path, self._read_spare())
            os.close(self._spare)
            self._spare = os.open(self._spare_path, os.O_RDWR | os.O_APPEND)
        try:
            written = 0
            while written < len(data):
                written += os.write(self._spare, data[written:])
            if sync:
                getattr(os, "fdatasync", os.fsync)(self._spare)
        except OSError:
            os.ftruncate(self._spare, self._size)
            raise
        self._size += len(data)

    def _publish(self) -> None:
        """Append to the copy in LOGS/, or write it anew if anything else has touched it.

        That is done before every wait, for an action or a model, and otherwise in batches.
        """
        text, self._unpublished, self._due = self._unpublished, "", time.monotonic() + 0.1
        stamp, self._stamp = self._stamp, ()
        if stamp and stamp == _stamp(self._public_path):
            with open(self._public_path, "ab") as file:
                file.write(self.scrub(text).encode())
        else:
            write_atomic(self._public_path, self.scrub(self._read_spare().decode()))
        self._stamp = _stamp(self._public_path)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        found = path.lstat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_ctime_ns


def _lines(events: list[ev.Event]) -> str:
    records = [{"type": NAMES[type(event)], **encode(event)} for event in events]
    for record in records[:-1]:
        record["more"] = True
    return "".join(_ENCODER.encode(r) + "\n" for r in records)
