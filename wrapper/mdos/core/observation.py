"""An observation: one check, run through the gate on one version of the project.

The version is the project as it is, or a copy `without` some changes. So the old tests can be
run on the new code, or the new tests on the old, and the person's folder is never touched.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from mdos.core.copies import light_copy, perform
from mdos.core.failure_text import failure_text
from mdos.core.journal import (
    Action,
    Change,
    Check,
    CheckStatus,
    Outcome,
    Report,
    backwards,
    content_of,
    decode,
)
from mdos.core.retries import arguments, with_retries
from mdos.core.run import Run
from mdos.guards.verify import comparing
from mdos.guards.verify.rules import SUITE_CLAIM
from mdos.system.common import digest
from mdos.system.runners import Reading, read_run
from mdos.system.snapshots import applied, differences, is_copied
from mdos.system.tools import chain


@dataclass(frozen=True)
class Observation:
    """One run of a check. `report` is what a test runner in it said, if one did."""

    status: CheckStatus
    detail: str
    report: Report | None
    outcome: Outcome
    remembered: bool = False  # from an earlier run on the same files

    @property
    def reading(self) -> Reading:
        blocked = self.outcome.blocked or (self.detail if self.status == "error" else "")
        return read_run(self.outcome.exit, self.outcome.output, self.report, blocked)


Look = Callable[[Check], Observation]
"""Runs a check on one version of the project."""


def observe(run: Run, key: str, check: Check) -> Observation:
    """On the project as it is. A key that has been used gives the recorded result."""
    return seen_in(run, run.gate.perform(_action(key, check)))


def observe_until(run: Run, key: str, check: Check) -> Observation:
    """The same, with the check's `retry` and `wait`. They only make sense after the work."""
    action = _action(key, check)
    return seen_in(run, with_retries(run, action, check.pace, partial(run.gate.perform, action)))


def observe_copy(copy: Run, check: Check) -> Observation:
    """In a run that works in a scratch copy, where nothing is asked and nothing is reused."""
    return seen_in(copy, perform(copy, _action(f"copy{len(copy.journal.events)}", check)))


def twice(look: Look, check: Check, steady: set[str]) -> tuple[Observation, set[str]]:
    """A run of the check, and its tests that a second run shows to be flaky, if any failed.

    The `steady` tests are known to fail on this code, so one of them makes a second run needless.
    """
    seen = look(check)
    failed = seen.report.named("fail") if seen.report else set()
    if not failed or failed & steady:
        return seen, set()
    return seen, comparing.flipped(seen.report, look(check).report)


@contextmanager
def without(run: Run, changes: Sequence[Change]) -> Iterator[Look]:
    """Observe a copy of the project from which `changes` are taken back."""
    project = run.project
    if lost := [change.path for change in changes if not _can_take_back(run, change)]:
        why = f"the snapshot has no copy of {lost[0]}"
        yield lambda check: Observation("error", why, None, Outcome(None))
        return
    manifest = applied(project.tracker.manifest, backwards(changes))
    needed = differences(project.tracker.manifest, manifest)
    if run.options.place.copy:  # This is a copy already.
        made = project.restore(needed)[1]
        yield partial(observe_copy, run)
        project.restore(project.towards({change.path: change.before for change in made}))
        return
    with light_copy(run, manifest) as copy:
        for change in needed:  # So that nothing built from the other version looks up to date.
            with suppress(OSError):
                os.utime(copy.project.root / change.path, follow_symlinks=False)
        for server in run.gate.shell.background.servers():  # Checks must call the copy's own.
            perform(copy, replace(server, key=f"serve{len(copy.journal.events)}"))
        yield partial(observe_copy, copy)


def _can_take_back(run: Run, change: Change) -> bool:
    if not content_of(change.before):
        return True
    return bool(is_copied(str(change.before)) and run.project.store.locate(change.before))


def report_of(run: Run, kept: str) -> Report | None:
    data = run.project.store.get(kept) if kept else None
    return decode(Report, json.loads(data)) if data else None


def _action(key: str, check: Check) -> Action:
    given = arguments(check.command, check.pace)
    if check.author == "model":
        given["author"] = "model"
    if check.claim == SUITE_CLAIM:
        given[chain.ARGUMENT] = True
    return Action(f"{key}.{digest(check.command)[:6]}", "check", "shell", given, check.needs)


def seen_in(run: Run, outcome: Outcome) -> Observation:
    report = report_of(run, outcome.report)
    if blocked := outcome.blocked or (report.problem if report and outcome.ok else ""):
        return Observation("error", blocked.strip(), report, outcome)
    detail = failure_text(run, outcome, report, comparing.failing(report))
    return Observation("pass" if outcome.ok else "fail", detail, report, outcome)
