"""Running one command at a time, within a fence, so that nothing it starts outlives it."""

from mdos.guards.sandbox.fence import Fence, Finished, Grants
from mdos.guards.sandbox.runner import Sandbox, open_sandbox
from mdos.guards.sandbox.secret_files import secret_paths

__all__ = ["Fence", "Finished", "Grants", "Sandbox", "open_sandbox", "secret_paths"]
