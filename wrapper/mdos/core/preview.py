"""`--dry-run`: the plan, and what in it would ask. Nothing runs, and no model is called."""

from collections.abc import Mapping
from dataclasses import dataclass

from mdos.core import execute, intake, opening
from mdos.core.journal import AFTER, OPERATION, Block, Journal, Playbook, State, Step
from mdos.core.options import Options
from mdos.core.run import Run, assemble
from mdos.system.common.phrases import one_line


@dataclass(frozen=True)
class PlannedStep:
    """`by` is `script` or `model`. `asks` is what would wait for a person, or be refused.

    `section` is the heading that the step is under, unless that is Steps.
    """

    title: str
    by: str
    after: bool
    conditional: bool
    commands: list[str]
    asks: list[str]
    section: str
    line: int
    conditions: list[str]
    checks: list[str]
    options: list[str]


@dataclass(frozen=True)
class Preview:
    """`asks` are the questions that belong to no step: inputs, and Done-when checks."""

    state: State
    steps: list[PlannedStep]
    asks: list[str]

    @property
    def notices(self) -> list[str]:
        return [note.text for note in self.state.notes if note.reason == "reading"]


def preview(task: Playbook, inputs: Mapping[str, str], options: Options) -> Preview:
    team = opening.configure(options)
    journal = Journal(intake.admit("dry-run", task, inputs, team))
    state = journal.state
    task = state.started.task
    with assemble(options, team, journal) as run:
        run.project.look()
        written = enumerate(state.playbook.all_steps)
        steps = [_step(run, step, state.playbook.section_of(index)) for index, step in written]
        asks = [f"the input `{i.name}`" for i in task.inputs if i.name not in state.variables]
        for check in task.checks:
            asks += _asks(run, Block("check", check.command, needs=check.needs, pace=check.pace))
    return Preview(state, steps, asks)


def _step(run: Run, step: Step, section: str) -> PlannedStep:
    own = [block for block in step.blocks if block.kind != "undo"]  # Those are an Undo step's.
    return PlannedStep(
        title=step.title,
        by="script" if step.scripted else "model",
        after=section == AFTER,
        conditional=bool(step.of("when")),
        commands=[block.text.strip() for block in step.of("run") + step.of("agent")],
        asks=[question for block in own for question in _asks(run, block)],
        section=section,
        line=step.line,
        conditions=[block.text.strip() for block in step.of("when")],
        checks=[check.command.strip() for check in step.checks],
        options=[said for b in own if (said := f"{b.needs} {b.pace}".strip())],
    )


def _asks(run: Run, block: Block) -> list[str]:
    if block.kind == "confirm":
        return [f"a sign-off: {one_line(execute.with_values(block.text, run.state.variables))}"]
    if block.kind == OPERATION:
        return []
    ruling, approval = run.gate.preview(execute.action_for("preview", block))
    if ruling.decision == "deny":
        return [f"refused: {ruling.reason}"]
    return [f"approval: {approval.reason}"] if approval else []
