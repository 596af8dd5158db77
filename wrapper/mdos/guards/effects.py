"""Judges what an action did to the user's files, however it was spelled."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mdos.guards import git
from mdos.guards.globs import matches
from mdos.guards.snapshots.store import Store
from mdos.record import events as ev
from mdos.record.actions import Change
from mdos.record.entries import content_of, in_git, is_file, size_of
from mdos.record.state import State

MAX_MOVES = 10
BUILD_PRODUCT = re.compile(
    r"(^|/)(dist|build|_build|out|target|obj|coverage|htmlcov|\.cache|\.nuxt|\.svelte-kit|_site"
    r"|node_modules|\.?venv|__pycache__|\.\w+_cache|[^/]+\.egg-info)(/|$)"
    r"|(^|/)\.coverage$|\.(py[co]|o|a|so|class|tsbuildinfo)$"
)


@dataclass(frozen=True)
class Harm:
    """Why an action needs a person's approval, and the files at stake."""

    reason: str
    files: tuple[str, ...]


class Effects:
    """Knows whose each file is. Show it the run's events, old and new, through `on_event`."""

    def __init__(self, project: Path, store: Store, disposable: Sequence[str] | None) -> None:
        self.project, self.store, self.disposable = project, store, disposable
        self._own: set[str] = set()
        self._gone: set[str] = set()  # A file of the user's that comes back is still theirs.
        self._free: tuple[str, ...] = ()

    def on_event(self, event: ev.Event, _: State | None = None) -> None:
        match event:
            case ev.Planned():
                outputs = (f"/{os.path.normpath(path)}" for path in event.playbook.outputs)
                self._free = (*outputs, *event.playbook.may_change)
            case ev.Drifted():
                self._own.difference_update(change.path for change in event.changes)
            case ev.ActionFinished():
                changes = event.outcome.changes
                moved = {to for at, to in self._moves(changes).items() if at not in self._own}
                self._gone.update(c.path for c in changes if _gone(c) and c.path not in self._own)
                new = (c.path for c in changes if c.before is None)
                self._own.update(path for path in new if path not in self._gone)
                self._own.difference_update(moved, (c.path for c in changes if c.after is None))

    def users(self, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that the run may not delete unasked."""
        held = [p for p in paths if p not in self._own and not matches(self._free, p)]
        spare = self._disposable(held)
        return [path for path in held if path not in spare]

    def harm(self, changes: Sequence[Change], refs: tuple[git.Refs, git.Refs]) -> Harm | None:
        """What the changes cost the user, if anything. `refs` are from before and after."""
        if repositories := self._destroyed_repositories(changes, refs):
            files = self.users(c.path for c in changes if _gone(c) and not in_git(c.path))
            return Harm("it destroys git history", (*repositories, *files))
        work = [change for change in changes if not in_git(change.path)]
        lost = {c.path: c for c in work if _gone(c) or self._emptied(c)}
        if not lost:
            return None
        moves = self._moves(work)
        scrapped = self._disposable(list(moves.values()))
        moves = {source: target for source, target in moves.items() if target not in scrapped}
        contents = {content_of(change.before) for change in lost.values()} - {None}
        overwritten = [
            c.path for c in work if is_file(c.before) and content_of(c.after) in contents
        ]
        if at_stake := self.users(path for path in overwritten if path not in lost):
            return Harm("it moves another file onto your files", tuple(at_stake))
        at_stake = self._not_checked_out([lost[path] for path in self.users(lost)], refs)
        if deleted := [path for path in at_stake if path not in moves]:
            return Harm("it deletes or empties your files", tuple(deleted))
        if len(at_stake) > MAX_MOVES:
            return Harm(f"it moves more than {MAX_MOVES} of your files", tuple(at_stake))
        return None

    def _disposable(self, paths: Collection[str]) -> set[str]:
        if self.disposable is not None:
            return {path for path in paths if matches(self.disposable, path)}
        return git.ignored(self.project, [path for path in paths if BUILD_PRODUCT.search(path)])

    def _emptied(self, change: Change) -> bool:
        if not content_of(change.after) or size_of(change.after) >= min(8, size_of(change.before)):
            return False
        return not (self.store.read(change.after) or b"").strip(b" \t\r\n\0")

    def _moves(self, changes: Sequence[Change]) -> dict[str, str]:
        """Each deleted file's new path, where an added file has its content or most of it."""
        gone = [change for change in changes if _gone(change) and not in_git(change.path)]
        added: dict[str, list[Change]] = defaultdict(list)
        for change in changes if gone else ():
            if not is_file(change.before) and is_file(change.after) and not in_git(change.path):
                added[content_of(change.after) or str(change.after)].append(change)
        moves = {}
        for change in gone:
            if twins := added.get(content_of(change.before) or str(change.before)):
                moves[change.path] = twins.pop().path
        rest = [change for change in gone if change.path not in moves]
        candidates = [change for twins in added.values() for change in twins]
        for change in rest if len(rest) * len(candidates) <= 2500 else ():
            if similar := next((c for c in candidates if self._resembles(change, c)), None):
                moves[change.path] = similar.path
                candidates.remove(similar)
        return moves

    def _resembles(self, gone: Change, added: Change) -> bool:
        old = {line for line in (self.store.read(gone.before) or b"").splitlines() if line.strip()}
        kept = old.intersection((self.store.read(added.after) or b"").splitlines())
        return bool(old) and len(kept) * 2 >= len(old)

    def _not_checked_out(self, lost: list[Change], refs: tuple[git.Refs, git.Refs]) -> list[str]:
        """The paths, but for those that git took away and keeps: by a switch, or in a stash."""
        kept = git.kept_elsewhere(self.project, *refs) if lost else {}

        def is_kept(change: Change) -> bool:
            if change.path not in kept or not content_of(change.before):
                return change.path in kept
            place = self.store.locate(change.before)
            return place is not None and git.is_blob(Path(place).read_bytes(), kept[change.path])

        return [change.path for change in lost if not is_kept(change)]

    def _destroyed_repositories(
        self, changes: Sequence[Change], refs: tuple[git.Refs, git.Refs]
    ) -> list[str]:
        damaged, packed = set(), set()
        for change in changes:
            above, found, inner = f"/{change.path}".partition("/.git/")
            if not found or not inner.startswith("objects/") or inner.startswith("objects/info"):
                continue
            if is_file(change.before) and content_of(change.before) != content_of(change.after):
                damaged.update([] if change.path in self._own else [above])
            elif change.before is None and inner.endswith(".pack"):
                packed.add(above)
        lost = sorted(f"{above[1:]}/.git" for above in damaged - packed if above)
        mine = ".git" in self._own
        if not mine and git.lost_history(self.project, *refs, objects_changed="" in damaged):
            lost.insert(0, ".git")
        return lost


def _gone(change: Change) -> bool:
    """Whether a file is no longer there, or is now only a link."""
    replaced = bool(content_of(change.before)) and not content_of(change.after)
    return replaced or (is_file(change.before) and not is_file(change.after))
