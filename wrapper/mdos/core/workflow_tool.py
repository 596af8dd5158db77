"""A workflow that is named in `tools`, as a tool for the model."""

from dataclasses import replace

from mdos.core.aside import follow
from mdos.core.journal import Action, Aside, Outcome, Playbook
from mdos.core.run import Run
from mdos.guards import Ruling
from mdos.system.common import UsageError
from mdos.system.models import ToolSpec
from mdos.system.prompts import as_data
from mdos.system.sandbox import Finished, Grants
from mdos.system.tools import Refused, arguments
from mdos.workspace.playbooks import resolve_inputs


class WorkflowTool:
    """The gate rules on each of its blocks. What they change is the model's work."""

    def __init__(self, run: Run, name: str, workflow: Playbook) -> None:
        self._run, self._workflow = run, workflow
        properties = {}
        for one in workflow.inputs:
            default = f" (default: {one.default})" if one.default else ""
            about = f"{one.description}{default}".strip()
            properties[one.name] = {"type": "string", "description": about or one.name}
        schema = arguments(properties)
        if properties:
            schema["required"] = [one.name for one in workflow.inputs if one.default is None]
        self.spec = ToolSpec(name, workflow.description or workflow.title, schema)

    def rule(self, action: Action) -> Ruling:
        return Ruling()

    def run(self, action: Action, grants: Grants) -> Finished:
        raise NotImplementedError("the gate calls `perform`")

    def perform(self, action: Action) -> Outcome:
        known = self.spec.parameters["properties"]
        given = {name: value for name, value in action.arguments.items() if name in known}
        try:
            aside = Aside(resolve_inputs(self._workflow, given), chosen=tuple(given))
        except UsageError as error:
            raise Refused(error.problem) from error
        outcome = follow(self._run, self._workflow, replace(action, aside=aside))
        if outcome.ok:
            return outcome
        return replace(outcome, blocked=as_data("failure", outcome.blocked))
