"""Skills: finding them, and giving one's text to a model."""

from mdos.workspace.skills.catalogue import (
    known_paths,
    list_skills,
    load_skill,
    skill_files,
    skill_folders,
    skill_text,
    with_project,
)
from mdos.workspace.skills.system_text import instructions

__all__ = [
    "instructions",
    "known_paths",
    "list_skills",
    "load_skill",
    "skill_files",
    "skill_folders",
    "skill_text",
    "with_project",
]
