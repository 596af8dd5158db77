"""An achieved run as `learn` needs it: how the project was, what was done, and what that left."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mdos.api import (
    OUTSIDE,
    Action,
    History,
    Outcome,
    Playbook,
    Run,
    State,
    Step,
    UsageError,
    common,
    fold,
    snapshots,
)
from mdos.api import events as ev
from mdos_plugins.hosts.threads import Thread

Files = dict[str, str | None]
"""Snapshot entries by path. None is a file that was removed."""


@dataclass(frozen=True)
class Done:
    """An action of the step with the index `step`."""

    step: int
    action: Action
    outcome: Outcome


@dataclass
class Recording:
    """The run up to its verdict. `playbook` has a person's steps, or the whole task as one step.

    `needs_model` says, by step, what happened there that no script could do again.
    """

    state: State
    playbook: Playbook
    start: snapshots.Manifest
    scrub: Callable[[str], str]
    first_variables: dict[str, str] = field(default_factory=dict)
    result: Files = field(default_factory=dict)
    actions: list[Done] = field(default_factory=list)
    needs_model: dict[int, str] = field(default_factory=dict)
    moved_by_model: set[str] = field(default_factory=set)  # git refs

    @property
    def is_prose(self) -> bool:
        return self.state.planned_by in ("default", "model")

    @property
    def open_steps(self) -> list[int]:
        """The steps that a model did."""
        if self.is_prose:
            return [0]
        return sorted(n for n in self.state.progress.model_steps if n < len(self.playbook.steps))

    @property
    def inputs(self) -> dict[str, str]:
        """The inputs' values. Other variables come from the scheduler, or from the run's steps."""
        declared = [i.name for i in self.playbook.inputs]
        names = declared or [name for name in self.first_variables if not name.isupper()]
        return {name: self.state.variables[name] for name in names if name in self.state.variables}

    def names(self, path: str) -> bool:
        """Whether the task spells out this path."""
        task = self.playbook
        return path in "\n".join([task.brief, *task.outputs, *(step.text for step in task.steps)])

    def relative(self, text: str) -> str:
        """`text` with the project's absolute path as `.`."""
        project = re.escape(self.state.started.project)
        return re.sub(rf"(?<![\w./-]){project}(?![\w.-])", ".", text)

    def safe(self, text: str) -> str:
        return self.scrub(self.relative(text))

    def has_secret(self, text: str) -> bool:
        return common.scrubber.MARKER in self.scrub(text)

    def left_by(self, step: int) -> Files:
        done = (one for one in self.actions if one.step == step)
        return {change.path: change.after for one in done for change in one.outcome.changes}


def read_recording(run: Run, source: str) -> Recording:
    history = History(run.workspace)
    run_id = history.find(run.project, source)
    events = history.events(run_id, exact=True)
    state = fold(events)
    if state.footprint.snapshot is None:
        raise UsageError(f"run {run_id} has no snapshot")
    start = snapshots.open_store(run.workspace).load(state.footprint.snapshot.manifest)
    scrub = history.scrubber(state)
    recording = Recording(state, state.playbook, start, lambda text: run.scrub(scrub(text)))
    if recording.is_prose:
        recording.playbook = replace(state.playbook, steps=(Step("Do the task"),))
    so_far, began = fold(events[:1]), 0.0
    for event in events[1:]:
        if isinstance(event, ev.Judged) and event.status == "achieved":
            break
        if isinstance(event, ev.ActionStarted):
            began = event.at
        _take_in(recording, event, so_far, began)
        so_far.apply(event)
    recording.result = {
        change.path: change.after
        for change in so_far.footprint.work.values()
        if change.before != change.after
        if snapshots.is_file(change.before) or snapshots.is_file(change.after)
    }
    return recording


def _take_in(recording: Recording, event: ev.Event, so_far: State, began: float) -> None:
    """`so_far` is the state before the event, and `began` when its latest action started."""
    step = 0 if recording.is_prose else so_far.cursor
    action = so_far.footprint.open_action
    match event:
        case ev.VarsSet() if not so_far.footprint.snapshot:
            recording.first_variables |= event.values
        case ev.Restarted():  # Only what reached the network was left standing.
            sent = so_far.progress.sent
            recording.actions = [done for done in recording.actions if done.action.key in sent]
        case ev.Drifted():  # What someone else changed meanwhile counts as how the project was.
            others = (c for c in event.changes if c.path not in so_far.footprint.work)
            recording.start = snapshots.applied(recording.start, others)
        case ev.Answered() | ev.Noted(kind="told") if so_far.this_try.handed_over:
            recording.needs_model[step] = "it follows what a person said during the run"
        case ev.Noted(reason="network") if so_far.this_try.handed_over:
            recording.needs_model[step] = "it used the network"
        case ev.RefsMoved() if so_far.this_try.handed_over:
            recording.moved_by_model.update(change.path for change in event.changes)
        case ev.ActionFinished(void=False) if action and action.is_work:
            recording.actions.append(Done(step, action, event.outcome))
            if action.actor == OUTSIDE and so_far.opened.thread:
                since = action.arguments.get("since", began)
                recording.actions += _hosts_own(step, so_far.opened.thread, since, event.at)


def _hosts_own(step: int, thread: str, since: float, until: float) -> list[Done]:
    """What a host's hooks recorded while it had the step. The journal has only the changes."""
    found = []
    for use in Thread(thread).uses():
        if since <= use.at < until:
            if use.kind == "shell":
                action = Action("", OUTSIDE, "shell", {"command": use.text})
            else:
                action = Action("", OUTSIDE, use.text, {"path": " ".join(use.paths)})
            found.append(Done(step, action, Outcome(int(use.ok is False), use.output)))
    return found
