"""One call of a hook, in terms that no host owns."""

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mdos.api import UsageError, common
from mdos_plugins.hosts.table import Host
from mdos_plugins.hosts.threads import Thread, Turn
from mdos_plugins.hosts.timeline import Timeline

SECONDS = 100
"""A hook's time to work. It can then still say so within the two minutes that its host allows."""


class Unreadable(Exception):
    """The input is no event of a host's, so nothing is known to read an answer."""


@dataclass
class Reply:
    """`context` is for the host's model, and `shown` for the person. `back` sends it back."""

    context: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    back: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Call:
    """`event` is the hook's input, which came `by_plugin` or else by the project's own hooks."""

    host: Host
    event: dict[str, Any]
    by_plugin: bool

    def text(self, key: str) -> str:
        return text_in(self.event, key)

    @property
    def name(self) -> str:
        return self.text("hook_event_name")

    @property
    def thread(self) -> Thread:
        return Thread(self.text("session_id"))

    @property
    def folder(self) -> Path:
        """Where the host is working now."""
        return Path(self.text("cwd")).absolute()

    @property
    def pid(self) -> int:
        """The host's, or 0."""
        given = os.environ.get("MDOS_HOST_PID", "")
        return int(given) if given.isdecimal() else 0

    @property
    def only_plans(self) -> bool:
        """The host may change nothing, so there is no use in sending it back to work."""
        return self.text("permission_mode") == "plan"

    def locate(self, path: str = "") -> Timeline | None:
        """The project of a path, or else of the host's folder. None where mdos has no part."""
        start = self.folder / path
        os.chdir(next(folder for folder in (start, *start.parents) if os.path.isdir(folder)))
        try:
            workspace, project = common.find_workspace(), common.find_project()
        except UsageError:
            return None
        is_project = common.repository_of(project) or workspace.root.is_relative_to(project)
        if (path and not is_project) or Path.home().resolve().is_relative_to(project):
            return None
        # The plug-in is called everywhere, and other programs have a SOUL.md too.
        if self.by_plugin and workspace.root.name != ".mdos" and not workspace.workflows.is_dir():
            return None
        return Timeline(workspace, project)

    def begin(self, timeline: Timeline) -> None:
        """Open a turn in the project, for the thread's last prompt."""
        notes, places = self.thread.notes, (str(timeline.workspace.root), str(timeline.project))
        timeline.catch_up()
        about = (self.thread.id, notes.prompt_id, self.host.title, self.pid, notes.prompt)
        self.thread.keep(Turn(*about, time.time(), *places))
        (timeline.folder / self.host.name).touch()  # `doctor` says when the hooks last ran.


def scrubbed(texts: Sequence[str], folder: Path, most: int) -> list[str]:
    """The texts' starts, less the secrets of the environment, keys.env and nearby .env files."""

    def tracked(values: Collection[str]) -> set[str]:
        from mdos.api import snapshots

        return snapshots.repository.tracked_values(folder, values)

    scrub = common.scrubber.Scrubber(tracked)
    scrub.add_environment()
    for place in (common.user_config(), folder, *folder.parents):
        scrub.add_env_files(place)
    # Each is cut after it is scrubbed, so that no part of a secret is left at its end.
    return [scrub(text[: 2 * most])[:most] for text in texts]


def text_in(fields: object, key: str) -> str:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
