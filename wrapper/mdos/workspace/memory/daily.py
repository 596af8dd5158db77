"""The day's log: memory/YYYY-MM-DD.md, by local date, append-only."""

import os
import re
from datetime import datetime
from pathlib import Path

from mdos.system.common import Workspace
from mdos.workspace.markdown import append, one_line, read_notes, without_comments

_WITHHELD = ", so no later run is given its lines"
_TIME_AND_RUN = re.compile(r"^\d\d:\d\d \S*\d\S* ")
_DAY = re.compile(r"\d{4}-\d\d-\d\d.*\.md")


def log_line(workspace: Workspace, run: str, text: str, *, once: bool = False) -> None:
    """Append `- HH:MM RUN text` to today's log. With `once`, not if the log has it already."""
    now, said = datetime.now(), one_line(f"{run} {text}")

    def addition(logged: str) -> str:
        if once and f" {said}\n" in logged:
            return ""
        return ("" if logged else f"# {now:%Y-%m-%d}\n\n") + f"- {now:%H:%M} {said}\n"

    append(workspace.days / f"{now:%Y-%m-%d}.md", addition)


def withhold_lines(workspace: Workspace, run: str, why: str) -> None:
    log_line(workspace, run, why + _WITHHELD, once=True)


def day_files(workspace: Workspace) -> list[Path]:
    """The logs, oldest first. Other agents add a topic to the date, and those count too."""
    return sorted(path for path in workspace.days.glob("*.md") if _DAY.fullmatch(path.name))


def topic_files(workspace: Workspace) -> list[Path]:
    """The other notes in memory/, which people and other agents keep by topic."""
    readable = (p for p in workspace.days.glob("*.md") if p.is_file() and os.access(p, os.R_OK))
    return sorted(path for path in readable if not _DAY.fullmatch(path.name))


def day_lines(path: Path) -> list[str]:
    """What a log's lines say, less its headings and comments, and the runs that are withheld."""
    lines = without_comments(read_notes(path)).split("\n")
    bare = [line.lstrip("-*+• \t").strip() for line in lines if not line.startswith("#")]
    withheld = {line[6:].partition(" ")[0] for line in bare if line.endswith(_WITHHELD)}
    given = [line for line in bare if line and line[6:].partition(" ")[0] not in withheld]
    return [_TIME_AND_RUN.sub("", one_line(line)) for line in given]
