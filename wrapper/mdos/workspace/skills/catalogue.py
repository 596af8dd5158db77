"""Agent Skills folders, loaded leniently. A skill is identified by its path."""

import json
import os
import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mdos.system.common import UsageError, Workspace, within, write_atomic
from mdos.system.prompts import render
from mdos.workspace.config import Settings
from mdos.workspace.markdown import Document, FrontMatter, one_line, read_text, split_front_matter

PROJECT_FOLDERS = (".agents/skills", ".claude/skills")
MOST_DEPTH = 6
MOST_RECIPES = 6
_PASSED_OVER = {".git", ".venv", "node_modules", "__pycache__"}


@dataclass(frozen=True)
class Skill:
    """`path` is its SKILL.md, relative to the workspace. `recipes` are its section headings.

    A `manual` skill asks not to be offered to a model. One `is_shadowed` if an earlier folder of
    skills has its name.
    """

    name: str
    description: str
    path: str
    recipes: list[str]
    manual: bool = False
    is_shadowed: bool = False

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


def with_project(settings: Settings, project: Path) -> Settings:
    """The settings, with the folders in which Codex and Claude Code find the project's skills."""
    folders = (str(project / folder) for folder in PROJECT_FOLDERS)
    return replace(settings, skill_dirs=(*settings.skill_dirs, *folders))


def list_skills(workspace: Workspace, settings: Settings) -> list[Skill]:
    """Every readable skill, by path. It brings SKILLS_INDEX.md and the cache up to date."""
    roots, cached = _roots(workspace, settings), _read_cache(workspace)
    files = sorted(_walk(workspace, roots)[0])
    found: dict[str, Skill] = {}
    earlier: set[str] = set()
    for root in roots:
        for file in (file for file in files if within(file, root)):
            with suppress(OSError, UsageError):
                stamp = _stamp(file)
                if stamp not in found:
                    skill = cached.get(stamp) or _read(workspace, Path(file))
                    found[stamp] = replace(skill, is_shadowed=skill.name.casefold() in earlier)
        earlier = {skill.name.casefold() for skill in found.values()}
    skills = sorted(found.values(), key=lambda skill: skill.path)
    with suppress(OSError):
        _publish(workspace.skills_index, skills)
        if found != cached:
            write_atomic(_cache(workspace), json.dumps(found, default=vars))
    return skills


def skill_text(
    workspace: Workspace, settings: Settings, name_or_path: str, project: Path | None = None
) -> str:
    """A skill's instructions, for the system prompt.

    Its folder is named from the `project`, so that trials in different copies share a prompt cache.
    """
    skill = _choose(workspace, list_skills(workspace, settings), name_or_path)
    path = workspace.root / skill.path
    folder = os.path.normpath(path.parent)
    instructions = load_skill(path).body.strip().replace("{baseDir}", folder)
    folder = folder.removeprefix(f"{project}/") if project else folder
    return render("memory/skill", name=skill.name, folder=folder, instructions=instructions)


def known_paths(workspace: Workspace, names: Sequence[str]) -> list[str]:
    """The paths of the named skills, among those that were last listed."""
    skills = list(_read_cache(workspace).values())
    paths = []
    for name in names:
        with suppress(UsageError):
            paths.append(_choose(workspace, skills, name).path)
    return list(dict.fromkeys(paths))


def skill_files(workspace: Workspace, settings: Settings) -> list[str]:
    return _walk(workspace, _roots(workspace, settings))[0]


def skill_folders(workspace: Workspace, settings: Settings) -> list[Path]:
    """Every place that skills come from, existing or not, and what links there lead to.

    A linked SKILL.md contributes its target, which is a file.
    """
    roots = _roots(workspace, settings)
    targets = [*(root.resolve() for root in roots), *map(Path, _walk(workspace, roots)[1])]
    return list(dict.fromkeys(roots + targets))


def _cache(workspace: Workspace) -> Path:
    return workspace.state / "skills.json"


def _read_cache(workspace: Workspace) -> dict[str, Skill]:
    """The skills as they were last listed, by their files' stamps."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        stored: dict[str, Any] = json.loads(_cache(workspace).read_bytes())
        return {stamp: Skill(**fields) for stamp, fields in stored.items()}
    return {}


def _stamp(file: str) -> str:
    stat = os.stat(file)
    return f"{file}:{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _roots(workspace: Workspace, settings: Settings) -> list[Path]:
    own = sorted(name for name in os.listdir(workspace.root) if name.lower() == "skills")
    folders = [*(own or ["SKILLS"]), *map(os.path.expanduser, settings.skill_dirs)]
    return [Path(os.path.normpath(workspace.root / folder)) for folder in folders]


def _walk(workspace: Workspace, roots: list[Path]) -> tuple[list[str], list[str]]:
    """The SKILL.md files, and the targets of the links that were followed.

    Links come last, so a folder is known by its own path when it has one here. Nothing in
    SCRATCH/ becomes a skill, nor does a link to a folder above it bring in the whole project.
    """
    untrusted = os.path.realpath(workspace.scratch) + os.sep
    queue = deque((str(root), os.path.realpath(root), 0) for root in roots)
    files, targets, seen = [], [], set()
    while queue:
        folder, real, depth = queue.popleft()
        if real in seen or depth > MOST_DEPTH or (real + os.sep).startswith(untrusted):
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                is_skill = entry.name.lower() == "skill.md"
                if entry.name in _PASSED_OVER:
                    continue
                if not entry.is_symlink():
                    if entry.is_dir():
                        queue.appendleft((entry.path, f"{real}/{entry.name}", depth + 1))
                    elif is_skill and entry.is_file():
                        files.append(entry.path)
                    continue
                target = os.path.realpath(entry.path)
                if (target + os.sep).startswith(untrusted) or Path(real).is_relative_to(target):
                    continue
                if os.path.isdir(target):
                    queue.append((entry.path, target, depth + 1))
                    targets.append(target)
                elif is_skill and os.path.isfile(target):
                    files.append(entry.path)
                    targets.append(target)
    return files, targets


def load_skill(path: Path) -> FrontMatter:
    return split_front_matter(read_text(path), path, lenient=True)


def _read(workspace: Workspace, path: Path) -> Skill:
    front = load_skill(path)
    document = Document(front.body, lenient=True)
    prose = "\n".join(document.prose.get(line, "") for line in range(len(document.rows)))
    paragraphs = re.split(r"\n\s*\n", re.sub(r"(?m)^#+ .*|^.+\n(?:=+|-{3,}) *$", "", prose))
    first = next((paragraph for paragraph in paragraphs if paragraph.strip()), "")
    return Skill(
        name=_words(front.values.get("name")) or one_line(path.parent.name),
        description=_words(front.values.get("description")) or one_line(first),
        path=os.path.relpath(path, workspace.root),
        recipes=[one_line(h) for h in re.findall(r"(?m)^#{2,3} +(.+)", prose)[:MOST_RECIPES]],
        manual=_words(front.values.get("disable-model-invocation")).lower() in ("true", "yes"),
    )


def _words(value: object) -> str:
    """Front matter as text, where YAML took an author's brackets for a list."""
    if isinstance(value, list):
        value = ", ".join(part for part in value if isinstance(part, str))
    return one_line(value) if isinstance(value, str) else ""


def _publish(path: Path, skills: list[Skill]) -> None:
    if not skills and not path.exists():
        return
    items = [
        f"- **{skill.name}** (`{skill.path}`)\n  - When to use: {skill.description}"
        + (f"\n  - Key recipes: {'; '.join(skill.recipes)}" if skill.recipes else "")
        for skill in skills
    ]
    text = render("memory/skills-index", skills="\n".join(items)).rstrip() + "\n"
    data = text.encode(errors="backslashreplace")
    if not path.exists() or path.read_bytes() != data:
        write_atomic(path, data)


def _choose(workspace: Workspace, skills: list[Skill], wanted: str) -> Skill:
    name = wanted.strip().casefold()
    path = os.path.relpath(workspace.root / os.path.expanduser(wanted.strip()), workspace.root)
    for found in (
        [skill for skill in skills if path in (skill.path, skill.folder)],
        [skill for skill in skills if skill.name.casefold() == name and not skill.is_shadowed],
        [skill for skill in skills if os.path.basename(skill.folder).casefold() == name],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(
                f"{len(found)} skills are called {wanted!r}",
                fix=f"name one by its path: {', '.join(skill.path for skill in found[:10])}",
            )
    from difflib import get_close_matches

    names = sorted({skill.name for skill in skills})
    near = get_close_matches(name, names) or (names if len(names) <= 10 else [])
    advice = "see SKILLS_INDEX.md for the names" if names else "add SKILLS/NAME/SKILL.md"
    raise UsageError(
        f"there is no skill {wanted!r}", fix=f"use one of: {', '.join(near)}" if near else advice
    )
