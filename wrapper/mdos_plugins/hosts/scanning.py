"""A timeline's log of changes, and the full look that adds to it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from mdos.api import Change, git, snapshots
from mdos_plugins.hosts import records
from mdos_plugins.hosts.threads import open_turns
from mdos_plugins.hosts.timeline import BUSY_FOLDERS, Timeline, Window

# A tool that is never seen to end answers only for what changed this soon after it began.
GRACE_SECONDS = 120


@dataclass
class Entry:
    """Changes that one look found, in a `thread`'s `use` of a tool, or else the person's.

    The tool `named` these files, or else only ran at the time, and another session's did too if
    they are `shared`. `late` changes came after its grace. `moved` are the refs that moved.
    """

    at: float
    changes: list[Change]
    thread: str = ""
    use: str = ""
    named: bool = False
    shared: bool = False
    late: bool = False
    moved: list[Change] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.changes = [Change(**c) if isinstance(c, dict) else c for c in self.changes]
        self.moved = [Change(**c) if isinstance(c, dict) else c for c in self.moved]


@dataclass
class Log:
    """A `snapshot` and the `entries` since. `refs` are as last seen.

    `needs` are the contents that the entries name, which the vault must keep.
    """

    snapshot: str
    refs: dict[str, str]
    entries: list[Entry] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.entries = [Entry(**e) if isinstance(e, dict) else e for e in self.entries]

    def files(self, store: snapshots.Store) -> snapshots.Manifest:
        changes = (change for entry in self.entries for change in entry.changes)
        return snapshots.applied(store.load(self.snapshot), changes)


def read(timeline: Timeline) -> Log:
    return records.load(timeline.folder / "log.json", Log) or Log("", {})


def forget_before(timeline: Timeline, moment: float) -> None:
    """Fold older entries into the snapshot. If the vault has lost that, the next look is full."""
    with timeline.locked(), _store(timeline) as store:
        log = read(timeline)
        if not (log.snapshot and store.holds(log.snapshot)):
            (timeline.folder / "paths").unlink(missing_ok=True)
        elif old := [entry for entry in log.entries if entry.at < moment]:
            snapshot = store.save(replace(log, entries=old).files(store))
            kept = [entry for entry in log.entries if entry.at >= moment]
            _write(timeline, Log(snapshot, log.refs, kept))


def scan(timeline: Timeline, windows: list[Window], ending: Window | None) -> list[str]:
    """Log what has changed since the last look. Returns the paths to watch until the next."""
    turns = open_turns(timeline.project)
    threads = {turn.thread for turn in turns}
    windows[:] = [window for window in windows if window.thread in threads]
    # Of commands that overlap, the one that is ending is the likeliest writer, then the newest.
    likeliest = [*filter(None, [ending]), *reversed(windows)]
    with _store(timeline) as store:
        now, refs = _files(timeline, store), git.read_refs(timeline.project)
        log = read(timeline)
        if not log.snapshot and (turn := next((t for t in turns if t.snapshot), None)):
            log = Log(turn.snapshot, turn.refs)
            likeliest.append(Window("", turn.thread, time.time()))
        if log.snapshot and store.holds(log.snapshot):
            log.entries += _entries(timeline, store, log, now, refs, likeliest)
        else:
            log = Log(store.save(now), refs)
        _write(timeline, replace(log, refs=refs))
        elsewhere = _other_worktrees(store, now)
    watched = (path for path, entry in now.items() if entry != snapshots.LEFT_OUT)
    return [p for p in watched if p not in BUSY_FOLDERS and not f"{p}/".startswith(elsewhere)]


def _entries(
    timeline: Timeline,
    store: snapshots.Store,
    log: Log,
    now: snapshots.Manifest,
    refs: dict[str, str],
    windows: Sequence[Window],
) -> Iterator[Entry]:
    before, at = log.files(store), time.time()
    elsewhere = _other_worktrees(store, before) + _other_worktrees(store, now)
    commands = [window for window in windows if window.paths is None]
    named: dict[int, list[Change]] = defaultdict(list)
    others, rest = list[Change](), list[Change]()
    for change in snapshots.differences(before, now):
        writer = next((n for n, w in enumerate(windows) if _names(w, change.path)), None)
        if writer is not None:
            named[writer].append(change)
        elif commands and not f"{change.path}/".startswith(elsewhere):
            rest.append(change)
        else:
            others.append(change)
    switched: list[Change] = []
    if log.refs.get("HEAD") != refs.get("HEAD"):
        from mdos.api import without_switch

        rest, switched = without_switch(timeline.project, store, rest, (log.refs, refs))
    if others or switched:
        yield Entry(at, others + switched)
    for number, changes in named.items():
        yield from _by_time(timeline, windows[number], Entry(at, changes, named=True))
    if commands:
        shared = len({window.thread for window in commands}) > 1
        moved = list(git.moved_refs(log.refs, refs))
        yield from _by_time(timeline, commands[0], Entry(at, rest, shared=shared, moved=moved))


def _by_time(timeline: Timeline, window: Window, entry: Entry) -> Iterator[Entry]:
    """The entry as the window's, with its late changes apart. A deletion has no time."""
    entry = replace(entry, thread=window.thread, use=window.use)
    soon, late = list[Change](), list[Change]()
    for change in entry.changes:
        changed = 0.0
        with suppress(OSError):
            changed = os.lstat(timeline.project / change.path).st_ctime
        (late if changed > window.at + GRACE_SECONDS else soon).append(change)
    if soon or entry.moved:
        yield replace(entry, changes=soon)
    if late:
        yield replace(entry, changes=late, late=True, moved=[])


def _names(window: Window, path: str) -> bool:
    """A tool that names a file also makes its folders."""
    return any(f"{named}/".startswith(f"{path}/") for named in window.paths or ())


def _other_worktrees(store: snapshots.Store, files: snapshots.Manifest) -> tuple[str, ...]:
    from mdos.api import is_in_another_worktree  # It loads the guards, which a prompt can spare.

    tops = (path.removesuffix("/.git") for path in files if path.endswith("/.git"))
    return tuple(f"{top}/" for top in tops if is_in_another_worktree(store, files, top))


def _files(timeline: Timeline, store: snapshots.Store) -> snapshots.Manifest:
    workspace, project = timeline.workspace, timeline.project
    unwatched = (workspace.state, workspace.logs, *workspace.vaults)
    inside = [str(path.relative_to(project)) for path in unwatched if path.is_relative_to(project)]
    with closing(snapshots.Tracker(project, store, inside, watch=False)) as tracker:
        tracker.start()
        return tracker.manifest


@contextmanager
def _store(timeline: Timeline) -> Iterator[snapshots.Store]:
    """Nothing is pruned from it meanwhile."""
    store = snapshots.open_store(timeline.workspace)
    sharing = snapshots.prune.share(store.vault)
    try:
        yield store
    finally:
        os.close(sharing)


def _write(timeline: Timeline, log: Log) -> None:
    versions = (v for entry in log.entries for c in entry.changes for v in (c.before, c.after))
    needs = sorted(set(filter(None, map(snapshots.content_of, versions))))
    records.save(timeline.folder / "log.json", replace(log, needs=needs))
