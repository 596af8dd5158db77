"""What every `run` loads of this plug-in: its flags, and going on with an earlier mission."""

from contextlib import suppress

import click

from mdos.api import History, Launch, Runs, State, UsageError, fold
from mdos.api import events as ev
from mdos_plugins.missions.stores import COMMIT, EARLIER, JOBS, latest_run_file


@click.command()
@click.option("--each", metavar="FILE", help="Run it for each row of a CSV or JSON Lines file.")
@click.option("--commit", is_flag=True, help="With a mission: commit each achieved item.")
@click.option("--jobs", type=click.IntRange(1, 256), help="Rows or [P] items at a time (8).")
def run_flags(launch: Launch, each: str | None, commit: bool, jobs: int | None) -> None:
    is_mission = launch.task.has_parts
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs cannot be {jobs}", fix="give 1 or more")
    if jobs and each is None and not is_mission:
        raise UsageError("--jobs has no rows to run", fix="add --each FILE, or --mission")
    if (commit or COMMIT.get(launch.task)) and not is_mission:
        raise UsageError("only a mission's items can be committed", fix="add --mission")
    if commit:
        launch.task = COMMIT.put(launch.task, True)
    if each is not None:
        from mdos_plugins.missions.each import launch_rows

        launch_rows(launch, each, jobs)
    elif jobs:
        launch.task = JOBS.put(launch.task, jobs)


def go_on_with_mission(runs: Runs, first: list[ev.Event]) -> State | None:
    """Running a mission's file again takes up the run that stopped short, with the new flags."""
    task, last = fold(first).playbook, None
    if task.has_parts:
        with suppress(OSError, ValueError, UsageError):
            last = History(runs.workspace).load(latest_run_file(runs, task).read_text())
    if last is None:
        return None
    if last.status == "achieved" or last.withdrawn:
        first.append(EARLIER.set(last.run))
        return None
    runs = runs.using(may_change=task.may_change)
    return runs.resume(last.run, lambda run: _renewal(run.state, first[1:]))


def _renewal(state: State, plan: list[ev.Event]) -> list[ev.Event]:
    """The events by which a run follows the `plan` of a new one, unless its items are behind it."""
    if state.progress.is_winding_up or (state.verdict and state.verdict.status == "achieved"):
        return []
    if state.cursor and not state.fell_short:
        return [*plan, ev.Retried(0, "", fresh=True)]
    return plan
