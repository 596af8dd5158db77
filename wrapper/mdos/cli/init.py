"""`mdos init`."""

import os
import shlex
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import click

from mdos.cli.common import Cli, command
from mdos.system.common import UsageError, Workspace, program
from mdos.workspace.config import load_settings
from mdos.workspace.starter import Report, lay_down, source, test_setting


@dataclass
class Setup:
    """An `init` under way. A plug-in's flags may add files to its `report`, and `advice`."""

    cli: Cli
    folder: Path
    advice: list[str] = field(default_factory=list)

    @cached_property
    def report(self) -> Report:
        """The workspace is laid down when this is first read."""
        return lay_down(self.folder)


@command("init")
@click.argument("folder", metavar="[DIR]", required=False)
def init(cli: Cli, folder: str | None) -> None:
    """Lay down a workspace: in DIR if that is empty, else in its .mdos/.

    An existing workspace gets the files that it lacks, and the current text of each that you never
    edited.
    """
    setup = Setup(cli, Path(folder or cli.given_workspace or cli.given_project or "."))
    cli.ask_plugins("init", setup)
    report = setup.report
    advice = setup.advice + _test_advice(report)
    places = {"project": str(report.project), "workspace": str(report.workspace)}
    cli.show({"format": 1, **asdict(report), **places, "advice": advice}, _summary(report, advice))


def _test_advice(report: Report) -> list[str]:
    if not report.test or _tools(report) in report.created:
        return []
    try:
        if load_settings(Workspace(report.workspace)).tests:
            return []
    except UsageError:
        return []  # `doctor` and every run say what is wrong with it.
    line = test_setting(report.test, one_line=True)
    return [f"To have changes tested, add `{line}` to the front matter of {_tools(report)}"]


def _tools(report: Report) -> str:
    return report.name(report.workspace / "TOOLS.md")


def _test_summary(report: Report) -> list[str]:
    where = f"`test` in {_tools(report)}"
    if not report.test:
        return [f"No test command was found. If there is one, set {where}"]
    if isinstance(report.test, list):
        found = f"The test commands are `{'`, `'.join(report.test)}`. To change them"
    else:
        found = f"The test command is `{report.test}`. To change it"
    trial = f"`{program()} doctor --test` shows whether the tests run in the sandbox."
    return [f"{found}, edit {where}", trial]


def _summary(report: Report, advice: list[str]) -> str:
    lines = [f"The workspace is {report.workspace}"]
    lines += [f"  created {name.removesuffix('.gitkeep')}" for name in report.created]
    lines += [f"  added ignore rules to {name}" for name in report.extended]
    lines += [f"  updated {name}" for name in report.updated]
    lines += [f"  kept {name}, which you edited" for name in report.edited]
    if others := len(report.kept) - len(report.edited):
        lines.append(f"  kept {others} that were already there")
    if report.edited:
        lines.append(f"The current text of the starter files is in {source()}")
    if _tools(report) in report.created:
        lines += _test_summary(report)
    if advice:
        return "\n".join([*lines, "Left for you to do:", *(f"  - {text}" for text in advice)])
    launcher = program() if "agent" in report.kept + report.updated else "./agent"
    folder = os.path.relpath(report.project)
    change = "" if folder == "." else f"cd {shlex.quote(folder)} && "
    lines.append(f"Next: {change}{launcher} run {report.name(report.workspace / 'task.md')}")
    return "\n".join(lines)
