"""When a run's process was last alive, so that later edits are not taken for its last action's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mdos.record.journal import spare_path
from mdos.record.paths import Workspace

BEAT_SECONDS = 0.5
MARGIN_SECONDS = 3.0


def _path(workspace: Workspace, run: str) -> Path:
    return spare_path(workspace.vault, workspace, run).with_suffix(".pulse")


@contextmanager
def beating(workspace: Workspace, run: str) -> Iterator[None]:
    path, stop = _path(workspace, run), threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(OSError):
                path.touch()

    marker = workspace.working / run
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    path.touch()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
    marker.unlink(missing_ok=True)


def surely_dead_by(workspace: Workspace, run: str) -> float:
    """A time after which the run's last process changed nothing; infinite if unknown."""
    try:
        return _path(workspace, run).stat().st_mtime + MARGIN_SECONDS
    except OSError:
        return float("inf")
