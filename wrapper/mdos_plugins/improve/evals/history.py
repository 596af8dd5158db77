"""A project's commits, read as tasks. Paths are from the project, which may be a subfolder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mdos.api import git, is_code, is_test
from mdos_plugins.improve.evals.cases import Unusable
from mdos_plugins.improve.evals.frozen import MAX_START_BYTES, Files, packed

FEWEST_WORDS = 4
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    """`message` is without its trailers, which name people and say nothing of the work."""

    id: str
    parent: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def is_thin(self) -> bool:
        """Whether the message is too short to be a task. Links and numbers tell a trial nothing."""
        text = re.sub(r"\w+://\S+", "", self.message)
        words = [word for word in text.split() if re.search(r"[^\W\d_]", word)]
        return len(words) + sum(not c.isascii() for c in text) // 3 < FEWEST_WORDS


def is_shallow(project: Path) -> bool:
    return git.git(project, "rev-parse", "--is-shallow-repository") == ["true"]


def candidates(project: Path) -> Iterator[Commit]:
    """The commits that changed both code and tests, newest first."""
    for name in (
        git.git(project, "rev-list", "--no-merges", "--min-parents=1", "HEAD", "--", ".") or ()
    ):
        how = ("-r", "-z", "--no-commit-id", "--name-only", "--relative")
        paths = git.git(project, "diff-tree", *how, name) or []
        code = [path for path in paths if is_code(path) and not is_test(path)]
        if code and any(map(is_test, paths)):
            yield read_commit(project, name)


def read_commit(project: Path, name: str) -> Commit:
    """Raises Unusable if it, or its parent, is not there."""
    layout = "--format=%H%x00%P%x00%(trailers)%x00%B"
    shown = git.output(
        project, "log", "-1", "--no-show-signature", layout, f"{name}^{{commit}}", "--"
    )
    if shown is None:
        raise Unusable(f"the commit {name[:12]} is not in this repository")
    commit, parents, trailers, message = shown.decode(errors="replace").split("\0", 3)
    if not parents:
        why = ", since this clone is shallow" if is_shallow(project) else ""
        raise Unusable(f"the commit {name[:12]} has no parent{why}")
    return Commit(
        commit, parents.split()[0], message.strip().removesuffix(trailers.strip()).strip()
    )


def files_at(project: Path, commit: str) -> Files:
    """With those of the submodules that are checked out. Raises Unusable."""
    rows = git.git(project, "ls-tree", "-r", "-z", "-l", commit)
    if rows is None:
        raise Unusable(f"the files of the commit {commit[:12]} are not in {project}")
    files: Files = {}
    blobs = []
    for row in rows:
        about, path = row.split("\t", 1)
        mode, _, name, size = about.split()
        if {"..", ".git"} & set(path.lower().split("/")):
            raise Unusable(f"the commit {commit[:12]} holds a path that git would not check out")
        if mode != _SUBMODULE:
            if not size.isdecimal():
                raise Unusable(f"this clone lacks {path} as of the commit {commit[:12]}")
            blobs.append((path, int(mode, 8), name, int(size)))
        elif (project / path / ".git").exists():
            files |= {f"{path}/{inner}": v for inner, v in files_at(project / path, name).items()}
    if sum(size for *_, size in blobs) > MAX_START_BYTES:
        raise Unusable(f"the commit's files take over {MAX_START_BYTES >> 20} MB")
    # `git archive` would leave out what is marked export-ignore, which tests often are.
    asked = "".join(f"{name}\n" for _, _, name, _ in blobs).encode()
    contents, at = git.output(project, "cat-file", "--batch=", stdin=asked), 0
    if contents is None:
        raise Unusable(f"git cannot read the files of the commit {commit[:12]}")
    for path, bits, _, length in blobs:
        data = contents[at + 1 : at + 1 + length]  # Each lies between two newlines.
        files[path] = packed(data, bits)
        at += length + 2
    return files


def version_files(project: Path) -> Files:
    """What an install writes into a Python package from git's tags. No commit holds it."""
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    paths = (project / name for name in git.git(project, *ignored) or ())
    return {
        str(path.relative_to(project)): packed(path.read_bytes())
        for path in paths
        if path.name in ("_version.py", "version.py") and path.is_file()
    }


def other_checkouts(project: Path) -> list[str]:
    """Where else on this machine git knows the project's history to be."""
    listed = git.git(project, "worktree", "list", "--porcelain") or []
    found = [row.removeprefix("worktree ") for row in listed if row.startswith("worktree ")]
    counted = git.git(project, "count-objects", "-v") or []
    found += [row.removeprefix("alternate: ") for row in counted if row.startswith("alternate: ")]
    for row in git.git(project, "config", "--get-regexp", r"^remote\..*\.url$") or ():
        with suppress(OSError):
            path = project / row.partition(" ")[2].removeprefix("file://")
            found.append(str(path.resolve(strict=True)))
    return [os.path.realpath(path) for path in found]
