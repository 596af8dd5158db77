"""The `eval` operation: score a playbook on its cases."""

import json
import math
import os
import shlex
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import click

from mdos.api import (
    Block,
    Playbook,
    Run,
    Runs,
    Step,
    Store,
    UsageError,
    count,
    first,
    markdown,
    playbooks,
    write_atomic,
)
from mdos.api import events as ev
from mdos_plugins.improve.evals import comparison, scoring
from mdos_plugins.improve.evals.bench import TRIAL_USD, Bench
from mdos_plugins.improve.evals.executors import open_executor
from mdos_plugins.improve.evals.subjects import Subject, find_subject

REPORT = Store("eval.report", dict[str, Any])
NONE = "none"


class Number(click.FloatRange):
    """Click's own range lets `nan` through, and no cap would hold that."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


# What the operations that run trials take, in an `agent` block and on the command line alike.
TRIAL_PARAMETERS: list[click.Parameter] = [
    click.Argument(["playbook"]),
    click.Option(["--cases"], metavar="FILE", help="By default, the playbook's own."),
    click.Option(["--jobs"], type=click.IntRange(1, 256), default=1, help="Trials at a time."),
    click.Option(["--cluster"], metavar="ADDRESS", default="", help="A Dask scheduler to use."),
    click.Option(
        ["--trial-budget"],
        type=Number(0, 1e6, min_open=True),
        default=TRIAL_USD,
        metavar="USD",
        show_default=True,
        help="What one trial may spend.",
    ),
]
PARAMETERS = [
    *TRIAL_PARAMETERS,
    click.Option(
        ["--trials"], type=click.IntRange(1, 1000), default=3, help="Trials of each case."
    ),
    click.Option(["--against"], metavar="FILE", help="Compare with this text, or with `none`."),
]


def read_words(
    name: str, parameters: list[click.Parameter], words: Sequence[str]
) -> dict[str, Any]:
    """An operation's words as its parameters' values. Raises UsageError."""
    parser = click.Command(name, params=parameters, add_help_option=False)
    try:
        return parser.make_context(name, list(words)).params
    except click.ClickException as error:
        raise UsageError(f"`{name}`: {error.format_message()}") from error


def as_task(playbook: str, flags: Sequence[str]) -> Playbook:
    """A task whose one step is the evaluation."""
    line, title = shlex.join(["eval", *flags, "--", playbook]), f"Evaluate {playbook}"
    return Playbook("eval", line, title=title, steps=(Step(title, blocks=(Block("agent", line),)),))


def read_variant(path: Path, subject: Subject, runs: Runs) -> str:
    """Another text for the playbook. Raises UsageError."""
    if path.resolve().is_relative_to(runs.workspace.scratch.resolve()):
        raise UsageError("SCRATCH/ is untrusted", path=path, fix="read it, and move it out")
    if runs.options.place.hidden and not path.resolve().is_relative_to(runs.project):
        raise UsageError("this is outside the project", path=path, fix="name a file in it")
    if not markdown.read_text(path).strip():
        raise UsageError("this variant is empty", path=path, fix="give the whole new text")
    if subject.kind == "workflow":
        playbooks.load_playbook(path)
    return markdown.read_text(path)


def other_side(against: str, subject: Subject, runs: Runs) -> tuple[str, str]:
    """The name and the text of what `--against` gives. Raises UsageError."""
    if against == NONE:
        runs.check_models(Playbook("", ""))
        return NONE, ""
    path = runs.project / os.path.expanduser(against)
    return os.path.relpath(path, runs.project), read_variant(path, subject, runs)


def operate(run: Run, words: list[str]) -> None:
    """Leaves the figures in LOGS/RUN/eval.json. Low scores do not fail the step."""
    given = read_words("eval", PARAMETERS, words)
    subject = find_subject(run.workspace, run.project, run.settings, given["playbook"])
    path = subject.cases_path(given["cases"], run.project)
    sides = [(subject.name, subject.text)]
    if given["against"]:
        sides.append(other_side(given["against"], subject, run.runs))
    texts = [text for _, text in sides]
    with closing(open_executor(given["jobs"], given["cluster"])) as executor:
        bench = Bench(run, run.key, subject, path, executor, given["trial_budget"])
        idle = [case.name for case in bench.idle_passes(bench.cases)]
        bench.announce(len(set(texts)) * len(bench.cases) * given["trials"])
        results = bench.meet(texts, bench.cases, given["trials"])
    report, *others = (
        scoring.summarise(list(chain(*side))) | {"playbook": name}
        for (name, _), side in zip(sides, results, strict=True)
    )
    report["pass_with_no_work"] = idle
    report["skipped"] = [{"name": name, "cause": why} for name, why in bench.skipped.items()]
    said = [headline(report)]
    if others:
        report |= {"against": others[0], "difference": comparison.differences(*results)}
        said += [headline(others[0]), comparison.conclusion(report)]
    text = run.scrub(json.dumps(report, indent=2))
    write_atomic(run.workspace.logs / run.state.run / "eval.json", text + "\n")
    notes = [ev.Noted("hint", f"{' '.join(said)} See LOGS/{run.state.run}/eval.json.")]
    notes += [ev.Noted("warning", idle_warning(idle))] if idle else []
    run.emit(REPORT.set(json.loads(text)), *notes)


def headline(report: dict[str, Any]) -> str:
    low, high = report["interval"]
    return (
        f"{report['playbook']} passes {report['pass_rate']:.0%} of the time "
        f"({scoring.CONFIDENCE:.0%} interval {low:.0%} to {high:.0%}, "
        f"over {count(len(report['cases']), 'case')})."
    )


def idle_warning(names: Sequence[str]) -> str:
    return f"These cases pass with no work, so they show nothing: {', '.join(first(names, 10))}."
