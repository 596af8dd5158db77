"""mdos's own agent: a model that thinks, acts through the gate, and is told what happened."""

import json
from dataclasses import replace
from datetime import date
from itertools import takewhile
from typing import Any

from mdos.core import inbox
from mdos.core.agents import closing
from mdos.core.agents.base import BaseAgent, Claim
from mdos.core.agents.brief import Brief
from mdos.core.agents.orientation import nested_guides, orientation
from mdos.core.agents.remember import remember
from mdos.core.execute import may_have_acted
from mdos.core.failure_text import from_project
from mdos.core.journal import Action, Call, Message, Outcome, Store, Waiting
from mdos.core.journal import events as ev
from mdos.core.plan import plan
from mdos.core.run import Run
from mdos.guards import stuck
from mdos.guards.policy import only_commits
from mdos.system.common import digest
from mdos.system.common.phrases import first
from mdos.system.models import Request, WindowExceeded, window
from mdos.system.prompts import as_data, render
from mdos.system.snapshots import diff, name_changes
from mdos.system.tools import Refused, clip, first_lines

ASKED_FOR_CHECKS = Store("asked_for_checks", bool, per_attempt=True)
ALL_DONE = Store("all_done", bool, per_attempt=True)
"""The model said that the later steps of its own plan are done too."""


class ModelAgent(BaseAgent[Run]):
    """Each call of `work` is one model call, or one tool call of the model's."""

    def greet(self, run: Run, brief: Brief) -> list[ev.Event]:
        """A model that has seen the step gets only what failed: told again, it repeats itself."""
        if _is_done_already(run):
            return []
        has_begun = bool(run.state.conversation.messages)
        parts = [brief.inputs(), brief.step()]
        if has_begun and brief.feedback():
            parts = [brief.feedback()]
        text = _joined([brief.weakness(), *parts])
        if has_begun:
            return [run.said(text)] if text else []
        system, carried = system_message(run, brief), _carried(run)
        heard = [m.content for m in carried.messages if m.role == "user"] if carried else []
        parts = [orientation(run, "\n".join(heard))]
        if carried and carried.stale:
            files = as_data("files", json.dumps(first(list(carried.stale), 20)))
            parts.append(render("work/stale", files=files))
        parts += [brief.opening(room(run), remembers=bool(carried)), text]
        return [system, *filter(None, [carried]), run.said(_joined(parts))]

    def work(self, run: Run, brief: Brief) -> Claim | None:
        conversation = run.state.conversation
        if _is_done_already(run):
            return Claim()
        if not conversation.pending:
            return _think(run)
        if conversation.messages[-1].truncated:
            _turn_back(run)
            return None
        call, outcome, events = conversation.pending[0], None, list[ev.Event]()
        try:
            given = run.gate.registry.validate(call)
            if call.name == "done":
                return _claim(run, call, given)
            if call.name in run.gate.registry.tools:
                action = Action(f"call{len(conversation.messages)}", "model", call.name, given)
                if (outcome := self.perform(run, action)) is None:
                    _ask_for_checks(run, call)
                    return None
                text = _tool_text(run, call.name, outcome)
                if guides := nested_guides(run, action, outcome):
                    events.append(run.said(guides))
            else:
                text, events = self.steer(run, call.name, given)
        except Refused as refusal:
            text = f"Refused: {refusal}"
        _answer(run, [*events, _result(run, call, text, outcome)])
        return None

    def perform(self, run: Run, action: Action) -> Outcome | None:
        """Until a task has checks, the model may only look or commit. None is for a write."""
        if run.state.awaits_plan and not ASKED_FOR_CHECKS.get(run.state):
            if action.tool in ("write", "edit"):
                return None
            if action.tool == "shell" and not only_commits(action.label, run.project.root):
                asks = run.gate.preview(action)[1]  # What a person approves is done.
                action = replace(action, read_only=asks is None)
        outcome = _half_done(run, action) or run.gate.perform(action)
        return None if outcome.wrote else outcome

    def steer(self, run: Run, tool: str, given: dict[str, Any]) -> tuple[str, list[ev.Event]]:
        """The tools that act on the run itself: `plan`, `remember` and `ask`."""
        if tool == "plan":
            return plan(run, given)
        if tool == "remember":
            return remember(run, given)
        if run.state.reply is None:
            raise Waiting("answer", given["question"].strip())
        return run.state.reply, []


def system_message(run: Run, brief: Brief) -> ev.Said:
    text = render("work/system", today=date.today(), instructions=brief.instructions())
    return ev.Said(Message("system", run.journal.scrub(text)))


def room(run: Run) -> int:
    """How many characters of one result the model can take."""
    return window.observation_limit(run.model.current.window)


def _is_done_already(run: Run) -> bool:
    """Such a step costs no call. The checks still run, and one that fails brings the model back."""
    state = run.state
    is_own = state.planned_by == "model" and state.cursor < len(state.playbook.steps)
    has_news = state.this_try.feedback or inbox.unread(run)
    return bool(ALL_DONE.get(state) and is_own and not has_news)


def _think(run: Run) -> Claim | None:
    """Ask the model for its next action. Plain text ends the step, as `done` does."""
    messages = run.state.conversation.messages
    inbox.deliver(run)
    if messages[-1].role != "assistant":  # or a kill came just after the reply
        _ask(run)
    if messages[-1].calls:
        return None
    if fault := closing.fault(run):
        run.emit(run.said(render(fault)))
        return None
    return None if inbox.unread(run) else Claim(closing.words(run))


def _claim(run: Run, call: Call, given: dict[str, Any]) -> Claim:
    if inbox.unread(run):
        raise Refused(render("work/unread"))
    files = tuple(file for file in given.get("files", ()) if file.strip() and file.isprintable())
    results: list[ev.Event] = [_result(run, call, render("work/checking"))]
    if given.get("all"):
        results.append(ALL_DONE.set(True))
    for later in run.state.conversation.pending[1:]:
        results.append(ev.Said(Message("tool", render("work/after-done"), call_id=later.id)))
    return Claim(closing.words(run, given["summary"]), files, tuple(results))


def _ask_for_checks(run: Run, call: Call) -> None:
    """Refuse the write, and the calls that follow it as far as a `plan`. It is done only once."""
    text = render("work/plan-refused")
    events: list[ev.Event] = [ASKED_FOR_CHECKS.set(True), _result(run, call, text)]
    for later in takewhile(lambda c: c.name != "plan", run.state.conversation.pending[1:]):
        events.append(ev.Said(Message("tool", text, call_id=later.id)))
    _answer(run, events)


def _result(run: Run, call: Call, text: str, outcome: Outcome | None = None) -> ev.Said:
    outcome = outcome or Outcome(None, text)
    message = Message("tool", run.journal.scrub(text), call_id=call.id, image=outcome.image)
    return ev.Said(message, stuck.signature(call, outcome))


def _answer(run: Run, events: list[ev.Event]) -> None:
    run.emit(*events)
    if stuck.needs_nudge(run.state.conversation):
        run.emit(run.said(render("work/nudge")))


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _tool_text(run: Run, tool: str, outcome: Outcome) -> str:
    """What an action printed, as data, and what the wrapper saw it do."""
    if outcome.exit is None or tool in ("write", "edit"):
        return outcome.output
    lines = [f"exit {outcome.exit}"] if tool == "shell" or not outcome.output.strip() else []
    if outcome.output.strip():
        output = outcome.output
        if tool == "read":
            output = first_lines(output, room(run))
        lines.append(as_data("output", clip(output, room(run), from_project(run, outcome.log))))
    if changed := name_changes(outcome.changes):
        lines.append(f"Changes: {json.dumps(first(changed, 20))}")
    return "\n".join(filter(None, [*lines, outcome.blocked, outcome.hint]))


def _carried(run: Run) -> ev.Carried | None:
    if not run.state.continued:
        return None
    from mdos.core import follow_up

    return follow_up.carried(run, run.state.continued.run)


def _ask(run: Run) -> None:
    conversation, refusal = run.state.conversation, None
    journal = from_project(run, f"LOGS/{run.state.run}/events.jsonl")
    while True:
        size = run.model.current.window
        shorter = window.compact(
            conversation.messages, conversation.compacted, size, force=refusal is not None
        )
        if shorter:
            run.emit(shorter)
        elif refusal:
            raise refusal
        messages = window.shorten(conversation.messages, conversation.compacted, journal)
        try:
            request = Request(messages, run.gate.registry.specs, pointless=_pointless(run))
            run.call_model("work", request)
            return
        except WindowExceeded as error:
            refusal = error


def _pointless(run: Run) -> frozenset[str]:
    """The tools to keep from a small model just now, since it takes no hint from words."""
    state, conversation = run.state, run.state.conversation
    called, every = conversation.called, frozenset(s.name for s in run.gate.registry.specs)
    if state.lacks_checks and not state.progress.plan_fixed and "plan" not in called:
        return every - ({"plan"} if called else {"plan", "read"})
    if "read" in every.difference(called) and state.this_try.feedback:
        return every - {"read"}  # or it would write over the files with a guess
    names = set(called[-conversation.repeats :] if conversation.repeats else ())
    if called[-1:] == ["plan"] or (called[-1:] == ["done"] and state.this_try.feedback):
        names.add("done")
    if "read" not in called and "shell" not in called:
        names.add("edit")  # it would guess at the old text
    return frozenset(names | {"plan"} if state.progress.plan_fixed else names)


def _turn_back(run: Run) -> None:
    """Answer all the calls of a reply that was cut off. Each such reply repeats the last."""
    text = render("work/truncated")
    one, *rest = (Message("tool", text, call_id=c.id) for c in run.state.conversation.pending)
    run.emit(ev.Said(one, digest(text)), *map(ev.Said, rest))


def _half_done(run: Run, action: Action) -> Outcome | None:
    """What to tell the model of an action that was cut short. One with no effect runs again."""
    cut = run.state.this_try.cut.get(action.key)
    if not cut or not may_have_acted(run, action, cut):
        return None
    now = run.project.tracker.manifest  # What it cost the person has been put back.
    standing = [change for change in cut.changes if now.get(change.path) != change.before]
    changes = diff(run.project.store, standing, 4000) or "(no file changed)"
    return replace(cut, exit=None, output=render("work/cut", diff=as_data("diff", changes)))
