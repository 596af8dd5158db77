"""Chat's work, each piece in a process of its own, so that it can be stopped like any run.

The order goes as JSON on standard input, so nothing that was typed is ever an argument.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

from mdos.api import (
    History,
    Playbook,
    Run,
    Runs,
    State,
    UsageError,
    Waiting,
    Workspace,
    digest,
    playbooks,
)
from mdos.api import events as ev

Order = Mapping[str, Any]


class Job:
    """The child that does an order. It writes to files, so a slow chat never holds it up."""

    def __init__(self, order: Order, flags: Sequence[str], env: Mapping[str, str]) -> None:
        self.order, self.stopped = order, False
        self._out, self._err = TemporaryFile(), TemporaryFile()  # noqa: SIM115
        with TemporaryFile() as source:
            source.write(json.dumps(order).encode())
            source.seek(0)
            self.process = subprocess.Popen(
                [sys.executable, "-EPm", "mdos", "chat", "--order", "--json", *flags],
                stdin=source,
                stdout=self._out,
                stderr=self._err,
                env=env,
                start_new_session=True,
            )

    def ended_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    @property
    def said(self) -> dict[str, Any]:
        """What the child has reported so far: its `run`, and any `message` for the person."""
        lines = _read(self._out).split("\n")[:-1]
        objects = (json.loads(line) for line in lines if line.startswith('{"'))
        return {key: value for found in objects for key, value in found.items()}

    @property
    def progress(self) -> str:
        return _read(self._err)

    def close(self) -> None:
        self._out.close()
        self._err.close()


def _read(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def stamp(state: State) -> str:
    """Names one wait of one run. The same request, asked again later, has another stamp."""
    return digest(state.run, repr(state.ended))


def obey(order: Order, runs: Runs) -> dict[str, Any]:
    """In the child: do the order, and return the last of what `Job.said` holds."""

    def announce(event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Started):
            print(json.dumps({"run": event.run}), flush=True)

    match order["do"]:
        case "ask":
            try:
                return {"message": runs.ask(order["text"])[0] or "(no answer)"}
            except Waiting as cap:
                return {"message": str(cap)}
        case "run":
            task = _task(order["text"], runs.workspace)
            state = runs.watched(announce).start(*task)
        case "stop":
            state = runs.cancel(order["run"])
        case "resume":
            state = runs.using(budget_usd=order["budget"]).resume(order["run"])
        case "answer":
            state = runs.resume(order["run"], partial(_answer, order))
        case _:
            state = _decide(order, runs)
    return {"run": state.run}


def _task(text: str, workspace: Workspace) -> tuple[Playbook, dict[str, str]]:
    """A workflow's name with any name=value inputs, or else the task's own text. Never a path."""
    with suppress(ValueError):
        name, *pairs = shlex.split(text)
        named = playbooks.workflow_named(workspace, name)
        if named and all("=" in pair for pair in pairs):
            playbook, values = playbooks.load_task(str(named), workspace)
            return playbook, values | {k: v for k, _, v in (p.partition("=") for p in pairs)}
    return playbooks.load_task("-", workspace, stdin=lambda: text.encode(errors="replace"))


def _decide(order: Order, runs: Runs) -> State:
    state = History(runs.workspace).load(order["run"])
    _require_shown(order, state, "approval")
    return runs.decide(state.run, order["do"] == "approve", shown=state.ended)


def _answer(order: Order, run: Run) -> list[ev.Event]:
    """It is checked once the run is held, so that nothing can come between."""
    _require_shown(order, run.state, "answer")
    return [ev.Answered(order["text"].replace("\0", ""))]


def _require_shown(order: Order, state: State, waiting_for: str) -> None:
    if not state.ended or state.ended.waiting_for != waiting_for or stamp(state) != order["stamp"]:
        raise UsageError("the run no longer asks that", fix="send !status to see where it is")
