"""Where a run stands among its steps and checks: one part of the fold."""

from collections import Counter
from dataclasses import dataclass, field, replace

from mdos.core.journal import events as ev
from mdos.core.journal.actions import (
    AFTER_WORK,
    RESTORE,
    REWIND,
    Action,
    Approval,
    Outcome,
)
from mdos.core.journal.entries import LEFT_OUT, in_git
from mdos.core.journal.playbook import Playbook
from mdos.core.journal.result import VERDICTS

FINAL_CHECKS = -1
"""Stands for Done when, where tries are counted by step."""


@dataclass
class Try:
    """What is known of one try at the current step. It is forgotten when the cursor moves."""

    started: bool = False
    handed_over: bool = False
    claimed: bool = False
    feedback: str = ""
    failure: str = ""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    cut: dict[str, Outcome] = field(default_factory=dict)
    answers: dict[str, bool] = field(default_factory=dict)
    losses: dict[str, Approval] = field(default_factory=dict)  # those asked about, by their keys
    repeats: Counter[str] = field(default_factory=Counter)


@dataclass
class Winding:
    """The ending that On failure and Always follow, and where the run stood when it came.

    Once they are `over`, the run stands there again, so that a resume goes on from that step.
    """

    ended: ev.Ended
    cursor: int
    this_try: Try
    plan_fixed: bool
    over: bool = False
    by_model: set[int] = field(default_factory=set)


@dataclass
class Progress:
    """Steps are known by their index, and `cursor` is the current one's."""

    cursor: int = 0
    this_try: Try = field(default_factory=Try)
    finished: dict[int, ev.StepFinished] = field(default_factory=dict)
    begun: set[int] = field(default_factory=set)  # unfinished steps whose work has begun
    ran: set[int] = field(default_factory=set)  # steps that began, until their undo has run
    taken_back: set[int] = field(default_factory=set)  # by their undo, so a resume does them again
    model_steps: set[int] = field(default_factory=set)
    repaired: set[int] = field(default_factory=set)
    sent: set[str] = field(default_factory=set)  # blocks that had the network, and succeeded
    scripted: list[tuple[int, ev.ActionFinished]] = field(default_factory=list)  # other blocks
    tries: Counter[int] = field(default_factory=Counter)  # those that failed
    checks: dict[str, ev.Checked] = field(default_factory=dict)
    claims: list[ev.Claimed] = field(default_factory=list)
    closing_words: dict[int, str] = field(default_factory=dict)  # the latest, by step
    plan_fixed: bool = False
    sent_back: bool = False  # by the reviewer
    verdict: ev.Judged | None = None
    winding: Winding | None = None

    @property
    def is_winding_up(self) -> bool:
        return self.winding is not None and not self.winding.over

    def afresh(self) -> "Progress":
        """For a new attempt. What the old one did beyond the project is not forgotten."""
        return Progress(ran=self.ran, taken_back=self.taken_back, sent=self.sent)

    def apply(self, event: ev.Event, playbook: Playbook) -> None:
        match event:
            case ev.Opened():  # Files may have changed since, so no check's result is reused.
                outcomes = self.this_try.outcomes.items()
                self.this_try.outcomes = {k: v for k, v in outcomes if not k.startswith(AFTER_WORK)}
            case ev.Planned():
                self._drop_models_checks(playbook)
                self.model_steps, self.this_try = set(), Try()
                if event.by != "person":
                    self.ran = set()
            case ev.ChecksAdded():
                self._drop_models_checks(playbook)
            case ev.StepStarted():
                self.this_try.started = True
            case ev.HandedOver():
                self._hand_over(event.failure)
            case ev.Claimed():
                self.this_try.claimed = self.plan_fixed = True
                self.claims.append(event)
                self.closing_words[self.cursor] = event.summary.strip()
            case ev.StepFinished():
                self.finished[event.index] = event
                self.begun.discard(event.index)
                self.cursor, self.this_try = event.index + 1, Try()
            case ev.ActionStarted(action=action):
                if action.actor == "script" and action.key not in (REWIND, RESTORE):
                    self.begun.add(self.cursor)
            case ev.Repeated():
                self.this_try.outcomes.pop(event.key, None)
                self.this_try.repeats[event.key] += 1
            case ev.Decided():
                for key in (event.approval.key, *event.approval.covers):
                    self.this_try.answers[key] = event.allowed
            case ev.Lost():
                self._note_loss(event.approval)
            case ev.Checked():
                self.checks[event.key] = event
            case ev.Retried():
                self._retry(event, playbook)
            case ev.Judged():
                self.verdict = event
            case ev.WindingUp():
                self.winding = Winding(event.ended, self.cursor, self.this_try, self.plan_fixed)
                self.cursor, self.this_try, self.plan_fixed = event.index, Try(), True
            case ev.Ended():
                if event.status in VERDICTS or event.step_failed:
                    self._end_winding(playbook)
                self._note_loss(event.approval)

    def finish(self, action: Action, event: ev.ActionFinished) -> None:
        outcome = event.outcome
        self.this_try.cut.pop(action.key, None)
        if not event.void:
            known = self.this_try.cut if event.cut else self.this_try.outcomes
            known[action.key] = outcome
        if did_work(action, event):
            self.ran.add(self.cursor)
        if action.actor == "script":
            self._finish_block(action, event)
        elif action.is_work:
            changes = (change for change in outcome.changes if not in_git(change.path))
            self.plan_fixed |= any(LEFT_OUT not in (c.before, c.after) for c in changes)

    def forget_step(self, index: int) -> None:
        """Forget what a step did, so that all of it is done again, network blocks included."""
        self.taken_back.add(index)
        self.ran.discard(index)
        self.begun.discard(index)
        self.sent = {key for key in self.sent if not key.startswith(f"step{index}.")}

    def _finish_block(self, action: Action, event: ev.ActionFinished) -> None:
        if action.key == REWIND:
            self.scripted = [done for done in self.scripted if done[0] < self.cursor]
        elif action.needs.network and event.outcome.ok and not event.void:
            self.sent.add(action.key)
        elif action.tool == "shell" and not self.is_winding_up:
            self.scripted.append((self.cursor, event))

    def _drop_models_checks(self, playbook: Playbook) -> None:
        """A whole's checks are gathered anew from its parts, so none of their results stands."""
        kept = {key: c for key, c in self.checks.items() if c.result.author == "person"}
        self.checks = {} if playbook.has_parts else kept

    def _hand_over(self, failure: str) -> None:
        self.this_try.handed_over, self.this_try.failure = True, failure
        self.model_steps.add(self.cursor)
        self.ran.add(self.cursor)
        if failure:
            self.repaired.add(self.cursor)

    def _note_loss(self, approval: Approval | None) -> None:
        if approval and approval.kind == "effects":
            self.this_try.losses[approval.key] = approval

    def _retry(self, event: ev.Retried, playbook: Playbook) -> None:
        self.this_try = Try(feedback=event.reason)
        if self.is_winding_up:
            self.tries[event.index] += not event.fresh
            return
        if self.winding and not self.winding.ended.step_failed:
            self._forget_winding(playbook)
        self.cursor, self.taken_back = min([event.index, *self.taken_back]), set()
        if not self.verdict or self.verdict.status != "achieved":
            self.verdict = None
            self.checks = {key: _to_run_again(checked) for key, checked in self.checks.items()}
        if event.fresh:
            self.tries, self.claims, self.sent_back = Counter(), [], False
        elif event.by_reviewer:
            self.sent_back = True
        else:
            self.tries[FINAL_CHECKS if event.final else event.index] += 1

    def _end_winding(self, playbook: Playbook) -> None:
        winding = self.winding
        if winding and not winding.over:
            self.cursor, self.this_try = winding.cursor, winding.this_try
            self.plan_fixed, winding.over = winding.plan_fixed, True
            winding.by_model = {
                index for index in self.model_steps if index >= playbook.wind_up_index
            }
            self.model_steps -= winding.by_model

    def _forget_winding(self, playbook: Playbook) -> None:
        """The run seeks a new verdict, which those steps will follow afresh."""
        late = set(range(playbook.wind_up_index, len(playbook.all_steps)))
        keys = tuple(f"step{index}." for index in late)
        self.finished = {i: done for i, done in self.finished.items() if i < playbook.wind_up_index}
        self.checks = {key: c for key, c in self.checks.items() if not key.startswith(keys)}
        self.sent = {key for key in self.sent if not key.startswith(keys)}
        self.begun -= late
        self.repaired -= late
        self.winding = None


def _to_run_again(checked: ev.Checked) -> ev.Checked:
    if checked.result.scope == "step":
        return checked
    result = replace(checked.result, after=None, old_tests=None, old_code=None)
    return replace(checked, result=result, waived=False)


def did_work(action: Action, event: ev.ActionFinished) -> bool:
    """Whether a step's own action ran, if only in part. One that was refused did not."""
    refused = event.outcome.exit is None and not event.cut
    own = action.is_work and action.key not in (REWIND, RESTORE)
    return own and not (refused or event.void)
