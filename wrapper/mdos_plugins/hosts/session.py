"""The hook at the start of a session: what the host's model is told."""

from mdos.api import (
    REVIEW_DUE,
    History,
    UsageError,
    as_data,
    count,
    digest,
    first,
    memory,
    one_line,
    program,
    render,
    skills,
)
from mdos_plugins.hosts import accepted, closing, connect, context, turns
from mdos_plugins.hosts.call import Call, Reply
from mdos_plugins.hosts.timeline import Timeline

MEMORY_CHARACTERS = 3000
MOST_WORKFLOWS = 60


def start(call: Call, here: Timeline | None, reply: Reply) -> None:
    """A thread that is resumed remembers what it was told. One that was compacted does not."""
    if here is None:
        return
    reply.shown += closing.settle(here.workspace, here.project)
    instructions = skills.instructions(here.workspace, accepted.sealed(here.workspace))
    parts = [_open_step(call, here), instructions, *_orientation(call, here)]
    with call.thread.noting() as notes:
        if call.text("source") != "resume":
            notes.told, notes.untold, notes.epoch = [], "", notes.epoch + 1
        parts = [part for part in parts if part and digest(part) not in notes.told]
        text, cut = _within_reach("\n\n".join(parts))
        notes.told += [digest(part) for part in parts if part in text]
    reply.context.append(text)
    if cut:
        lines = cut.strip().splitlines()
        said = (
            f"SOUL.md, TOOLS.md and memory are too long for {call.host.title}'s hooks. Its model "
            f"is not given the last {count(len(lines), 'line')}, from “{one_line(lines[0], 80)}”."
        )
        reply.shown.append(call.thread.once(said))
    reply.shown.append(call.thread.once(accepted.reminder(here.workspace)))


def _within_reach(text: str) -> tuple[str, str]:
    """What this hook and the prompt's can give between them, and the rest."""
    _, rest = context.split(text)
    _, rest = context.split(rest)
    return text.removesuffix(rest), rest.strip()


def _orientation(call: Call, here: Timeline) -> list[str]:
    workspace, parts = here.workspace, []
    if not connect.has_guide(call.host, here.project):
        parts.append(connect.guide(workspace, here.project, program()))
    if offers := [offer.line for offer in memory.workflow_offers(workspace)]:
        listed = as_data("workflows", "\n".join(first(offers, MOST_WORKFLOWS)))
        parts.append(render("hooks/workflows", program=program(), workflows=listed))
    if known := memory.briefing(workspace, "", MEMORY_CHARACTERS):
        parts.append(render("hooks/memory", memory=as_data("memory", known)))
    return parts


def _open_step(call: Call, here: Timeline) -> str:
    """The step for which this thread's run waits, or else the project's latest."""
    history = History(here.workspace)
    try:
        own = turns.own_run(here.workspace, call.thread.id)
        state = own or history.load(history.find(here.project))
    except UsageError:
        return ""
    if state.result().waiting_for != "host" or not state.is_held or turns.TURN.get(state):
        return ""
    if REVIEW_DUE.get(state):
        return render("host/go-on", program=program(), run=state.run)
    from mdos_plugins.hosts import agent

    return render("hooks/still-open", run=state.run, step=agent.reminder(state))
