"""A child in a process of its own: the live workspace, and a copy of the project."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mdos.core import journal
from mdos.core.children import link
from mdos.core.children.link import Child
from mdos.core.journal import State
from mdos.core.journal import events as ev
from mdos.core.options import Options, Watcher
from mdos.system.common import MdosError, locked, write_atomic
from mdos.system.sandbox import project_cache
from mdos.system.snapshots import Copy, applied, changes_in, open_store, remove_tree


@dataclass(frozen=True)
class Folder:
    """A child's folder in the vault, where no other child's commands can look.

    The copy stays while the child can go on. Once it has a verdict, its journal can make it again.
    """

    path: Path
    project_name: str

    @property
    def project(self) -> Path:
        return self.path / "copy" / self.project_name

    @property
    def run(self) -> str:
        """The child's run, known from before its first action, so that no kill starts it twice."""
        with suppress(FileNotFoundError):
            return (self.path / "run").read_text()
        return ""

    def note_run(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Started):
            write_atomic(self.path / "run", state.run, sync=True)


def work_apart(
    child: Child, run_id: str, news: Sequence[ev.Event], options: Options, folder: Folder, base: str
) -> str:
    """Returns why the child could not work, if so. All else is in its journal.

    `base` is the digest of the files that its copy starts with.
    """
    ready = folder.path / "ready"
    there = replace(options.at(folder.project), watcher=Watcher((folder.note_run,)))
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with locked(folder.path):
            if not ready.exists():
                _make_copy(options, folder.project, base, run_id)
                ready.touch()
            if link.drive(child, run_id, news, there).has_verdict:
                ready.unlink()
                remove_tree(folder.project)
                remove_tree(project_cache(folder.project))
    except (MdosError, OSError) as error:
        return str(error)
    return ""


def _make_copy(options: Options, copy: Path, base: str, run_id: str) -> None:
    """The project as it is now, so that a child sees what was mended, under its own changes."""
    events = journal.read(options.workspace, run_id)[0] if run_id else []
    own = changes_in(event for event in events if isinstance(event, ev.ActionFinished))
    store = open_store(options.workspace)
    remove_tree(copy)
    copy.parent.mkdir(exist_ok=True)
    Copy(options.project, copy).lay_out(store, applied(store.load(base), own))
