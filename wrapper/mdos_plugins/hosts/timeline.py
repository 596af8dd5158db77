"""Who changed what in a project, for all the sessions that work in it.

A tool that may write has a window, from the hook before it to the hook after. Every hook that
opens or closes one first looks at the project, so what a look finds happened while just the
present windows were open. A look that finds nothing new loads none of the snapshots' code.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mdos.api import Workspace, common, digest, write_atomic
from mdos_plugins.hosts import records

# A file that changed this shortly before a look can change again and keep its time.
RACY_NS = 20_000_000
# Sandboxes and `git status` make and remove things here all the time, so only the names count.
BUSY_FOLDERS = (".", ".git")


@dataclass(frozen=True)
class Window:
    """A tool at work. It writes the `paths` that it named, or with None anything.

    `agent` is the subagent that called it, and `task` its name if it went on in the background.
    `command` is how a command starts.
    """

    use: str
    thread: str
    at: float
    paths: list[str] | None = None
    agent: str = ""
    task: str = ""
    command: str = ""


@dataclass
class Present:
    """The open windows, and the files' times and the busy folders' names at the last look."""

    windows: list[Window] = field(default_factory=list)
    times: int | None = None
    names: str = ""

    def __post_init__(self) -> None:
        self.windows = [Window(**w) if isinstance(w, dict) else w for w in self.windows]


@dataclass(frozen=True)
class Timeline:
    workspace: Workspace
    project: Path

    @property
    def folder(self) -> Path:
        return common.user_state() / "timelines" / digest(str(self.project))

    @contextmanager
    def locked(self) -> Iterator[None]:
        records.make_folder(self.folder)
        with common.locked(self.folder / "lock"):
            yield

    @contextmanager
    def look(self, ending: Window | None = None) -> Iterator[list[Window]]:
        """Record what has changed, then give the open windows, for the caller to change."""
        with self.locked():
            present = records.load(self.folder / "present.json", Present) or Present()
            names = self._names()
            if names != present.names or not self._has_times(present.times):
                from mdos_plugins.hosts.scanning import scan

                began = time.time_ns()
                watched = scan(self, present.windows, ending)
                write_atomic(self.folder / "paths", b"\0".join(map(os.fsencode, watched)))
                present.names, present.times = names, self._times_before(began - RACY_NS)
            yield present.windows
            records.save(self.folder / "present.json", present)

    def catch_up(self) -> None:
        with self.look():
            pass

    def _names(self) -> str:
        folders = [self.project / name for name in BUSY_FOLDERS]
        return digest(*(n for f in folders if f.is_dir() for n in sorted(os.listdir(f))))

    def _has_times(self, known: int | None) -> bool:
        with suppress(OSError):
            return known is not None and known == hash(self._times())
        return False

    def _times_before(self, moment: int) -> int | None:
        with suppress(OSError):
            times = self._times()
            if max(times, default=0) < moment:
                return hash(times)
        return None

    def _times(self) -> tuple[int, ...]:
        """No write escapes a file's ctime, and no new or lost name escapes its folder's."""
        paths = filter(None, (self.folder / "paths").read_bytes().split(b"\0"))
        root = os.open(self.project, os.O_RDONLY)
        try:
            return tuple([os.lstat(path, dir_fd=root).st_ctime_ns for path in paths])
        finally:
            os.close(root)
