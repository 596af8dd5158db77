"""A project as a git commit has it, and how its working tree differs. Nothing is checked out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mdos.api import Change, UsageError, git, snapshots

_LINK, _SUBMODULE, _PROGRAM = "120000", "160000", "100755"
_PATHS_A_CALL = 500


@dataclass(frozen=True)
class Commit:
    """A commit of the repository whose working tree is at `top`. `name` is what it was called."""

    top: Path
    id: str
    name: str

    def read(self, path: Path) -> bytes | None:
        """The content that it has for an absolute path, through its own links."""
        if not path.is_relative_to(self.top):
            return None
        asked = os.fsencode(f"{self.id}:{path.relative_to(self.top)}\n")
        answer = git.output(
            self.top, "cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=asked
        )
        kind, _, content = (answer or b"").partition(b"\n")
        if kind == b"blob":
            return content[:-1]
        if path.name in self.names_in(path.parent) and kind.endswith(b"missing"):
            raise self.lacks(str(path.relative_to(self.top)))
        return None

    def names_in(self, folder: Path) -> list[str]:
        if not folder.is_relative_to(self.top):
            return []
        inside = "/".join(folder.relative_to(self.top).parts)
        return git.git(self.top, "ls-tree", "-z", "--name-only", f"{self.id}:{inside}") or []

    def lacks(self, what: str) -> UsageError:
        fix = "if the clone is partial, clone it again without --filter"
        return UsageError(f"git cannot read {what} of {self.name} in {self.top}", fix=fix)


def find_commit(folder: Path, name: str) -> Commit:
    """Raises UsageError, which says why there is none."""
    top = git.git(folder, "rev-parse", "--show-toplevel")
    if not top:
        fix = "work in a clone that `git status` accepts, or name one with --project"
        raise UsageError(f"{folder} is not in a git repository", fix=fix)
    found = git.git(
        folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    )
    if found and found[0].isalnum():
        return Commit(Path(top[0]).resolve(), found[0], name)
    if is_shallow(folder):
        fix = "fetch it, or the whole history with `git fetch --unshallow`"
        raise UsageError(f"{top[0]} is a shallow clone, which lacks `{name}`", fix=fix)
    fix = "name a branch, tag or commit, such as origin/main; fetch it first if need be"
    raise UsageError(f"there is no commit `{name}` in {top[0]}", fix=fix)


def is_shallow(folder: Path) -> bool:
    return git.git(folder, "rev-parse", "--is-shallow-repository") == ["true"]


@dataclass
class Comparison:
    """A working tree against a commit, as git sees it: what it ignores is the same in both.

    Paths are relative to `root`. `was` has the commit's entry for each file that differs now.
    `unread` are submodules that the commit has and the working tree does not.
    """

    root: Path
    store: snapshots.Store
    was: snapshots.Manifest = field(default_factory=dict)
    staged: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)

    def read(self, commit: Commit, prefix: str = "") -> None:
        """Every file is hashed, since the index can be told to overlook one. Raises UsageError."""
        folder = self.root / prefix

        def ask(*arguments: str) -> list[str]:
            if (answer := git.git(folder, *arguments)) is None:
                raise commit.lacks("the files")
            return answer

        rows = (row.split("\t", 1) for row in ask("ls-tree", "-r", "-z", commit.id))
        tree = {path: about.split()[::2] for about, path in rows}
        index = {row[2:]: row[0] for row in ask("ls-files", "-z", "-t")}
        self.staged += [prefix + path for path in index if path not in tree]
        others = (path.rstrip("/") for path in ask("ls-files", "-z", "-o", "--exclude-standard"))
        self.untracked += [prefix + path for path in others if path not in tree]
        self.folders.update(up for path in tree for up in _above(prefix + path))
        plain = [path for path in tree if _is_plain(folder / path)]
        ids = dict(zip(plain, _hashes(folder, plain), strict=True))
        modes = git.git(folder, "config", "--type=bool", "core.fileMode") != ["false"]
        for path, (mode, blob) in tree.items():
            file, sparse = folder / path, index.get(path) == "S"
            if mode == _SUBMODULE:
                self._read_submodule(prefix + path, blob, commit.name, path in index)
                continue
            bits = 0o755 if mode == _PROGRAM else 0o644
            if path in ids and mode != _LINK:
                now = file.stat().st_mode & 0o7777
                bits = bits if modes and (now ^ bits) & 0o100 else now
                if (ids[path], now) == (blob, bits):
                    continue
            elif sparse and not os.path.lexists(file):
                continue
            how = "blob" if mode == _LINK else "--filters"  # line ends as a checkout has them
            data = git.output(folder, "cat-file", how, f"{commit.id}:./{path}")
            if data is None:
                raise commit.lacks(path)
            if mode != _LINK:
                self.was[prefix + path] = f"f:{bits:o}:{len(data)}:{self.store.put(data)}"
            elif not (file.is_symlink() and os.readlink(file) == os.fsdecode(data)):
                self.was[prefix + path] = f"l:{os.fsdecode(data)}"

    def _read_submodule(self, path: str, commit: str, name: str, is_kept: bool) -> None:
        folder = self.root / path
        self.folders.add(path)
        if not (folder / ".git").exists():
            self.unread += [] if is_kept else [path]
        elif git.git(folder, "cat-file", "-e", commit) is None:
            problem = f"the submodule {path} lacks {commit[:12]}, the commit that it has in {name}"
            raise UsageError(problem, fix=f"run `git fetch origin {commit}` in it")
        else:
            self.read(Commit(folder, commit, name), f"{path}/")

    def follow(self, tracker: snapshots.Tracker) -> None:
        """Before a tracker's first look: a folder in which git's files changed is not left out."""
        for folder in {up for path in [*self.was, *self.staged] for up in _above(path)}:
            if os.path.isdir(self.root / folder) and _is_direct(self.root / folder):
                tracker.manifest.setdefault(folder, "d:755")

    def changes(self, tracker: snapshots.Tracker) -> list[Change]:
        """What leads from the commit's files to the tracker's."""
        now = tracker.manifest
        listed = (file for path in self.staged + self.untracked for file in tracker.below(path))
        added = {path for path in listed if not snapshots.in_git(path)}
        new_folders = {up for path in added for up in _above(path)} - self.folders
        left = [p for p in now if os.path.dirname(p) in new_folders and p not in added]
        caches = [path for path in left if snapshots.is_cache(path)]
        held = (p for p in left if p not in new_folders and not snapshots.is_cache(p))
        new_folders -= {up for path in held for up in _above(path)}
        in_the_way = tuple(f"{path}/" for path in self.was if snapshots.is_folder(now.get(path)))
        gone = [*added, *new_folders, *caches, *(p for p in now if p.startswith(in_the_way))]
        then = snapshots.applied(now, map(Change, gone)) | self.was
        for folder in {up for path in self.was for up in _above(path)}:
            then[folder] = now[folder] if snapshots.is_folder(now.get(folder)) else "d:755"
        return snapshots.differences(then, now)


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_direct(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def _is_plain(path: Path) -> bool:
    return os.path.isfile(path) and _is_direct(path)


def _hashes(folder: Path, paths: Sequence[str]) -> Iterator[str]:
    """The ids that these files would have if they were committed."""
    for start in range(0, len(paths), _PATHS_A_CALL):
        some = paths[start : start + _PATHS_A_CALL]
        if (found := git.git(folder, "hash-object", "--", *some)) is None:
            fix = "see what `git add --dry-run --renormalize .` says"
            raise UsageError(f"git cannot read every file in {folder}", fix=fix)
        yield from found
