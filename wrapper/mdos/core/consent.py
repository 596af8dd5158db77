"""Turns rulings into questions for a person, and finds the answers that they gave."""

from dataclasses import dataclass, replace
from pathlib import Path

from mdos.core.journal import OUTSIDE, Action, Approval, Journal, Waiting, stores
from mdos.guards import Ruling
from mdos.system.common import Workspace, digest, program, write_atomic
from mdos.system.common.phrases import first, one_line
from mdos.system.shell import invoked
from mdos.system.tools.registry import Refused


def waiting(approval: Approval, more: str = "") -> Waiting:
    files = f" Files at stake: {', '.join(first(approval.files, 8))}." if approval.files else ""
    if approval.kind == "confirm":
        question = f"A sign-off is needed: {one_line(approval.subject, 1000)} {approval.reason}"
    else:
        question = f"`{one_line(approval.subject)}` needs approval: {approval.reason}.{files}"
    commands = f"Go on with `{program()} approve` or `{program()} deny`."
    return Waiting("approval", f"{question.strip()} {more}{commands}", approval)


@dataclass
class Consent:
    """In a `sealed` run no yes counts, and nothing is asked: it waits, with that message."""

    workspace: Workspace
    journal: Journal
    sealed: str = ""

    def answer(self, key: str) -> bool | None:
        state = self.journal.state
        if key.startswith("check#") and key not in state.this_try.answers:
            return any(d.allowed and d.approval.key == key for d in state.decisions) or None
        return state.this_try.answers.get(key)

    def require(self, approval: Approval) -> None:
        """Return only if a person said yes. Raises Waiting until they answer, Refused on a no."""
        if self.sealed:
            raise Waiting(OUTSIDE, self.sealed)
        answer = self.answer(approval.key)
        if answer is None:
            raise waiting(approval)
        if not answer:
            raise Refused(f"the person denied it ({approval.reason or 'a sign-off'})", "denied")

    def question(self, action: Action, ruling: Ruling) -> Approval | None:
        """What must be asked before the action runs: one question, however many the reasons."""
        doubt = self._model_influence(action) if action.needs else ""
        standing = action.needs and not self.sealed and any(map(Path.exists, self._marks(action)))
        new_needs = bool(action.needs and (doubt or not standing))
        asks = ruling.decision == "ask" and not (action.needs and ruling.reach_only)
        if not (asks or new_needs):
            return None
        reasons = [f"it asks for {action.needs}{doubt}"] if new_needs else []
        if asks:
            reasons.append(ruling.reason)
        approval = Approval(
            action.approval_key("run", ruling.diff, str(action.needs), doubt),
            "edit" if ruling.edits else "command",
            action.label,
            ", and ".join(reasons),
            ruling.files,
            ruling.diff,
            ruling.rules if asks else (),
        )
        return replace(approval, kind="needs") if new_needs else approval

    def obtain(self, action: Action, ruling: Ruling) -> Ruling:
        """The ruling under which the action runs, with its block's needs granted."""
        if ruling.decision == "deny":
            raise Refused(ruling.reason, "rule")
        if approval := self.question(action, ruling):
            if action.actor == "probe":
                raise Refused(approval.reason, "rule")
            self.require(approval)
            if action.needs:
                write_atomic(self._marks(action)[0], f"1\n{action.needs}\n")
        # A check that runs again may have cost the person files the last time.
        if loss := self.journal.state.this_try.losses.get(action.approval_key("effects")):
            self.require(loss)
        needs, grants = action.needs, ruling.grants
        network, env = grants.network or needs.network, grants.env + needs.env
        grants = replace(grants, network=network, env=env, read=grants.read + needs.read)
        return replace(ruling, grants=grants)

    def accepts(self, loss: Approval) -> bool:
        """Whether a person has agreed to lose these very files to this action."""
        if self.sealed or not self.answer(loss.key):
            return False
        decisions = self.journal.state.decisions
        asked = [d.approval for d in decisions if d.allowed and d.approval.key == loss.key]
        return bool(asked) and {file for yes in asked for file in yes.files}.issuperset(loss.files)

    def _model_influence(self, action: Action) -> str:
        """Why a block's standing needs would here serve a model, if they would."""
        state = self.journal.state
        if (aside := action.aside) and aside.chosen:
            values = (f"{name}={one_line(aside.variables[name], 200)}" for name in aside.chosen)
            return f", with inputs that a model chose: {', '.join(values)}"
        if not aside and state.model_chose_inputs and state.playbook.inputs:
            return ", with inputs that a model chose"
        by_parents = stores.MODEL_CHANGED.get(state.playbook) or []
        if not (changed := {*state.footprint.by_model, *by_parents}):
            return ""
        scripts = invoked([action.label])
        edited = sorted(filter(scripts.script, changed))
        return f", and runs {', '.join(first(edited, 4))}, which a model changed" if edited else ""

    def _marks(self, action: Action) -> list[Path]:
        """Where a block's needs are marked as approved, which lasts from run to run."""
        name = digest(self.workspace.key, action.label, str(action.needs))
        return [v / "approved" / name for v in (self.workspace.vault, self.workspace.vaults[0])]
