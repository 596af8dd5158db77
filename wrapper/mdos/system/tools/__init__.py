"""A model's tools: the shell, the file tools, and the registry that offers them."""

from mdos.core.journal import TIMED_OUT
from mdos.system.tools.output import JOURNAL_CHARACTERS, Outputs, clip, first_lines
from mdos.system.tools.registry import (
    DONE,
    TEXT,
    TEXTS,
    Refused,
    Registry,
    Tool,
    arguments,
    finished,
    spec,
)
from mdos.system.tools.shell import BLOCK_TIMEOUT, Shell

__all__ = [
    "BLOCK_TIMEOUT",
    "DONE",
    "JOURNAL_CHARACTERS",
    "TEXT",
    "TEXTS",
    "TIMED_OUT",
    "Outputs",
    "Refused",
    "Registry",
    "Shell",
    "Tool",
    "arguments",
    "chain",
    "clip",
    "files",
    "finished",
    "first_lines",
    "in_place",
    "sightings",
    "spec",
]
