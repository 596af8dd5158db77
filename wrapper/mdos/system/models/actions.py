"""JSON actions, for models that have no native tool calls or that write them as text."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any

from mdos.core.journal import Call, Message
from mdos.system.models.images import unseen
from mdos.system.models.protocol import Request, ToolSpec
from mdos.system.models.sizes import per_message
from mdos.system.prompts import render

_NAME_KEYS = ("name", "tool", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_OBJECT = re.compile(r'(\[\s*)?\{\s*"')
_WRAPPING = re.compile(r"</?tool_calls?>|\[TOOL_CALLS\]|```\w*")
# Qwen3-Coder's form. Its values are bare text, each between two line ends that are not part of it.
_FUNCTION = re.compile(
    r"<function=([\w.-]+)>(.*?)</function>(?=[ \t\r]*(?:\n|$|</?tool_call>|<function=))", re.DOTALL
)
_PARAMETER = re.compile(
    r"<parameter=([\w.-]+)>\n?(.*?)(?:\n?</parameter>\s*|\n?)(?=<parameter=[\w.-]+>|\Z)", re.DOTALL
)
_DECODER = json.JSONDecoder(strict=False)
_MOST_CHECKS = 2
"""With no bound, a small model repeats one check up to the output limit."""


def new_call_id() -> str:
    """Nine letters and digits: the only form that every provider accepts."""
    return "c" + os.urandom(4).hex()


def arguments_of(call: Call) -> dict[str, Any]:
    """The call's arguments, or none where the model did not write a JSON object."""
    try:
        arguments = json.loads(call.arguments, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def as_json_request(request: Request) -> Request:
    """The same request with no tools: they become a `schema` and text in the system message.

    Calls and results become plain messages, and roles alternate, as many chat templates demand.
    """
    if not request.tools:
        return request
    guide = render("actions/system", tools="\n".join(map(_describe, request.tools)))
    messages = [_plain(message) for message in request.messages if not _is_broken(message)]
    start = 1 if messages and messages[0].role == "system" else 0
    messages[start:start] = [Message("system", guide), *examples()]
    merged = []
    for role, group in groupby(messages, lambda message: message.role):
        same = list(group)
        merged.append(Message(role, "\n\n".join(m.content for m in same)) if same[1:] else same[0])
    useful = [tool for tool in request.tools if tool.name not in request.pointless]
    schema = {"anyOf": [_action_schema(tool) for tool in useful or request.tools]}
    return Request(merged, schema=schema, max_tokens=request.max_tokens)


def read_text(text: str, tools: Sequence[ToolSpec]) -> Message:
    """A model's text as a message, with the calls in it taken out of its content.

    Calls count when each is in `<tool_call>` tags, when the reply holds nothing else, or when
    there is just one and it ends its line. One in mid-sentence is being talked about.
    Give it only a model's own output.
    """
    unchanged = Message("assistant", text)
    if not tools:
        return unchanged
    said = text.lstrip()
    if said.startswith("<think>"):
        said = said.partition("</think>")[2]
    try:
        # Either form may be quoted within the other, so the first call's form counts.
        markup = list(_marked_up_calls(said, tools))
        before = said[: markup[0][0]] if markup else said
        in_json = re.search(r'\{\s*"(name|tool|action|tool_calls|function)"', before)
        found = markup if markup and not in_json else list(_written_calls(said, tools))
    except (ValueError, RecursionError):
        return unchanged
    found = [entry for entry in found if _is_tagged(said, entry[0])] or found
    if not found:
        return unchanged
    edges = [0, *(edge for start, end, _ in found for edge in (start, end)), len(said)]
    gaps = [_WRAPPING.sub("", said[a:b]) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    prose = "".join(gaps).strip()
    stands_alone = len(found) == 1 and not gaps[1].partition("\n")[0].strip()
    if prose and not stands_alone and not _is_tagged(said, found[0][0]):
        return unchanged
    return Message("assistant", prose, tuple(call for _, _, calls in found for call in calls))


def _is_tagged(text: str, start: int) -> bool:
    return text[:start].rstrip().endswith("<tool_call>")


def _written_calls(text: str, tools: Sequence[ToolSpec]) -> Iterator[tuple[int, int, list[Call]]]:
    """Each JSON value that spells calls, with its span. Broken JSON raises ValueError."""
    end = 0
    while match := _OBJECT.search(text, end):
        value, end = _DECODER.raw_decode(text, match.start())
        listed = value if isinstance(value, list) else value.get("tool_calls")
        items = listed if isinstance(listed, list) else [value]
        # A tagged call to a tool that does not exist is still a call: the gate says what is wrong.
        known = None if _is_tagged(text, match.start()) else tools
        calls = [call for item in items if (call := _as_call(item, known))]
        if calls and len(calls) == len(items):
            yield match.start(), end, calls


def _marked_up_calls(text: str, tools: Sequence[ToolSpec]) -> Iterator[tuple[int, int, list[Call]]]:
    """Each `<function=NAME>` element, with its span. The tool's schema tells text from JSON."""
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    for match in _FUNCTION.finditer(text):
        name, arguments = match[1], dict(_PARAMETER.findall(match[2]))
        for key, value in arguments.items():
            if _simple(schemas.get(name, {}).get(key)).get("type", "string") != "string":
                with suppress(ValueError):
                    arguments[key] = json.loads(value)
        if name in schemas or _is_tagged(text, match.start()):
            call = Call(new_call_id(), name, json.dumps(arguments, ensure_ascii=False))
            yield match.start(), match.end(), [call]


def _as_call(value: Any, tools: Sequence[ToolSpec] | None) -> Call | None:
    """With `tools`, only a call to one of them."""
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("function"), dict):
        value = value["function"]
    key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    if key is None:
        return None
    beside = {name: held for name, held in value.items() if name != key}
    arguments = next((beside[name] for name in _ARGUMENT_KEYS if name in beside), beside)
    if tools is not None:
        tool = next((tool for tool in tools if tool.name == value[key]), None)
        if tool is None or (arguments is beside and not _are_arguments(beside, tool)):
            return None
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return Call(new_call_id(), value[key], text)


def _are_arguments(given: dict[str, Any], tool: ToolSpec) -> bool:
    """An answer such as {"name": "search", "version": 2} has a tool's name only by chance."""
    takes, needs = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
    return given.keys() >= set(needs) and bool(given.keys() & takes.keys() or not (takes or given))


@cache
def examples() -> tuple[Message, ...]:
    """The worked examples, as turns that go before the task."""
    text = render("actions/examples", plan_first=render("work/plan-first"))
    turns = re.split(r'(?m)^(\{"name".*)$', text)[:-1]
    return tuple(Message(("user", "assistant")[n % 2], t.strip()) for n, t in enumerate(turns))


def _is_broken(message: Message) -> bool:
    """An action that was cut off or garbled. Shown it again, a small model copies it."""
    return message.role == "assistant" and not message.calls and message.content.startswith("{")


@per_message
def _plain(message: Message) -> Message:
    if message.role == "tool":
        content = (unseen(message) if message.image else message).content
        return Message("user", render("actions/result", content=content))
    actions = (
        json.dumps({"name": call.name, "arguments": arguments_of(call)}, ensure_ascii=False)
        for call in message.calls
    )
    return Message(message.role, "\n".join(actions) or message.content)


def _describe(tool: ToolSpec) -> str:
    first_sentence = re.split(r"(?<=\.)\s|\n", tool.description, maxsplit=1)[0]
    arguments = _signature(tool.parameters)
    return render("actions/tool", name=tool.name, arguments=arguments, description=first_sentence)


def _signature(schema: dict[str, Any]) -> str:
    required = schema.get("required", ())
    return ", ".join(
        name + ("" if name in required else "?") + _shape(_simple(held))
        for name, held in schema.get("properties", {}).items()
    )


def _shape(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ": " + "|".join(map(str, schema["enum"]))
    if "items" in schema:
        fields = _signature(schema["items"])
        return f": [{{{fields}}}]" if fields else ": [...]"
    return ""


def _action_schema(tool: ToolSpec) -> dict[str, Any]:
    arguments = {"type": "object", **tool.parameters}
    properties = {"name": {"type": "string", "enum": [tool.name]}, "arguments": arguments}
    schema = _simple({"type": "object", "properties": properties, "required": list(properties)})
    if tool.name == "plan":
        schema["properties"]["arguments"]["properties"]["checks"]["maxItems"] = _MOST_CHECKS
    return schema


def _simple(schema: Any) -> dict[str, Any]:
    """The part of a schema that every grammar converter takes. The gate checks the rest."""
    if not isinstance(schema, dict):
        return {}
    simple = {key: schema[key] for key in ("type", "enum") if key in schema}
    if "items" in schema:
        simple["items"] = _simple(schema["items"])
    if properties := schema.get("properties"):
        simple["properties"] = {name: _simple(held) for name, held in properties.items()}
        simple["required"] = [name for name in schema.get("required", ()) if name in properties]
        simple["additionalProperties"] = False
    elif schema.get("type") == "object":
        simple["additionalProperties"] = True
    return simple
