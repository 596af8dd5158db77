"""One beat: check health, resume stranded runs, and run the workflows that are due."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from mdos.api import (
    Extra,
    History,
    MdosError,
    Playbook,
    Runs,
    State,
    UsageError,
    Workspace,
    common,
    config,
    memory,
    playbooks,
)
from mdos.api import events as ev
from mdos_plugins.heartbeat import escalations, stranded
from mdos_plugins.heartbeat.escalations import Escalation
from mdos_plugins.heartbeat.schedule import EVERY, Cron, Interval, line_of, read_schedule
from mdos_plugins.heartbeat.timers import MINUTES

LEAST_FREE_MB = 100


@dataclass(frozen=True)
class _Last:
    """A workflow's last scheduled run, the beat that began it, and when the last success began.

    It is `failing` from a run that failed until one is achieved. It has had the cron expression
    `cron` from the time `since`, so no earlier slot was missed.
    """

    run: str = ""
    beat: float = 0.0
    success: float = 0.0
    failing: bool = False
    cron: str | None = None
    since: float = 0.0

    @property
    def counts_from(self) -> float:
        return max(self.beat, self.since)


@dataclass(frozen=True)
class Outlook:
    """A schedule as a beat would find it. `next` is None if it is due, or its last run holds it."""

    workflow: str
    every: str
    last: State | None
    due: bool
    next: datetime | None


class _Busy(Exception):
    """Another beat holds the lock, and so will do the work."""


def home(workspace: Workspace) -> Path:
    """The folder that a workspace serves. Under cron the current folder means nothing."""
    return workspace.root.parent if workspace.root.name == ".mdos" else workspace.root


@dataclass
class Beat:
    """`problems` last until a person mends them. `undelivered` is why `notify` failed."""

    runs: Runs
    now: float = field(default_factory=time.time)
    ran: list[State] = field(default_factory=list)
    resumed: list[State] = field(default_factory=list)
    escalated: list[Escalation] = field(default_factory=list)
    problems: list[Escalation] = field(default_factory=list)
    undelivered: str = ""

    def __post_init__(self) -> None:
        self.runs = self.runs.using(scheduled=True)

    @property
    def workspace(self) -> Workspace:
        return self.runs.workspace

    def beat(self) -> None:
        common.announce(self.workspace)
        with self._watching("workspace", "check"):
            _check_workspace(self.workspace)
        if not self.problems:
            scheduled = self._scheduled()
            self._resume_stranded({workflow.name for workflow, _ in scheduled})
            for workflow, schedule in scheduled:
                lock = escalations.folder(self.workspace) / f"{workflow.name}.lock"
                with suppress(_Busy), common.locked(lock, _busy), self._watching(workflow.name):
                    self._tend(workflow, schedule)
        self._deliver()

    def foresee(self) -> list[Outlook]:
        """What a beat would do. Nothing is run, written or sent; `problems` has what is wrong."""
        found, lasts = [], memory.kept.load(self._lasts, _Last)
        for path in playbooks.workflow_paths(self.workspace):
            try:
                workflow = playbooks.load_playbook(path)
                if not (schedule := read_schedule(workflow)):
                    continue
                self._project(workflow)
            except UsageError as error:
                self.problems.append(escalations.of_problem(path.stem, error))
                continue
            last = self._under(schedule, lasts.get(workflow.name, _Last()))
            state = self._run_of(last)
            held = state is not None and (self._is_under_way(state) or _waits(state))
            due = not held and self._is_due(schedule, last)
            then = None if held or due else schedule.after(last.counts_from)
            found.append(Outlook(workflow.name, str(EVERY.get(workflow)), state, due, then))
        return found

    def _run_of(self, last: _Last) -> State | None:
        with suppress(UsageError):  # the run was deleted, or there is none
            return History(self.workspace).load(last.run) if last.run else None
        return None

    def _is_under_way(self, state: State) -> bool:
        return state.status == "running" or (self.workspace.working / state.run).exists()

    def _under(self, schedule: Interval | Cron, last: _Last) -> _Last:
        """The record, counting afresh if the cron expression is new or the clock went back."""
        if last.counts_from > max(self.now, time.time()) + 3600:
            last = replace(last, beat=0.0, cron="")
        if isinstance(schedule, Interval):
            return replace(last, cron="", since=0.0)
        if last.cron == schedule.expression or (last.cron is None and last.run):
            return replace(last, cron=schedule.expression)
        # It was written after the beat before this one, and a slot since then is not to be lost.
        return replace(last, cron=schedule.expression, since=self.now - MINUTES * 60)

    def _is_due(self, schedule: Interval | Cron, last: _Last) -> bool:
        return not last.counts_from or schedule.is_due(last.counts_from, self.now)

    @contextmanager
    def _watching(self, playbook: str, topic: str = "start") -> Iterator[None]:
        """Turn an error into an escalation, so that it stops nothing else."""
        found = []
        try:
            yield
        except (MdosError, OSError) as error:
            found = [escalations.of_problem(playbook, error)]
        self.problems += found
        self._escalate(f"{topic} {playbook}", found)

    def _escalate(self, topic: str, standing: list[Escalation]) -> None:
        new = escalations.escalate(self.workspace, topic, standing)
        self.escalated += new
        if new and not self.undelivered:  # at once, for the next workflow may take long
            self._deliver()

    def _deliver(self) -> None:
        self.undelivered = self.undelivered or escalations.deliver(
            self.workspace, home(self.workspace)
        )

    def _scheduled(self) -> list[tuple[Playbook, Interval | Cron]]:
        found = []
        for path in playbooks.workflow_paths(self.workspace):
            with self._watching(path.stem, "read"):
                workflow = playbooks.load_playbook(path)
                if path.stem == "budget":
                    self.runs.check_caps()
                if schedule := read_schedule(workflow):
                    found.append((workflow, schedule))
        return found

    def _resume_stranded(self, scheduled: set[str]) -> None:
        lasts = memory.kept.load(self._lasts, _Last)
        tended = {last.run for name, last in lasts.items() if name in scheduled}
        for marker in sorted(self.workspace.working.glob("[0-9]*")):
            with suppress(_Busy), common.locked(marker, _busy):
                state, resumed = stranded.recover(marker, self.runs)
                if state and resumed:
                    self.resumed.append(_unless_interrupted(state))
                if state and state.run not in tended:
                    self._escalate("stranded", escalations.of_run(self.workspace, state))

    @property
    def _lasts(self) -> Path:
        return escalations.folder(self.workspace) / "workflows.json"

    def _save(self, name: str, last: _Last) -> None:
        with memory.kept.updating(self._lasts, _Last) as lasts:
            lasts[name] = last

    def _tend(self, workflow: Playbook, schedule: Interval | Cron) -> None:
        """Look at the workflow's last run, which a person may have taken further, then go on."""
        name = workflow.name
        stored = memory.kept.load(self._lasts, _Last).get(name, _Last())
        last = self._under(schedule, stored)
        if last != stored:
            self._save(name, last)
        if state := self._run_of(last):
            if self._is_under_way(state):
                return
            last = self._settle(name, last, state)
            if _waits(state):
                return
        if not self._is_due(schedule, last):
            return

        def note_start(event: ev.Event, state: State) -> None:
            if isinstance(event, ev.Started | ev.Opened):  # A mission may go on in an old run.
                self._save(name, replace(last, run=state.run, beat=self.now))

        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(last.success))
        runs = self.runs.using(self._project(workflow), variables={"MDOS_LAST_SUCCESS": since})
        task = playbooks.load_task(os.path.abspath(workflow.path), self.workspace)
        state = _unless_interrupted(runs.watched(note_start).start(*task))
        self.ran.append(state)
        self._settle(name, replace(last, run=state.run, beat=self.now), state)

    def _settle(self, name: str, last: _Last, state: State) -> _Last:
        if state.status == "achieved" and not state.footprint.undone:
            if last.failing:
                self._escalate(f"recovery {name}", [escalations.of_recovery(name, state)])
            last = replace(last, success=state.started.at, failing=False)
            self._save(name, last)
        standing = escalations.of_run(self.workspace, state)
        if not last.failing and any(found.kind == "failure" for found in standing):
            last = replace(last, failing=True)
            self._save(name, last)
        self._escalate(f"run {name}", standing)
        return last

    def _project(self, workflow: Playbook) -> Path:
        if not (given := Extra("project", str).get(workflow)):
            return self.runs.project
        project = home(self.workspace) / os.path.expanduser(given)
        if not os.path.isdir(project):
            raise UsageError(
                f"the project {project} is not a folder",
                path=workflow.path,
                line=line_of(workflow, "project"),
                fix="correct `project`",
            )
        return project.resolve()


def _check_workspace(workspace: Workspace) -> None:
    """What every run needs. `doctor` looks further, but is too slow for every beat."""
    config.load_keys()
    config.load_settings(workspace)
    playbooks.load_verify(workspace)
    for place in (workspace.root, workspace.vault):
        if place.exists() and shutil.disk_usage(place).free < LEAST_FREE_MB << 20:
            raise UsageError(f"under {LEAST_FREE_MB} MB is free", path=place, fix="make room")


def _waits(state: State) -> bool:
    return state.status == "waiting" and not state.footprint.undone


def _unless_interrupted(state: State) -> State:
    """The signal was meant for the whole beat. The next one sees whether it was `cancel`."""
    if state.status == "interrupted":
        raise KeyboardInterrupt
    return state


def _busy() -> None:
    raise _Busy
