"""The commands that need only a run's record: status, runs and cancel."""

from itertools import islice

import click

from mdos.cli.common import Cli, command, run_argument
from mdos.cli.view import show_runs
from mdos.record.runs import all_runs, load


@command()
@run_argument
def status(cli: Cli, run: str | None) -> int:
    """Show where RUN stands, by default the latest in this project. Exits as the run did."""
    return cli.report(load(cli.workspace, cli.find_run(run)))


@command()
@click.option("-n", "--limit", type=click.IntRange(1), help="Show only the latest N.")
def runs(cli: Cli, limit: int | None) -> None:
    """List the workspace's runs, newest first."""
    states = islice(all_runs(cli.workspace), limit)
    if cli.as_json:
        cli.show({"runs": [state.result().to_json() for state in states]}, "")
    else:
        show_runs(states)


@command()
@run_argument
def cancel(cli: Cli, run: str | None) -> None:
    """End RUN for good, stopping it if it is working. Its changes stay until you undo them."""
    from mdos.runtime import cancel

    cli.report(cancel.cancel(cli.find_run(run), cli.workspace))
