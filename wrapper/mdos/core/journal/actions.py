"""What goes into the gate, and what comes out."""

import json
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from mdos.core.journal.playbook import Needs
from mdos.system.common import digest

Actor = Literal["model", "script", "check", "probe", "host", "runbook"]
OUTSIDE: Final = "host"
"""The journal's word for whoever works outside mdos, as an actor, a model or what is awaited."""
WORK_ACTORS = ("model", "script", OUTSIDE)
"""The actors whose changes are the run's work."""
REWIND = "rewind"
"""The key of the action that takes back scripted steps which are about to run again."""
RESTORE = "restore"
"""The tool, and the key, of an action by which mdos puts files back."""
OPERATION = "agent"
"""The kind of block, and the tool, of what mdos or a plug-in does itself. No agent has a part."""
AFTER_WORK = "after."
"""Begins the key of a check that follows the work. A resume does not reuse its outcome."""
TIMED_OUT = 124
BACKGROUND = "background"
"""The tool of an action that stands for what changed between actions, while commands ran on."""
Refusal = Literal["invalid", "rule", "denied"]
"""The action cannot be done as it is given, a rule forbids it, or a person said no."""


@dataclass(frozen=True)
class Aside:
    """Marks a block that is none of the run's steps: a moment's runbook has it, or a tool.

    It gets these `variables` in place of the run's. A model gave the values of the `chosen` ones.
    """

    variables: dict[str, str] = field(default_factory=dict)
    chosen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Action:
    """One use of a tool. `key` names it within its step, so that it is never done twice.

    A block's key is `step2.0`, and a model's call has `call7`. A check's is `before.`, `again.` or
    `after.`, then `task.0`, `step2.0` or `suite`. An approval's key adds `#` and what is approved.

    A `read_only` action may only look: the sandbox keeps it from writing in the project.
    """

    key: str
    actor: Actor
    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: Needs = field(default_factory=Needs)
    read_only: bool = False
    aside: Aside | None = None

    def approval_key(self, kind: str, *details: str) -> str:
        """A yes covers this exact action, once. A check is one action, however often it runs."""
        scope = "check" if self.actor == "check" and not self.aside else self.key
        return f"{scope}#{kind}-{digest(self.tool, json.dumps(self.arguments), *details)}"

    @property
    def is_script(self) -> bool:
        """Whether it is a playbook's own work, such as a `sh run` block, whoever called for it."""
        return self.actor == "script" or (self.aside is not None and self.actor != "check")

    @property
    def is_work(self) -> bool:
        """Whether what it changes is the run's work, as a check's changes are not."""
        return self.actor in WORK_ACTORS

    @property
    def in_background(self) -> bool:
        return self.tool == "shell" and bool(self.arguments.get("background"))

    @property
    def label(self) -> str:
        """The command, or the tool with its subject, as a person would name it."""
        if self.tool == "shell":
            return str(self.arguments.get("command", "")).strip()
        named = (self.arguments[key] for key in ("path", "url", "query") if key in self.arguments)
        subject = next(named, "")
        return f"{self.tool} {subject}".strip()


@dataclass(frozen=True)
class Change:
    """A path's snapshot entry before and after; None where it does not exist."""

    path: str
    before: str | None = None
    after: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What an action did.

    `exit` is None when it was refused or cut short. `output` is scrubbed and may be clipped,
    in which case `log` is the whole of it, relative to the workspace. `changes` are those that
    stand; `touched` were written with the content that they already had; `rolled_back` were put
    back. `blocked` says what to allow or install when the machine, not the work, was why it failed.
    `wrote` marks an action that could only look, and tried to write. A `refusal` with an `exit`
    is a person's, of what the action cost them. `hint` is what else a model should know.
    `uncertain` are the changed files that no record shows to be the action's, or anyone else's.
    """

    exit: int | None
    output: str = ""
    log: str = ""
    changes: tuple[Change, ...] = ()
    touched: tuple[str, ...] = ()
    rolled_back: tuple[str, ...] = ()
    blocked: str = ""
    seconds: float = 0.0
    # Stored approvals are keyed by the repr, so later fields stay out of it.
    wrote: bool = field(default=False, repr=False)
    refusal: Refusal | None = field(default=None, repr=False)
    report: str = field(default="", repr=False)  # a test runner's, by its digest in the store
    hint: str = field(default="", repr=False)
    image: str = field(default="", repr=False)  # one that was read, by its place in the store
    uncertain: tuple[str, ...] = field(default=(), repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)  # an aside's $MDOS_VARS

    @property
    def ok(self) -> bool:
        return self.exit == 0


@dataclass(frozen=True)
class Approval:
    """A question that only a person can answer with yes.

    `key` identifies exactly what a yes covers. `covers` are further keys granted with it.
    `rules` are the leading words that `approve --always` would allow.
    """

    key: str
    kind: Literal[
        "command", "needs", "effects", "edit", "confirm", "retry", "proposal", "protected"
    ]
    subject: str
    reason: str
    files: tuple[str, ...] = ()
    diff: str = ""
    rules: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()
