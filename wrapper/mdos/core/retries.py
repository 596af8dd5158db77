"""A block's `timeout`, `retry` and `wait`."""

import time
from collections.abc import Callable
from typing import Any

from mdos.core.journal import Action, Outcome, Pace
from mdos.core.journal import events as ev
from mdos.core.run import Run

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0


def arguments(command: str, pace: Pace) -> dict[str, Any]:
    """Approvals are kept by these, so a block with no limit of its own has no such key."""
    return {"command": command} | ({"timeout": pace.timeout} if pace.timeout else {})


def with_retries(run: Run, action: Action, pace: Pace, perform: Callable[[], Outcome]) -> Outcome:
    """Perform the action until it succeeds, or its tries and its time are both used up.

    It keeps its key, so one approval covers every try. What was refused is not tried again.
    """
    deadline = time.monotonic() + pace.wait
    while not (outcome := perform()).ok and not (outcome.refusal or outcome.rolled_back):
        done, left = run.state.this_try.repeats[action.key], deadline - time.monotonic()
        if done >= pace.retry and left <= 0:
            break
        pause = min(FIRST_PAUSE * 2 ** min(done, 10), LONGEST_PAUSE)
        time.sleep(pause if done < pace.retry else min(pause, left))
        if not action.aside:  # It may be running because a cap is reached.
            run.meter.check()
        run.emit(ev.Repeated(action.key))
    return outcome
