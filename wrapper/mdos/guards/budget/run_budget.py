"""A run's money: each amount is reserved under the run's cap and the day's, then settled."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NoReturn

from mdos.cli.views import HELD
from mdos.core.journal import Cap, Journal, SavedJournal, Usage, Waiting
from mdos.core.journal import events as ev
from mdos.guards.budget.caps import Caps
from mdos.guards.budget.ledger import Ledger
from mdos.guards.budget.running_cost import RunningCost
from mdos.system.common import program
from mdos.system.common.phrases import dollars

FILE = "WORKFLOWS/budget.md"
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Hold:
    """A reservation. One for nothing is in neither the ledger nor the journal."""

    key: str
    model: str
    day: date
    usd: float = 0.0


class RunBudget:
    """With no `ledger` the money is prepaid, and `caps.per_run_usd` is all that binds it."""

    def __init__(
        self, journal: Journal, caps: Caps, ledger: Ledger | None, say: Callable[[str], None]
    ) -> None:
        self.journal, self.caps, self.ledger, self.say = journal, caps, ledger, say
        self._holds: dict[str, Hold] = {}
        self._so_far: dict[str, float | None] = {}
        self._running: dict[str, RunningCost] = {}
        self._lock = threading.RLock()
        if lost := HELD.get(journal.state):
            why = "the run was killed before this was settled"
            spent = (ev.Spent(model, Usage(), usd, error=why) for model, usd in lost)
            journal.emit(*spent, HELD.set([]))

    def room(self, children: Sequence[Journal] = ()) -> float:
        """What the run's cap leaves, less its open reservations, within each playbook's own."""
        with self._lock:
            held = sum(hold.usd for hold in self._holds.values())
            cap = min(self.caps.per_run_usd, self.journal.state.own_budget)
            rooms = (child.state.own_budget - child.state.spending.spent_usd for child in children)
            return max(0.0, min([cap - self.journal.state.spending.spent_usd - held, *rooms]))

    def reserve(
        self, model: str, most: float, least: float, children: Sequence[Journal] = ()
    ) -> Hold:
        """Hold between `least` and `most`. Raises Waiting at a cap."""
        key = f"{os.getpid()}-{os.urandom(4).hex()}"
        deadline, said = time.monotonic() + self.caps.wait, False
        while most:
            with self._lock:
                hold = Hold(key, model, date.today(), min(most, self.room(children)))
                if hold.usd < least or not hold.usd:
                    self._stop_at_own_budget(least, children)
                    self._stop_at_runs_cap(least)
                if not self.ledger:
                    return self._keep(hold)
                cap = self.caps.daily_usd
                usd, day = self.ledger.reserve(hold.day, key, cap, hold.usd, least)
                if usd is not None:
                    self.warn_near(day.usd - sum(day.open.values()), "daily_usd")
                    return self._keep(replace(hold, usd=usd))
                is_spent = cap - day.usd + sum(day.open.values()) < least
                if is_spent or time.monotonic() >= deadline:
                    later = "until tomorrow" if is_spent else "for other runs to end"
                    self.stop(
                        "day",
                        f"The daily cap of {dollars(cap)} stops the next call: {dollars(day.usd)} "
                        f"is spent or reserved today, and it may cost {dollars(least)}.",
                        f"Raise `daily_usd` in {FILE} or wait {later}, then {self.go_on()}.",
                    )
            if not said:
                self.say("Other calls have reserved the rest of today's budget. Waiting for them.")
            said = True
            time.sleep(_POLL_SECONDS)
        return Hold(key, model, date.today())

    def report(self, hold: Hold, usd: float | None) -> None:
        """If this process is killed, count `usd` and not the whole hold.

        None is unknown, which the day's cap counts as the whole hold.
        """
        with self._lock:
            if not hold.usd or self._so_far.get(hold.key, math.nan) == usd:
                return
            self._so_far[hold.key] = usd
            if self.ledger:
                if hold.key not in self._running:
                    self._running[hold.key] = self.ledger.track(hold.day, hold.key)
                self._running[hold.key].record(hold.usd if usd is None else usd)
            self.journal.emit(self._held())

    def settle(self, hold: Hold, spent: ev.Spent, *, unknown: float | None = None) -> None:
        """A cost that is not known counts as `unknown`, or else as the whole of what was held."""
        presumed = hold.usd if unknown is None else unknown
        usd = presumed if spent.cost_usd is None else spent.cost_usd
        with self._lock:
            try:
                was_held = self._holds.pop(hold.key, None)
                self._so_far.pop(hold.key, None)
                self.journal.emit(spent, *([self._held()] if was_held else []))
            finally:
                if self.ledger and (hold.usd or usd):
                    self.ledger.settle(hold.day, hold.key, hold.usd, usd)
                if running := self._running.pop(hold.key, None):
                    running.close()
            self.warn_near(self.journal.state.spending.spent_usd, "per_run_usd")

    def warn(self, text: str) -> None:
        """Tell the person, once in a run, and keep it for the receipt."""
        with self._lock:
            if all(note.text != text for note in self.journal.state.notes):
                self.journal.emit(ev.Noted("warning", text))
                self.say(text)

    def warn_near(self, used: float, key: str) -> None:
        cap, share = getattr(self.caps, key), self.caps.warn
        if share and used and used >= cap * share / 100:
            self.warn(f"{share}% of `{key}` ({cap:g}) is used.")

    def stop(self, cap: Cap, what: str, how: str) -> NoReturn:
        self.journal.emit(ev.Noted("cap", what, reason="daily-cap" if cap == "day" else ""))
        raise Waiting("budget", f"{what} {how}", cap=cap)

    def go_on(self, budget: float | None = None) -> str:
        flag = "" if budget is None else f" --budget {budget:g}"
        if not isinstance(self.journal, SavedJournal):
            return f"ask again{flag and ' with'}{flag}"
        return f"run `{program()} resume {self.journal.state.run}{flag}`"

    def _stop_at_own_budget(self, least: float, children: Sequence[Journal]) -> None:
        for state in (journal.state for journal in (*children, self.journal)):
            if state.own_budget - state.spending.spent_usd <= least:
                enough = math.ceil(self.journal.state.spending.spent_usd + state.own_budget + least)
                self.stop(
                    "run",
                    f"The `budget` of {dollars(state.own_budget)} in {state.playbook.name} stops "
                    f"the next call: {dollars(state.spending.spent_usd)} is spent, and it may cost "
                    f"{dollars(least)}.",
                    f"To raise it, {self.go_on(max(1, enough))}.",
                )

    def _stop_at_runs_cap(self, least: float) -> NoReturn:
        state, cap = self.journal.state, self.caps.per_run_usd
        source = "`per_run_usd`" if state.spending.budget_usd is None else "--budget"
        source = source if self.ledger else "its allowance"
        enough = math.ceil(
            max(2 * cap, cap - self.room() + least, state.spending.spent_usd + least)
        )
        self.stop(
            "run" if self.ledger else "allowance",
            f"The run's cap of {dollars(cap)} ({source}) stops the next call: "
            f"{dollars(state.spending.spent_usd)} is spent, and it may cost {dollars(least)}.",
            f"To raise the cap, {self.go_on(enough)}." if self.ledger else "Its parent pays.",
        )

    def _keep(self, hold: Hold) -> Hold:
        self._holds[hold.key] = hold
        self.journal.emit(self._held())
        return hold

    def _held(self) -> ev.Stored:
        """What a resumed run must count as spent, should this process be killed."""
        holds = self._holds.values()
        return HELD.set([[h.model, self._so_far.get(h.key, h.usd)] for h in holds])
