"""A past run as a case: its task, its checks, and the snapshot of its starting files."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from mdos.api import (
    History,
    MdosError,
    State,
    UsageError,
    Workspace,
    common,
    snapshots,
    wording,
)
from mdos_plugins.improve.evals.cases import Case, append, load_cases
from mdos_plugins.improve.evals.frozen import FOLDER, LINK, MAX_START_BYTES, Files, packed
from mdos_plugins.improve.evals.starts import is_mdos, snapshot_store

_OWN = "SOUL.md TOOLS.md MEMORY.md SKILLS_INDEX.md WORKFLOWS SKILLS SCRATCH STATE LOGS memory"


def add_case(workspace: Workspace, state: State, path: Path) -> Case:
    """Append the run to the cases at `path`, unless the file would then not load."""
    checks = [check.command for check in state.playbook.checks]
    outputs = state.started.task.outputs
    checks += [f"test -e {shlex.quote(output)}" for output in outputs if "*" not in output]
    if not checks:
        fix = "add a run that has a Done-when check, or write the case by hand"
        raise UsageError(f"run {state.run} has no check to grade it by", fix=fix)
    snapshot = snapshot_store(workspace).save(files_of(workspace, state, path))
    title = wording.objective(state)
    append(path, section(workspace, state, title, snapshot, checks, state.playbook.criteria))
    return load_cases(path)[-1]


def section(
    workspace: Workspace,
    state: State,
    title: str,
    snapshot: str,
    checks: Sequence[str],
    rubric: Sequence[str] = (),
) -> str:
    """The case as Markdown. It holds none of the project's files."""
    task = state.started.task
    words = task.description or task.title if task.workflow else task.brief
    steps = [] if task.workflow else [f"- {step.text or step.title}" for step in task.steps]
    lines = "\n".join([words, *steps]).strip().split("\n")
    if any(line.lstrip().startswith(("#", "==", "--")) for line in lines):
        # As a quotation, the task's own headings cannot start another case.
        lines = [f"> {line}".rstrip() for line in lines]
    declared = (known.name for known in state.playbook.inputs)
    inputs = [f"{name}={state.variables[name]}" for name in declared if name in state.variables]
    if any("\n" in line for line in inputs):
        raise UsageError("an input of this run has several lines", fix="write the case by hand")
    told = [f"## {common.prose(title, 60)} ({state.run})", "\n".join(lines)]
    if inputs:
        told.append(common.fenced(inputs, "inputs"))
    grading = [common.fenced([check], "sh check") for check in checks]
    if rubric:
        grading.append(common.fenced(rubric, "rubric"))
    scrub = History(workspace).scrubber(state)
    start = common.fenced([f"snapshot {snapshot}"], "from")
    return "\n\n".join([*map(scrub, told), start, *map(scrub, grading)]) + "\n"


def files_of(workspace: Workspace, state: State, cases: Path, *, after: bool = False) -> Files:
    """The project as the run found it, or `after` its work. Raises UsageError if that is gone.

    The workspace, the cases, git's history and .env files stay out.
    """
    store = snapshots.open_store(workspace)
    expired = UsageError(
        f"the snapshot of run {state.run} has expired", fix="do the task again, and use that run"
    )
    try:
        manifest = store.load(state.footprint.snapshot.manifest if state.footprint.snapshot else "")
    except MdosError:
        raise expired from None
    if after:
        manifest = snapshots.applied(manifest, state.footprint.work.values())
    project = History(workspace).project(state)
    own = [*(workspace.root / name for name in _OWN.split()), workspace.skills, cases]
    entries = {
        name: entry
        for name, entry in manifest.items()
        if name == ".git" or not _is_left_out(name)
        if not any(map((project / name).is_relative_to, own))
        if str(project / name) != state.started.task.path
    }
    if sum(map(snapshots.size_of, entries.values())) > MAX_START_BYTES:
        problem = f"run {state.run} started with over {MAX_START_BYTES >> 20} MB of files"
        raise UsageError(problem, fix="write a case whose setup makes only what it needs")
    files = {}
    for name, entry in entries.items():
        if snapshots.is_folder(entry) or name == ".git":
            files[name] = packed(b"", FOLDER)
        elif entry.startswith("l:"):
            files[name] = packed(os.fsencode(entry[2:]), LINK)
        elif snapshots.is_file(entry):
            if (place := store.locate(entry)) is None:
                why = "it has expired" if snapshots.is_copied(entry) else "it was too large"
                raise UsageError(f"the snapshot of run {state.run} has no copy of {name}: {why}")
            files[name] = packed(Path(place).read_bytes(), snapshots.mode_of(entry))
    return files


def _is_left_out(name: str) -> bool:
    is_env = os.path.basename(name).lower().startswith(".env") or common.is_env_file(name)
    return is_env or snapshots.in_git(name) or is_mdos(name)
