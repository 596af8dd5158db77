"""Starting a run, and taking one up again. Both end in `loop.drive`."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from mdos.core import intake, loop, opening, persist, person
from mdos.core.agents.choose import agent_of
from mdos.core.journal import Playbook, State, fold, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.place import place_kind
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run
from mdos.core.team import Team
from mdos.guards.effects import undecided
from mdos.guards.verify import rules
from mdos.system.common import UsageError, program
from mdos.workspace.config import add_rule

News = Callable[[Run], Sequence[ev.Event]]
"""Gives what a run was waiting for, as events. It is called once the run is held."""


def start(task: Playbook, inputs: Mapping[str, str], options: Options, place: str = "") -> State:
    """Run a task until it ends or waits. Raises UsageError before anything is written.

    `place` names a kind of place to work in, other than the project itself.
    """
    team = opening.configure(options)
    undecided.require_none(options.workspace)
    first = intake.admit(runs.new_id(), task, inputs, team)
    return _start(first, team, place, None)


def follow(run_id: str, task: Playbook, options: Options) -> State:
    """Start a run that has the conversation of the run `run_id`, and works where that did."""
    from mdos.core import follow_up

    earlier = follow_up.earlier_run(options.workspace, run_id)
    options = options.at(runs.project_of(options.workspace, earlier))
    team = opening.configure(options, follow_up.last_team(earlier))
    undecided.require_none(options.workspace)
    first = intake.admit(runs.new_id(), follow_up.narrowed(task, earlier), {}, team, reusing=False)
    first += follow_up.link(options.workspace, earlier, team.name)
    return _start(first, team, "", earlier)


def _start(first: list[ev.Event], team: Team, place: str, earlier: State | None) -> State:
    options, started = team.options, fold(first).started
    intake.require_models(started.task, team)
    if name := place or (earlier.placed.kind if earlier and earlier.placed else ""):
        kind, asked = place_kind(name), bool(place)
        first += kind.choose(options.for_plugin(), started.run, started.task, earlier, asked=asked)
    if person.speaks(options):
        first.append(person.ONLY_PERSON.set(True))
    if not options.parent:
        # A plug-in may add to the first events, or take up an older run in this one's place.
        for state in plugins().call("start", team.named_in(options).for_plugin(), first):
            assert isinstance(state, State)
            return state
    return begin(first, team)


def begin(first: list[ev.Event], team: Team) -> State:
    """Write a new run's first events, and drive it."""
    with opening.new_run(first, team) as run:
        return _drive(run)


def resume(
    run_id: str, options: Options, news: News | None = None, work: loop.Work | None = None
) -> State:
    """Go on with a run. `work` stands in for the loop's own."""
    found = runs.load(options.workspace, run_id)
    opening.refuse_child(found, options)
    with opening.old_run(found, options) as run:
        state = run.state
        if state.withdrawn:
            what = "undone" if state.footprint.undone else "cancelled"
            raise UsageError(f"run {run_id} was {what}", fix="start a new run")
        events: list[ev.Event] = [ev.Allowed(options.may_change)] if options.may_change else []
        events += [*(news or _plain_resume)(run), *_retry_of_failure(state)]
        if state.status == "achieved":
            return state
        if person.ONLY_PERSON.get(state) and not person.speaks(options):
            events.insert(0, person.ONLY_PERSON.set(False))
        return _drive(run, events, work)


def answer(run_id: str, options: Options, text: str) -> State:
    def news(run: Run) -> list[ev.Event]:
        if not run.state.ended or run.state.ended.waiting_for != "answer":
            raise UsageError(f"run {run_id} is not waiting for an answer", fix="leave out --answer")
        return [ev.Answered(text.replace("\0", ""))]

    return resume(run_id, options, news)


def decide(
    run_id: str,
    options: Options,
    allowed: bool,
    *,
    always: bool = False,
    shown: ev.Ended | None = None,
) -> State:
    """Answer the approval on which a run waits, and go on.

    If the person was `shown` a wait some time ago, the answer is for that one alone.
    """
    found = runs.load(options.workspace, run_id)
    opening.refuse_child(found, options)
    request = found.request
    if request is None:
        fix = f"see where it stands with `{program()} status`"
        raise UsageError(f"run {run_id} is not waiting for approval", fix=fix)
    _require_same_wait(found, shown or found.ended)
    if always and allowed:
        if not request.rules and request.kind != "needs":
            fix = "approve it without --always"
            raise UsageError("no rule can stand for this request", fix=fix)
        for words in request.rules:
            add_rule(options.workspace, shlex.split(words), "allow", f"Approved in run {run_id}")
    events: list[ev.Event] = [ev.Decided(request, allowed)]
    # This comes before the settings are read, since they may be among the files.
    if request.kind == "protected" and (
        said := undecided.answer(options.workspace, request, keep=allowed)
    ):
        events.append(ev.Noted("rollback", said))

    def news(run: Run) -> list[ev.Event]:
        _require_same_wait(run.state, found.ended)
        return events

    return resume(run_id, options, news)


def _require_same_wait(state: State, wait: ev.Ended | None) -> None:
    if state.ended != wait:
        raise UsageError("the run now asks something else", fix=f"see `{program()} status`")


def _plain_resume(run: Run) -> list[ev.Event]:
    if run.team.is_outside:
        return agent_of(run).resumed(run)
    if run.state.is_held:  # Another agent takes the step over.
        return [ev.Retried(run.state.cursor, "", fresh=True)]
    return []


def _retry_of_failure(state: State) -> list[ev.Event]:
    """Where a run that failed starts again: at the step that failed, or at the verdict."""
    ended = state.ended
    if not ended or not (state.fell_short or ended.step_failed):
        return []
    index = state.cursor
    if state.fell_short and state.playbook.has_parts:
        index = 0  # It may have new parts by now.
    elif ended.status == "not-achieved" and index == len(state.playbook.steps):
        index = max(state.progress.model_steps, default=index)
    why = rules.feedback(rules.failures(state)) or ended.message
    return [ev.Retried(index, why if index in state.progress.model_steps else "", fresh=True)]


def _drive(run: Run, news: Sequence[ev.Event] = (), work: loop.Work | None = None) -> State:
    state, options = run.state, run.options
    if bool(run.team.worker) != bool(state.opened.worker) and state.this_try.handed_over:
        news = [*news, ev.Retried(state.cursor, state.this_try.feedback, fresh=True)]
    if not (options.parent or options.scheduled):
        runs.mark_latest(options.workspace, options.place.home, state.run)
    with runs.marked_as_working(run.workspace, state.run):
        run.emit(_opened(run), *news, *persist.where_kept(run))
        ended = loop.drive(run, work)
        try:
            # Work that the loop did not lead teaches memory nothing.
            persist.end(run, ended, teaches=not (work or state.only_judges))
        except OSError as error:  # On a full disk, the caller still learns how it ended.
            message = f"The run could not be saved: {error}. `{program()} resume` goes on."
            run.state.ended = ev.Ended("error", message)
            with suppress(OSError):
                run.emit(run.state.ended)
    return run.state


def _opened(run: Run) -> ev.Opened:
    return replace(
        run.state.opened,
        model=run.team.model,
        base_url=run.team.base_url,
        worker=run.team.worker,
        sandbox=run.sandbox.name,
        budget_usd=run.options.budget_usd,
        pid=os.getpid() if run.options.owns_signals else 0,
        thread=plugins().caller() or run.state.opened.thread,
        test=run.settings.test,
        effort=run.settings.effort,
    )
