"""Opening a run: its settings and team, a hold on its place, and its journal."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from mdos.core import intake
from mdos.core.adopt import Adopter
from mdos.core.journal import OUTSIDE, Journal, Playbook, SavedJournal, State, fold, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.persist import Views
from mdos.core.place import place_kind
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run, assemble
from mdos.core.team import Team, choose_team
from mdos.guards.effects import undecided
from mdos.system.common import MdosError, UsageError, inside_worker, is_locked, locked, program
from mdos.system.tools import in_place
from mdos.workspace.config import load_keys, load_settings
from mdos.workspace.skills import with_project


def configure(options: Options, last: ev.Opened | None = None, state: State | None = None) -> Team:
    """The team with its settings. `last` is how the run was last driven, if it has been."""
    for name, key in load_keys().items():
        os.environ.setdefault(name, key)
    if seal := options.seal:  # Even the journal, which names a base URL, is not trusted.
        return Team(options, seal.settings, OUTSIDE, seal.settings.base_url)
    last = last or ev.Opened()
    with ExitStack() as stack:
        workspace = options.workspace
        if state and state.only_judges:
            adopter: Adopter = plugins().require("adopter", state.started.adopter).load()
            workspace = stack.enter_context(adopter.rules(options.for_plugin(), state))
        effort = options.effort or last.effort
        settings = load_settings(
            workspace, model=options.model, base_url=options.base_url, effort=effort
        )
    place = options.place  # A copy and a worktree have the skills of the person's project.
    settings = with_project(settings, place.copy.original if place.copy else place.home)
    return choose_team(options, settings, last)


@contextmanager
def new_run(first: list[ev.Event], team: Team) -> Iterator[Run]:
    state = fold(first)
    with at_work(team.options, state) as options:
        first = [replace(state.started, project=str(options.project)), *first[1:]]
        with _saved(options, team, state.run, first) as run:
            yield run


@contextmanager
def old_run(state: State, options: Options) -> Iterator[Run]:
    """An existing run, held and assembled in its own project, with nothing yet recorded."""
    if is_locked(options.workspace.logs / state.run):
        fix = f"wait, or `{program()} cancel` it"
        raise UsageError(f"run {state.run} is still working", fix=fix)
    options = options.at(runs.project_of(options.workspace, state))
    if not options.project.is_dir():  # as a finished child's copy is not
        refuse_child(state, options)
    team = configure(options, state.opened, state)
    if options.model or options.base_url or (options.worker and team.worker):
        team.require()
    with at_work(options, state) as there, _saved(there, team, state.run) as run:
        if not options.seal:
            in_place.roll_back(run.project)
        yield run


@contextmanager
def unsaved_run(task: Playbook, team: Team, name: str = "") -> Iterator[Run]:
    """A run whose journal is only in memory. It is metered, but leaves no record."""
    options = team.options
    undecided.require_none(options.workspace)
    first = intake.admit(name or runs.new_id(), task, {}, team)
    journal = Journal([*first, ev.Opened(team.model, budget_usd=options.budget_usd)])
    with closing(team), assemble(options, team, journal) as run:
        yield run


@contextmanager
def at_work(options: Options, state: State) -> Iterator[Options]:
    """Hold the run's place, and give the options for working there."""
    with ExitStack() as stack:
        if state.placed:
            kind = place_kind(state.placed.kind)
            place = stack.enter_context(kind.enter(options.for_plugin(), state))
            options = replace(options, place=place)
        stack.enter_context(holding(options))
        yield options


@contextmanager
def holding(options: Options) -> Iterator[None]:
    """One run at a time works in a project. A child works under its parent's hold."""
    if not options.project.is_dir():
        raise UsageError(f"the run's project {options.project} is gone", fix="move it back")
    with ExitStack() as stack:
        if not options.parent:
            stack.enter_context(locked(options.project, lambda: _wait_for_project(options)))
        yield


def refuse_child(state: State, options: Options) -> None:
    """Only its parent drives a child."""
    if (parent := state.started.parent) and not options.parent:
        raise UsageError(f"run {state.run} is part of another run", fix=f"use {parent} instead")


def _wait_for_project(options: Options) -> None:
    if inside_worker():
        problem = f"this was started by the run that is working in {options.project}"
        raise UsageError(problem, fix="do the step with your own tools, and exit")
    options.watcher.say(f"Another run is working in {options.project}. Waiting for it to finish.")


@contextmanager
def _saved(
    options: Options, team: Team, run_id: str, first: Sequence[ev.Event] = ()
) -> Iterator[Run]:
    workspace, listeners = options.workspace, list(options.watcher.listeners)
    if not os.access(workspace.logs if workspace.logs.is_dir() else workspace.root, os.W_OK):
        raise MdosError(
            f"the workspace {workspace.root} is read-only here, so no run can be recorded. "
            f"From an agent's sandbox, run this outside it, or start the agent in {options.project}"
        )
    if on_use := options.place.on_use:
        listeners.insert(0, lambda *_: on_use())
    with ExitStack() as stack:
        stack.enter_context(closing(team))
        journal = stack.enter_context(closing(SavedJournal(workspace, run_id, first)))
        for folder in (workspace.state, workspace.logs, workspace.days):
            folder.mkdir(exist_ok=True)  # before the sandbox, which holds only what exists
        run = stack.enter_context(assemble(options, team, journal))
        (workspace.logs / run_id).mkdir(exist_ok=True)
        stack.enter_context(locked(workspace.logs / run_id))
        journal.listeners += [Views(workspace, journal), *listeners]
        for event in journal.events if first else ():
            for listener in listeners:
                listener(event, journal.state)
        yield run
        if run.state.placed:
            place_kind(run.state.placed.kind).leave(run.for_plugin())
