"""Files that an action cost a person: they are put back, and a yes takes them away again.

Each stage is journalled before it is done, so a kill repeats a restore and never the command.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdos.core.change import put_back
from mdos.core.consent import Consent, waiting
from mdos.core.journal import Action, Approval, Change, Outcome, backwards
from mdos.core.journal import events as ev
from mdos.guards.effects import Harm, Project, history, undecided
from mdos.system.common.phrases import first, one_line


@dataclass
class Losses:
    project: Project
    consent: Consent

    def found(
        self, action: Action, harm: Harm, rules: Sequence[str], *, ask: bool
    ) -> list[ev.Lost]:
        """The loss to record with the action, unless a person has agreed to lose these files."""
        key = action.approval_key("effects")
        approval = Approval(key, "effects", action.label, harm.reason, harm.files, "", tuple(rules))
        if self.consent.accepts(approval):
            return []
        reason = f"{harm.reason}: {', '.join(first(harm.files, 8))}"
        return [
            ev.Lost(action.actor, action.label, reason, harm.changes, approval if ask else None)
        ]

    def leave_undecided(self, action: Action, changes: Sequence[Change]) -> None:
        """Protected files that the person may have changed stay so, and `settle` asks."""
        project, journal = self.project, self.project.journal
        undecided.hold(project.workspace, journal.state.run, project.root, action.label, changes)
        journal.emit(ev.Drifted(tuple(changes)))

    def put_back(self) -> None:
        journal = self.project.journal
        if not (loss := journal.state.footprint.loss) or loss.put_back:
            return
        report = put_back(self.project, loss.actor, "lost files", backwards(loss.changes))
        label = one_line(loss.label, 100)
        if report.failed:
            said = report.account("Put back")
            note = ev.Noted("irreversible", f"`{label}`: {loss.reason}. {said}")
        else:
            said = "All else that it did stands, and these were put back."
            note = ev.Noted("rollback", f"`{label}`: {loss.reason}. {said}", report.saved)
        if loss.approval is None:
            journal.emit(note, ev.LossSettled())
        else:
            approval = replace(loss.approval, reason=f"{loss.approval.reason}. {said}".rstrip("."))
            journal.emit(note, replace(loss, approval=approval, put_back=True))

    def settle(self) -> None:
        """Return once no loss is open. Raises Waiting until the person answers."""
        self.put_back()
        if question := undecided.question(self.project.workspace):
            raise waiting(question)
        journal = self.project.journal
        if not (loss := journal.state.footprint.loss) or not loss.approval:
            return
        allowed = self.consent.answer(loss.approval.key)
        if allowed is None or (allowed and not self.consent.accepts(loss.approval)):
            raise waiting(loss.approval, "A yes lets them go, and does not repeat the command. ")
        events: list[ev.Event] = []
        if not allowed:
            events += self._keep_commits()
        elif (report := put_back(self.project, loss.actor, "the loss", loss.changes)).failed:
            events.append(ev.Noted("warning", report.account("Took away")))
        journal.emit(*events, ev.LossSettled())

    def as_it_stands(self, action: Action, outcome: Outcome) -> Outcome:
        """A finished action's outcome, as its author should hear it after a person's no."""
        losses = self.project.journal.state.this_try.losses
        asked = losses.get(action.approval_key("effects")) if losses else None
        if not asked or outcome.exit is None or self.consent.answer(asked.key):
            return outcome
        why = f"the person denied it, as {asked.reason}: {', '.join(first(asked.files, 20))}"
        changes = tuple(change for change in outcome.changes if change.path not in asked.files)
        return replace(
            outcome, exit=outcome.exit or 1, changes=changes, blocked=why, refusal="denied"
        )

    def _keep_commits(self) -> list[ev.Event]:
        """A repository that is back may have refs that the action moved."""
        events = reversed(self.project.journal.events)
        lost_by = next(e for e in events if isinstance(e, ev.ActionFinished) and not e.void)
        return history.secure(self.project, lost_by.outcome.changes, ({}, {})).events
