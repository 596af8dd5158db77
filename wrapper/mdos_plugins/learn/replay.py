"""`replay`: a recorded run's actions, done again in a scratch copy with no model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from mdos.api import (
    Action,
    Change,
    Cli,
    History,
    Outcome,
    Run,
    Runs,
    UsageError,
    command,
    count,
    fold,
    one_line,
    options,
    phrases,
    snapshots,
    tools,
    without_timings,
)
from mdos.api import events as ev


@dataclass(frozen=True)
class Difference:
    """`number` counts the run's actions from 1. `kind` is `exit`, `files` or `output`."""

    number: int
    action: str
    kind: str
    detail: str


@dataclass
class Replayed:
    """`copied` are the actions that were not run again: their recorded changes were applied."""

    actions: int = 0
    copied: list[str] = field(default_factory=list)
    difference: Difference | None = None


def replay(run_id: str, runs: Runs) -> Replayed:
    """Nothing outside the copy is touched: there is no network, and no `writable` path."""
    workspace = runs.workspace
    events = History(workspace).events(run_id, exact=True)
    state = fold(events)
    if state.footprint.snapshot is None:
        raise UsageError(f"run {run_id} stopped before it had a snapshot")
    manifest = snapshots.open_store(workspace).load(state.footprint.snapshot.manifest)
    there = runs.using(History(workspace).project(state))
    with there.scratch("a replay", manifest, events[:1]) as run:
        return _replay(run, events[1:], state.started.project)


def _replay(run: Run, events: Sequence[ev.Event], original: str) -> Replayed:
    result = Replayed()
    for action, finish in _actions(run, events):
        result.actions += 1
        here = str(run.project)
        moved = {
            k: v.replace(original, here) if isinstance(v, str) else v
            for k, v in action.arguments.items()
        }
        again = replace(action, key=f"replay{result.actions}", arguments=moved)
        if not _is_repeatable(run, again, finish):
            _apply(run, finish.outcome.changes)
            result.copied += [action.label] if finish.outcome.exit is not None else []
        elif found := _compare(run, finish.outcome, run.perform(again), original):
            result.difference = Difference(result.actions, action.label, *found)
            break
    return result


def _actions(run: Run, events: Sequence[ev.Event]) -> Iterator[tuple[Action, ev.ActionFinished]]:
    """The recorded actions, each once the copy has what was set or changed before it."""
    action = None
    for event in events:
        if isinstance(event, ev.ActionStarted):
            action = event.action
        elif isinstance(event, ev.ActionFinished) and action:
            yield action, event
            action = None
        elif isinstance(event, ev.Drifted):
            _apply(run, event.changes)
        elif isinstance(event, ev.Planned | ev.VarsSet) and (action is None or action.needs):
            run.emit(event)  # a block that runs again sets its own variables


def _is_repeatable(run: Run, action: Action, finish: ev.ActionFinished) -> bool:
    """Only what ran to its end, stood, and reached nothing beyond the project."""
    outcome = finish.outcome
    if outcome.exit is None or outcome.rolled_back or finish.void or action.needs:
        return False
    if action.tool != "shell":
        path = run.project / action.arguments.get("path", "")
        inside = path.resolve().is_relative_to(run.project)
        return inside and (
            action.tool in ("write", "edit") or (action.tool == "read" and path.exists())
        )
    grants = run.preview(action).grants
    return not (grants.network or grants.write or grants.read)


def _apply(run: Run, changes: Sequence[Change]) -> None:
    if changes:
        run.files.restore(run.files.towards({c.path: c.after for c in changes}))


def _compare(run: Run, then: Outcome, now: Outcome, original: str) -> tuple[str, str] | None:
    if then.exit != now.exit:
        return "exit", f"It exited {then.exit}, and now {now.exit}.\n{now.blocked or now.output}"
    manifest = run.files.tracker.manifest
    recorded = {change.path: change.before for change in now.changes}
    recorded |= {change.path: change.after for change in then.changes}
    unlike = [
        Change(path, entry, manifest.get(path))
        for path, entry in recorded.items()
        if entry != manifest.get(path) and not snapshots.in_git(path)
        if snapshots.is_file(entry) or snapshots.is_file(manifest.get(path))
    ]
    if unlike:
        return "files", snapshots.diff(run.files.store, unlike, 2000)
    before, after = then.output, now.output.replace(str(run.project), original)
    whole = len(before) <= tools.JOURNAL_CHARACTERS
    if whole and without_timings(before) != without_timings(after):
        return "output", snapshots.text_diff("output", before, after)[:2000]
    return None


@command("replay")
@options.run_argument
def replay_run(cli: Cli, run: str | None) -> int:
    """Do RUN's actions again in a scratch copy, with no model. Exits 1 at the first difference."""
    run_id = cli.find_run(run)
    result = replay(run_id, cli.runs())
    if found := result.difference:
        lines = [f"Action {found.number} differs in its {found.kind}: {one_line(found.action)}"]
        lines += phrases.lines_of(found.detail)
    else:
        lines = [f"No difference in {count(result.actions, 'action')}."]
    lines += [f"Taken from the record, not run: {one_line(label)}" for label in result.copied]
    message = "\n".join(lines)
    data = {"format": 1, "run": run_id, "same": not found, "message": message, "model_calls": 0}
    cli.show(data | asdict(result), message)
    return 1 if found else 0
