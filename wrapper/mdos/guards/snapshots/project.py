"""The project as a run sees it: whose each change is, and how to take one back."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from mdos.guards import git
from mdos.guards.protected import Protected
from mdos.guards.sandbox import Sandbox
from mdos.guards.snapshots import prune
from mdos.guards.snapshots.restore import Restored, restore
from mdos.guards.snapshots.store import LINKED, UNKEPT, Store
from mdos.guards.snapshots.tracker import Tracker, differences
from mdos.record import events as ev
from mdos.record.actions import Action, Change
from mdos.record.entries import LEFT_OUT, Manifest, in_git, is_file, size_of
from mdos.record.files import TEMPORARY
from mdos.record.journal import Journal, public_path
from mdos.record.paths import Workspace
from mdos.record.presence import announce, had_company
from mdos.record.vigil import dead_by
from mdos.record.wording import first


def open_store(workspace: Workspace) -> Store:
    return Store([workspace.vault, *workspace.vaults])


def last_seen(store: Store, events: Iterable[ev.Event]) -> Manifest:
    """The project as the journal last knew it: the snapshot, with every change since."""
    manifest: Manifest = {}
    for event in events:
        changes: Sequence[Change] = ()
        if isinstance(event, ev.Snapshotted):
            manifest = store.load(event.manifest)
        elif isinstance(event, ev.ActionFinished | ev.Drifted):
            changes = event.changes if isinstance(event, ev.Drifted) else event.outcome.changes
        for change in changes:
            if change.after is None:
                manifest.pop(change.path, None)
            else:
                manifest[change.path] = change.after
    return manifest


class Project:
    def __init__(
        self,
        root: Path,
        workspace: Workspace,
        journal: Journal,
        protected: Protected,
        sandbox: Sandbox,
    ) -> None:
        self.root, self.workspace, self.journal = root, workspace, journal
        self.protected, self._sandbox = protected, sandbox
        self.store = open_store(workspace)
        self.refs: git.Refs = {}
        self._looked = 0.0
        self._dead_by = dead_by(workspace, journal.state.run)
        self._share = prune.share(self.store.vault)
        # The wrapper rewrites these itself after every action.
        unwatched = [
            public_path(workspace, journal.state.run),
            *(workspace.state / name for name in ("TASK_STATE.json", "LAST_RUN.md")),
            *([workspace.state, workspace.logs] if self.fenced else []),
            *workspace.vaults,
        ]
        inside = [str(path.relative_to(root)) for path in unwatched if path.is_relative_to(root)]
        self.tracker = Tracker(root, self.store, inside)
        announce(workspace)

    @property
    def fenced(self) -> bool:
        """Whether the sandbox itself keeps commands from writing protected paths."""
        return self._sandbox.holds_read_only

    def look(self) -> None:
        self.tracker.start()
        self.refs = git.read_refs(self.root)

    def take_up(self) -> list[Change]:
        """Snapshot a new run's project. For an old one, return what its open action changed."""
        self.look()
        manifest, state = self.tracker.manifest, self.journal.state
        if state.snapshot is None:
            odd = ((p, e) for p, e in manifest.items() if "-" in e or e == LEFT_OUT)
            left_out = tuple(path for path, entry in odd if _is_unkept(path, entry))
            self.journal.emit(ev.Snapshotted(self.store.save(manifest), left_out))
            return []
        changes = differences(last_seen(self.store, self.journal.events), manifest)
        action = state.open_action
        if action and action.actor != "host" and not self.fenced:
            self.put_back({c.path: c.before for c in changes if self._is_record(c) and not c.after})
        changes = [change for change in changes if not self._is_record(change)]
        mine = [change for change in changes if action and self._may_be_from(action, change)]
        theirs = sorted(set(changes) - set(mine), key=lambda change: change.path)
        self._drifted(theirs)
        if action and (edited := [c.path for c in theirs if self._kind(c) and not in_git(c.path)]):
            names = ", ".join(first(edited, 8))
            self.journal.emit(ev.Noted("warning", f"Protected files changed mid-step: {names}"))
        return self._without_unfinished(mine)

    def _without_unfinished(self, changes: list[Change]) -> list[Change]:
        """Remove the temporary file of a write that a kill stopped: that write never happened."""
        unfinished = [c.path for c in changes if not c.before and c.path.endswith(TEMPORARY)]
        if unfinished:
            self.put_back(dict.fromkeys(unfinished))
        return [change for change in changes if change.path not in unfinished]

    def _may_be_from(self, action: Action, change: Change) -> bool:
        """Whether an action that was left open can have made a change found since."""
        if self._kind(change) and (change.after or self.fenced):
            return False
        if action.actor == "host" or not is_file(change.after):
            return True
        return os.lstat(self.root / change.path).st_ctime <= self._dead_by

    def rewritten(self) -> tuple[str, ...]:
        """Files saved with their old content while a host held the step."""
        since = next(e.at for e in reversed(self.journal.events) if isinstance(e, ev.ActionStarted))
        claims = self.journal.state.claims
        named = [os.path.relpath(self.root / f, self.root) for claim in claims for f in claim.files]
        present = (path for path in named if is_file(self.tracker.manifest.get(path)))
        return tuple(path for path in present if os.lstat(self.root / path).st_ctime >= since)

    def files_under(self, path: str) -> list[str]:
        """The files at or below a path, without git's own."""
        return [found for found in self.tracker.below(path) if not in_git(found) or in_git(path)]

    def notice_drift(self) -> None:
        """Put down whatever changed since the last action as someone else's."""
        self._looked = time.time()
        changes = self.tracker.scan()
        if any(in_git(change.path) for change in changes):
            self.refs = git.read_refs(self.root)
        self._drifted(changes)

    def after_action(
        self, allowed: str = "", unfenced: bool = False
    ) -> tuple[list[Change], list[Change]]:
        """The action's changes: those to ordinary files, and those to protected ones.

        `allowed` is a protected path whose change a person approved.
        """
        ordinary, forbidden, theirs = [], [], []
        fenced = self.fenced and not unfenced
        changes = self.tracker.scan()
        added = {f"{self.root}/{change.path}" for change in changes if change.before is None}
        for change in changes:
            root = self.protected.root_of(f"{self.root}/{change.path}")
            if not self._kind(change) or f"{allowed}/".startswith(f"{self.root}/{change.path}/"):
                ordinary.append(change)
            elif (fenced and root and root not in added) or self._is_companys(change):
                theirs.append(change)
            elif self.protected.is_harmless(change, self.store):
                ordinary.append(change)
            else:
                forbidden.append(change)
        self._drifted(theirs)
        return ordinary, forbidden

    def moved_refs(self, changes: Sequence[Change]) -> tuple[git.Refs, git.Refs]:
        """The refs before and after an action that made `changes`."""
        before = self.refs
        if any(in_git(change.path) for change in changes) or os.path.isfile(self.root / ".git"):
            self.refs = git.read_refs(self.root)
        return before, self.refs

    def put_refs_back(self, refs: tuple[git.Refs, git.Refs]) -> bool:
        """Restore a linked worktree's refs, which no snapshot holds. False if history is lost."""
        if not os.path.isfile(self.root / ".git"):
            return True
        git.restore_refs(self.root, *refs)
        self.refs = git.read_refs(self.root)
        return not git.lost_history(self.root, refs[0], self.refs, objects_changed=True)

    def put_back(self, wanted: dict[str, str | None]) -> tuple[Restored, list[Change], str]:
        """Restore paths. Returns the report, the changes made, and where displaced files went."""
        shelf = self.workspace.vault / "displaced" / self.journal.state.run / str(time.time_ns())
        report = restore(self.root, self.store, wanted, self.tracker.manifest, shelf)
        changes = self.tracker.scan()
        self.moved_refs(changes)
        displaced = [path for path in report.displaced if not in_git(path)]
        return (
            report,
            changes,
            f"{', '.join(first(displaced, 8))}: saved in {shelf}" if displaced else "",
        )

    def close(self) -> None:
        self.tracker.close()
        os.close(self._share)
        prune.prune(self.store.vault)

    def _kind(self, change: Change) -> str | None:
        return self.protected.kind_of(f"{self.root}/{change.path}")

    def _is_record(self, change: Change) -> bool:
        return self._kind(change) == "record"

    def _is_companys(self, change: Change) -> bool:
        """Whether another mdos process may have made the change: they add, and never destroy."""
        if not self._is_record(change) or not had_company(self.workspace, self._looked):
            return False
        passing = change.path.endswith((TEMPORARY, "-journal", "-wal", "-shm"))
        passing |= (self.root / change.path).parent == self.workspace.working
        emptied = size_of(change.before) and not size_of(change.after)
        return passing or not (emptied or (is_file(change.before) and change.after is None))

    def _drifted(self, changes: Sequence[Change]) -> None:
        if kept := tuple(change for change in changes if not self._is_record(change)):
            self.journal.emit(ev.Drifted(kept))


def _is_unkept(path: str, entry: str) -> bool:
    if entry == LEFT_OUT:
        return not path.endswith(("__pycache__", "_cache"))
    return LINKED in entry or UNKEPT in entry
