"""The coordinator's side of trials: what is tried, who pays, and where the results are kept."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mdos.api import (
    Action,
    Allowance,
    BudgetShare,
    Job,
    Loan,
    MdosError,
    Outcome,
    Playbook,
    Run,
    Runs,
    Store,
    Team,
    UsageError,
    Workspace,
    config,
    count,
    digest,
    executors,
    first,
    playbooks,
    program,
    sandbox,
)
from mdos_plugins.improve.evals import evaluators, starts
from mdos_plugins.improve.evals.cases import Case, Unusable, load_cases
from mdos_plugins.improve.evals.frozen import freeze, live_paths
from mdos_plugins.improve.evals.grading import require_sandbox
from mdos_plugins.improve.evals.subjects import Subject
from mdos_plugins.improve.evals.trial import Trial, TrialResult, run_trial

TRIES = 3
TRIAL_USD = 0.5
PROGRESS = Store("trials.progress", tuple[int, int])
"""How many of a batch are done, and of how many."""
SAID = Store("trials.announced", bool)

Results = Sequence[Sequence[TrialResult]]
"""One text's trials, case by case."""


def admit(runs: Runs, team: Team, subject: Subject, path: Path) -> None:
    """Raise UsageError now, before a run exists, for whatever would stop the first trial."""
    if not path.exists():
        fix = "write it, with a `##` section for each case, or pass --cases FILE"
        if subject.kind in ("guide", "soul"):
            fix = f"make it with `{program()} cases --from-history`, or pass --cases FILE"
        raise UsageError("there is no such file of cases", path=path, fix=fix)
    cases = load_cases(path)
    _require_any(*_with_tasks(cases, runs.workspace, runs.project, team.settings), path)
    evaluators.admit(runs.workspace, cases[0], subject)
    admit_trials(runs, team, subject)


def admit_trials(runs: Runs, team: Team, subject: Subject) -> None:
    require_sandbox(sandbox.choose(team.settings.sandbox))
    _model(team)
    if subject.kind == "workflow":
        runs.check_models(playbooks.find_workflow(runs.workspace, subject.name))
    else:
        runs.check_models(Playbook("", ""))


def _with_tasks(
    cases: Sequence[Case], workspace: Workspace, project: Path, settings: config.Settings
) -> tuple[list[Case], dict[str, str]]:
    """Those whose start is at hand, and by name, why the others are skipped."""
    usable, skipped = [], {}
    for case in cases:
        try:
            usable.append(starts.with_task(case, workspace, project, settings.tests))
        except Unusable as why:
            skipped[case.name] = str(why)
    return usable, skipped


def _require_any(usable: Sequence[Case], skipped: dict[str, str], path: Path) -> None:
    if not usable:
        causes = "; ".join(first(list(dict.fromkeys(skipped.values())), 3))
        raise UsageError(f"no case can be tried: {causes}", path=path)


@dataclass(frozen=True)
class Wanted:
    """A trial to be had. Those that differ only in `attempt` are independent repeats.

    A `text` of None does no work, and an empty one works without the playbook.
    """

    case: Case
    text: str | None
    attempt: int | str = 0

    @property
    def key(self) -> str:
        return digest(self.case.id, self.case.name, ascii((self.text, self.attempt)))


class Bench:
    """Runs trials for an `agent` operation. A resumed run repeats none that has a result.

    The workspace is frozen when the operation `key` first makes a bench, and stays so on resume.
    Every trial may spend `trial_usd`, which is reserved from the run's budget before it is sent.
    """

    def __init__(
        self,
        run: Run,
        key: str,
        subject: Subject,
        cases_path: Path,
        executor: executors.Executor,
        trial_usd: float = TRIAL_USD,
    ) -> None:
        require_sandbox(run.state.opened.sandbox)
        self.run, self.key, self.executor, self.trial_usd = run, key, executor, trial_usd
        self.subject, self.cases_path = subject, cases_path
        self.skipped: dict[str, str] = {}
        store, frozen = run.files.store, Store(f"{key}.frozen", str)
        without = [cases_path] if cases_path.exists() else []
        if (saved := frozen.get(run.state)) is None:
            saved = store.save(freeze(run.workspace, run.project, run.settings, without))
            run.emit(frozen.set(saved))
        live = [run.workspace.root, run.project, cases_path, subject.path.parent]
        self.blank = Trial(
            Case("", ""),
            subject.kind,
            subject.place,
            None,
            store.load(saved),
            model=_model(run.team),
            base_url=run.team.base_url,
            effort=run.settings.effort,
            hidden=(*live_paths(live), *map(str, run.place.hidden)),
            parent=run.state.run,
            worker=run.team.worker,
        )

    @cached_property
    def cases(self) -> list[Case]:
        """The file's cases that can be tried here. Raises UsageError if none can."""
        usable = self.usable(_visible_cases(self.run, self.cases_path))
        _require_any(usable, self.skipped, self.cases_path)
        return usable

    def usable(self, cases: Sequence[Case]) -> list[Case]:
        """Without those that are `skipped`, which the run is told of. Nothing is spent."""
        run = self.run
        cases, skipped = _with_tasks(cases, run.workspace, run.project, run.settings)
        started = [case for case in cases if case.commit or case.snapshot]
        results = self.results([Wanted(case, None) for case in started])
        skipped |= {result.case: result.unusable for result in results if result.unusable}
        for name, why in skipped.items():
            run.note(f"Skipped “{name}”: {why}", "warning")
        self.skipped |= skipped
        return [case for case in cases if case.name not in skipped]

    def announce(self, trials: int, *, at_most: bool = False) -> None:
        """Say what trials may cost, before the first one that can cost anything."""
        if not (self.blank.model or self.blank.worker) or SAID.at(self.key).get(self.run.state):
            return
        most, room = trials * self.trial_usd, self.run.meter.room()
        said = (
            f"{'Up to ' if at_most else ''}{count(trials, 'trial')}, which can cost at most "
            f"${most:,.2f} (--trial-budget is {self.trial_usd:g})."
        )
        if room < most:
            said += f" The run waits for you at its cap, after ${room:,.2f}."
        self.run.say(said)
        self.run.emit(SAID.at(self.key).set(True))

    def meet(self, texts: Sequence[str], cases: Sequence[Case], repeats: int) -> list[Results]:
        return meet(self.results, texts, cases, repeats)

    def idle_passes(self, cases: Sequence[Case]) -> list[Case]:
        """The cases whose checks pass with no work. Raises UsageError if a setup fails."""
        results = self.results([Wanted(case, None) for case in cases])
        return [
            case
            for case, result in zip(cases, results, strict=True)
            if result.passed and case.checks and not case.is_scored and not case.rubric
        ]

    def results(self, wanted: Sequence[Wanted]) -> list[TrialResult]:
        """A result for each, in order, none of them an infrastructure error.

        Raises Waiting at a cap, and MdosError when a trial fails to run three times.
        """
        state = self.run.state
        missing = {one.key: one for one in wanted if self.slot(one).get(state) is None}
        tally = _Tally(len(wanted) - len(missing), len(wanted))
        tally.queue.extend(_Job(self, tally, one) for one in missing.values())
        if missing:
            self.run.emit(PROGRESS.set((tally.done, tally.total)))
        self.run.children.schedule(self.executor, tally.queue)
        if tally.failure:
            raise MdosError(tally.failure)
        return [result for one in wanted if (result := self.slot(one).get(state))]

    def slot(self, wanted: Wanted) -> Store[TrialResult]:
        doer = self.blank.model + self.blank.worker
        return Store(f"{self.key}.trial", TrialResult).at(digest(wanted.key, doer))

    def trial(self, wanted: Wanted) -> Trial:
        """Raises Unusable if the case's start cannot be read."""
        run, case = self.run, wanted.case
        trial = replace(self.blank, case=case, text=wanted.text)
        if not (case.commit or case.snapshot):
            return trial
        idle = self.slot(Wanted(case, None)).get(run.state)
        start = starts.load_start(case, run.workspace, run.project, run.settings.tests)
        return replace(trial, start=start, standards=idle.standards if idle else ())


def meet(
    trials: Callable[[Sequence[Wanted]], list[TrialResult]],
    texts: Sequence[str],
    cases: Sequence[Case],
    repeats: int,
) -> list[Results]:
    """Each text's trials of the cases. They take turns to go first, so drift helps none."""
    sides = range(len(texts))
    order = [(case, (side + n) % len(texts)) for n, case in enumerate(cases) for side in sides]
    results = trials([Wanted(case, texts[side], n) for case, side in order for n in range(repeats)])
    found: list[list[Sequence[TrialResult]]] = [[] for _ in sides]
    for n, (_, side) in enumerate(order):
        found[side].append(results[n * repeats : (n + 1) * repeats])
    return list(found)


@dataclass
class _Tally:
    """How a batch of trials stands. After a `failure` no more are sent."""

    done: int
    total: int
    queue: deque[Job] = field(default_factory=deque)
    failure: str = ""


@dataclass
class _Job(Job):
    bench: Bench
    tally: _Tally
    wanted: Wanted
    errors: int = 0

    def share(self, running: int) -> BudgetShare | None:
        return None if self.wanted.text is None else BudgetShare(self.bench.trial_usd)

    def task(self, allowance: Allowance | None, running: int) -> Callable[[], Any]:
        try:
            trial = self.bench.trial(self.wanted)
        except Unusable as why:
            return partial(TrialResult, self.wanted.case.name, unusable=str(why))
        return partial(try_trial, replace(trial, allowance=allowance or trial.allowance))

    def finish(self, result: TrialResult | UsageError | executors.Lost, loan: Loan | None) -> None:
        if isinstance(result, executors.Lost):  # Unsettled, it costs its whole allowance.
            self._try_again(result.why)
            return
        if loan:
            spent = TrialResult("") if isinstance(result, UsageError) else result
            loan.settle(spent.usage, spent.cost_usd, spent.seconds, spent.known_usd)
            self.bench.run.children.count_calls(spent.model_calls)
        if isinstance(result, UsageError):
            raise result
        if result.error:
            self._try_again(result.error)
        elif result.unusable and self.wanted.text is not None:
            # To drop the case now would favour the text whose trial could not be scored.
            self.tally.failure = f"a trial of “{result.case}” cannot be scored: {result.unusable}"
            self.tally.queue.clear()
        else:
            self._keep(result)

    def _try_again(self, error: str) -> None:
        name, tally = self.wanted.case.name, self.tally
        self.errors += 1
        self.bench.run.say(f"A trial of “{name}” did not run: {error}")
        tally.queue.appendleft(self)
        if self.errors == TRIES:
            tally.failure = f"a trial of “{name}” failed to run: {error}"
        if tally.failure:
            tally.queue.clear()

    def _keep(self, result: TrialResult) -> None:
        run, tally, slot = self.bench.run, self.tally, self.bench.slot(self.wanted)
        tally.done += 1
        run.emit(slot.set(result), PROGRESS.set((tally.done, tally.total)), sync=True)
        if self.wanted.text is not None:
            said = f"{self.wanted.case.name}: {'passed' if result.passed else 'failed'}"
            if self.wanted.text != self.bench.subject.text:
                said += " with the variant" if self.wanted.text else " without the playbook"
            action = Action(slot.key, "script", "trial", {"path": said})
            run.record(action, Outcome(0 if result.passed else 1))


def try_trial(trial: Trial) -> TrialResult | UsageError | executors.Lost:
    """A refusal comes back as a value, so that its trial's allowance can be given back."""
    try:
        return run_trial(trial)
    except UsageError as refusal:
        return refusal
    except (MdosError, OSError) as error:
        return executors.Lost(str(error))


def _visible_cases(run: Run, path: Path) -> list[Case]:
    """An operation within a trial reads no more than the trial's commands can."""
    if run.place.hidden and not path.resolve().is_relative_to(run.project):
        raise UsageError(f"{path} is outside the project", fix="name a file in it")
    return load_cases(path)


def _model(team: Team) -> str:
    """The trials' model by name, or nothing: a scripted workflow needs none."""
    if team.is_outside:
        raise UsageError("trials need a model that they can call", fix="name one with --model")
    return team.model if team.is_ready() else ""
