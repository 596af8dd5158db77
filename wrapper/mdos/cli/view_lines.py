"""What each event adds to a run's scrolling account, with or without a terminal."""

import sys
from itertools import islice

from mdos.cli.view_style import bold, dim, is_terminal, mark, paint
from mdos.cli.views import wording
from mdos.core.journal import WORK_ACTORS, Action, Outcome, State, in_git, is_file
from mdos.core.journal import events as ev
from mdos.system.common import phrases
from mdos.system.common.phrases import excerpt, one_line


def event_lines(event: ev.Event, state: State, width: int = 100) -> list[str]:
    """Styled lines for `event`, which `state` already includes. Most events have none."""
    match event:
        case ev.Opened() if state.footprint.snapshot:
            return [dim(f"Resuming {one_line(state.run)}")]
        case ev.Opened():
            return [f"{bold(one_line(wording.objective(state), 100))}  {dim(one_line(state.run))}"]
        case ev.Planned(by="model"):
            return [dim(f"The model planned {phrases.count(len(state.steps), 'step')}.")]
        case ev.Planned(by="choice"):
            return [dim(f"The model chose the workflow {one_line(event.playbook.workflow)}.")]
        case ev.StepStarted():
            title = one_line(state.steps[event.index].title)
            if state.progress.is_winding_up:
                section = state.playbook.section_of(event.index)
                return [f"{paint(f'[{section}]', 'running')} {bold(title)}"]
            return [f"{paint(f'[{event.index + 1}/{len(state.steps)}]', 'running')} {bold(title)}"]
        case ev.StepFinished(skipped=True) if not state.progress.is_winding_up:
            return [dim("  skipped: its condition does not hold")]
        case ev.HandedOver() if event.failure:
            return [_note("The script failed, so the step goes to the model.")]
        case ev.Retried(fresh=False):
            return [dim(f"  back to step {event.index + 1}")]
        case ev.ActionFinished(void=False) if state.footprint.last_action:
            return (
                _action(*state.footprint.last_action)
                if state.footprint.last_action[0].actor in WORK_ACTORS
                else []
            )
        case ev.ModelReplied(purpose="work") if not (
            event.message.calls or is_terminal(sys.stderr)
        ):
            return []  # These are closing words, and the ending gives them.
        case ev.ModelReplied(purpose="work") if event.message.content.strip():
            from mdos.cli.view_work import word_lines

            return word_lines(event.message, width)
        case ev.Claimed() if not event.summary or _has_said(state, event.summary):
            return []
        case ev.Claimed():
            return [dim(f"  says done: {one_line(event.summary, 160)}")]
        case ev.Checked():
            return _check(event)
        case ev.Decided():
            decision = "approved" if event.allowed else "denied"
            return [dim(f"  {decision}: {one_line(event.approval.subject, 160)}")]
        case ev.Compacted():
            return [dim("  shortened old output to fit the model's window")]
        case ev.Noted(kind="review"):
            return [dim(f"  review: {one_line(event.text)}")]
        case ev.Noted() if event.kind != "hint":
            return [_note(one_line(event.whole, 600))]
        case ev.CommitKept():
            return [dim(f"  {one_line(wording.kept_commit(event), 600)}")]
    return []


def action_label(action: Action) -> str:
    """An action on one line. A script of many lines is named by its first."""
    line, *rest = action.label.split("\n")
    more = f" (and {phrases.count(len(rest), 'line')})" if rest else ""
    return ("$ " if action.tool == "shell" else "") + one_line(line, 160) + more


def _has_said(state: State, words: str) -> bool:
    replies = (m for m in reversed(state.conversation.messages) if m.role == "assistant")
    return bool(words) and any(m.content.strip() == words.strip() for m in islice(replies, 1))


def _note(text: str) -> str:
    return f"  {mark('waiting', sys.stderr)} {paint(text, 'waiting')}"


def _action(action: Action, outcome: Outcome) -> list[str]:
    status = "pass" if outcome.ok else "error" if outcome.exit is None else "fail"
    files = [
        ("+" if change.before is None else "-" if change.after is None else "~")
        + phrases.name(change.path)
        for change in outcome.changes
        if (is_file(change.before) or is_file(change.after)) and not in_git(change.path)
    ]
    facts = ["background"] if action.in_background else []
    facts += [f"exit {outcome.exit}"] if outcome.exit else []
    facts += [" ".join(phrases.first(files, 3))] if files and action.tool != "edit" else []
    facts += [phrases.duration(outcome.seconds)] if outcome.seconds >= 1 else []
    line = f"  {mark(status, sys.stderr)} {action_label(action)}"
    # A script's output is for the person; a model's is shown only when it explains a failure.
    shown = action.actor == "script" or not outcome.ok
    output = excerpt(outcome.output, 0, 12 if outcome.ok else 4, 160) if shown else []
    return [line + (dim(f"  ({', '.join(facts)})") if facts else ""), *_quoted(output)]


def _check(event: ev.Checked) -> list[str]:
    check = event.result
    claim = one_line(check.claim or check.command, 160)
    if check.old_tests or check.old_code:
        name, result = ("code", check.old_code) if check.old_code else ("tests", check.old_tests)
        return [dim(f"  check with the old {name} ({result}): {claim}")]
    if event.no_proof == "lapsed":
        return [_note(f"This no longer passes: {claim}")]
    if check.after is None:
        return [dim(f"  check before the work ({check.before}): {claim}")] if check.before else []
    output = [] if check.after == "pass" else excerpt(event.detail, 16, 4, 160)
    return [f"  {mark(check.after, sys.stderr)} check ({check.after}): {claim}", *_quoted(output)]


def _quoted(lines: list[str]) -> list[str]:
    return [dim(f"    | {line}") for line in lines]
