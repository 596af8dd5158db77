"""`run --each`: a task once for each row of inputs, side by side, as the one step of a run."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from mdos.api import (
    Approval,
    Batch,
    Block,
    Child,
    Launch,
    MdosError,
    NotAchieved,
    Part,
    Playbook,
    Refused,
    Run,
    Runs,
    Step,
    Unverified,
    UsageError,
    count,
    first,
    memory,
    one_line,
    playbooks,
)
from mdos_plugins.missions.rows import read_rows
from mdos_plugins.missions.stores import LEFT_OUT, ROWS, Rows


def launch_rows(launch: Launch, file: str, jobs: int | None) -> None:
    """Make the launch that of the whole. A dry run shows the first row's plan, and the rows."""
    task, shared = memory.reuse(launch.runs.workspace, launch.task, launch.inputs)[0], launch.inputs
    if task.has_parts:
        raise UsageError("a mission cannot run for each row", fix="make each row an item of it")
    playbooks.resolve_inputs(task, shared)  # A wrong -i is not the file's fault.
    rows, doubts = read_rows(file, task, shared)
    if not launch.dry_run:
        launch.task, launch.inputs = _whole(Rows(task, rows, shared, jobs, tuple(doubts))), {}
        return
    notices = tuple(f"{why}. The run will ask whether it is a job." for _, why in doubts)
    launch.task, launch.inputs = replace(task, notices=task.notices + notices), shared | rows[0]
    numbered = list(enumerate(rows, 1))
    launch.data["rows"] = [{"row": number, "inputs": row} for number, row in numbered]
    shown = [one_line(f"{n}. {json.dumps(row, ensure_ascii=False)}") for n, row in numbered]
    launch.lines += ["", "For each row", *first(shown, 20)]


def _whole(given: Rows) -> Playbook:
    """It carries the task and its rows, so that they are frozen with it.

    It names the task's workflow, or else one that was learned from its text would take its place.
    """
    task = given.task
    whole = Playbook(
        task.name,
        task.text,
        task.path,
        title=f"{task.title or task.name}, for {count(len(given.rows), 'row')}",
        steps=(Step("Run every row", blocks=(Block("agent", "each"),)),),
        workflow=task.workflow,
        outputs=task.outputs,
        may_change=task.may_change,
    )
    return ROWS.put(whole, given)


def foresee(runs: Runs, whole: Playbook) -> list[Playbook]:
    """The rows' task, once it is known that it would be admitted."""
    given = _given(whole)
    runs.check(given.task, given.shared)
    found = [given.task, *runs.foresee(given.task)]
    scripted = all(p.steps and all(s.scripted for s in p.all_steps) for p in found)
    with closing(runs.team()) as team:
        if team.is_outside and (given.task.repair or not scripted):
            raise UsageError("rows need a model that they can call", fix="name one with --model")
    return found


def _given(whole: Playbook) -> Rows:
    if (given := ROWS.get(whole)) is None:
        fix = "pass --each FILE to `run`"
        raise UsageError("a playbook cannot hold `each`", path=whole.path, fix=fix)
    return given


def operate(run: Run, words: list[str]) -> None:
    given = _given(run.state.playbook)
    left_out = [row for row, why in given.doubts if _is_left_out(run, given, row, why)]
    rows = [
        Child(Part(_name(row, inputs), row, inputs), given.task, given.shared | inputs)
        for row, inputs in enumerate(given.rows, 1)
        if row not in left_out
    ]
    batch = run.children.apart(rows, without=run.state.footprint.work.values())
    cap = batch.work(given.jobs)
    batch.bring_back(batch.achieved)
    if cap:
        raise cap
    _conclude(run, batch)


def _is_left_out(run: Run, given: Rows, row: int, why: str) -> bool:
    """Ask before any row runs. The answer is stored, since a resume forgets answers."""
    store = LEFT_OUT.at(row)
    if store.get(run.state) is None:
        reason = f"{why}. A yes runs it with the others, and a no leaves it out"
        try:
            run.require(Approval(f"each#{row}", "command", _name(row, given.rows[row - 1]), reason))
            run.emit(store.set(False))
        except Refused:
            run.emit(store.set(True))
    return bool(store.get(run.state))


def _conclude(run: Run, batch: Batch) -> None:
    """The whole is achieved only if every row is. What a person can deal with comes first."""
    parts = run.state.parts()
    tally = Counter(part.status.replace("-", " ") for part in parts)
    summary = f"Of {count(len(parts), 'row')}: {', '.join(f'{n} {s}' for s, n in tally.items())}."
    for part in parts:
        if part.status == "waiting" and part.row not in batch.errors:
            run.children.conclude(batch.states[part.row], part.name)
    for part in parts:
        if part.row in batch.errors or part.status in ("error", "interrupted"):
            why = batch.errors.get(part.row) or part.message.partition("\n")[0]
            raise MdosError(f"{summary} {part.name}: {why}")
    run.children.close()
    if paths := {path for part in parts for path in part.conflicts}:
        raise NotAchieved(f"{summary} {count(len(paths), 'path')} in conflict did not come back.")
    if tally["achieved"] < len(parts):
        raise (NotAchieved if tally["not achieved"] else Unverified)(summary)


def _name(row: int, inputs: Mapping[str, str]) -> str:
    values = ", ".join(f"{name}={value}" for name, value in inputs.items())
    return f"Row {row} ({one_line(values, 50)})"
