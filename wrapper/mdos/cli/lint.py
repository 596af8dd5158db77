"""`lint`."""

import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from mdos.cli import reading
from mdos.cli.common import Cli, command
from mdos.core import intake
from mdos.core.plugins.loading import plugins
from mdos.core.toolbox import check_tools
from mdos.guards.budget import read_caps
from mdos.system.common import UsageError
from mdos.system.common.phrases import count, visible
from mdos.workspace.config import load_settings
from mdos.workspace.memory.lint import lint_skills
from mdos.workspace.playbooks import (
    MOMENTS,
    NOT_RUNBOOKS,
    carryover,
    load_moment,
    load_playbook,
    load_task,
    load_verify,
)
from mdos.workspace.playbooks.lint import Finding, files_to_lint, is_playbook, lint_paths, once_each


@command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--mission", is_flag=True, help="Read PATHS as checklists, as `run --mission` does.")
def lint(cli: Cli, paths: tuple[Path, ...], mission: bool) -> int:
    """Find mistakes in PATHS, by default in TOOLS.md, the workflows, the skills and task.md.

    It shows how each playbook was read: in full for one that you name.
    """
    if mission and not paths:
        raise UsageError("--mission has no file to read", fix="name one")
    findings = lint_paths(cli.workspace, paths, project=cli.project, mission=mission)
    findings += [] if paths else lint_skills(cli.workspace, cli.project)
    files = files_to_lint(cli.workspace, paths, cli.project)
    for path in _sound(files, findings):
        findings += _lint_operations(cli, path, mission)
    if cli.workspace.tools.resolve() in {path.resolve() for path in files}:
        findings += _lint_tools(cli)
    findings = once_each(findings)
    readings = dict(
        _reading(cli, path, path in paths, mission) for path in _runnable(cli, files, findings)
    )
    errors = sum(finding.level == "error" for finding in findings)
    lines = [*readings] + [
        f"{f.path}{f':{f.line}' if f.line else ''}: {f.level}: {f.message}"
        + (f"\n  fix: {f.fix}" if f.fix else "")
        for f in findings
    ]
    lines.append(f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}")
    data = {"findings": [asdict(found) for found in findings], "playbooks": [*readings.values()]}
    cli.show(data, visible("\n".join(lines)))
    return 2 if errors else 0


def _sound(files: list[Path], findings: list[Finding]) -> list[Path]:
    broken = {Path(finding.path).resolve() for finding in findings if finding.level == "error"}
    return [p for p in files if p.is_file() and p.resolve() not in broken and is_playbook(p)]


def _runnable(cli: Cli, files: list[Path], findings: list[Finding]) -> list[Path]:
    return [path for path in _sound(files, findings) if not _own_part(cli, path)]


def _own_part(cli: Cli, path: Path) -> str:
    """The file's name, if it is one of the workspace's that are part of every run."""
    own = {(cli.workspace.workflows / f"{n}.md").resolve(): n for n in NOT_RUNBOOKS}
    return own.get(path.resolve(), "")


def _reading(cli: Cli, path: Path, in_full: bool, mission: bool) -> tuple[str, dict[str, Any]]:
    """In brief if a run could not start here, as when the workflow that it names is broken."""
    brief = reading.in_brief(load_playbook(path, mission=mission))
    with suppress(UsageError):
        task, values = load_task(os.path.abspath(path), cli.workspace, mission=mission)
        brief = reading.in_brief(task)
        if in_full:
            lines, data = reading.read(cli.runs(), task, values)
            text = "\n".join([f"{path}: {brief}", "", *lines, ""])
            return text, {"path": str(path), "summary": brief, **data}
    return f"{path}: {brief}", {"path": str(path), "summary": brief}


def _lint_tools(cli: Cli) -> list[Finding]:
    try:
        check_tools(cli.workspace, load_settings(cli.workspace))
    except UsageError as error:
        path = error.path or str(cli.workspace.tools)
        return [Finding(path, error.line, "error", error.problem, error.fix)]
    return []


def _lint_operations(cli: Cli, path: Path, mission: bool) -> list[Finding]:
    warnings: list[UsageError] = []
    try:
        part = _own_part(cli, path)
        if part == "budget":
            read_caps(path, warnings.append)
        if part == "verify":
            load_verify(cli.workspace)
        elif part in MOMENTS:
            warnings += carryover.lost(load_moment(cli.workspace, part, warnings.append))
        else:
            playbook = load_playbook(path, mission=mission)
            runs = cli.runs()
            intake.check_operations(playbook)
            intake.check_folders(playbook, cli.project)
            warnings += carryover.lost(playbook)
            for found in plugins().call("lint", runs, playbook):
                warnings += found
            runs.foresee(playbook)
    except UsageError as error:
        return [Finding(error.path or str(path), error.line, "error", error.problem, error.fix)]
    return [Finding(str(path), w.line, "warning", w.problem, w.fix) for w in warnings]
