"""What a run is given of MEMORY.md and of memory/. It is data, and must reach a model as such."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from mdos.system.common import UsageError, Workspace
from mdos.system.common.phrases import one_line
from mdos.system.prompts import render
from mdos.workspace.markdown import read_notes, without_comments
from mdos.workspace.memory.daily import day_files, day_lines, topic_files
from mdos.workspace.memory.entries import spliced
from mdos.workspace.memory.ranking import fitting, matching, ranked
from mdos.workspace.memory.reading import Entry, Passage, parse_memory

MEMORY_CHARACTERS = 8000
LOG_LINE_CHARACTERS = 140
RECENT_DAYS = 14
RECENT_LINES = 300
MOST_NOTES = 5
MOST_LOG_LINES = 3


@dataclass(frozen=True)
class Found:
    """A passage, a log line or an `entry`, as a model is shown it. `path` is its file."""

    text: str
    path: str
    entry: Entry | None = None


def briefing(workspace: Workspace, task: str, limit: int = MEMORY_CHARACTERS) -> str:
    return f"{remembered(workspace, task, limit)}\n{noted(workspace, task)}".strip()


def remembered(workspace: Workspace, task: str, limit: int) -> str:
    """MEMORY.md whole, or above `limit` characters, what of it bears most on the task."""
    text = read_notes(workspace.memory)
    memory = parse_memory(text)
    if not memory.passages:
        return ""
    lines = {rows: f"- {entry.line()}\n" for rows, entry in memory.plain().items()}
    whole = re.sub(r"\s*\n", "\n", without_comments(spliced(text, lines))).strip()
    if len(whole) <= limit:
        return whole
    chosen = _most_relevant(memory.passages, task, limit)
    if left := len(memory.passages) - len(chosen):
        chosen.append(render("memory/more", count=left, path=workspace.memory))
    return "\n".join(chosen)


def _most_relevant(passages: list[Passage], task: str, limit: int) -> list[str]:
    """Constraints hold for any task, so they come before what matches, and have their own room."""
    lines = [f"- {passage.text}" for passage in passages]
    kinds = [passage.entry.type if passage.entry else "" for passage in passages]
    order = ranked(lines, task)
    constraints = fitting(lines, (n for n in order if kinds[n] == "Constraint"), MEMORY_CHARACTERS)
    preferences = fitting(lines, (n for n in order if kinds[n] == "Preference"), limit // 4)
    standing = {*constraints, *preferences}
    room = max(limit - sum(len(lines[n]) + 1 for n in standing), limit // 2)
    others = fitting(lines, (n for n in order if n not in standing), room)
    return [lines[n] for n in sorted([*standing, *others])]


def noted(workspace: Workspace, task: str) -> str:
    """The notes in memory/ that match the task, and a few lines of the latest logs."""
    notes = [found.text for path in topic_files(workspace) for found in _notes(workspace, path)]
    lines = [notes[place] for place in matching(notes, task)[:MOST_NOTES]]
    since = str(date.today() - timedelta(days=RECENT_DAYS))
    recent = [path for path in day_files(workspace) if path.name >= since]
    log = [found.text for path in recent for found in _log(workspace, path)[-RECENT_LINES:]]
    places = sorted(ranked(log, task)[:MOST_LOG_LINES])
    lines += [one_line(log[place], LOG_LINE_CHARACTERS) for place in places]
    return "\n".join(f"- {line}" for line in dict.fromkeys(lines))


def search(workspace: Workspace, query: str, limit: int) -> list[Found]:
    """The best of MEMORY.md and the notes, and then the best of the logs."""
    notes = [
        n for path in [workspace.memory, *topic_files(workspace)] for n in _notes(workspace, path)
    ]
    logs = [line for path in day_files(workspace) for line in _log(workspace, path)]
    results = []
    for group in (notes, logs):
        results += [group[place] for place in matching([found.text for found in group], query)]
    return list(dict.fromkeys(results))[:limit]


def _notes(workspace: Workspace, path: Path) -> list[Found]:
    name = os.path.relpath(path, workspace.root)
    return [Found(p.text, name, p.entry) for p in parse_memory(read_notes(path)).passages]


def _log(workspace: Workspace, path: Path) -> list[Found]:
    name = os.path.relpath(path, workspace.root)
    with suppress(UsageError):
        return [Found(f"Log {path.name[:10]}: {line}", name) for line in day_lines(path)]
    return []
