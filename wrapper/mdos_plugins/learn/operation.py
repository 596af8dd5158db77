"""The `learn` operations, with which WORKFLOWS/learn.md drafts, proves and offers a workflow."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mdos.api import (
    NotAchieved,
    Run,
    Store,
    UsageError,
    count,
    first,
    markdown,
    one_line,
    program,
)
from mdos_plugins.improve.evals.cases import parse_cases
from mdos_plugins.learn import material, page, skill
from mdos_plugins.learn.asking import Unusable, ask_until_usable, is_blind
from mdos_plugins.learn.draft import (
    Draft,
    read_draft,
    unscripted,
    what_needs_a_model,
    without_clock,
    without_scripts,
)
from mdos_plugins.learn.example import NoExample, as_case, read_example
from mdos_plugins.learn.offer import DENIED, READ_CLOSELY, Proposed, offer
from mdos_plugins.learn.proof import prove
from mdos_plugins.learn.recording import Recording, read_recording
from mdos_plugins.learn.sources import admit, workflow_path


@dataclass(frozen=True)
class Example:
    """A section for a file of cases, or else `why` there is none."""

    text: str = ""
    why: str = "the runbook asks for no second example"
    blind: bool = True


DRAFT = Store("learn.draft", Draft)
EXAMPLE = Store("learn.example", Example)
PROVEN = Store("learn.proven", Draft)
FILES = Store("learn.files", list[Proposed])


def operate(run: Run, words: list[str]) -> None:
    if len(words) > 2 and words[0] == "skill":
        return skill.learn(run, words[1], words[2:])
    if len(words) > 2 and words[0] in ("workflow", "replace"):
        return _finish_stored(run, words[1])
    if len(words) != 1 or words[0] not in _OPERATIONS:
        raise NotAchieved(f"After `learn`, write one of: {', '.join(_OPERATIONS)}.")
    values = run.state.variables
    if not {"run", "name"} <= values.keys():
        raise NotAchieved("`learn` needs the inputs `run` and `name`.")
    recording = read_recording(run, values["run"])
    if FILES.get(run.state) is None:
        kind = "replace" if values.get("replace") == "yes" else "workflow"
        admit(run.workspace, [recording.state], values["name"], kind)
    return _OPERATIONS[words[0]](run, recording)


def _draft(run: Run, recording: Recording) -> None:
    page.new_page(_name(run), recording, unscripted(recording, ""))  # Refuses a secret at once.
    needs_model = what_needs_a_model(run, recording)
    request = f"{run.state.step.text}\n\n{material.for_draft(run, recording)}"
    read = partial(read_draft, run, recording, needs_model=needs_model)
    try:
        if recording.result or recording.state.moved_refs:
            draft = ask_until_usable(run, recording, request, read)
        else:
            draft = unscripted(recording, "it changed no file")
    except Unusable as problem:
        draft = unscripted(recording, one_line(str(problem), 300))
    run.emit(DRAFT.set(draft))


def _example(run: Run, recording: Recording) -> None:
    draft = _drafted(run)
    if not draft.scripts:
        return
    inputs = draft.values(recording)
    # A helper that the run left behind would show its commands, so only the scripts' files go.
    result = {path: entry for n in draft.scripts for path, entry in draft.steps[n].left.items()}
    request = f"{run.state.step.text}\n\n{material.for_example(run, recording, inputs, result)}"
    read = partial(read_example, run, recording, inputs=inputs)
    try:
        text = ask_until_usable(run, recording, request, read, fresh=True)
        example = Example(text, "", is_blind(run))
    except Unusable as problem:
        example = Example(why=one_line(str(problem), 300))
    except NoExample as why:
        example = Example(why=f"no second example could be written: {why}")
    run.emit(EXAMPLE.set(example))


def _prove(run: Run, recording: Recording) -> None:
    draft, example = _drafted(run), EXAMPLE.get(run.state) or Example()
    why = example.why
    if example.text:
        try:
            return run.emit(PROVEN.set(prove(run, recording, draft, as_case(example.text))))
        except Unusable as problem:
            why = one_line(str(problem), 300)
    reasons = dict.fromkeys(draft.scripts, why)
    return run.emit(PROVEN.set(without_scripts(recording, draft, reasons)))


def _offer(run: Run, recording: Recording) -> None:
    """The files are kept, so that a yes covers exactly what was proven and shown."""
    if PROVEN.get(run.state) is None:
        _prove(run, recording)
    draft, example = PROVEN.get(run.state), EXAMPLE.get(run.state) or Example()
    assert draft
    name = _name(run)
    if (files := FILES.get(run.state)) is None:
        path = workflow_path(run.workspace, name)
        files = [_workflow(run, recording, draft, path)]
        if draft.scripts:
            files += _cases(run, path, example.text)
        run.emit(FILES.set(files))
    reason = _account(recording, draft, example)
    offer(run, "workflow", name, files, reason)
    run.note(f"Learned {files[0].path}: {reason} `{program()} run {name}` runs it.")


_OPERATIONS = {"draft": _draft, "example": _example, "prove": _prove, "offer": _offer}


def _name(run: Run) -> str:
    return run.state.variables["name"].removesuffix(".md")


def _drafted(run: Run) -> Draft:
    if (draft := DRAFT.get(run.state)) is None:
        raise NotAchieved("There is no draft: a step with `learn draft` must come first.")
    return draft


def _workflow(run: Run, recording: Recording, draft: Draft, path: Path) -> Proposed:
    base = markdown.read_notes(path) if path.exists() else None
    repaired = recording.state.progress.repaired
    if base and repaired and recording.playbook.workflow == path.stem:
        for index in repaired:
            if why := draft.steps[index].why:
                raise NotAchieved(
                    f"The model's fix is no script, as {why}. {path.name} stays as it is."
                )
        text = page.mended_page(path, recording, draft)
    else:
        text = page.new_page(_name(run), recording, draft)
    return Proposed(os.path.relpath(path, run.workspace.root), text, base)


def _cases(run: Run, workflow: Path, section: str) -> list[Proposed]:
    """The workflow's file of cases with one more, unless it has that one or can't be read."""
    path = workflow.parent / "examples" / workflow.name
    base = markdown.read_notes(path) if path.exists() else None
    text = f"{(base or f'# Cases for {workflow.stem}').rstrip()}\n\n{section}"
    try:
        parse_cases(text, path)
    except UsageError as error:
        run.note(f"The second example is not added to {path}: {error.problem}.", "warning")
        return []
    return [Proposed(os.path.relpath(path, run.workspace.root), text, base)]


def _account(recording: Recording, draft: Draft, example: Example) -> str:
    scripted = sum(one.step.scripted for one in draft.steps)
    by_model = len(draft.steps) - scripted
    said = [f"{count(scripted, 'scripted step')} and {count(by_model, 'model step')}."]
    if draft.scripts:
        said.append(
            f"The new scripts reproduce run {recording.state.run}, and pass a second example."
        )
        if not example.blind:
            said.append("The host supplied both, so its writer may have seen the draft.")
        made = {without_clock(recording, path) for one in draft.steps for path in one.left}
        if omitted := [p for p in recording.result if without_clock(recording, p) not in made]:
            said.append(f"They do not make {', '.join(first(omitted, 4))}, which the run left.")
    for number, one in enumerate(draft.steps, 1):
        if one.why:
            said.append(f"Step {number} needs a model: {one.why}.")
    if any(note.kind == "untrusted" for note in recording.state.notes):
        said.append(READ_CLOSELY)
    return " ".join(said)


def _finish_stored(run: Run, name: str) -> None:
    """A stored run's one step may be `learn workflow NAME RUN`, with a draft that awaits a yes."""
    if (draft := Store(run.key, dict[str, Any]).get(run.state)) is None:
        raise NotAchieved(f"This run has no draft. `{program()} learn` starts again.")
    path = workflow_path(run.workspace, name)
    if not run.propose(path, draft["text"], base=draft["base"], reason=draft["reason"]):
        raise NotAchieved(DENIED)
    run.note(f"Learned WORKFLOWS/{path.name}: {draft['reason']}")
