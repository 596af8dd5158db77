"""Work that is done outside mdos, and that a run takes as its own so as to judge and undo it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from mdos.core import intake
from mdos.core.journal import OUTSIDE, Action, Change, Manifest, Outcome, Playbook, State, Step
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.run import Run
from mdos.guards.effects import Seen
from mdos.system.common import Workspace
from mdos.system.snapshots import applied, backwards

if TYPE_CHECKING:
    from mdos.core.plugins.run import PluginRun
    from mdos.core.plugins.runs import Runs


@dataclass(frozen=True)
class Baseline:
    """The project when the work began: its snapshot by digest, its git refs, and the time."""

    snapshot: str
    refs: dict[str, str]
    at: float


class Adopter(Protocol):
    """A plug-in's way to find work that was there before its run, such as a branch's."""

    def rules(self, runs: "Runs", state: State) -> AbstractContextManager[Workspace]:
        """The workspace whose TOOLS.md applies, since the work may have changed the real one."""

    def take_work(self, run: "PluginRun") -> Manifest:
        """Call `run.adopt` with what has not been taken yet. Returns the files before the work."""


def held_since(
    run_id: str, task: Playbook, verify: Playbook, options: Options, baseline: Baseline, thread: str
) -> list[ev.Event]:
    """The first events of a run whose one step an agent has held since `baseline`."""
    action = Action(OUTSIDE, OUTSIDE, OUTSIDE, {"refs": baseline.refs, "since": baseline.at})
    return [
        replace(intake.started(run_id, task, verify, options), kind="code edit", risk="medium"),
        intake.first_plan(task),
        ev.Opened(OUTSIDE, thread=thread),
        ev.Snapshotted(baseline.snapshot),
        ev.StepStarted(0),
        ev.HandedOver(),
        ev.ActionStarted(action),
    ]


def to_judge(
    run_id: str, task: Playbook, verify: Playbook, options: Options, adopter: str, title: str
) -> list[ev.Event]:
    """The first events of a run that has the task's checks, and as its one step the work found."""
    started = intake.started(run_id, task, verify, options)
    plan = replace(task, steps=(Step(title),), after=(), on_failure=(), always=())
    return [
        replace(started, kind="code edit", risk="low", adopter=adopter),
        ev.Planned(plan, "person"),
    ]


def hold(run: Run) -> ev.ActionStarted:
    """The action that stays open while someone outside has the project.

    Whatever changes until the run is next taken up is then found as that action's.
    """
    key = f"{OUTSIDE}{len(run.journal.events)}"
    return ev.ActionStarted(Action(key, OUTSIDE, OUTSIDE, {"refs": run.project.refs}))


def adopt_recorded(
    run: Run, changes: Sequence[Change], uncertain: tuple[str, ...], moved: Sequence[Change]
) -> None:
    """Record a host's work as its hooks saw it. Whatever else has changed is someone else's.

    `changes` are in order, and `moved` are the git refs that moved with them.
    """
    if run.state.footprint.open_action and not run.state.is_held:
        run.gate.recover()
    run.project.look()
    refs = run.project.refs
    seen = Seen(list(changes), uncertain=uncertain, refs=(applied(refs, backwards(moved)), refs))
    if not run.state.is_held:
        run.emit(hold(run))
    action = run.state.footprint.open_action
    assert action
    run.gate.accounting.accept_outside(action, seen)
    run.gate.recover()


def adopt(
    run: Run, changes: Sequence[Change], *, summary: str | None, before: Manifest | None
) -> None:
    """Record changes that were found as the work of the run's one step, and finish that step.

    With the files from `before`, the work is a person's: no check may delete it as the run's own.
    """
    state, events = run.state, list[ev.Event]()
    if before is not None and state.footprint.snapshot is None:
        events.append(ev.Snapshotted(run.project.store.save(before)))
    if state.cursor == 0 and not state.this_try.handed_over:
        events += [ev.StepStarted(0), ev.HandedOver()]
    if changes:
        action = Action(f"{OUTSIDE}{len(run.journal.events)}", OUTSIDE, OUTSIDE)
        events += [ev.ActionStarted(action), ev.ActionFinished(Outcome(0, changes=tuple(changes)))]
    if changes and before is not None:
        events.append(ev.Drifted(tuple(changes)))
    if state.cursor == 0:
        if summary is not None:
            events.append(ev.Claimed(run.journal.scrub(summary)))
        events.append(ev.StepFinished(0))
    if events:
        run.emit(*events)
