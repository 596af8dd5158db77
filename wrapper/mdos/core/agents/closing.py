"""A model's closing words: when a reply with no call ends its step, and what is kept of them."""

import re
from itertools import takewhile

from mdos.core.journal import Message
from mdos.core.run import Run

_THOUGHTS = re.compile(r"(?s)^\s*<think>.*?(</think>|$)")
_CALL_MARKUP = re.compile(r"<tool_call>|<function=|\[TOOL_CALLS\]")
_CODE = re.compile(r"(?s)```.*?```|`[^`\n]*`")
_NAMED_CALL = re.compile(
    r"""["'](?:name|tool|action)["']\s*:\s*["']([\w-]+)["']\s*,\s*"""
    r"""["'](?:arguments|parameters|args|input)["']"""
)


def fault(run: Run) -> str:
    """Why the latest reply, which has no call, cannot end its step: a prompt's name, or ""."""
    state = run.state
    *earlier, reply = (m for m in state.conversation.messages if m.role == "assistant")
    is_idle = state.this_try.feedback and not state.conversation.worked
    if is_idle and earlier and reply.content == earlier[-1].content:
        return "work/said-again"
    return _fault(run, reply)


def words(run: Run, summary: str = "") -> str:
    """All that the model said since its last action, and the `summary` that it gave to `done`.

    A model often gives its answer as text, and then sums that up as "Answered".
    """
    conversation = run.state.conversation
    own = reversed(conversation.messages[conversation.try_began :])
    replies = [m for m in takewhile(lambda m: m.role != "tool", own) if m.role == "assistant"]
    said = [_spoken(reply) for reply in reversed(replies) if not _fault(run, reply)]
    return "\n\n".join(dict.fromkeys(filter(None, [*said, summary.strip()])))


def _fault(run: Run, reply: Message) -> str:
    """JSON is an answer like any other, unless it tries to call one of the run's tools."""
    if reply.truncated:
        return "work/truncated"
    text = _spoken(reply)
    tools = {spec.name for spec in run.gate.registry.specs}
    is_garbled = _CALL_MARKUP.search(_CODE.sub("", text)) or tools & {*_NAMED_CALL.findall(text)}
    return "work/no-call" if is_garbled or not text else ""


def _spoken(reply: Message) -> str:
    return _THOUGHTS.sub("", reply.content).strip()
