"""Where a run works: the person's checkout, a worktree of it, or a copy."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mdos.core.journal import Playbook, State
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.guards.effects import Protected
from mdos.system.common import Workspace
from mdos.system.sandbox import Fence, secret_paths
from mdos.system.snapshots import Copy
from mdos.workspace.config import Settings
from mdos.workspace.skills import skill_folders

if TYPE_CHECKING:
    from mdos.core.plugins.run import PluginRun
    from mdos.core.plugins.runs import Runs


@dataclass(frozen=True)
class Place:
    """The folder in which commands run. All that differs between places ends in its fence."""

    root: Path
    checkout: Path | None = None  # the person's project, if this is a worktree of it
    copy: Copy | None = None  # if this is a scratch copy
    hidden: tuple[Path, ...] = ()  # further paths that no action may see
    on_use: Callable[[], None] | None = None  # called whenever a run records something here

    @property
    def home(self) -> Path:
        """The project as the person knows it."""
        return self.checkout or self.root

    def protected(self, workspace: Workspace, settings: Settings) -> Protected:
        skills = skill_folders(workspace, settings)
        protected = Protected(workspace, self.root, skills)
        if self.checkout:
            protected.mirror(Protected(workspace, self.checkout, skills))
        return protected

    def fence(self, workspace: Workspace, settings: Settings, protected: Protected) -> Fence:
        start = self.copy.original if self.copy else self.root
        return Fence(
            project=self.root,
            workspace=workspace,
            writable=tuple((start / os.path.expanduser(p)).resolve() for p in settings.writable),
            read_only=tuple(protected.paths),
            hidden=(*secret_paths(), *(Path(path).resolve() for path in self.hidden)),
            network=settings.network,
            env=settings.env,
            copy=self.copy,
            checkout=self.checkout,
        )


class PlaceKind(Protocol):
    """A plug-in's way to give a run a branch and a folder of its own."""

    def choose(
        self, runs: "Runs", run_id: str, task: Playbook, earlier: State | None, *, asked: bool
    ) -> Sequence[ev.Event]:
        """The events that place a new run, if it was `asked` or follows one that was placed."""

    def enter(self, runs: "Runs", state: State) -> AbstractContextManager[Place]:
        """The run's place, which exists and is held meanwhile."""

    def leave(self, run: "PluginRun") -> None:
        """Called when a process has finished with the run."""


def place_kind(name: str) -> PlaceKind:
    kind: PlaceKind = plugins().require("place", name).load()
    return kind
