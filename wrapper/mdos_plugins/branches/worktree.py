"""`--worktree`: a run works on a branch of its own, in a folder outside the person's checkout.

The branch is what lasts. The folder goes once it holds nothing else, and is made again on demand.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from mdos.api import (
    Change,
    History,
    MdosError,
    Place,
    Playbook,
    Run,
    Runs,
    State,
    UsageError,
    common,
    first,
    fold,
    git,
    one_line,
    phrases,
    sandbox,
    snapshots,
    wording,
    write_atomic,
)
from mdos.api import events as ev
from mdos_plugins.branches import committing
from mdos_plugins.branches.furnishing import furnish
from mdos_plugins.branches.launching import UNFINISHED


def choose(
    runs: Runs, run_id: str, task: Playbook, earlier: State | None, *, asked: bool
) -> Sequence[ev.Event]:
    """The events that give a new run its worktree, if it is to have one. Nothing is made yet."""
    checkout, wanted = runs.project, asked
    if earlier and (branched := earlier.placed):
        if _is_free(checkout, branched):
            return [replace(branched, base=_tip(checkout, branched.branch), is_new=False)]
        if not (wanted := wanted or branched.dropped):
            text = f"{branched.branch} is gone or checked out, so this run works in {checkout}."
            return [ev.Noted("warning", text)]
    return _new(run_id, task, runs) if wanted else []


def _new(run_id: str, task: Playbook, runs: Runs) -> list[ev.Event]:
    checkout = runs.project
    if task.has_parts:
        fix = "use --commit on a branch of your own"
        raise UsageError("a mission ticks its file here, so it cannot have --worktree", fix=fix)
    if not (top := git.git(checkout, "rev-parse", "--show-toplevel")):
        fix = "run `git init` and commit, or leave out --worktree"
        raise UsageError(f"--worktree needs a git repository, and {checkout} is in none", fix=fix)
    if not git.resolve(checkout, "HEAD:./"):
        fix = "commit first, or leave out --worktree"
        raise UsageError(f"--worktree starts from a commit, and none holds {checkout}", fix=fix)
    committing.require_ready(checkout)
    base = git.resolve(checkout, "HEAD")
    words = re.findall(r"[a-z0-9]+", _public_title(run_id, task, runs).lower())[:5]
    branch = git.OWN_BRANCHES + "-".join([*(word[:12] for word in words), run_id[-7:]])
    root = Path(top[0]).resolve()
    folder = common.user_data().resolve() / "worktrees" / run_id / root.name
    project = folder / checkout.relative_to(root)
    events: list[ev.Event] = [ev.Branched(branch, base, str(checkout), str(folder), str(project))]
    paths = [row[3:] for row in (git.status(checkout) or [""])[1:]]
    ours = (runs.workspace.root, checkout / "agent")
    if dirty := [phrases.name(path) for path in paths if root / path not in ours]:
        text = "The worktree starts from your last commit, without your uncommitted changes"
        events.append(ev.Noted("warning", f"{text}: {', '.join(first(dirty, 5))}"))
    return events


def _public_title(run_id: str, task: Playbook, runs: Runs) -> str:
    """The task's title, without the secrets that the run will know."""
    started = ev.Started(ev.FORMAT, run_id, str(runs.project), task, task, "", "low")
    scrub = History(runs.workspace).scrubber(fold([started, ev.Planned(task, "person")]))
    for path in git.git(runs.project, "ls-files", "-z", "--others", "--directory") or ():
        if common.is_env_file(path):
            scrub.add_env_file(runs.project / path)
    return scrub(task.title or task.name).replace(common.scrubber.MARKER, " ")


@contextmanager
def enter(runs: Runs, state: State) -> Iterator[Place]:
    """The run's worktree, which is there meanwhile."""
    remove_unfinished()
    branched = state.placed
    assert branched
    checkout, holder = runs.project, Path(branched.folder).parent

    holder.mkdir(parents=True, exist_ok=True)
    with common.locked(holder, lambda: runs.say(f"Waiting for a run on {branched.branch}.")):
        try:
            if not os.path.exists(f"{branched.folder}/.git"):
                _lay_out(runs, branched, is_new=state.footprint.snapshot is None)
            used = partial((holder / UNFINISHED).unlink, missing_ok=True)
            yield Place(Path(branched.project), checkout, on_use=used)
        finally:
            with suppress(UsageError):  # It may never have had a journal.
                state = History(runs.workspace).load(state.run)
            is_over = state.has_verdict or not state.opened.was_driven
            is_unused = (holder / UNFINISHED).exists()
            if is_unused or (is_over and not _leftovers(state, branched)):
                _remove(checkout, branched)


def remove_unfinished() -> None:
    """Remove each worktree whose making was killed. Nothing has been done in it."""
    for marker in common.user_data().glob(f"worktrees/*/{UNFINISHED}"):
        with suppress(OSError, ValueError):
            if not common.is_locked(marker.parent):
                branched = ev.Branched(**json.loads(marker.read_bytes()))
                _remove(Path(branched.checkout), branched)


def leave(run: Run) -> None:
    """Once a run has its verdict, or is undone, put its files on its branch as they now are."""
    state, project = run.state, run.files
    if not (branched := state.placed) or not state.has_verdict:
        return
    project.look()
    changes = []
    for path, change in state.footprint.work.items():
        now = project.tracker.manifest.get(path)
        was = change.before if snapshots.is_file(change.before) else change.after
        changes.append(
            Change(path, None, now) if snapshots.is_file(now) else Change(path, was, None)
        )
    notes = []
    try:
        if git.git(project.root, "branch", "--show-current") != [branched.branch]:
            raise MdosError(f"the run left the branch {branched.branch}")
        made = committing.commit(project.root, project.store, changes, _message(run))
        if made.commit and (skipped := committing.skipped_hooks(Path(branched.checkout))):
            run.emit(ev.Noted("warning", skipped))
    except MdosError as error:
        notes.append(ev.Noted("warning", f"Nothing was committed: {error}"))
    if left := _leftovers(state, branched):
        names = ", ".join(first([*map(phrases.name, left)], 5))
        text = f"The worktree stays in {branched.folder}, since the branch lacks {names}."
        notes.append(ev.Noted("warning", text))
    is_empty = branched.is_new and _tip(project.root, branched.branch) == branched.base
    run.emit(*notes, replace(branched, dropped=is_empty and not notes))


def _message(run: Run) -> str:
    state = run.state
    prefix = "Undo: " if state.footprint.undone else "Redo: " if state.footprint.redone else ""
    # A secret that is cut short would no longer be known.
    subject = one_line(prefix + run.scrub(wording.objective(state)), 72).rstrip(".")
    account = "" if state.footprint.undone else state.summary.replace("\0", "")
    parts = [subject, account, f"mdos run {state.run}: {wording.verdict(state)}"]
    return run.scrub("\n\n".join(filter(None, parts)))


def _tip(folder: Path, branch: str) -> str:
    return git.resolve(folder, f"refs/heads/{branch}")


def _is_free(checkout: Path, branched: ev.Branched) -> bool:
    """Whether the branch exists, and no folder but its own has it checked out."""
    ref = f"refs/heads/{branched.branch}"
    held = git.git(checkout, "for-each-ref", "--format=at %(worktreepath)", ref)
    return held in (["at "], [f"at {branched.folder}"])


def _lay_out(runs: Runs, branched: ev.Branched, *, is_new: bool) -> None:
    """Check the branch out, with all else that its tests need of the checkout."""
    checkout, workspace = runs.project, runs.workspace
    branch, folder = branched.branch, branched.folder
    git.git(checkout, "worktree", "remove", "--force", folder)  # It may have been deleted by hand.
    if (is_new or branched.dropped) and not _tip(checkout, branch):
        how = ["-b", branch, folder, branched.base]
    elif _is_free(checkout, branched):
        how = [folder, branch]
    else:
        fix = "switch away from it, or go on with git alone"
        raise UsageError(f"the run's branch {branch} is gone or checked out elsewhere", fix=fix)
    write_atomic(Path(folder).parent / UNFINISHED, json.dumps(asdict(branched)))
    if git.git(checkout, "worktree", "add", "--quiet", *how) is None:
        raise MdosError(f"git cannot make a worktree. See what `git worktree add {folder}` says.")
    records = (workspace.state, workspace.logs, workspace.days, workspace.scratch)
    furnish(common.repository_of(checkout) or checkout, Path(folder), records)


def _leftovers(state: State, branched: ev.Branched) -> list[str]:
    """What only the folder holds, apart from dependencies, caches and what checks left behind."""
    folder, project = Path(branched.folder), Path(branched.project)
    if not (status := git.status(folder)):
        return ["its files"] if folder.exists() else []
    made = {project / path for path in state.footprint.by_checks}
    changed = state.changed()
    # Git's status leaves out what is ignored, and the edits in a submodule.
    nested = {p for p in changed.paths if common.repository_of((project / p).parent) != folder}
    present = [p for p in changed.paths if p not in nested and os.path.lexists(project / p)]
    unlisted = nested | git.ignored(project, present)
    rows = (row[3:].rstrip("/") for row in status[1:])
    spare = (
        p for p in rows if not (snapshots.is_cache(p) or snapshots.holds_dependencies(folder / p))
    )
    is_on_it = status[0].partition("...")[0] == f"## {branched.branch}"
    moved = [] if is_on_it else ["the commit that it is on"]
    return [*(path for path in spare if folder / path not in made), *sorted(unlisted), *moved]


def _remove(checkout: Path, branched: ev.Branched) -> None:
    """A branch that the run made goes too, if it is still where it began."""
    holder = Path(branched.folder).parent
    is_unused = (holder / UNFINISHED).exists()
    if is_unused:  # Git refuses a folder that it only half made, and keeps it locked.
        snapshots.remove_tree(Path(branched.folder))
        git.git(checkout, "worktree", "unlock", branched.folder)
    removed = git.git(checkout, "worktree", "remove", "--force", branched.folder) is not None
    if removed or is_unused:
        snapshots.remove_tree(sandbox.project_cache(Path(branched.project)))
        if branched.is_new:
            git.git(checkout, "update-ref", "-d", f"refs/heads/{branched.branch}", branched.base)
    with suppress(OSError):
        (holder / UNFINISHED).unlink(missing_ok=True)
        holder.rmdir()
