"""The budget guard: every attempt at a model call is priced, reserved, made and settled."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from mdos.cli.views import CAPS
from mdos.core.journal import Journal, Usage
from mdos.core.journal import events as ev
from mdos.guards.budget.caps import LIMITS, Caps, read_caps
from mdos.guards.budget.ledger import Ledger
from mdos.guards.budget.run_budget import FILE, Hold, RunBudget
from mdos.system.common import MdosError, UsageError, Workspace
from mdos.system.common.phrases import count, one_line
from mdos.system.models import (
    MAX_OUTPUT_TOKENS,
    Model,
    Price,
    ProviderError,
    Reasoner,
    Reply,
    Request,
    cost,
    find_price,
    is_loopback,
    worst_input_tokens,
)

FREE = Price(0, 0, 0, 0)
LEAST_USD, MOST_USD = 0.01, 1000.0
# Agents with accounts of their own, and whether each says what it has cost.
_AGENTS = {"codex": False, "claude": True, "worker": True}


@dataclass(frozen=True)
class Allowance:
    """Money that a parent has reserved for a child elsewhere. `asdict` makes it JSON."""

    usd: float
    prices: dict[str, dict[str, Any]]


class UsageReport(Protocol):
    """What a worker has reported. It is `open_ended` if it has done more since.

    It has `finished` if it ended by itself. It calls `on_report` whenever these may have changed.
    """

    usage: Usage
    cost_usd: float | None
    open_ended: bool
    finished: bool
    on_report: Callable[[], None] | None


@dataclass
class Loan:
    """A parent's side of an allowance."""

    allowance: Allowance
    budget: RunBudget
    hold: Hold
    settled: bool = False

    def settle(
        self, usage: Usage, cost_usd: float | None, seconds: float = 0.0, known: float | None = None
    ) -> None:
        """Count what the child really spent, and free the rest.

        Of a cost that is unknown, as a worker's may be, only the part that is `known` counts.
        """
        if not self.settled:
            self.settled = True
            spent = ev.Spent(self.hold.model, usage, cost_usd, seconds)
            if cost_usd is None and known:
                self.budget.journal.emit(replace(spent, usage=Usage(), seconds=0.0))
                spent = replace(spent, cost_usd=known)
            self.budget.settle(self.hold, spent, unknown=known)


class Meter:
    """A child's `payer` is its parent's Meter, or an Allowance if that is in another process."""

    def __init__(
        self,
        journal: Journal,
        workspace: Workspace,
        say: Callable[[str], None],
        payer: "Meter | Allowance | None" = None,
    ) -> None:
        self.journal, self.workspace, self.say, self.payer = journal, workspace, say, payer
        self._dearest: dict[str, float] = {}

    def check(self) -> None:
        """Raise Waiting if the run has used up its actions or its time."""
        budget, state = self._budget, self.journal.state
        caps = budget.caps
        if state.playbook.has_parts and not state.this_try.handed_over:
            return  # Each of its parts has these caps to itself.
        actions = (
            state.spending.actions - len(state.conversation.pending) - state.spending.renewed[0]
        )
        minutes = (state.spending.seconds - state.spending.renewed[1]) / 60
        model_at_work = state.this_try.handed_over and not state.this_try.claimed
        if model_at_work and actions >= caps.max_actions:
            used = f"taken {count(int(caps.max_actions), 'action')} (`max_actions`)"
        elif minutes >= caps.max_minutes:
            used = f"worked for {caps.max_minutes:g} minutes (`max_minutes`)"
        else:
            budget.warn_near(actions, "max_actions")
            budget.warn_near(minutes, "max_minutes")
            return
        lifted = math.isinf(caps.per_run_usd)
        go_on = budget.go_on(
            math.ceil(state.spending.spent_usd + 100) if lifted else caps.per_run_usd
        )
        how = (
            f"Raise that in {FILE} and {budget.go_on()}. Or, to allow as much again once, {go_on}."
        )
        budget.stop("effort", f"The run has {used}.", how)

    def attempt(self, model: Model, request: Request, children: Sequence[Journal] = ()) -> Reply:
        """One paid try at a call, made for this run or for a line of its `children`."""
        budget = self._budget
        if isinstance(self.payer, Meter):
            return self.payer.attempt(model, request, [*children, self.journal])
        price = self._price(model.name, model.base_url)
        hold, limit = self._reserve(model, price, request, children)
        worst = hold.usd if price else None
        began, spent = time.monotonic(), ev.Spent(model.name, Usage(), worst, error="cut short")
        try:
            reply = model.complete(replace(request, max_tokens=limit))
            usd = cost(price, reply.usage) if price and reply.usage else worst
            if reply.cost_usd is not None and 0 <= reply.cost_usd < math.inf:
                usd = reply.cost_usd
                self._dearest[model.name] = max(usd, self._dearest.get(model.name, 0))
            elif hold.usd and not reply.usage:
                budget.warn(f"{model.name} reports no usage, so a call counts as its worst case.")
            spent = ev.Spent(model.name, reply.usage or Usage(), usd)
            return reply
        except MdosError as error:
            billed = isinstance(error, ProviderError) and error.maybe_billed
            spent = replace(spent, cost_usd=worst if billed else 0.0, error=one_line(str(error)))
            raise
        finally:
            spent = replace(spent, seconds=round(time.monotonic() - began, 4))
            budget.settle(hold, spent)
            for journal in children:
                journal.emit(spent)

    @contextmanager
    def engage(
        self, worker: str, report: UsageReport, children: Sequence[Journal] = ()
    ) -> Iterator[float]:
        """Pay for one start of a worker. Gives the dollars that it may spend, or raises Waiting.

        That has no worst case, so it is offered all that is left, and all of that is held.
        If it is stopped, or mdos is killed, it counts as what it had cost by then. If it had
        not yet said, the day's cap counts all that it was offered.
        """
        if isinstance(self.payer, Meter):
            with self.payer.engage(worker, report, [*children, self.journal]) as usd:
                yield usd
            return
        budget, price = self._budget, self._price(worker, "")
        paid, room = _is_paid(worker, price), budget.room(children)
        most = max(LEAST_USD, min(room, MOST_USD))
        hold = budget.reserve(worker, most * paid, LEAST_USD * paid, children)
        is_capped = paid and math.isfinite(min(room, budget.caps.daily_usd))

        def so_far() -> float | None:
            if report.cost_usd is not None or not price:
                return report.cost_usd
            if report.usage == Usage() and not (report.finished or report.open_ended):
                return None
            return hold.usd if report.open_ended else cost(price, report.usage)

        report.on_report = lambda: budget.report(hold, so_far())
        began = time.monotonic()
        try:
            report.on_report()
            yield hold.usd if is_capped else math.inf
        finally:
            spent = so_far()
            if spent:
                self._dearest[worker] = spent
            event = ev.Spent(worker, report.usage, spent, round(time.monotonic() - began, 4))
            budget.settle(hold, event, unknown=0.0 if report.finished else hold.usd)
            for journal in children:
                journal.emit(event)

    def seconds_left(self) -> float:
        """Until the run reaches `max_minutes`."""
        state = self.journal.state
        return self._budget.caps.max_minutes * 60 - (
            state.spending.seconds - state.spending.renewed[1]
        )

    def room(self) -> float:
        """The dollars that the run's cap leaves for calls and loans."""
        return self.payer.room() if isinstance(self.payer, Meter) else self._budget.room()

    @contextmanager
    def lend(
        self, model: str, base_url: str, usd: float, least: float | None = None
    ) -> Iterator[Loan]:
        """Reserve up to `usd` for a child. Raises Waiting if less than `least` is left.

        A loan that is not settled counts as spent in full.
        """
        if isinstance(self.payer, Meter):
            with self.payer.lend(model, base_url, usd, least) as loan:
                yield loan
            return
        budget, price = self._budget, self._price(model, base_url)
        most = usd if _is_paid(model, price) else 0.0
        hold = budget.reserve(model, most, most if least is None else min(least, most))
        prices = {**budget.caps.prices, **({model: price} if price else {})}
        loan = Loan(Allowance(hold.usd, {k: asdict(p) for k, p in prices.items()}), budget, hold)
        try:
            yield loan
        finally:
            loan.settle(Usage(), hold.usd if price else None)

    @cached_property
    def _budget(self) -> RunBudget:
        """Read the caps. That waits for their first use, since looking at a run records nothing."""
        state, problems = self.journal.state, list[UsageError]()
        caps = self._as_given(read_caps(self.workspace.root / FILE, problems.append))
        budget = RunBudget(
            self.journal, caps, None if self.payer else Ledger(self.workspace), self.say
        )
        limits = {key: getattr(caps, key) for key in LIMITS}
        record = {key: "unlimited" if math.isinf(cap) else cap for key, cap in limits.items()}
        record |= {"prepaid": True} if self.payer else {}
        if record != CAPS.get(state):
            self.journal.emit(CAPS.set(record))
        for problem in problems:
            place = f"{FILE}:{problem.line}" if problem.line else FILE
            budget.warn(one_line(f"{place}: {problem.problem}. Fix: {problem.fix}", 400))
        return budget

    def _as_given(self, caps: Caps) -> Caps:
        """The file's caps, with what --budget or a parent puts in their place."""
        state = self.journal.state
        if isinstance(self.payer, Allowance):
            prices = {name: _from_json(price) for name, price in self.payer.prices.items()}
            return replace(
                caps, per_run_usd=state.spending.spent_usd + self.payer.usd, prices=prices
            )
        return (
            caps
            if state.spending.budget_usd is None
            else replace(caps, per_run_usd=state.spending.budget_usd)
        )

    def _price(self, model: str, base_url: str) -> Price | None:
        """None for an agent, whose account may not be billed by the token."""
        named = self._budget.caps.prices
        for name in (model, _bare(model), *(n for n in named if _bare(n) == model)):
            if name in named:
                return named[name]
        if model.partition("/")[0] in _AGENTS:
            return None
        from mdos.system.models.choose import listed_price

        price = find_price(model) or listed_price(model, base_url)
        if price := price or (FREE if is_loopback(base_url) else None):
            return price
        raise UsageError(
            f"{model} has no known price, so no cap could hold it",
            path=self.workspace.root / FILE,
            fix=f'add `prices: {{"{model}": {{input: USD, output: USD}}}}`, per million tokens',
        )

    def _reserve(
        self, route: Model, price: Price | None, request: Request, children: Sequence[Journal]
    ) -> tuple[Hold, int]:
        """Hold the call's worst case, with the longest output limit that there is money for."""
        budget, model = self._budget, route.name
        limit = int(budget.caps.max_output_tokens)
        if request.max_tokens != MAX_OUTPUT_TOKENS:
            limit = min(limit, request.max_tokens)
        elif isinstance(route, Reasoner) and route.reasons(request):
            limit += int(budget.caps.max_reasoning_tokens)
        if price is None or price == FREE:  # A gateway on loopback may report costs all the same.
            likely = self._dearest.get(model, LEAST_USD if _is_paid(model, price) else 0.0)
            return budget.reserve(model, likely, likely, children), limit
        tokens = worst_input_tokens(request)
        rates = [price, *(tier for above, tier in price.tiers if tokens > above)]
        prompt = tokens * max(max(r.input, r.cached, r.cache_written) for r in rates) / 1e6
        per_token = max(rate.output for rate in rates) / 1e6
        most, shortest = prompt + limit * per_token, min(limit, budget.caps.shrink)
        hold = budget.reserve(model, most, prompt + shortest * per_token, children)
        if hold.usd < most:
            limit = max(shortest, int((hold.usd - prompt) / per_token))
        return hold, limit


def _is_paid(model: str, price: Price | None) -> bool:
    return price != FREE if price else _AGENTS[model.partition("/")[0]]


def _bare(name: str) -> str:
    return name.partition("/")[2]


def _from_json(price: dict[str, Any]) -> Price:
    tiers = tuple((above, _from_json(tier)) for above, tier in price["tiers"])
    return replace(Price(**price), tiers=tiers)
