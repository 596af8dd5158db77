"""What judges a branch comes from its base: the task, the workflows and TOOLS.md."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mdos.api import Playbook, UsageError, Workspace, git, markdown, playbooks
from mdos_plugins.branches.commits import Commit


@dataclass
class Base:
    """`workspace` is a scratch copy of the `real` one's playbooks, with the commit's laid over.

    `sources` has the real path of each file in it that the commit gave.
    """

    commit: Commit
    real: Workspace
    workspace: Workspace
    sources: dict[str, Path]

    def task(self, given: str) -> tuple[Playbook, dict[str, str]]:
        """As `load_task`. The playbook's `path` is that of the real file."""
        typed = Path(os.path.abspath(os.path.expanduser(given)))
        places = (typed, Path(os.path.realpath(typed.parent), typed.name))
        is_named = given.lower() in (
            path.stem.lower() for path in playbooks.workflow_paths(self.workspace)
        )
        for path in () if is_named or "\n" in given else places:
            inside = path.is_relative_to(self.real.root)
            folder = self.workspace.root if inside else self.workspace.root.with_name("task")
            copy = folder / (path.relative_to(self.real.root) if inside else path.name)
            if not path.is_relative_to(self.real.scratch) and self.take(path, copy):
                given = str(copy)
                break
        if given not in self.sources and self._is_a_message(given):
            return playbooks.parse_playbook(given, name="task"), {}
        task, values = playbooks.load_task(given, self.workspace)
        return replace(task, path=self.real_path(task.path)), values

    def _is_a_message(self, given: str) -> bool:
        """Whether it is a line of words, as a commit's `v1.2.8` is, and names no task."""
        given = given.strip()
        if "\n" in given or not any(map(str.isalnum, given)):
            return False
        has_label = given.partition(" ")[0].endswith(":")
        is_page = given.lower().endswith((".md", ".markdown", ".txt")) and not has_label
        if is_page or os.path.isfile(os.path.expanduser(given)):
            return False
        workflows = [path.stem for path in playbooks.workflow_paths(self.workspace)]
        name = given.lower().removeprefix("workflows/")
        return not markdown.nearest(name, workflows, 0.85)

    def take(self, path: Path, copy: Path) -> bool:
        """Write the commit's version of `path` to `copy`, if it has one."""
        if (content := self.commit.read(path)) is None:
            return False
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        copy.write_bytes(content)
        self.sources[str(copy)] = path
        return True

    def real_path(self, path: str) -> str:
        if path not in self.sources and Path(path).is_relative_to(self.workspace.root):
            return str(self.real.root / Path(path).relative_to(self.workspace.root))
        return str(self.sources.get(path, path))


@contextmanager
def base_at(commit: Commit, workspace: Workspace, project: Path) -> Iterator[Base]:
    """A UsageError about one of its files names the commit and the real path."""
    with tempfile.TemporaryDirectory(prefix="mdos-base-") as scratch:
        copy = Workspace(Path(scratch).resolve() / "workspace")
        copy.workflows.mkdir(parents=True)
        base = Base(commit, _as_it_was(commit, workspace, project), copy, {})
        names = commit.names_in(base.real.workflows)
        for name in names:
            base.take(base.real.workflows / name, copy.workflows / name)
        base.take(base.real.tools, copy.tools)
        known = {name.lower() for name in names}
        for name in ("verify.md", "examine.md"):  # A branch may not bring its own judge.
            if git.git(commit.top, "ls-files", "--", str(workspace.workflows / name)):
                known.add(name)
        new = [
            path for path in playbooks.workflow_paths(workspace) if path.name.lower() not in known
        ]
        for path in [*new, workspace.tools, workspace.scratch]:
            link = copy.root / path.relative_to(workspace.root)
            if os.path.lexists(path) and not link.exists():
                link.symlink_to(path)
        try:
            yield base
        except UsageError as error:
            where = error.path and base.real_path(error.path)
            if source := base.sources.get(error.path or ""):
                where = f"{commit.name}:{source.relative_to(commit.top)}"
            fix = error.fix.replace(str(copy.root), str(workspace.root))
            raise UsageError(error.problem, path=where, line=error.line, fix=fix) from error


def _as_it_was(commit: Commit, workspace: Workspace, project: Path) -> Workspace:
    """Where the commit has the workspace. A branch can move it, or put another in front of it."""
    if not workspace.root.is_relative_to(commit.top):
        return workspace
    folders = (workspace.root, project, *project.parents)
    places = (Workspace(place) for folder in folders for place in (folder, folder / ".mdos"))
    return next((place for place in places if commit.read(place.soul) is not None), workspace)
