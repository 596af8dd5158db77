"""The tools that `mdos mcp` serves, each as an mdos command line. None of them gives consent."""

import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mdos.api import UsageError, Workspace, models, playbooks, render, tools

_VALUE = {"type": ["string", "number", "boolean"]}
_INPUTS = {"type": "object", "additionalProperties": _VALUE}
_RUN = {"type": "string", "pattern": r"^\w[\w-]*$", "description": "A run's id."}
_HOST = {"type": "boolean", "description": render("mcp/host")}
_FLAGS = {"steps": "step", "checks": "check", "files": "file", "lessons": "lesson"}


@dataclass(frozen=True)
class Served:
    spec: models.ToolSpec
    workflow: str = ""
    verb: str = ""  # the command, if the tool is one

    def command(self, given: Mapping[str, Any], model_flags: list[str]) -> tuple[list[str], str]:
        """The arguments for mdos, and its input. What a client wrote is never read as a flag."""
        if self.workflow:
            given = {"task": self.workflow, "inputs": given}
        inputs = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in given.get("inputs", {}).items()
        }
        if "task" in given:
            flags = ["--model=host"] if given.get("host") else model_flags
            task = {"text": given["task"], "checks": given.get("checks", []), "inputs": inputs}
            task |= {"follows": given.get("run")} if self.verb == "continue" else {}
            return ["mcp", "--client-task", *flags], json.dumps(task)
        words = ["diff", "--brief"] if self.verb == "diff" else [self.verb]
        words += [f"--input={name}={value}" for name, value in inputs.items()]
        for name, value in given.items():
            if name not in ("run", "inputs"):
                values = value if isinstance(value, list) else [value]
                words += [f"--{_FLAGS.get(name, name)}={item}" for item in values]
        return [*words, given["run"]] if "run" in given else words, ""


def _spec(name: str, about: str, required: Mapping[str, Any], optional: Any) -> models.ToolSpec:
    schema = tools.arguments(required) | {"properties": {**required, **optional}}
    return models.ToolSpec(name, about, schema | {"additionalProperties": False})


def _command(name: str, required: Mapping[str, Any], **optional: Any) -> Served:
    return Served(_spec(name, render(f"mcp/{name}"), required, optional), verb=name)


def served(workspace: Workspace) -> dict[str, Served]:
    """The commands, then the workflows as they now stand. `lint` explains one that is missing."""
    commands = (
        _command("run", {"task": tools.TEXT}, inputs=_INPUTS, checks=tools.TEXTS, host=_HOST),
        _command("continue", {"task": tools.TEXT}, run=_RUN, checks=tools.TEXTS, host=_HOST),
        _command("status", {}, run=_RUN),
        _command("diff", {}, run=_RUN),
        _command(
            "resume",
            {},
            run=_RUN,
            answer=tools.TEXT,
            summary=tools.TEXT,
            files=tools.TEXTS,
            lessons=tools.TEXTS,
        ),
        _command(
            "plan",
            {},
            run=_RUN,
            steps=tools.TEXTS,
            checks=tools.TEXTS,
            workflow=tools.TEXT,
            inputs=_INPUTS,
        ),
        _command("verify", {}, run=_RUN),
    )
    offered = {tool.spec.name: tool for tool in commands}
    for path in playbooks.workflow_paths(workspace):
        if path.stem.lower() in playbooks.NOT_RUNBOOKS:
            continue
        name = _free(re.sub(r"(?a)[^\w-]", "_", path.stem)[:50], offered)
        with suppress(UsageError):
            workflow = playbooks.find_workflow(workspace, path.stem)
            inputs = {
                i.name: _VALUE
                | {"description": i.description}
                | ({} if i.default is None else {"default": i.default})
                for i in workflow.inputs
            }
            required = {key: schema for key, schema in inputs.items() if "default" not in schema}
            about = workflow.description or workflow.title
            offered[name] = Served(_spec(name, about, required, inputs), str(path))
    return offered


def _free(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
