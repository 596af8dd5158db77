"""Where a project's repository is, when that is not simply its own `.git` folder."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from mdos.system.common.paths import repository_of
from mdos.system.common.secret_values import NAME_WORDS, assigned_secrets
from mdos.system.snapshots.git import git, output

MOST_PATTERNS = 32
_SHARED = ("refs", "reftable", "packed-refs", "shallow", "config", "info", "hooks")
_OF_A_WORKTREE = ("HEAD", "index", "sharedindex.*", "info")


def outer_git_folders(project: Path) -> list[Path]:
    """The git folders of a worktree, a submodule or a part of a larger repository.

    The one with HEAD and the index comes first, and the one with the objects last.
    """
    top = repository_of(project)
    if top is None:
        return []
    if os.path.isdir(top / ".git"):
        return [] if top == project else [(top / ".git").resolve()]
    # A command can write a `.git` file, so the folder that it names must point back.
    own = _named(top / ".git", r"gitdir: (.+)")
    if own and _named(own / "gitdir", "(.+)") == top.resolve() / ".git":
        common = _named(own / "commondir", "(.+)")
        return [own, common] if common == own.parent.parent else []
    if own and _named(own / "config", r"(?m)^\s*worktree = (.+)") == top.resolve():
        return [own]
    return []


def untracked_nearby(project: Path) -> list[Path]:
    """The untracked files of a repository around the project, and of its worktree's checkout."""
    tops = {repository_of(project) or project}
    for folder in outer_git_folders(project):
        if folder.name == ".git":
            tops.add(folder.parent)
    listing = ("ls-files", "-z", "--others", "--directory")
    return [top / path for top in tops - {project} for path in git(top, *listing) or ()]


def lend_repository(original: Path, place: Path) -> None:
    """Give `place` a repository of its own, with the refs, index and settings of `original`.

    It reads the objects where they are, and nothing that is done in it reaches the original.
    """
    folders = outer_git_folders(original) or [original / ".git"]
    own, common, lent = folders[0], folders[-1], place / ".git"
    if not own.is_dir():
        return
    (lent / "objects/info").mkdir(parents=True)
    (lent / "objects/info/alternates").write_bytes(os.fsencode(f"{common}/objects\n"))
    for folder, patterns in ((common, _SHARED), (own, _OF_A_WORKTREE)):
        for source in (path for pattern in patterns for path in folder.glob(pattern)):
            _copy(source, lent / source.name)
    for key in ("core.worktree", "core.bare"):
        git(place.parent, "config", "--file", str(lent / "config"), "--unset-all", key)


def _copy(source: Path, target: Path) -> None:
    """Links are passed over, as a command may have planted one that leads to a secret."""
    if source.is_symlink() or source.suffix == ".lock":
        return
    with suppress(FileNotFoundError):  # Git may be at work in the original.
        if source.is_dir():
            target.mkdir(exist_ok=True)
            for inner in source.iterdir():
                _copy(inner, target / inner.name)
        else:
            shutil.copy(source, target)


def _named(file: Path, pattern: str) -> Path | None:
    with suppress(OSError, ValueError):
        if file.is_file() and (match := re.search(pattern, os.fsdecode(file.read_bytes()))):
            return Path(os.path.realpath(file.parent / match[1].strip()))
    return None


def tracked_values(project: Path, values: Collection[str]) -> set[str]:
    """Those of the values that a file which git tracks holds.

    git reads the files once for each pattern, so many values are looked for by secrets' names.
    """
    is_few = len(values) <= MOST_PATTERNS
    patterns = "\n".join(values if is_few else NAME_WORDS.split())
    how = ["-h", "--text", "--no-color", "--recurse-submodules", "--fixed-strings"]
    if not is_few:
        how.append("--ignore-case")
    given = patterns.encode(errors="replace")
    found = output(project, "grep", *how, "-f", "-", "--", ":/", stdin=given) or b""
    lines = found.decode(errors="replace")
    if is_few:
        return {value for value in values if value in lines}
    return {value for _, value in assigned_secrets(lines)}.intersection(values)
