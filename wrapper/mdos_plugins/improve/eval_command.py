"""`eval`: score a playbook on its cases."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from mdos.api import (
    Cli,
    History,
    Runs,
    State,
    command,
    first,
    one_line,
    options,
    phrases,
    terminal,
    wording,
)
from mdos.api import events as ev
from mdos_plugins.improve.evals import PROGRESS, admit, comparison, evaluate, find_subject
from mdos_plugins.improve.evals.from_run import add_case

# For each figure of a comparison: its label, and how a mean and a difference are written.
_FORMATS = {
    "dollars": ("cost", "${:.4f}", "{:+.4f}"),
    "tokens": ("tokens", "{:,.0f}", "{:+,.0f}"),
    "seconds": ("time", "{:.1f} s", "{:+.1f} s"),
    "pass_rate": ("passes", "{:.0%}", "{:+.0%}"),
    "score": ("score", "{:.4g}", "{:+.4g}"),
}


@command("eval", params=list(evaluate.PARAMETERS))
@click.option("--add-run", metavar="RUN", help="Add a past run to the cases, and run nothing.")
@options.worker_option
@options.model_options
def evaluate_playbook(cli: Cli, playbook: str, add_run: str | None, **flags: Any) -> int:
    """Score PLAYBOOK, a skill, a workflow, SOUL.md, AGENTS.md or CLAUDE.md, on its cases."""
    runs = cli.runs(**{name: flags.pop(name) for name in options.TEAM})
    team = runs.team()
    subject = find_subject(cli.workspace, cli.project, team.settings, playbook)
    flags["cases"] = flags["cases"] and os.path.abspath(os.path.expanduser(flags["cases"]))
    path = subject.cases_path(flags["cases"], cli.project)
    if add_run is not None:
        return _add_run(cli, History(cli.workspace).load(cli.find_run(add_run)), path)
    with closing(team):
        admit(runs, team, subject, path)
    if flags["against"] is not None:
        if flags["against"] != evaluate.NONE:
            flags["against"] = os.path.abspath(os.path.expanduser(flags["against"]))
        evaluate.other_side(flags["against"], subject, runs)
    with trial_progress(runs) as watching:
        state = watching.start(evaluate.as_task(subject.name, options.as_flags(flags)), {})
    report = evaluate.REPORT.get(state)
    if state.status != "achieved" or report is None:
        return cli.report(state)
    if cli.as_json:
        cli.show(report | {"run": state.run, "status": state.status}, "")
    else:
        terminal.write(sys.stdout, _lines(report, state))
    return 0


def _add_run(cli: Cli, state: State, path: Path) -> int:
    case, task = add_case(cli.workspace, state, path), state.started.task
    message = f"Added a case at {path}:{case.line}. Read it before you commit it."
    if lacking := [glob for glob in task.may_change if glob not in case.may_change]:
        message += (
            f"\nThe run was free to change {', '.join(lacking)}. A trial is not, unless you list "
            "that under `may_change` in the front matter of the cases, or of the workflow."
        )
    data = {"format": 1, "case": case.name, "path": str(path), "line": case.line}
    cli.show(data | {"message": message}, phrases.visible(message))
    return 0


@contextmanager
def trial_progress(runs: Runs) -> Iterator[Runs]:
    """The runs with a view of a run's trials: a bar on a terminal, else a line for each."""
    if not terminal.is_terminal(sys.stderr):
        view = terminal.PlainView()
        yield runs.watched(view.on_event, say=view.say)
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with progress.Progress("Trials", *columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=None)

        def on_event(event: ev.Event, state: State) -> None:
            if counts := PROGRESS.value_in(event):
                done, total = counts
                bar.update(task, completed=done, total=total)

        yield runs.watched(on_event, say=lambda text: console.print(one_line(text)))


def _usd(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.4f}"


def _lines(report: dict[str, Any], state: State) -> list[str]:
    lines = _compared(report) if "against" in report else _scored(report)
    took = phrases.duration(state.spending.seconds)
    lines.append(f"{terminal.dim('Cost:')} {wording.spend(state)}; {took}")
    warnings = [f"Skipped “{case['name']}”: {case['cause']}" for case in report["skipped"]]
    if idle := report["pass_with_no_work"]:
        warnings.append(evaluate.idle_warning(idle))
    return lines + [terminal.paint(one_line(text, 600), "unverified") for text in warnings]


def _scored(report: dict[str, Any]) -> list[str]:
    rows = [["CASE", "PASSED", "SCORE", "COST", "TIME"]] + [
        [
            one_line(case["name"], 48),
            _passed(case),
            f"{case['score']:.4g}",
            _usd(case["cost_usd"]),
            phrases.duration(case["seconds"]),
        ]
        for case in report["cases"]
    ]
    k = list(report["pass_at_k"])[-1]
    return [
        *_with_notes(rows, [report]),
        "",
        terminal.bold(one_line(evaluate.headline(report))),
        f"pass@{k} {report['pass_at_k'][k]:.0%}, pass^{k} {report['pass_all_k'][k]:.0%}, "
        f"mean score {report['score']:.4g}",
    ]


def _compared(report: dict[str, Any]) -> list[str]:
    sides = [report, report["against"]]
    names = [one_line(side["playbook"], 32) for side in sides]
    cases = [["CASE", *names]] + [
        [one_line(ours["name"], 48), _passed(ours), _passed(theirs)]
        for ours, theirs in zip(*(side["cases"] for side in sides), strict=True)
    ]
    figures = [["A TRIAL", *names, "DIFFERENCE", "95% INTERVAL"]]
    for name, figure in report["difference"].items():
        label, plain, signed = _FORMATS[figure.get("unit", name)]
        ends = " to ".join(map(signed.format, figure["interval"] or ())) or "unknown"
        means = map(plain.format, figure["means"])
        figures.append([label, *means, signed.format(figure["mean"]), ends])
    header, *rows = terminal.table(figures).split("\n")
    said = terminal.bold(one_line(comparison.conclusion(report), 600))
    return [*_with_notes(cases, sides), "", terminal.dim(header), *rows, "", said]


def _passed(case: dict[str, Any]) -> str:
    return f"{case['passes']}/{case['trials']}"


def _with_notes(rows: list[list[str]], sides: list[dict[str, Any]]) -> list[str]:
    """A table whose first columns after the name are the sides' passes, with why trials failed."""
    header, *table = terminal.padded(rows)
    lines = [terminal.dim("  ".join(header).rstrip())]
    for row, cells in enumerate(table):
        notes = []
        for column, case in enumerate((side["cases"][row] for side in sides), 1):
            colour = "pass" if case["passes"] == case["trials"] else "fail"
            cells[column] = terminal.paint(cells[column], colour)
            notes += [*filter(None, [case["feedback"]]), *first(case["findings"], 3)]
        lines.append("  ".join(cells).rstrip())
        lines += [terminal.dim(f"  {one_line(note, 140)}") for note in dict.fromkeys(notes)]
    return lines
