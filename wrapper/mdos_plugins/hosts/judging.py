"""What a hook does with runs: it makes one of a turn and judges it, or reviews a host's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from mdos.api import (
    OUTSIDE,
    UNPROVEN,
    Baseline,
    History,
    MdosError,
    Playbook,
    Reason,
    Run,
    Runs,
    Seal,
    State,
    UsageError,
    Waiting,
    Workspace,
    as_data,
    count,
    one_line,
    playbooks,
    program,
    render,
    sandbox,
    snapshots,
    wording,
)
from mdos.api import events as ev
from mdos_plugins.hosts import accepted, call, scanning, turns
from mdos_plugins.hosts.agent import GUARDS, UNKNOWN
from mdos_plugins.hosts.threads import Thread, Turn
from mdos_plugins.hosts.turns import TURN, Work

TIMES = 3
"""How often a host is sent back in one turn."""
_SHARED = "Another session's command ran at the same time, so some changes may be its own."


def judge(turn: Turn, work: Work, said: str, *, may_go_back: bool) -> State:
    """Add the work to the turn's run, which is made unless there is one, and judge that."""
    if sandbox.choose("auto") == "none":
        return untested(turn, work, "No sandbox works here, and a hook runs nothing without one")
    if accepted.is_awaited(Workspace(Path(turn.workspace))):
        return untested(turn, work, "You have not accepted this project's TOOLS.md")
    decide = partial(_judge, worked=bool(work), may_go_back=may_go_back)
    state = _work_on(turn, work, said, decide)
    if state.status != "interrupted":
        return state
    turn = Thread(turn.thread).turn_in(Path(turn.project)) or turn
    cause = f"The turn had no verdict within a hook's {call.SECONDS} seconds"
    return untested(turn, turns.work_of(turn, None), cause)


def untested(turn: Turn, work: Work, cause: str) -> State:
    """Keep a turn's changes for `undo`, and run nothing."""

    def leave(run: Run) -> ev.Judged:
        advice = f"To have it tested, run `{program()} resume {run.state.run}`."
        message = f"{cause}, so its changes were not tested. {advice}"
        run.emit(judged := ev.Judged("unverified", message, (Reason("turn-cut"),)))
        return judged

    return _work_on(turn, work, "", leave)


def review(workspace: Workspace, project: Path, run_id: str) -> State:
    """Go on with a run that waits for its reviewer, as far as a hook may."""
    return _sealed(workspace, project, run_id).resume(run_id, _require_sandbox)


def _require_sandbox(run: Run) -> list[ev.Event]:
    if not run.sandbox.confines:
        raise MdosError("no sandbox works here, and a hook runs nothing without one")
    return []


def is_sent_back(state: State) -> bool:
    return state.result().waiting_for == "host" and state.cursor == 0


def what_broke(state: State) -> str:
    """For the host, if the turn fails a check."""
    failed = History.failures(state)
    return render("hooks/broke", feedback=failed) if failed else ""


def account(state: State) -> str:
    """A turn's run in a line or two, for the person."""
    changed, project = count(len(state.changed().paths), "file"), Path(state.started.project)
    ending = f"{wording.verdict(state)}: {one_line(state.result().message, 500)}"
    undo = f"`{program()} undo {state.run}` takes it back."
    if (project / ".git").is_file():  # The person's terminal may be in another worktree.
        undo = f"In {project}, {undo}"
    return f"the turn changed {changed}, and is {ending} {undo}"


def _sealed(workspace: Workspace, project: Path, run_id: str) -> Runs:
    """A host can write its run's journal and TOOLS.md, and a hook runs outside its sandbox."""
    seal = Seal(accepted.sealed(workspace), render("host/go-on", program=program(), run=run_id))
    return Runs.at(workspace, project, model=OUTSIDE, owns_signals=True, seal=seal)


def _work_on(turn: Turn, work: Work, said: str, decide: Callable[[Run], ev.Judged]) -> State:
    workspace, project = Workspace(Path(turn.workspace)), Path(turn.project)
    if not turn.run:
        turn = replace(turn, run=_new_run(Runs.at(workspace, project), turn, work))
        Thread(turn.thread).keep(turn)

    def take_and_decide(run: Run) -> ev.Judged:
        run.adopt_recorded(work.changes, work.uncertain, work.moved)
        Thread(turn.thread).keep(replace(turn, taken=work.until))
        run.adopt([], summary=said)
        if work.shared:
            run.note(_SHARED, "warning")
        return decide(run)

    return _sealed(workspace, project, turn.run).resume(turn.run, lambda _: [], take_and_decide)


def _new_run(runs: Runs, turn: Turn, work: Work) -> str:
    """A run whose one step the host has held since the prompt."""
    prompt = turn.prompt.replace("\0", "").strip() or f"A turn of {turn.host}'s"
    task = Playbook("turn", prompt, title=one_line(prompt, 80), brief=prompt)
    notes = [UNKNOWN, GUARDS]
    try:
        runbook = playbooks.load_verify(runs.workspace)
    except UsageError as error:  # The turn must be kept all the same.
        runbook = Playbook("verify", "")
        notes.append(ev.Noted("warning", f"verify.md was left out: {error}"))
    since = _baseline(turn, work)
    return runs.record_held(task, runbook, since, turn.thread, [TURN.set(turn.host), *notes])


def _baseline(turn: Turn, work: Work) -> Baseline:
    """The project as it would be without this work."""
    timeline = turns.timeline_of(turn)
    log, store = scanning.read(timeline), snapshots.open_store(timeline.workspace)
    files = snapshots.applied(log.files(store), snapshots.backwards(reversed(work.changes)))
    refs = snapshots.applied(log.refs, snapshots.backwards(work.moved))
    return Baseline(store.save(files), refs, turn.at)


def _judge(run: Run, *, worked: bool, may_go_back: bool) -> ev.Judged:
    judged, evidence = run.judge()
    objection = what_broke(run.state)
    if worked and not objection:  # If the host keeps its change to tests, that is the person's.
        objection = _changed_expectations(run.state, judged)
    if objection and may_go_back and run.state.progress.tries[0] < TIMES:
        run.emit(ev.Retried(0, objection), ev.StepStarted(0), ev.HandedOver())
        raise Waiting(OUTSIDE, run.scrub(objection))
    if {reason.code for reason in judged.reasons} <= UNPROVEN:
        judged = replace(judged, message=_unproven(run, evidence.limits))
    run.emit(judged)
    return judged


def _changed_expectations(state: State, judged: ev.Judged) -> str:
    if not any(reason.code == "tests-changed" for reason in judged.reasons):
        return ""
    whys = [checked.why for checked in state.progress.checks.values() if checked.why]
    found = "\n".join([*whys, wording.test_diff(state, judged)])
    return render("hooks/expectations", found=as_data("tests", found))


def _unproven(run: Run, limits: list[str]) -> str:
    if limits:
        return " ".join([*limits, "No new test proves the work."])
    if any(check.scope == "test" and check.after for check in run.state.check_results()):
        return "It broke none of the project's tests, and no new test proves the work."
    return "No test covers it." if run.settings.tests else "TOOLS.md has no `test` to run on it."
