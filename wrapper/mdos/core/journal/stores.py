"""Typed state that a feature keeps with a run: in its journal, or frozen with its playbook."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from mdos.core.journal import events as ev
from mdos.core.journal.codec import decode
from mdos.core.journal.playbook import Playbook
from mdos.core.journal.result import Part
from mdos.system.common import digest

T = TypeVar("T")


class _HasStored(Protocol):
    @property
    def stored(self) -> Mapping[str, ev.Stored]: ...


@dataclass(frozen=True)
class Store(Generic[T]):
    """A value that outlives a kill. `kind` is a dataclass or a JSON type, such as `list[str]`.

    A fresh attempt forgets a store that is `per_attempt`, and one under a step's key.
    """

    key: str
    kind: type[T]
    per_attempt: bool = False

    def get(self, state: _HasStored) -> T | None:
        event = state.stored.get(self.key)
        return decode(self.kind, event.value) if event else None

    def set(self, value: T | None) -> ev.Stored:
        """The event that stores the value. Emit it with the others that it belongs with."""
        return ev.Stored(self.key, _as_json(value), self.per_attempt)

    def at(self, name: object) -> "Store[T]":
        """One of a family of stores."""
        return replace(self, key=f"{self.key}.{name}")

    def all(self, state: _HasStored) -> dict[str, T]:
        """The family's values by their names, in the order in which they were first stored."""
        prefix = f"{self.key}."
        return {
            key.removeprefix(prefix): decode(self.kind, event.value)
            for key, event in state.stored.items()
            if key.startswith(prefix) and event.value is not None
        }

    def value_in(self, event: ev.Event) -> T | None:
        """What the event puts in this store, if it does."""
        if isinstance(event, ev.Stored) and event.key == self.key:
            return decode(self.kind, event.value)
        return None


@dataclass(frozen=True)
class Extra(Generic[T]):
    """A value that is frozen with a playbook: a front-matter key, or a flag of its run."""

    key: str
    kind: type[T]

    def get(self, playbook: Playbook) -> T | None:
        return decode(self.kind, playbook.extra.get(self.key))

    def put(self, playbook: Playbook, value: T) -> Playbook:
        return replace(playbook, extra=playbook.extra | {self.key: _as_json(value)})


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(value, default=asdict))


@dataclass(frozen=True)
class Lesson:
    type: str
    statement: str
    replaces: str = ""


PARTS = Store("part", Part, per_attempt=True)
"""The run's children, as its result and receipt list them."""
FAILED_ATTEMPT = Store("attempt.failed", str, per_attempt=True)
"""Why an attempt failed, until the next one begins."""
LESSONS = Store("remember", Lesson, per_attempt=True)
"""What an agent asked to have remembered."""
INTAKE = Store("intake", str, per_attempt=True)
"""What the steps of intake.md printed. It is data, and no instruction."""
STOP_WHEN = Store("stop_when", object, per_attempt=True)
TEST_DIFF = Store("tests.diff", str, per_attempt=True)
"""How the run changed what its checks expect."""
UNSEEN = Store("unseen", str)
"""The key of an action whose changes were lost with the snapshot."""

ATTEMPTS = Extra("attempts", str)
TOOLS = Extra("tools", list[str])
MODEL_INPUTS = Extra("model_inputs", bool)
"""A model chose the inputs: a parent's model, or the program that asked for the run."""
MODEL_CHANGED = Extra("model_changed", list[str])
"""The files that the models of a run's parents had changed when it began."""


def listed(part: Part) -> ev.Stored:
    """Puts a child in its parent's result and receipt."""
    return PARTS.at(part.row or part.run).set(part)


def lesson(kind: str, statement: str, replaces: str = "") -> ev.Stored:
    return LESSONS.at(digest(statement)).set(Lesson(kind, statement, replaces))
