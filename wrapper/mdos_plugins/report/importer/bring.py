"""Merging another workspace into this one. Nothing that comes in can change what a run does."""

import hashlib
import json
import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from mdos.api import (
    History,
    UsageError,
    Workspace,
    common,
    fold,
    markdown,
    memory,
    views,
    write_atomic,
)
from mdos.api import events as ev
from mdos_plugins.improve.archive import Archive
from mdos_plugins.report.importer.source import Source

MOST_ENTRIES = 500
ESCALATIONS = "escalations.jsonl"


@dataclass
class Imported:
    """`playbooks` are relative to `held_in`, and `left_out` gives the reason for each path."""

    origin: str
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    escalations: int = 0
    variants: int = 0
    memory: int = 0
    playbooks: list[str] = field(default_factory=list)
    held_in: str = ""
    left_out: dict[str, str] = field(default_factory=dict)


def import_workspace(workspace: Workspace, given: str) -> Imported:
    """Safe to repeat, also after a kill."""
    other = _other(workspace, given)
    source = Source(other.root)
    result = Imported(str(other.root), left_out=source.left_out)
    common.announce(workspace)
    with common.locked(workspace.state / common.IMPORTED / "lock"):
        for folder in (other.logs, other.logs / common.IMPORTED):
            for run in source.children(folder):
                if run.name[0].isdigit():
                    _merge_run(workspace, source, run, result)
        result.escalations = _merge_escalations(workspace, source, other)
        result.variants = _merge_archive(workspace, source, other)
        result.memory = _hold_memory(workspace, source, other)
        _hold_playbooks(workspace, source, other, result)
    return result


def _other(workspace: Workspace, given: str) -> Workspace:
    fix = "name the folder of another workspace: it holds SOUL.md, or .mdos/SOUL.md"
    folder = os.path.realpath(os.path.expanduser(given))
    try:
        other = common.find_workspace(folder)
    except UsageError:
        raise UsageError("this is not a workspace", path=given, fix=fix) from None
    if not other.root.is_relative_to(folder):
        raise UsageError("its .mdos is a link, and links are not followed", path=given, fix=fix)
    if other == workspace:
        raise UsageError("a workspace cannot import itself", path=given, fix=fix)
    return other


def _merge_run(workspace: Workspace, source: Source, folder: Path, result: Imported) -> None:
    """A journal only grows, so the longer of two is the newer. A run's own workspace keeps it."""
    if (found := source.journal(folder)) is None:
        return None
    (events, data), run = found, folder.name
    own = os.path.lexists(workspace.logs / run)
    place = run if own else f"{common.IMPORTED}/{run}"
    held: list[ev.Event] = []
    with suppress(UsageError):
        held = History(workspace).events(place)
    # Copies may be scrubbed differently, so events are told apart by their kind and time.
    agree = all((type(a), a.at) == (type(b), b.at) for a, b in zip(held, events, strict=False))
    if agree and len(events) <= len(held):
        return result.unchanged.append(run)
    if own or not agree:
        return source.leave(folder, "this workspace has another history of the run, and keeps it")
    first = (held or events)[0]
    assert isinstance(first, ev.Started)
    origin = (
        first.origin if held or folder.parent.name == common.IMPORTED else ""
    ) or result.origin
    state = fold([replace(first, origin=origin), *events[1:]])
    target = workspace.logs / place
    for path in source.files(folder / "output"):
        if (output := source.read(path)) is not None:
            write_atomic(target / path.relative_to(folder), output)
    write_atomic(target / "receipt.md", views.receipt(state))
    opening, _, rest = data.partition(b"\n")
    opening = json.dumps(json.loads(opening) | {"origin": origin}, separators=(",", ":")).encode()
    write_atomic(History(workspace).path(place), opening + b"\n" + rest)
    return (result.updated if held else result.added).append(run)


def _merge_escalations(workspace: Workspace, source: Source, other: Workspace) -> int:
    """They go beside the workspace's own, so that nobody is notified of them again."""
    theirs: dict[str, dict[str, Any]] = {}
    for path in (other.state / ESCALATIONS, other.state / common.IMPORTED / ESCALATIONS):
        records, damaged = _records((source.read(path) or b"").decode(errors="replace"))
        theirs |= records
        if damaged:
            source.leave(path, f"line {damaged} is damaged; the readable lines were merged")
    own = _records(markdown.read_notes(workspace.state / ESCALATIONS))[0]
    target = workspace.state / common.IMPORTED / ESCALATIONS
    known = own | _records(markdown.read_notes(target))[0]
    new = [{"origin": str(source.root)} | r for key, r in theirs.items() if key not in known]
    if new:
        markdown.append(target, lambda _: "".join(json.dumps(record) + "\n" for record in new))
    return len(new)


def _records(text: str) -> tuple[dict[str, dict[str, Any]], int]:
    """A ledger's records by all but their origin, and the number of its first damaged line."""
    records, damaged = {}, 0
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                record = json.loads(line)
                records[json.dumps({**record, "origin": ""}, sort_keys=True)] = record
        except (ValueError, TypeError, RecursionError):
            damaged = damaged or number
    return records, damaged


def _merge_archive(workspace: Workspace, source: Source, other: Workspace) -> int:
    """SQLite may write to a file that it only reads, so it gets a copy."""
    path = Archive(other).path
    if (data := source.read(path)) is None:
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Archive(Workspace(Path(scratch)))
        write_atomic(copy.path, data)
        try:
            with closing(sqlite3.connect(copy.path)) as db:
                # A view could compute for ever.
                if db.execute("SELECT 1 FROM sqlite_master WHERE type = 'view'").fetchone():
                    raise ValueError
            return Archive(workspace).merge(copy.export())
        except UsageError as error:
            source.leave(path, error.problem)
        except (sqlite3.Error, ValueError, TypeError, KeyError, RecursionError):
            source.leave(path, "it is damaged")
    return 0


def _hold_memory(workspace: Workspace, source: Source, other: Workspace) -> int:
    """Whoever wrote an entry there, here it is an observation that a person has yet to accept."""
    try:
        theirs = memory.parse_memory(markdown.decode_text(source.read(other.memory) or b""))
    except UsageError as error:
        source.leave(other.memory, error.problem)
        return 0
    prose = [memory.Entry("Fact", text) for text in theirs.prose]
    known = memory.read_memory(workspace).known() | {
        h.entry.key for h in memory.awaiting_review(workspace)
    }
    offered = {entry.key: entry for entry in prose + theirs.entries}
    why, held = markdown.one_line(f"imported from {source.root}"), 0
    for key, entry in offered.items():
        if not key or key in known or memory.was_rejected(workspace, entry):
            continue
        if held == MOST_ENTRIES:
            source.leave(other.memory, f"only {held} entries are held at a time; import again")
            break
        kind = entry.type if entry.type in memory.TYPES else "Fact"
        statement = markdown.one_line(entry.statement)
        memory.hold(
            workspace, memory.Entry(kind, statement, "observation", str(date.today()), why), why
        )
        held += 1
    return held


def _hold_playbooks(
    workspace: Workspace, source: Source, other: Workspace, result: Imported
) -> None:
    """Copy those that differ to SCRATCH/, in a folder named for their content.

    So no import overwrites what a person is reviewing.
    """
    paths = [other.soul, other.tools, *source.files(other.workflows), *source.files(other.skills)]
    version, differing = hashlib.sha256(), {}
    for path in paths:
        if (data := source.read(path)) is None:
            continue
        relative = path.relative_to(other.root)
        version.update(os.fsencode(relative) + hashlib.sha256(data).digest())
        ours = workspace.root / relative
        if not (os.path.isfile(ours) and ours.read_bytes() == data):
            # A folder with a SOUL.md would be the workspace of any command that is run in it.
            soul = relative.name.lower() == "soul.md"
            differing[relative.with_suffix(".held.md") if soul else relative] = data
    folder = workspace.scratch / common.IMPORTED / version.hexdigest()[:12]
    for relative, data in differing.items():
        target = folder / relative
        # Anyone may write to SCRATCH/, and a link there could lead to the live playbooks.
        if os.path.realpath(target) != str(target):
            raise UsageError("this leads through a link", path=target, fix="remove the link")
        if not target.exists():
            write_atomic(target, data)
    result.playbooks = [str(relative) for relative in differing]
    result.held_in = str(folder.relative_to(workspace.root)) if differing else ""
