"""The rules of the verdict. WORKFLOWS/verify.md can add to them, and cannot turn them off."""

import glob
import os
import re
import shlex
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mdos.core.journal import (
    LEFT_OUT,
    ON_REVIEW,
    Change,
    CheckResult,
    Exam,
    Opinion,
    Reason,
    State,
    Status,
    Store,
    Unverified,
)
from mdos.core.journal import events as ev
from mdos.system.common import matches, program
from mdos.system.common.phrases import first, one_line
from mdos.system.prompts import as_data, render
from mdos.workspace.memory import origin

SUITE = "suite"
"""The key of the check that is the first command of `test`. The others' are `suite.1` and so on."""
SUITE_CLAIM = "The project's tests"
UNPROVEN = frozenset({"no-check", "no-proof", "tests-alone", "not-reviewed", "proof-required"})
"""The reasons that mean only that nothing proves the work."""
SENT_BACK = Store("sent_back", list[str], per_attempt=True)
"""Which of the review and the exam have had the work sent back."""
WITHDRAWN = Store("checks.withdrawn", list[str], per_attempt=True)
"""The commands of its own checks that a model replaced after its work had begun."""


@dataclass(frozen=True)
class Ground:
    """A reason, in words too. `advice` completes "To settle it, ..."."""

    code: str
    text: str
    advice: str = ""
    paths: tuple[str, ...] = ()


@dataclass
class Evidence:
    """What verify.md's operations found. A veto fails the run; a doubt leaves it unverified.

    `tests` are the test files that the run changed. `limits` are sentences on what `test` left
    unknown, and take the place of any word that nothing broke. Tests are `weakened` if one that
    fails as it was no longer does. `upheld` are the reviewer's objections that a probe bore out,
    and `asked` the changed tests for which it truly quoted the task.
    """

    missing: list[str] = field(default_factory=list)
    vetoes: list[Ground] = field(default_factory=list)
    doubts: list[Ground] = field(default_factory=list)
    opinion: Opinion | None = None
    tests: tuple[str, ...] = ()
    only_tests: bool = False
    limits: list[str] = field(default_factory=list)
    weakened: bool = False
    upheld: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    exam: Exam | None = None
    exam_proves: bool = False
    exam_outputs: dict[str, str] = field(default_factory=dict)  # of the tests that failed
    exam_files: list[Change] = field(default_factory=list)
    requires_proof: bool = False

    @property
    def changed_expectations(self) -> tuple[str, ...]:
        """The files in which the work changed what is expected, with nobody's leave."""
        return next((doubt.paths for doubt in self.doubts if doubt.code == "tests-changed"), ())

    @property
    def is_met(self) -> bool:
        """Whether the reviewer found the task met."""
        return self.opinion is not None and self.opinion.finding == "met"

    @property
    def exam_failures(self) -> tuple[str, ...]:
        return self.exam.failed if self.exam else ()


def missing_outputs(state: State, project: Path) -> list[str]:
    """Declared outputs that do not exist, or that only a check made."""

    def is_work(path: str) -> bool:
        within = f"{path}/"
        return path not in state.footprint.by_checks or any(
            f"{w}/".startswith(within) for w in state.footprint.written
        )

    def exists(output: str) -> bool:
        found = [output] * os.path.exists(project / output) or glob.glob(
            output, root_dir=project, recursive=True, include_hidden=True
        )
        return any(is_work(os.path.normpath(path)) for path in found)

    return [output for output in state.playbook.outputs if not exists(output)]


def false_claims(state: State, project: Path, tracked: Container[str]) -> list[str]:
    """Files named in `done` that the run did not write.

    Where no snapshot looks, as in a `writable` folder, the file's own time has to tell.
    """

    def written(claim: str) -> bool:
        path = os.path.relpath(project / claim, project)
        real = os.path.relpath(os.path.realpath(project / claim), project)
        if not {path, real}.isdisjoint(state.footprint.written):
            return True
        if real not in tracked and os.path.isfile(project / claim):
            return os.stat(project / claim).st_ctime >= state.started.at
        return any(matches([f"/{path}"], written) for written in state.footprint.written)

    claimed = dict.fromkeys(file for claim in state.progress.claims for file in claim.files)
    return [claim for claim in claimed if not written(claim)]


def failures(state: State) -> list[ev.Checked]:
    return [c for c in state.progress.checks.values() if c.result.after == "fail" and not c.waived]


def suites(state: State) -> list[ev.Checked]:
    """The commands of `test` that have been run on the work as it is."""
    return [
        c for c in state.progress.checks.values() if c.result.scope == "test" and c.result.after
    ]


def unmet(checked: ev.Checked) -> str:
    return checked.result.claim + (f" ({checked.why})" if checked.why else "")


def proofs(state: State) -> list[CheckResult]:
    """The checks that fail on the code as it was, and pass now.

    Steps' own checks prove the task only when every step that a model did has one that does.
    If the work changed no file, a model's own check proves nothing, nor does any if checks did.
    """
    lasting = (
        c for c in state.footprint.work.values() if c.before != c.after and c.after != LEFT_OUT
    )
    worked = bool(state.footprint.refs) or any(lasting)
    turned = {
        key: checked.result
        for key, checked in state.progress.checks.items()
        if _has_turned(checked)
        if worked or (checked.result.author == "person" and not state.footprint.changed_by_checks)
    }
    covered = all(
        any(key.startswith(f"step{n}.") for key in turned) for n in state.progress.model_steps
    )
    scopes = ("task", "test", "step") if covered else ("task", "test")
    return [result for result in turned.values() if result.scope in scopes]


def _has_turned(checked: ev.Checked) -> bool:
    result = checked.result
    holds = result.after == "pass" or checked.waived
    return holds and not checked.no_proof and (result.old_code or result.before) == "fail"


def needs_review(state: State) -> bool:
    """Whether the reviewer runs. Choosing a workflow is a model's work too."""
    if state.progress.model_steps or state.planned_by == "choice":
        return True
    by_model = bool(origin(state.playbook)) or any(p.model_calls for p in state.parts())
    return by_model and bool(state.playbook.criteria)


def can_be_achieved(state: State, evidence: Evidence) -> bool:
    """Whether no more than an exam and a review stand between the work and `achieved`."""
    doubts = (*_errors(state), *evidence.doubts)
    return all(doubt.code == "tests-changed" for doubt in doubts)


def sending_back(state: State, evidence: Evidence) -> list[ev.Event]:
    """An objection earns the worker one more turn, and so does the exam's first failure."""
    if evidence.vetoes or state.only_judges or not state.progress.model_steps:
        return []
    feedback: dict[str, str] = {}
    objections = list(evidence.upheld)
    if evidence.opinion and evidence.opinion.finding == "not-met":
        objections.insert(0, evidence.opinion.why)
    if objections:
        feedback["review"] = render("work/not-met", why=as_data("review", "\n".join(objections)))
    for test in evidence.exam_failures[:1]:
        shown = as_data("test", f"{test}\n{evidence.exam_outputs[test]}")
        feedback["exam"] = render("exam/failed", test=shown)
    sent = (SENT_BACK.get(state) or []) if state.progress.sent_back else []
    if not (fresh := [source for source in feedback if source not in sent]):
        return []
    text = "\n\n".join(feedback[source] for source in fresh)
    retried = ev.Retried(max(state.progress.model_steps), text, by_reviewer=True)
    return [retried, SENT_BACK.set(sent + fresh)]


def decide(state: State, evidence: Evidence) -> ev.Judged:
    """The first rule that applies wins."""
    status: Status
    if grounds := [*_failures(state, evidence), *evidence.vetoes]:
        status = "not-achieved"
    elif grounds := [*_errors(state), *_doubts(state, evidence), *_objections(state, evidence)]:
        status = "unverified"
    elif not (grounds := list(_support(state, evidence))):
        status, grounds = "unverified", [_lack_of_proof(state, evidence)]
    elif evidence.requires_proof and any(ground.code == ON_REVIEW for ground in grounds):
        text = "Only the reviewer's word shows the task met, and verify.md says `require proof`"
        add = f"add a test that fails on the code as it was and {judge_again(state)}"
        status, grounds = "unverified", [Ground("proof-required", text, add)]
    else:
        status = "achieved"
    said = [ground.text.rstrip(".") + "." for ground in grounds]
    if status != "not-achieved":
        said += evidence.limits
    if advice := list(dict.fromkeys(ground.advice for ground in grounds if ground.advice)):
        steps = "; ".join(advice).replace("`mdos ", f"`{program()} ")
        said.append(f"To settle it, {steps}.")
    reasons = [Reason(ground.code, ground.paths) for ground in grounds]
    reasons += [Reason("flaky")] * any(checked.flaky for checked in state.progress.checks.values())
    return ev.Judged(status, " ".join(said), tuple(reasons), evidence.opinion, evidence.exam)


def _failures(state: State, evidence: Evidence) -> Iterator[Ground]:
    for checked in failures(state):
        code = "tests-broken" if checked.result.scope == "test" else "check-failed"
        code = "tests-vanished" if checked.why and code == "check-failed" else code
        yield Ground(code, f"The check failed: {unmet(checked)}")
    for output in evidence.missing:
        yield Ground("output-missing", f"The output {output} is missing", paths=(output,))


def _errors(state: State) -> Iterator[Ground]:
    for checked in state.progress.checks.values():
        if checked.result.after == "error" and checked.result.scope == "test":
            command = one_line(checked.result.command, 100)
            text = f"`{command}` did not show whether the work broke a test: {checked.why}"
            yield Ground("suite-not-run", text, f"mend that and {judge_again(state)}")
        elif checked.result.after == "error":
            text = f"The check could not run: {checked.result.claim} ({checked.detail})"
            yield Ground("check-error", text, f"mend that and {judge_again(state)}")


def _doubts(state: State, evidence: Evidence) -> Iterator[Ground]:
    for doubt in evidence.doubts:
        if doubt.code != "tests-changed" or not _changed_as_asked(evidence):
            yield doubt
    if failed := evidence.exam_failures:
        text = f"The work fails tests that were written blind: {', '.join(first(failed, 5))}"
        yield Ground("exam-failed", text, _mend(state))


def _changed_as_asked(evidence: Evidence) -> bool:
    """The exam bears the new behaviour out, and the task's own words ask for each change."""
    paths = evidence.changed_expectations
    borne_out = evidence.exam_proves and not evidence.exam_failures
    return bool(paths) and borne_out and set(paths) <= set(evidence.asked)


def _objections(state: State, evidence: Evidence) -> Iterator[Ground]:
    """A model's opinion can keep a run from `achieved`, and cannot fail one."""
    opinion, advice = evidence.opinion, _mend(state)
    for claim in evidence.upheld:
        yield Ground("objection-upheld", f"The reviewer showed: {claim}", advice)
    if opinion is None or opinion.finding != "not-met":
        return
    if state.planned_by == "choice" and not state.progress.model_steps:
        text = f"The workflow {state.playbook.workflow} succeeded, but is not what was asked"
        yield Ground("wrong-workflow", text, "run `mdos undo`, then name the right one in the task")
    else:
        text = f"The reviewer found the task not met: {one_line(opinion.why) or 'no reason given'}"
        yield Ground("review-not-met", text, advice)


def _support(state: State, evidence: Evidence) -> Iterator[Ground]:
    """All that speaks for `achieved`. The reviewer's word counts only where nothing is proof."""
    if not state.progress.model_steps:
        yield from _without_a_model(state)
        return
    if proof := _proof(state, evidence):
        yield proof
    if evidence.exam_proves:
        text = "Tests that were written blind fail on the code as it was, and pass now"
        yield Ground("exam-passed", text)
    if _changed_as_asked(evidence):
        paths = evidence.changed_expectations
        text = f"The task asks for what is now expected in {', '.join(first(paths, 6))}"
        yield Ground("changed-as-asked", text, paths=paths)
    if evidence.is_met and holds(state, evidence) and not (proof or evidence.exam_proves):
        text = "No test proves the work, so this rests on the reviewer, who found the task met"
        yield Ground(ON_REVIEW, text if evidence.limits else f"Your checks hold. {text}")


def _without_a_model(state: State) -> Iterator[Ground]:
    parts = state.parts()
    if state.playbook.has_parts:
        yield Ground("parts-achieved", "Every item is ticked, and every check passes")
    elif parts:
        what = "row" if parts[0].row else "delegated part"
        yield Ground("parts-achieved", f"Every step succeeded, and every {what} is achieved")
    elif all(state.step_status(i) == "skipped" for i in range(len(state.playbook.steps))):
        yield Ground("skipped", "No step ran: each was skipped, as its condition does not hold")
    else:
        yield Ground("scripted", "Every step was scripted and succeeded")
    if unproven := [part.name for part in parts if part.status == "achieved" and not part.proven]:
        names = ", ".join(first([one_line(name, 60) for name in unproven], 3))
        yield Ground(ON_REVIEW, f"These rest on the reviewer, with no proof: {names}")


def _proof(state: State, evidence: Evidence) -> Ground | None:
    proven = proofs(state)
    if WITHDRAWN.get(state) and not evidence.is_met:  # Its new check may be cut to fit the work.
        proven = [proof for proof in proven if proof.author == "person"]
    if turned := [proof for proof in proven if proof.before == "fail" and proof.scope != "test"]:
        whose = "Your" if any(proof.author == "person" for proof in turned) else "The model's own"
        return Ground("check-turned", f"{whose} check failed before the work and passes now")
    if any(proof.old_code == "fail" for proof in proven):
        text = "The run's new tests fail on the code as it was, and pass now"
        return Ground("new-tests", text, paths=evidence.tests)
    if proven:
        return Ground("check-turned", "Tests of the project's failed before the work and pass now")
    return None


def holds(state: State, evidence: Evidence) -> bool:
    """Whether files changed and a person's checks held, as in a refactor. `test` is such a check.

    A change to tests alone is judged so too, though it may make a check pass.
    """
    lapsed = any(checked.no_proof == "lapsed" for checked in state.progress.checks.values())
    if lapsed or evidence.weakened or not state.changed().paths:
        return False
    checks = [check for check in state.check_results() if check.scope == "task"]
    persons = [check for check in checks if check.author == "person"]
    turned = any(check.before == "fail" for check in checks)
    if evidence.only_tests and state.playbook.is_part:  # Its tests may come first, and fail.
        return bool(persons or suites(state) or turned)
    if evidence.only_tests:
        return bool(persons or (suites(state) and not any(s.waived for s in suites(state))))
    # A check that only a new test turned was offered as proof of the code, and is none.
    is_hollow = any(check.before == "fail" and check.old_code == "pass" for check in checks)
    if is_hollow or not all(check.before == "pass" for check in persons):
        return False
    return bool(suites(state) or (persons and not turned))


def _lack_of_proof(state: State, evidence: Evidence) -> Ground:
    again = judge_again(state)
    checked = [c for c in state.progress.checks.values() if c.result.scope != "workspace"]
    own = [c.result for c in checked if c.result.scope == "task"]
    check = "with a --check that fails until the work is done"
    anew = f"run `mdos undo`, then run the task again {check}"
    anew = anew if state.changed().paths and not state.only_judges else f"run it again {check}"
    biting = f"add a test that fails on the code as it was and {again}"
    if state.only_answered:
        return Ground("answered", "Nothing was changed, so the model's answer is all there is")
    if state.may_be_question and state.footprint.refs and not state.changed().paths:
        return Ground("no-check", "The run only moved git refs, which no check covers")
    if WITHDRAWN.get(state) and not evidence.is_met:
        text = "The model replaced its own check after its work, and no reviewer found the task met"
        return Ground("not-reviewed", text, anew)
    if lapsed := [c.result.claim for c in checked if c.no_proof == "lapsed"]:
        text = f"A step's check no longer passes at the end: {lapsed[0]}"
        return Ground("step-lapsed", text, f"make it pass and {again}")
    if flaky := sorted({test for c in checked if c.no_proof == "flaky" for test in c.flaky}):
        text = f"Only flaky tests went from failing to passing: {', '.join(first(flaky, 5))}"
        return Ground("flaky-proof", text, anew)
    if broken := [c for c in checked if c.result.old_code == "error"]:
        text = f"The new tests could not be run on the code as it was ({broken[0].why})"
        return Ground("crosswise-error", text, f"mend that and {again}", evidence.tests)
    if holds(state, evidence):
        text = "No check shows a change for the better, and no reviewer found the task met"
        advice = f"put a `review_model` in TOOLS.md and {again}"
        if evidence.opinion:
            why = one_line(evidence.opinion.why) or "no reason given"
            text = f"No check shows a change for the better, and the reviewer was unsure: {why}"
            redo = again if state.only_judges else "run it again"
            advice = f"say in the task what the reviewer lacked and {redo}"
        return Ground("not-reviewed", text, f"{biting}, or {advice}" if suites(state) else advice)
    if any(c.result.old_code == "pass" for c in checked) and not evidence.only_tests:
        text = "The checks pass on the code as it was too, so the new tests show nothing about it"
        return Ground("tests-alone", text, biting, evidence.tests)
    if evidence.only_tests:
        text = "The run changed only tests, and no check of yours covers the task"
        return Ground("tests-alone", text, anew, evidence.tests)
    if not own:
        text = "No command check covers the task. Add one under Done when, or pass --check"
        return Ground("no-check", text, biting if suites(state) else anew)
    if any(result.before == "fail" for result in own):
        text = "A check passes now that failed before, but the work changed no file"
    elif state.changed().paths or not any(result.author == "person" for result in own):
        text = "No check failed before the work, so passing now shows nothing"
    else:
        text = "The checks passed before the work too, and no file changed"
    return Ground("no-proof", text, anew)


def could_not_run(what: str, why: str) -> Unverified:
    advice = f"To settle it, mend that and run `{program()} resume`."
    return Unverified(f"{what} could not run: {why.rstrip('.')}. {advice}")


def _mend(state: State) -> str:
    """One wording for every fault of the work, so that the advice is given once."""
    return f"mend the work and {judge_again(state)}"


def judge_again(state: State) -> str:
    return "verify it again" if state.only_judges else "run `mdos resume`"


def allow(state: State, paths: Sequence[str]) -> str:
    """The advice for changes that only the person can say are meant."""
    globs = (
        re.sub(r"([][\\*?!#])", r"\\\1", f"/{path}" if "/" not in path else path) for path in paths
    )
    flags = " ".join(f"--may-change {shlex.quote(glob)}" for glob in globs)
    command = (
        f"verify it again with `{flags}`" if state.only_judges else f"run `mdos resume {flags}`"
    )
    return f"if that is meant, {command}"


def feedback(failed: Sequence[ev.Checked]) -> str:
    """What a model is told of failed checks."""
    said = [
        f"This check failed: {c.result.claim}\n$ {c.result.command.strip()}\n"
        + as_data("check", c.detail or "(no output)")
        for c in failed
    ]
    if any(c.result.author == "model" for c in failed):
        said.append(render("correction/offer"))
    return "\n".join(said)


@dataclass(frozen=True)
class Gathered:
    """The evidence so far, and the operations of verify.md that gave it."""

    evidence: Evidence = field(default_factory=Evidence)
    done: list[str] = field(default_factory=list)


REVIEW_DUE = Store("review.due", Gathered)
"""Has a value while the run waits for another process to have it reviewed."""
