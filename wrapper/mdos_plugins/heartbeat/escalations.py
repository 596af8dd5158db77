"""What needs a person: written once to STATE/escalations.jsonl, and passed to `notify`."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile

from mdos.api import (
    History,
    MdosError,
    Runs,
    State,
    UsageError,
    Workspace,
    common,
    config,
    digest,
    memory,
    phrases,
    wording,
)

FORMAT = 1
NOTIFY_SECONDS = 30.0
MOST_UNSENT = 100
MOST_FAILURES = 3
_ADVICE = re.compile(r"(Go on with `[^`]*` or `[^`]*`|Answer with `[^`]*`|`[^`]*` goes on)\.\Z")


@dataclass(frozen=True)
class Escalation:
    """`kind` is `watch`, `failure`, `recovered`, `stranded`, `health`, or what a run waits for.

    An `id` stands for one occurrence: the same message about a later one has another.
    """

    id: str
    kind: str
    playbook: str
    message: str
    run: str = ""
    status: str = ""
    commands: Sequence[str] = ()

    @property
    def text(self) -> str:
        """What a person is sent."""
        headline = "fired" if self.kind == "watch" else self.status or "needs attention"
        lines = [f"mdos: {self.playbook}: {headline}", "", self.message, "", *self.commands]
        return "\n".join(lines + [f"Run {self.run}"] * bool(self.run)).strip() + "\n"


@dataclass(frozen=True)
class _Told:
    ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Unsent:
    text: str


def folder(workspace: Workspace) -> Path:
    """Where beats keep their state and their locks."""
    return workspace.state / "heartbeat"


def environment_scrubber() -> common.scrubber.Scrubber:
    """Hides the secrets in this process's variables and in keys.env."""
    scrub = common.scrubber.Scrubber()
    scrub.add_environment()
    with suppress(UsageError):
        for name, value in config.load_keys().items():
            scrub.add(*common.secrets_of(name, value, suspect=True))
    return scrub


def of_problem(playbook: str, error: Exception) -> Escalation:
    message = "\n".join(phrases.lines_of(environment_scrubber()(str(error))))
    return Escalation(digest(playbook, message), "health", playbook, message)


def without_advice(message: str) -> str:
    """Less its closing commands, which name no run. Read later, they could reach another."""
    return _ADVICE.sub("", message).rstrip()


def of_run(workspace: Workspace, state: State) -> list[Escalation]:
    """Whether the run fired as a watch, and whether it stopped short in a way nobody chose."""
    ended, task = state.ended, state.started.task
    if ended is None or state.withdrawn:
        return []
    name, run = task.workflow or task.name, state.run
    found = [
        Escalation(digest(run, fired), "watch", name, fired, run)
        for fired in dict.fromkeys(_fired(workspace, state))
    ]
    if ended.status != "achieved":
        kind = ended.waiting_for or ("stranded" if ended.status == "interrupted" else "failure")
        commands = [f"`{line}` {does}" for line, does in wording.next_commands(state)]
        key, status = digest(run, str(ended.at)), wording.verdict(state)
        message = _shown(workspace, state, without_advice(ended.message))
        found.append(Escalation(key, kind, name, message, run, status, commands))
    return found


def of_recovery(name: str, state: State) -> Escalation:
    said = "It is achieved again, after a run that failed."
    return Escalation(
        digest(state.run, "recovered"), "recovered", name, said, state.run, "recovered"
    )


def _fired(workspace: Workspace, state: State) -> Iterator[str]:
    """The `notify=` lines of a run and of the workflows that it called."""
    fired = state.variables.get("notify", "").strip()
    if fired and all(declared.name != "notify" for declared in state.playbook.inputs):
        yield _shown(workspace, state, fired)
    for part in state.parts():
        with suppress(UsageError):  # It was deleted.
            yield from _fired(workspace, History(workspace).load(part.run)) if part.run else ()


def _shown(workspace: Workspace, state: State, text: str) -> str:
    return "\n".join(phrases.excerpt(History(workspace).scrubber(state)(text), 15, 25, 2000))


def escalate(workspace: Workspace, topic: str, standing: Sequence[Escalation]) -> list[Escalation]:
    """Record what is new among all that now stands on a topic, and return it.

    What no longer stands is forgotten, so a problem that comes back is told again.
    """
    with memory.kept.updating(folder(workspace) / "told.json", _Told) as told:
        known = told.pop(topic, _Told()).ids
        new = [escalation for escalation in standing if escalation.id not in known]
        for escalation in new:
            _append(workspace, escalation)
        if standing:
            told[topic] = _Told([escalation.id for escalation in standing])
    return new


def _unsent(workspace: Workspace) -> Path:
    return folder(workspace) / "notify/unsent.json"


def _append(workspace: Workspace, escalation: Escalation) -> None:
    at = datetime.now().astimezone().isoformat(timespec="seconds")
    line = json.dumps({"format": FORMAT, "at": at, **asdict(escalation)}) + "\n"
    with (workspace.state / "escalations.jsonl").open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + line.encode())
    with memory.kept.updating(_unsent(workspace), _Unsent) as unsent:
        unsent[escalation.id] = _Unsent(escalation.text)
        for oldest in list(unsent)[:-MOST_UNSENT]:
            del unsent[oldest]


def deliver(workspace: Workspace, cwd: Path) -> str:
    """Pass all that is unsent to `notify`. Returns why some must wait for the next beat."""
    path, failures = _unsent(workspace), []
    with common.locked(folder(workspace) / "notify/sending.lock"):
        for key, item in memory.kept.load(path, _Unsent).items():
            try:
                if command := Runs.at(workspace, cwd).settings().notify:
                    _notify(command, item.text, cwd)
                sent = True
            except (MdosError, OSError) as error:
                sent = False
                failures.append(environment_scrubber()(str(error)))
            with memory.kept.updating(path, _Unsent) as unsent:
                if sent:
                    unsent.pop(key, None)
            if len(failures) == MOST_FAILURES:
                break
    return failures[0] if failures else ""


def _notify(command: str, text: str, cwd: Path) -> None:
    """It is the person's own command, so it runs unsandboxed, and with their keys."""
    env = dict(os.environ)
    with suppress(UsageError):
        env = config.load_keys() | env
    with TemporaryFile() as source, TemporaryFile() as sink:
        source.write(text.encode())
        source.seek(0)
        process = subprocess.Popen(
            ["bash", "-c", command],
            stdin=source,
            stdout=sink,
            stderr=sink,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        try:
            code = process.wait(NOTIFY_SECONDS)
        except subprocess.TimeoutExpired:
            raise MdosError(f"it was stopped after {NOTIFY_SECONDS:g} seconds") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if code:
            sink.seek(0)
            said = phrases.lines_of(sink.read(2000).decode(errors="replace"))
            raise MdosError("\n  ".join([f"it exited with {code}", *said[:5]]))
