"""A run's events as the moments that a person would want to see."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mdos.api import Action, Outcome, State, common, count, one_line, phrases, wording
from mdos.api import events as ev
from mdos_plugins.report.survey import OUTCOMES

HEAD, TAIL = 60, 40
WITHHELD = "(Not shown: it may hold the content of a .env file.)"
_NOTES = {"review": "Review", "rollback": "Rolled back", "irreversible": "Cannot be undone"}


@dataclass(frozen=True)
class Moment:
    """`tone` is an outcome, `step`, or empty. `command` and `output` are lines of code."""

    title: str
    text: str = ""
    tone: str = ""
    command: Sequence[str] = ()
    output: Sequence[str] = ()


def timeline(events: list[ev.Event]) -> list[tuple[float, Moment]]:
    """Each with its seconds since the start. A long run keeps its beginning and its end."""
    started = events[0]
    assert isinstance(started, ev.Started)
    state, moments = State(started, started.task), []
    for event in events:
        state.apply(event)
        if moment := _moment(event, state):
            moments.append((max(0.0, event.at - started.at), moment))
    if state.footprint.open_action:
        unfinished = Moment(
            "Not finished", tone="open", command=command_of(state.footprint.open_action.label)
        )
        moments.append((max(0.0, state.updated - started.at), unfinished))
    if (hidden := len(moments) - HEAD - TAIL) > 1:
        gap = Moment(f"{count(hidden, 'event')} left out", "The journal has them all.", "open")
        moments[HEAD:-TAIL] = [(moments[HEAD][0], gap)]
    return moments


def names_env_file(text: str) -> bool:
    return ".env" in text and any(map(common.is_env_file, re.findall(r"[\w./-]+", text)))


def output_of(command: str, output: str) -> list[str]:
    return (
        [WITHHELD]
        if output.strip() and names_env_file(command)
        else phrases.excerpt(output, 8, 12, 240)
    )


def _moment(event: ev.Event, state: State) -> Moment | None:
    match event:
        case ev.Opened():
            return Moment("Resumed" if state.footprint.snapshot else "Started")
        case ev.Planned(by="model"):
            return Moment(f"The model planned {count(len(state.steps), 'step')}")
        case ev.Planned(by="choice"):
            return Moment("The model chose a workflow", one_line(event.playbook.name))
        case ev.StepStarted() if 0 <= event.index < len(state.steps):
            title = one_line(state.steps[event.index].title)
            return Moment(f"Step {event.index + 1} of {len(state.steps)}", title, "step")
        case ev.StepFinished(skipped=True):
            return Moment("Skipped", "Its condition does not hold.")
        case ev.HandedOver() if event.failure:
            return Moment("The script failed, so the step went to the model", tone="unverified")
        case ev.Retried(fresh=False):
            return Moment(f"Sent back to step {event.index + 1}", tone="unverified")
        case ev.Spent() if event.error:
            return Moment("A model call failed", one_line(event.error), "not-achieved")
        case ev.ActionFinished() if (
            state.footprint.last_action and state.footprint.last_action[0].actor != "check"
        ):
            return _action(state.footprint.last_action[0], event.outcome, event.void)
        case ev.Claimed():
            return Moment("Says done", one_line(event.summary, 600))
        case ev.Checked() if event.result.after:
            title, tone = {
                "pass": ("Check passed", "achieved"),
                "fail": ("Check failed", "not-achieved"),
                "error": ("Check could not run", "unverified"),
            }[event.result.after]
            return Moment(title, one_line(event.result.claim or event.result.command), tone)
        case ev.Decided():
            title = "A person approved" if event.allowed else "A person denied"
            return Moment(
                title, one_line(event.approval.reason), command=command_of(event.approval.subject)
            )
        case ev.Answered():
            return Moment("A person answered", one_line(event.text, 600))
        case ev.Noted(kind="told"):
            return Moment("A person said", one_line(event.text, 600))
        case ev.Noted() if event.kind != "hint":
            tone = "" if event.kind == "review" else "unverified"
            return Moment(_NOTES.get(event.kind, "Note"), one_line(event.text, 600), tone)
        case ev.Ended():
            tone = event.status if event.status in OUTCOMES else "open"
            request = command_of(event.approval.subject) if event.approval else ()
            return Moment(wording.verdict(state).capitalize(), tone=tone, command=request)
        case ev.Undone():
            return Moment("Undone", f"{count(len(event.restored), 'file')} put back.")
        case ev.Redone():
            return Moment("Redone", f"{count(len(event.restored), 'file')} changed again.")
    return None


def _action(action: Action, outcome: Outcome, void: bool) -> Moment:
    who = {"probe": "Reviewer"}.get(action.actor, action.actor.title())
    facts = [] if outcome.ok else [f"exit {outcome.exit}" if outcome.exit else "not carried out"]
    facts += ["taken back"] if void else []
    facts += [phrases.duration(outcome.seconds)] if outcome.seconds >= 1 else []
    tone = "" if outcome.ok else "not-achieved"
    output = output_of(action.label, outcome.output)
    return Moment(who, ", ".join(facts), tone, command_of(action.label), output)


def command_of(command: str) -> list[str]:
    """A command that writes a .env file may spell out its content."""
    if names_env_file(command) and re.search(r"[=\n]", command):
        return [WITHHELD]
    return phrases.excerpt(command, 8, 2, 400)
