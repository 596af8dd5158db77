"""`tell`: a person's message to a run, which its model gets before its next action."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from mdos.core import person
from mdos.core.journal import Store, runs, spare_path
from mdos.core.journal import events as ev
from mdos.system.common import UsageError, Workspace, write_atomic
from mdos.system.prompts import render

if TYPE_CHECKING:
    from mdos.core.run import Run

TOLD = Store("told", str, per_attempt=True)


def _folder(workspace: Workspace, run_id: str) -> Path:
    """In the vault, so that no command can speak as the person."""
    return spare_path(workspace.vault, workspace, run_id).with_suffix(".inbox")


def tell(workspace: Workspace, run_id: str, text: str) -> None:
    state = runs.load(workspace, run_id)
    if state.has_verdict:
        raise UsageError(f"run {run_id} has ended, {state.status}", fix="start a new run")
    if not text.strip():
        raise UsageError("the message is empty")
    if person.is_relayed():
        write_atomic(_folder(workspace, run_id) / "relayed", "")
    write_atomic(_folder(workspace, run_id) / f"{time.time_ns()}", text)


def was_relayed(run: "Run") -> bool:
    """Whether a program, and not only a person, has sent the run a message."""
    return (_folder(run.workspace, run.state.run) / "relayed").exists()


def unread(run: "Run") -> list[Path]:
    folder = _folder(run.workspace, run.state.run)
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [folder / n for n in names if n.isdecimal() and TOLD.at(n).get(run.state) is None]


def deliver(run: "Run") -> list[str]:
    """Mark the unread messages as told, and return them. A model gets them in its conversation."""
    texts = []
    for path in unread(run):
        texts.append(text := path.read_text(errors="replace"))
        heard = [run.said(render("work/told", text=text))] if run.team.converses else []
        run.emit(*_told(path, text), *heard)
    return texts


def forward(run: "Run", child: str) -> None:
    """What a person tells a parent is for whichever agent is at work."""
    for path in unread(run):
        text = path.read_text(errors="replace")
        tell(run.workspace, child, text)
        run.emit(*_told(path, text))


def _told(path: Path, text: str) -> list[ev.Event]:
    return [TOLD.at(path.name).set(text), ev.Noted("told", text)]
