"""What decides about an action or a run. Each guard returns a typed reason."""

from typing import TYPE_CHECKING

from mdos.guards.ruling import Ruling
from mdos.guards.secrets import Secrets, run_scrubber
from mdos.guards.untrusted import Untrusted
from mdos.system.common.lazy import submodules
from mdos.system.common.scrubber import MARKER, Scrubber
from mdos.system.common.secret_values import assignments, is_env_file, secrets_of

if TYPE_CHECKING:
    from mdos.guards import budget, stuck, verify
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "MARKER",
    "Ruling",
    "Scrubber",
    "Secrets",
    "Untrusted",
    "assignments",
    "budget",
    "is_env_file",
    "run_scrubber",
    "secrets_of",
    "stuck",
    "verify",
]
