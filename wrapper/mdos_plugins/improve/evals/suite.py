"""Grading a commit's case: its tests, and the rest of `test`, must do as well as on the commit."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Final, Literal

from mdos.api import (
    SUITE_CLAIM,
    Check,
    Observation,
    Playbook,
    Waiting,
    count,
    digest,
    first,
    is_test,
    phrases,
)
from mdos_plugins.improve.evals.cases import Unusable
from mdos_plugins.improve.evals.frozen import Copy, unpack
from mdos_plugins.improve.evals.starts import Start, age

_FAILING: Final = ("fail", "broken")


@dataclass(frozen=True)
class Standard:
    """What one command of `test` showed on the commit. Tests are known by digests of their names.

    `owed` must pass. `excused` failed there too, as did `failures` in all, named or not.
    """

    owed: tuple[str, ...] = ()
    excused: tuple[str, ...] = ()
    failures: int = 0
    seconds: float = 0.0


def set_standards(copy: Copy, start: Start) -> tuple[Standard, ...]:
    """Run the commit's tests on it, then on its parent. Raises Unusable unless some turn."""
    _put_tests(copy, start)
    unpack(start.fix, copy.project)
    age(start.fix, copy.project)
    standards = []
    for seen, seconds in _observe(copy, start, None):
        if seen.reading.state == "not-run":
            raise Unusable(f"its tests do not run with today's dependencies: {seen.reading.cause}")
        failures = seen.report.failed if seen.report else 0
        standards.append(Standard(_marks(seen, "pass"), _marks(seen, *_FAILING), failures, seconds))
    unpack({path: start.files.get(path, "") for path in start.fix}, copy.project)
    before = [seen for seen, _ in _observe(copy, start, _timeout(standards))]
    pairs = list(zip(standards, before, strict=True))
    if not any(_shortfall(replace(standard, owed=()), seen) for standard, seen in pairs):
        if failures := sum(standard.failures for standard in standards):
            failing = count(failures, "test")
            raise Unusable(
                f"it makes no test pass, and with today's dependencies it fails {failing}"
            )
        raise Unusable("its tests pass on its parent too")
    # A test that only the commit has may lie in its code, such as a doctest. Nobody owes that.
    return tuple(
        replace(standard, owed=tuple(sorted({*standard.owed} & {*_marks(seen, "pass", "fail")})))
        for standard, seen in pairs
    )


def grade(copy: Copy, start: Start, standards: tuple[Standard, ...], altered: list[str]) -> str:
    """How the work falls short, if it does. `altered` are its own tests, and what they rely on."""
    put_back = (path for path in altered if path not in start.fix)
    unpack({path: start.files.get(path, "") for path in put_back}, copy.project)
    _put_tests(copy, start)
    if copy.lent:
        copy.lent.put_in(copy.project)
    for standard, (seen, _) in zip(
        standards, _observe(copy, start, _timeout(standards)), strict=True
    ):
        if shortfall := _shortfall(standard, seen):
            return "\n".join([shortfall, *phrases.excerpt(seen.detail, 10, 10)])
    return ""


def _put_tests(copy: Copy, start: Start) -> None:
    gone = {path: "" for path in start.files if is_test(path)}
    unpack(gone | start.tests, copy.project)


def _timeout(standards: Iterable[Standard]) -> float:
    """Code that lacks the fix may loop for ever."""
    return 60 + 10 * max(standard.seconds for standard in standards)


def _observe(copy: Copy, start: Start, timeout: float | None) -> list[tuple[Observation, float]]:
    """An observation of each command, with its seconds."""
    observed = []
    with copy.runs().unsaved(Playbook("tests", "", timeout=timeout)) as run:
        run.recover()
        for command in start.test:
            began = time.monotonic()
            try:
                seen = run.observe("test", Check(SUITE_CLAIM, command))
            except Waiting as wait:
                raise Unusable(f"`test` needs an approval, and a trial has none: {wait}") from wait
            observed.append((seen, round(time.monotonic() - began, 3)))
    return observed


def _marks(seen: Observation, *statuses: Literal["pass", "fail", "broken"]) -> tuple[str, ...]:
    return tuple(map(_mark, seen.report.named(*statuses))) if seen.report else ()


def _mark(test: str) -> str:
    return digest(test)[:10]


def _shortfall(standard: Standard, seen: Observation) -> str:
    if seen.reading.state == "not-run":
        return f"The tests did not run: {seen.reading.cause}"
    failing = seen.report.named(*_FAILING) if seen.report else ()
    if fresh := sorted(test for test in failing if _mark(test) not in standard.excused):
        return f"These tests fail: {', '.join(first(fresh, 5))}"
    if seen.report and seen.report.failed > standard.failures:
        return f"{count(seen.report.failed, 'test')} failed."
    if missing := set(standard.owed).difference(_marks(seen, "pass")):
        return f"{count(len(missing), 'test')} that must pass did not run."
    return ""
