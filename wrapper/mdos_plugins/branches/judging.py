"""`verify TASK --base REF`: a verdict on a working tree, whoever did the work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mdos.api import (
    Change,
    Cli,
    Playbook,
    Run,
    Runs,
    State,
    Store,
    UsageError,
    Workspace,
    git,
    options,
    playbooks,
    snapshots,
)
from mdos.api import events as ev
from mdos_plugins.branches.base import Base, base_at
from mdos_plugins.branches.commits import Commit, Comparison, find_commit, is_shallow


@dataclass(frozen=True)
class _Named:
    id: str
    name: str


_BASE = Store("base", _Named)


@click.command()
@click.option("--base", metavar="REF", help="Judge the working tree against this commit, by TASK.")
@options.task_options
@options.model_options
def verify_flags(cli: Cli, base: str | None, **flags: Any) -> State | None:
    if base is None:
        if click.get_current_context().params["examine"]:  # These name the examiner.
            flags |= dict.fromkeys(("model", "base_url", "effort"))
        if any(value not in (None, ()) for value in flags.values()):
            raise UsageError("an old run keeps its own task and model", fix="add --base REF")
        return None
    if (given := click.get_current_context().params["run"]) is None:
        raise UsageError("--base needs a task to judge by", fix="name its file, or a workflow")
    with base_at(find_commit(cli.project, base), cli.workspace, cli.project) as found:
        task, values = found.task(given)
        task = cli.runs().amend(task, flags.pop("checks"), flags.pop("may_change"))
        values |= options.input_values(flags.pop("inputs"))
        return cli.attend(partial(_judge, found, task, values), **flags)


def _judge(base: Base, task: Playbook, given: Mapping[str, str], runs: Runs) -> State:
    commit, values = base.commit, playbooks.resolve_inputs(task, given)
    if missing := [wanted.name for wanted in task.inputs if wanted.name not in values]:
        raise UsageError(f"the input `{missing[0]}` has no value", fix=f"add -i {missing[0]}=VALUE")
    runbook = playbooks.load_verify(base.workspace)
    runbook = replace(runbook, path=base.real_path(runbook.path))
    events = [ev.VarsSet(values), _BASE.set(_Named(commit.id, commit.name))]
    events += [ev.Noted("warning", text) for text in _warnings(base, task)]
    return runs.judge("base", f"The changes since {commit.name}", task, runbook, events)


def _warnings(base: Base, task: Playbook) -> list[str]:
    commit, path, found = base.commit, Path(task.path), []
    if path.is_relative_to(commit.top) and path not in base.sources.values():
        found.append(f"{commit.name} has no {path.name}, so the branch chose its own checks.")
    behind = git.git(commit.top, "merge-base", "--is-ancestor", commit.id, "HEAD") is None
    if behind and not is_shallow(commit.top):
        found.append(
            f"{commit.name} has commits that this branch lacks, which count as taken back. "
            "Merge it first, or name the commit that `git merge-base` gives."
        )
    return found


@contextmanager
def rules(runs: Runs, state: State) -> Iterator[Workspace]:
    """TOOLS.md as the base has it."""
    with base_at(_commit(state, runs.project), runs.workspace, runs.project) as base:
        yield base.workspace


def take_work(run: Run) -> snapshots.Manifest:
    """Adopt the branch's changes. Returns the files as the base has them."""
    state, files = run.state, run.files
    commit, comparison = _commit(state, run.project), Comparison(run.project, files.store)
    comparison.read(commit)
    comparison.follow(files.tracker)
    if state.footprint.snapshot:
        run.recover()
    else:
        files.look()
    now, kind_of = files.tracker.manifest, files.protected.kind_of
    work = comparison.changes(files.tracker)
    work = [change for change in work if kind_of(f"{run.project}/{change.path}") != "record"]
    news = [change for change in work if change.path not in state.footprint.work]
    for path, taken in state.footprint.work.items():
        if taken.after != now.get(path):
            news.append(Change(path, taken.after, now.get(path)))
    before = snapshots.applied(now, snapshots.backwards(work))
    run.adopt(news, before=before)
    for path in comparison.unread:
        text = f"The submodule {path} is gone, so the code of {commit.name} was tried without it."
        run.note(text, "warning")
    return before


def _commit(state: State, project: Path) -> Commit:
    named = _BASE.get(state)
    assert named
    return replace(find_commit(project, named.id), name=named.name)
