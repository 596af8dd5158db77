"""A worker does a whole model step, as one action through the gate."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mdos.api import (
    Action,
    Agent,
    Brief,
    Claim,
    MdosError,
    Outcome,
    Ruling,
    Run,
    Store,
    Waiting,
    as_data,
    models,
    one_line,
    phrases,
    render,
    sandbox,
    snapshots,
    tools,
)
from mdos.api import events as ev
from mdos_plugins.workers.launch import Job, Worker, open_worker
from mdos_plugins.workers.report import Report

_GUARDS = ev.Noted(
    "host",
    "The worker has its own tools, so mdos's policy and sandbox do not apply to it. The guards on "
    "your files, the checks, the caps and undo do.",
)
_UNKNOWN = ev.Noted("untrusted", "What the worker reads is not known.")

_MEMORY = Store("worker.memory", str, per_attempt=True)
_STARTS = Store("worker.shifts", tuple[int, str], per_attempt=True)
"""How often the worker has been started, and what it must hear of the last time."""

# A script or a model chooses a run's variables, and must not steer an unsandboxed program by them.
_STEERING = re.compile(r"(?i).*_proxy|npm_config_.*")
_PATHS = ("PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH")


class WorkerAgent(Agent):
    page = "worker"

    def check(self, project: Path) -> None:
        self.title = open_worker(self.name, project).title

    def work(self, run: Run, brief: Brief) -> Claim | None:
        """Start the worker. If it sees the step out, the checks come next, whatever it says."""
        worker = open_worker(self.name, run.team.options.project)
        number, news = _STARTS.get(run.state) or (0, "")
        action = Action(f"worker{number}", "model", "worker", {"path": self.name})
        if action.key in run.state.this_try.cut:
            news = render("worker/cut")
        if action.key not in run.state.this_try.outcomes:
            _start(run, worker, action, _message(run, brief, news))
        outcome = run.perform(action)
        problem = run.state.this_try.outcomes[action.key].blocked  # not a person's no
        over = _STARTS.set((number + 1, _to_tell(outcome, stopped=bool(problem))))
        if problem and outcome.exit == tools.TIMED_OUT:
            run.emit(over)
            _stop_at_cap(run, f"{worker.title} had not finished: {problem}.")
            return None
        if why := problem or _idleness(outcome):
            run.emit(over)
            raise MdosError(f"The worker {worker.title} failed: {why}")
        if brief.has_messages():
            run.emit(over)
            return None
        return Claim(_last_words(run), events=(over,))


@dataclass
class _Tool:
    """The gate's tool for one start of the worker. A stop at a cap exits as a timeout does."""

    worker: Worker
    job: Job
    report: Report
    spec = models.ToolSpec("worker", "", {})

    def rule(self, action: Action) -> Ruling:
        return Ruling(unfenced=True)

    def run(self, action: Action, grants: sandbox.Grants) -> sandbox.Finished:
        code, report = self.worker.work(self.job, self.report), self.report
        report.finished = code is not None
        if report.flooded:
            return sandbox.Finished(
                1, report.text, blocked="it flooded its output, and was stopped"
            )
        if code is None or report.out_of_money:
            cap = "cost" if report.out_of_money else "time"
            return sandbox.Finished(
                tools.TIMED_OUT, report.text, blocked=f"it was stopped at the cap on {cap}"
            )
        return sandbox.Finished(
            code or int(bool(report.failure)), report.text, blocked=report.failure
        )


def _start(run: Run, worker: Worker, action: Action, message: str) -> None:
    report = Report(lambda did: run.say(f"    {one_line(run.scrub(did), 160)}"))
    with run.meter.engage(worker.account, report) as usd:
        report.most_usd = usd
        job = Job(
            message,
            run.project,
            run.files.writes.record,
            run.meter.seconds_left(),
            usd,
            _variables(run),
            run.sandbox.fence.writable,
            run.place.hidden,
            run.settings.effort,
        )
        notes = [] if run.state.has_note(_GUARDS) else [_GUARDS, _UNKNOWN]
        run.emit(*notes, ev.ModelAsked("worker", (models.Message("user", message),)))
        try:
            run.perform(action, _Tool(worker, job, report))
        finally:
            run.emit(
                ev.ModelReplied("worker", models.Message("assistant", run.scrub(report.words)))
            )


def _variables(run: Run) -> dict[str, str]:
    variables = {
        name: value
        for name, value in run.state.variables.items()
        if name not in os.environ and not _STEERING.fullmatch(name)
    }
    if run.place.checkout:
        paths = {name: os.environ[name] for name in _PATHS if name in os.environ}
        variables |= run.sandbox.fence.moved({"PATH": os.defpath} | paths)
    return variables


def _message(run: Run, brief: Brief, news: str) -> str:
    """Each start is a new process, which is told everything."""
    # Memory is recalled once. Later, the day's log would say that a step that came back was done.
    if (memory := _MEMORY.get(run.state)) is None:
        run.emit(_MEMORY.set(memory := brief.memory()))
    earlier = tools.clip(
        "\n".join(claim.summary for claim in run.state.progress.claims).strip(), 4000
    )
    parts = [render("worker/opening"), brief.instructions(), brief.task()]
    parts += [as_data("memory", memory) if memory else "", brief.intake(), brief.tests()]
    if earlier:
        parts.append(render("worker/earlier", words=as_data("words", earlier)))
    parts += [brief.inputs(), brief.step(), news, *brief.messages(every=True)]
    return run.scrub("\n\n".join(filter(None, parts)) + "\n")


def _idleness(outcome: Outcome) -> str:
    wrote = any(
        snapshots.is_file(change.before) or snapshots.is_file(change.after)
        for change in outcome.changes
    )
    if outcome.ok or wrote or outcome.rolled_back or outcome.refusal:
        return ""
    said = f"it exited with {outcome.exit}, and changed nothing"
    return "\n  ".join([said, *phrases.excerpt(outcome.output, 0, 10)])


def _last_words(run: Run) -> str:
    replies = (event for event in reversed(run.events) if isinstance(event, ev.ModelReplied))
    return next((reply.message.content for reply in replies if reply.purpose == "worker"), "")


def _stop_at_cap(run: Run, what: str) -> None:
    """With time left, the next start finds whether there is money."""
    run.emit(ev.Noted("warning", what))
    try:
        run.meter.check()
    except Waiting as wait:
        raise Waiting("budget", f"{what} {wait}", cap=wait.cap) from None


def _to_tell(outcome: Outcome, *, stopped: bool) -> str:
    parts = [render("worker/cut")] if stopped else []
    if outcome.rolled_back:
        parts.append(render("worker/protected", files=", ".join(outcome.rolled_back[:20])))
    if outcome.refusal:
        parts.append(render("worker/denied", why=outcome.blocked))
    return "\n".join(parts)
