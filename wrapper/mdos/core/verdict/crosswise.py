"""The crosswise runs: the old tests on the new code, and the new tests on the old."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from mdos.core.journal import Change, Check, Outcome
from mdos.core.journal import events as ev
from mdos.core.observation import Observation, report_of, twice, without
from mdos.core.run import Run
from mdos.guards.verify import comparing
from mdos.guards.verify.pins import is_code
from mdos.guards.verify.work import Work
from mdos.system.shell import invoked

# A check made of these alone runs no test: it only reads files.
_READERS = {"grep", "egrep", "rg", "test", "[", "wc", "cat", "head", "tail", "ls", "find", "git"}


def test_changes(run: Run, work: Work, commands: Sequence[str]) -> list[Change]:
    """What to take back for `old_tests`. What the person lets change stays, unless that is all.

    New tests stay too if a check names one, since it could not run without them.
    """
    text, runs = "\n".join(commands), invoked(commands, run.state.variables)
    named = any(os.path.basename(c.path) in text or runs.script(c.path) for c in work.added)
    altered = work.uncovered(run.state.playbook.may_change) or work.altered
    return altered if named else altered + work.added


def code_changes(work: Work) -> list[Change]:
    return work.code + work.generated


def old_tests(run: Run, work: Work, held: Mapping[str, Check]) -> list[ev.Checked]:
    """Run the checks that hold with the tests as they were. Returns those that then fall short."""
    unmet = []
    commands = [check.command for check in held.values()]
    with without(run, test_changes(run, work, commands)) if held else nullcontext() as look:
        results = {key: look(check) for key, check in held.items() if look}
    for key, seen in results.items():
        checked = run.state.progress.checks[key]
        why = _why_unmet(run, work, checked, seen)
        status = "fail" if why and seen.status == "pass" else seen.status
        checked = replace(checked, result=replace(checked.result, old_tests=status), why=why)
        run.emit(checked)
        unmet += [checked] if why else []
    return unmet


def old_code(run: Run, work: Work, held: Mapping[str, Check]) -> None:
    """Run them with the code as it was. If none changed, that is how they have just passed."""
    results = dict.fromkeys(held, Observation("pass", "", None, Outcome(0)))
    flaky: dict[str, set[str]] = {}
    if held and work.code:
        with without(run, code_changes(work)) as look:
            for key, check in held.items():
                checked = run.state.progress.checks[key]
                failed = comparing.failing(report_of(run, checked.first_report))
                results[key], flaky[key] = twice(look, check, failed - set(checked.flaky))
    for key, seen in results.items():
        checked = run.state.progress.checks[key]
        checked = replace(checked, flaky=tuple(sorted({*checked.flaky, *flaky.get(key, ())})))
        checked = replace(checked, result=replace(checked.result, old_code=seen.status))
        if not comparing.turned(seen.report, None, checked.flaky):
            checked = replace(checked, no_proof="flaky")
        run.emit(replace(checked, why=seen.detail) if seen.status == "error" else checked)


def _why_unmet(run: Run, work: Work, checked: ev.Checked, seen: Observation) -> str:
    """How a check fell short under the old tests, unless merely because its own tests are new."""
    before, failing = report_of(run, checked.first_report), comparing.failing(seen.report)
    is_task = checked.result.scope == "task"
    if seen.status == "error":
        return seen.detail
    if seen.status == "pass":
        gone = comparing.vanished(before, seen.report, tests_changed=False) if is_task else ""
        return "" if checked.flaky or failing else gone
    if seen.report and not (seen.report.tests or seen.report.passed):  # It selects a new test.
        had_tests = is_task and before and (before.tests or before.passed)
        return "none of the old tests ran" if had_tests else ""
    if failing:
        failing -= set(checked.flaky)
        if before and before.whole and work.added and not before.named("broken"):
            failing &= before.tests.keys() | {t for t in failing if not _is_in(t, work.added)}
        return f"these tests fail: {comparing.names(failing)}" if failing else ""
    return (
        ""
        if _only_reads_tests(checked.result.command, work)
        else f"this check fails: {checked.result.claim}"
    )


def _is_in(test: str, files: Sequence[Change]) -> bool:
    return any(os.path.splitext(os.path.basename(file.path))[0] in test for file in files)


def _only_reads_tests(command: str, work: Work) -> bool:
    """Whether the check is about the tests themselves, such as that one was added."""
    runs = invoked([command])
    data = [c for c in work.altered if not is_code(c.path) and os.path.basename(c.path) in command]
    return runs.programs <= _READERS and not (runs.scripts or data)
