"""`mdos doctor`. To add a row, write a function and list it in EXAMS."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import click

from mdos.cli.common import Cli, command
from mdos.cli.doctor_call import try_model
from mdos.cli.doctor_tests import try_tests
from mdos.cli.flags import model_options
from mdos.core.journal import OUTSIDE, Waiting
from mdos.core.options import Watcher
from mdos.core.plugins.loading import plugins
from mdos.core.team import Team, open_model
from mdos.system.common import UsageError, can_write, program, user_state
from mdos.system.common.phrases import dollars, duration, first
from mdos.system.models import ProviderError, is_client
from mdos.system.models.choose import default_model
from mdos.system.runners import Reading
from mdos.system.sandbox import ORDER, choose, examine
from mdos.system.shell import bash
from mdos.system.snapshots import prune
from mdos.workspace.config import NO_WORKER, load_keys, load_settings
from mdos.workspace.playbooks import workflow_paths
from mdos.workspace.playbooks.lint import lint_paths
from mdos.workspace.starter import test_command, test_setting

_ON_STDERR = Watcher(say=partial(click.echo, err=True))


@dataclass(frozen=True)
class Row:
    """What an exam found. An exam may raise UsageError instead, which is a failed row."""

    detail: str
    status: Literal["ok", "warn", "fail"] = "ok"
    fix: str = ""


def _python(cli: Cli) -> Row:
    return Row(f"{platform.python_version()} at {sys.executable}")


def _program(name: str) -> Row:
    fix = f"install {name}, or add its folder to PATH"
    if not (path := shutil.which(name)):
        return Row(f"{name} is not on PATH", "fail", fix)
    said = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace")
    if said.returncode:
        return Row(f"{path} --version exits with {said.returncode}", "fail", fix)
    return Row(said.stdout.partition("\n")[0])


def _bash(cli: Cli) -> Row:
    row = _program("bash")
    if row.status == "ok" and bash.is_old():
        fix = "put bash 4.4 or later first on PATH; on macOS, `brew install bash`"
        return Row(f"{row.detail}, in which some blocks are refused", "warn", fix)
    return row


def _workspace(cli: Cli) -> Row:
    workspace = cli.workspace
    for folder in (workspace.state, workspace.logs, workspace.days):
        nearest = folder if os.path.lexists(folder) else workspace.root
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            return Row(f"cannot write in {nearest}", "fail", "make it a folder that you can write")
    return Row(f"{workspace.root}, for the project {cli.project}")


def _settings(cli: Cli) -> Row:
    rules = load_settings(cli.workspace).rules
    return Row(f"valid; command rules: {len(rules)}")


def _test(cli: Cli) -> Row:
    if commands := load_settings(cli.workspace).tests:
        return Row(f"{'; '.join(commands)} (not run)")
    if found := test_command(cli.project):
        fix = f"add `{test_setting(found, one_line=True)}` to the front matter of TOOLS.md"
        return Row("none is set, though the project has tests", "warn", fix)
    return Row("none is set")


def _tried_tests(cli: Cli) -> Row:
    if not load_settings(cli.workspace).tests:
        row = _test(cli)
        return Row(row.detail, "fail", row.fix or "set `test` in the front matter of TOOLS.md")
    options = cli.runs(watcher=_ON_STDERR).options
    rows = [_test_row(*tried) for tried in try_tests(options)]
    worst = max(rows, key=lambda row: ("ok", "warn", "fail").index(row.status))
    return Row("\n".join(row.detail for row in rows), worst.status, worst.fix)


def _test_row(command: str, reading: Reading, seconds: float) -> Row:
    time = duration(seconds)
    if reading.state == "not-run":
        fix = "mend that, or change `test` in TOOLS.md"
        return Row(f"{command}: not run, after {time}: {reading.cause}", "fail", fix)
    if reading.tests is None:
        fix = "have it write JUnit XML to $MDOS_JUNIT, so that tests can be compared one by one"
        return Row(f"{command}: passed in {time}, with no count of its tests", "warn", fix)
    total = reading.tests + reading.skipped
    parts = [f"{command}: {total} {'test' if total == 1 else 'tests'} in {time}"]
    if reading.failed:
        parts.append(f"{reading.failed} failed")
    if reading.skipped:
        parts.append(f"{reading.skipped} skipped")
    if reading.unloaded:
        parts.append(f"could not load {', '.join(first(reading.unloaded, 5))}")
    if reading.state == "green":
        return Row(", ".join(parts))
    return Row(", ".join(parts), "warn", "mend those; until then a run answers only for the others")


def _playbooks(cli: Cli) -> Row:
    findings = lint_paths(cli.workspace, [], project=cli.project)
    if not findings:
        return Row(f"valid; workflows: {len(workflow_paths(cli.workspace))}")
    worst = min(findings, key=lambda finding: finding.level != "error")
    detail = str(UsageError(worst.message, path=worst.path, line=worst.line))
    others = f"run `{program()} lint` to see all {len(findings)}"
    fix = worst.fix if worst.fix and len(findings) == 1 else others
    return Row(detail, "fail" if worst.level == "error" else "warn", fix)


def _model(cli: Cli, model: str | None = None, base_url: str | None = None) -> Row:
    settings = load_settings(cli.workspace, model=model, base_url=base_url)
    for variable, key in load_keys().items():
        os.environ.setdefault(variable, key)
    client = settings.worker if is_client(settings.worker) else ""
    if not (name := settings.model or client or default_model()):
        fix = "export a provider's key, start Ollama, or set `model: local` in TOOLS.md"
        if settings.worker not in ("", NO_WORKER):
            return Row("none, so only a `review_model` can review the worker", "warn", fix)
        return Row("none, so only scripted workflows can run", "warn", fix)
    if name != OUTSIDE:
        open_model(name, settings.base_url, cli.runs().options).close()
    return Row(f"{name} (not called)")


def _worker(cli: Cli) -> Row:
    settings = load_settings(cli.workspace)
    if settings.worker in ("", NO_WORKER):
        return Row("none")
    agent = Team(cli.runs().options, settings, worker=settings.worker).check_agent()
    return Row(f"{agent.title} (not started)")


def _plugins(cli: Cli) -> Row:
    for plugin in plugins().found:
        if plugin.problem:
            return Row(f"{plugin.name}: {plugin.problem}", "fail", "mend it, or uninstall it")
    return Row(", ".join(plugin.name for plugin in plugins().found if plugin.wanted) or "none")


def _called_model(cli: Cli, **flags: Any) -> Row:
    try:
        answer, spent = try_model(cli.runs(**flags, watcher=_ON_STDERR).options)
    except Waiting as cap:
        return Row(str(cap), "fail", "raise the cap")
    cost = "its cost is unknown" if spent.cost_usd is None else f"it cost {dollars(spent.cost_usd)}"
    if isinstance(answer, ProviderError):
        fix = "try again later" if answer.retryable else "check the model's name, key and address"
        return Row(f"{spent.model}: {answer}; {cost}", "fail", fix)
    tokens = f"{spent.usage.input:,} tokens in and {spent.usage.output:,} out"
    used = f"in {duration(spent.seconds)}, with {tokens if answer.usage else 'no usage'}; {cost}"
    if answer.message.calls and not answer.refusal:
        return Row(f"{spent.model} called a tool {used}")
    how = "refused" if answer.refusal else "was cut off" if answer.truncated else "called no tool"
    return Row(f"{spent.model} {how} {used}", "warn", "lower --effort, or try another model")


def _sandbox(cli: Cli) -> Row:
    setting = load_settings(cli.workspace).sandbox
    name = choose(setting)
    if name == "off":
        return Row("off, so commands can reach all that you can", "warn", "set `sandbox: auto`")
    if setting != "auto" or name == ORDER[0]:
        return Row(name)
    problem, fix = examine(ORDER[0])
    return Row(f"{name}, as {ORDER[0]} cannot be used: {problem}", "warn", fix)


def _fts5(cli: Cli) -> Row:
    fix = "use a Python whose SQLite has FTS5, such as one from python.org or uv"
    try:
        import sqlite3
    except ImportError:
        return Row("this Python has no sqlite3 module", "fail", fix)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("CREATE VIRTUAL TABLE probe USING fts5(text)")
        except sqlite3.OperationalError as error:
            return Row(str(error), "fail", fix)
    return Row(f"SQLite {sqlite3.sqlite_version}")


def _state_folder(cli: Cli) -> Row:
    if can_write(user_state()):
        return Row(str(user_state()))
    detail = f"cannot write in {user_state()}, so snapshots go to the workspace's STATE/"
    return Row(detail, "warn", "set XDG_STATE_HOME to a folder that you can write")


def _snapshots(cli: Cli) -> Row:
    settings = load_settings(cli.workspace)
    size = sum(sum(prune.sizes(vault).values()) for vault in cli.workspace.vaults)
    detail = f"{size / 1e6:,.1f} MB, of a snapshot_limit of {settings.snapshot_limit}"
    if size <= settings.snapshot_bytes:
        return Row(detail)
    return Row(detail, "warn", "finish or cancel the runs that wait, or raise `snapshot_limit`")


EXAMS: dict[str, Callable[[Cli], Row]] = {
    "Python": _python,
    "bash": _bash,
    "git": lambda _: _program("git"),
    "workspace": _workspace,
    "settings": _settings,
    "test command": _test,
    "playbooks": _playbooks,
    "model": _model,
    "worker": _worker,
    "plug-ins": _plugins,
    "sandbox": _sandbox,
    "SQLite FTS5": _fts5,
    "state folder": _state_folder,
    "snapshots": _snapshots,
}


def _examine(exam: Callable[[Cli], Row], cli: Cli) -> Row:
    try:
        return exam(cli)
    except UsageError as error:
        detail = str(UsageError(error.problem, path=error.path, line=error.line))
        return Row(detail, "fail", error.fix or "correct it")
    except OSError as error:
        return Row(str(error), "fail", "check that file and its permissions")


@command("doctor")
@click.option("--call", is_flag=True, help="Make one small call to the model, and say its cost.")
@click.option("--test", is_flag=True, help="Run the project's tests once, in the sandbox.")
@model_options
def doctor(cli: Cli, call: bool, test: bool, **flags: Any) -> int:
    """Check the set-up, and say what to fix. No model is called without --call."""
    named = partial(_model, model=flags["model"], base_url=flags["base_url"])
    exams = EXAMS | {"model": partial(_called_model, **flags) if call else named}
    if test:
        exams["test command"] = _tried_tests
    rows = {name: _examine(exam, cli) for name, exam in exams.items()}
    for added in plugins().call("doctor", cli):  # Each row is its detail, status and fix.
        rows |= {name: Row(*row) for name, row in added.items()}
    width = max(map(len, rows))
    lines = []
    for name, row in rows.items():
        detail = row.detail.replace("\n", "\n" + " " * (width + 8))
        lines.append(f"{row.status:4}  {name:{width}}  {detail}")
        if row.fix:
            lines.append(f"{'':4}  {'':{width}}  fix: {row.fix}")
    ok = all(row.status != "fail" for row in rows.values())
    listed = [{"name": name, **asdict(row)} for name, row in rows.items()]
    cli.show({"format": 1, "ok": ok, "rows": listed}, "\n".join(lines))
    return 0 if ok else 1
