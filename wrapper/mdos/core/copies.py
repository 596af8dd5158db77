"""A run in a scratch copy of the project, with a journal in memory. Nothing outside is touched."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from mdos.core.journal import Action, Journal, Manifest, Outcome, Waiting
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.run import Run, assemble
from mdos.core.team import Team
from mdos.system.common import MdosError
from mdos.system.common.paths import repository_of
from mdos.system.sandbox import choose, project_cache
from mdos.system.snapshots import Copy, open_store, remove_tree
from mdos.system.tools import Tool
from mdos.workspace.config import Settings


def contained(settings: Settings, what: str) -> Settings:
    """The settings under which nothing reaches beyond a copy."""
    settings = settings.with_no_reach()
    if choose(settings.sandbox) == "none":
        raise MdosError(f"{what} needs a sandbox, to keep it inside its copy")
    return settings


@contextmanager
def scratch_copy(
    options: Options,
    manifest: Manifest,
    *,
    light: bool = False,
    aliased: bool = False,
    history: bool = True,
) -> Iterator[Copy]:
    """`options.project` as `manifest` has it. If `aliased`, commands find it at the real path."""
    original = options.project
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix="mdos-copy-")).resolve()
        stack.callback(remove_tree, scratch)
        for folder in ("copy", "original"):
            (scratch / folder).mkdir()
        alias = scratch / "original" if aliased else None
        top = repository_of(original) or original
        outer = Copy(top, scratch / "copy" / (top.name or "project"))
        copy = Copy(original, outer.root / original.relative_to(top), alias)
        stack.callback(remove_tree, project_cache(copy.root))
        copy.lay_out(open_store(options.workspace), manifest, light=light)
        if top != original and not alias:  # At its own path, it has its surroundings already.
            outer.surround(original.relative_to(top))
        if not history:
            remove_tree(outer.root / ".git")
        yield copy


@contextmanager
def run_in_copy(
    options: Options,
    settings: Settings,
    manifest: Manifest,
    events: Sequence[ev.Event],
    *,
    light: bool = False,
) -> Iterator[Run]:
    """A run in a scratch copy. `events` begin its journal."""
    logs, journal = options.workspace.logs, Journal(list(events))
    aliased = choose(settings.sandbox) == "bubblewrap"
    with scratch_copy(options, manifest, light=light, aliased=aliased) as copy:
        if logs.is_relative_to(copy.original):  # A check may read what the run fetched.
            copy.borrow(str((logs / journal.state.run).relative_to(copy.original)))
        options = replace(options, place=replace(options.place, root=copy.root, copy=copy))
        with assemble(options, Team(options, settings), journal) as run:
            run.gate.recover()
            yield run


def light_copy(run: Run, manifest: Manifest, *more: ev.Event) -> AbstractContextManager[Run]:
    """A run in a copy, for the run's checks. It has the run's plan and inputs, and then `more`."""
    state = run.state
    events = [state.started, ev.Planned(state.playbook, "person"), ev.VarsSet(state.variables)]
    return run_in_copy(run.options, run.settings, manifest, [*events, *more], light=True)


def is_record(run: Run, path: Path) -> bool:
    """Whether it is one of the files in which mdos keeps what runs did and said."""
    return run.project.protected.kind_of(str(path)) in ("record", "memory")


def perform(run: Run, action: Action, tool: Tool | None = None) -> Outcome:
    """What a person approved for the project needs no second yes for a copy."""
    while True:
        try:
            return run.gate.perform(action, tool)
        except Waiting as wait:
            if wait.approval is None:
                raise
            run.emit(ev.Decided(wait.approval, allowed=True))
