"""A parsed task or workflow. These values are frozen into the journal."""

from dataclasses import dataclass, field, replace
from typing import Literal

BlockKind = Literal["run", "check", "when", "undo", "confirm", "agent"]
Author = Literal["person", "model"]
AFTER, ON_FAILURE, ALWAYS = "After", "On failure", "Always"
UNDO, ROLLBACK = "Undo", "Rollback"


@dataclass(frozen=True)
class Needs:
    """What a block asks for beyond the sandbox's defaults."""

    network: bool = False
    env: tuple[str, ...] = ()
    read: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.network or self.env or self.read)

    def __str__(self) -> str:
        words = ["network"] if self.network else []
        return " ".join(words + [f"env={e}" for e in self.env] + [f"read={r}" for r in self.read])


@dataclass(frozen=True)
class Pace:
    """A block's own time limit, and how often or how long it is tried again. 0 is none."""

    timeout: float = 0
    retry: int = 0
    wait: float = 0

    def __str__(self) -> str:
        return " ".join(f"{name}={value:g}" for name, value in vars(self).items() if value)


@dataclass(frozen=True)
class Folder:
    """A block's `cwd`, and the file and line that name it."""

    name: str
    path: str = ""
    line: int = 0


@dataclass(frozen=True)
class Block:
    """A fenced block that the wrapper acts on. Examples stay in the step's text.

    A command's `text` is bash, with its `cwd` and any call of Python written out, so that the
    guards read what will run.
    """

    kind: BlockKind
    text: str
    line: int = 0
    needs: Needs = Needs()
    pace: Pace = Pace()

    def as_check(self, claim: str, author: Author = "person") -> "Check":
        return Check(claim, self.text, author, self.needs, self.pace)


@dataclass(frozen=True)
class Check:
    """A command that must succeed, and the claim for which it stands."""

    claim: str
    command: str
    author: Author = "person"
    needs: Needs = Needs()
    pace: Pace = Pace()


@dataclass(frozen=True)
class Step:
    """`title` is one plain line; `text` is the step's Markdown without its `blocks`.

    `rollback` marks an On failure step that was written under Rollback, and so asks first.
    """

    title: str
    text: str = ""
    blocks: tuple[Block, ...] = ()
    line: int = 0
    rollback: bool = False

    def of(self, kind: BlockKind) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.kind == kind)

    @property
    def scripted(self) -> bool:
        """Whether the wrapper can do this step with no model."""
        return any(block.kind in ("run", "confirm", "agent") for block in self.blocks)

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(block.as_check(self.title) for block in self.of("check"))


@dataclass(frozen=True)
class Input:
    """A named value. With no default, it must be given or is asked for."""

    name: str
    description: str = ""
    default: str | None = None


@dataclass(frozen=True)
class Playbook:
    """A task or a workflow. With no `steps` it is prose, which a model plans.

    `text` is the whole source, decoded, with LF line ends. `brief` is what a model is told
    of it besides the steps and checks: the body without the sections that hold those.
    `path` is empty for a sentence or standard input. `extra` holds the values that only some
    playbooks have, each read and written through an `Extra`. `notices` say what in the
    file does not do what it seems to.
    """

    name: str
    text: str
    path: str = ""
    title: str = ""
    brief: str = ""
    description: str = ""
    inputs: tuple[Input, ...] = ()
    steps: tuple[Step, ...] = ()
    checks: tuple[Check, ...] = ()
    criteria: tuple[str, ...] = ()
    after: tuple[Step, ...] = ()
    workflow: str = ""
    skills: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    may_change: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    repair: bool = False
    timeout: float | None = None
    extra: dict[str, object] = field(default_factory=dict)
    on_failure: tuple[Step, ...] = ()
    always: tuple[Step, ...] = ()
    tries: int | None = None
    budget: float | None = None
    folders: tuple[Folder, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def has_parts(self) -> bool:
        """Its one step has children do the parts that its file lists, and that list can grow."""
        return "mission" in self.extra

    @property
    def is_part(self) -> bool:
        """It is one of those parts, so its parent's verdict follows its own."""
        return "item" in self.extra

    @property
    def undo(self) -> tuple[Step, ...]:
        """A step for each one that has `undo` blocks, the last first."""
        steps = []
        for index in self.undo_targets.values():
            step = self.steps[index]
            blocks = tuple(replace(block, kind="run") for block in step.of("undo"))
            steps.append(Step(step.title, blocks=blocks, line=blocks[0].line))
        return tuple(steps)

    @property
    def undo_targets(self) -> dict[int, int]:
        """From each Undo step to the step that it takes back, as indexes into `all_steps`."""
        targets = [index for index, step in enumerate(self.steps) if step.of("undo")]
        return dict(enumerate(reversed(targets), self.wind_up_index))

    @property
    def after_failure(self) -> tuple[Step, ...]:
        return self.undo + self.on_failure

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return self.steps + self.after + self.after_failure + self.always

    @property
    def wind_up_index(self) -> int:
        """Where Undo, On failure and Always begin in `all_steps`."""
        return len(self.steps) + len(self.after)

    def section_of(self, index: int) -> str:
        """The heading over one of `all_steps`, or nothing for the steps proper."""
        if index < self.wind_up_index:
            return "" if index < len(self.steps) else AFTER
        index -= self.wind_up_index + len(self.undo_targets)
        if index < 0:
            return UNDO
        if index >= len(self.on_failure):
            return ALWAYS
        return ROLLBACK if self.on_failure[index].rollback else ON_FAILURE
