"""Which of the changes during an action stand, which are forbidden, and which are others'."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mdos.core.journal import (
    Change,
    combined,
    content_of,
    in_git,
    is_file,
    size_of,
)
from mdos.guards.effects.refs import stashed
from mdos.guards.effects.switches import is_in_another_worktree
from mdos.guards.effects.writes import Sorted
from mdos.guards.ruling import Ruling
from mdos.system.common import TEMPORARY, had_company, is_vouched
from mdos.system.snapshots import (
    git,
)

if TYPE_CHECKING:
    from mdos.guards.effects.project import Project


@dataclass
class Seen:
    """What an action did. `changes` stand, and `forbidden` are to be put back.

    `undecided` are changes to protected files that may be the person's, as the `uncertain` among
    `changes` may. `refs` are from before and after, and differ only by the action's own moves.
    `made` are the commits and refs that it surely created. `refused` is as the record has it.
    """

    changes: list[Change] = field(default_factory=list)
    forbidden: list[Change] = field(default_factory=list)
    undecided: list[Change] = field(default_factory=list)
    uncertain: tuple[str, ...] = ()
    touched: tuple[str, ...] = ()
    refs: tuple[git.Refs, git.Refs] = ({}, {})
    made: tuple[str, ...] = ()
    written: set[str] = field(default_factory=set)
    refused: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.changes or self.forbidden or self.undecided)


def tell_apart(
    project: "Project", writes: Sorted, ruling: Ruling, *, since: float, idle: bool
) -> tuple[Seen, list[Change]]:
    """What the action did, and the changes that are not its own. It began at `since`.

    `idle` is for the time between actions, in which mdos adds to its records.
    """
    protected = project.protected
    seen, theirs = Seen(written=writes.written, refused=writes.refused), list(writes.earlier)
    maybe_persons = {change.path for change in writes.later}
    if not project.private:
        maybe_persons |= writes.uncertain
    added = {f"{project.root}/{change.path}" for change in writes.own if change.before is None}
    for change in writes.own:
        root = protected.root_of(f"{project.root}/{change.path}")
        out_of_reach = project.fenced and not ruling.unfenced and root and root not in added
        unseen = change.path in writes.uncertain
        if unseen and in_another_worktree(project, change):
            theirs.append(change)
        elif not protected.kind_of_change(change) or change.path in writes.claimed:
            seen.changes.append(change)
        elif out_of_reach or (
            (unseen or ruling.unfenced) and _is_by_mdos(project, change, since, idle)
        ):
            theirs.append(change)
        elif protected.is_harmless(change, project.store):
            seen.changes.append(change)
        elif change.path in maybe_persons and not protected.is_record(change):
            seen.undecided.append(change)
        else:
            seen.forbidden.append(change)
    asked = {change.path for change in seen.undecided}
    seen.undecided = combined(seen.undecided, (c for c in writes.later if c.path in asked))
    known = writes.written | writes.claimed
    touched = (path for path in project.tracker.touched if writes.blind or path in known)
    seen.touched = tuple(path for path in touched if not in_git(path))
    return seen, theirs


def forbid_stash_of_protected(project: "Project", seen: Seen) -> None:
    """A stash that holds a protected file can never be popped here, so it keeps nothing."""
    taken = stashed(project.root, *seen.refs)
    if any(project.protected.kind_of(f"{project.root}/{path}") for path in taken):
        seen.forbidden += [change for change in seen.changes if change.path in taken]
        seen.changes = [change for change in seen.changes if change.path not in taken]


def in_another_worktree(project: "Project", change: Change) -> bool:
    return is_in_another_worktree(project.store, project.tracker.manifest, change.path)


def _is_by_mdos(project: "Project", change: Change, since: float, idle: bool) -> bool:
    """Whether an mdos process made the change. To records they add, and never destroy."""
    path, workspace = project.root / change.path, project.workspace
    if is_vouched(path, content_of(change.before), content_of(change.after)):
        return True
    if not project.protected.is_record(change):
        return False
    if not (idle or had_company(workspace, since)):
        return False
    passing = change.path.endswith((TEMPORARY, "-journal", "-wal", "-shm"))
    passing |= path.parent == workspace.working
    emptied = size_of(change.before) and not size_of(change.after)
    return passing or not (emptied or (is_file(change.before) and change.after is None))
