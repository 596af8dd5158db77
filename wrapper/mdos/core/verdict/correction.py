"""A model's correction of a check of its own that could never have passed, such as a typo."""

from collections.abc import Sequence
from dataclasses import replace

from mdos.core.journal import Check
from mdos.core.journal import events as ev
from mdos.core.observation import Observation, observe, twice, without
from mdos.core.observe import blank
from mdos.core.run import Run
from mdos.guards.verify.rules import WITHDRAWN
from mdos.guards.verify.work import made
from mdos.system.common.phrases import one_line
from mdos.system.prompts import render
from mdos.system.tools import Refused


def correct(run: Run, given: Sequence[Check]) -> tuple[str, list[ev.Event]]:
    """Put the new checks among `given` in place of the mistaken ones. Raises Refused."""
    state, checks = run.state, run.state.playbook.checks
    own = [c for c in checks if c.author == "model" and c not in state.started.task.checks]
    new = [c for c in given if c.command not in {check.command for check in checks}]
    if not (own and new):
        raise Refused(render("work/plan-too-late"))
    repeated = {check.command for check in given}
    mistaken = [c for c in own if c.command not in repeated and _may_be_mistaken(run, c)]
    if not mistaken:
        raise Refused(render("correction/not-mistaken"))
    results = {check: state.progress.checks.get(f"task.{n}") for n, check in enumerate(checks)}
    results |= {check: _on_the_old_files(run, check) for check in new}
    corrected = [check for check in (*checks, *new) if check not in mistaken]
    events: list[ev.Event] = [ev.ChecksAdded(replace(state.playbook, checks=tuple(corrected)))]
    for number, check in enumerate(corrected):  # Results are kept by position.
        if result := results[check]:
            events.append(replace(result, key=f"task.{number}"))
    commands = [check.command for check in mistaken]
    events.append(WITHDRAWN.set([*(WITHDRAWN.get(state) or []), *commands]))
    for command in commands:
        text = f"The model replaced its own check, which failed: {one_line(command)}"
        events.append(ev.Noted("warning", text))
    return render("correction/made"), events


def _may_be_mistaken(run: Run, check: Check) -> bool:
    """A check whose tests ran and failed works as it should. The reviewer judges the others."""
    seen = _now(run, check)
    return seen.status != "pass" and not (seen.report and seen.report.named("fail"))


def _on_the_old_files(run: Run, check: Check) -> ev.Checked:
    # A copy asks for no approval, so the project has to let the check run first.
    if (now := _now(run, check)).status == "error":
        raise Refused(f"the check `{one_line(check.command, 80)}` could not run: {now.detail}")
    with without(run, made(run.project, run.state)) as look:
        seen, flaky = twice(look, check, set())
    if seen.status != "fail":
        raise Refused(render("correction/passes-before", command=one_line(check.command, 80)))
    result, report = replace(blank(check, "task"), before="fail"), seen.outcome.report
    return ev.Checked("", result, seen.detail, report, report, -1, flaky=tuple(sorted(flaky)))


def _now(run: Run, check: Check) -> Observation:
    return observe(run, f"after.correction{run.state.footprint.tree}", check)
