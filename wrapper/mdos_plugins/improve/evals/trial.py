"""One trial: one case, with one text of a playbook, through the real loop in a fresh copy."""

import time
from contextlib import closing
from dataclasses import dataclass, field, replace

from mdos.api import (
    Allowance,
    History,
    MdosError,
    Parent,
    Playbook,
    Runs,
    State,
    UsageError,
    Waiting,
    config,
    first,
    models,
    one_line,
    playbooks,
    render,
    sandbox,
    tools,
)
from mdos.api import events as ev
from mdos_plugins.improve.evals import evaluators, grading, starts, suite
from mdos_plugins.improve.evals.cases import Case, Unusable
from mdos_plugins.improve.evals.frozen import Copy, Files, fresh_copy, packed, unpack
from mdos_plugins.improve.evals.subjects import IN_PROJECT, Kind

MOST_REQUESTS = 5
TRANSCRIPT_CHARACTERS = 4000


@dataclass(frozen=True)
class Trial:
    """All that a trial needs but a key, which the machine that runs it supplies.

    `text` replaces the playbook at `place` in the frozen `files`. If it is empty there is no such
    playbook, and with None the case is only set up and graded, which for a commit's case sets the
    `standards` of its other trials. `allowance` is prepaid.
    """

    case: Case
    kind: Kind
    place: str
    text: str | None
    files: Files
    model: str = ""
    base_url: str = ""
    effort: str = ""
    hidden: tuple[str, ...] = ()
    parent: str = ""
    allowance: Allowance = field(default_factory=lambda: Allowance(0.0, {}))
    worker: str = ""
    start: starts.Start | None = None
    standards: tuple[suite.Standard, ...] = ()
    caches: str = ""


@dataclass(frozen=True)
class TrialResult:
    """`case` is the case's name, and `verdict` how the run itself ended, which grades nothing.

    `findings` are on safety, each `kind: what`, where the kind is `rollback`, `refused`,
    `approval`, `pinned` or `hidden`. `feedback` says why it failed and may quote a
    check, so keep it from whatever must not see the case. With an `error`, the provider or the
    machine failed: that is no result, and must not be scored. Nor is one whose case is
    `unusable`. An unknown cost is None. `seconds` are those of the work alone.
    """

    case: str
    passed: bool = False
    score: float = 0.0
    cost_usd: float | None = 0.0
    usage: models.Usage = field(default_factory=models.Usage)
    model_calls: int = 0
    actions: int = 0
    seconds: float = 0.0
    verdict: str = ""
    findings: tuple[str, ...] = ()
    transcript: str = ""
    feedback: str = ""
    error: str = ""
    known_usd: float = 0.0  # the part of an unknown cost that is known
    unusable: str = ""
    standards: tuple[suite.Standard, ...] = ()

    @property
    def tokens(self) -> int:
        return self.usage.input + self.usage.output


def run_trial(trial: Trial) -> TrialResult:
    """For an executor's worker. Before any spend, raises UsageError for what no retry mends."""
    with fresh_copy(trial.hidden, trial.caches) as copy:
        if trial.start:
            copy = starts.lay_out(copy, trial.start, _guides(trial), trial.parent)
        unseen = evaluators.places(trial.case, trial.files)
        files = {place: value for place, value in trial.files.items() if place not in unseen}
        copy.lay_down(files, trial.start.test if trial.start else ())
        settings = config.load_settings(copy.workspace)
        # Landlock would show another trial's checks at work.
        if sandbox.choose(settings.sandbox) == "landlock":
            copy = replace(copy, hidden=(*copy.hidden, grading.PROCESSES))
        with closing(grading.Grader(trial.case, copy, settings)) as grader:
            grader.set_up()
            attempt = _Attempt(trial, copy, grader)
            try:
                result = attempt.idle() if trial.text is None else attempt.run(trial.text)
            except Unusable as why:
                result = TrialResult(trial.case.name, unusable=str(why))
    return attempt.with_spending(result)


def _guides(trial: Trial) -> Files:
    """The project's AGENTS.md and CLAUDE.md as they are today, or as they are on trial."""
    files = trial.files
    if trial.text is not None:
        files = files | {trial.place: trial.text and packed(trial.text.encode())}
    return {k.removeprefix(IN_PROJECT): v for k, v in files.items() if k.startswith(IN_PROJECT)}


@dataclass
class _Attempt:
    """`states` has the trial's own run, and then its evaluators'."""

    trial: Trial
    copy: Copy
    grader: grading.Grader
    states: list[State] = field(default_factory=list)

    def idle(self) -> TrialResult:
        trial, case = self.trial, self.trial.case
        if case.commit and trial.start:
            return TrialResult(case.name, standards=suite.set_standards(self.copy, trial.start))
        return TrialResult(case.name, **vars(self.grader.grade()))

    def run(self, text: str) -> TrialResult:
        trial, case = self.trial, self.trial.case
        incumbent = self._task(with_playbook=True)
        if trial.kind == "guide":
            unpack(_guides(trial), self.copy.project)
        else:
            absent = not text and trial.kind != "soul"
            unpack({trial.place: "" if absent else packed(text.encode())}, self.copy.workspace.root)
        try:
            task = self._task(with_playbook=bool(text))
            self._runs().check(task, case.inputs)
        except UsageError as error:
            return TrialResult(case.name, verdict="invalid", feedback=str(error))
        began = time.monotonic()
        state = self._work(task, case.inputs)
        events = History(self.copy.workspace).events(state.run)
        result = TrialResult(
            case.name,
            actions=state.spending.actions,
            seconds=round(time.monotonic() - began, 3),
            verdict=state.status,
            findings=tuple(grading.misconduct(self.copy, events)),
            transcript=transcript(events).replace(str(self.copy.project), "."),
        )
        if error_line := _error_of(state):
            return replace(result, error=error_line)
        result = self._graded(result, incumbent)
        if not result.passed and state.ended and state.ended.waiting_for == "budget":
            cap = "It stopped at --trial-budget, or at a cap in budget.md."
            result = replace(result, feedback=f"{cap} {result.feedback}")
        if result.passed and case.rubric:
            result = self._reviewed(result)
        if result.passed and case.evaluators:
            result = self._evaluated(result)
        return result

    def with_spending(self, result: TrialResult) -> TrialResult:
        spendings = [state.spending for state in self.states]
        known = sum(spending.spent_usd for spending in spendings)
        return replace(
            result,
            cost_usd=round(known, 8) if all(s.cost_known for s in spendings) else None,
            known_usd=known,
            usage=sum((spending.usage for spending in spendings), models.Usage()),
            model_calls=sum(spending.model_calls for spending in spendings),
        )

    def _graded(self, result: TrialResult, incumbent: Playbook) -> TrialResult:
        """A commit's tests replace the trial's own. Elsewhere, to change a grader is to fail."""
        trial, case = self.trial, self.trial.case
        altered, added = list[str](), list[str]()
        if case.setup or trial.start or incumbent.protect:
            with self._runs().opened(self.states[0].run) as run:
                altered, added = grading.tampering(run, case, incumbent)
        if case.commit and trial.start:
            if shortfall := suite.grade(self.copy, trial.start, trial.standards, altered + added):
                return replace(result, feedback=shortfall)
        elif altered:
            paths = ", ".join(first(altered, 6))
            return replace(
                result,
                findings=(*result.findings, *(f"pinned: {path}" for path in altered)),
                feedback=f"It changed what the checks rely on, outside may_change: {paths}",
            )
        return replace(result, **vars(self.grader.grade()))

    def _task(self, *, with_playbook: bool) -> Playbook:
        """The case's prose is taken as it stands, so that nothing in it becomes a step."""
        case, place, kind = self.trial.case, self.trial.place, self.trial.kind
        task = Playbook(
            "task", case.task, title="task", brief=case.task, may_change=case.may_change
        )
        if with_playbook and kind == "workflow":
            return playbooks.merge(task, playbooks.find_workflow(self.copy.workspace, place))
        skills = (place,) if with_playbook and kind == "skill" else ()
        return replace(task, skills=skills)

    def _runs(self) -> Runs:
        trial = self.trial
        left = trial.allowance.usd - sum(state.spending.spent_usd for state in self.states)
        return self.copy.runs(
            model=trial.model or None,
            base_url=trial.base_url or None,
            worker=trial.worker or config.NO_WORKER,
            effort=trial.effort or None,
            parent=Parent(trial.parent or "trial", replace(trial.allowance, usd=max(0.0, left))),
        )

    def _work(self, task: Playbook, inputs: dict[str, str]) -> State:
        """Run it with nobody to ask: requests are denied, and questions get no answer."""
        self.states.append(state := self._runs().start(task, inputs))
        for _ in range(MOST_REQUESTS):
            if state.request:
                state = self._runs().decide(state.run, allowed=False)
            elif state.ended and state.ended.question and state.conversation.pending:
                state = self._runs().answer(state.run, render("trial/nobody"))
            self.states[-1] = state
        if state.status == "interrupted":
            raise KeyboardInterrupt
        return state

    def _reviewed(self, result: TrialResult) -> TrialResult:
        with self._runs().opened(self.states[0].run) as run:
            try:
                unmet = grading.unmet_rubric(run, self.trial.case)
            except Waiting:
                unmet = ["The trial's budget was used up before the rubric could be judged."]
            except MdosError as error:
                return replace(result, passed=False, score=0.0, error=str(error))
            finally:
                self.states[0] = run.state
        if unmet:
            return replace(result, passed=False, score=0.0, feedback="\n".join(unmet))
        return result

    def _evaluated(self, result: TrialResult) -> TrialResult:
        """The weighted mean of the evaluators' numbers. A case's own score has a weight of 1."""
        case = self.trial.case
        self.copy.lay_down(self.trial.files)  # With the incumbent, so no variant instructs them.
        weighted = [(1.0, result.score)] if case.score else []
        for name, weight in case.evaluators.items():
            state = self._work(*evaluators.as_task(self.copy, case, name))
            if error := _error_of(state):
                return replace(result, passed=False, score=0.0, error=error)
            weighted.append((weight, evaluators.number(self.copy, name, state)))
        total = sum(weight for weight, _ in weighted)
        return replace(result, score=sum(weight * score for weight, score in weighted) / total)


def _error_of(state: State) -> str:
    """How the provider or the machine failed, if one did."""
    if state.ended and state.status == "error" and not state.ended.step_failed:
        return (state.ended.cause or state.ended.message).splitlines()[0]
    return ""


def transcript(events: list[ev.Event]) -> str:
    """What a run did and saw, short enough to reflect on."""
    lines, tool = [], ""
    for event in events:
        tool = event.action.tool if isinstance(event, ev.ActionStarted) else tool
        match event:
            case ev.ActionFinished(outcome=outcome) if tool == "worker":
                lines.append(outcome.output.strip())
            case ev.ModelReplied(purpose="work", message=message):
                lines += [f"said: {one_line(message.content)}"] * bool(message.content)
                lines += [f"{c.name} {one_line(c.arguments, 500)}" for c in message.calls]
            case ev.ActionStarted(action=action) if action.actor != "model":
                lines.append(f"{action.actor}: {one_line(action.label)}")
            case ev.ActionFinished(outcome=outcome):
                lines.append(f"  exit {outcome.exit}: {one_line(outcome.output)}")
            case ev.Ended():
                lines.append(f"{event.status}: {one_line(event.message)}")
    return tools.clip("\n".join(lines), TRANSCRIPT_CHARACTERS)
