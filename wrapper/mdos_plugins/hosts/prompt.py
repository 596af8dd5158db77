"""The hook at each prompt: the last turn ends, and the next begins."""

import re
import time
from contextlib import suppress

from mdos.api import (
    History,
    UsageError,
)
from mdos_plugins.hosts import background, closing, scanning
from mdos_plugins.hosts.call import Call, Reply, scrubbed
from mdos_plugins.hosts.threads import open_turns
from mdos_plugins.hosts.timeline import Timeline

PROMPT_CHARACTERS = 20_000
# How Claude Code prompts itself when work in the background has ended.
_NOTIFICATION = "<task-notification>"
_ENDED_USE = re.compile(r"<tool-use-id>([^<]+)</tool-use-id>")


def submit(call: Call, here: Timeline | None, reply: Reply) -> None:
    """A host's notice to itself, and a prompt with the id of the last, go on with that turn."""
    thread, text, prompt_id = call.thread, call.text("prompt"), call.text(call.host.turn_field)
    if text.startswith(_NOTIFICATION):
        background.end_tasks(thread, _ENDED_USE.findall(text))
    elif not (prompt_id and prompt_id == thread.notes.prompt_id):
        closing.supersede(thread, reply)
        with thread.noting() as notes:
            (notes.prompt,) = scrubbed([text], call.folder, PROMPT_CHARACTERS)
            notes.prompt_id, notes.agents = prompt_id, []
    if here and not thread.turn_in(here.project):
        reply.shown += closing.settle(here.workspace, here.project)
        scanning.forget_before(here, _oldest_need(here))
        call.begin(here)


def _oldest_need(here: Timeline) -> float:
    """The time from which some turn, or a run whose step is held, still needs the timeline."""
    times = [time.time(), *(turn.at for turn in open_turns(here.project))]
    history = History(here.workspace)
    with suppress(UsageError):
        if (latest := history.load(history.find(here.project))).is_held:
            times.append(latest.started.at)
    return min(times)
