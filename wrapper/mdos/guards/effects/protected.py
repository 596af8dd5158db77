"""The files that no action may change."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from mdos.core.journal import LEFT_OUT, Change, in_git, is_file, is_folder
from mdos.system.common import BUILT_IN_PLUGINS, PACKAGE, Workspace
from mdos.system.common.paths import repository_of
from mdos.system.snapshots import Store, git

Kind = Literal["instructions", "memory", "record", "machinery"]

_HOOK = re.compile(r"(^|/)\.git/(modules/.+/)?hooks(/|$)")
_CONFIG = re.compile(r"(^|/)\.git/((modules|worktrees)/.+/)?config(\.worktree)?$")
_COMMON_DIR = re.compile(r"(^|/)\.git/commondir$")
# What switching and pushing write, and what `git init` and `git clone` write besides.
_TRACKING = re.compile(r"branch\..+\.(remote|merge)\n")
_NEW_REPOSITORY = re.compile(
    r"(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode)|extensions\.\w+|user\.(name|email)|remote\..+\.(url|fetch|tagopt))\n"
)


class Protected:
    """`paths` maps each protected file or folder, existing or not, to its kind."""

    def __init__(self, workspace: Workspace, project: Path, skill_folders: Sequence[Path]) -> None:
        self.project = project
        groups: dict[Kind, list[Path]] = {
            "machinery": [*_machinery(project), *_launchers(workspace, project)],
            "record": [workspace.state, workspace.logs, workspace.days, workspace.skills_index],
            "memory": [workspace.memory],
            "instructions": [
                *(workspace.soul, workspace.tools, workspace.workflows, workspace.skills),
                *skill_folders,
                *(project / ".agents/skills", project / ".claude/skills"),
                # Either of these would become the workspace of the next run.
                *(project / "SOUL.md", project / ".mdos/SOUL.md"),
                *(link.resolve() for link in workspace.workflows.glob("*") if link.is_symlink()),
            ],
        }
        self.paths: dict[Path, Kind] = {
            place: kind
            for kind, paths in groups.items()
            for path in paths
            for place in (path, path.resolve())
            if not project.is_relative_to(place)
        }
        self._skills = f"{workspace.root}/skills/".lower()  # loaded in any letter case
        self._names = {str(path): kind for path, kind in self.paths.items()}
        self._above = {str(path.parent) for path in self.paths}

    def mirror(self, checkout: "Protected") -> None:
        """In a worktree, also protect the twins of the checkout's files, which a merge replaces."""
        for path, kind in checkout.paths.items():
            if path.is_relative_to(checkout.project) and not in_git(str(path)):
                twin = self.project / path.relative_to(checkout.project)
                self._names[str(twin)] = self.paths.setdefault(twin, kind)

    def root_of(self, path: str) -> str | None:
        """The protected path that is, or holds, the absolute `path`."""
        while path and path not in self._names:
            path = path.rpartition("/")[0]
        return path or None

    def kind_of(self, path: str) -> Kind | None:
        """What the absolute `path` is protected as, if it is."""
        root = self.root_of(path)
        if root:
            return self._names[root]
        if f"{path}/".lower().startswith(self._skills):
            return "instructions"
        if path in self._above and os.path.islink(path):
            return "machinery"  # It would bring in another folder's files in their place.
        machinery = in_git(path) and any(p.search(path) for p in (_HOOK, _CONFIG, _COMMON_DIR))
        return "machinery" if machinery else None

    def kind_of_change(self, change: Change) -> Kind | None:
        return self.kind_of(f"{self.project}/{change.path}")

    def is_record(self, change: Change) -> bool:
        return self.kind_of_change(change) == "record"

    def is_harmless(self, change: Change, store: Store) -> bool:
        """Whether a change to a protected path is only what Python or git does in passing."""
        if {change.before, change.after} <= {None, LEFT_OUT}:
            return change.path.endswith("/__pycache__")
        if "/.git/" in f"/{change.path}" and not (
            change.after or self._has_repository(change.path)
        ):
            return True  # Whether the repository itself may go is for the effects guard to say.
        if _HOOK.search(change.path):
            sample = change.path.endswith(".sample") or is_folder(change.after)
            return sample and change.before is None
        if not (_CONFIG.search(change.path) and store.locate(change.after)):
            return False
        before = git.settings_in(self.project, store.locate(change.before))
        after = git.settings_in(self.project, store.locate(change.after))
        if before is None or after is None:
            return False
        new = not is_file(change.before)
        return all(
            _TRACKING.match(setting) or (new and _NEW_REPOSITORY.match(setting))
            for setting in before ^ after
        )

    def _has_repository(self, path: str) -> bool:
        above = f"/{path}/".partition("/.git/")[0]
        return Path(f"{self.project}{above}/.git/objects").exists()


def _machinery(project: Path) -> list[Path]:
    paths = [PACKAGE, BUILT_IN_PLUGINS, project / ".codex", project / ".agents"]
    paths += [project / ".claude/settings.json", project / ".claude/settings.local.json"]
    if (project / ".git").is_file():
        return [*paths, project / ".git"]
    with suppress(OSError):
        top = repository_of(project) or project
        config = (top / ".git/config").read_text(errors="replace")
        paths.append(top / ".git/hooks")
        for found in re.findall(r"(?im)^\s*hookspath\s*=\s*\"?([^\"\n]+)", config):
            paths.append(top / Path(found.strip()).expanduser())
    return paths


def _launchers(workspace: Workspace, project: Path) -> list[Path]:
    """./agent, and in mdos's own checkout the files from which it sets itself up."""
    places = {folder / "agent" for folder in (workspace.root, workspace.root.parent, project)}
    found = [place for place in places if place.is_file() and _mentions_mdos(place)]
    source = PACKAGE.parent
    own = [source, *source.parent.glob("requirements*.lock")]
    return found + own if source.parent / "agent" in found else found


def _mentions_mdos(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"mdos" in file.read(4096)
    return False
