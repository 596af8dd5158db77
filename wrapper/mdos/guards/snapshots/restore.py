"""Putting paths back as a snapshot had them."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mdos.guards.snapshots.store import Store
from mdos.record.entries import LEFT_OUT, Manifest, content_of, is_folder, mode_of
from mdos.record.files import TEMPORARY


@dataclass
class Restored:
    """`displaced` is what was overwritten or removed; `failed` says why a path was left."""

    paths: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


def restore(
    root: Path, store: Store, wanted: Mapping[str, str | None], current: Manifest, shelf: Path
) -> Restored:
    """Make each path in `wanted` its entry. `current` is the tree as it is now.

    Files that are in the way are moved under `shelf`, never destroyed, and no link is followed.
    """
    report = Restored()
    todo = {path: entry for path, entry in sorted(wanted.items()) if entry != current.get(path)}
    moved = _moved_folders(todo, current)
    for path, entry in list(todo.items()):
        if (entry == LEFT_OUT and path not in moved) or (
            content_of(entry) and not store.locate(entry)
        ):
            report.failed[path] = "its content was not kept"
            del todo[path]
    for path, entry in todo.items():
        if is_folder(current.get(path)) and (entry is None or is_folder(entry)):
            with suppress(OSError):
                (root / path).chmod(0o700)
    for path, entry in reversed(todo.items()):
        if not (is_folder(entry) and is_folder(current.get(path))):
            with _attempt(root, path, report):
                _clear(root / path, current.get(path), shelf / path)
                kept = os.path.lexists(shelf / path) and not is_folder(current.get(path))
                report.displaced += [path] if kept and path not in moved.values() else []
    for path, entry in todo.items():
        if entry and path not in report.failed:
            with _attempt(root, path, report):
                _create(root / path, entry, store, shelf / moved.get(path, path))
    for path, entry in reversed(todo.items()):
        mode_from = current.get(path) if path in report.failed else entry
        if is_folder(mode_from) and not (root / path).is_symlink():
            with suppress(OSError):
                (root / path).chmod(mode_of(str(mode_from)))
    report.paths = [path for path in todo if path not in report.failed]
    return report


def _moved_folders(todo: Mapping[str, str | None], current: Manifest) -> dict[str, str]:
    """For each left-out folder that was moved, where it now is. It has no copy, so it goes back."""
    going = [p for p in todo if current.get(p) == LEFT_OUT and not p.endswith("__pycache__")]
    moved = {}
    for path in (path for path, entry in todo.items() if entry == LEFT_OUT):
        likeness = {found: len(set(found.split("/")) & set(path.split("/"))) for found in going}
        best = max(likeness, key=likeness.__getitem__, default="")
        if os.path.basename(best) == os.path.basename(path):
            moved[path] = best
            going.remove(best)
    return moved


@contextmanager
def _attempt(root: Path, path: str, report: Restored) -> Iterator[None]:
    """Work on `path` with its folder writable, and record a failure in place of raising it."""
    parent, mode = (root / path).parent, 0
    with suppress(OSError):
        if not os.access(parent, os.W_OK) and parent.resolve() == parent:
            mode = stat.S_IMODE(parent.stat().st_mode)
            parent.chmod(mode | 0o700)
    try:
        yield
    except OSError as error:
        report.failed[path] = (error.strerror or str(error)).lower()
    if mode:
        with suppress(OSError):
            parent.chmod(mode)


def _clear(target: Path, entry: str | None, shelved: Path) -> None:
    if is_folder(entry):
        target.rmdir()
    elif entry == LEFT_OUT and target.name == "__pycache__":
        shutil.rmtree(target)
    elif entry:
        shelved.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(target, shelved)


def _create(target: Path, entry: str, store: Store, shelved: Path) -> None:
    if os.path.realpath(target.parent) != str(target.parent):
        raise OSError("its folder is now a link")
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(entry):
        target.mkdir(exist_ok=True)
    elif entry == LEFT_OUT:
        shutil.move(shelved, target)
    elif entry.startswith("l:"):
        target.symlink_to(entry[2:])
    else:
        temporary = target.with_name(f".restoring{TEMPORARY}")
        temporary.unlink(missing_ok=True)
        try:
            store.copy_out(entry, temporary)
            temporary.chmod(mode_of(entry))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
