"""Tasks and workflows: finding, parsing and merging them.

Few runs need `lint` or `mission`, so those are imported by their own names.
"""

from typing import TYPE_CHECKING

from mdos.core.journal import UNDO
from mdos.core.journal.stores import MODEL_INPUTS, TOOLS
from mdos.system.common.lazy import submodules
from mdos.workspace.playbooks.blocks import commands_of, is_shell, read_blocks
from mdos.workspace.playbooks.done import BY_MODEL
from mdos.workspace.playbooks.notices import as_notice
from mdos.workspace.playbooks.operations import (
    VERIFY_OPERATIONS,
    load_verify,
    operation_lines,
    operations_of,
)
from mdos.workspace.playbooks.parse import NOT_RUNBOOKS, load_playbook, parse_playbook
from mdos.workspace.playbooks.runbooks import MOMENTS, load_moment, load_tool
from mdos.workspace.playbooks.tasks import (
    find_workflow,
    instruction,
    load_task,
    merge,
    needs_no_model,
    resolve_inputs,
    with_checks,
    workflow_named,
    workflow_paths,
)

if TYPE_CHECKING:
    from mdos.workspace.playbooks import carryover
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "BY_MODEL",
    "MODEL_INPUTS",
    "MOMENTS",
    "NOT_RUNBOOKS",
    "TOOLS",
    "UNDO",
    "VERIFY_OPERATIONS",
    "as_notice",
    "carryover",
    "commands_of",
    "find_workflow",
    "instruction",
    "is_shell",
    "lint",
    "load_moment",
    "load_playbook",
    "load_task",
    "load_tool",
    "load_verify",
    "merge",
    "mission",
    "needs_no_model",
    "operation_lines",
    "operations_of",
    "parse_playbook",
    "read_blocks",
    "resolve_inputs",
    "with_checks",
    "workflow_named",
    "workflow_paths",
]
