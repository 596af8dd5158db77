"""Finding a workspace's runs, and reading them without taking them up."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mdos.core.journal import events as ev
from mdos.core.journal import storage as journal
from mdos.core.journal.state import State, fold
from mdos.system.common import (
    IMPORTED,
    UsageError,
    Workspace,
    digest,
    is_locked,
    program,
    write_atomic,
)


def new_id() -> str:
    """The local time to the millisecond, so that ids sort by age, and a random tail."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(now))
    return f"{stamp}-{int(now % 1 * 1000):03}{os.urandom(2).hex()}"


def run_ids(workspace: Workspace) -> list[str]:
    """Newest first."""
    return sorted(_listed(workspace.logs), reverse=True)


def run_folders(workspace: Workspace) -> list[str]:
    """The ids, with `imported/ID` for each imported run, newest first. For looking only."""
    imported = {run: f"{IMPORTED}/{run}" for run in _listed(workspace.logs / IMPORTED)}
    folders = imported | {run: run for run in _listed(workspace.logs)}
    return [folders[run] for run in sorted(folders, reverse=True)]


def _listed(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name[0].isdigit()] if folder.is_dir() else []


def load(workspace: Workspace, run: str) -> State:
    """A run as it stands. One whose process died shows as interrupted."""
    alive = is_locked(workspace.logs / run)
    state = fold(journal.read(workspace, run)[0])
    if state.ended is None and not alive:
        message = f"The run's process died. `{program()} resume {run}` goes on."
        if state.started.origin:
            message = "The run had not ended when it was imported."
        state.ended = ev.Ended("interrupted", message)
    return state


@contextmanager
def marked_as_working(workspace: Workspace, run: str) -> Iterator[None]:
    """The mark stays if the process dies, which is how such a run is found."""
    marker = workspace.working / run
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    yield
    marker.unlink(missing_ok=True)


def all_runs(workspace: Workspace, *, imported: bool = False) -> Iterator[State]:
    """Every readable run, newest first."""
    for run in run_folders(workspace) if imported else run_ids(workspace):
        with suppress(UsageError):
            yield load(workspace, run)


def project_of(workspace: Workspace, state: State) -> Path:
    """The run's project, which follows its workspace if the two were moved or copied together.

    It is the person's checkout, also for a run that worked in a worktree of it.
    """
    project = Path(state.placed.checkout if state.placed else state.started.project)
    then = Path(state.started.workspace or workspace.root)
    if project.is_relative_to(then) or then.is_relative_to(project):
        return (workspace.root / os.path.relpath(project, then)).resolve()
    return project


def by_person(workspace: Workspace, project: Path) -> Iterator[State]:
    """The project's runs, newest first, without the scheduled ones and the parts of others."""
    for state in all_runs(workspace):
        is_own = not (state.started.parent or state.started.scheduled)
        if is_own and project_of(workspace, state) == project:
            yield state


def _pointer(workspace: Workspace, project: Path) -> Path:
    return workspace.state / "latest" / digest(str(project))


def mark_latest(workspace: Workspace, project: Path, run: str) -> None:
    write_atomic(_pointer(workspace, project), run)


def find(workspace: Workspace, project: Path, given: str | None, *, imported: bool = False) -> str:
    """The run that `given` names, in full or by a unique part; else the project's latest."""
    if not given:
        return _latest(workspace, project)
    if "/" not in given and os.path.isfile(journal.public_path(workspace, given)):
        return given
    matches = [run for run in run_folders(workspace) if given in run.rpartition("/")[2]]
    if len(matches) != 1:
        problem = f"{len(matches)} runs match" if matches else "no run matches"
        raise UsageError(f"{problem} {given!r}", fix=f"list them with `{program()} runs`")
    if "/" in matches[0] and not imported:
        fix = f"act on it in the workspace that it came from, or see `{program()} status {given}`"
        raise UsageError(f"run {given} was imported, and is only a record here", fix=fix)
    return matches[0]


def _latest(workspace: Workspace, project: Path) -> str:
    with suppress(OSError, ValueError):
        run = _pointer(workspace, project).read_text()
        if run and (workspace.logs / run).is_dir():
            return run
    for state in by_person(workspace, project):
        return state.run
    fix = f"start one with `{program()} run TASK`, or name one from `{program()} runs`"
    raise UsageError(f"no run yet in {project}, scheduled ones aside", fix=fix)
