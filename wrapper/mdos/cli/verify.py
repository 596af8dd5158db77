"""`verify`."""

from mdos.cli.attend import options_for
from mdos.cli.common import Cli, command, run_argument
from mdos.runtime.recheck import recheck


@command()
@run_argument
def verify(cli: Cli, run: str | None) -> int:
    """Run RUN's Done-when checks again, on the project as it is now."""
    return cli.report(recheck(cli.find_run(run), options_for(cli)))
