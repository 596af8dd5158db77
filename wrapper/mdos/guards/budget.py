"""Counts what each attempt at a model call costs."""

import time
from dataclasses import dataclass

from mdos.models.prices import cost, find_price, is_loopback
from mdos.models.protocol import Model, Reply, Request
from mdos.record import events as ev
from mdos.record.errors import Waiting
from mdos.record.journal import Journal
from mdos.record.messages import Usage

MAX_ACTIONS = 100


@dataclass
class Meter:
    journal: Journal

    def check(self) -> None:
        state = self.journal.state
        if state.actions - state.renewed[0] > MAX_ACTIONS:
            raise Waiting("budget", f"The run has taken {MAX_ACTIONS} actions.")

    def attempt(self, model: Model, request: Request) -> Reply:
        began = time.monotonic()
        reply = model.complete(request)
        usage, price = reply.usage or Usage(), find_price(model.name)
        usd = cost(price, usage) if price else 0.0 if is_loopback(model.base_url) else None
        self.journal.emit(ev.Spent(model.name, usage, usd, time.monotonic() - began))
        return reply
