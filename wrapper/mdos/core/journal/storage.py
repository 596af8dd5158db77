"""The append-only journal of a run, with its spare copy where commands cannot write."""

import glob
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mdos.core.journal import events as ev
from mdos.core.journal.codec import decode, encode
from mdos.core.journal.state import State, fold
from mdos.core.journal.upgrade import upgraded, with_adopter
from mdos.system.common import UsageError, Workspace, fingerprint, program, write_atomic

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
            events.append(decode(TYPES[record["type"]], upgraded(record)))
        except (ValueError, KeyError, TypeError) as error:
            if number == len(lines):
                break
            raise UsageError(
                "the journal is damaged",
                path=path,
                line=number,
                fix="restore the file from a backup, or cut it off before this line",
            ) from error
        if record.get("more") is not True:
            whole, size = len(events), offset
    return with_adopter(events[:whole]), size


def read(workspace: Workspace, run: str) -> tuple[list[ev.Event], bytes]:
    """A run's events and their bytes, for reading. With no true copy left, they are redacted."""
    public = public_path(workspace, run)
    return _events(run, *(_true_copy(workspace, run) or (public, _bytes(public))))


def read_true(workspace: Workspace, run: str) -> tuple[list[ev.Event], bytes]:
    """A run's events as they were recorded, for anything that will run what they say."""
    if found := _true_copy(workspace, run):
        return _events(run, *found)
    public = public_path(workspace, run)
    events, data = _events(run, public, _bytes(public))
    if _bytes(_digest_path(workspace, run)).decode() != fingerprint(data):
        raise UsageError(
            f"the journal of run {run} is no longer in {workspace.vaults[0]}, "
            "and nothing runs from the redacted one in LOGS/",
            fix="put the state folder back, or start a new run",
        )
    return events, data


def _digest_path(workspace: Workspace, run: str) -> Path:
    """Holds the true journal's digest if nothing was redacted, so that LOGS/ can stand in."""
    return workspace.state / "sealed" / run


def _true_copy(workspace: Workspace, run: str) -> tuple[Path, bytes] | None:
    """The spare from the safest vault.

    A process that could not reach the user's state folder went on in STATE/, so that copy wins
    when it extends the other. A workspace that was moved finds its spare under its old name.
    """
    paths = [spare_path(vault, workspace, run) for vault in workspace.vaults]
    copies = [(path, data) for path in paths if (data := _bytes(path))]
    if len(copies) > 1:
        (safe_path, safe), (_, other) = copies
        whole_size = parse(safe, safe_path)[1]
        if other.startswith(safe[:whole_size]):
            del copies[0]
    shown = _bytes(public_path(workspace, run)).split(b"\n")[:-1]
    if not shown or (copies and copies[0][1].count(b"\n") >= len(shown)):
        return copies[0] if copies else None
    if "/" not in run:  # An imported run has no spare.
        for vault in workspace.vaults:
            for path in vault.glob(f"runs/*/{glob.escape(run)}.jsonl"):
                if data := _as_far_as(_bytes(path), shown):
                    return path, data
    return copies[0] if copies else None


def _as_far_as(data: bytes, shown: list[bytes]) -> bytes:
    """A spare that has the `shown` lines' events, less what a later process did in another copy."""
    lines, last = data.split(b"\n")[:-1], len(shown) - 1
    if len(lines) <= last or lines[last].split(b",")[:2] != shown[last].split(b",")[:2]:
        return b""
    more = takewhile(lambda line: not line.startswith(b'{"type":"opened"'), lines[last + 1 :])
    return b"".join(line + b"\n" for line in [*lines[: last + 1], *more])


def _bytes(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return path.read_bytes()
    return b""


def _events(run: str, path: Path, data: bytes) -> tuple[list[ev.Event], bytes]:
    events, size = parse(data, path)
    if not events or not isinstance(events[0], ev.Started):
        raise UsageError(f"run {run} has no journal", fix=f"list the runs with `{program()} runs`")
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
            events, data = read_true(workspace, run)
        super().__init__(events)
        self._spare_path = spare_path(workspace.vault, workspace, run)
        self._public_path = public_path(workspace, run)
        self._digest_path, self._vault = _digest_path(workspace, run), workspace.vault
        self._spare = self._open_spare(data, sync=not first)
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
        with suppress(OSError):
            if self._unpublished:
                self._publish()
            if (data := self._read_spare()) == self._public_path.read_bytes():
                write_atomic(self._digest_path, fingerprint(data))
            else:
                self._digest_path.unlink(missing_ok=True)
        os.close(self._spare)

    def _open_spare(self, data: bytes, *, sync: bool = False) -> int:
        self._vault.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomic(self._spare_path, data, sync=sync)
        return os.open(self._spare_path, os.O_RDWR | os.O_APPEND)

    def _read_spare(self) -> bytes:
        return os.pread(self._spare, os.fstat(self._spare).st_size, 0)

    def _append(self, data: bytes, sync: bool) -> None:
        found = os.fstat(self._spare)
        if not found.st_nlink:  # the vault was deleted
            deleted, self._spare = self._spare, self._open_spare(self._read_spare())
            os.close(deleted)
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
    for record in records:
        if "more" in record:  # A note's field of that name would be taken for the mark.
            record["more_text"] = record.pop("more")
    for record in records[:-1]:
        record["more"] = True
    return "".join(_ENCODER.encode(r) + "\n" for r in records)
