"""`improve` and `correct`: each starts its runbook."""

import os
from contextlib import closing
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from mdos.api import (
    Cli,
    History,
    Playbook,
    Runs,
    State,
    UsageError,
    command,
    memory,
    options,
    phrases,
    program,
)
from mdos_plugins.improve.correction import admit_correction, playbook_used
from mdos_plugins.improve.evals import admit, find_subject
from mdos_plugins.improve.evals.evaluate import TRIAL_PARAMETERS
from mdos_plugins.improve.inputs import Inputs, load_runbook, read_inputs, read_variants

_TRIAL_OPTIONS = [option for option in TRIAL_PARAMETERS if isinstance(option, click.Option)]


@command(params=list(_TRIAL_OPTIONS))
@click.argument("playbook", required=False)
@click.option(
    "--variant", "variants", multiple=True, metavar="FILE", help="Try only this text; repeatable."
)
@options.yes_option
@options.worker_option
@options.model_options
def improve(cli: Cli, playbook: str | None, variants: tuple[str, ...], **flags: Any) -> int:
    """Search for a better PLAYBOOK: a skill, a workflow, SOUL.md, AGENTS.md or CLAUDE.md.

    With none, show those that keep failing.
    """
    if playbook is None:
        return _show_queue(cli)
    for_run, values = _split_flags(flags)
    values |= {"variants": "\n".join(map(_absolute, variants))} if variants else {}

    def start(runs: Runs) -> State:
        with closing(runs.team()) as team:
            subject = find_subject(cli.workspace, cli.project, team.settings, playbook)
            values["playbook"] = subject.name
            runbook, inputs = _runbook(cli, "improve", values)
            if not read_variants(inputs, subject, runs):
                team.models()
            admit(runs, team, subject, subject.cases_path(inputs.cases, cli.project))
        return runs.start(runbook, values)

    return cli.report(cli.attend(start, **for_run))


@command(params=list(_TRIAL_OPTIONS))
@click.argument("words", nargs=-1, metavar="[RUN] TEXT")
@click.option("--playbook", metavar="NAME", help="By default, the one that the run used.")
@options.yes_option
@options.worker_option
@options.model_options
def correct(cli: Cli, words: tuple[str, ...], playbook: str | None, **flags: Any) -> int:
    """Say what was wrong with RUN, or the latest. It becomes a case, and an edit that passes it."""
    if len(words) not in (1, 2) or not words[-1].strip():
        raise UsageError("say what was wrong", fix=f'write `{program()} correct [RUN] "TEXT"`')
    wrong = History(cli.workspace).load(cli.find_run(words[0] if len(words) == 2 else None))
    if words[-1] in History(cli.workspace).ids():
        raise UsageError("say what was wrong", fix=f'add it: `{program()} correct RUN "TEXT"`')
    for_run, values = _split_flags(flags)
    values |= {"run": wrong.run, "text": words[-1]}

    def start(runs: Runs) -> State:
        with closing(runs.team()) as team:
            name = playbook or playbook_used(runs, team, wrong)
            subject = find_subject(cli.workspace, cli.project, team.settings, name)
            values["playbook"] = subject.name
            runbook, inputs = _runbook(cli, "correct", values)
            admit_correction(runs, team, subject, wrong, inputs.cases)
        return runs.start(runbook, values)

    return cli.report(cli.attend(start, **for_run))


def _split_flags(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Those for the run, and the others that were given, as the runbook's inputs."""
    for_run = {name: flags.pop(name) for name in (*options.TEAM, "yes")}
    flags["cases"] = flags["cases"] and _absolute(flags["cases"])
    origin = click.get_current_context().get_parameter_source
    given = {k: str(v) for k, v in flags.items() if v and origin(k) != ParameterSource.DEFAULT}
    return for_run, given


def _runbook(cli: Cli, name: str, values: dict[str, str]) -> tuple[Playbook, Inputs]:
    runbook = load_runbook(cli.workspace, name, list(values))
    defaults = {known.name: known.default for known in runbook.inputs if known.default}
    title = f"{name.capitalize()} {values['playbook']}"
    return replace(runbook, title=title), read_inputs(defaults | values, cli.project)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _show_queue(cli: Cli) -> int:
    queue = memory.improve_queue(cli.workspace)
    lines = ["These keep failing:", *(f"  {path}" for path in queue)] if queue else []
    lines = lines or ["No playbook is queued for improvement."]
    lines.append(f"Name one: `{program()} improve PLAYBOOK`.")
    cli.show({"format": 1, "queue": queue}, phrases.visible("\n".join(lines)))
    return 0
