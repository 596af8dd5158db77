"""The day's log: memory/YYYY-MM-DD.md, by local date, append-only."""

import re
from datetime import datetime
from pathlib import Path

from mdos.memory.notes import append, one_line, read_notes, without_comments
from mdos.record.paths import Workspace

_DAY = re.compile(r"\d{4}-\d\d-\d\d.*\.md")


def log_line(workspace: Workspace, run: str, text: str) -> None:
    """Append `- HH:MM RUN text` to today's log."""
    now = datetime.now()
    line = f"- {now:%H:%M} {one_line(f'{run} {text}')}\n"
    append(
        workspace.days / f"{now:%Y-%m-%d}.md",
        lambda logged: line if logged else f"# {now:%Y-%m-%d}\n\n{line}",
    )


def day_files(workspace: Workspace) -> list[Path]:
    """The logs, oldest first. Other agents add a topic to the date, and those count too."""
    return sorted(path for path in workspace.days.glob("*.md") if _DAY.fullmatch(path.name))


def day_lines(path: Path) -> list[str]:
    """A log's lines, without their bullets, headings or comments."""
    lines = without_comments(read_notes(path)).split("\n")
    bare = (line.lstrip("-*+• \t").strip() for line in lines if not line.startswith("#"))
    return [line for line in bare if line]
