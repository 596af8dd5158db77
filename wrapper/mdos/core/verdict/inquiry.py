"""Gathers the evidence for a verdict, as WORKFLOWS/verify.md directs."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from mdos.core import execute, observe
from mdos.core.journal import Check, Playbook, stores
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.core.verdict import postponed
from mdos.guards.verify import rules, tampering
from mdos.guards.verify.rules import Evidence, Ground
from mdos.system.common.phrases import first
from mdos.system.snapshots import diff
from mdos.workspace.playbooks import operation_lines, operations_of

if TYPE_CHECKING:
    from mdos.core.verdict.suite import Suite
    from mdos.guards.verify.work import Work

DIFF_CHARACTERS = 6000
FIRST = ("checks", "outputs", "claims", "pins")
"""The operations that need no other."""
LATER = ("steps", "test", "old_tests", "old_code", "examine", "proof", "review", "damage")
"""Each of these needs those before it, and is left out after a failure."""
OPTIONAL = ("examine", "review", "damage")


def note_installed(run: Run) -> None:
    """Remember the installed runners from before a model's first step: no snapshot has them."""
    if tampering.INSTALLED.get(run.state) is None:
        run.emit(tampering.INSTALLED.set(tampering.installed(run.project, run.state)))


def gather(run: Run, *, examine: bool = False) -> Evidence:
    """Follow verify.md's steps, then apply whichever rules it left out.

    With `examine` there is an exam, whatever verify.md says and whoever did the work.
    """
    runbook = run.state.started.verify
    earlier = postponed.take_up(run)
    inquiry = Inquiry(run, earlier.evidence, set(earlier.done), wants_exam=examine)
    inquiry.evidence.requires_proof = any(w[0] == "require" for _, w in operations_of(runbook))
    for index, step in enumerate(runbook.steps):
        prefix = f"verify{index}"
        if not execute.applies(run, step, prefix):
            continue
        for key, block in execute.keyed(step, prefix):
            if block.kind == "agent":
                for _, (name, *words) in operation_lines(block):
                    inquiry.operate(name, words, step.text)
            elif block.kind == "confirm" and not inquiry.failed:
                execute.sign_off(run, step, key, block)
            elif block.kind in ("run", "check"):
                observe.after_work(run, key, [block.as_check(step.title)], "workspace")
    inquiry.finish()
    return inquiry.evidence


def _guidance(runbook: Playbook) -> list[str]:
    """What verify.md says in prose, which only the reviewer can follow."""
    brief = runbook.brief.removeprefix(f"# {runbook.title}").strip()
    return [brief, *(step.text for step in runbook.steps if not step.blocks)]


@dataclass
class Inquiry:
    """The operations of verify.md. Each adds to the evidence, once."""

    run: Run
    evidence: Evidence = field(default_factory=Evidence)
    done: set[str] = field(default_factory=set)
    suites: "list[Suite]" = field(default_factory=list)
    wants_exam: bool = False

    @property
    def failed(self) -> bool:
        return bool(rules.failures(self.run.state) or self.evidence.missing or self.evidence.vetoes)

    def operate(self, name: str, words: list[str], guidance: str) -> None:
        if name == "require" or (name in self.done and (name != "pins" or not words)):
            return
        self.done.add(name)
        if name in LATER:
            self._operate_all([*FIRST, *LATER[: LATER.index(name)]])
            if self.failed:
                return
        if name == "pins":
            self._pins(words)
        elif name == "review":
            self._review("always" in words, guidance)
        else:
            getattr(self, f"_{name}")()

    def finish(self) -> None:
        self._operate_all([*FIRST, *LATER])
        if "review" not in self.done and not self.failed:
            self._review(always=False, guidance="", ask=False)
        state = self.run.state
        if "exam.paper" in state.stored and not self._may_go_back():
            from mdos.core.verdict import exam

            exam.keep(self.run)

    def _may_go_back(self) -> bool:
        """Whether the worker may get another turn, in which it must not find the exam."""
        state, evidence = self.run.state, self.evidence
        if self.wants_exam or state.only_judges:
            return False
        return bool(
            rules.failures(state) or evidence.missing or rules.sending_back(state, evidence)
        )

    def _operate_all(self, names: list[str]) -> None:
        """Prose in verify.md is for the reviewer. With no such file, both models are called."""
        runbook = self.run.state.started.verify
        named = {words[0] for _, words in operations_of(runbook)}
        has_prose = bool(runbook.criteria) or any(not step.blocks for step in runbook.steps)
        due = {
            "examine": self.wants_exam or not runbook.path or "examine" in named,
            "review": not runbook.path or (has_prose and "review" not in named),
        }
        for name in names:
            if name not in OPTIONAL or due.get(name):
                self.operate(name, [], "")

    @cached_property
    def work(self) -> "Work":
        from mdos.guards.verify.work import tell_apart

        work = tell_apart(self.run.project, self.run.state)
        self.evidence.tests = tuple(sorted(change.path for change in work.tests))
        self.evidence.only_tests = bool(work.tests and not work.code)
        return work

    @property
    def _tests_changed(self) -> bool:
        state = self.run.state
        changed = state.footprint.work or state.footprint.changed_by_checks
        return bool(
            changed and (state.progress.checks or self.run.settings.tests) and self.work.tests
        )

    def _checks(self) -> None:
        state = self.run.state
        observe.after_work(self.run, "task", state.playbook.checks, "task")
        observe.after_work(self.run, "verify", state.started.verify.checks, "workspace")

    def _outputs(self) -> None:
        self.evidence.missing = rules.missing_outputs(self.run.state, self.run.project.root)

    def _claims(self) -> None:
        project = self.run.project
        for file in rules.false_claims(self.run.state, project.root, project.tracker.manifest):
            text = f"The model said that it wrote {file}, but the run did not"
            self.evidence.vetoes.append(Ground("false-claim", text, paths=(file,)))

    def _pins(self, globs: list[str]) -> None:
        state = self.run.state
        if stores.UNSEEN.get(state) and state.progress.model_steps:
            text = "The snapshot was deleted mid-step, so what changed is unknown"
            self._doubt(Ground("snapshot-lost", text, "put the files back and start a new run"))
        if paths := tampering.protected(state, globs):
            self._doubt_change("protected-changed", "files under `protect`", paths)
        if paths := tampering.changed_runners(self.run.project, state):
            self._doubt_change("runner-changed", "programs that its checks run", paths)

    def _steps(self) -> None:
        """A step's check matters at the end as proof, or for the crosswise runs."""
        state = self.run.state
        proven = any(proof.scope == "task" for proof in rules.proofs(state))
        for key, check in self._step_checks().items():
            checked = state.progress.checks[key]
            is_proof = checked.result.before == "fail" and not proven
            if checked.tree != state.footprint.tree and (is_proof or self._tests_changed):
                held = observe.still_holds(self.run, check, checked)
                self.run.emit(
                    replace(checked, tree=state.footprint.tree, no_proof="" if held else "lapsed")
                )

    def _test(self) -> None:
        state = self.run.state
        by_model = state.progress.model_steps or any(
            part.row and part.model_calls for part in state.parts()
        )
        by_model = by_model or state.playbook.has_parts
        own = {check.command.strip() for check in state.playbook.checks}
        commands = [command for command in self.run.settings.tests if command not in own]
        for earlier in rules.suites(state):  # `test` may have changed since.
            result = replace(earlier.result, before=None, after=None, old_tests=None, old_code=None)
            self.run.emit(replace(earlier, result=result, waived=False))
        if commands and by_model and (self.work.tests or self.work.code):
            from mdos.core.verdict.suite import Suite

            for number, command in enumerate(commands):
                suite = Suite(self.run, self.work, command, number)
                suite.hold()
                if suite.checked.result.after != "error":
                    self.suites.append(suite)
        reported = state.progress.model_steps and any(
            checked.report for checked in state.progress.checks.values()
        )
        if reported and (paths := tampering.meddling(self.run.project, state, self.work.code)):
            self._doubt_change("runner-changed", "code that now knows of the test runner", paths)

    def _old_tests(self) -> None:
        if not self._tests_changed:
            return None
        from mdos.core.verdict import crosswise

        state, work = self.run.state, self.work
        unmet = crosswise.old_tests(self.run, work, self._holding())
        for suite in self.suites:
            unmet += suite.against_old_tests()
        changed = work.uncovered(state.playbook.may_change)
        self.evidence.weakened = bool(changed) and any(s.hides_failures for s in self.suites)
        if not (unmet and changed):
            return None
        paths, worst = sorted(change.path for change in changed), unmet[0]
        if all(checked.result.old_tests == "error" for checked in unmet):
            more = f". They could not be run as they were: {worst.why}"
            return self._doubt_change("crosswise-error", "what its checks rely on", paths, more)
        self.run.emit(stores.TEST_DIFF.set(diff(self.run.project.store, changed, DIFF_CHARACTERS)))
        more = f". With those as they were, {worst.why}"
        return self._doubt_change("tests-changed", "what its checks rely on", paths, more)

    def _old_code(self) -> None:
        if self._tests_changed:
            from mdos.core.verdict import crosswise

            crosswise.old_code(self.run, self.work, self._holding())

    def _examine(self) -> None:
        run, state = self.run, self.run.state
        by_caller = run.team.is_outside and not state.only_judges
        if not self.wants_exam and (by_caller or os.environ.get("MDOS_EXAM") == "off"):
            return
        if run.options.graded or not (run.settings.tests and state.progress.model_steps):
            return
        from mdos.guards.verify.exam import changes_code

        if changes_code(self.work.code) and rules.can_be_achieved(state, self.evidence):
            from mdos.core.verdict import exam

            exam.examine(run, self.work, self.evidence)

    def _proof(self) -> None:
        """Where nothing proves the work yet, see whether the old code fails a check."""
        state = self.run.state
        for suite in self.suites:
            if state.progress.model_steps and self._needs_proof():
                suite.seek_proof()
            self.evidence.limits += suite.limits()
        if state.progress.model_steps:
            from mdos.core.verdict import recurring

            recurring.prove(self.run, self._holding())

    def _needs_proof(self) -> bool:
        """A refactor that the person gave checks of their own is not searched for one."""
        state, evidence = self.run.state, self.evidence
        if rules.proofs(state) or evidence.exam_proves:
            return False
        checked = any(check.author == "person" for check in state.playbook.checks)
        is_refactor = checked and not self.work.tests and rules.holds(state, evidence)
        return evidence.requires_proof or not is_refactor

    def _review(self, always: bool, guidance: str, *, ask: bool = True) -> None:
        state = self.run.state
        if self.run.options.graded:  # Whoever started it judges it.
            return
        if state.only_answered and not always:
            return
        criteria = state.playbook.criteria
        if state.progress.model_steps or always:
            criteria += state.started.verify.criteria
        wanted = ask and (always or rules.needs_review(state))
        if wanted:
            postponed.postpone(self.run, self.evidence, self.done - {"review"})
        if wanted or criteria:
            from mdos.core.verdict.review import review

            guidance = "\n\n".join(filter(None, [guidance, *_guidance(state.started.verify)]))
            review(self.run, self.evidence, criteria, guidance, ask=wanted)

    def _damage(self) -> None:
        from mdos.core.verdict.damage import Untried, survey

        try:
            found = survey(self.run).unnoticed if self.run.state.changed().paths else []
        except Untried as why:
            found = []
            self.run.emit(ev.Noted("warning", f"No damage was tried: {why}"))
        if found:
            names = ", ".join(first([f"{one.path} ({one.damage})" for one in found], 6))
            paths = tuple(dict.fromkeys(one.path for one in found))
            advice = f"add a test that notices it and {rules.judge_again(self.run.state)}"
            text = f"The checks did not notice damage to the work: {names}"
            self._doubt(Ground("damage-unnoticed", text, advice, paths))

    def _step_checks(self) -> dict[str, Check]:
        state = self.run.state
        steps = enumerate(state.playbook.steps)
        found = {f"step{i}.{n}": c for i, step in steps for n, c in enumerate(step.checks)}
        return {key: check for key, check in found.items() if key in state.progress.checks}

    def _holding(self) -> dict[str, Check]:
        """The checks that pass now, by their keys."""
        state, runbook = self.run.state, self.run.state.started.verify
        found = self._step_checks() | {f"task.{n}": c for n, c in enumerate(state.playbook.checks)}
        found |= {f"verify.{n}": check for n, check in enumerate(runbook.checks)}
        for index, step in enumerate(runbook.steps):
            for key, block in execute.keyed(step, f"verify{index}"):
                found[f"{key}.0"] = block.as_check(step.title)
        results = {key: state.progress.checks[key] for key in found if key in state.progress.checks}
        held = (key for key, c in results.items() if c.result.after == "pass" or c.waived)
        return {key: found[key] for key in held if results[key].no_proof != "lapsed"}

    def _doubt_change(self, code: str, what: str, paths: list[str], more: str = "") -> None:
        text = f"The run changed {what}: {', '.join(first(paths, 6))}{more}"
        self._doubt(Ground(code, text, rules.allow(self.run.state, paths), tuple(paths)))

    def _doubt(self, ground: Ground) -> None:
        if ground not in self.evidence.doubts:
            self.evidence.doubts.append(ground)
