"""All that a plug-in may import. docs/plugins.md describes it.

Each name loads when it is first used, so a plug-in's `register` costs a launch next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mdos.cli import flags as options
    from mdos.cli import terminal, views
    from mdos.cli.common import Cli, command
    from mdos.cli.init import Setup
    from mdos.cli.views import wording
    from mdos.core.adopt import Baseline
    from mdos.core.agents.base import Agent, Claim
    from mdos.core.agents.brief import Brief
    from mdos.core.children.batch import Batch
    from mdos.core.children.link import Child
    from mdos.core.children.scheduler import BudgetShare, Job
    from mdos.core.journal import (
        OUTSIDE,
        RESTORE,
        Action,
        Approval,
        Block,
        Change,
        Check,
        Extra,
        Input,
        NotAchieved,
        Outcome,
        Part,
        Playbook,
        Reason,
        State,
        Step,
        Store,
        Unverified,
        Waiting,
        events,
        fold,
    )
    from mdos.core.observation import Observation
    from mdos.core.options import Parent, Seal
    from mdos.core.place import Place
    from mdos.core.plugins.history import History
    from mdos.core.plugins.registry import Registry
    from mdos.core.plugins.run import PluginRun as Run
    from mdos.core.plugins.runs import Launch, Runs
    from mdos.core.team import Team
    from mdos.guards import Ruling
    from mdos.guards.budget import Allowance, Loan
    from mdos.guards.effects.switches import is_in_another_worktree, without_switch
    from mdos.guards.stuck import without_timings
    from mdos.guards.verify.pins import is_code, is_test
    from mdos.guards.verify.rules import REVIEW_DUE, SUITE_CLAIM, UNPROVEN
    from mdos.system import common, executors, models, sandbox, shell, snapshots, tools
    from mdos.system.common import (
        MdosError,
        UsageError,
        Workspace,
        digest,
        phrases,
        program,
        write_atomic,
    )
    from mdos.system.common.phrases import count, first, one_line
    from mdos.system.prompts import as_data, render
    from mdos.system.shell import bash
    from mdos.system.snapshots import git
    from mdos.system.tools import Refused, Tool
    from mdos.workspace import config, markdown, memory, playbooks, skills, starter
    from mdos.workspace.playbooks import mission as checklists

_HOMES = {
    # Registering
    "Registry": "mdos.core.plugins.registry:Registry",
    "Cli": "mdos.cli.common:Cli",
    "command": "mdos.cli.common:command",
    "Agent": "mdos.core.agents.base:Agent",
    "Claim": "mdos.core.agents.base:Claim",
    "Brief": "mdos.core.agents.brief:Brief",
    "OUTSIDE": "mdos.core.journal:OUTSIDE",
    "Tool": "mdos.system.tools:Tool",
    # Runs
    "Run": "mdos.core.plugins.run:PluginRun",
    "Runs": "mdos.core.plugins.runs:Runs",
    "History": "mdos.core.plugins.history:History",
    "fold": "mdos.core.journal:fold",
    "Launch": "mdos.core.plugins.runs:Launch",
    "State": "mdos.core.journal:State",
    "Store": "mdos.core.journal:Store",
    "Extra": "mdos.core.journal:Extra",
    "Place": "mdos.core.place:Place",
    "Team": "mdos.core.team:Team",
    "Parent": "mdos.core.options:Parent",
    "Seal": "mdos.core.options:Seal",
    "Baseline": "mdos.core.adopt:Baseline",
    "Setup": "mdos.cli.init:Setup",
    "REVIEW_DUE": "mdos.guards.verify.rules:REVIEW_DUE",
    # Children
    "Child": "mdos.core.children.link:Child",
    "Batch": "mdos.core.children.batch:Batch",
    "Job": "mdos.core.children.scheduler:Job",
    "BudgetShare": "mdos.core.children.scheduler:BudgetShare",
    "Allowance": "mdos.guards.budget:Allowance",
    "Loan": "mdos.guards.budget:Loan",
    # Stopping
    "Reason": "mdos.core.journal:Reason",
    "UNPROVEN": "mdos.guards.verify.rules:UNPROVEN",
    "MdosError": "mdos.system.common:MdosError",
    "UsageError": "mdos.system.common:UsageError",
    "NotAchieved": "mdos.core.journal:NotAchieved",
    "Unverified": "mdos.core.journal:Unverified",
    "Waiting": "mdos.core.journal:Waiting",
    "Refused": "mdos.system.tools:Refused",
    # Values
    "Workspace": "mdos.system.common:Workspace",
    "Playbook": "mdos.core.journal:Playbook",
    "Input": "mdos.core.journal:Input",
    "Step": "mdos.core.journal:Step",
    "Block": "mdos.core.journal:Block",
    "Check": "mdos.core.journal:Check",
    "Action": "mdos.core.journal:Action",
    "Outcome": "mdos.core.journal:Outcome",
    "Change": "mdos.core.journal:Change",
    "Approval": "mdos.core.journal:Approval",
    "Part": "mdos.core.journal:Part",
    "Observation": "mdos.core.observation:Observation",
    "SUITE_CLAIM": "mdos.guards.verify.rules:SUITE_CLAIM",
    "RESTORE": "mdos.core.journal:RESTORE",
    "Ruling": "mdos.guards:Ruling",
    # Small helpers
    "count": "mdos.system.common.phrases:count",
    "first": "mdos.system.common.phrases:first",
    "one_line": "mdos.system.common.phrases:one_line",
    "digest": "mdos.system.common:digest",
    "program": "mdos.system.common:program",
    "write_atomic": "mdos.system.common:write_atomic",
    "as_data": "mdos.system.prompts:as_data",
    "render": "mdos.system.prompts:render",
    "is_code": "mdos.guards.verify.pins:is_code",
    "is_test": "mdos.guards.verify.pins:is_test",
    "is_in_another_worktree": "mdos.guards.effects.switches:is_in_another_worktree",
    "without_switch": "mdos.guards.effects.switches:without_switch",
    "without_timings": "mdos.guards.stuck:without_timings",
    # Libraries, which start and steer no run
    "bash": "mdos.system.shell.bash",
    "checklists": "mdos.workspace.playbooks.mission",
    "common": "mdos.system.common",
    "config": "mdos.workspace.config",
    "events": "mdos.core.journal.events",
    "executors": "mdos.system.executors",
    "git": "mdos.system.snapshots.git",
    "markdown": "mdos.workspace.markdown",
    "memory": "mdos.workspace.memory",
    "models": "mdos.system.models",
    "options": "mdos.cli.flags",
    "phrases": "mdos.system.common.phrases",
    "playbooks": "mdos.workspace.playbooks",
    "sandbox": "mdos.system.sandbox",
    "shell": "mdos.system.shell",
    "skills": "mdos.workspace.skills",
    "snapshots": "mdos.system.snapshots",
    "starter": "mdos.workspace.starter",
    "terminal": "mdos.cli.terminal",
    "tools": "mdos.system.tools",
    "views": "mdos.cli.views",
    "wording": "mdos.cli.views.wording",
}

__all__ = [
    "OUTSIDE",
    "RESTORE",
    "REVIEW_DUE",
    "SUITE_CLAIM",
    "UNPROVEN",
    "Action",
    "Agent",
    "Allowance",
    "Approval",
    "Baseline",
    "Batch",
    "Block",
    "Brief",
    "BudgetShare",
    "Change",
    "Check",
    "Child",
    "Claim",
    "Cli",
    "Extra",
    "History",
    "Input",
    "Job",
    "Launch",
    "Loan",
    "MdosError",
    "NotAchieved",
    "Observation",
    "Outcome",
    "Parent",
    "Part",
    "Place",
    "Playbook",
    "Reason",
    "Refused",
    "Registry",
    "Ruling",
    "Run",
    "Runs",
    "Seal",
    "Setup",
    "State",
    "Step",
    "Store",
    "Team",
    "Tool",
    "Unverified",
    "UsageError",
    "Waiting",
    "Workspace",
    "as_data",
    "bash",
    "checklists",
    "command",
    "common",
    "config",
    "count",
    "digest",
    "events",
    "executors",
    "first",
    "fold",
    "git",
    "is_code",
    "is_in_another_worktree",
    "is_test",
    "markdown",
    "memory",
    "models",
    "one_line",
    "options",
    "phrases",
    "playbooks",
    "program",
    "render",
    "sandbox",
    "shell",
    "skills",
    "snapshots",
    "starter",
    "terminal",
    "tools",
    "views",
    "without_switch",
    "without_timings",
    "wording",
    "write_atomic",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mdos.api' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].partition(":")
        home = import_module(module)
        return getattr(home, attribute) if attribute else home
