"""Which tools a run has: the shell, the file tools, those of plug-ins, and workflows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from mdos.core.journal import Action, stores
from mdos.core.plugins.loading import plugins
from mdos.core.plugins.registry import Registered
from mdos.guards import Ruling
from mdos.system.common import UsageError, Workspace
from mdos.system.models import ToolSpec
from mdos.system.sandbox import Finished, Grants
from mdos.system.tools import Registry, Tool, arguments, finished
from mdos.workspace.config import Settings
from mdos.workspace.markdown import suggest
from mdos.workspace.playbooks import load_tool, workflow_named, workflow_paths
from mdos.workspace.skills import known_paths, load_skill

if TYPE_CHECKING:
    from mdos.core.run import Run

BUILT_IN = ("shell", "read", "write", "edit", "plan", "remember", "ask", "done")

Limits = list[Sequence[str]]
"""Lists of tools' names. A tool is offered only if it is in all of them."""


def toolbox(run: "Run") -> Registry:
    return Registry(run.gate.shell, _file_tools(run), _limits(run), partial(_further_tools, run))


def check_tools(workspace: Workspace, settings: Settings, more: Sequence[str] = ()) -> None:
    """Refuse an unknown name in TOOLS.md, and an unfit workflow there or among `more`."""
    names = [*(settings.tools or ()), *more]
    for name in _workflows_among(names, workspace, settings):
        load_tool(workspace, name)
    if plugins().absences():
        return  # Any name may be that of a plug-in's tool.
    for name in settings.tools or ():
        if not _is_provided(name, settings) and not workflow_named(workspace, name):
            known = [*_provided(settings), *(path.stem for path in workflow_paths(workspace))]
            problem = f"`tools` names `{name}`, which is no tool, MCP server or workflow"
            raise UsageError(problem, path=workspace.tools, fix=suggest(name, known))


def _provided(settings: Settings) -> list[str]:
    return [*BUILT_IN, *(tool.name for tool in plugins().all("tool")), *settings.mcp]


def _is_provided(name: str, settings: Settings) -> bool:
    """One tool of several that share a source is `source__tool`."""
    return not {name, name.partition("__")[0]}.isdisjoint(_provided(settings))


def _workflows_among(names: Iterable[str], workspace: Workspace, settings: Settings) -> list[str]:
    others = (name for name in dict.fromkeys(names) if not _is_provided(name, settings))
    return [name for name in others if workflow_named(workspace, name)]


def _file_tools(run: "Run") -> Iterator[Tool]:
    from mdos.system.tools.files import Edit, Read, Write

    for tool in (Read, Write, Edit):
        yield tool(run.sandbox, run.project)


def _further_tools(run: "Run", limits: Limits) -> Iterator[Tool]:
    yield from _from_plugins(run, limits)
    named = (name for names in limits for name in names)
    for name in _workflows_among(named, run.workspace, run.settings):
        from mdos.core.workflow_tool import WorkflowTool

        yield WorkflowTool(run, name, load_tool(run.workspace, name))


def _from_plugins(run: "Run", limits: Limits) -> Iterator[Tool]:
    for registered in plugins().all("tool"):
        if "description" in registered.details:
            yield _Function(run, registered)
        else:
            with registered.blamed():
                yield from registered(run.for_plugin(), limits)


class _Function:
    """A plug-in's function as a tool. It runs in this process, so no sandbox or record sees it."""

    def __init__(self, run: "Run", registered: Registered) -> None:
        self._run, self._function = run, registered
        schema = arguments(registered.details["parameters"])
        self.spec = ToolSpec(registered.name, registered.details["description"], schema)

    def rule(self, action: Action) -> Ruling:
        return Ruling(unfenced=True, unrecorded=True)

    def run(self, action: Action, grants: Grants) -> Finished:
        known = self.spec.parameters["properties"]
        given = {name: value for name, value in action.arguments.items() if name in known}
        return finished(str(self._function(self._run.for_plugin(action.key, "model"), **given)))


def _limits(run: "Run") -> Callable[[], Limits]:
    """A `tools` key in TOOLS.md, SOUL.md, the playbook or its skills. Each can only narrow."""
    workspace = run.workspace

    @cache
    def of_files(skills: tuple[str, ...]) -> list[Any]:
        paths = [workspace.soul, *(known_paths(workspace, skills) if skills else ())]
        found = (load_skill(workspace.root / path).values.get("tools") for path in paths)
        lists = [re.split(r"[,\s]+", names) if isinstance(names, str) else names for names in found]
        # Other agents' skills have a `tools` key too, with names that mean nothing here.
        known = {*_provided(run.settings), *(path.stem for path in workflow_paths(workspace))}
        return [names for names in lists if known.intersection(map(str, names or ()))]

    def limits() -> Limits:
        playbook = run.state.playbook
        lists = [run.settings.tools, stores.TOOLS.get(playbook), *of_files(playbook.skills)]
        return [names for names in lists if isinstance(names, list | tuple)]

    return limits
