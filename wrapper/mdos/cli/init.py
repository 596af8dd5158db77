"""`mdos init`."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path

import click

from mdos.cli.common import Cli, command
from mdos.record.paths import program
from mdos.starter import Report, lay_down


@command("init")
@click.argument("folder", metavar="[DIR]", required=False)
def init(cli: Cli, folder: str | None) -> None:
    """Lay down a workspace: in DIR if that is empty, else in its .mdos/.

    An existing workspace gets the files that it lacks. Nothing is overwritten.
    """
    report = lay_down(Path(folder or cli.given_workspace or cli.given_project or "."))
    places = {"project": str(report.project), "workspace": str(report.workspace)}
    cli.show({"format": 1, **asdict(report), **places}, _summary(report))


def _summary(report: Report) -> str:
    lines = [f"The workspace is {report.workspace}"]
    lines += [f"  created {name.removesuffix('.gitkeep')}" for name in report.created]
    lines += [f"  added ignore rules to {name}" for name in report.extended]
    if report.kept:
        lines.append(f"  kept {len(report.kept)} that were already there")
    launcher = program() if "agent" in report.kept else "./agent"
    folder = os.path.relpath(report.project)
    change = "" if folder == "." else f"cd {shlex.quote(folder)} && "
    lines.append(f"Next: {change}{launcher} run {report.name(report.workspace / 'task.md')}")
    return "\n".join(lines)
