"""The run as a plug-in gets it: `mdos.api.Run`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdos.core import adopt, copies
from mdos.core.change import change, own_action, put_back
from mdos.core.journal import (
    Action,
    Actor,
    Approval,
    Change,
    Check,
    Manifest,
    Outcome,
    Playbook,
    State,
    stores,
)
from mdos.core.journal import events as ev
from mdos.core.observation import Observation, observe
from mdos.core.place import Place
from mdos.core.run import Run
from mdos.core.take_back import to_take_back
from mdos.core.team import Team
from mdos.core.verdict import inquiry
from mdos.guards import Ruling
from mdos.guards.budget import Meter
from mdos.guards.effects import Project
from mdos.guards.verify import rules
from mdos.system.common import Workspace, digest
from mdos.system.models import Reply, Request
from mdos.system.models.window import observation_limit
from mdos.system.sandbox import Sandbox
from mdos.system.snapshots import Restored, diff
from mdos.system.tools import Tool
from mdos.workspace.config import Settings

if TYPE_CHECKING:
    from mdos.core.children.children import Children
    from mdos.core.plugins.runs import Runs
    from mdos.guards.verify.reviewer import Finding


class PluginRun:
    """`key` is unique to the line, step or tool call for which the plug-in was called."""

    def __init__(self, run: Run, key: str, actor: Actor) -> None:
        self._run, self._actor, self.key = run, actor, key
        self._commands = 0
        self.workspace: Workspace = run.workspace
        self.settings: Settings = run.settings
        self.place: Place = run.options.place
        self.project: Path = run.project.root
        self.team: Team = run.team
        self.files: Project = run.project
        self.sandbox: Sandbox = run.sandbox
        self.meter: Meter = run.meter
        self.is_sealed = run.options.seal is not None

    # The record

    @property
    def state(self) -> State:
        return self._run.state

    @property
    def events(self) -> Sequence[ev.Event]:
        return self._run.journal.events

    def emit(self, *events: ev.Event, sync: bool = False) -> None:
        """Record events as one group, which a kill keeps or drops whole. `sync` waits for disk."""
        self._run.journal.emit(*events, sync=sync)

    def note(self, text: str, kind: str = "hint") -> None:
        """Put a line in the receipt, once. The kind is `hint`, `warning` or `irreversible`."""
        note = ev.Noted(kind, self.scrub(text))
        if not self.state.has_note(note):
            self.emit(note)

    def say(self, text: str) -> None:
        """Show progress to whoever watches. It is not recorded."""
        self._run.say(text)

    def scrub(self, text: str) -> str:
        """The text without the secrets that the run knows."""
        return self._run.journal.scrub(text)

    def on_close(self, function: Callable[[], object]) -> None:
        self._run.cleanup.callback(function)

    # Acting, through the gate

    def shell(self, command: str) -> Outcome:
        """Run a command in the sandbox. On resume, one that has run gives its recorded outcome."""
        self._commands += 1
        key = f"{self.key}.{self._commands}.{digest(command)[:6]}"
        action = Action(key, self._actor, "shell", {"command": command})
        if self.state.footprint.open_action:  # A tool is at work, and this is part of its action.
            return self._run.gate.perform_within(action)
        return self.perform(action)

    def perform(self, action: Action, tool: Tool | None = None) -> Outcome:
        """Do an action, unless its key is done. In a scratch copy, nothing is asked."""
        if self.place.copy:
            return copies.perform(self._run, action, tool)
        return self._run.gate.perform(action, tool)

    def preview(self, action: Action) -> Ruling:
        return self._run.gate.preview(action)[0]

    def record(self, action: Action, outcome: Outcome) -> Outcome:
        """Journal an action that is already over."""
        return self._run.gate.record(action, outcome)

    def observe(self, key: str, check: Check) -> Observation:
        return observe(self._run, key, check)

    def require(self, approval: Approval) -> None:
        """Return only if a person said yes. Raises Waiting until they answer, Refused on a no."""
        if not (approval.kind == "proposal" and self._run.options.yes):
            self._run.gate.consent.require(approval)

    # Changing files

    def write(self, name: str, path: Path, writer: Callable[[], object]) -> None:
        """Have `writer` write one file, as an action of mdos's own that `name` names."""
        with change(self.files, own_action(name, name), void=True) as edit:
            edit.write(path, writer)

    def propose(
        self,
        path: Path,
        text: str,
        *,
        base: str | None,
        reason: str,
        agreed: bool = False,
        key: str = "",
    ) -> bool:
        """Write a protected file if a person agrees, or has `agreed`. False if they said no.

        `base` is the text from which the new one was made, or None for a new file.
        """
        from mdos.core.proposals import propose

        yes = agreed or self._run.options.yes
        return propose(self._run, key or self.key, path, text, base=base, reason=reason, yes=yes)

    def take_back(self, events: Iterable[ev.Event], why: str, *, spare: str = "") -> Restored:
        """Reverse the actions among `events`, but for the path `spare`. It may have to ask."""
        wanted, _ = to_take_back(self._run, events, why)
        return put_back(self.files, "script", why, [c for c in wanted if c.path != spare])

    # Models and other runs

    def call_model(self, purpose: str, request: Request, *, reviewer: bool = False) -> Reply:
        """One metered call, to the run's model or else its reviewer."""
        panel = (
            self._run.failover(self.team.reviewers() or self.team.models()) if reviewer else None
        )
        return self._run.call_model(purpose, request, panel)

    def consult(self, text: str, refusal: str) -> str:
        """In an unsaved run: the closing words of a model that may look, and change nothing."""
        from mdos.core.agents.consulting import consult

        return consult(self._run, text, refusal)

    @property
    def children(self) -> "Children":
        from mdos.core.children.children import Children

        return Children(self._run, self.key)

    @property
    def runs(self) -> "Runs":
        return self._run.options.for_plugin()

    # Work that is done elsewhere

    def hold(self) -> ev.Event:
        """The event after which whatever changes, until the run is resumed, is the step's work."""
        return adopt.hold(self._run)

    def recover(self) -> None:
        """Find what changed while the run was held, or stopped."""
        self._run.gate.recover()

    def adopt(
        self,
        changes: Sequence[Change],
        *,
        summary: str | None = None,
        before: Manifest | None = None,
    ) -> None:
        """Take these changes as the work of the run's one step."""
        adopt.adopt(self._run, changes, summary=summary, before=before)

    def adopt_recorded(
        self, changes: Sequence[Change], uncertain: Iterable[str], moved: Sequence[Change]
    ) -> None:
        """Take just these changes, and the refs that they `moved`, as work done outside."""
        adopt.adopt_recorded(self._run, changes, tuple(uncertain), moved)

    def plan(self, given: Mapping[str, Any]) -> list[ev.Event]:
        """The events that set a plan, given as to the `plan` tool. Raises Refused."""
        from mdos.core.plan import plan

        return plan(self._run, dict(given))[1]

    def lesson(self, text: str) -> ev.Event:
        """The event that asks for a lesson to be remembered when the run ends."""
        return stores.lesson("Lesson", text)

    def judge(self) -> tuple[ev.Judged, rules.Evidence]:
        """The verdict on the work as it is, which is not yet recorded."""
        evidence = inquiry.gather(self._run)
        return rules.decide(self.state, evidence), evidence

    # Grading by another standard than the run's own

    def review(
        self, task: Playbook, inputs: dict[str, str], criteria: Sequence[str], guidance: str
    ) -> "Sequence[Finding]":
        """The reviewer on each criterion. It sees `task` and the diff, and no check or claim."""
        from mdos.guards.verify import reviewer

        limit = 2 * observation_limit((self.team.reviewers() or self.team.models())[0].window)
        changes = diff(self.files.store, self.state.footprint.work.values(), limit)
        request = reviewer.request(self._held_to(task, inputs), criteria, changes, guidance)
        reply = self.call_model("review", request, reviewer=True)
        return reviewer.read(reply.message.content, criteria).findings

    def tampering(self, task: Playbook) -> tuple[list[str], list[str]]:
        """The paths that the run changed and `task` pins or protects, and those of new tests."""
        from mdos.guards.verify.tampering import protected
        from mdos.guards.verify.work import tell_apart

        state = self._held_to(task, self.state.variables)
        work = tell_apart(self.files, state)
        altered = {change.path for change in work.uncovered(task.may_change)}
        altered.update(protected(state, ()))
        return sorted(altered), [change.path for change in work.added]

    def _held_to(self, task: Playbook, inputs: dict[str, str]) -> State:
        progress = replace(self.state.progress, checks={})
        return replace(self.state, playbook=task, variables=inputs, progress=progress)
