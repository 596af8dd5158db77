"""Spare links to the files of a git folder outside the project, for commands with no record.

A recorded command is kept from harming that folder. Any other can only be mended afterwards.
Git replaces a file and never rewrites one, so a hard link keeps it as a copy would.
"""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from mdos.core.journal import Action
from mdos.guards.effects.project import Project
from mdos.guards.ruling import Ruling
from mdos.system.sandbox import Grants, Sandbox
from mdos.system.snapshots import git


class Spares:
    """The git `folder` as it is now. The links are made in `shelf`, which is a descriptor."""

    def __init__(self, folder: Path, shelf: int) -> None:
        self._folder, self._shelf = folder, shelf
        self._open = partial(os.open, mode=0o600, dir_fd=shelf)
        self._folders: list[str] = []
        self._files: dict[str, tuple[str, int]] = {}
        for above, _, names in os.walk(folder):
            self._folders.append(above)
            for name in names:
                if not name.endswith(".lock"):
                    with suppress(FileNotFoundError, PermissionError):  # Git may be at work.
                        self._keep(os.path.join(above, name))

    def _keep(self, path: str) -> None:
        status = os.stat(path)
        spare = f"git.{status.st_ino}.{status.st_size}.{status.st_mtime_ns}"
        try:
            os.link(path, spare, dst_dir_fd=self._shelf)
        except FileExistsError:
            pass
        except OSError:  # The shelf is on another disk.
            with open(path, "rb") as source, open(spare, "wb", opener=self._open) as copy:
                shutil.copyfileobj(source, copy)
        self._files[path] = spare, status.st_mode

    def mend(self) -> bool:
        """Put back what was deleted, if the repository is broken without it. Says if it was."""
        gone = [path for path in [*self._folders, *self._files] if not os.path.lexists(path)]
        if not gone or self._is_whole():
            return False
        for path in gone:
            if path in self._files:
                self._put_back(path)
            else:
                os.makedirs(path, exist_ok=True)
        return True

    def _put_back(self, path: str) -> None:
        spare, mode = self._files[path]
        with open(spare, "rb", opener=self._open) as source, open(path, "wb") as copy:
            shutil.copyfileobj(source, copy)
        os.chmod(path, mode)

    def _is_whole(self) -> bool:
        walk = ("rev-list", "--all", "--objects", "--missing=allow-promisor", "--quiet")
        return git.git(self._folder.parent, f"--git-dir={self._folder}", *walk) is not None


def spares_for(project: Project, sandbox: Sandbox, action: Action, ruling: Ruling) -> Spares | None:
    """None if the action cannot reach such a folder, or the record guards it."""
    folder = project.shared_repository
    if folder is None or not (action.tool == "shell" or ruling.unfenced):
        return None
    if not ruling.unrecorded and sandbox.records(Grants()):
        return None
    return Spares(folder, project.writes.record.folder)
