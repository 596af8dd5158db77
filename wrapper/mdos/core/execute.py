"""Execute: a step's blocks, which are its conditions, scripts, sign-offs and operations."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from mdos.core import observe
from mdos.core.change import change, own_action, put_back
from mdos.core.journal import (
    OPERATION,
    OUTSIDE,
    REWIND,
    Action,
    Actor,
    Approval,
    Block,
    NotAchieved,
    Outcome,
    Step,
    Waiting,
    backwards,
    combined,
    in_git,
    stores,
)
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.core.retries import arguments, with_retries
from mdos.core.run import Run
from mdos.core.take_back import to_take_back
from mdos.guards.effects import is_live
from mdos.guards.verify.rules import could_not_run
from mdos.system.common import UsageError
from mdos.system.common.phrases import excerpt, one_line
from mdos.system.snapshots import Restored, name_changes
from mdos.system.tools import Refused
from mdos.workspace.playbooks import operation_lines

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


def action_for(key: str, block: Block) -> Action:
    actor: Actor = "script" if block.kind == "run" else "check"
    return Action(key, actor, "shell", arguments(block.text, block.pace), block.needs)


def keyed(step: Step, prefix: str) -> list[tuple[str, Block]]:
    return [(f"{prefix}.{number}", block) for number, block in enumerate(step.blocks)]


def applies(run: Run, step: Step, prefix: str) -> bool:
    """Whether the step's `when` blocks all pass."""
    for key, block in keyed(step, prefix):
        if block.kind == "when":
            action = action_for(key, block)
            outcome = with_retries(run, action, block.pace, partial(run.gate.perform, action))
            if outcome.blocked:
                raise could_not_run(f"The condition of “{step.title}”", outcome.blocked)
            if not outcome.ok:
                return False
    return True


def rewind(run: Run) -> None:
    """Take back the files of finished steps that must now run again, so that none is doubled.

    It is an action under its own key, by which the fold forgets those steps' blocks.
    """
    state = run.state
    if state.cursor not in state.progress.finished or state.cursor in state.progress.model_steps:
        return
    if later := [finish for index, finish in state.progress.scripted if index >= state.cursor]:
        wanted, _ = to_take_back(run, later, f"running step {state.cursor + 1} again")
        with change(run.project, own_action(REWIND, REWIND)) as edit:
            report = edit.restore(wanted)
            if report.files or report.failed:
                edit.events.append(_redo_note(report))


def _redo_note(report: Restored) -> ev.Noted:
    text = f"Before a step ran again: {report.account('Took back') or 'Nothing to take back.'}"
    return ev.Noted("rollback", text, report.saved, reason="redo")


def run_step(run: Run) -> str | None:
    """Do the current step with no model, and check it. Returns what went wrong, if anything did."""
    step = run.state.step
    if outcome := _run_blocks(run, step, f"step{run.state.cursor}"):
        if outcome.exit is None:
            raise NotAchieved(f"“{step.title}” did not run: {outcome.blocked}.")
        if outcome.refusal:
            raise NotAchieved(f"“{step.title}” failed: {outcome.blocked}.")
        why = outcome.blocked or f"(exit {outcome.exit})"
        return "\n".join([*excerpt(outcome.output, 5, 25), why])
    if failed := observe.check_step(run):
        command, detail = failed[0].result.command, failed[0].detail
        return "\n".join([f"Its check failed: {command}", *excerpt(detail, 5, 25)])
    return None


def _run_blocks(run: Run, step: Step, prefix: str) -> Outcome | None:
    """Do the step's blocks in order. Returns the outcome of the first that fails."""
    blocks = keyed(step, prefix)
    for position, (key, block) in enumerate(blocks):
        if key in run.state.progress.sent and key not in run.state.this_try.outcomes:
            continue  # what reached the network is never done twice
        if block.kind == "confirm":
            sign_off(run, step, key, block, blocks[position + 1 :])
        elif block.kind == OPERATION:
            _operate(run, key, block)
        elif block.kind == "run":
            action = action_for(key, block)
            outcome = with_retries(run, action, block.pace, partial(_perform, run, action))
            if not outcome.ok:
                return outcome
    return None


def sign_off(
    run: Run, step: Step, key: str, block: Block, rest: Sequence[tuple[str, Block]] = ()
) -> None:
    """A sign-off also covers the commands after it in its step, which it shows."""
    previews = (
        run.gate.preview(action_for(k, b))[1]
        for k, b in rest
        if b.kind == "run" and k not in run.state.progress.sent
    )
    covered = [approval for approval in previews if approval]
    values = ", ".join(
        f"{name}={one_line(value, 80)}" for name, value in run.state.variables.items()
    )
    reasons = [f"With {values}."] if values else []
    reasons += [f"It also approves `{found.subject}`: {found.reason}." for found in covered]
    approval = Approval(
        f"{key}#confirm",
        "confirm",
        with_values(block.text.strip() or step.title, run.state.variables),
        " ".join(reasons),
        tuple(file for found in covered for file in found.files),
        covers=tuple(found.key for found in covered),
    )
    try:
        run.gate.consent.require(approval)
    except Refused as refusal:
        raise NotAchieved(f"The sign-off of “{step.title}” was denied.") from refusal


def with_values(text: str, variables: Mapping[str, str]) -> str:
    """A sign-off's words with the value of each `$name` that has one. A price stays a price."""
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), text)


def _perform(run: Run, action: Action) -> Outcome:
    """A block that a kill left half done is rolled back and run again, once a person agrees."""
    cut = run.state.this_try.cut.get(action.key)
    if cut and may_have_acted(run, action, cut):
        reason = "it was cut short. Approving rolls these changes back and runs it again"
        files = tuple(name_changes(cut.changes))
        key = action.approval_key("retry", str(cut), str(len(run.state.notes)))
        try:
            run.gate.consent.require(Approval(key, "retry", action.label, reason, files))
        except Refused as refusal:
            raise NotAchieved("A step was left half done, and may not run again.") from refusal
        own = [c for c in cut.changes if not in_git(c.path) and not is_live(c, run.project.root)]
        report = put_back(run.project, "script", "a half-done block", backwards(combined(own)))
        forget = ev.ActionStarted(action), ev.ActionFinished(Outcome(None), void=True)
        run.emit(_redo_note(report), *forget)
    return run.gate.perform(action)


def may_have_acted(run: Run, action: Action, cut: Outcome) -> bool:
    """Whether an action that was cut short had effects, or can have some that no snapshot shows."""
    if cut.changes or stores.UNSEEN.get(run.state) == action.key:
        return True
    if action.tool != "shell":
        return action.tool not in ("read", "write", "edit")
    settings, grants = run.settings, run.gate.preview(action)[0].grants
    unfenced = run.state.opened.sandbox in ("none", "off") or settings.network or settings.writable
    return bool(unfenced or action.needs or grants.network or grants.write)


def _operate(run: Run, key: str, block: Block) -> None:
    for number, (name, *words) in operation_lines(block):
        action = own_action(f"{key}.{number}", " ".join([name, *words]))
        if action.key in run.state.this_try.outcomes:
            continue
        if run.options.seal:
            raise Waiting(OUTSIDE, run.options.seal.message)
        try:
            operation = plugins().require("operation", name)
            operation(run.for_plugin(action.key), words)
        except UsageError as error:
            if run.options.graded:  # The playbook is being scored, and this is its own failure.
                raise NotAchieved(str(error)) from error
            raise
        run.gate.record(action, Outcome(0))
