"""Assembles a run: its journal, gate, guards and models, held for as long as it works."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mdos.guards.budget import Meter
from mdos.guards.effects import Effects
from mdos.guards.policy import Policy
from mdos.guards.protected import Protected
from mdos.guards.sandbox import Fence, open_sandbox, secret_paths
from mdos.guards.secrets import Secrets
from mdos.guards.snapshots.project import Project
from mdos.guards.untrusted import Untrusted
from mdos.memory.skills import known_paths, load_skill, skill_folders
from mdos.playbooks.settings import Settings, load_keys
from mdos.record import events as ev
from mdos.record.errors import UsageError
from mdos.record.files import locked
from mdos.record.journal import Journal
from mdos.record.messages import Message
from mdos.record.paths import Workspace
from mdos.record.state import State
from mdos.record.vigil import farewell_path
from mdos.runtime.calling import Caller, Routes
from mdos.runtime.options import Options
from mdos.tools.consent import Consent
from mdos.tools.fetch import Fetch
from mdos.tools.files import Edit, Read, Write
from mdos.tools.gate import Gate
from mdos.tools.mcp import Servers
from mdos.tools.output import Outputs
from mdos.tools.registry import Registry, Tool
from mdos.tools.search import Search
from mdos.tools.shell import Shell

OWN_TOOLS = {"shell", "read", "write", "edit", "fetch", "search"}


@dataclass
class Run:
    options: Options
    settings: Settings
    journal: Journal
    gate: Gate
    meter: Meter
    models: Caller

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def workspace(self) -> Workspace:
        return self.options.workspace

    @property
    def project(self) -> Project:
        return self.gate.project

    def emit(self, *events: ev.Event) -> None:
        self.journal.emit(*events)

    def said(self, text: str) -> ev.Said:
        """A message to the model, as the user."""
        return ev.Said(Message("user", self.journal.scrub(text)))


@contextmanager
def holding(options: Options) -> Iterator[None]:
    """One run at a time works in a project."""
    if not options.project.is_dir():
        raise UsageError(f"the run's project {options.project} is gone", fix="move it back")
    with ExitStack() as stack:
        if not options.parent:
            message = f"Another run is working in {options.project}. Waiting for it to finish."
            stack.enter_context(locked(options.project, lambda: options.say(message)))
        yield


@contextmanager
def assemble(
    options: Options, settings: Settings, routes: Routes, journal: Journal
) -> Iterator[Run]:
    workspace, root = options.workspace, options.project
    protected = Protected(workspace, root, skill_folders(workspace, settings))
    fence = Fence(
        project=root,
        workspace=workspace,
        writable=tuple((root / os.path.expanduser(path)).resolve() for path in settings.writable),
        read_only=tuple(protected.paths),
        hidden=(*secret_paths(), *(Path(path).resolve() for path in options.hidden)),
        network=settings.network,
        env=settings.env,
        farewell=farewell_path(workspace, journal.state.run),
    )
    with ExitStack() as stack:
        sandbox = stack.enter_context(closing(open_sandbox(fence, settings.sandbox)))
        project = Project(root, workspace, journal, protected, sandbox)
        stack.callback(project.close)
        effects = Effects(root, project.store, settings.disposable)
        for event in journal.events:
            effects.on_event(event)
        journal.listeners.insert(0, effects.on_event)
        journal.scrub = Secrets(journal, root, project.tracker.manifest, load_keys(), settings.env)
        policy = Policy(
            fence,
            settings.rules,
            sandbox=sandbox.name,
            users_files=lambda path: effects.users(project.files_under(path)),
            variables=lambda: journal.state.variables,
        )
        shell = Shell(sandbox, journal, policy.judge)
        tools: list[Tool] = [shell]
        tools += [tool(fence, protected, sandbox.temp) for tool in (Read, Write, Edit)]
        consent = Consent(workspace, journal)
        tools.append(Fetch(settings, project, consent))
        tools += [Search(settings, sandbox, journal)] if settings.search else []
        servers = stack.enter_context(closing(Servers(settings, project, sandbox.temp)))
        untrusted = Untrusted(workspace.scratch, root, "all" in settings.network)
        gate = Gate(
            journal,
            Registry(tools, _tool_limits(workspace, settings, journal), servers.tools),
            shell,
            project,
            effects,
            consent,
            Outputs(workspace, journal),
            stack.enter_context(closing(untrusted)),
        )
        meter = Meter(journal, workspace, options.say, options.payer)
        yield Run(options, settings, journal, gate, meter, Caller(routes, journal, meter.attempt))


def _tool_limits(
    workspace: Workspace, settings: Settings, journal: Journal
) -> Callable[[], list[Sequence[str]]]:
    """A `tools` key in TOOLS.md, SOUL.md, the playbook or its skills. Each can only narrow."""

    @cache
    def of_files(skills: tuple[str, ...]) -> list[Any]:
        paths = [workspace.soul, *(known_paths(workspace, skills) if skills else ())]
        found = (load_skill(workspace.root / path).values.get("tools") for path in paths)
        return [re.split(r"[,\s]+", names) if isinstance(names, str) else names for names in found]

    def limits() -> list[Sequence[str]]:
        playbook = journal.state.playbook
        # Other agents' skills have a `tools` key too, with names that mean nothing here.
        ours = [
            names for names in of_files(playbook.skills) if set(map(str, names or ())) & OWN_TOOLS
        ]
        lists = [settings.tools, playbook.extra.get("tools"), *ours]
        return [names for names in lists if isinstance(names, list | tuple)]

    return limits
