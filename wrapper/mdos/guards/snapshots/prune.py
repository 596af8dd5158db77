"""Removes old snapshots from a vault, about once a day, when no run is using it."""

import fcntl
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from mdos.guards.snapshots.store import Store
from mdos.record.errors import MdosError

DAY = 86_400
KEEP_DAYS = 30
KEEP_UNFINISHED_DAYS = 365
_CONTENT = re.compile(r'"f:\d+:\d+:([\w-]+)"')
_MANIFEST = re.compile(r'"type":"snapshotted".*?"manifest":"(\w+)"')
_FINAL = re.compile(r'"type":"ended"[^{}]*"status":"(achieved|not-achieved|unverified)"')


def share(vault: Path) -> int:
    """Keep `prune` away until the returned descriptor is closed."""
    descriptor = _open_lock(vault)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _open_lock(vault: Path) -> int:
    vault.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(vault / "pruned", os.O_RDONLY | os.O_CREAT, 0o600)


def prune(vault: Path) -> None:
    """Keep what recent runs, unfinished runs and recent projects refer to. Failure is harmless."""
    with suppress(OSError), open(_open_lock(vault), "rb") as lock:
        if _age(vault / "pruned") < 1:
            return
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.utime(vault / "pruned")
        needed = _needed(vault)
        for path in [*vault.glob("objects/*/*"), *vault.glob("objects/new-*")]:
            if path.name not in needed:
                path.unlink()
        for shelf in [*vault.glob("displaced/*"), *vault.glob("rows/*")]:
            if _age(shelf) > KEEP_DAYS:
                shutil.rmtree(shelf)


def _needed(vault: Path) -> set[str]:
    """The digests still referred to, once the journals and indexes that have expired are gone."""
    needed: set[str] = set()
    manifests: set[str] = set()
    for path in [*vault.glob("runs/*/*.jsonl"), *vault.glob("index/*.json")]:
        text = path.read_text(errors="replace")
        finished = path.suffix == ".json" or _FINAL.search(text)
        if _age(path) > (KEEP_DAYS if finished else KEEP_UNFINISHED_DAYS):
            shutil.rmtree(path.with_suffix(".inbox"), ignore_errors=True)
            path.with_suffix(".gone").unlink(missing_ok=True)
            path.unlink()
        else:
            needed.update(_CONTENT.findall(text))
            manifests.update(_MANIFEST.findall(text))
    store = Store([vault])
    for manifest in manifests:
        with suppress(MdosError):
            needed.update(entry.rpartition(":")[2] for entry in store.load(manifest).values())
    return needed | manifests


def _age(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / DAY
