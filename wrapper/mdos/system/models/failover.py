"""Retries, and fallback models."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mdos.system.common import UsageError
from mdos.system.models.protocol import (
    Attempt,
    Model,
    ProviderError,
    Reply,
    Request,
    WindowExceeded,
)

QUICK_RETRIES = 3
QUICK_WAIT_SECONDS = 60
LONGEST_BACKOFF_SECONDS = 30
RETRY_SECONDS = 120
LONGEST_SECONDS = 600
REST_SECONDS = 300


@dataclass
class _Turn:
    """One model's tries at one request. `due` is measured in the request's seconds of waiting."""

    model: Model
    began: float = math.inf
    failures: int = 0
    billed: int = 0
    due: float = 0.0
    is_quick: bool = True
    problem: str = ""


class Failover:
    """A run's models, in order of preference. One that has failed goes last for a while.

    Each gets a few quick retries. If none answers, then with `slow_retries` those whose trouble
    may pass are tried in turn, at longer intervals.
    """

    def __init__(
        self,
        models: Sequence[Model],
        attempt: Attempt,
        say: Callable[[str], None],
        *,
        slow_retries: bool = True,
    ) -> None:
        self._models, self._attempt, self._say = models, attempt, say
        self._retry_seconds = 0.0
        if slow_retries:
            self._retry_seconds = seconds_in("MDOS_RETRY_SECONDS", RETRY_SECONDS, 0)
        self._resting_until: dict[int, float] = {}

    @property
    def current(self) -> Model:
        """The model that the next request goes to first, and so whose window it must fit."""
        return self._in_order()[0]

    def complete(self, request: Request) -> Reply:
        """Raises WindowExceeded at once, and otherwise a ProviderError when all have failed."""
        turns = [_Turn(model) for model in self._in_order()]
        turn, hopeful, waited = turns[0], list(turns), 0.0
        while True:
            try:
                return self._try(turn, request)
            except WindowExceeded:
                raise
            except ProviderError as error:
                if not self._put_off(turn, error, waited):
                    hopeful.remove(turn)
                if not turn.is_quick:
                    self._resting_until[id(turn.model)] = time.monotonic() + REST_SECONDS
            if not hopeful:
                raise ProviderError("\n".join(each.problem for each in turns))
            failed, turn = turn, min(hopeful, key=lambda t: -1 if t.is_quick else t.due)
            if turn.failures:
                wait = max(0.0, turn.due - waited)
                which = "" if turn == failed else f" {turn.model.name}"
                self._say(f"{failed.problem}; trying{which} again in {wait:.1f} s")
                time.sleep(wait)
                waited += wait
            else:
                self._say(f"{failed.problem}; falling back to {turn.model.name}")

    def _in_order(self) -> list[Model]:
        now = time.monotonic()
        return sorted(self._models, key=lambda model: self._resting_until.get(id(model), 0) > now)

    def _try(self, turn: _Turn, request: Request) -> Reply:
        turn.began = min(turn.began, time.monotonic())
        reply = self._attempt(turn.model, request)
        if reply.refusal:
            raise ProviderError(f"it refused to answer: {reply.refusal}")
        if reply.truncated:
            self._say(f"{turn.model.name}: the reply was cut off at the output limit")
        self._resting_until.pop(id(turn.model), None)
        return reply

    def _put_off(self, turn: _Turn, error: ProviderError, waited: float) -> bool:
        """Note a failure, and when to try again. False if that is never."""
        turn.failures += 1
        turn.billed += error.maybe_billed
        turn.problem = f"{turn.model.name}: {error}"
        early = turn.failures <= QUICK_RETRIES
        backoff = min(2 ** min(turn.failures, 10) / 4, LONGEST_BACKOFF_SECONDS)
        wait = backoff * (1 - os.urandom(1)[0] / 1024)  # so that runs fall out of step
        if error.retry_after is not None:
            wait = error.retry_after if early else max(wait, error.retry_after)
        if wait > QUICK_WAIT_SECONDS:
            turn.problem += f" (it asks for a wait of {wait:.0f} s)"
        in_time = time.monotonic() + wait - turn.began <= LONGEST_SECONDS + self._retry_seconds
        may_pass = error.retryable and in_time and turn.billed <= QUICK_RETRIES
        turn.due = waited + wait
        turn.is_quick &= may_pass and early and wait <= QUICK_WAIT_SECONDS
        return turn.is_quick or (may_pass and waited < self._retry_seconds)


def seconds_in(variable: str, default: float, least: float) -> float:
    given = os.environ.get(variable) or default
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= 86_400:
        fix = f"set it to a number of seconds, from {least:g} to 86400"
        raise UsageError(f"{variable} is {given!r}", fix=fix)
    return seconds
