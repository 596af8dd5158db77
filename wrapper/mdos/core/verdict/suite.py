"""One command of the `test` setting, compared test by test with how it was."""

import re
from dataclasses import replace
from functools import cached_property

from mdos.core.failure_text import failure_text
from mdos.core.journal import TIMED_OUT, Change, Check, CheckResult, CheckStatus
from mdos.core.journal import events as ev
from mdos.core.observation import Observation, observe, without
from mdos.core.observe import blank, flaky_note
from mdos.core.run import Run
from mdos.core.verdict import crosswise, remembered
from mdos.guards.verify import comparing
from mdos.guards.verify.rules import SUITE, SUITE_CLAIM
from mdos.guards.verify.work import Reliance, Work
from mdos.system.common.phrases import count, one_line
from mdos.system.runners import RUNNERS, SILENT, Reading
from mdos.system.shell import invoked, script
from mdos.system.snapshots import diff

SLOW_SECONDS = 20


class Suite:
    """A green suite costs one run. It runs on the project as it was only when that matters."""

    def __init__(self, run: Run, work: Work, command: str, number: int) -> None:
        self.run, self.work = run, work
        self.check = Check(SUITE_CLAIM, command)
        self.key = f"{SUITE}.{number}" if number else SUITE
        earlier = run.state.progress.checks.get(self.key)
        self.flaky = set(earlier.flaky if earlier else ())
        self.checked = ev.Checked(self.key, blank(self.check, "test"), no_proof="no-turn")
        self.hides_failures = False  # A test fails as it was, and no longer does as it is.

    def hold(self) -> None:
        """Record whether the work broke a test, or that this is not known."""
        seen = observe(self.run, f"after.{self.key}", self.check)
        why = self._regression(seen)
        if why and self.before.remembered:  # The machine may have changed since.
            self.before = remembered.look(self.run, self._all_changes, self.check, anew=True)
            why = self._regression(seen)
        if why and seen.outcome.exit != TIMED_OUT:
            first, seen = seen, observe(self.run, f"after.again.{self.key}", self.check)
            self._note_flaky(first, seen)
            why = self._regression(seen)
        self.now = seen
        remembered.note(self.run, self.check, seen)
        if why and seen.outcome.exit not in (0, TIMED_OUT) and not seen.reading.tests:
            # The old code ran in a copy. Blame the work only if the new code fails in one too.
            with without(self.run, ()) as look:
                copied = look(self.check)
            if self._has_run(copied):
                why = self._regression(copied)
                seen = copied if why else seen
        status: CheckStatus = "fail" if _is_red(seen) else "pass"
        if why:
            status = "fail"
            output = failure_text(self.run, seen.outcome, seen.report, self._to_show(seen))
            detail = f"The work broke the project's tests: {why}.\n{output}"
            checked = replace(self.checked, detail=detail, why=why)
        elif unknown := self._unknown(seen):
            status, checked = "error", replace(self.checked, detail=seen.detail, why=unknown)
        else:
            checked = replace(self.checked, detail=seen.detail, waived=status == "fail")
        self._record(replace(checked.result, after=status), checked)

    def limits(self) -> list[str]:
        """What keeps a run that broke no test from being known to have broken none at all."""
        reading, command = self._reading(self.now), f"`{one_line(self.check.command, 100)}`"
        if reading.cause == SILENT and not self.checked.no_proof:
            return []  # It failed on the old code, so it does test something.
        if reading.state == "not-run":
            return [f"As for {command}, {reading.cause.rstrip('.')}."]
        said = []
        if reading.failed and not self._may_fail:
            ran = count(reading.tests or 0, "test")
            said.append(f"{command} ran {ran}, of which {reading.failed} failed, but none anew.")
        elif reading.failed:
            said.append(f"{command} has {count(reading.failed, 'failing test')}.")
        if reading.unloaded:
            files = comparing.names(reading.unloaded)
            said.append(f"These could not be loaded, so their tests did not run: {files}.")
        return said

    def seek_proof(self) -> None:
        """See whether a test that fails on the code as it was, twice, passes now."""
        if not self.work.code:
            return self._record(replace(self.checked.result, old_code="pass"), self.checked)
        is_slow = self.now.outcome.seconds > SLOW_SECONDS
        if self.run.options.seal and is_slow and not self.work.tests:
            return None  # A host is kept waiting, and no new test could be the proof.
        old = self.before if not self.work.tests else None
        bites = False
        if old is None or self._has_turned(old):
            with without(self.run, crosswise.code_changes(self.work)) as look:
                old = old or look(self.check)
                if self._has_turned(old):
                    again = look(self.check)
                    self._note_flaky(old, again)
                    bites = self._has_turned(old) and self._has_turned(again)
        status: CheckStatus = "fail" if bites else "pass"
        if old.status == "error":
            status = "error"
        result = replace(self.checked.result, old_code=status if self.work.tests else None)
        checked = replace(self.checked, why=old.detail if old.status == "error" else "")
        if bites or self.flaky:
            checked = replace(checked, no_proof="" if bites else "flaky")
        return self._record(result, checked)

    def against_old_tests(self) -> list[ev.Checked]:
        """The suite, if the work breaks it as it was. New tests alone cannot hide that."""
        if not self.work.altered:
            return []
        taken_back = crosswise.test_changes(self.run, self.work, [self.check.command])
        seen = remembered.look(self.run, taken_back, self.check)
        if seen.remembered and _is_red(seen):
            seen = remembered.look(self.run, taken_back, self.check, anew=True)
        still_failing = comparing.failing(seen.report) - self.flaky
        self.hides_failures = bool(still_failing - comparing.failing(self.now.report)) or (
            _is_red(seen) and not _is_red(self.now) and not self.flaky
        )
        why = seen.detail if seen.status == "error" else self._regression(seen, old_tests=True)
        status: CheckStatus = "error" if seen.status == "error" else "fail" if why else "pass"
        self._record(replace(self.checked.result, old_tests=status), replace(self.checked, why=why))
        return [self.checked] if why else []

    @cached_property
    def before(self) -> Observation:
        return remembered.look(self.run, self._all_changes, self.check)

    @property
    def _all_changes(self) -> list[Change]:
        return [*self.work.tests, *crosswise.code_changes(self.work)]

    @property
    def _may_fail(self) -> bool:
        """A part's tests may come first. The whole's own verdict holds the code to them."""
        return self.run.state.playbook.is_part and not self.work.code

    def _regression(self, seen: Observation, *, old_tests: bool = False) -> str:
        """What is known to be worse than before, if anything. A test that already failed is not."""
        if seen.outcome.blocked or (_is_red(seen) and self._may_fail):
            return ""
        failing = comparing.failing(seen.report) - self.flaky
        if seen.status == "pass" and not failing and not self._is_suspect(seen):
            return ""
        before = self.before
        if before.status == "error" or before.outcome.exit == TIMED_OUT:
            return ""
        if seen.outcome.exit == TIMED_OUT:
            return "they no longer finish in time" if self._has_run(before) else ""
        if broken := self._broken(seen):
            return f"these fail now: {comparing.names(broken)}"
        if not self._has_run(before) and _is_red(seen):
            return ""
        if _is_red(seen) and not self.flaky:
            if not _is_red(before):
                return "they passed before"
            if not seen.reading.tests:
                return "they ran before, and no longer do"
            if comparing.unnamed_failures(seen.report) > comparing.unnamed_failures(before.report):
                return "more of them fail than before"
        if self.flaky and seen.report:
            return ""
        passing = before.report and replace(
            before.report, tests={t: s for t, s in before.report.tests.items() if s == "pass"}
        )
        changed = bool(self.work.altered) and not old_tests
        return comparing.vanished(passing, seen.report, tests_changed=changed)

    def _broken(self, seen: Observation) -> set[str]:
        before = self.before
        if self._has_run(before):
            return comparing.broken(before.report, seen.report) - self.flaky
        if before.report:
            return comparing.broken_in_part(before.report, seen.report) - self.flaky
        return set()

    def _to_show(self, seen: Observation) -> set[str]:
        return self._broken(seen) or comparing.failing(seen.report)

    def _unknown(self, seen: Observation) -> str:
        """Why a run that shows nothing broken does not show that nothing is."""
        if seen.status == "fail" and self._may_fail:
            return ""
        if not self._has_run(seen):
            advice = ": raise `timeout`" if seen.outcome.exit == TIMED_OUT else ""
            return self._reading(seen).cause + advice
        if comparing.failing(seen.report) <= self.flaky or self._has_run(self.before):
            return ""
        return f"it fails, and on the code as it was, {self._reading(self.before).cause}"

    def _has_run(self, seen: Observation) -> bool:
        """A script that passes in silence is taken at its word, unless it could never fail."""
        reading = self._reading(seen)
        if reading.cause == SILENT:
            return script.can_fail(self.check.command)
        return reading.state != "not-run"

    def _reading(self, seen: Observation) -> Reading:
        """A script behind the command may be a chain too, in which some runner had no turn."""
        reading = seen.reading
        if reading.state != "read" or seen.outcome.ok or not seen.report:
            return reading
        if seen.report.runs >= self._runner_calls:
            return reading
        cause = "it stopped short, since a script of its has several test commands and one failed"
        return replace(reading, state="not-run", cause=f"{cause}: list them apart under `test`")

    @cached_property
    def _runner_calls(self) -> int:
        return Reliance(self.run.project, self.run.state, ()).runner_calls(self.check.command)

    def _has_turned(self, old: Observation) -> bool:
        """Whether something that failed in that run of the old code passes now."""
        if old.status == "error" or not _is_red(old):
            return False
        if self.now.report and comparing.failing(old.report):
            return comparing.turned(old.report, self.now.report, self.flaky)
        return not _is_red(self.now) and not self.flaky

    def _note_flaky(self, one: Observation, other: Observation) -> None:
        """Of two runs of the same tree. Where no test is named, the whole command is flaky."""
        if one.report and other.report:
            self.flaky |= comparing.flipped(one.report, other.report)
        elif one.status != other.status:
            self.flaky.add(self.check.command)

    def _is_suspect(self, seen: Observation) -> bool:
        """Whether an exit code of 0 may hide tests that the code itself kept from running."""
        if seen.report is None:
            programs = invoked([self.check.command]).programs
            return not seen.outcome.output.strip() or any(name in programs for name in RUNNERS)
        if not seen.report.passed:
            return True
        changes = (
            diff(self.run.project.store, self.work.code, 1 << 20) if seen.report.skipped else ""
        )
        return bool(re.search(r"(?im)^\+.*(skip|xfail)", changes))

    def _record(self, result: CheckResult, checked: ev.Checked) -> None:
        if "before" in vars(self):  # It has been run.
            failed = self.before.status == "pass" and _is_red(self.before)
            result = replace(result, before="fail" if failed else self.before.status)
        self.checked = replace(checked, result=result, flaky=tuple(sorted(self.flaky)))
        self.run.emit(self.checked, *flaky_note(self.checked))


def _is_red(seen: Observation) -> bool:
    """A runner may be told to exit with 0 though tests fail."""
    return seen.status != "pass" or bool(seen.report and seen.report.failed)
