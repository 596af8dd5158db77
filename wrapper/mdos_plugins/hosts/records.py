"""The hooks' records, as JSON in the user's state folder.

Hooks run outside the host's sandbox, from which that folder can only be read.
"""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from mdos.api import common, write_atomic

FORMAT = 1
T = TypeVar("T")


def dump(record: Any) -> str:
    return json.dumps({"format": FORMAT, **asdict(record)})


def save(path: Path, record: Any) -> None:
    make_folder(path.parent)
    write_atomic(path, dump(record))


def make_folder(folder: Path) -> None:
    common.user_state().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def load(path: Path, kind: type[T]) -> T | None:
    with suppress(OSError):
        return parse(path.read_bytes(), kind)
    return None


def parse(data: bytes, kind: type[T]) -> T | None:
    """What is damaged, or of another format, is passed over."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads(data)
        if fields.pop("format") == FORMAT:
            return kind(**fields)
    return None
