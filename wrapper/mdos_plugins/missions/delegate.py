"""The `run` and `role` operations: a step's work, done by a child run in the same project."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from string import Template

from mdos.api import (
    Child,
    NotAchieved,
    Part,
    Playbook,
    Run,
    Runs,
    State,
    Step,
    UsageError,
    config,
    playbooks,
    skills,
)
from mdos.api import events as ev

MAX_DEPTH = 5
_TOO_DEEP = f"runs would be nested more than {MAX_DEPTH} deep"


def foresee(runs: Runs, task: Playbook) -> list[Playbook]:
    """The children that a task is sure to start. Raises UsageError for any call that is wrong."""
    return list(_descend(task, runs, runs.team().settings, (task.workflow,)))


def _descend(
    task: Playbook, runs: Runs, settings: config.Settings, chain: tuple[str, ...]
) -> Iterator[Playbook]:
    for step, number, name, words in _lines(task):
        try:
            if len(chain) > MAX_DEPTH:
                raise UsageError(_TOO_DEEP, fix="call fewer workflows from within others")
            child = _child(name, words, step, runs, settings)[0]
            if name == "run" and child.workflow in chain:
                circle = " -> ".join([*chain[chain.index(child.workflow) :], child.workflow])
                raise UsageError(f"workflows call each other: {circle}", fix="remove a call")
        except UsageError as error:
            if error.line:
                raise
            raise UsageError(error.problem, path=task.path, line=number, fix=error.fix) from error
        runs.check_operations(child)
        for skill in child.skills:
            skills.skill_text(runs.workspace, settings, skill)
        below = [child, *_descend(child, runs, settings, (*chain, child.workflow))]
        yield from () if step.of("when") else below


def _lines(task: Playbook) -> Iterator[tuple[Step, int, str, list[str]]]:
    for step in task.all_steps:
        for block in step.of("agent"):
            for number, (name, *words) in playbooks.operation_lines(block, task.path):
                if name in ("run", "role"):
                    yield step, number, name, words


def _child(
    name: str, words: list[str], step: Step, runs: Runs, settings: config.Settings
) -> tuple[Playbook, dict[str, str]]:
    """The playbook that a line calls, and its inputs as they are written."""
    if name == "role":
        if len(words) != 1:
            raise UsageError("`role` takes one skill", fix="write `role SKILL`")
        skills.skill_text(runs.workspace, settings, words[0])
        brief, steps, names = step.text or step.title, (Step(step.title),), tuple(words)
        role = Playbook(words[0], brief, title=step.title, brief=brief, skills=names)
        return replace(role, steps=steps, checks=step.checks), {}
    if not words or not all("=" in word for word in words[1:]):
        fix = 'write `run WORKFLOW name=value other="two words" third=$input`'
        raise UsageError("`run` takes a workflow, then its inputs", fix=fix)
    workflow = playbooks.find_workflow(runs.workspace, words[0])
    given = {name: value for name, _, value in (word.partition("=") for word in words[1:])}
    playbooks.resolve_inputs(workflow, given)
    return workflow, given


def run_workflow(run: Run, words: list[str]) -> None:
    run.children.conclude(*_work(run, "run", words))


def play_role(run: Run, words: list[str]) -> None:
    """The step's checks are the child's Done when, so the parent takes their results."""
    child, name = _work(run, "role", words)
    for number in range(len(run.state.step.checks)):
        if checked := child.progress.checks.get(f"task.{number}"):
            result = replace(checked.result, scope="step")
            run.emit(ev.Checked(f"step{run.state.cursor}.{number}", result, checked.detail))
    run.children.conclude(child, name)


def _work(run: Run, operation: str, words: list[str]) -> tuple[State, str]:
    """Start the line's child, or go on with it, until it ends or waits."""
    part = Part(f"Step {run.state.cursor + 1} ({' '.join([operation, *words[:1]])})")
    earlier = run.children.load()
    if earlier and not _is_outdated(run, earlier):
        return run.children.in_place(Child(part, earlier.started.task, {})), part.name
    return run.children.in_place(Child(part, *_task(run, operation, words)), anew=True), part.name


def _is_outdated(run: Run, child: State) -> bool:
    """A step that is done again gets a new child, unless the old one reached the network."""
    if child.status != "achieved" or not run.children.is_retried():
        return False
    return not any(block.needs.network for step in child.steps for block in step.of("run"))


def _task(run: Run, operation: str, words: list[str]) -> tuple[Playbook, dict[str, str]]:
    """The child's playbook, within the limits of its parent's."""
    state, parent = run.state, run.state.playbook
    if run.children.depth >= MAX_DEPTH:
        raise NotAchieved(f"The step stops here, as {_TOO_DEEP}.")
    task, given = _child(operation, words, state.step, run.runs, run.settings)
    inputs = {name: _expand(value, state.variables) for name, value in given.items()}
    if operation == "role":
        inputs = {name: value for name, value in state.variables.items() if name.islower()}
    if (allowed := playbooks.TOOLS.get(parent)) is not None:
        own = playbooks.TOOLS.get(task)
        task = playbooks.TOOLS.put(task, [tool for tool in allowed if own is None or tool in own])
    bound = replace(
        task,
        protect=task.protect + parent.protect,
        may_change=task.may_change + parent.may_change,
        timeout=task.timeout or parent.timeout,
    )
    return bound, inputs


def _expand(value: str, variables: Mapping[str, str]) -> str:
    template = Template(value)
    if unknown := [name for name in template.get_identifiers() if name not in variables]:
        raise NotAchieved(f"`${unknown[0]}` is not set. For a dollar sign, write `$$`.")
    return template.safe_substitute(variables)
