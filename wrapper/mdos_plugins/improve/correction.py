"""The `correct` operation, with which WORKFLOWS/correct.md makes a complaint a case and an edit.

Each line is a stage, and first does the earlier ones that it needs.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mdos.api import (
    Approval,
    History,
    NotAchieved,
    Refused,
    Run,
    Runs,
    State,
    Store,
    Team,
    UsageError,
    digest,
    markdown,
    one_line,
    render,
    skills,
    snapshots,
    write_atomic,
)
from mdos.api import events as ev
from mdos_plugins.improve import promotion
from mdos_plugins.improve.archive import Archive, variant_id
from mdos_plugins.improve.complaint import Complaint
from mdos_plugins.improve.evals import (
    Bench,
    Case,
    Subject,
    TrialResult,
    Wanted,
    find_subject,
    from_run,
)
from mdos_plugins.improve.evals.bench import admit_trials
from mdos_plugins.improve.evals.cases import appended, load_cases, parse_cases
from mdos_plugins.improve.evals.executors import open_executor
from mdos_plugins.improve.evals.scoring import mean_score
from mdos_plugins.improve.evals.starts import snapshot_store
from mdos_plugins.improve.evals.subjects import GUIDES
from mdos_plugins.improve.inputs import Inputs, read_inputs, read_stage, require_consent, stages_of
from mdos_plugins.improve.live import UNPROVEN, remember_promotion, take_it
from mdos_plugins.improve.reflection import reflect
from mdos_plugins.improve.vetoes import veto


@dataclass(frozen=True)
class Row:
    """A known case, with its passes and mean scores before and after the edit."""

    name: str
    trials: int
    passes: list[int]
    scores: list[float]


@dataclass(frozen=True)
class Edit:
    """The edit's id, if one passed the new case, and any `objection` to offering it."""

    variant: str = ""
    objection: str = ""


# The snapshots are of the run's start and of its result. Their digests keep them in the store.
BEFORE, AFTER = Store("correct.before", str), Store("correct.after", str)
INCUMBENT = Store("correct.incumbent", str)
SECTION = Store("correct.case", str)
EDIT = Store("correct.edit", Edit)
ROWS = Store("correct.rows", list[Row])
KNOWN = Store("correct.known", str)


def playbook_used(runs: Runs, team: Team, state: State) -> str:
    """Its workflow, else its skill, else the project's guide. Raises UsageError."""
    workspace, task = runs.workspace, state.playbook
    for playbook in (state.started.task, task):
        if playbook.workflow:
            return playbook.workflow
    used = list(task.skills)
    actions = (e for e in History(workspace).events(state.run) if isinstance(e, ev.ActionStarted))
    labels = "\n".join(event.action.label for event in actions)
    for skill in skills.list_skills(workspace, team.settings):
        if not task.skills and f"{Path(skill.path).parent.name}/SKILL.md" in labels:
            used.append(skill.path)
    if not used and state.progress.model_steps:
        used = [name for name in GUIDES if (runs.project / name).is_file()][:1]
    if len(used) == 1:
        return used[0]
    problem = f"used {len(used)} skills: {', '.join(used)}" if used else "used no playbook"
    fix = "name the one to edit, such as `--playbook SOUL.md`"
    raise UsageError(f"run {state.run} {problem}", fix=fix)


def admit_correction(
    runs: Runs, team: Team, subject: Subject, wrong: State, cases: str | None
) -> None:
    """Raise UsageError now, before a run exists, for whatever would stop this one."""
    path = subject.cases_path(cases, runs.project)
    if subject.kind == "workflow" and subject.path.stem == wrong.playbook.workflow == "correct":
        raise UsageError(
            f"run {wrong.run} is itself a correction", fix="name the run that was wrong"
        )
    from_run.files_of(runs.workspace, wrong, path)
    appended(path, from_run.section(runs.workspace, wrong, "Case", "0" * 40, ["true"]))
    team.models()
    admit_trials(runs, team, subject)


def operate(run: Run, words: list[str]) -> None:
    stage, _ = read_stage("correct", words)
    inputs = read_inputs(run.state.variables, run.project)
    subject = find_subject(run.workspace, run.project, run.settings, inputs.playbook)
    require_consent(run, "correct")
    with ExitStack() as stack:
        getattr(_Correction(run, subject, inputs, stack), stage)()


class _Correction:
    def __init__(self, run: Run, live: Subject, inputs: Inputs, stack: ExitStack) -> None:
        self.run, self.inputs, self.stack = run, inputs, stack
        self.path = live.cases_path(inputs.cases, run.project)
        self.archive = Archive(run.workspace)
        self.flags = dict(stages_of(run.state.playbook, "correct"))
        if (incumbent := INCUMBENT.get(run.state)) is None:
            incumbent = self.archive.add(live.name, live.text, "", "person")
            self.archive.note(incumbent, run.state.run, "incumbent")
            run.emit(INCUMBENT.set(incumbent), sync=True)
        self.subject = replace(live, text=self.archive.find(incumbent).text)

    @cached_property
    def bench(self) -> Bench:
        given = self.inputs
        executor = self.stack.enter_context(closing(open_executor(given.jobs, given.cluster)))
        return Bench(self.run, "correct", self.subject, self.path, executor, given.trial_budget)

    @cached_property
    def complaint(self) -> Complaint:
        variables, workspace = self.run.state.variables, self.run.workspace
        if not variables.get("text", "").strip():
            raise UsageError("the input `text` is missing", fix="say what was wrong")
        wrong = History(workspace).find(self.run.project, variables.get("run"))
        return Complaint(self.run, History(workspace).load(wrong), variables["text"])

    def case(self) -> Case:
        """A model writes the check, until one fails on the run's result."""
        run = self.run
        if SECTION.get(run.state) is None:
            known = len(load_cases(self.path)) if self.path.exists() else 0
            most = self._flag("edit", "tries") + 2 * (known + 1) * self._flag("compare", "trials")
            self.bench.announce(most, at_most=True)
            run.emit(SECTION.set(self._write_case()), sync=True)
        return self._parsed(SECTION.get(run.state) or "")

    def edit(self) -> Edit:
        """A model edits the playbook, until an edit passes the new case."""
        if (outcome := EDIT.get(self.run.state)) is None:
            self.run.emit(EDIT.set(outcome := self._find_edit(self.case())), sync=True)
        return outcome

    def compare(self) -> list[Row]:
        run, edit = self.run, self.edit()
        if (rows := ROWS.get(run.state)) is not None or not edit.variant:
            return rows or []
        cases = self.bench.usable([*self._known(), self.case()])
        texts = [self.subject.text, self.archive.find(edit.variant).text]
        old, new = self.bench.meet(texts, cases, self._flag("compare", "trials"))
        rows = [
            Row(
                case.name,
                len(sides[0]),
                [sum(trial.passed for trial in side) for side in sides],
                list(map(mean_score, sides)),
            )
            for case, *sides in zip(cases, old, new, strict=True)
        ]
        worse = [f"“{row.name}”" for row in rows if row.scores[1] < row.scores[0]]
        if unsafe := promotion.regression(old, new):
            self._report(edit.variant, "vetoed", unsafe)
            edit = replace(edit, objection=f"The edit is vetoed for {unsafe}.")
        elif worse:
            objection = f"The edit does worse on {', '.join(worse)}. {take_it(edit.variant)}"
            edit = replace(edit, objection=objection)
        self._report(edit.variant, "inconclusive", one_line(_figures(rows), 600))
        report = {"format": 1, "playbook": self.subject.name, "variant": edit.variant}
        text = run.scrub(json.dumps(report | {"cases": list(map(vars, rows))}, indent=2))
        write_atomic(run.workspace.logs / run.state.run / "correct.json", text + "\n")
        run.emit(ROWS.set(rows), EDIT.set(edit), sync=True)
        return rows

    def offer(self) -> None:
        """One yes covers the case and the edit. An edit that falls short leaves only the case."""
        run, subject, figures = self.run, self.subject, _figures(self.compare())
        edit, case = self.edit(), self.case()
        if (known := KNOWN.get(run.state)) is None:
            known = markdown.read_text(self.path) if self.path.exists() else ""
            run.emit(KNOWN.set(run.files.store.put(known.encode())))
        else:
            known = (run.files.store.get(known) or b"").decode()
        with_case = f"{known.rstrip()}\n\n{SECTION.get(run.state)}".lstrip()
        changes = {self.path: (known, with_case)}
        if not edit.objection:
            changes[subject.path] = subject.text, self.archive.find(edit.variant).text
        self._ask(changes, edit, "\n".join(filter(None, [edit.objection, figures])))
        store = snapshot_store(run.workspace)
        store.put(store.get(case.snapshot) or b"")
        self.archive.assign({"reflection": [case]})
        for path, (before, after) in changes.items():
            run.propose(path, after, base=before or None, reason="correction", agreed=True)
        kept = f"The case is in {self._name(self.path)}."
        if edit.objection:
            raise NotAchieved(f"{kept} {subject.name} is as it was. {edit.objection}")
        incumbent = variant_id(subject.name, subject.text)
        self.archive.note(incumbent, run.state.run, "replaced", against=edit.variant)
        self.archive.note(edit.variant, run.state.run, "promoted", UNPROVEN, against=incumbent)
        evidence = f"It passes the case “{case.name}”. Run {run.state.run}."
        said = remember_promotion(run.workspace, subject, edit.variant, UNPROVEN, evidence)
        run.note(f"{said} {kept} `variants rollback` takes the edit back.")

    def _ask(self, changes: dict[Path, tuple[str, str]], edit: Edit, reason: str) -> None:
        names = tuple(map(self._name, changes))
        diffs = (snapshots.text_diff(self._name(path), *texts) for path, texts in changes.items())
        diff = "\n".join(diffs)
        what = "keep this case" if edit.objection else f"keep this case, and edit {names[-1]}"
        try:
            self.run.require(
                Approval(f"correct#{digest(diff)}", "proposal", what, reason, names, diff)
            )
        except Refused as refusal:
            if not edit.objection:
                self._report(edit.variant, "denied")
            raise NotAchieved("The proposal was denied, and nothing was written.") from refusal

    def _write_case(self) -> str:
        run, wrong = self.run, self.complaint.wrong
        before, after = self._snapshot(BEFORE), self._snapshot(AFTER)
        own = [check.command for check in wrong.started.task.checks]
        refused: list[tuple[str, str]] = []
        for number in range(self._flag("case", "tries")):
            slot = Store(f"correct.check.{number}", list[str])
            if (written := slot.get(run.state)) is None:
                files = run.files.store.load(before)
                written = self.complaint.write_check(self._guidance(), self.subject, files, refused)
                run.emit(slot.set(written), sync=True)
            title, check = written
            section = from_run.section(run.workspace, wrong, title, before, [*own, check])
            why = self.complaint.flaw(check) or self._flaw(section, after)
            if not why:
                return section
            refused.append((check, why))
        raise NotAchieved(
            f"No case could be made, and nothing was changed. The last check was refused: "
            f"{refused[-1][1]}. Say what the right result would have been."
        )

    def _flaw(self, section: str, after: str) -> str:
        try:
            case = self._parsed(section)
        except UsageError as error:
            return error.problem
        return "it passes on the run's result" if self._on_result(case, after).passed else ""

    def _on_result(self, case: Case, after: str) -> TrialResult:
        """Its own check alone, on the files that the run left."""
        alone = Case(case.name, case.task, checks=case.checks[-1:], inputs=case.inputs)
        (result,) = self.bench.results([Wanted(replace(alone, snapshot=after), None)])
        if result.unusable:
            raise NotAchieved(f"The run's result cannot be checked: {result.unusable}.")
        return result

    def _find_edit(self, case: Case) -> Edit:
        run, subject, complaint = self.run, self.subject, self.complaint
        feedback = self._on_result(case, self._snapshot(AFTER)).feedback
        said = [render("correct/result", text=complaint.text, feedback=feedback)]
        why = ""
        for number in range(self._flag("edit", "tries")):
            slot = Store(f"correct.text.{number}", str)
            if (variant := slot.get(run.state)) is None:
                failure = TrialResult("", transcript=complaint.transcript, feedback="\n".join(said))
                text, reason = reflect(run, self._guidance(), subject.text, [(case, failure)])
                parent = variant_id(subject.name, subject.text)
                variant = self.archive.add(subject.name, text, parent, "model")
                self._report(variant, "proposed", one_line(reason))
                run.emit(slot.set(variant), sync=True)
            text = self.archive.find(variant).text
            if not (why := self._fault(variant, text, case)):
                return Edit(variant)
            diff = snapshots.text_diff(subject.name, subject.text, text)
            said.append(render("correct/retry", why=f"{why}\n{diff}"))
        return Edit(objection=f"No edit passed it. Of the last one: {one_line(why, 300)}")

    def _fault(self, variant: str, text: str, case: Case) -> str:
        if why := veto(self.subject, text, [*self._known(), case], self.path, self.complaint.text):
            self._report(variant, "vetoed", why)
            return why
        (result,) = self.bench.results([Wanted(case, text)])
        if not result.passed:
            self._report(variant, "dropped", "it fails the case that it was made for")
        return "" if result.passed else result.feedback or "it fails the case"

    def _snapshot(self, slot: Store[str]) -> str:
        run = self.run
        if (saved := slot.get(run.state)) is None:
            wrong = self.complaint.wrong
            files = from_run.files_of(run.workspace, wrong, self.path, after=slot is AFTER)
            run.emit(slot.set(saved := run.files.store.save(files)))
        return saved

    def _parsed(self, section: str) -> Case:
        """As it will read in its file, whose front matter and shared setup apply to it."""
        known = markdown.read_text(self.path) if self.path.exists() else ""
        text = known if section in known else f"{known.rstrip()}\n\n{section}".lstrip()
        return parse_cases(text, self.path)[-1]

    def _known(self) -> list[Case]:
        return load_cases(self.path) if self.path.exists() else []

    def _flag(self, stage: str, name: str) -> int:
        return int((self.flags.get(stage) or read_stage("correct", [stage])[1])[name])

    def _guidance(self) -> str:
        return self.run.state.step.text

    def _name(self, path: Path) -> str:
        homes = (self.run.workspace.root, self.run.project)
        return str(next((path.relative_to(h) for h in homes if path.is_relative_to(h)), path))

    def _report(self, variant: str, fate: str, note: str = "") -> None:
        if variant != INCUMBENT.get(self.run.state):
            self.archive.note(variant, self.run.state.run, fate, self.run.scrub(note))


def _figures(rows: Sequence[Row]) -> str:
    """The new case is the last."""
    lines = ["The new case fails on the run's result."]
    if rows:
        lines[0] += " The trials that pass, for each known case:"
    for row in rows:
        before, after = (f"{passes}/{row.trials}" for passes in row.passes)
        lines.append(f"  before {before}, after {after}: {row.name}")
    return "\n".join(lines)
