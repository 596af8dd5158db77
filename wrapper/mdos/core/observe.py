"""Observe: a playbook's checks, before the work and after it.

`observation.py` runs one check once. This module says which to run, and records what they show.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from mdos.core.copies import light_copy
from mdos.core.journal import (
    LEFT_OUT,
    Check,
    CheckResult,
    Manifest,
    Report,
    Scope,
    in_git,
)
from mdos.core.journal import events as ev
from mdos.core.observation import Observation, observe, observe_until, report_of
from mdos.core.run import Run
from mdos.guards.verify import comparing
from mdos.guards.verify.rules import could_not_run

# A check that negates, excuses or filters a runner may well pass while tests fail.
_EXPECTS_FAILURES = re.compile(r"(?:^|[\s;(])!\s|\||\$\(")


def take_baseline(run: Run) -> None:
    """See the current step's checks and the task's, before an agent's work can change them."""
    state = run.state
    before_work(run, f"step{state.cursor}", state.step.checks, "step")
    if not state.progress.plan_fixed and state.verdict is None:
        before_work(run, "task", state.playbook.checks, "task")


def take_baseline_from(run: Run, before: Manifest) -> None:
    """For work that is done already: see the task's checks in a copy with the earlier files."""
    state = run.state
    if not state.playbook.checks:
        return
    with light_copy(run, before, *state.decisions, *state.progress.checks.values()) as copy:
        before_work(copy, "task", state.playbook.checks, "task")
        run.emit(*(replace(checked, tree=-1) for checked in copy.state.progress.checks.values()))


def check_step(run: Run) -> list[ev.Checked]:
    """The current step's checks that fail. Raises Unverified if they only could not run."""
    step = run.state.step
    unmet = after_work(run, f"step{run.state.cursor}", step.checks, "step")
    failed = [checked for checked in unmet if checked.result.after == "fail"]
    if unmet and not failed:
        raise could_not_run(f"The check of “{step.title}”", unmet[0].detail)
    return failed


def before_work(run: Run, prefix: str, checks: Sequence[Check], scope: Scope) -> None:
    """Take each check's result from before the model's work, once.

    A check's own changes never count as work. So if the checks changed files, those that
    failed run again: one that then passes has passed with no work done. So does one in which
    tests failed, since a test is proof only if it fails twice.
    """
    taken = {key for key, checked in run.state.progress.checks.items() if checked.result.before}
    fresh = {f"{prefix}.{n}": c for n, c in enumerate(checks) if f"{prefix}.{n}" not in taken}
    if not fresh:
        return
    seen = {key: observe(run, f"before.{key}", check) for key, check in fresh.items()}
    changes = (change for one in seen.values() for change in one.outcome.changes)
    changed_files = any(c.after != LEFT_OUT and not in_git(c.path) for c in changes)
    events = []
    for key, one in seen.items():
        flaky: set[str] = set()
        if changed_files and one.status != "pass":
            one = observe(run, f"again.{key}", fresh[key])
        elif one.status == "fail" and one.report and one.report.named("fail"):
            flaky = comparing.flipped(one.report, observe(run, f"again.{key}", fresh[key]).report)
        result, report = replace(blank(fresh[key], scope), before=one.status), one.outcome.report
        checked = ev.Checked(key, result, one.detail, report, report, run.state.footprint.tree)
        events.append(replace(checked, flaky=tuple(sorted(flaky))))
    run.emit(*events)


def after_work(run: Run, prefix: str, checks: Sequence[Check], scope: Scope) -> list[ev.Checked]:
    """Run the checks, and return those that did not pass."""
    results = []
    for number, check in enumerate(checks):
        key = f"{prefix}.{number}"
        earlier = run.state.progress.checks.get(key) or ev.Checked(key, blank(check, scope))
        results.append(_after(run, check, earlier))
        run.emit(results[-1], *flaky_note(results[-1]))
    return [c for c in results if c.result.after != "pass" and not c.waived]


def _after(run: Run, check: Check, earlier: ev.Checked) -> ev.Checked:
    """A test that fails anew gets a second run, in case it is flaky."""
    before, seen = (
        report_of(run, earlier.first_report),
        observe_until(run, f"after.{earlier.key}", check),
    )
    flaky = set(earlier.flaky)
    if earlier.tree == run.state.footprint.tree:
        flaky |= comparing.flipped(report_of(run, earlier.report), seen.report)
    if before and seen.status == "fail" and _has_relapsed(before, seen.report, flaky):
        first, seen = seen, observe(run, f"after.again.{earlier.key}", check)
        flaky |= comparing.flipped(first.report, seen.report)
    failing = comparing.failing(seen.report)
    waived = seen.status == "fail" and bool(failing) and failing <= flaky
    why = _no_pass(run, check, before, seen, flaky) if seen.status == "pass" or waived else ""
    status = "fail" if why else seen.status
    return replace(
        earlier,
        result=replace(earlier.result, after=status, old_tests=None, old_code=None),
        detail=f"It exited with {seen.outcome.exit}, but {why}.\n{seen.detail}"
        if why
        else seen.detail,
        report=seen.outcome.report,
        tree=run.state.footprint.tree,
        why=why,
        waived=waived and not why,
        flaky=tuple(sorted(flaky)),
        no_proof="" if not flaky or comparing.turned(before, seen.report, flaky) else "flaky",
    )


def still_holds(run: Run, check: Check, earlier: ev.Checked) -> bool:
    again = _after(run, check, replace(earlier, key=f"end.{earlier.key}"))
    return again.result.after == "pass" or again.waived


def _has_relapsed(before: Report, now: Report | None, flaky: set[str]) -> bool:
    fresh = comparing.broken(before, now) - flaky
    return bool(fresh & before.named("pass") if before.whole else fresh)


def _no_pass(
    run: Run, check: Check, before: Report | None, seen: Observation, flaky: set[str]
) -> str:
    """Why the runner's own report belies the exit code, if it does."""
    if _EXPECTS_FAILURES.search(check.command):
        if comparing.failing(seen.report):
            return ""
    elif still := comparing.failing(seen.report) - flaky:
        return f"these tests fail: {comparing.names(still)}"
    if before and flaky:
        steady = {test: status for test, status in before.tests.items() if test not in flaky}
        before = replace(
            before, tests=steady, passed=before.passed - len(flaky & before.named("pass"))
        )
    if not comparing.vanished(before, seen.report, tests_changed=False):
        return ""
    from mdos.guards.verify.work import tell_apart

    work = tell_apart(run.project, run.state)
    if seen.report and work.altered and not work.uncovered(run.state.playbook.may_change):
        return ""
    return comparing.vanished(before, seen.report, tests_changed=bool(work.altered))


def flaky_note(checked: ev.Checked) -> list[ev.Noted]:
    text = f"Flaky, so neither proof nor a veto: {comparing.names(checked.flaky)}"
    return [ev.Noted("warning", text)] if checked.flaky else []


def blank(check: Check, scope: Scope) -> CheckResult:
    return CheckResult(check.claim, check.command.strip(), check.author, scope=scope)
