"""A run's state: a fold over its events.

Only a state that is never saved is assigned to: that of a scratch run, or of one whose process
died or whose disk is full.
"""

import re
from dataclasses import dataclass, field, replace
from math import inf

from mdos.core.journal import events as ev
from mdos.core.journal.actions import OUTSIDE, Approval, Change
from mdos.core.journal.conversation import Conversation
from mdos.core.journal.entries import is_file
from mdos.core.journal.footprint import Footprint
from mdos.core.journal.playbook import Playbook, Step
from mdos.core.journal.progress import Progress, Try
from mdos.core.journal.result import ON_REVIEW, VERDICTS, Changed, CheckResult, Part, Result, Status
from mdos.core.journal.spending import Spending
from mdos.core.journal.stores import MODEL_INPUTS, PARTS, UNSEEN
from mdos.system.common import IMPORTED

_OF_A_STEP = re.compile(r"step\d+\.")


@dataclass
class State:
    """`playbook` is the plan that is being followed. `reply` is an answer that is not yet used."""

    started: ev.Started
    playbook: Playbook
    planned_by: str = ""
    opened: ev.Opened = field(default_factory=ev.Opened)
    ended: ev.Ended | None = None
    updated: float = 0.0
    continued: ev.Continued | None = None
    placed: ev.Branched | None = None
    restarts: list[ev.Restarted] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    stored: dict[str, ev.Stored] = field(default_factory=dict)
    notes: list[ev.Noted] = field(default_factory=list)
    decisions: list[ev.Decided] = field(default_factory=list)
    reply: str | None = None
    progress: Progress = field(default_factory=Progress)
    footprint: Footprint = field(default_factory=Footprint)
    spending: Spending = field(default_factory=Spending)
    conversation: Conversation = field(default_factory=Conversation)

    def apply(self, event: ev.Event) -> None:
        if self.ended is None and self.updated and not isinstance(event, ev.Opened):
            self.spending.seconds += max(0.0, event.at - self.updated)
        self.updated = event.at
        self.conversation.apply(event)
        self._apply_own(event)
        self.progress.apply(event, self.playbook)
        self.footprint.apply(event)
        self.spending.apply(event)

    def _apply_own(self, event: ev.Event) -> None:
        match event:
            case ev.Opened():
                self._open(event)
            case ev.Ended():
                self.ended = event
            case ev.Continued():
                self.continued = event
            case ev.Branched():
                self.placed = event
            case ev.Planned():
                self.playbook, self.planned_by = event.playbook, event.by
            case ev.ChecksAdded():
                self.playbook = event.playbook
            case ev.Allowed():
                globs = (*self.playbook.may_change, *event.globs)
                self.playbook = replace(self.playbook, may_change=globs)
            case ev.VarsSet():
                self.variables.update(event.values)
                self.reply = None
            case ev.Answered():
                self.reply = event.text
            case ev.Said() if event.message.role == "tool":
                self.reply = None
            case ev.Decided():
                self.decisions.append(event)
            case ev.Stored():
                self.stored[event.key] = event
            case ev.Noted() if event.kind == "rollback" or not self.has_note(event):
                self.notes.append(event)
            case ev.ActionFinished() if self.footprint.open_action:
                self.progress.finish(self.footprint.open_action, event)
            case ev.StepFinished(skipped=False, failed=False) if self.progress.is_winding_up:
                self._forget_step(self.playbook.undo_targets.get(event.index))
            case ev.Restarted():
                self._restart(event)

    def _open(self, event: ev.Opened) -> None:
        self.opened, self.ended = event, None
        if event.budget_usd is not None:
            resumed, pending = bool(self.footprint.snapshot), len(self.conversation.pending)
            self.spending.set_budget(event.budget_usd, resumed=resumed, pending_calls=pending)

    def _forget_step(self, index: int | None) -> None:
        if index is not None:
            self.progress.forget_step(index)
            prefix = f"step{index}."
            self.stored = {k: v for k, v in self.stored.items() if not k.startswith(prefix)}

    def _restart(self, event: ev.Restarted) -> None:
        self.progress, self.conversation = self.progress.afresh(), Conversation()
        self.stored = {
            key: stored
            for key, stored in self.stored.items()
            if not (stored.per_attempt or _OF_A_STEP.match(key))
        }
        self.restarts.append(event)

    @property
    def cursor(self) -> int:
        return self.progress.cursor

    @property
    def this_try(self) -> Try:
        return self.progress.this_try

    @property
    def verdict(self) -> ev.Judged | None:
        return self.progress.verdict

    @property
    def step(self) -> Step:
        """The current step."""
        return self.steps[self.cursor]

    @property
    def is_held(self) -> bool:
        """Someone outside mdos has the current step, and what changes meanwhile is their work."""
        action = self.footprint.open_action
        return action is not None and action.actor == OUTSIDE

    @property
    def only_judges(self) -> bool:
        """The work was there before the run, which has no agent to send it back to."""
        return bool(self.started.adopter)

    @property
    def lacks_checks(self) -> bool:
        """With the project's own tests at hand, new tests can prove the work."""
        in_steps = any(step.checks for step in self.playbook.steps)
        return not (self.playbook.checks or self.opened.test or in_steps)

    @property
    def awaits_plan(self) -> bool:
        """The task is prose with no checks, and its agent can still give some."""
        return self.planned_by == "default" and self.lacks_checks and not self.progress.plan_fixed

    @property
    def model_chose_inputs(self) -> bool:
        return self.planned_by == "choice" or bool(MODEL_INPUTS.get(self.playbook))

    @property
    def run(self) -> str:
        return self.started.run

    @property
    def folder(self) -> str:
        """The run's place in LOGS/."""
        return f"{IMPORTED}/{self.run}" if self.started.origin else self.run

    @property
    def status(self) -> Status:
        return self.ended.status if self.ended else "running"

    @property
    def has_verdict(self) -> bool:
        return self.status in VERDICTS

    @property
    def is_proven(self) -> bool:
        reasons = self.verdict.reasons if self.verdict else ()
        return self.status == "achieved" and all(reason.code != ON_REVIEW for reason in reasons)

    @property
    def fell_short(self) -> bool:
        """It has a verdict, and that is not `achieved`."""
        return self.status in ("not-achieved", "unverified")

    @property
    def may_be_question(self) -> bool:
        """The task is prose, and names nothing by which it could be found undone."""
        task = self.playbook
        return self.planned_by == "default" and not (task.checks or task.criteria or task.outputs)

    @property
    def withdrawn(self) -> bool:
        """It was undone or cancelled, so it never goes on."""
        return bool(self.footprint.undone or (self.ended and self.ended.cancelled))

    @property
    def moved_refs(self) -> list[Change]:
        """The git refs that the run has not left where it found them."""
        return [ref for ref in self.footprint.refs.values() if ref.before != ref.after]

    @property
    def only_answered(self) -> bool:
        """A model took it for a question: it changed nothing, here or elsewhere."""
        acted = self.moved_refs or any(note.kind == "irreversible" for note in self.notes)
        unseen = UNSEEN.get(self) or any(claim.files for claim in self.progress.claims)
        quiet = not (acted or unseen or self.changed().paths)
        return self.may_be_question and bool(self.progress.model_steps) and quiet

    @property
    def summary(self) -> str:
        """The closing words of each step, in order. They are not evidence."""
        return "\n\n".join(
            words for _, words in sorted(self.progress.closing_words.items()) if words
        )

    @property
    def branch(self) -> str | None:
        """The branch that holds the work of a run with a place of its own."""
        return self.placed.branch if self.placed and not self.placed.dropped else None

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps, then the After steps, and once their time has come, the rest."""
        if self.progress.winding:
            return self.playbook.all_steps
        return self.playbook.all_steps[: self.playbook.wind_up_index]

    @property
    def own_budget(self) -> float:
        """The playbook's `budget`, unless a person has given another to go on with."""
        if self.playbook.budget is None or self.spending.budget_renewed:
            return inf
        return self.playbook.budget

    def must_wind_up(self, ended: ev.Ended) -> bool:
        """Once for each verdict. An After step that fails does not keep Always from running."""
        failed = ended.status == "not-achieved"
        steps = self.playbook.always or (self.playbook.after_failure if failed else ())
        return (
            bool(steps)
            and not self.progress.winding
            and (ended.status in VERDICTS or ended.step_failed)
        )

    @property
    def request(self) -> Approval | None:
        """The approval on which the run waits."""
        return self.ended.approval if self.ended else None

    def step_status(self, index: int) -> str:
        """`done`, `skipped`, `pending`, or for the current step `running`, `waiting`, `failed`."""
        cursor, this_try = self.cursor, self.this_try
        if self.progress.winding and index >= self.playbook.wind_up_index:
            cursor = len(self.steps) if self.progress.winding.over else cursor
        elif self.progress.winding and not self.progress.winding.over:
            cursor, this_try = self.progress.winding.cursor, self.progress.winding.this_try
        if index < cursor:
            finished = self.progress.finished.get(index, ev.StepFinished(index, skipped=True))
            if finished.skipped:
                return "skipped"
            return "failed" if finished.failed else "done"
        if index > cursor or not this_try.started:
            return "pending"
        if this_try is not self.this_try:
            return "failed"
        return self.status if self.status in ("running", "waiting") else "failed"

    def check_results(self) -> list[CheckResult]:
        """Done-when checks first, also those that have not run; then steps' and verify.md's."""
        results = {
            f"task.{n}": CheckResult(check.claim, check.command, check.author)
            for n, check in enumerate(self.playbook.checks)
        }
        return list((results | {key: c.result for key, c in self.progress.checks.items()}).values())

    def changed(self) -> Changed:
        changed = Changed([], [], [])
        for path, change in sorted(self.footprint.work.items()):
            was, now = is_file(change.before), is_file(change.after)
            if was and now and change.before != change.after:
                changed.modified.append(path)
            elif now and not was:
                changed.added.append(path)
            elif was and not now:
                changed.deleted.append(path)
        return changed

    def result(self) -> Result:
        return Result(
            run=self.run,
            status=self.status,
            waiting_for=self.ended.waiting_for if self.ended else None,
            message=self.ended.message if self.ended else "The run is under way.",
            checks=self.check_results(),
            changed=self.changed(),
            model_calls=self.spending.model_calls,
            cost_usd=round(self.spending.spent_usd, 8) if self.spending.cost_known else None,
            receipt=f"LOGS/{self.folder}/receipt.md",
            rows=[part for part in self.parts() if part.row],
            review=self.verdict.review if self.verdict else None,
            reasons=list(self.ended.reasons) if self.ended else [],
            summary=self.summary,
            branch=self.branch,
            proven=self.is_proven,
            exam=self.verdict.exam if self.verdict else None,
        )

    def has_note(self, note: ev.Noted) -> bool:
        return any((held.kind, held.text) == (note.kind, note.text) for held in self.notes)

    def parts(self) -> list[Part]:
        return list(PARTS.all(self).values())

    def part(self, number: int) -> Part:
        part = PARTS.at(number).get(self)
        assert part
        return part


def fold(events: list[ev.Event]) -> State:
    """The state after `events`, the first of which is `Started`."""
    started = events[0]
    assert isinstance(started, ev.Started)
    state = State(started, started.task)
    for event in events:
        state.apply(event)
    return state
