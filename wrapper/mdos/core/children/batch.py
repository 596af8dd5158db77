"""Children that work side by side, each in a copy of the project and on an allowance."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mdos.cli.views.wording import verdict
from mdos.core import journal
from mdos.core.children import link, merge
from mdos.core.children.apart import Folder, work_apart
from mdos.core.children.link import Child, Link
from mdos.core.children.scheduler import BudgetShare, Job, Task, schedule
from mdos.core.journal import Manifest, State, Usage, Waiting, listed, runs, stores
from mdos.core.journal import events as ev
from mdos.core.options import Parent, Watcher
from mdos.core.run import Run
from mdos.guards.budget import Allowance, Loan
from mdos.system.common import locked
from mdos.system.executors import LocalPool, Lost
from mdos.system.models import runs_here
from mdos.workspace.playbooks import needs_no_model

JOBS = 8
LEAST_USD, CHILD_USD = 0.001, 1.0


class Batch:
    """Children that start from one `base`, each known by the number of its part.

    `states` has the begun ones, as their journals showed, and `errors` why any could not work.
    """

    def __init__(self, run: Run, key: str, children: Sequence[Child], base: Manifest) -> None:
        self.run, self.key = run, key
        self.children = {child.part.row: child for child in children}
        self.model = self._paid_model()
        self.base = run.project.store.save(base)
        self.states: dict[int, State] = {}
        self.errors: dict[int, str] = {}
        self.queue = deque[Job]()
        self.width = JOBS
        self.need_usd = self.least_usd = LEAST_USD
        known = {part.row: part for part in run.state.parts()}
        if new := [listed(child.part) for child in children if child.part.row not in known]:
            run.emit(*new)
        self.parts = {
            number: known.get(number, child.part) for number, child in self.children.items()
        }
        for number in self.parts:
            self.read(number)
        self.news = {
            number: link.news_for(run, self.states[number]) for number in sorted(self.states)
        }

    @property
    def achieved(self) -> dict[int, State]:
        return {
            number: state for number, state in self.states.items() if state.status == "achieved"
        }

    def work(self, jobs: int | None) -> Waiting | None:
        """Take every child as far as it can go. Returns the cap that stopped them, if one did.

        Those whose request has no answer go last: a yes to another may cover theirs too.
        """
        self.width = jobs or (1 if runs_here(self.model) else JOBS)  # Each would load the model.
        able = [number for number in self.parts if self._can_work(number)]
        asking = {
            number
            for number, state in self.states.items()
            if state.request and not self.news[number]
        }
        try:
            with closing(LocalPool(self.width)) as executor:
                for group in (set(able) - asking, asking):
                    self.queue.extend(_ChildJob(self, number) for number in able if number in group)
                    schedule(self.run, executor, self.queue)
        except Waiting as cap:
            return cap
        return None

    def bring_back(self, achieved: Mapping[int, State], *, whole: bool = False) -> None:
        """Apply these children's changes to the project. Paths in conflict are left as they are.

        If they come back `whole`, so are all the other paths of a child that has one.
        """
        merge.bring_back(self.run, self.key, achieved, whole=whole)

    def folder(self, number: int) -> Folder:
        return Folder(folder_of(self.run) / str(number), self.run.project.root.name or "project")

    def read(self, number: int, *, worked: bool = False) -> State | None:
        """Bring the parent's record of a child up to date with the child's own journal."""
        run, folder, part = self.run, self.folder(number), self.parts[number]
        if folder.path.is_dir():
            with locked(folder.path):  # A killed run's processes take a moment to stop.
                pass
        if not (run_id := part.run or folder.run):
            return None
        state = self.states[number] = runs.load(run.workspace, run_id)
        now = self.parts[number] = link.described(part, state)
        if worked or now != part:
            events = filter(link.is_passed_up, journal.read(run.workspace, run_id)[0])
            run.emit(
                Link(run, self.key, number).remember(run_id),
                listed(now),
                *[link.MODEL_CALL] * (now.model_calls - part.model_calls),
                *(event for event in events if not _is_local(event)),
                *merge.left_behind(state),
            )
        return state

    def _paid_model(self) -> str:
        """Who the children need an allowance for. Plain scripts need none."""
        team, tasks = self.run.team, [child.task for child in self.children.values()]
        if all(map(needs_no_model, tasks)) or not team.is_ready() or team.is_outside:
            return ""
        if not team.worker and self.run.settings.escalate and any(map(stores.ATTEMPTS.get, tasks)):
            return self.run.settings.escalate[-1]
        return team.name

    def _can_work(self, number: int) -> bool:
        """A sign-off or a question waits for its own answer."""
        state = self.states.get(number)
        if state is None or self.news[number]:
            return True
        if state.ended and state.ended.question:
            return False
        signs_off = state.request is not None and state.request.kind == "confirm"
        return not signs_off and Link(self.run, self.key, number).can_go_on(state)


@dataclass
class _ChildJob(Job):
    """A child's work until it stops. It `had_all` if it was lent all the money that there was."""

    batch: Batch
    number: int
    asked_usd: float = 0.0
    had_all: bool = False

    def share(self, running: int) -> BudgetShare | None:
        batch = self.batch
        if not batch.model:
            return None
        # Half of the money stays free, for a child that needs more and for after a kill.
        width = min(batch.width, len(batch.queue) + running)
        fair = batch.run.meter.room() / (2 * width - running)
        self.asked_usd = max(batch.need_usd, min(CHILD_USD, fair))
        return BudgetShare(self.asked_usd, batch.least_usd, batch.model)

    def task(self, allowance: Allowance | None, running: int) -> Task:
        batch, run = self.batch, self.batch.run
        child, state = batch.children[self.number], batch.states.get(self.number)
        self.had_all = bool(allowance and allowance.usd < self.asked_usd and not running)
        options = replace(
            run.options,
            place=replace(run.options.place, on_use=None),
            parent=Parent(run.state.run, allowance),
            watcher=Watcher(),
            owns_signals=False,
        )
        if state is None:
            child, options = link.handed_down(run, child, options)
        elif state.restarts:  # It may have escalated, and keeps its own team.
            options = replace(options, model=None, base_url=None, worker=None)
        run_id, news = state.run if state else "", batch.news.pop(self.number, [])
        return partial(
            work_apart, child, run_id, news, options, batch.folder(self.number), batch.base
        )

    def finish(self, result: Any, loan: Loan | None) -> None:
        batch, is_lost = self.batch, isinstance(result, Lost)
        state = self._collect(None if is_lost else loan)
        if result:
            batch.errors[self.number] = result.why if is_lost else result
        elif state and loan and loan.allowance.usd and _is_out_of_money(state):
            batch.need_usd = max(batch.need_usd, 2 * loan.allowance.usd)
            if self.had_all:
                batch.least_usd = batch.need_usd
            batch.queue.appendleft(self)
            return
        how = batch.errors.get(self.number) or (verdict(state) if state else "")
        batch.run.say(f"  {batch.parts[self.number].name}: {how}")

    def interrupted(self, loan: Loan | None) -> None:
        self._collect(loan)

    def _collect(self, loan: Loan | None) -> State | None:
        before = self.batch.states.get(self.number)
        state = self.batch.read(self.number, worked=True)
        if loan:
            usage, usd = _spent_since(before, state)
            loan.settle(usage, usd if not state or state.spending.cost_known else None, known=usd)
        return state


def folder_of(run: Run) -> Path:
    """Where the run's children keep their copies."""
    return run.workspace.vault / "rows" / run.state.run


def _spent_since(before: State | None, now: State | None) -> tuple[Usage, float]:
    if now is None:
        return Usage(), 0.0
    earlier = asdict(before.spending.usage if before else Usage())
    usage = Usage(
        **{name: used - earlier[name] for name, used in asdict(now.spending.usage).items()}
    )
    return usage, now.spending.spent_usd - (before.spending.spent_usd if before else 0.0)


def _is_local(event: ev.Event) -> bool:
    """What was rolled back in a copy is for the child's own receipt."""
    return isinstance(event, ev.CommitKept) or (
        isinstance(event, ev.Noted) and event.kind == "rollback"
    )


def _is_out_of_money(state: State) -> bool:
    """Whether a child stopped at the end of its allowance, and not at its actions or its time."""
    return state.ended is not None and state.ended.cap == "allowance"
