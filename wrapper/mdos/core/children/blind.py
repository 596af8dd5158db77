"""A child that sees the project as it was before its parent's work, and nothing of that work.

It has a copy with no git history, and a workspace with no memory or records. The sandbox hides the
real ones. Its journal is in memory, and its parent pays.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from mdos.core import intake, loop
from mdos.core.agents.brief import task_text
from mdos.core.agents.orientation import orientation
from mdos.core.children.link import MODEL_CALL
from mdos.core.copies import contained, is_record, scratch_copy
from mdos.core.journal import LEFT_OUT, Journal, Manifest, Message, Playbook, Waiting, in_git, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options, Parent
from mdos.core.place import Place
from mdos.core.run import Run, assemble
from mdos.core.team import Team
from mdos.system.common import Workspace, write_atomic
from mdos.system.common.paths import repository_of
from mdos.system.models import Model
from mdos.system.sandbox import project_cache
from mdos.system.snapshots import Copy, git, remove_tree
from mdos.system.snapshots.repository import outer_git_folders


@contextmanager
def blind_child(run: Run, task: Playbook, model: Model | None) -> Iterator[Run]:
    """With no `model`, the parent's worker does the steps. The task's text holds its caps."""
    settings = replace(contained(run.settings, "the examiner"), instructions="", skill_dirs=())
    with (
        scratch_copy(run.options, _as_it_was(run), history=False) as copy,
        _bare_workspace(task.text) as workspace,
    ):
        place = Place(copy.root, copy=copy, hidden=_traces(run, copy))
        options = Options(workspace, place, graded=True, parent=Parent(run.state.run, run.meter))
        if model:
            team = Team(options, settings, model.name, stand_in=model)
        else:
            team = Team(options, settings, worker=run.team.worker)
        started = intake.started(runs.new_id(), task, Playbook("verify", ""), options)
        opened = ev.Opened(team.model, worker=team.worker)
        with assemble(options, team, Journal([started, intake.first_plan(task), opened])) as child:
            child.gate.recover()
            try:
                yield child
            finally:
                if calls := child.state.spending.model_calls:
                    run.emit(*[MODEL_CALL] * calls)


def do_steps(child: Run, system: str) -> None:
    """Take the child through its steps, with a no to all that it asks. It gets no verdict."""
    state = child.state
    state.progress.plan_fixed = True  # so that no small model is steered to the `plan` tool
    if child.team.converses:
        opening = f"{orientation(child)}\n\n{task_text(state)}".strip()
        child.emit(ev.Said(Message("system", system)), child.said(opening))
    while state.cursor < len(state.playbook.steps):
        try:
            loop.advance(child)
        except Waiting as wait:
            if wait.approval is None:
                raise
            child.emit(ev.Decided(wait.approval, allowed=False))


def _as_it_was(run: Run) -> Manifest:
    project, snapshot = run.project, run.state.footprint.snapshot
    assert snapshot
    files = {}
    for path, entry in project.store.load(snapshot.manifest).items():
        place = project.root / path
        if not (
            in_git(path) or is_record(run, place) or place.is_relative_to(run.workspace.scratch)
        ):
            files[path] = entry
    if run.state.only_judges:  # The work came first, so what git ignores may be built from it.
        for path in git.ignored(project.root, [p for p in files if files[p] != LEFT_OUT]):
            del files[path]
    return files


@contextmanager
def _bare_workspace(caps: str) -> Iterator[Workspace]:
    workspace = Workspace(Path(tempfile.mkdtemp(prefix="mdos-blind-")).resolve())
    try:
        write_atomic(workspace.soul, "")
        write_atomic(workspace.workflows / "budget.md", caps)
        yield workspace
    finally:
        remove_tree(workspace.root)


def _traces(run: Run, copy: Copy) -> tuple[Path, ...]:
    """Every place in which the work, or a word about it, may be found."""
    root, workspace, sandbox = run.project.root, run.workspace, run.sandbox
    top = repository_of(root) or root
    listed = git.git(root, "worktree", "list", "--porcelain", "-z") or []
    worktrees = [Path(line[9:]) for line in listed if line.startswith("worktree ")]
    projects = [root, run.options.place.home, *(tree for tree in worktrees if tree != top)]
    return (
        *run.options.place.hidden,
        *projects,
        *map(project_cache, projects),
        *outer_git_folders(root),
        *(workspace.logs, workspace.state, workspace.days, workspace.memory, workspace.scratch),
        *(sandbox.temp, *([sandbox.tmp.folder] if sandbox.tmp else [])),
        *(path for folder in copy.borrowed for path in _built_into(root / folder, root)),
    )


def _built_into(dependencies: Path, project: Path) -> Iterator[Path]:
    """What a folder of dependencies holds of the project: caches, and an install that is a copy."""
    yield from dependencies.glob(".cache")
    yield from dependencies.glob(".vite*")
    for package in distributions(path=list(map(str, dependencies.glob("lib/*/site-packages")))):
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        is_own = f"{origin.get('url')}/".startswith(f"{project.as_uri()}/")
        if is_own and not origin.get("dir_info", {}).get("editable"):
            tops = {file.parts[0] for file in package.files or ()} - {".."}
            yield from (Path(str(package.locate_file(top))) for top in tops)
