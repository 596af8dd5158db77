"""`verify`: an old run's Done-when checks, run again on the project as it is now."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from mdos.core import journal, observe, opening
from mdos.core.journal import Waiting, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.run import Run, assemble
from mdos.core.team import NoModel
from mdos.core.verdict import inquiry
from mdos.guards.verify import rules as verify
from mdos.guards.verify import tampering
from mdos.guards.verify.work import tell_apart
from mdos.system.common import UsageError


@contextmanager
def reopened(run_id: str, options: Options) -> Iterator[Run]:
    """The run in its project as that is now. Its own record stays as it was."""
    copy = journal.Journal(journal.read_true(options.workspace, run_id)[0])
    options = options.at(runs.project_of(options.workspace, copy.state))
    with opening.at_work(options, copy.state) as options:
        team = opening.configure(options, state=copy.state)
        with closing(team), assemble(options, team, copy) as run:
            run.project.look()
            yield run


@contextmanager
def rechecked(run_id: str, options: Options, *, for_damage: bool = False) -> Iterator[Run]:
    """The run, reopened, with today's results. Damage can do with the project's tests alone."""
    with reopened(run_id, options) as run:
        if run.state.playbook.checks:
            run.emit(_check_again(run))
        elif not (for_damage and verify.SUITE in run.state.progress.checks):
            raise UsageError(f"run {run_id} has no Done-when command checks to run again")
        yield run


@contextmanager
def examined(run_id: str, options: Options) -> Iterator[Run]:
    """The run, reopened and judged anew, with an exam."""
    with reopened(run_id, options) as run:
        state = run.state
        if not run.settings.tests:
            raise UsageError("an exam needs the project's tests", fix="set `test` in TOOLS.md")
        if state.withdrawn or not (state.progress.model_steps and state.changed().paths):
            raise UsageError(f"run {run_id} left no work to examine", fix="name another run")
        if not (run.team.reviewers() or run.team.worker or run.team.models()):
            raise NoModel
        run.emit(ev.Retried(state.cursor, "", fresh=True))
        try:
            judged = verify.decide(state, inquiry.gather(run, examine=True))
        except Waiting as wait:
            judged = ev.Judged("unverified", f"The run could not be judged: {wait}")
        run.emit(judged, ev.Ended(judged.status, judged.message, reasons=judged.reasons))
        yield run


def _check_again(run: Run) -> ev.Ended:
    state = run.state
    held = state.verdict is not None and state.verdict.status == "achieved"
    failed = (
        state.status == "not-achieved" and verify.failures(state) and not state.playbook.criteria
    )
    run.emit(ev.Retried(state.cursor, "", fresh=True))
    try:
        unmet = observe.after_work(run, "task", state.playbook.checks, "task")
    except Waiting as wait:
        about = wait.approval.reason if wait.approval else wait
        return ev.Ended("unverified", f"A check could not run: {about}.")
    missing = verify.missing_outputs(state, run.project.root)
    if unmet or missing:
        judged = verify.decide(state, verify.Evidence(missing))
        return ev.Ended(judged.status, judged.message, reasons=judged.reasons)
    if held:
        return ev.Ended("achieved", "The checks still pass.")
    if failed and not _changed_its_standard(run):
        return ev.Ended("achieved", "The checks that the run failed pass now.")
    return ev.Ended("unverified", "The checks pass now, but the run was not achieved.")


def _changed_its_standard(run: Run) -> bool:
    state, work = run.state, tell_apart(run.project, run.state)
    runners = tampering.changed_runners(run.project, state)
    return bool(
        work.uncovered(state.playbook.may_change) or tampering.protected(state, ()) or runners
    )
