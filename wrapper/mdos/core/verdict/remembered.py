"""Results of `test`, remembered by the files that they ran on, from one run to the next.

They stand in only for a run in a copy. The work as it is, is always tested anew.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mdos.core.copies import is_record
from mdos.core.journal import (
    LEFT_OUT,
    Change,
    Check,
    Manifest,
    Outcome,
    backwards,
    in_git,
    is_file,
)
from mdos.core.observation import Observation, seen_in, without
from mdos.core.run import Run
from mdos.system.common import digest
from mdos.system.snapshots import applied
from mdos.system.snapshots.copies import holds_dependencies
from mdos.workspace.memory import kept

MOST_RESULTS = 12


@dataclass(frozen=True)
class _Result:
    exit: int
    output: str
    report: str
    seconds: float


def look(
    run: Run, taken_back: Sequence[Change], check: Check, *, anew: bool = False
) -> Observation:
    """The check on the project without some changes. It runs only if its result is not known."""
    key = _key(run, applied(run.project.tracker.manifest, backwards(taken_back)), check)
    known = None if anew else kept.load(_path(run), _Result).get(key)
    if known and (not known.report or run.project.store.holds(known.report)):
        return replace(seen_in(run, Outcome(**vars(known))), remembered=True)
    with without(run, taken_back) as look_there:
        seen = look_there(check)
    _keep(run, key, seen)
    return seen


def note(run: Run, check: Check, seen: Observation) -> None:
    """Remember a result on the project as it is, which is the old side of the next run."""
    _keep(run, _key(run, run.project.tracker.manifest, check), seen)


def _keep(run: Run, key: str, seen: Observation) -> None:
    outcome = seen.outcome
    with kept.updating(_path(run), _Result) as results:
        results.pop(key, None)
        if outcome.exit is not None and (outcome.ok or seen.reading.state == "read"):
            results[key] = _Result(outcome.exit, outcome.output, outcome.report, outcome.seconds)
        for old in list(results)[:-MOST_RESULTS]:
            del results[old]


def _path(run: Run) -> Path:
    """In the vault, where no command can forge a result."""
    return run.workspace.vault / "results" / f"{digest(str(run.options.place.home))}.json"


def _key(run: Run, manifest: Manifest, check: Check) -> str:
    """Of the files, what is installed beside them, and all that the command is given."""
    project, settings = run.project, run.settings
    files, installed = [], []
    for path, entry in sorted(manifest.items()):
        if entry == LEFT_OUT and holds_dependencies(project.root / path):
            installed.append(_last_installed(project.root / path))
        elif is_file(entry) and not (in_git(path) or is_record(run, project.root / path)):
            files.append((path, entry))
    variables = [os.environ.get(name) for name in ("PATH", "VIRTUAL_ENV", *settings.env)]
    given = [run.state.variables, variables, settings.network, settings.writable, run.sandbox.name]
    return digest(check.command, json.dumps([files, installed, given]))


def _last_installed(folder: Path) -> int:
    places = [folder, *folder.glob("lib/python*/site-packages"), *folder.glob(".*lock*")]
    return max(place.lstat().st_mtime_ns for place in places)
