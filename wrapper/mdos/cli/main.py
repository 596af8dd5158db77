"""The entry point. Commands are imported when named, and errors are handled here, once."""

import io
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from copy import copy
from importlib import import_module
from typing import NoReturn

import click

from mdos.cli.common import shared_options
from mdos.core.plugins import flags
from mdos.core.plugins.loading import plugins
from mdos.core.plugins.registry import Registered
from mdos.system.common import MdosError, UsageError, program, user_state, write_atomic

# job: {name: (module in mdos.cli, summary)}, in the order of --help.
JOBS = {
    "Every day": {
        "run": ("run", "Run a task file, a workflow or a sentence."),
        "continue": ("coding", "Give the latest run's model a further task."),
        "diff": ("coding", "Show what a run changed."),
        "status": ("inspect", "Show where a run stands."),
        "approve": ("run", "Say yes to what a run asks, and go on."),
        "deny": ("run", "Say no to what a run asks, and go on."),
        "resume": ("run", "Go on with a run that stopped."),
        "undo": ("afterwards", "Put back the files that a run changed."),
        "redo": ("afterwards", "Reverse the last undo."),
        "runs": ("inspect", "List the workspace's runs."),
        "ask": ("ask", "Get one quick answer, with no tools."),
    },
    "Steer and check a run": {
        "tell": ("inspect", "Send a message to a run."),
        "cancel": ("afterwards", "End a run for good."),
        "verify": ("verify", "Run an old run's checks again, or judge a branch."),
    },
    "Set up": {
        "init": ("init", "Lay down a workspace."),
        "doctor": ("doctor", "Check the set-up, and say what to fix."),
        "lint": ("lint", "Find mistakes in playbooks and settings."),
        "plugins": ("plugins", "List the plug-ins, and what each adds."),
        "completion": ("completion", "Print the script that completes mdos in a shell."),
    },
    "Reuse and improve": {
        "memory": ("memory", "Add to, search, review or compact memory."),
        "skills": ("skills", "List the skills."),
    },
    "Run without a terminal": {},
    "Look back": {
        "costs": ("costs", "Show spend by day, model and playbook."),
    },
}
COMMANDS = {name: entry for commands in JOBS.values() for name, entry in commands.items()}

# The completion scripts set this to the command line, as far as the cursor.
COMPLETE = "_MDOS_COMPLETE"


class Commands(click.Group):
    def __init__(self) -> None:
        super().__init__(
            help="Markdown in, verified work out.",
            epilog=f"Start with `{program()} init`. COMMAND --help lists a command's flags.",
            params=shared_options(),
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="mdos")(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(summaries())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = import_module(f"mdos.cli.{COMMANDS[cmd_name][0]}")
            commands = (v for v in vars(module).values() if isinstance(v, click.Command))
            found = copy(next(command for command in commands if command.name == cmd_name))
            found.params = [*found.params, *flags.added_to(found)]
            return found
        if registered := plugins().find("command", cmd_name):
            return _blaming(registered)
        if not os.environ.get(COMPLETE) and (absences := plugins().absences()):
            raise UsageError(f"there is no command `{cmd_name}`", fix=absences)
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, summaries()))
        for job, commands in _by_job().items():
            if rows := [
                (name.ljust(width), summary) for name, summary in commands.items() if summary
            ]:
                with formatter.section(job):
                    formatter.write_dl(rows)


def summaries() -> dict[str, str]:
    """Every command's, with none imported. One with no summary is for programs."""
    return {name: summary for job in _by_job().values() for name, summary in job.items()}


def _by_job() -> dict[str, dict[str, str]]:
    jobs = {job: {name: entry[1] for name, entry in own.items()} for job, own in JOBS.items()}
    for command in plugins().all("command"):
        jobs.setdefault(command.details["job"], {})[command.name] = command.details["summary"]
    return jobs


def _blaming(registered: Registered) -> click.Command:
    """A plug-in's command, whose faults name the plug-in."""
    command: click.Command = copy(registered.load())
    if command.callback:
        command.callback = registered.blamed()(command.callback)
    return command


def _name_broken_plugins() -> None:
    for plugin in plugins().found:
        if plugin.problem:
            click.echo(
                f"mdos: the plug-in `{plugin.name}` is not loaded: {plugin.problem}", err=True
            )


def _fail(status: str, message: str, code: int) -> NoReturn:
    click.echo(f"mdos: {message}", err=True)
    if "--json" in sys.argv:
        click.echo(json.dumps({"format": 1, "status": status, "message": message}))
    sys.exit(code)


def _crash_report(error: Exception) -> str:
    log = user_state() / "crash.log"
    with suppress(OSError):
        write_atomic(log, traceback.format_exc())
        return f"internal error: {error!r}. The details are in {log}"
    return f"internal error: {error!r}"


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    try:
        if line := os.environ.get(COMPLETE):
            from mdos.cli.completion import answer

            answer(line, Commands(), summaries())
            sys.exit(0)
        _name_broken_plugins()
        plugins().call("command", sys.argv[1:])
        sys.exit(Commands().main(prog_name=program(), standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail("invalid", f"{error.format_message()} See --help.", 2)
    except UsageError as error:
        _fail("invalid", str(error), 2)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", "interrupted", 130)
    except (MdosError, OSError) as error:
        _fail("error", str(error), 5)
    except Exception as error:
        _fail("error", _crash_report(error), 5)
