"""Retries, then fallback models."""

import os
import time
from collections.abc import Callable, Sequence

from mdos.models.protocol import Attempt, Model, ProviderError, Reply, Request, WindowExceeded

BACKOFF_SECONDS = (0.5, 1.0, 2.0)
LONGEST_WAIT_SECONDS = 60
PATIENCE_SECONDS = 600
REST_SECONDS = 300


class Failover:
    """A run's models, in order of preference. One that has failed goes last for a while."""

    def __init__(self, models: Sequence[Model], attempt: Attempt, say: Callable[[str], None]):
        self._models, self._attempt, self._say = models, attempt, say
        self._resting_until: dict[int, float] = {}

    @property
    def current(self) -> Model:
        """The model that the next request goes to first, and so whose window it must fit."""
        return self._in_order()[0]

    def complete(self, request: Request) -> Reply:
        """Raises WindowExceeded at once, and otherwise a ProviderError when all have failed."""
        failures: list[str] = []
        for model in self._in_order():
            if failures:
                self._say(f"{failures[-1]}; falling back to {model.name}")
            try:
                return self._persist(model, request)
            except WindowExceeded:
                raise
            except ProviderError as error:
                self._resting_until[id(model)] = time.monotonic() + REST_SECONDS
                failures.append(f"{model.name}: {error}")
        raise ProviderError("\n".join(failures))

    def _in_order(self) -> list[Model]:
        now = time.monotonic()
        return sorted(self._models, key=lambda model: self._resting_until.get(id(model), 0) > now)

    def _persist(self, model: Model, request: Request) -> Reply:
        deadline = time.monotonic() + PATIENCE_SECONDS
        for backoff in BACKOFF_SECONDS:
            try:
                return self._attempt(model, request)
            except ProviderError as error:
                if not error.retryable or time.monotonic() > deadline:
                    raise
                wait = error.retry_after
                if wait is None:
                    wait = backoff * (1 - os.urandom(1)[0] / 1024)  # so that runs fall out of step
                elif wait > LONGEST_WAIT_SECONDS:
                    raise ProviderError(f"{error} (it asks for a wait of {wait:.0f} s)") from error
                self._say(f"{model.name}: {error}; trying again in {wait:.1f} s")
            time.sleep(wait)
        return self._attempt(model, request)
