"""The commands that make a run work: run, resume, approve and deny."""

from dataclasses import asdict
from functools import partial
from typing import Any

import click

from mdos.cli.attend import attend, model_options, options_for
from mdos.cli.common import Cli, command, run_argument
from mdos.playbooks.tasks import load_task
from mdos.record.errors import UsageError
from mdos.record.playbook import Playbook
from mdos.record.wording import lines_of, one_line
from mdos.runtime import control, intake
from mdos.runtime.options import Options


@command()
@click.argument("task")
@click.option("-i", "--input", "inputs", multiple=True, metavar="NAME=VALUE", help="Set an input.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="Add a Done-when check.")
@click.option("--may-change", multiple=True, metavar="GLOB", help="May be edited or deleted.")
@click.option("--dry-run", is_flag=True, help="Show the plan and what would ask; run nothing.")
@model_options
def run(
    cli: Cli,
    task: str,
    inputs: tuple[str, ...],
    checks: tuple[str, ...],
    may_change: tuple[str, ...],
    dry_run: bool,
    **flags: Any,
) -> int:
    """Run TASK: a file, a workflow's name, a sentence, or - for standard input."""
    options = options_for(cli, **flags)
    playbook, values = load_task(task, cli.workspace)
    playbook = intake.amend(playbook, checks, may_change)
    for pair in inputs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"-i {pair} has no value", fix=f"write -i {pair}=VALUE")
        values[name] = value
    if dry_run:
        return _show_plan(cli, playbook, values, options)
    return attend(cli, options, partial(control.start, playbook, values))


def _show_plan(cli: Cli, playbook: Playbook, values: dict[str, str], options: Options) -> int:
    from mdos.runtime.preview import preview

    found = preview(playbook, values, options)
    started = found.state.started
    lines = [f"{one_line(playbook.title)} ({started.kind}, {started.risk} risk)", ""]
    for number, step in enumerate(found.steps, 1):
        how = [step.by] + ["if its condition holds"] * step.conditional + ["after"] * step.after
        lines.append(f"{number}. {one_line(step.title)} [{', '.join(how)}]")
        lines += [f"     {line}" for text in step.commands for line in lines_of(text)]
        lines += [f"   ! would ask for {one_line(question)}" for question in step.asks]
    goals = [check.claim for check in playbook.checks] + list(playbook.criteria)
    lines += ["", "Done when", *(f"- {one_line(goal)}" for goal in goals)] if goals else []
    lines += [f"! would ask for {one_line(question)}" for question in found.asks]
    data = {
        "format": 1,
        "dry_run": True,
        "steps": [asdict(step) for step in found.steps],
        "checks": [asdict(check) for check in found.state.check_results()],
        "criteria": playbook.criteria,
        "asks": found.asks,
    }
    cli.show(data, "\n".join([*lines, "", "Nothing was run."]))
    return 0


@command()
@run_argument
@click.option("--answer", metavar="TEXT", help="Reply to the run's question.")
@model_options
def resume(cli: Cli, run: str | None, answer: str | None, **flags: Any) -> int:
    """Go on with RUN, by default the latest in this project."""
    run_id, options = cli.find_run(run), options_for(cli, **flags)
    if answer is None:
        return attend(cli, options, partial(control.resume, run_id))
    return attend(cli, options, partial(control.answer, run_id, text=answer))


@command()
@run_argument
@click.option(
    "--always", is_flag=True, help="Add a rule to TOOLS.md, so that it is not asked again."
)
@model_options
def approve(cli: Cli, run: str | None, always: bool, **flags: Any) -> int:
    """Say yes to what RUN asks, and go on."""
    work = partial(control.decide, cli.find_run(run), allowed=True, always=always)
    return attend(cli, options_for(cli, **flags), work)


@command()
@run_argument
@model_options
def deny(cli: Cli, run: str | None, **flags: Any) -> int:
    """Say no to what RUN asks, and go on."""
    work = partial(control.decide, cli.find_run(run), allowed=False)
    return attend(cli, options_for(cli, **flags), work)
