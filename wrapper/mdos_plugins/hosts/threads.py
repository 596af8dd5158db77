"""What mdos keeps about a host's conversation: its notes, its open turns and its tools' uses."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from mdos.api import common, digest
from mdos_plugins.hosts import records


@dataclass
class Notes:
    """`told` has digests of what the conversation holds, and `epoch` counts its compactions.

    `shown` is the same for the person, and `untold` did not fit in a hook's answer.
    `returns` counts the times that the host was sent back. `agents` are its subagents at work.
    `unpaired` are events that only one of the plug-in and the project's hooks has brought, and
    `project_hooks` is the process in which the latter last ran.
    """

    told: list[str] = field(default_factory=list)
    epoch: int = 0
    shown: list[str] = field(default_factory=list)
    returns: dict[str, int] = field(default_factory=dict)
    untold: str = ""
    prompt: str = ""
    prompt_id: str = ""
    agents: list[str] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    project_hooks: int | None = None


@dataclass(frozen=True)
class Turn:
    """A thread's work in one project, from a prompt until that work is over.

    `pid` is the host's, if it is known. `run` is the one that the turn became, and has what was
    `taken` up to that time. A turn is `waiting` once its host has stopped with work under way in
    the background. One that has a `snapshot` and `refs` began before its project had a timeline.
    """

    thread: str
    id: str
    host: str
    pid: int
    prompt: str
    at: float
    workspace: str
    project: str
    run: str = ""
    taken: float = 0.0
    waiting: bool = False
    snapshot: str = ""
    refs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Use:
    """A host's use of a tool, begun `at` that time. `ok` is None if the host does not say.

    `text` is the command, or else the tool's name. One that is not `over` was never seen to end.
    """

    id: str
    kind: Literal["shell", "write", "read", "other"]
    text: str
    cwd: str
    paths: list[str] = field(default_factory=list)
    output: str = ""
    ok: bool | None = None
    over: bool = True
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Thread:
    id: str

    @property
    def folder(self) -> Path:
        return common.user_state() / "threads" / digest(self.id)

    @property
    def notes(self) -> Notes:
        return records.load(self.folder / "notes.json", Notes) or Notes()

    @contextmanager
    def noting(self) -> Iterator[Notes]:
        records.make_folder(self.folder)
        with common.locked(self.folder / "notes.lock"):
            yield (notes := self.notes)
            records.save(self.folder / "notes.json", notes)

    def once(self, text: str) -> str:
        """The text, unless the person has been shown it in this thread."""
        if not text:
            return ""
        with self.noting() as notes:
            if digest(text) in notes.shown:
                return ""
            notes.shown.append(digest(text))
        return text

    @property
    def turns(self) -> list[Turn]:
        """Those under way: one for each project in which the thread has worked since its prompt."""
        return list(_turn_files(digest(self.id)).values())

    def turn_in(self, project: Path) -> Turn | None:
        return next((turn for turn in self.turns if turn.project == str(project)), None)

    def keep(self, turn: Turn) -> None:
        new = common.user_state() / "turns" / f"{digest(self.id)}-{digest(turn.project)}.json"
        records.save(self._file_of(turn) or new, turn)

    def end(self, turn: Turn) -> None:
        if path := self._file_of(turn):
            path.unlink(missing_ok=True)

    def record(self, use: Use) -> None:
        records.make_folder(self.folder)
        with open(self._log, "ab", buffering=0) as log:
            log.write(f"\n{records.dump(use)}".encode())

    def uses(self) -> list[Use]:
        """In the order in which they began. A later line of the same id says how one ended."""
        found: dict[str, Use] = {}
        with suppress(FileNotFoundError):
            for line in self._log.read_bytes().split(b"\n"):
                if use := records.parse(line, Use):
                    first = found.get(use.id, use)
                    found[use.id] = replace(use, at=first.at, cwd=first.cwd)
        return list(found.values())

    def _file_of(self, turn: Turn) -> Path | None:
        files = _turn_files(digest(self.id))
        return next((path for path in files if files[path].project == turn.project), None)

    @property
    def _log(self) -> Path:
        return self.folder / "uses.jsonl"


def open_turns(project: Path) -> list[Turn]:
    """Those of every thread, oldest first."""
    return [turn for turn in _turn_files("").values() if turn.project == str(project)]


def _turn_files(prefix: str) -> dict[Path, Turn]:
    paths = (common.user_state() / "turns").glob(f"{prefix}*.json")
    found = [(path, turn) for path in paths if (turn := records.load(path, Turn))]
    return dict(sorted(found, key=lambda pair: pair[1].at))
