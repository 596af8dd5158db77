"""STATE/TASK_STATE.json: a view of the latest run for other programs. It is never read back."""

from dataclasses import replace
from typing import Any

from mdos.cli.views import wording
from mdos.cli.views.costs import CAPS
from mdos.core.journal import Approval, State, stores

OUTPUT_KEPT = 2000


def task_state(state: State) -> dict[str, Any]:
    """The result's JSON, with where the run stands."""
    playbook = state.playbook
    decisions = [(d.approval, "approved" if d.allowed else "denied") for d in state.decisions]
    decisions += [(state.request, "pending")] if state.request else []
    return replace(state.result(), rows=[]).to_json() | {
        "objective": wording.objective(state),
        "task": state.started.task.path or None,
        "project": state.started.project,
        "kind": state.started.kind,
        "risk": state.started.risk,
        "phase": _phase(state),
        "step": min(state.cursor + 1, len(state.steps)),
        "steps": [
            {
                "title": step.title,
                "status": state.step_status(index),
                "scripted": step.scripted and index not in state.progress.model_steps,
                "needs_approval": any(b.needs or b.kind == "confirm" for b in step.blocks),
                "after": index >= len(playbook.steps),
                "retries": state.progress.tries[index],
            }
            for index, step in enumerate(state.steps)
        ],
        "criteria": list(playbook.criteria),
        "outputs": list(playbook.outputs),
        "skills": list(playbook.skills),
        "stop_when": stores.STOP_WHEN.get(state) or None,
        "last_observation": _observation(state),
        "retries": state.progress.tries.total(),
        "approvals": [_approval(approval, decision) for approval, decision in decisions],
        "budget": {
            "spent_usd": round(state.spending.spent_usd, 8),
            "tokens": dict(vars(state.spending.usage)),
            "actions": state.spending.actions,
            "seconds": round(state.spending.seconds, 3),
            "caps": CAPS.get(state),
        },
        "model": state.opened.model or None,
        "worker": state.opened.worker or None,
        "attempt": len(state.restarts) + 1,
        "sandbox": state.opened.sandbox or None,
        "undone": state.footprint.undone is not None,
        "started_at": state.started.at,
        "updated_at": state.updated,
    }


def _phase(state: State) -> str:
    if state.ended:
        return "persist"
    if not state.planned_by:
        return "plan" if state.footprint.snapshot else "intake"
    judging = state.cursor >= len(state.playbook.steps) and state.verdict is None
    return "observe" if judging or state.this_try.claimed else "execute"


def _observation(state: State) -> dict[str, Any] | None:
    if state.footprint.last_action is None:
        return None
    action, outcome = state.footprint.last_action
    return {
        "actor": action.actor,
        "tool": action.tool,
        "action": action.label,
        "exit": outcome.exit,
        "output": outcome.output[-OUTPUT_KEPT:],
        "log": outcome.log or None,
        "changed": [change.path for change in outcome.changes],
        "rolled_back": list(outcome.rolled_back),
    }


def _approval(approval: Approval, decision: str) -> dict[str, Any]:
    return {
        "decision": decision,
        "kind": approval.kind,
        "subject": approval.subject,
        "reason": approval.reason,
        "files": list(approval.files),
    }
