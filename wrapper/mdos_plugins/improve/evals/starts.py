"""Cases that start from the project's own files: a commit's parent, or a run's snapshot."""

import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdos.api import MdosError, Workspace, git, is_test, snapshots, write_atomic
from mdos_plugins.improve.evals import dependencies, history
from mdos_plugins.improve.evals.cases import Case, Unusable
from mdos_plugins.improve.evals.frozen import Copy, Files, unpack
from mdos_plugins.improve.evals.subjects import GUIDES

_IDENTITY = ("-c", "user.name=mdos", "-c", "user.email=mdos@example.invalid")


@dataclass(frozen=True)
class Start:
    """The `files` that a trial finds, in a git repository of one commit if `in_git`.

    The live `project` lends its dependencies, and `test` is its setting. For a commit, `tests`
    are all its test files, and `fix` its other changes, where a deleted file has no content.
    """

    files: Files
    project: str
    test: tuple[str, ...]
    in_git: bool = True
    tests: Files = field(default_factory=dict)
    fix: Files = field(default_factory=dict)
    hidden: tuple[str, ...] = ()


def snapshot_store(workspace: Workspace) -> snapshots.Store:
    """It writes where nothing expires, since a case must outlast its run."""
    return snapshots.Store([workspace.vault / "cases", *workspace.vaults])


def with_task(case: Case, workspace: Workspace, project: Path, test: tuple[str, ...]) -> Case:
    """A commit's message is the task, unless the case has prose. Raises Unusable."""
    if case.snapshot and not snapshot_store(workspace).holds(case.snapshot):
        raise Unusable("its snapshot is not on this machine")
    if not case.commit:
        return case
    if not test:
        raise Unusable("TOOLS.md has no `test`, by which a commit's case is graded")
    message = history.read_commit(project, case.commit).message
    return replace(case, task=case.task or message)


def load_start(case: Case, workspace: Workspace, project: Path, test: tuple[str, ...]) -> Start:
    """For a case that names a commit or a snapshot. Raises Unusable."""
    if case.snapshot:
        try:
            files = snapshot_store(workspace).load(case.snapshot)
        except MdosError as error:
            raise Unusable("its snapshot is not on this machine") from error
        in_git = files.pop(".git", None) is not None
        return Start(files, str(project), test, in_git)
    commit = history.read_commit(project, case.commit)
    before, after = (
        {path: v for path, v in history.files_at(project, name).items() if not is_mdos(path)}
        for name in (commit.parent, commit.id)
    )
    changed = {path for path, _ in before.items() ^ after.items()} - set(GUIDES)
    return Start(
        history.version_files(project) | before,
        str(project),
        test,
        tests={path: value for path, value in after.items() if is_test(path)},
        fix={path: after.get(path, "") for path in changed if not is_test(path)},
        hidden=tuple(history.other_checkouts(project)),
    )


def is_mdos(path: str) -> bool:
    """A trial has a workspace of its own, and no cases."""
    return f"{path}/".startswith(".mdos/") or os.path.basename(path).lower() == "examples.md"


def lay_out(copy: Copy, start: Start, guides: Files, fresh_for: str) -> Copy:
    """Fill an empty copy. Returns it with what its commands must and must not reach."""
    files = {path: value for path, value in start.files.items() if path not in GUIDES} | guides
    unpack(files, copy.project)
    age(files, copy.project)
    if start.in_git:
        git.git(copy.project, "init", "-q", "--template=")
        git.git(copy.project, "add", "-A")
        commit = ("commit", "-qm", "Start", "--allow-empty", "--no-gpg-sign")
        git.git(copy.project, *_IDENTITY, "-c", "gc.auto=0", *commit)
    lent = dependencies.find(Path(start.project), start.fix, fresh_for)
    lent.put_in(copy.project)
    if start.in_git:
        rules = "".join(f"/{folder}\n" for folder in lent.folders)
        write_atomic(copy.project / ".git/info/exclude", os.fsencode(rules))
    hidden = lent.hidden([*copy.hidden, *map(Path, start.hidden)])
    return replace(copy, hidden=hidden, lent=lent)


def age(files: Files, root: Path) -> None:
    """Python would take an edit of the same size, within the second, for the cached version."""
    then = time.time() - 60
    for path in (path for path, value in files.items() if value):
        os.utime(root / path, (then, then), follow_symlinks=False)
