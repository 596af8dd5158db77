"""Evaluators: workflows that score a trial by the last line that they print."""

from pathlib import Path

from mdos.api import History, Playbook, State, UsageError, Workspace, one_line, playbooks
from mdos.api import events as ev
from mdos_plugins.improve.evals.cases import Case, Unusable
from mdos_plugins.improve.evals.frozen import Copy, Files
from mdos_plugins.improve.evals.grading import last_number
from mdos_plugins.improve.evals.subjects import Subject


def admit(workspace: Workspace, case: Case, subject: Subject) -> None:
    """Raise UsageError for one that is missing, or that is itself on trial."""
    for name in case.evaluators:
        if Path(playbooks.find_workflow(workspace, name).path).name == subject.path.name:
            problem = f"`{name}` cannot score its own trials"
            raise UsageError(problem, fix="take it out of `evaluators`")


def places(case: Case, files: Files) -> set[str]:
    """Where they lie in a frozen workspace. A trial must not read them."""
    stems = {Path(name.lower()).name.removesuffix(".md") for name in case.evaluators}
    workflows = (place for place in files if place.startswith("WORKFLOWS/"))
    return {place for place in workflows if Path(place).stem.lower() in stems}


def as_task(copy: Copy, case: Case, name: str) -> tuple[Playbook, dict[str, str]]:
    """The workflow, with those of the case's inputs that it takes."""
    workflow = playbooks.find_workflow(copy.workspace, name)
    taken = {declared.name for declared in workflow.inputs}
    return workflow, {key: value for key, value in case.inputs.items() if key in taken}


def number(copy: Copy, name: str, state: State) -> float:
    """What its last block printed, or its model said. Raises Unusable if that is no number."""
    last, actor = "", ""
    for event in History(copy.workspace).events(state.run):
        if isinstance(event, ev.ActionStarted):
            actor = event.action.actor
        elif isinstance(event, ev.ActionFinished) and actor == "script":
            last = event.outcome.output.strip() or last
        elif isinstance(event, ev.StepFinished):
            last = state.progress.closing_words.get(event.index, "").strip() or last
    # With no check of its own a model's step is unverified, and that is no failure.
    if state.ended and state.status not in ("achieved", "unverified"):
        raise Unusable(f"the evaluator `{name}` failed: {one_line(state.ended.message, 200)}")
    if (found := last_number(last)) is None:
        line = one_line(last.rpartition("\n")[2], 80)
        said = f"its last line is `{line}`" if line else "it printed nothing"
        raise Unusable(f"the evaluator `{name}` gave no number: {said}")
    return found
