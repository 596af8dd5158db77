"""The model's tools: the one place from which their descriptions and validation come."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from mdos.core.journal import Action, Call, Refusal
from mdos.guards import Ruling
from mdos.system.models import ToolSpec
from mdos.system.prompts import built_in, replaced
from mdos.system.sandbox import Finished, Grants

if TYPE_CHECKING:
    from jsonschema import ValidationError

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
TEXTS = {"type": "array", "items": TEXT}
_SPELLED: dict[Any, type] = {"array": list, "object": dict, "boolean": bool}
ENTRY_TYPES = ["Preference", "Fact", "Constraint", "Lesson"]


class Refused(Exception):
    """An action is not run, for a reason that its author is told."""

    def __init__(self, why: str, kind: Refusal = "invalid") -> None:
        super().__init__(why)
        self.kind: Refusal = kind


class Tool(Protocol):
    """A tool that acts on the world, and so only through the gate."""

    spec: ToolSpec

    def rule(self, action: Action) -> Ruling:
        """Decide, with no side effect, whether the action may run."""

    def run(self, action: Action, grants: Grants) -> Finished: ...


def arguments(required: Mapping[str, Any], **optional: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": {**required, **optional}}
    return {**schema, "required": list(required)} if required else schema


def spec(name: str, required: Mapping[str, Any], **optional: Any) -> ToolSpec:
    return ToolSpec(name, built_in("tools")[name].substitute(), arguments(required, **optional))


def _described(offered: ToolSpec) -> ToolSpec:
    own = replaced(f"tools/{offered.name}") if offered.name in built_in("tools") else None
    return replace(offered, description=own.safe_substitute()) if own else offered


def finished(text: str, ok: bool = True) -> Finished:
    """The result of a tool that is not a command."""
    return Finished(0 if ok else 1, text.encode(errors="backslashreplace"))


# These steer the run itself, and touch nothing.
PLAN = spec(
    "plan",
    {},
    steps=TEXTS,
    checks={"type": "array", "items": arguments({"claim": TEXT, "command": TEXT})},
    stop_when=TEXTS,
    skills=TEXTS,
    workflow=TEXT,
    inputs={"type": "object"},
)
REMEMBER = spec(
    "remember",
    {"type": {"type": "string", "enum": ENTRY_TYPES}, "statement": TEXT},
    quote=TEXT,
    replaces=TEXT,
)
ASK = spec("ask", {"question": TEXT})
DONE = spec("done", {"summary": TEXT}, files=TEXTS, all=FLAG)


class Registry:
    """`limits` are the lists of allowed tools that apply. `plan` and `done` are always there.

    `late` opens further tools, within the limits, when a model is first offered any.
    """

    def __init__(
        self,
        shell: Tool,
        others: Iterable[Tool],
        limits: Callable[[], list[Sequence[str]]],
        late: Callable[[list[Sequence[str]]], Iterable[Tool]] | None = None,
    ) -> None:
        self._shell, self._others, self._limits, self._late = shell, others, limits, late
        self._offered: tuple[list[Sequence[str]], tuple[ToolSpec, ...]] | None = None

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.spec.name: tool for tool in (self._shell, *self._others)}

    def __getitem__(self, name: str) -> Tool:
        return self._shell if name == self._shell.spec.name else self.tools[name]

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        limits = self._limits()
        if not self._offered or self._offered[0] != limits:
            self._offered = limits, self._within(limits)
        return self._offered[1]

    def _within(self, limits: list[Sequence[str]]) -> tuple[ToolSpec, ...]:
        if self._late:
            self.tools |= {tool.spec.name: tool for tool in self._late(limits)}
            self._late = None
        return tuple(
            _described(offered)
            for offered in (PLAN, *(tool.spec for tool in self.tools.values()), REMEMBER, ASK, DONE)
            if offered in (PLAN, DONE) or all(_is_listed(offered.name, names) for names in limits)
        )

    def validate(self, call: Call) -> dict[str, Any]:
        """The call's arguments. Raises Refused with what is wrong."""
        offered = next((found for found in self.specs if found.name == call.name), None)
        if offered is None:
            names = ", ".join(found.name for found in self.specs)
            raise Refused(f"there is no tool {call.name!r}. The tools are: {names}")
        try:
            given = json.loads(call.arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise Refused(f"the arguments are not valid JSON: {error}") from error
        if isinstance(given, dict):
            known = offered.parameters.get("properties", {})
            given = {k: _as_meant(v, known.get(k, {})) for k, v in given.items() if v is not None}
        if problem := _first_problem(given, offered.parameters):
            place = "".join(f"{part}: " for part in problem.path)
            takes = ", ".join(offered.parameters.get("properties", ()))
            raise Refused(f"{place}{problem.message[:200]}. {call.name} takes: {takes}")
        checked: dict[str, Any] = given
        return checked


def _is_plain_text(given: Any, schema: dict[str, Any]) -> bool:
    """Whether a call gives text where text is wanted, and all that is required, as most do."""
    if not isinstance(given, dict) or schema.keys() - {"type", "properties", "required"}:
        return False
    known = schema.get("properties", {})
    fits = all(isinstance(value, str) and known.get(key) == TEXT for key, value in given.items())
    return fits and given.keys() >= set(schema.get("required", ()))


def _first_problem(given: Any, schema: dict[str, Any]) -> "ValidationError | None":
    if _is_plain_text(given, schema):
        return None  # jsonschema takes 50 ms and 5 MB to load.
    from jsonschema import Draft202012Validator
    from referencing import Registry as NoRemoteReferences

    return next(
        Draft202012Validator(schema, registry=NoRemoteReferences()).iter_errors(given), None
    )


def _is_listed(name: str, allowed: Sequence[str]) -> bool:
    """A server's name stands for all of its tools."""
    return name in allowed or name.partition("__")[0] in allowed


def _as_meant(value: Any, schema: Any) -> Any:
    """Mend the slips that have only one reading."""
    wanted = schema.get("type") if isinstance(schema, dict) else None
    if wanted == "integer" and isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    if wanted == "integer" and isinstance(value, float) and 0 < value < 1e9:
        return max(1, round(value))
    if wanted in tuple(_SPELLED) and isinstance(value, str):  # JSON within a string
        with suppress(ValueError, RecursionError):
            meant = json.loads(value.lower() if wanted == "boolean" else value)
            if isinstance(meant, _SPELLED[wanted]):
                return meant
    return [value] if wanted == "array" and isinstance(value, str) else value
