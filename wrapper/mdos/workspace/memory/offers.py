"""The workflows and skills from which a model chooses."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mdos.system.common import UsageError, Workspace
from mdos.system.common.phrases import one_line
from mdos.system.prompts import render
from mdos.workspace.config import Settings
from mdos.workspace.markdown import read_text, split_front_matter
from mdos.workspace.memory.ranking import fitting, ranked
from mdos.workspace.memory.records import OWN_RUNBOOKS, record_of
from mdos.workspace.playbooks import load_playbook, workflow_paths
from mdos.workspace.skills import list_skills

OFFER_CHARACTERS = 4000
# The Agent Skills format allows the first. The second applies when the offers do not all fit.
LONG_DESCRIPTION, SHORT_DESCRIPTION = 1024, 200


@dataclass(frozen=True)
class Offer:
    kind: str
    name: str
    description: str
    inputs: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        return self.cut(LONG_DESCRIPTION)

    def cut(self, limit: int) -> str:
        """Its line, with at most `limit` characters of its description."""
        inputs = f"({', '.join(self.inputs)})" if self.kind == "workflow" else ""
        return f"- {self.kind} {one_line(self.name)}{inputs}: {one_line(self.description, limit)}"


def workflow_offers(workspace: Workspace) -> list[Offer]:
    """All but mdos's own runbooks, and those that have no readable description or keep failing."""
    offers = []
    for path in workflow_paths(workspace):
        if path.stem.lower() in OWN_RUNBOOKS:
            continue
        if record_of(workspace, os.path.relpath(path, workspace.root)).out:
            continue
        with suppress(UsageError):
            offers.append(_workflow_offer(path))
    return offers


def _workflow_offer(path: Path) -> Offer:
    """A model's run starts with these, so a workflow is read in full only where it must be."""
    front = split_front_matter(read_text(path), str(path))
    values = {key.lower(): value for key, value in front.values.items()}
    description, inputs = values.get("description"), values.get("inputs", {})
    if description and isinstance(description, str) and isinstance(inputs, dict):
        return Offer("workflow", path.stem, description, tuple(inputs))
    workflow = load_playbook(path)
    description = workflow.description or workflow.title or workflow.brief
    return Offer("workflow", path.stem, description, tuple(one.name for one in workflow.inputs))


def _skill_offers(workspace: Workspace, settings: Settings) -> list[Offer]:
    return [
        Offer("skill", skill.name, skill.description)
        for skill in list_skills(workspace, settings)
        if not (skill.manual or skill.is_shadowed or record_of(workspace, skill.path).out)
    ]


def offers_text(workspace: Workspace, settings: Settings, task: str) -> str:
    """A line for each, or if those are too long, for the ones that best match the task.

    A workflow may hold a sign-off, so skills never crowd one out.
    """
    workflows, skills = workflow_offers(workspace), _skill_offers(workspace, settings)
    whole = "\n".join(offer.line for offer in workflows + skills)
    if len(whole) <= OFFER_CHARACTERS:
        return whole
    lines = _best(workflows, task, OFFER_CHARACTERS)
    room = max(OFFER_CHARACTERS - len("\n".join(lines)), OFFER_CHARACTERS // 4)
    lines += _best(skills, task, room)
    if left := len(workflows) + len(skills) - len(lines):
        places = {"workflows": workspace.workflows, "skills": workspace.skills_index}
        lines.append(render("memory/more-offers", count=left, **places))
    return "\n".join(lines)


def _best(offers: list[Offer], task: str, room: int) -> list[str]:
    lines = [offer.cut(SHORT_DESCRIPTION) for offer in offers]
    order = ranked([f"{offer.name} {offer.description}" for offer in offers], task)
    return [lines[place] for place in fitting(lines, order, room)]
