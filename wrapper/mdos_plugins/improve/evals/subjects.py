"""The playbook that is on trial, and where its cases are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mdos.api import UsageError, Workspace, config, digest, markdown, playbooks, skills

Kind = Literal["skill", "workflow", "soul", "guide"]

GUIDES = ("AGENTS.md", "CLAUDE.md")
IN_PROJECT = "../"
"""Begins the place of a file that lies in a copy's project, and not in its workspace."""


@dataclass(frozen=True)
class Subject:
    """`text` is the incumbent. `place` is where it lies in a copy, from the copy's workspace.

    `name` is its path from the workspace, or for a guide, from the project.
    """

    kind: Kind
    name: str
    path: Path
    text: str
    place: str = ""
    own_cases: Path = Path()

    def cases_path(self, given: str | None, project: Path) -> Path:
        """The `--cases` file, else its own. It may not exist yet."""
        return project / os.path.expanduser(given) if given else self.own_cases


def project_cases(workspace: Workspace) -> Path:
    """The cases of what instructs every run: SOUL.md, AGENTS.md and CLAUDE.md."""
    return workspace.root / "EXAMPLES.md"


def find_subject(
    workspace: Workspace, project: Path, settings: config.Settings, wanted: str
) -> Subject:
    """SOUL.md, a guide, a workflow or a skill, by name or by path. Raises UsageError."""
    known: list[tuple[Kind, Path, set[str]]] = [("soul", workspace.soul, {"soul"})]
    known += [("guide", project / name, {name}) for name in GUIDES]
    known += [("workflow", path, {path.stem}) for path in playbooks.workflow_paths(workspace)]
    for skill in skills.list_skills(workspace, settings):
        path = Path(os.path.normpath(workspace.root / skill.path))
        known.append(("skill", path, {skill.name, path.parent.name}))
    places = {(base / os.path.expanduser(wanted)).resolve() for base in (workspace.root, Path())}
    named = [k for k in known if wanted.casefold() in map(str.casefold, k[2])]
    found = named or [
        (kind, path, names)
        for kind, path, names in known
        if path.resolve() in places or (kind == "skill" and path.parent.resolve() in places)
    ]
    if len(found) > 1:
        paths = ", ".join(os.path.relpath(path, workspace.root) for _, path, _ in found)
        raise UsageError(f"{len(found)} playbooks are called `{wanted}`", fix=f"name one: {paths}")
    if not found:
        fix = markdown.suggest(wanted, sorted({name for _, _, names in known for name in names}))
        raise UsageError(f"there is no skill or workflow `{wanted}`", fix=fix)
    kind, path, _ = found[0]
    if kind == "guide":
        path = linked_guide(path) or path
        name, place = path.name, IN_PROJECT + path.name
    else:
        name, place = os.path.relpath(path, workspace.root), place_of(workspace, path)
    if kind == "workflow" and path.stem.lower() in playbooks.NOT_RUNBOOKS:
        raise UsageError(f"{name} is a guard that trials run under", fix="name another playbook")
    text = markdown.read_text(path)
    return Subject(kind, name, path, text, place, _own_cases(workspace, kind, path))


def linked_guide(path: Path) -> Path | None:
    """The other guide, if this one is only a link to it."""
    others = (path.with_name(name) for name in GUIDES if name != path.name)
    return next((other for other in others if path.resolve() == other), None)


def place_of(workspace: Workspace, path: Path) -> str:
    """Where a playbook lies in a copy. A skill from elsewhere moves into SKILLS/."""
    for folder, name in ((workspace.skills, "SKILLS"), (workspace.workflows, "WORKFLOWS")):
        if path.is_relative_to(folder):
            return f"{name}/{path.relative_to(folder)}"
    if path == workspace.soul:
        return path.name
    return f"SKILLS/{digest(str(path.parent))}/{path.parent.name}/{path.name}"


def _own_cases(workspace: Workspace, kind: Kind, path: Path) -> Path:
    if kind == "workflow":
        return workspace.workflows / "examples" / f"{path.stem}.md"
    if kind == "skill":
        found = (file for file in path.parent.iterdir() if file.name.lower() == "examples.md")
        return next(found, path.parent / "EXAMPLES.md")
    return project_cases(workspace)
