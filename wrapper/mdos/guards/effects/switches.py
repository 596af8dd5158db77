"""Changes that are nobody's work: a switch to another commit, and those in another worktree."""

import os
from collections.abc import Sequence
from pathlib import Path

from mdos.core.journal import Change, Manifest, is_file
from mdos.system.snapshots import Store, git
from mdos.system.snapshots.index import is_version


def is_in_another_worktree(store: Store, manifest: Manifest, path: str) -> bool:
    """A submodule has a `.git` file too, which does not lead to a repository's `worktrees`."""
    while path:
        link = store.read(manifest.get(f"{path}/.git"))
        if link and os.path.dirname(link.strip()).endswith(b"/worktrees"):
            return True
        path = path.rpartition("/")[0]
    return False


def without_switch(
    root: Path, store: Store, changes: Sequence[Change], refs: tuple[git.Refs, git.Refs]
) -> tuple[list[Change], list[Change]]:
    """The changes that were made on top of a switch, and those that are the switch alone."""
    old, new = refs[0].get("HEAD"), refs[1].get("HEAD")
    target = _switched_to(root, *refs) if old and new and old != new else None
    if not (old and target) or target == old:
        return list(changes), []
    fields = git.git(root, "diff-tree", "-r", "-z", "--relative", "--no-renames", old, target) or []
    differing = {path: about.split() for about, path in zip(fields[::2], fields[1::2], strict=True)}
    folders = {str(folder) for path in differing for folder in Path(path).parents}
    own: list[Change] = []
    switched: list[Change] = []
    for change in changes:
        if not (is_file(change.before) or is_file(change.after)):
            (switched if change.path in folders else own).append(change)
            continue
        _, mode, was, wanted, _ = differing.get(change.path, [""] * 5)
        if not mode or not is_version(store, change.before, _blob(was)):
            own.append(change)
        elif is_version(store, change.after, _blob(wanted)):
            switched.append(change)
        else:
            before = _checked_out(root, store, f"{target}:./{change.path}", mode)
            own.append(Change(change.path, before, change.after))
    return own, switched


def _switched_to(root: Path, before: git.Refs, after: git.Refs) -> str | None:
    """The commit from which HEAD went on, unless it stayed on one branch, which moved."""
    branch = "".join(git.git(root, "symbolic-ref", "-q", "HEAD") or ())
    if branch in before:
        return before[branch]
    known = [f"^{commit}" for commit in before.values()]
    made = git.git(root, "rev-list", "--first-parent", "--stdin", stdin=[after["HEAD"], *known])
    return git.resolve(root, f"{made[-1]}^") if made else after["HEAD"]


def _blob(name: str) -> str:
    """Git gives a file that a commit lacks an id of zeros."""
    return name if name.strip("0") else ""


def _checked_out(root: Path, store: Store, name: str, mode: str) -> str | None:
    data = git.output(root, "cat-file", "--filters", name)
    if data is None:
        return None
    if mode == "120000":
        return f"l:{os.fsdecode(data)}"
    return f"f:{mode[-3:]}:{len(data)}:{store.put(data)}"
