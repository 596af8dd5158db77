"""A run that is open: its journal, gate, meter and team, held for as long as it works."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mdos.core.accounting import Accounting
from mdos.core.consent import Consent
from mdos.core.gate import Gate
from mdos.core.journal import Actor, Journal, Message, State
from mdos.core.journal import events as ev
from mdos.core.large_files import LargeFiles
from mdos.core.losses import Losses
from mdos.core.options import Options
from mdos.core.team import Team
from mdos.core.toolbox import toolbox
from mdos.guards import Secrets, Untrusted
from mdos.guards.budget import Meter
from mdos.guards.effects import Effects, Project
from mdos.guards.effects.writes import open_record
from mdos.guards.policy import Policy
from mdos.system.common import Workspace, digest
from mdos.system.models import Failover, Model, Reply, Request
from mdos.system.prompts import replacing
from mdos.system.sandbox import Grants, Sandbox, open_sandbox
from mdos.system.sandbox.record import Record
from mdos.system.tools import Outputs, Shell
from mdos.workspace.config import Settings, load_keys

if TYPE_CHECKING:
    from mdos.core.plugins.run import PluginRun


@dataclass
class Run:
    """`cleanup` is closed with the run."""

    options: Options
    team: Team
    journal: Journal
    sandbox: Sandbox
    project: Project
    gate: Gate
    meter: Meter
    cleanup: ExitStack
    _models: dict[str, Failover] = field(default_factory=dict)

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def workspace(self) -> Workspace:
        return self.options.workspace

    @property
    def settings(self) -> Settings:
        return self.team.settings

    @property
    def model(self) -> Failover:
        """The run's model, with its fallbacks. One that nobody named is found now, and recorded."""
        if self.team.model not in self._models:
            models = self.failover(self.team.models())
            self._models[self.team.model] = models
            if self.state.opened.model != self.team.model:
                self.emit(replace(self.state.opened, model=self.team.model, budget_usd=None))
        return self._models[self.team.model]

    def emit(self, *events: ev.Event) -> None:
        self.journal.emit(*events)

    def say(self, text: str) -> None:
        """Show progress to whoever watches. It is not recorded."""
        self.options.watcher.say(text)

    def said(self, text: str) -> ev.Said:
        """A message to the model, as the user."""
        return ev.Said(Message("user", self.journal.scrub(text)))

    def failover(self, models: list[Model], *, slow_retries: bool = True) -> Failover:
        return Failover(models, self.meter.attempt, self.say, slow_retries=slow_retries)

    def call_model(self, purpose: str, request: Request, models: Failover | None = None) -> Reply:
        """Ask, and record the reply. The messages of a `work` request are recorded already."""
        models = models or self.model
        request = replace(request, effort=self.settings.effort)
        if purpose == "work":
            request = replace(request, on_words=self.options.watcher.on_words)
            self.emit(ev.ModelAsked(purpose))
        else:
            clean = [replace(m, content=self.journal.scrub(m.content)) for m in request.messages]
            request = replace(request, messages=clean)
            self.emit(ev.ModelAsked(purpose, tuple(clean)))
        reply = models.complete(request)
        self.emit(ev.ModelReplied(purpose, reply.message))
        return reply

    def for_plugin(self, key: str = "", actor: Actor = "script") -> "PluginRun":
        from mdos.core.plugins.run import PluginRun

        return PluginRun(self, key, actor)


@contextmanager
def assemble(options: Options, team: Team, journal: Journal) -> Iterator[Run]:
    """Build the sandbox, the guards and the gate around a journal, in the options' place."""
    workspace, settings, parent = options.workspace, team.settings, options.parent
    protected = options.place.protected(workspace, settings)
    fence = options.place.fence(workspace, settings, protected)
    with ExitStack() as stack:
        stack.enter_context(replacing(settings.prompts))
        above = parent.project if parent else None
        if above and above.root == options.project:  # One record serves all who work in a folder.
            record, depth, private = above.writes.record, above.writes.depth + 1, above.private
        else:
            record, depth = stack.enter_context(_record(options, settings, journal)), 0
            private = bool(parent or options.place.copy)
        sandbox = stack.enter_context(closing(open_sandbox(fence, settings.sandbox, record)))
        project = Project(
            workspace, settings, journal, protected, sandbox, depth=depth, private=private
        )
        stack.callback(project.close)
        gate = _gate(options, settings, project, sandbox, stack)
        meter = Meter(journal, workspace, options.watcher.say, parent.payer if parent else None)
        run = Run(options, team, journal, sandbox, project, gate, meter, stack)
        gate.registry = toolbox(run)
        yield run


@contextmanager
def _record(options: Options, settings: Settings, journal: Journal) -> Iterator[Record]:
    """What the run's commands write. It is kept past a kill for as long as an action is open."""

    def is_needed() -> bool:
        return journal.state.footprint.open_action is not None and not journal.state.is_held

    folder = options.workspace.vault / "records" / digest(journal.state.run, str(options.project))
    with open_record(folder, settings.record, is_needed) as record:
        yield record


def _gate(
    options: Options, settings: Settings, project: Project, sandbox: Sandbox, stack: ExitStack
) -> Gate:
    workspace, journal, root = options.workspace, project.journal, project.root
    effects = Effects(root, project.store, settings.disposable)
    for event in journal.events:
        effects.on_event(event)
    journal.listeners.insert(0, effects.on_event)
    journal.scrub = Secrets(journal, root, project.tracker.manifest, load_keys(), settings.env)
    policy = Policy(
        sandbox.fence,
        settings.rules,
        sandbox=sandbox.name,
        users_files=lambda path: effects.users(project.files_under(path)),
        variables=lambda: journal.state.variables,
        record=(journal, project.store, project.tracker.manifest),
        is_recording=lambda: sandbox.records(Grants()),
        reaches=sandbox.reaches,
    )
    consent = Consent(workspace, journal, options.seal.message if options.seal else "")
    untrusted = Untrusted(workspace.scratch, root, "all" in settings.network)
    stack.enter_context(closing(untrusted))
    shell, outputs = Shell(sandbox, journal, policy.judge), Outputs(workspace, journal)
    losses, large_files = Losses(project, consent), LargeFiles(project, consent)
    accounting = Accounting(
        journal, shell, project, effects, losses, large_files, outputs, untrusted
    )
    return Gate(journal, shell, project, consent, losses, large_files, untrusted, accounting)
