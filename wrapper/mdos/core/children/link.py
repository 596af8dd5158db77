"""Between a parent and a child: what the parent remembers, hands down and passes up.

A child is known by a key in its parent's journal, and is only ever driven by its parent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mdos.core import control
from mdos.core.journal import (
    OUTSIDE,
    Message,
    NotAchieved,
    Part,
    Playbook,
    State,
    Store,
    Unverified,
    Waiting,
    runs,
    stores,
)
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.run import Run
from mdos.system.common import MdosError

MODEL_CALL = ev.ModelReplied("child", Message("assistant"))
"""Counts a child's call as the parent's. What was said is in the child's journal."""


@dataclass(frozen=True)
class Child:
    """A task for another run. `part` names it in the parent's result, and numbers it if need be."""

    part: Part
    task: Playbook
    inputs: Mapping[str, str]


@dataclass(frozen=True)
class _Known:
    """The child's run, and how often the parent had gone back to a step when it last worked."""

    run: str
    retries: int


@dataclass(frozen=True)
class Link:
    """What a parent knows of one child: the key of the line that started it, and its number."""

    parent: Run
    operation: str
    number: int = 0

    @property
    def key(self) -> str:
        return f"{self.operation}.{self.number}" if self.number else self.operation

    @property
    def _store(self) -> Store[_Known]:
        return Store(f"{self.key}.child", _Known)

    def remember(self, run_id: str) -> ev.Stored:
        return self._store.set(_Known(run_id, self._retries()))

    def load(self) -> State | None:
        known = self._store.get(self.parent.state)
        return runs.load(self.parent.workspace, known.run) if known else None

    def is_retried(self) -> bool:
        """Whether the parent has gone back to the step since the child last worked."""
        known = self._store.get(self.parent.state)
        return known is not None and known.retries != self._retries()

    def can_go_on(self, child: State) -> bool:
        """A child that failed gets another try only when its parent's step does."""
        if child.withdrawn:
            return False
        if child.fell_short:
            return self.is_retried()
        return child.status != "achieved"

    def _retries(self) -> int:
        events = self.parent.journal.events
        return sum(isinstance(event, ev.Retried | ev.Restarted) for event in events)


def handed_down(run: Run, child: Child, options: Options) -> tuple[Child, Options]:
    """A new child has its parent's team, and the variables that are not inputs.

    It is also told what models have supplied so far, which standing approvals must not serve.
    """
    state = run.state
    changed = {*state.footprint.by_model, *(stores.MODEL_CHANGED.get(state.playbook) or ())}
    # A chosen workflow with no inputs has nothing of a model's to hand down.
    chosen = state.planned_by == "choice" and bool(state.playbook.inputs)
    chosen = chosen or bool(stores.MODEL_INPUTS.get(state.playbook))
    task = stores.MODEL_INPUTS.put(stores.MODEL_CHANGED.put(child.task, sorted(changed)), chosen)
    variables = {name: value for name, value in state.variables.items() if name.isupper()}
    options = replace(options, effort=run.settings.effort or None, variables=variables)
    return replace(child, task=task), run.team.named_in(options)


def drive(child: Child, run_id: str, news: Sequence[ev.Event], options: Options) -> State:
    """The one way to run a child: go on with the run `run_id`, or if there is none, start it."""
    if run_id:
        return control.resume(run_id, options, lambda _: news)
    return control.start(child.task, child.inputs, options)


def is_passed_up(event: ev.Event) -> bool:
    """What the parent's receipt and memory must know of. Children write no memory themselves."""
    if isinstance(event, ev.Noted):
        kinds = ("untrusted", "irreversible", "rollback", OUTSIDE, "hint")
        return event.kind in kinds or event.reason == "reading"
    if isinstance(event, ev.Stored):
        return event.key.startswith(f"{stores.LESSONS.key}.")
    return isinstance(event, ev.CommitKept)


def news_for(run: Run, child: State) -> list[ev.Event]:
    """What a person, or an agent outside, told the parent while it waited on this child."""
    state = run.state
    if child.request:
        allowed = state.this_try.answers.get(_question_key(child))
        return [] if allowed is None else [ev.Decided(child.request, allowed)]
    if child.ended and child.ended.waiting_for == "answer" and state.reply is not None:
        answered = ev.Answered(state.reply)
        run.emit(ev.REPLY_USED)
        return [answered]
    if not child.is_held:
        return []
    if run.team.is_outside:
        return [claim for claim in state.progress.claims[-1:] if claim.at >= child.updated]
    return [ev.Retried(child.cursor, "", fresh=True)]


def described(part: Part, child: State) -> Part:
    result = child.result()
    shared = ("run", "status", "waiting_for", "message", "model_calls", "cost_usd", "receipt")
    part = replace(part, proven=result.proven)
    return replace(part, **{name: getattr(result, name) for name in shared})


def _question_key(child: State) -> str:
    """A yes covers one asking of one child."""
    return f"{child.run}@{child.updated}"


def conclude(child: State, name: str) -> None:
    """Return if the child is achieved. Otherwise stop the parent as the child stopped."""
    ended = child.ended
    assert ended
    said = ended.message.replace(f"resume {child.run}", f"resume {child.started.parent}")
    message = f"{name}: {said}"
    if ended.approval:
        reason = f"{name}: {ended.approval.reason}".removesuffix(": ")
        approval = replace(ended.approval, key=_question_key(child), reason=reason, covers=())
        raise Waiting("approval", message, approval)
    if ended.waiting_for:
        question = f"{name}: {ended.question}"
        raise Waiting(ended.waiting_for, question if ended.question else message, cap=ended.cap)
    if ended.status == "interrupted":
        raise KeyboardInterrupt
    if ended.status == "error":
        raise MdosError(f"{name}: {ended.cause or said}")
    if ended.status != "achieved":
        raise (Unverified if ended.status == "unverified" else NotAchieved)(message, *ended.reasons)
