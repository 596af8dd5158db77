"""A run's snapshot of its project, and the files of which that has no copy yet."""

from collections.abc import Iterable, Sequence

from mdos.core.journal import (
    LEFT_OUT,
    Journal,
    Manifest,
    backwards,
    combined,
    is_cache,
    size_of,
    stores,
)
from mdos.core.journal import events as ev
from mdos.system.common import matches
from mdos.system.sandbox.record import Record
from mdos.system.snapshots import (
    Tracker,
    applied,
    changes_in,
    is_copied,
)


class Snapshot:
    """It tells the `record` which files to copy before a command writes to them."""

    def __init__(
        self, journal: Journal, tracker: Tracker, record: Record, disposable: Sequence[str]
    ) -> None:
        self._journal, self._tracker, self._store = journal, tracker, tracker.store
        self._record, self._disposable = record, disposable
        record.room = self._store.limit

    @property
    def is_deleted(self) -> bool:
        """Whether the run took one, and the store no longer has it."""
        taken = self._journal.state.footprint.snapshot
        return taken is not None and not self._store.holds(taken.manifest)

    def take(self, manifest: Manifest, *notes: ev.Event) -> None:
        left_out = tuple(path for path, entry in manifest.items() if self._lacks(path, entry))
        self._journal.emit(ev.Snapshotted(self._store.save(manifest), left_out), *notes)

    def take_afresh(self) -> None:
        """In place of one that was deleted. The journal still tells what the project was."""
        text = (
            f"The run's snapshot was deleted from {self._store.vault}, so the project was stored "
            "afresh. `undo` cannot put back what the run had changed before that."
        )
        notes: list[ev.Event] = [ev.Noted("irreversible", text)]
        if action := self._journal.state.footprint.open_action:
            notes.append(stores.UNSEEN.set(action.key))
        past = combined(changes_in(self._journal.events))
        self.take(applied(self._tracker.manifest, backwards(past)), *notes)

    def note_uncopied(self, entries: Iterable[tuple[str, str | None]]) -> None:
        """Have commands wait for a copy of these files, if there is none, before they write."""
        for path, entry in entries:
            inode = entry and "-" in entry and self._store.uncopied_inode(entry)
            if inode and not matches(self._disposable, path):
                self._record.uncopied[inode] = path

    def let_go(self, paths: Sequence[str]) -> None:
        """Let commands write to these files, though there is no copy of them."""
        uncopied = self._record.uncopied.items()
        self._record.uncopied = {inode: path for inode, path in uncopied if path not in paths}

    def _lacks(self, path: str, entry: str) -> bool:
        """Whether it has no copy, and can be given none before a command writes to it."""
        if entry == LEFT_OUT:
            return not is_cache(path)
        return "-" in entry and not is_copied(entry) and size_of(entry) > self._store.limit
