"""The project as a run sees it: what has changed since its last look, and putting files back."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mdos.core.journal import (
    Action,
    Change,
    Journal,
    backwards,
    in_git,
    is_file,
    is_folder,
    public_path,
)
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.guards.effects import attribution
from mdos.guards.effects.attribution import Seen
from mdos.guards.effects.protected import Protected
from mdos.guards.effects.refs import Refs
from mdos.guards.effects.snapshot import Snapshot
from mdos.guards.effects.switches import without_switch
from mdos.guards.effects.writes import Sorted, Writes
from mdos.guards.ruling import Ruling
from mdos.system.common import TEMPORARY, Workspace, announce
from mdos.system.common.phrases import first
from mdos.system.sandbox import Sandbox
from mdos.system.snapshots import (
    RESTORING,
    Restored,
    Tracker,
    applied,
    changes_in,
    differences,
    git,
    open_store,
    prune,
    restore,
)
from mdos.system.snapshots.repository import outer_git_folders
from mdos.workspace.config import Settings


class Project:
    """`depth` counts the parents that work in it too. If it is `private`, no person does."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        journal: Journal,
        protected: Protected,
        sandbox: Sandbox,
        *,
        depth: int,
        private: bool,
    ) -> None:
        self.root, self.workspace, self.journal = protected.project, workspace, journal
        self.protected, self.private, self._sandbox = protected, private, sandbox
        self.store = open_store(workspace, settings.snapshot_bytes)
        self._refs = Refs(self.root)
        self._looked = 0.0
        self._share = prune.share(self.store.vault)
        # The wrapper rewrites these itself after every action.
        unwatched = [
            public_path(workspace, journal.state.run),
            *(workspace.state / name for name in ("TASK_STATE.json", "LAST_RUN.md")),
            *([workspace.state, workspace.logs] if self.fenced else []),
            *workspace.vaults,
        ]
        inside = [str(p.relative_to(self.root)) for p in unwatched if p.is_relative_to(self.root)]
        self.tracker = Tracker(self.root, self.store, inside)
        assert sandbox.record
        self.writes = Writes(sandbox.record, self.tracker, depth)
        self.snapshot = Snapshot(journal, self.tracker, sandbox.record, settings.disposable or ())
        self._later: list[Change] = []  # Others' changes, which follow an action's in the journal.
        self._unclaimed = Sorted()  # Background commands' changes, which the next action gets.
        announce(workspace)

    @property
    def fenced(self) -> bool:
        """Whether the sandbox itself keeps commands from writing protected paths."""
        return self._sandbox.holds_read_only

    @cached_property
    def shared_repository(self) -> Path | None:
        """The git folder that holds the project's objects, if that is outside the project."""
        folders = outer_git_folders(self.root)
        return folders[-1] if folders else None

    @property
    def refs(self) -> git.Refs:
        return self._refs.now

    @property
    def has_unclaimed(self) -> bool:
        return bool(self._unclaimed.own)

    def look(self) -> None:
        """Take the project as it is. Nothing that was recorded so far is the run's."""
        self._start()
        self.writes.skip()

    def _start(self) -> None:
        self.tracker.start()
        self._refs.read()
        self._later = []

    def take_up(self) -> Seen:
        """Snapshot a new run's project. For an old one, see what it changed and did not journal."""
        self._start()
        manifest, state = self.tracker.manifest, self.journal.state
        if state.footprint.snapshot is None:
            self.writes.skip()
            self.snapshot.take(manifest)
            self.snapshot.note_uncopied(manifest.items())
            return Seen()
        if self.snapshot.is_deleted:
            self.snapshot.take_afresh()
        if state.is_held:  # A plug-in may know that some changes are not the step's.
            for others in plugins().call(
                "held", self.workspace, self.root, state, self.journal.events
            ):
                self._drifted(others)
        before = applied(
            self.store.load(state.footprint.snapshot.manifest), changes_in(self.journal.events)
        )
        changes, action = differences(before, manifest), state.footprint.open_action
        # The temporary file of a write or a restore that a kill stopped: that never happened.
        endings = (RESTORING, TEMPORARY) if action and not state.is_held else (RESTORING,)
        found = [change for change in changes if not self.protected.is_record(change)]
        unfinished = [c for c in found if c.path.endswith(endings) and not c.before]
        found = [change for change in found if change not in unfinished]
        seen = self._found_on_resume(action, found)
        if action and not state.is_held and not self.fenced:
            unfinished += [c for c in changes if self.protected.is_record(c) and not c.after]
        if unfinished:
            self.restore(backwards(unfinished))
        own = {change.after for change in state.footprint.work.values()}
        self.snapshot.note_uncopied(item for item in manifest.items() if item[1] not in own)
        return seen

    def _found_on_resume(self, action: Action | None, changes: list[Change]) -> Seen:
        """With no action open, only a command in the background can have been at work."""
        if action and self.journal.state.is_held:
            self.writes.skip()
            return self._outside_work(action, changes)
        if not action and self.writes.depth:
            self.writes.skip()
        writes = self.writes.sort(lambda: changes, resumed=True)
        if action:
            return self._judge(writes, Ruling())
        writes.earlier += [change for change in writes.own if change.path in writes.uncertain]
        writes.own = [change for change in writes.own if change.path not in writes.uncertain]
        self._set_aside(replace(writes, uncertain=set()))
        return Seen()

    def _outside_work(self, action: Action, changes: list[Change]) -> Seen:
        """Work outside mdos has no record. Protected files are left to its own guards."""
        theirs = [
            c for c in changes if self.protected.kind_of_change(c) and (c.after or self.fenced)
        ]
        if edited := [change.path for change in theirs if not in_git(change.path)]:
            names = ", ".join(first(edited, 8))
            self.journal.emit(ev.Noted("warning", f"Protected files changed mid-step: {names}"))
        theirs += [change for change in changes if attribution.in_another_worktree(self, change)]
        self._drifted(theirs)
        own = sorted(set(changes).difference(theirs), key=lambda change: change.path)
        seen = Seen(own, refs=(action.arguments.get("refs", self.refs), self.refs))
        return self._completed(seen, {change.path for change in own})

    def rewritten(self) -> tuple[str, ...]:
        """Files saved with their old content while the step was held outside mdos."""
        since = next(e.at for e in reversed(self.journal.events) if isinstance(e, ev.ActionStarted))
        claims = self.journal.state.progress.claims
        named = [os.path.relpath(self.root / f, self.root) for claim in claims for f in claim.files]
        present = (path for path in named if is_file(self.tracker.manifest.get(path)))
        return tuple(path for path in present if os.lstat(self.root / path).st_ctime >= since)

    def files_under(self, path: str) -> list[str]:
        """The files at or below a path, without git's own."""
        return [found for found in self.tracker.below(path) if not in_git(found) or in_git(path)]

    def notice_drift(self) -> None:
        """Journal what others have changed since the last look."""
        self._looked, deleted = time.time(), self.snapshot.is_deleted
        if deleted:
            self.tracker.store_afresh()
        self._set_aside(self._sort(self.tracker.scan))
        if deleted:
            self.snapshot.take_afresh()
        self.mark()

    def mark(self) -> None:
        """Say in the record that the journal is up to date, if it is."""
        if not (self.has_unclaimed or self.journal.state.footprint.open_action):
            self.writes.mark()

    def _sort(self, look: Callable[[], list[Change]]) -> Sorted:
        later, self._later = self._later, []
        self._drifted(later)
        return self.writes.sort(look)

    def _set_aside(self, writes: Sorted) -> None:
        """Outside an action, only a command in the background changes anything for the run."""
        self._drifted(writes.earlier + writes.later)
        self._refs.follow([*writes.earlier, *writes.own, *writes.later])
        self._unclaimed.own += [
            change for change in writes.own if not self.protected.is_record(change)
        ]
        self._unclaimed.uncertain |= writes.uncertain

    def after_action(self, ruling: Ruling, *, look_only: bool = False, idle: bool = False) -> Seen:
        """What the action did. One that the sandbox held to `look_only` did nothing.

        `idle` is for the time between actions, in which mdos adds to its records.
        """
        writes, unclaimed = self._sort(self.tracker.scan), self._unclaimed
        if look_only and self._sandbox.confines and not ruling.unfenced:
            writes.earlier, writes.own = writes.earlier + writes.own, []
        writes.own, self._unclaimed = unclaimed.own + writes.own, Sorted()
        writes.uncertain |= unclaimed.uncertain
        return self._judge(writes, ruling, idle=idle)

    def _judge(self, writes: Sorted, ruling: Ruling, *, idle: bool = False) -> Seen:
        seen, theirs = attribution.tell_apart(self, writes, ruling, since=self._looked, idle=idle)
        self._drifted(theirs)
        self._later = writes.later
        seen.refs, seen.made = self._refs.moved_by(writes)
        attribution.forbid_stash_of_protected(self, seen)
        return self._completed(seen, set() if self.private else writes.uncertain)

    def _completed(self, seen: Seen, uncertain: set[str]) -> Seen:
        if seen.refs[0].get("HEAD") != seen.refs[1].get("HEAD"):
            seen.changes, switched = without_switch(self.root, self.store, seen.changes, seen.refs)
            self._later = switched + self._later
        files = (c.path for c in seen.changes if is_file(c.before) or is_file(c.after))
        seen.uncertain = tuple(path for path in files if path in uncertain and not in_git(path))
        return seen

    def towards(self, wanted: Mapping[str, str | None]) -> list[Change]:
        """The changes that would give these paths these entries."""
        return [Change(path, self.tracker.manifest.get(path), to) for path, to in wanted.items()]

    def restore(self, changes: Iterable[Change]) -> tuple[Restored, list[Change]]:
        """Make the changes, sparing what is no longer their `before`. Also gives those made."""
        now = self.tracker.manifest
        todo = [
            replace(c, before=now[c.path])
            if is_folder(c.before) and is_folder(now.get(c.path))
            else c
            for c in changes
            if now.get(c.path) != c.after
        ]
        wanted = {change.path: change.after for change in todo}
        self.writes.claim(wanted)
        shelf = self.workspace.vault / "displaced" / self.journal.state.run / str(time.time_ns())
        report = restore(self.root, self.store, todo, shelf, self.tracker.peek)
        writes = self._sort(self.tracker.scan)
        claimed = [change for change in writes.own if change.path in wanted]
        made = [change for change in claimed if wanted[change.path] == change.after]
        writes.earlier += [change for change in claimed if wanted[change.path] != change.after]
        writes.own = [change for change in writes.own if change.path not in wanted]
        self._set_aside(writes)
        self._refs.follow(made)
        return report, made

    def close(self) -> None:
        self.tracker.close()
        os.close(self._share)
        prune.prune(self.store, self.journal.state.run)

    def _drifted(self, changes: Sequence[Change]) -> None:
        if kept := tuple(change for change in changes if not self.protected.is_record(change)):
            self.journal.emit(ev.Drifted(kept))
            self.snapshot.note_uncopied((change.path, change.after) for change in kept)
