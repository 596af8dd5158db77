"""What every layer needs: errors, paths, safe writes and the shaping of text."""

from typing import TYPE_CHECKING

from mdos.system.common.errors import MdosError, UsageError
from mdos.system.common.files import (
    TEMPORARY,
    digest,
    fingerprint,
    is_locked,
    locked,
    overwrite,
    write_atomic,
)
from mdos.system.common.globs import matches
from mdos.system.common.heavy import need
from mdos.system.common.lazy import submodules
from mdos.system.common.markup import bullets, code, fenced, prose
from mdos.system.common.paths import (
    BUILT_IN_PLUGINS,
    IMPORTED,
    PACKAGE,
    Workspace,
    can_write,
    find_project,
    find_workspace,
    program,
    repository_of,
    user_cache,
    user_config,
    user_data,
    user_state,
    within,
)
from mdos.system.common.presence import (
    WORKER_MARK,
    announce,
    had_company,
    inside_worker,
    is_vouched,
    vouch,
)
from mdos.system.common.secret_values import assignments, is_env_file, secrets_of

if TYPE_CHECKING:
    from mdos.system.common import scrubber
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "BUILT_IN_PLUGINS",
    "IMPORTED",
    "PACKAGE",
    "TEMPORARY",
    "WORKER_MARK",
    "MdosError",
    "UsageError",
    "Workspace",
    "announce",
    "assignments",
    "bullets",
    "can_write",
    "code",
    "digest",
    "fenced",
    "find_project",
    "find_workspace",
    "fingerprint",
    "had_company",
    "inside_worker",
    "is_env_file",
    "is_locked",
    "is_vouched",
    "locked",
    "matches",
    "need",
    "overwrite",
    "paths",
    "phrases",
    "program",
    "prose",
    "repository_of",
    "scrubber",
    "secrets_of",
    "user_cache",
    "user_config",
    "user_data",
    "user_state",
    "vouch",
    "within",
    "write_atomic",
]
