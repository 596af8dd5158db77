"""Following a scripted playbook beside the run's own steps. Its blocks go through the gate.

The run's cursor stays where it is. On resume the playbook is followed again from its start, and
the gate gives the recorded outcome of each block that has run.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from mdos.core.journal import Action, Aside, Block, Outcome, Playbook, Step
from mdos.core.retries import arguments, with_retries
from mdos.core.run import Run
from mdos.system.common import digest
from mdos.system.common.phrases import excerpt, one_line


def follow(run: Run, playbook: Playbook, call: Action) -> Outcome:
    """Do the playbook, with the key, the actor and the variables of `call`.

    The outcome has what its `run` blocks printed and passed on. If it failed, `blocked` says how.
    """
    assert call.aside
    scripts = _Scripts(run, call, call.aside, playbook.timeout)
    checks = (Block("check", c.command, needs=c.needs, pace=c.pace) for c in playbook.checks)
    done_when = Step("Done when", blocks=tuple(checks))
    if scripts.do([*playbook.steps, done_when]):
        scripts.do(playbook.after)
    else:
        undoing = zip(playbook.undo, playbook.undo_targets.values(), strict=True)
        scripts.do([undo for undo, index in undoing if playbook.steps[index] in scripts.begun])
        scripts.do(playbook.on_failure)
    for step in playbook.always:
        scripts.do([step])
    return scripts.outcome()


@dataclass
class _Scripts:
    run: Run
    call: Action
    aside: Aside
    timeout: float | None
    begun: list[Step] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # of the `run` blocks
    failures: list[str] = field(default_factory=list)
    performed: int = 0

    def do(self, steps: Iterable[Step]) -> bool:
        """Do the steps in turn. False if one failed, and the rest were left out."""
        for step in steps:
            if (failed := self._do_step(step)) is None:
                continue
            why = failed.blocked or f"exit {failed.exit}"
            said = f"“{one_line(step.title, 80)}” failed ({why})."
            self.failures += [said, *excerpt(failed.output, 5, 25)]
            return False
        return True

    def outcome(self) -> Outcome:
        printed = (outcome.output.strip() for outcome in self.outcomes if outcome.ok)
        return Outcome(
            1 if self.failures else 0,
            "\n".join(filter(None, printed)),
            log=next((outcome.log for outcome in self.outcomes if outcome.log), ""),
            changes=tuple(change for outcome in self.outcomes for change in outcome.changes),
            blocked="\n".join(self.failures),
            wrote=any(outcome.wrote for outcome in self.outcomes),
            variables=self.aside.variables,
        )

    def _do_step(self, step: Step) -> Outcome | None:
        """Returns the outcome of the block that failed, if one did."""
        for block in step.of("when"):
            if not (outcome := self._perform(block)).ok:
                return outcome if outcome.blocked else None
        self.begun.append(step)
        for block in step.of("run") + step.of("check"):
            if not (outcome := self._perform(block)).ok:
                return outcome
        return None

    def _perform(self, block: Block) -> Outcome:
        self.performed += 1
        pace = replace(block.pace, timeout=block.pace.timeout or self.timeout or 0)
        action = Action(
            f"{self.call.key}.{self.performed}.{digest(block.text)[:6]}",
            self.call.actor if block.kind == "run" else "check",
            "shell",
            arguments(block.text, pace),
            block.needs,
            self.call.read_only,
            self.aside,
        )
        cut = self.run.state.this_try.cut.get(action.key)
        if cut and (cut.changes or block.needs):
            return replace(cut, blocked="it was cut short, and is not done twice")
        outcome = with_retries(self.run, action, pace, partial(self.run.gate.perform, action))
        if block.kind == "run":
            self.outcomes.append(outcome)
            self.aside = replace(self.aside, variables=self.aside.variables | outcome.variables)
        return outcome
