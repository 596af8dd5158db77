"""`verify`: an old run's checks again, or a verdict on work that no run did."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from mdos.cli.common import Cli, command
from mdos.cli.view import show_result
from mdos.cli.views import receipt
from mdos.core.journal import State
from mdos.core.recheck import examined, rechecked, reopened
from mdos.core.run import Run
from mdos.core.verdict import damage
from mdos.system.common import UsageError
from mdos.system.common.phrases import count, name

# GitHub drops a step's summary that is over 1 MiB, and a character may take four bytes.
MOST_SUMMARY_CHARACTERS = 250_000


@dataclass
class _Extra:
    """What --damage adds to the JSON and to the text."""

    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


@command()
@click.argument("run", required=False, metavar="[RUN | TASK]")
@click.option("--damage", "spoil", is_flag=True, help="List the damage that the checks miss.")
@click.option("--examine", is_flag=True, help="Judge it anew, with tests that are written blind.")
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    metavar="FILE",
    help="Also write the checks as JUnit XML.",
)
def verify(cli: Cli, run: str | None, spoil: bool, examine: bool, junit: Path | None) -> int:
    """Run RUN's Done-when checks again, on the project as it is now.

    With --base, judge the working tree by TASK, whoever did the work.
    """
    if junit:
        _clear(junit)
    if new := cli.ask_plugins("verify", cli):  # A plug-in has judged something else.
        reopen = examined if examine and not new.result().exam else reopened
        opened = reopen(new.run, cli.runs().options)
    elif examine:
        flags = {name: cli.added.get(name) for name in ("model", "base_url", "effort")}
        opened = examined(cli.find_run(run), cli.runs(**flags).options)
    else:
        opened = rechecked(cli.find_run(run), cli.runs().options, for_damage=spoil)
    with opened as judged:
        state, scrub = judged.state, judged.journal.scrub
        extra = _damage(judged) if spoil else _Extra()
    cli.show(state.result().to_json() | extra.data, "")
    if not cli.as_json:
        show_result(state, cli.workspace)
        if examine:  # The run's own receipt stays as it was.
            extra.lines += [note.text for note in state.notes if note.kind == "exam"]
        click.echo("".join(f"\n{line}" for line in extra.lines), nl=bool(extra.lines))
    if junit:
        from mdos.cli.views.junit import junit as as_junit

        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(as_junit(state, scrub))
    if new or junit:
        _summarise(state, extra, scrub)
    return state.result().exit_code


def _clear(report: Path) -> None:
    """An earlier report must not stand for this verdict, and no other file is written over."""
    if report.is_file() and report.stat().st_size:
        with report.open("rb") as file:
            if b"<testsuite" not in file.read(4096):
                raise UsageError("this is not a JUnit file", path=report, fix="name another")
        report.unlink()


def _damage(run: Run) -> _Extra:
    """`unnoticed` is null if no damage was tried."""
    try:
        survey = damage.survey(run)
    except damage.Untried as why:
        found, tried, said = None, 0, f"No damage was tried: {why}."
    else:
        found, tried = survey.unnoticed, survey.tried
        said = f"The checks noticed {tried - len(found)} of {count(tried, 'piece')} of damage"
        said += f", picked from {survey.possible}." if tried < survey.possible else "."
    said = run.journal.scrub(said)
    data = {
        "unnoticed": None if found is None else [asdict(one) for one in found],
        "damage": {"tried": tried, "message": said},
    }
    lines = [f"Unnoticed in {name(one.path)}: {one.damage}" for one in found or ()]
    return _Extra(data, [said, *lines])


def _summarise(state: State, extra: _Extra, scrub: Callable[[str], str]) -> None:
    """In GitHub Actions, the receipt goes to the job's summary."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        block = "".join(f"    {line}\n" for line in extra.lines)
        text = scrub(receipt(state) + (f"\n## Damage\n\n{block}" if block else ""))
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as summary:
            summary.write(text[:MOST_SUMMARY_CHARACTERS] + "\n")
