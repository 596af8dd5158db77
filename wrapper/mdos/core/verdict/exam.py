"""The exam: tests that a blind child writes from the task, run on the old code and the new."""

import json
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from mdos.core.adopt import Adopter
from mdos.core.children.blind import blind_child, do_steps
from mdos.core.failure_text import failure_text, from_project
from mdos.core.journal import (
    TIMED_OUT,
    Change,
    Check,
    Exam,
    Pace,
    Playbook,
    Report,
    Store,
    Waiting,
    encode,
)
from mdos.core.journal import events as ev
from mdos.core.journal.endings import FellShort
from mdos.core.observation import Observation, without
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run
from mdos.core.team import NoModel
from mdos.core.verdict import remembered
from mdos.guards.verify import comparing, reviewer
from mdos.guards.verify import exam as marking
from mdos.guards.verify.exam import Marks
from mdos.guards.verify.pins import is_code, is_test
from mdos.guards.verify.rules import SUITE_CLAIM, Evidence
from mdos.guards.verify.work import Work
from mdos.system.common import MdosError, digest, write_atomic
from mdos.system.common.paths import repository_of
from mdos.system.common.phrases import count, first, one_line
from mdos.system.models import Model
from mdos.system.prompts import as_data, render
from mdos.system.snapshots.patch import patch
from mdos.workspace import starter
from mdos.workspace.playbooks import load_playbook

SPARE_SECONDS, SLOWDOWN = 20, 5
"""With the exam, a test command may take this much longer before it counts as hung."""
UNFENCED = (
    "The examiner was the worker, started anew in a copy of the old project. It runs outside "
    "mdos's sandbox, so it could have looked for the work. A `review_model` cannot."
)


@dataclass(frozen=True)
class ExamFiles:
    """The exam for one wording of the task. Its `files` are changes to the old project.

    They and the examiner's `journal` stay in the store, out of the worker's sight, until `keep`.
    """

    task: str
    files: list[Change] = field(default_factory=list)
    journal: str = ""


FILES = Store("exam.paper", ExamFiles)


class NotRun(Exception):
    """The exam's tests gave no result."""


def examine(run: Run, work: Work, evidence: Evidence) -> None:
    """Add the exam's results to the evidence. Whatever goes wrong with it changes nothing."""
    try:
        written = _exam_files(run)
    except NoModel:
        return _note(run, "There was no exam, because no review_model or other model is set up.")
    except (MdosError, OSError) as error:
        return _note(run, f"There was no exam: {error}")
    if not written.files:
        return _note(run, "The examiner added no test, so the exam changes nothing.")
    passed, outputs = 0, dict[str, str]()
    for command in run.settings.tests:
        exam_run = ExamRun(run, work, written, command)
        try:
            marks = exam_run.marks()
            if exam_run.has_broken_tests and work.altered and not (marks.passed or marks.failed):
                exam_run = ExamRun(run, _without_altered_tests(work), written, command)
                marks = exam_run.marks()
        except NotRun as why:
            _note(run, f"The exam could not be run with `{one_line(command, 100)}`: {why}")
            continue
        passed += marks.passed
        outputs |= {test: exam_run.output(test) for test in sorted(marks.failed)}
        evidence.exam_proves |= bool(marks.turned)
        _note_marks(run, marks)
    if not (passed or outputs):
        return _note(run, "No test of the exam gave a result, so it changes nothing.")
    evidence.exam = Exam(passed + len(outputs), passed, tuple(outputs))
    evidence.exam_outputs, evidence.exam_files = outputs, written.files
    return None


def _without_altered_tests(work: Work) -> Work:
    """Old tests that no longer compile can stop the exam's too, as in a Go package.

    Taking this work back leaves neither version of a test file that it altered.
    """
    altered = [
        replace(change, before=None) if is_test(change.path) and is_code(change.path) else change
        for change in work.altered
    ]
    return replace(work, altered=altered)


def keep(run: Run) -> None:
    """Put the exam in LOGS/. Its tests are a patch, since a runner would find them as files."""
    if not (written := FILES.get(run.state)):
        return
    folder, store = run.workspace.logs / run.state.run / "exam", run.project.store
    write_atomic(folder / "examiner.jsonl", store.get(written.journal) or b"")
    if written.files:
        write_atomic(folder / "tests.patch", run.journal.scrub(patch(store, written.files).text))
        place = from_project(run, f"LOGS/{run.state.run}/exam/tests.patch")
        inner = run.project.root.relative_to(repository_of(run.project.root) or run.project.root)
        flags = [f"--directory={inner}"] if inner.name else []
        command = shlex.join(["git", "apply", *flags, place])
        files = ", ".join(first([change.path for change in written.files], 6))
        _note(run, f"To add the exam's tests to {files}, run `{command}`.")


def _exam_files(run: Run) -> ExamFiles:
    """The examiner is paid once, however often the work comes back."""
    words = reviewer.task_words(run.state, with_goals=True)
    written, store = FILES.get(run.state), run.project.store
    is_kept = written and all(store.locate(change.after) for change in written.files)
    if written and is_kept and written.task == digest(words):
        return written
    runbook = _runbook(run)
    commands = ", ".join(f"`{command}`" for command in run.settings.tests)
    task = as_data("task", run.journal.scrub(words))
    brief = render("exam/brief", runbook=runbook.brief, task=task, test=commands)
    model, system = _examiner(run), render("exam/system")
    run.say("An examiner is writing tests, without sight of the work.")
    if model is None:
        _note(run, UNFENCED)
    with blind_child(run, replace(runbook, brief=brief), model) as child:
        try:
            do_steps(child, system)
        except Waiting as wait:
            why = "it reached its cap" if wait.cap else "it had a question"
            _note(run, f"The examiner stopped early, as {why}.")
        except FellShort as stop:
            _note(run, f"The examiner stopped early: {stop}")
        files = _take_files(run, child)
        lines = (json.dumps({type(e).__name__: e}, default=encode) for e in child.journal.events)
        journal = store.put(run.journal.scrub("\n".join(lines) + "\n").encode())
    written = ExamFiles(digest(words), files, journal)
    run.emit(FILES.set(written))
    return written


def _runbook(run: Run) -> Playbook:
    """A branch is examined as its base says."""
    with ExitStack() as stack:
        workspace = run.workspace
        if run.state.only_judges:
            adopter: Adopter = plugins().require("adopter", run.state.started.adopter).load()
            workspace = stack.enter_context(adopter.rules(run.options.for_plugin(), run.state))
        return load_playbook(starter.workflow_path(workspace, "examine"))


def _examiner(run: Run) -> Model | None:
    """None stands for the run's worker."""
    if reviewers := run.team.reviewers():
        return reviewers[0]
    if run.team.worker and not run.team.model:
        return None
    if not run.team.models():
        raise NoModel
    return run.model.current


def _take_files(run: Run, child: Run) -> list[Change]:
    changes = sorted(child.state.footprint.work.values(), key=lambda change: change.path)
    tests, others = marking.sort_files(changes, child.project.store.read)
    if others:
        names = ", ".join(first(sorted(others), 6))
        _note(run, f"The examiner may only add tests, so these changes were dropped: {names}")
    files = []
    for change in tests:
        if (content := child.project.store.read(change.after)) is not None:
            run.project.store.put(content)
            files.append(change)
    return files


class ExamRun:
    """One command of `test`, with the exam's files beside the project's tests as they were.

    The worker's own tests and runner settings have no part in it.
    """

    def __init__(self, run: Run, work: Work, written: ExamFiles, command: str) -> None:
        files = {change.path: change.after for change in written.files}
        self.run, self.check, self.name = run, Check(SUITE_CLAIM, command), min(files)
        self.new_code = work.tests
        self.old_code = [*work.tests, *work.code, *work.generated]
        folders = {str(folder) for path in files for folder in PurePath(path).parents[:-1]}
        entries = dict.fromkeys(sorted(folders), "d:755") | files
        # Taking these back puts the exam's files in.
        self.exam = [Change(path, entry, None) for path, entry in entries.items()]

    def marks(self) -> Marks:
        plain = remembered.look(self.run, self.new_code, self.check)
        self.has_report = plain.report is not None
        base = plain.report or Report(whole=True)
        self.has_broken_tests = bool(base.named("broken"))
        if not self.has_report and plain.status != "pass":
            raise NotRun("the project's tests fail as they were, and no report says which")
        limit = SPARE_SECONDS + SLOWDOWN * plain.outcome.seconds
        limit = min(limit, self.run.state.playbook.timeout or limit)
        self.timed = replace(self.check, pace=Pace(timeout=round(limit, 1)))
        try:
            marks, new = self._on_new_code(base)
        except NotRun:
            return self._blame_the_work(base)
        if marking.stopped_short(new):
            _note(self.run, "The runner stopped at a failure, so some tests may not have run.")
        marks.passed = marking.own_passes(new, base)
        if marks.passed or marks.unloaded:
            self._on_old_code(marks, new, base)
        return marks

    def output(self, test: str) -> str:
        return failure_text(self.run, self.now.outcome, self.now.report, [test])

    def _on_new_code(self, base: Report) -> tuple[Marks, Report]:
        marks = Marks()
        with without(self.run, [*self.new_code, *self.exam]) as look:
            self.now = look(self.timed)
            new = self._report(self.now)
            marks.failed = marking.own_failures(new, base)
            marks.unloaded = marks.failed & new.named("broken")
            marks.failed -= marks.unloaded
            if marks.failed:
                marks.flaky = marks.failed - comparing.failing(self._report(look(self.timed)))
                marks.failed -= marks.flaky
        return marks, new

    def _blame_the_work(self, base: Report) -> Marks:
        """The exam hung or crashed. That is a failure if it does so twice, but not on the old code.

        Raises NotRun otherwise.
        """
        with without(self.run, [*self.old_code, *self.exam]) as look:
            self._report(look(self.timed))
        try:
            self._on_new_code(base)
        except NotRun:
            return Marks(failed={self.name})
        return Marks(flaky={self.name})

    def _on_old_code(self, marks: Marks, new: Report, base: Report) -> None:
        with without(self.run, [*self.old_code, *self.exam]) as look:
            try:
                old = self._report(look(self.timed))
                turned = marking.own_failures(old, base) - comparing.failing(new)
                turned -= new.named("skip")
                if marking.stopped_short(new):
                    turned &= new.named("pass") | old.named("broken")
                if turned and (old.named("broken") or not base.whole):  # Are they the exam's own?
                    before = remembered.look(self.run, self.old_code, self.check)
                    turned -= comparing.failing(before.report)
                again = comparing.failing(self._report(look(self.timed))) if turned else set()
            except NotRun as why:
                return _note(self.run, f"On the code as it was, the exam gave no result: {why}")
        marks.turned = turned & again if marks.passed else set()
        marks.flaky |= turned - again
        spoiled = marks.unloaded - old.named("broken")  # These loaded before the work.
        marks.failed |= spoiled
        marks.unloaded -= spoiled
        return None

    def _report(self, seen: Observation) -> Report:
        """Where no runner reports, the exam counts as one test."""
        if seen.status == "error" or seen.outcome.exit == TIMED_OUT:
            raise NotRun(seen.reading.cause)
        if seen.report and not seen.report.problem and self.has_report:
            return seen.report
        if self.has_report:
            raise NotRun(seen.reading.cause or "the runner gave no report")
        if seen.status == "pass":
            return Report({self.name: "pass"}, passed=1, whole=True)
        return Report({self.name: "fail"}, failed=1, whole=True)


def _note_marks(run: Run, marks: Marks) -> None:
    if marks.passed:
        said = f"{count(marks.passed, 'test')} passed"
        if marks.turned:
            _note(run, f"{said}. These fail on the code as it was: {comparing.names(marks.turned)}")
        else:
            _note(run, f"{said}, and none is known to fail on the code as it was.")
    groups = {
        "Failed on the work": marks.failed,
        "Flaky, so left out": marks.flaky,
        "Could not be loaded, so left out": marks.unloaded,
    }
    for label, tests in groups.items():
        if tests:
            _note(run, f"{label}: {comparing.names(tests)}")


def _note(run: Run, text: str) -> None:
    run.emit(ev.Noted("exam", one_line(text, 600)))
