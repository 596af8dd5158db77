"""Hands the lower layers what only higher ones can do: the operations of `agent` blocks."""

from importlib import import_module
from typing import TYPE_CHECKING

from mdos.runtime.options import Operation

if TYPE_CHECKING:
    from mdos.runtime.session import Run

# The first word of a line, and the function that does it. Each is imported when first used.
_OPERATIONS = {
    "eval": "mdos.forge.evaluate:operate",
    "improve": "mdos.forge.improve:operate",
    "learn": "mdos.forge.learn:operate",
    "memory": "mdos.forge.compact:operate",
}


def _deferred(target: str) -> Operation:
    def operate(run: "Run", key: str, words: list[str]) -> None:
        module, function = target.split(":")
        getattr(import_module(module), function)(run, key, words)

    return operate


OPERATIONS = {name: _deferred(target) for name, target in _OPERATIONS.items()}
