"""Notices a model that repeats itself, or cycles, without progress."""

import re
from typing import Literal

from mdos.record.actions import Outcome
from mdos.record.conversation import Conversation
from mdos.record.files import digest
from mdos.record.messages import Call

NUDGE_AFTER = 2
STOP_AFTER = 5
MAX_IDLE_REPLIES = 3
_TIMING = re.compile(r"\d+(\.\d+|(:\d\d)+| ?m?s\b)")


def signature(call: Call, outcome: Outcome) -> str:
    """Equal for two calls that asked the same, saw the same and left the files the same."""
    left = (f"{change.path}={change.after}" for change in outcome.changes)
    return digest(call.name, call.arguments, _TIMING.sub("", outcome.output), *left)


def judge(conversation: Conversation) -> Literal["fine", "nudge", "stuck"]:
    if conversation.repeats >= STOP_AFTER or conversation.idle >= MAX_IDLE_REPLIES:
        return "stuck"
    return "nudge" if conversation.repeats == NUDGE_AFTER else "fine"
