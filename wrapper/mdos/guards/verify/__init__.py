"""The verdict: its rules, what checks rely on, and the reviewer."""

from typing import TYPE_CHECKING

from mdos.system.common.lazy import submodules

if TYPE_CHECKING:
    from mdos.guards.verify import pins, reviewer
else:
    __getattr__ = submodules(__name__)

__all__ = ["comparing", "pins", "reviewer", "rules", "tampering", "work"]
