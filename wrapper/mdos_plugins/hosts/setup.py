"""`init --codex` and `--claude`, and `approve --settings`."""

import os
import sys
from contextlib import suppress

import click

from mdos.api import Cli, Setup, UsageError, Workspace, common, config, phrases, program
from mdos_plugins.hosts import accepted
from mdos_plugins.hosts.caller import CLAUDE, CODEX
from mdos_plugins.hosts.connect import connect
from mdos_plugins.hosts.table import HOSTS, Host


@click.command()
@click.option("--codex", is_flag=True, help="Also set the project up for Codex.")
@click.option("--claude", is_flag=True, help="Also set the project up for Claude Code.")
@click.option("--yes", is_flag=True, help="Have that host review its runs, at a call for each.")
def init_flags(setup: Setup, yes: bool, **chosen: bool) -> None:
    hosts = [host for name, host in HOSTS.items() if chosen[name]]
    if hosts:
        root = click.get_current_context().find_root()
        assert isinstance(root.command, click.Group)
        setup.advice += connect(setup, hosts, root.command.list_commands(root))
        setup.advice += _settle_settings(setup, hosts[0], yes)
    elif yes:
        raise UsageError("--yes has nothing to agree to", fix="add --codex or --claude")
    elif _is_person():
        workspace = Workspace(setup.report.workspace)
        with suppress(UsageError, OSError):  # The hooks say what is left to accept.
            if accepted.is_awaited(workspace):
                accepted.accept(workspace)


def _is_person() -> bool:
    return not (common.inside_worker() or os.environ.get(CODEX) or os.environ.get(CLAUDE))


def accept_settings(cli: Cli) -> int:
    """`approve --settings`. On a terminal the change is shown before it counts."""
    if common.inside_worker():
        raise UsageError("a worker cannot accept settings", fix="leave that to the person")
    change = accepted.difference(cli.workspace)
    shown = "\n".join(phrases.lines_of(change))
    if change and _is_attended(cli):
        click.confirm(f"{shown}\nLet the hooks use this?", abort=True, err=True)
        shown = ""
    accepted.accept(cli.workspace)
    said = "The hooks now use TOOLS.md as it is." if change else "TOOLS.md has not changed."
    cli.show({"format": 1, "diff": change, "message": said}, f"{shown}\n{said}".lstrip())
    return 0


def _is_attended(cli: Cli) -> bool:
    return bool(not cli.as_json and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _settle_settings(setup: Setup, host: Host, yes: bool) -> list[str]:
    """Offer the host as the reviewer, and accept TOOLS.md for the hooks if a person is calling."""
    cli, report, advice = setup.cli, setup.report, []
    workspace = Workspace(report.workspace)
    tools = report.name(workspace.tools)
    cost = (
        f"{host.title} can review each run, and each turn that changes files. That costs one more "
        "call on your account each time. With no reviewer, a prose criterion is never verified."
    )
    try:
        if not config.load_settings(workspace).review_model:
            if yes or (_is_attended(cli) and click.confirm(f"{cost}\nHave it review?", err=True)):
                config.add_setting(workspace, "review_model", host.name)
                report.updated += [] if tools in report.created else [tools]
            else:
                advice.append(f"{cost} To agree, run `{program()} init --yes --{host.name}`.")
        if _is_person():
            was_accepted = accepted.settings_of(workspace).tools.exists()
            if was_accepted and (change := accepted.difference(workspace)):
                advice.append(f"Check this change, which the hooks now follow:\n{change}")
            accepted.accept(workspace)
    except UsageError as error:
        return [*advice, f"Mend this, then run `{program()} approve --settings`: {error}"]
    return advice + [text for text in [accepted.reminder(workspace)] if text]
