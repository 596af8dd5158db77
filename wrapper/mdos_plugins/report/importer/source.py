"""Reading another workspace, which is untrusted: no link is followed, and nothing is written."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from mdos.api import History, UsageError, fold, phrases, views
from mdos.api import events as ev

MOST_BYTES = 64 << 20
MOST_DEPTH = 12
_RUN = re.compile(r"(?a)\d[\w-]{0,99}")
_ENTRY = re.compile(r"(?as)f:[0-7]{1,6}:\d{1,18}:[\w-]{1,100}|l:.*|d:[0-7]{1,6}|x")
_LATEST_TIME = 4e9


@dataclass
class Source:
    """What cannot be read safely is passed over, and `left_out` says why, by relative path."""

    root: Path
    left_out: dict[str, str] = field(default_factory=dict)

    def leave(self, path: Path, why: str) -> None:
        self.left_out[str(path.relative_to(self.root))] = why

    def children(self, folder: Path) -> list[Path]:
        """What a folder holds, less hidden files."""
        try:
            self._refuse_links(folder)
            return [folder / entry for entry in sorted(os.listdir(folder)) if entry[0] != "."]
        except FileNotFoundError:
            pass
        except OSError as error:
            self.leave(folder, error.strerror or str(error))
        return []

    def files(self, folder: Path) -> Iterator[Path]:
        for path in self.children(folder):
            if phrases.name(path.name) != path.name:
                self.leave(path, "its name has control characters")
            elif len(path.relative_to(self.root).parts) > MOST_DEPTH:
                self.leave(path, "it is nested too deep")
            else:
                yield from self.files(path) if os.path.isdir(path) else [path]

    def read(self, path: Path) -> bytes | None:
        try:
            self._refuse_links(path)
            if not stat.S_ISREG(path.lstat().st_mode):
                raise OSError("it is not a regular file")
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                if os.fstat(file.fileno()).st_size > MOST_BYTES:
                    raise OSError(f"it is larger than {MOST_BYTES >> 20} MB")
                return file.read()
        except FileNotFoundError:
            pass
        except OSError as error:
            self.leave(path, error.strerror or str(error))
        return None

    def journal(self, folder: Path) -> tuple[list[ev.Event], bytes] | None:
        """A run's whole events and their bytes, if every view of a run can be drawn from them."""
        path = folder / "events.jsonl"
        if not _RUN.fullmatch(folder.name):
            self.leave(folder, "its name is not a run's id")
        elif not os.path.lexists(path):
            self.leave(folder, "it has no journal")
        elif (data := self.read(path)) is not None:
            try:
                events, size = History.parse(data, path)
                _check(events, folder.name)
                return events, data[:size]
            except UsageError as error:
                at = f" at line {error.line}" if error.line else ""
                self.leave(path, f"{error.problem}{at} ({error.fix})")
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                self.leave(path, "its events do not make a run")
        return None

    @staticmethod
    def _refuse_links(path: Path) -> None:
        if os.path.realpath(path) != str(path) or os.path.islink(path):
            raise OSError("it is a link, and links are not followed")


def _check(events: list[ev.Event], run: str) -> None:
    if not isinstance(events[0], ev.Started) or events[0].run != run:
        raise UsageError("it is not this run's journal", fix="give the folder its run's id")
    if not all(_fits(event, type(event)) and 0 < event.at < _LATEST_TIME for event in events):
        raise ValueError
    state = fold(events)
    views.receipt(state)
    paid = all(_fits(s, ev.Spent) and (s.cost_usd or 0) >= 0 for s in views.charges(state, events))
    # A digest becomes a path in the snapshot store.
    entries = [entry for c in state.footprint.work.values() for entry in (c.before, c.after)]
    named = all(entry is None or _ENTRY.fullmatch(entry) for entry in entries)
    if not (
        paid
        and named
        and (state.footprint.snapshot is None or state.footprint.snapshot.manifest.isalnum())
    ):
        raise ValueError


def _fits(value: Any, kind: Any) -> bool:
    """Whether a decoded value has its annotated type, which `decode` takes on trust."""
    outer, inner = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return True
    if outer is Literal:
        return value in inner
    if outer is tuple:
        return type(value) is tuple and all(_fits(item, inner[0]) for item in value)
    if outer is dict:
        return type(value) is dict and all(_fits(item, inner[1]) for item in value.values())
    if inner:  # a union
        return any(_fits(value, option) for option in inner)
    if kind in (int, float):
        return type(value) in (int, kind) and abs(value) < 1e15
    if type(value) is not kind:
        return False
    return not is_dataclass(kind) or all(
        _fits(getattr(value, f.name), f.type) for f in fields(kind)
    )
