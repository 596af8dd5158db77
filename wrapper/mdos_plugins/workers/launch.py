"""From a worker's name to its process."""

import json
import math
import os
import re
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mdos.api import UsageError, models, one_line, sandbox
from mdos_plugins.workers.report import Report


@dataclass(frozen=True)
class Job:
    """A step for a worker, within `seconds` and `usd`. It should not see what is `hidden`."""

    brief: str
    project: Path
    record: sandbox.record.Record
    seconds: float
    usd: float
    variables: Mapping[str, str] = field(default_factory=dict)
    writable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    effort: str = ""


@dataclass(frozen=True)
class Worker:
    """`account` is its name in the budget, and `title` in messages."""

    account: str
    title: str
    command: Callable[[Job], list[str]]
    withheld: Collection[str] = ()

    def work(self, job: Job, report: Report) -> int | None:
        """Its exit code, or None if it was stopped."""
        budget = {"MDOS_BUDGET_USD": f"{job.usd:.4f}"} if math.isfinite(job.usd) else {}
        with models.watchdog.start_watchdog("worker") as watchdog:
            try:
                return watchdog.run(
                    sandbox.process.supervised(
                        self.command(job), job.project, watchdog.folder, job.record
                    ),
                    job.brief,
                    (report.hear_output, report.hear_errors),
                    seconds=job.seconds,
                    cwd=job.project,
                    variables={**job.variables, **budget, "PWD": str(job.project)},
                    withheld=self.withheld,
                    descriptors=(job.record.log, job.record.folder),
                )
            finally:
                report.finish()


def open_worker(name: str, project: Path) -> Worker:
    """Raises UsageError if it cannot be started."""
    if not models.is_client(name):
        _require_program(name, project)
        return Worker("worker", f"`{one_line(name, 100)}`", lambda _: ["bash", "-c", name])
    kind, _, model = name.partition("/")
    if kind == "codex":
        models.codex.refuse_nesting()
    client, flags = (
        (models.codex.CODEX, _for_codex) if kind == "codex" else (models.claude.CLAUDE, _for_claude)
    )
    return Worker(name, client.title, partial(flags, client.find(), model), client.withheld())


def _require_program(line: str, project: Path) -> None:
    """Only a plain first word can be looked up. Otherwise bash says what is wrong, later."""
    if word := re.match(r"[\w./+-]+(?=\s|$)", line):
        look_up = ["bash", "-c", 'command -v -- "$0"', word[0]]
        if subprocess.run(look_up, cwd=project, capture_output=True, check=False).returncode:
            fix = "install it, or name `codex`, `claude` or a command that runs in the project"
            raise UsageError(f"the worker `{word[0]}` is not a program that can be run", fix=fix)


def _for_codex(program: str, model: str, job: Job) -> list[str]:
    flags = [f"--model={model}"] if model else []
    flags += [f"-cmodel_reasoning_effort={models.codex.toml(job.effort)}"] if job.effort else []
    flags += [f"--add-dir={path}" for path in job.writable]
    if denied := ",".join(f'{models.codex.toml(str(path))}="deny"' for path in _hideable(job)):
        flags.append(f'-cpermissions.mdos={{extends=":workspace",filesystem={{{denied}}}}}')
        flags.append('-cdefault_permissions="mdos"')
    else:
        flags.append("--sandbox=workspace-write")
    return [program, *models.codex.EXEC, "--disable=daemon_auto_start", *flags, "-"]


def _for_claude(program: str, model: str, job: Job) -> list[str]:
    """Nobody is there to ask, so every command is allowed, and none may leave its sandbox."""
    hidden = [str(path) for path in _hideable(job)]
    sandbox = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    settings = {
        "sandbox": sandbox | {"filesystem": {"denyRead": hidden}},
        "permissions": {"allow": ["Bash"], "deny": [f"Read(/{path}/**)" for path in hidden]},
    }
    flags = [f"--model={model}"] if model else []
    flags += models.claude.effort_flags(job.effort)
    flags += [f"--add-dir={path}" for path in job.writable]
    flags += [f"--max-budget-usd={job.usd:.4f}"] if math.isfinite(job.usd) else []
    flags += ["--permission-mode=acceptEdits", f"--settings={json.dumps(settings)}"]
    return [program, *models.claude.PRINT, *flags]


def _hideable(job: Job) -> list[Path]:
    """A client's sandbox makes its own /proc, and cannot hide what holds the project."""
    present = (path for path in job.hidden if os.path.exists(path) and path != Path("/proc"))
    paths = {path for path in present if not job.project.is_relative_to(path)}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
