"""`citations`: the script of the `check-citations` skill, for a run that is named as usual."""

import os
import subprocess
import sys

import click

from mdos.api import Cli, command, options, starter

SCRIPT = "SKILLS/check-citations/scripts/check_citations.py"


@command()
@click.argument("report")
@options.run_argument
def citations(cli: Cli, report: str, run: str | None) -> int:
    """Check that RUN fetched every URL in REPORT, and that each quotation is in its source."""
    logs = cli.workspace.logs / cli.find_run(run or os.environ.get("MDOS_RUN"))
    flags = ["--json"] if cli.as_json else []
    script = [sys.executable, "-EP", str(starter.source() / SCRIPT)]
    return subprocess.run([*script, *flags, "--", report, str(logs)]).returncode
