"""A model that may only look, and whose closing words are what is wanted of it."""

from dataclasses import replace
from typing import Any

from mdos.core.agents.brief import Brief
from mdos.core.agents.model import ModelAgent, system_message
from mdos.core.agents.orientation import orientation
from mdos.core.journal import Action, Outcome, stores
from mdos.core.journal import events as ev
from mdos.core.loop import let_agent_work
from mdos.core.run import Run
from mdos.system.tools import Refused


def consult(run: Run, text: str, refusal: str) -> str:
    """Say `text` to the model of an unsaved run. It is told `refusal` if it would do more."""
    state = run.state
    if state.conversation.messages:
        run.emit(ev.Retried(0, ""), run.said(text), ev.HandedOver())
    else:
        tools = ["read", "shell"] if run.sandbox.confines else ["read"]
        run.emit(ev.Planned(stores.TOOLS.put(state.playbook, tools), "default"))
        state.progress.plan_fixed = True  # so that no small model is steered to the `plan` tool
        run.gate.recover()
        opening = f"{orientation(run)}\n\n{text}".strip()
        run.emit(system_message(run, Brief(run, "work")), run.said(opening), ev.HandedOver())
    while not state.this_try.claimed:
        let_agent_work(run, _Onlooker(run.team.model, refusal))
    return state.progress.claims[-1].summary


class _Onlooker(ModelAgent):
    def __init__(self, name: str, refusal: str) -> None:
        super().__init__(name)
        self._refusal = refusal

    def perform(self, run: Run, action: Action) -> Outcome:
        """Whatever would ask, or reach beyond the sandbox, is refused."""
        action = replace(action, read_only=True)
        ruling, approval = run.gate.preview(action)
        if approval or ruling.unfenced or ruling.grants.network or ruling.grants.write:
            raise Refused(self._refusal)
        return run.gate.perform(action)

    def steer(self, run: Run, tool: str, given: dict[str, Any]) -> tuple[str, list[ev.Event]]:
        raise Refused(self._refusal)
