"""`undo` takes back what a run changed, and `redo` reverses that. Both spare later edits.

Each records what it is about to do before it touches a file, so either can follow a kill.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mdos.core import journal, opening
from mdos.core.cancel import end_parts
from mdos.core.journal import (
    LEFT_OUT,
    Change,
    State,
    combined,
    in_git,
    is_cache,
    is_folder,
    runs,
)
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.run import Run
from mdos.guards.effects.reversal import is_wipe, made_by, reverse
from mdos.system.common import UsageError, Workspace, program
from mdos.system.snapshots.unseen import changed_since

_UNDONE = "Undone before it ended."


@dataclass
class Restoration:
    """What `undo` or `redo` did to the files of `run`.

    Of the `restored` files, the `removed` are now gone, the `merged` kept someone's later edits,
    and the `uncertain` had changes that may have been the person's. The `conflicts` were left
    as they were, each for the reason given. `unseen` are folders that changed, of which there is
    no snapshot. `saved` says where the displaced files are.
    """

    run: str
    restored: list[str]
    removed: list[str]
    merged: list[str]
    conflicts: dict[str, str]
    saved: str
    uncertain: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)


def undo(given: str | None, options: Options) -> Restoration:
    """Undo the run that `given` names, or else the latest that has something to take back."""
    workspace = options.workspace
    run_id = runs.find(workspace, options.project, given) if given else _next_to_undo(options)
    state = runs.load(workspace, run_id)
    if state.only_judges:
        fix = f"use git to take the branch's work back, or name a run from `{program()} runs`"
        raise UsageError(f"run {run_id} only judged a branch, so it has nothing to undo", fix=fix)
    with opening.old_run(state, options) as run:
        _recover(run)
        done, made = _reverse(
            run, made_by(run.journal.events), ev.Undoing, run.state.footprint.undone
        )
        done.uncertain = [path for path in done.restored if path in run.state.footprint.uncertain]
        done.unseen = _not_seen(run)
        events: list[ev.Event] = [ev.Drifted(made)]
        if not run.state.has_verdict:
            end_parts(workspace, run.journal, _UNDONE)
            events.append(ev.Ended("not-achieved", _UNDONE, cancelled=True))
        run.emit(*events, ev.Undone(tuple(done.restored), done.conflicts, done.saved))
        return done


def redo(given: str | None, options: Options) -> Restoration:
    """Reverse the `undo` of the run that `given` names, or else the last one."""
    workspace = options.workspace
    run_id = runs.find(workspace, options.project, given) if given else _next_to_redo(options)
    state = runs.load(workspace, run_id)
    if not (_is_undone(state) or (state.footprint.redone and state.footprint.redone.conflicts)):
        raise UsageError(f"run {run_id} is not undone, so there is nothing to redo")
    with opening.old_run(state, options) as run:
        _recover(run)
        done, made = _reverse(
            run, _undo_changes(run.journal.events), ev.Redoing, run.state.footprint.redone
        )
        run.emit(ev.Drifted(made), ev.Redone(tuple(done.restored), done.conflicts, done.saved))
        return done


def _recover(run: Run) -> None:
    snapshot = run.state.footprint.snapshot
    if snapshot and run.state.has_verdict:
        run.project.store.load(snapshot.manifest)  # It fails if that has been pruned.
    run.gate.recover()


def _reverse(
    run: Run,
    changes: Iterable[Change],
    intent: type[ev.Undoing | ev.Redoing],
    earlier: ev.Undone | ev.Redone | None,
) -> tuple[Restoration, tuple[Change, ...]]:
    """Take `changes` back. After an `earlier` try, only what that had to leave is tried again."""
    project, cut_short = run.project, run.state.footprint.restoring
    manifest = project.tracker.manifest
    if isinstance(cut_short, intent):
        finished = {c.path for c in cut_short.changes if manifest.get(c.path) == c.after}
        changes = [change for change in changes if change.path not in finished]
    elif earlier and not (cut_short or _lacks_commit(run.state, earlier)):
        changes = [change for change in changes if change.path in earlier.conflicts]
    changes = list(changes)
    wanted, conflicts = reverse(changes, manifest, project.root, project.store)
    run.journal.emit(intent(tuple(wanted)), sync=True)
    report, made = project.restore(wanted)
    # A folder that has to go stays if it holds something of the person's.
    folders = {c.path for c in wanted if is_folder(c.before) and c.after is None}
    conflicts |= {path: why for path, why in report.failed.items() if path not in folders}
    original = {change.path: change.before for change in reversed(changes)}
    now = {change.path: change.after for change in wanted}
    files = report.files
    removed = [path for path in files if now[path] is None]
    merged = [path for path in files if now[path] != original[path]]
    return Restoration(run.state.run, files, removed, merged, conflicts, report.saved), tuple(made)


def _undo_changes(events: Iterable[ev.Event]) -> list[Change]:
    """What the last `undo` did, in all of its tries."""
    changes: dict[str, Change] = {}
    drift: tuple[Change, ...] = ()
    was_redone = False
    for event in events:
        match event:
            case ev.Redone():
                was_redone = True
            case ev.Undoing():
                if was_redone:
                    changes, was_redone = {}, False
                changes |= {change.path: change for change in event.changes}
            case ev.Drifted():
                drift = event.changes
            case ev.Undone():
                changes |= {change.path: change for change in drift}
    return list(changes.values())


def _next_to_undo(options: Options) -> str:
    workspace, project = options.workspace, options.project
    latest = runs.load(workspace, runs.find(workspace, project, None))
    if _can_be_undone(workspace, latest):
        return latest.run
    for state in runs.by_person(workspace, project):
        if _can_be_undone(workspace, state):
            return state.run
    if not latest.has_verdict or latest.only_judges:
        return latest.run
    if latest.footprint.undone and latest.footprint.undone.conflicts:
        return latest.run
    problem = f"nothing to undo: each run in {project} is undone already, or changed no file"
    raise UsageError(problem, fix=f"`{program()} runs` lists them")


def _can_be_undone(workspace: Workspace, state: State) -> bool:
    if state.footprint.restoring or _lacks_commit(state, state.footprint.undone):
        return True
    if state.footprint.undone or state.only_judges:
        return False
    if state.status == "running" or state.footprint.open_action:
        return True  # Its changes are not all known yet.
    changes = combined(made_by(journal.read(workspace, state.run)[0]))
    return any(is_wipe(c) or not (in_git(c.path) or _is_cache_folder(c)) for c in changes)


def _is_cache_folder(change: Change) -> bool:
    return is_cache(change.path) and LEFT_OUT in (change.before, change.after)


def _next_to_redo(options: Options) -> str:
    workspace, project = options.workspace, options.project
    here = [s for s in runs.all_runs(workspace) if runs.project_of(workspace, s) == project]
    found = list(filter(_is_undone, here))
    found = found or [
        state for state in here if state.footprint.redone and state.footprint.redone.conflicts
    ]
    if not found:
        raise UsageError(f"nothing to redo: no run in {project} is undone")
    return max(found, key=lambda state: state.updated).run


def _is_undone(state: State) -> bool:
    """In whole or in part."""
    return bool(
        state.footprint.undone
        or state.footprint.restoring
        or _lacks_commit(state, state.footprint.redone)
    )


def _lacks_commit(state: State, done: ev.Undone | ev.Redone | None) -> bool:
    """Whether a kill came after the files were changed, and before their branch recorded it."""
    return bool(done and state.placed and state.placed.at < done.at)


def _not_seen(run: Run) -> list[str]:
    """The dependency folders and `writable` paths that have changed since the run began."""
    # A worktree's own folders are laid out anew each time, and are no part of its branch.
    entries = () if run.options.place.checkout else run.project.tracker.manifest.items()
    paths = [path for path, entry in entries if entry == LEFT_OUT and not is_cache(path)]
    paths += map(str, run.sandbox.fence.writable)
    began = run.state.started.at
    return [path for path in sorted(paths) if changed_since(str(run.project.root / path), began)]
