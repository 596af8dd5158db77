"""`learn`: turn an achieved run into a workflow, or runs into a skill."""

import shlex
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import click

from mdos.api import (
    OUTSIDE,
    Block,
    Cli,
    Playbook,
    Runs,
    State,
    Step,
    UsageError,
    command,
    options,
    playbooks,
    starter,
)
from mdos_plugins.learn.sources import RUNBOOK, admit, meant


@command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--name", metavar="NAME", help="By default, the task's first words.")
@click.option("--skill", is_flag=True, help="Draft a skill and its cases, from one run or more.")
@click.option("--replace", is_flag=True, help="Propose it in place of a workflow of that name.")
@options.yes_option
@options.worker_option
@options.model_options
def learn(
    cli: Cli, runs: tuple[str, ...], name: str | None, skill: bool, replace: bool, **flags: Any
) -> int:
    """Turn an achieved RUN, by default the latest, into a workflow that is proven on a copy."""
    if skill and replace:
        raise UsageError("--replace is for workflows", fix="give the skill another --name")
    if len(runs) > 1 and not skill:
        raise UsageError("a workflow is learned from one run", fix="name one, or pass --skill")
    states = [state for run in runs or [None] for state in meant(cli.workspace, cli.find_run(run))]
    if skill:
        start = partial(_start_skill, states, admit(cli.workspace, states, name, "skill"))
    else:
        name = admit(cli.workspace, states[:1], name, "replace" if replace else "workflow")
        start = partial(_start_workflow, states[0], name, replace)
    return cli.report(cli.attend(start, **flags))


def _start_skill(states: list[State], name: str, runs: Runs) -> State:
    line = shlex.join(["learn", "skill", name, *dict.fromkeys(state.run for state in states)])
    step = Step(f"Learn {name}", blocks=(Block("agent", line),))
    return runs.start(Playbook(RUNBOOK, line, title=step.title, steps=(step,)), {})


def _start_workflow(source: State, name: str, replaces: bool, runs: Runs) -> State:
    path = starter.workflow_path(runs.workspace, RUNBOOK)
    runbook = playbooks.load_playbook(path)
    if not any(words[:2] == ["learn", "offer"] for _, words in playbooks.operations_of(runbook)):
        fix = "add that line, or rename or delete this file to use the one that mdos ships"
        raise UsageError("no step has the line `learn offer`", path=path, fix=fix)
    runs = _with_team(runs, source)
    with closing(runs.team()) as team:
        team.require()
    inputs = {"run": source.run, "name": name} | ({"replace": "yes"} if replaces else {})
    return runs.start(replace(runbook, workflow=RUNBOOK, title=f"Learn {name}"), inputs)


def _with_team(runs: Runs, source: State) -> Runs:
    """Whoever did the run drafts its workflow, unless a flag or a calling host says otherwise."""
    given, last = runs.options, source.opened
    with closing(runs.team()) as team:
        if given.model or given.worker or team.is_outside:
            return runs
        if last.worker or last.model not in ("", OUTSIDE):
            base_url = given.base_url or last.base_url or None
            return runs.using(
                model=last.model or None, base_url=base_url, worker=last.worker or "none"
            )
        if team.settings.review_model and not team.is_ready():
            return runs.using(model=team.settings.review_model)
    return runs
