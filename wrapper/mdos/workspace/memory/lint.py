"""What is wrong with skills. They load leniently, so only one that cannot be read is an error."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mdos.system.common import UsageError, Workspace
from mdos.workspace.config import Settings, load_settings
from mdos.workspace.playbooks.lint import Finding
from mdos.workspace.skills import load_skill, skill_files, with_project

DESCRIPTION_CHARS = 1024


def lint_skills(workspace: Workspace, project: Path) -> list[Finding]:
    try:
        settings = load_settings(workspace)
    except UsageError:
        settings = Settings()  # linting TOOLS.md reports that
    own = sorted(skill_files(workspace, settings))
    names: Counter[str] = Counter()
    findings = [finding for file in own for finding in _lint(Path(file), names)]
    # A project often has one skill in both its folders, which is no fault.
    for file in sorted({*skill_files(workspace, with_project(settings, project))} - {*own}):
        findings += _lint(Path(file), Counter())
    return findings


def _lint(path: Path, names: Counter[str]) -> Iterator[Finding]:
    try:
        front = load_skill(path)
    except UsageError as error:
        yield Finding(str(path), error.line, "error", error.problem, error.fix)
        return

    def warning(key: str, message: str, fix: str) -> Finding:
        return Finding(str(path), front.lines.get(key, 0), "warning", message, fix)

    for problem in front.problems:
        yield Finding(str(path), problem.line, "warning", problem.problem, problem.fix)
    name, description = front.values.get("name"), front.values.get("description")
    if not description:
        fix = "add `description:` to its front matter, saying what it does and when to use it"
        yield warning("description", "no description, so its first paragraph stands in", fix)
    elif not isinstance(description, str):
        yield warning("description", "the description is not plain text", "put it in quotes")
    elif len(description) > DESCRIPTION_CHARS:
        message = f"the description is over {DESCRIPTION_CHARS:,} characters"
        yield warning("description", message, "move the detail into the body")
    if not front.body.strip():
        yield warning("", "the skill has no instructions", "write them after the front matter")
    name = (name if name and isinstance(name, str) else path.parent.name).casefold()
    names[name] += 1
    if names[name] > 1:
        fix = "rename one, or name them by their paths"
        yield warning("name", f"another skill is called {name!r} too", fix)
