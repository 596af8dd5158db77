"""What `improve` and `correct` are told: a run's inputs, and the lines of its runbook."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from mdos.api import (
    Approval,
    Input,
    NotAchieved,
    Playbook,
    Refused,
    Run,
    Runs,
    UsageError,
    Workspace,
    digest,
    markdown,
    playbooks,
    starter,
)
from mdos_plugins.improve import promotion
from mdos_plugins.improve.evals import Subject
from mdos_plugins.improve.evals.evaluate import TRIAL_PARAMETERS, Number, read_variant, read_words


def _number(name: str, least: int, most: int, default: int) -> click.Option:
    return click.Option([name], type=click.IntRange(least, most), default=default)


_MARGIN = Number(0, promotion.WIDEST_MARGIN * 100, min_open=True)
_STAGES: dict[str, dict[str, list[click.Parameter]]] = {
    "improve": {
        "split": [],
        "reflect": [_number("--rounds", 0, 1000, 6), _number("--batch", 1, 100, 3)],
        "select": [_number("--trials", 1, 100, 1)],
        "test": [
            _number("--trials", 1, 100, 1),
            click.Option(["--margin"], type=_MARGIN, default=promotion.MARGIN * 100),
        ],
        "offer": [],
    },
    "correct": {
        "case": [_number("--tries", 1, 20, 3)],
        "edit": [_number("--tries", 1, 20, 3)],
        "compare": [_number("--trials", 1, 100, 1)],
        "offer": [],
    },
}


@dataclass(frozen=True)
class Inputs:
    playbook: str
    cases: str | None
    jobs: int
    cluster: str
    trial_budget: float
    variants: tuple[Path, ...]


def read_inputs(variables: Mapping[str, str], project: Path) -> Inputs:
    """The inputs are named as the command's flags are. `variants` has a file on each line."""
    if not variables.get("playbook"):
        raise UsageError("the input `playbook` is missing", fix="declare it under `inputs`")
    words = [
        f"{option.opts[0]}={variables[option.name]}"
        for option in TRIAL_PARAMETERS
        if isinstance(option, click.Option) and option.name and variables.get(option.name)
    ]
    given = read_words("improve", TRIAL_PARAMETERS, [*words, "--", variables["playbook"]])
    names = filter(None, variables.get("variants", "").split("\n"))
    return Inputs(**given, variants=tuple(project / os.path.expanduser(name) for name in names))


def read_variants(inputs: Inputs, subject: Subject, runs: Runs) -> list[str]:
    """The texts of the given files, with no two alike. Raises UsageError."""
    return list(dict.fromkeys(read_variant(path, subject, runs) for path in inputs.variants))


def read_stage(operation: str, words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """A line's stage, and the values of its flags. Raises UsageError."""
    stages, (stage, *flags) = _STAGES[operation], words or [""]
    if stage not in stages:
        fix = markdown.suggest(stage, list(stages))
        raise UsageError(f"`{operation}` has no stage `{stage}`", fix=fix)
    return stage, read_words(f"{operation} {stage}", stages[stage], flags)


def stages_of(runbook: Playbook, operation: str) -> list[tuple[str, dict[str, Any]]]:
    """Those of all its lines. Raises UsageError for a bad one."""
    stages = []
    for block in (block for step in runbook.all_steps for block in step.of("agent")):
        for number, (name, *words) in playbooks.operation_lines(block, runbook.path):
            try:
                stages += [read_stage(operation, words)] if name == operation else []
            except UsageError as bad:
                raise UsageError(bad.problem, path=runbook.path, line=number, fix=bad.fix) from bad
    return stages


def load_runbook(workspace: Workspace, operation: str, inputs: Sequence[str]) -> Playbook:
    """The workspace's own or else mdos's, taking these `inputs` whatever it declares."""
    home = Workspace(starter.workflow_path(workspace, operation).parents[1])
    runbook = playbooks.find_workflow(home, operation)
    if not stages_of(runbook, operation):
        fix = f"add an `agent` block with `{operation} offer`, or delete the file to use mdos's own"
        raise UsageError(f"this runbook has no `{operation}` line", path=runbook.path, fix=fix)
    declared = {known.name for known in runbook.inputs}
    more = tuple(Input(name) for name in inputs if name not in declared)
    return replace(runbook, inputs=runbook.inputs + more)


def require_consent(run: Run, operation: str) -> None:
    """The inputs name files and a cluster that no sandbox fences, and cases that get used up."""
    state = run.state
    if not state.model_chose_inputs:
        return
    values = ", ".join(f"{name}={value!r}" for name, value in state.variables.items() if value)
    reason = f"a model chose its inputs, which are used outside the sandbox: {values}"
    approval = Approval(f"{operation}#{digest(values)}", "command", operation, reason)
    if not any(said.allowed and said.approval.key == approval.key for said in state.decisions):
        try:
            run.require(approval)
        except Refused as refusal:
            raise NotAchieved("That was denied, and nothing was tried.") from refusal
