"""The loop. It holds no state: each function reads the run's, does the next thing and records it.

So resuming a run is calling `drive` again. A run passes through:

1. `control.start`: intake freezes the task and its first plan. An agent may later replace that.
2. `advance`, for each step: begin it, let the agent work if it has no script, check the claim.
3. `_judge`: `verdict/` gathers the evidence, and `guards.verify.rules.decide` gives the verdict.
4. The After steps, or `wind_up` for those that follow a failure.
5. `persist.end`.

`moments` runs the person's own scripts: before an agent works, at a cap and after a verdict.
"""

from collections.abc import Callable
from functools import partial

from mdos.core import attempts, execute, moments, observe
from mdos.core.adopt import Adopter
from mdos.core.agents.base import BaseAgent
from mdos.core.agents.brief import Brief
from mdos.core.agents.choose import agent_of
from mdos.core.journal import (
    FINAL_CHECKS,
    Exhausted,
    NotAchieved,
    Status,
    Unverified,
    Waiting,
    stores,
)
from mdos.core.journal import events as ev
from mdos.core.plugins.loading import plugins
from mdos.core.run import Run
from mdos.core.verdict import inquiry
from mdos.guards import stuck
from mdos.guards.verify import rules
from mdos.system.common import MdosError, program
from mdos.workspace.playbooks import carryover

TRIES = 3

Work = Callable[[Run], ev.Judged]


def drive(run: Run, work: Work | None = None) -> ev.Ended:
    """Work until the run has a verdict or must stop, and say how it ended."""
    ended = moments.HELD_ENDING.get(run.state) or _work_to_ending(run, work)
    # A parent speaks for its children, and work from elsewhere may have written the runbooks.
    if run.options.parent or run.options.place.copy or work or run.state.only_judges:
        return ended
    return _ending(run, partial(moments.after_ending, ended=ended))


def _work_to_ending(run: Run, work: Work | None) -> ev.Ended:
    ended = None
    if not run.state.progress.is_winding_up:
        ended = _ending(run, work or (_judge_adopted if run.state.only_judges else _do_steps))
        if not run.state.must_wind_up(ended):
            return ended
    from mdos.core.wind_up import wind_up

    return _ending(run, partial(wind_up, advance=advance, ended=ended))


def _do_steps(run: Run) -> ev.Judged:
    """The steps, the verdict, and if that is `achieved`, the After steps."""
    state = run.state
    run.gate.recover()
    run.gate.losses.settle()
    while state.verdict is None:
        try:
            if stores.FAILED_ATTEMPT.get(state) is not None:
                attempts.start_afresh(run)
            elif state.cursor < len(state.playbook.steps):
                advance(run)
            else:
                _judge(run)
        except Exhausted as stop:
            attempts.give_up(run, stop)
    while state.verdict.status == "achieved" and state.cursor < state.playbook.wind_up_index:
        advance(run)
    return state.verdict


def advance(run: Run) -> None:
    """One move on the current step. mdos owns the cursor: no step is skipped and none is added."""
    if not run.state.this_try.handed_over:  # A claim on such a step is for a child of it.
        _begin_step(run)
    elif run.state.this_try.claimed:
        _check_claim(run)
    else:
        let_agent_work(run, agent_of(run))


def _begin_step(run: Run) -> None:
    """Skip the step, run its script, or hand it to the agent."""
    state, index, step = run.state, run.state.cursor, run.state.step
    _ask_for_inputs(run)
    run.meter.check()
    if not state.this_try.started:
        execute.rewind(run)
        run.emit(ev.StepStarted(index))
    is_new = index not in state.progress.model_steps | state.progress.begun
    if is_new and not execute.applies(run, step, f"step{index}"):
        run.emit(ev.StepFinished(index, skipped=True))
    elif not step.scripted or index in state.progress.repaired:
        _hand_over(run)
    elif (failure := execute.run_step(run)) is None:
        run.emit(ev.StepFinished(index))
    elif _may_repair(run):
        _hand_over(run, failure)
    else:
        said = [f"Step {index + 1} failed: {step.title}", failure]
        raise NotAchieved("\n".join(said + carryover.hint(state.steps[:index], step)))


def _ask_for_inputs(run: Run) -> None:
    for wanted in run.state.playbook.inputs:
        if wanted.name in run.state.variables:
            continue
        if run.state.reply is None:
            about = f" ({wanted.description})" if wanted.description else ""
            raise Waiting("answer", f"What is `{wanted.name}`{about}?")
        run.emit(ev.VarsSet({wanted.name: run.state.reply}))


def _may_repair(run: Run) -> bool:
    """An agent may stand in for plain scripts, never for a sign-off or a block with the network."""
    blocks = run.state.step.blocks
    guarded = any(block.kind in ("confirm", "agent") or block.needs.network for block in blocks)
    return run.state.playbook.repair and not guarded and run.team.is_ready()


def _hand_over(run: Run, failure: str = "") -> None:
    """Give the step to the agent, once its checks have been seen without the agent's work."""
    if moments.before_agent(run):
        return  # The task now has a workflow's steps.
    observe.take_baseline(run)
    inquiry.note_installed(run)
    agent = agent_of(run)
    run.emit(*agent.greet(run, Brief(run, agent.page, failure)), ev.HandedOver(failure))


def let_agent_work(run: Run, agent: BaseAgent[Run]) -> None:
    observe.take_baseline(run)  # The agent may have added checks.
    stuck.check(run.state.conversation)
    run.meter.check()
    if claim := agent.work(run, Brief(run, agent.page, run.state.this_try.failure)):
        run.emit(ev.Claimed(run.journal.scrub(claim.summary), claim.files), *claim.events)


def _check_claim(run: Run) -> None:
    if failed := observe.check_step(run):
        _try_again(run, run.state.cursor, rules.feedback(failed), failed[0].result.claim)
    else:
        run.emit(ev.StepFinished(run.state.cursor))


def _judge(run: Run) -> None:
    """Reach the verdict, unless a check, the exam or the reviewer sends the last step back."""
    state = run.state
    evidence = inquiry.gather(run)
    failed = rules.failures(state)
    missing = [f"The output {output} must exist." for output in evidence.missing]
    if (failed or missing) and state.progress.model_steps:
        feedback = "\n".join(filter(None, [rules.feedback(failed), *missing]))
        claim = rules.unmet(failed[0]) if failed else missing[0]
        _try_again(run, max(state.progress.model_steps), feedback, claim, final=True)
    elif sent_back := rules.sending_back(state, evidence):
        run.emit(*sent_back)
    else:
        run.emit(rules.decide(state, evidence))


def _try_again(run: Run, index: int, feedback: str, claim: str, *, final: bool = False) -> None:
    """Send the agent back to a step. Raises Exhausted once it has had its tries."""
    note = ev.Noted("false-done", f"The model said done, but this did not hold: {claim}")
    tries = run.state.playbook.tries or TRIES
    if run.state.progress.tries[FINAL_CHECKS if final else index] + 1 < tries:
        run.emit(note, ev.Retried(index, feedback, final=final))
        return
    run.emit(note)
    missing = rules.missing_outputs(run.state, run.project.root) if final else []
    reasons = rules.decide(run.state, rules.Evidence(missing)).reasons
    used = "1 try" if tries == 1 else f"{tries} tries"
    raise Exhausted(f"After {used}, this still does not hold: {claim}", *reasons)


def _judge_adopted(run: Run) -> ev.Judged:
    """Judge work that was there already. On a resume, whatever changed since is part of it."""
    adopter: Adopter = plugins().require("adopter", run.state.started.adopter).load()
    observe.take_baseline_from(run, adopter.take_work(run.for_plugin()))
    judged = rules.decide(run.state, inquiry.gather(run))
    run.emit(judged)
    return judged


def _ending(run: Run, work: Callable[[Run], ev.Judged | ev.Ended]) -> ev.Ended:
    """Every way out of the work is an ending, a wait for a person included."""
    go_on = f"`{program()} resume` goes on."
    try:
        judged = work(run)
    except Waiting as wait:
        if wait.waiting_for == "answer":
            message = f"{wait} Answer with `{program()} resume --answer TEXT`."
            return ev.Ended("waiting", message, "answer", question=str(wait))
        return ev.Ended("waiting", str(wait), wait.waiting_for, wait.approval, cap=wait.cap)
    except (NotAchieved, Unverified) as stop:
        if run.state.verdict:
            message = f"The work is achieved, but an After step is not. {stop}"
            return ev.Ended("error", message, step_failed=True)
        status: Status = "unverified" if isinstance(stop, Unverified) else "not-achieved"
        return ev.Ended(status, str(stop), reasons=stop.reasons)
    except (MdosError, OSError) as error:
        return ev.Ended("error", f"{error}\nNothing is lost: {go_on}", cause=str(error))
    except KeyboardInterrupt:
        return ev.Ended("interrupted", f"Interrupted. {go_on}")
    if isinstance(judged, ev.Ended):
        return judged
    return ev.Ended(judged.status, judged.message, reasons=judged.reasons)
