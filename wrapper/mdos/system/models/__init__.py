"""One model protocol, and a file for each route."""

from typing import TYPE_CHECKING

from mdos.core.journal.messages import Call, Message, Usage
from mdos.system.common.lazy import submodules
from mdos.system.models.failover import Failover
from mdos.system.models.prices import (
    Price,
    cost,
    find_price,
    is_loopback,
    runs_here,
    worst_input_tokens,
)
from mdos.system.models.protocol import (
    MAX_OUTPUT_TOKENS,
    Model,
    ProviderError,
    Reasoner,
    Reply,
    Request,
    ToolSpec,
    WindowExceeded,
    is_client,
    strict_object,
)

if TYPE_CHECKING:
    from mdos.system.models import actions, claude, codex, connection, watchdog, window
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "MAX_OUTPUT_TOKENS",
    "Call",
    "Failover",
    "Message",
    "Model",
    "Price",
    "ProviderError",
    "Reasoner",
    "Reply",
    "Request",
    "ToolSpec",
    "Usage",
    "WindowExceeded",
    "actions",
    "choose",
    "claude",
    "codex",
    "connection",
    "cost",
    "find_price",
    "images",
    "is_client",
    "is_loopback",
    "runs_here",
    "strict_object",
    "watchdog",
    "window",
    "worst_input_tokens",
]
