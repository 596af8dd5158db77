"""Keeps a vault small: about once a day, or once it outgrows its limit, when no run is using it."""

import fcntl
import json
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mdos.core import journal
from mdos.core.journal import VERDICTS, content_of
from mdos.core.journal import events as ev
from mdos.system.common import MdosError
from mdos.system.snapshots import git
from mdos.system.snapshots.store import Store

DAY = 86_400
_DIGEST = re.compile(r"\b[0-9a-f]{40}\b")
# The days for which a run is kept, by whether it is finished and whether its project is there.
# A project that was only renamed or unmounted looks gone, so that is not acted on at once.
KEEP_DAYS = {(True, True): 30, (False, True): 365, (True, False): 7, (False, False): 30}
_SHELVES = {"displaced/*": 30, "rows/*": 365, "index/*": 30, "vouched/*": 1}
_SHELVES |= {"threads/*": 30, "turns/*": 30, "timelines/*": 30}
_SHELVES |= {"records/*": 365, "restored/*": 365}


def share(vault: Path) -> int:
    """Keep `prune` away until the returned descriptor is closed."""
    descriptor = _open_lock(vault)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _open_lock(vault: Path) -> int:
    vault.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(vault / "pruned", os.O_RDONLY | os.O_CREAT, 0o600)


def sizes(vault: Path) -> dict[Path, int]:
    """The room that each object takes. A hard link to a file that is still there takes none."""
    found = {}
    for path in [*vault.glob("objects/*/*"), *vault.glob("objects/new-*")]:
        with suppress(OSError):
            status = path.lstat()
            found[path] = status.st_size if status.st_nlink == 1 else 0
    return found


def prune(store: Store, current: str) -> None:
    """The run `current` is always kept. Failure is harmless."""
    vault = store.vault
    with suppress(OSError), open(_open_lock(vault), "rb") as lock:
        if not _has_outgrown(store) and _age(vault / "pruned") < 1:
            return
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.utime(vault / "pruned")
        objects = sizes(vault)
        needed = _drop_runs(store, current, {path.name: size for path, size in objects.items()})
        for path in [path for path in objects if not needed[path.name]]:
            path.unlink()
            del objects[path]
        (vault / "size").write_text(f"{sum(objects.values())}\n")
        for pattern, days in _SHELVES.items():
            for path in (path for path in vault.glob(pattern) if _age(path) > days):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _has_outgrown(store: Store) -> bool:
    """`size` holds the size at the last prune, then a line for what each process has added."""
    with open(store.vault / "size", "a+") as file:
        file.write(f"{store.added}\n" if file.tell() else f"0\n{store.added}\n")
        file.seek(0)
        pruned, *added = (int(line) if line.isdecimal() else 0 for line in file.read().split())
    return pruned + sum(added) > store.limit and sum(added) > store.limit / 20


@dataclass(eq=False)
class _Run:
    """A run with its parts, which last as long as it does."""

    journals: list[Path] = field(default_factory=list)
    digests: set[str] = field(default_factory=set)
    refs: list[tuple[Path, ev.CommitKept]] = field(default_factory=list)
    finished: bool = False
    present: bool = True

    @property
    def age(self) -> float:
        return min(map(_age, self.journals))

    def drop(self) -> None:
        for project, kept in self.refs:
            git.git(project, f"--git-dir={kept.repository}", "update-ref", "-d", kept.ref)
        for path in self.journals:
            shutil.rmtree(path.with_suffix(".inbox"), ignore_errors=True)
            path.with_suffix(".gone").unlink(missing_ok=True)
            path.unlink()


def _drop_runs(store: Store, current: str, size: dict[str, int]) -> Counter[str]:
    """Drop expired runs, then the oldest finished ones. Counts the runs that need each object."""
    runs = _read_runs(store)
    needed = Counter(digest for run in runs.values() for digest in run.digests)
    # Work under way that is not yet a run.
    for record in [*store.vault.glob("turns/*.json"), *store.vault.glob("timelines/*/log.json")]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = json.loads(record.read_bytes())
            needed.update(set(_digests(store, [ev.Snapshotted(fields["snapshot"])])))
            needed.update(fields["needs"])
    total = sum(size.get(digest, 0) for digest in needed)
    others = [run for name, run in runs.items() if name != current]
    expired = [run for run in others if run.age > KEEP_DAYS[run.finished, run.present]]
    spare = [run for run in others if run.finished and run not in expired]
    spare.sort(key=lambda run: (run.present, -run.age))
    for number, run in enumerate([*expired, *spare]):
        if number >= len(expired) and total <= store.limit:
            break
        run.drop()
        needed.subtract(run.digests)
        total -= sum(size.get(digest, 0) for digest in run.digests if not needed[digest])
    return needed


def _read_runs(store: Store) -> dict[str, _Run]:
    """A recent journal that cannot be read stops the prune: it may need anything."""
    runs: dict[str, _Run] = {}
    families: dict[str, str] = {}
    homeless: dict[str, str] = {}
    workspaces: set[str] = set()
    for path in sorted(store.vault.glob("runs/*/*.jsonl"), key=lambda path: path.name):
        try:
            events = journal.parse(path.read_bytes(), path)[0]
        except MdosError as error:
            if _age(path) <= KEEP_DAYS[True, True]:
                raise OSError(error) from error
            continue
        if not events or not isinstance(started := events[0], ev.Started):
            continue
        family = families[path.stem] = families.get(started.parent, path.stem)
        run = runs.setdefault(family, _Run())
        run.journals.append(path)
        run.digests.update(_digests(store, events))
        run.refs += [(Path(started.project), e) for e in events if isinstance(e, ev.CommitKept)]
        if family == path.stem:
            last = next((e for e in reversed(events) if isinstance(e, ev.Ended | ev.Opened)), None)
            run.finished = isinstance(last, ev.Ended) and last.status in VERDICTS
            checkouts = (e.checkout for e in events if isinstance(e, ev.Branched))
            if not os.path.isdir(next(checkouts, started.project)):
                homeless[family] = started.workspace
        workspaces.add(started.workspace)
    for name, first_home in homeless.items():  # One that was moved is found where it is used now.
        homes = workspaces - {first_home}
        runs[name].present = any(os.path.isdir(f"{home}/LOGS/{name}") for home in homes)
    return runs


def _digests(store: Store, events: list[ev.Event]) -> Iterator[str]:
    for event in events:
        if isinstance(event, ev.Snapshotted):
            yield event.manifest
            with suppress(MdosError):
                yield from filter(None, map(content_of, store.load(event.manifest).values()))
        elif isinstance(event, ev.Said) and event.message.image:
            yield os.path.basename(event.message.image)
        elif isinstance(event, ev.Carried):
            yield from (os.path.basename(m.image) for m in event.messages if m.image)
        elif isinstance(event, ev.Checked):
            yield from (event.report, event.first_report)
        elif isinstance(event, ev.Stored):  # Any part of its value may name an object.
            yield from _DIGEST.findall(json.dumps(event.value))
        elif isinstance(event, ev.ActionFinished | ev.Drifted | ev.Lost):
            changes = (
                event.outcome.changes if isinstance(event, ev.ActionFinished) else event.changes
            )
            yield from (d for c in changes for d in map(content_of, (c.before, c.after)) if d)


def _age(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / DAY
