"""What a run is told at intake: the memory, workflows and skills that bear on its task."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from mdos.memory.daily import day_files, day_lines
from mdos.memory.entries import read_memory
from mdos.memory.index import Index, Item, Shelf, stamps, with_index
from mdos.memory.notes import one_line
from mdos.memory.ranking import best, distinctive, words_of
from mdos.memory.skills import sync_skills
from mdos.playbooks.parse import load_playbook
from mdos.playbooks.settings import Settings
from mdos.prompts import render
from mdos.record.errors import UsageError
from mdos.record.paths import Workspace

NOT_OFFERED = ("verify", "budget", "improve", "compact-memory", "readme")
CONSTRAINT_CHARS = 8000
DESCRIPTION_CHARS = 200
LOG_LINE_CHARS = 140
RECENT_DAYS = 14
RECENT_LINES = 300
MOST_ENTRIES = 12
MOST_PREFERENCES = 5
MOST_OFFERS = 3
RANKED_LINES = 2
TAIL_LINES = 3

_DECISION = re.compile(r"\b(?:decision|decided)\b", re.IGNORECASE)
_TIME_AND_RUN = re.compile(r"^\d\d:\d\d \S*\d\S* ")


@dataclass(frozen=True)
class Offer:
    """A workflow or skill that may fit the task. `path` is relative to the workspace."""

    name: str
    description: str
    path: str
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Briefing:
    """`memory` is a Markdown list, and is data: it must reach a model marked as such."""

    memory: str = ""
    workflows: tuple[Offer, ...] = ()
    skills: tuple[Offer, ...] = ()


def recall(
    workspace: Workspace, settings: Settings, task_text: str, *, budget_chars: int
) -> Briefing:
    """Brief a run. Constraints are charged at most half of the budget, and may exceed that."""
    words = words_of(task_text)

    def brief(index: Index) -> Briefing:
        memory = stamps([workspace.memory])
        index.sync("memory", memory, lambda _: distinctive(list(_memory_items(workspace))))
        _sync_logs(index, workspace)
        workflows = stamps(workspace.workflows.glob("*.md"))
        index.sync("workflow", workflows, lambda path: _workflow_items(workspace, Path(path)))
        sync_skills(index, workspace, settings)
        return Briefing(
            _memory(index, workspace, words, budget_chars),
            _offers(index, "workflow", words),
            _offers(index, "skill", words),
        )

    return with_index(workspace, brief)


def _memory_items(workspace: Workspace) -> Iterator[Item]:
    memory = read_memory(workspace)
    for entry in memory.entries:
        kind = "Decision" if entry.source == "decision" and entry.type == "Fact" else entry.type
        observed = " (observed)" if entry.source == "observation" else ""
        notes = f" Notes: {_clipped(entry.notes, DESCRIPTION_CHARS)}" if entry.notes else ""
        line = one_line(f"{kind}{observed}: {entry.statement}{notes}")
        yield Item(line, f"{entry.statement} {entry.notes}", tag=entry.type)
    yield from (Item(passage, passage) for passage in map(one_line, memory.prose))
    yield from (Item(one_line(rule), "", tag="rule") for rule in memory.rules)


def _sync_logs(index: Index, workspace: Workspace) -> None:
    """Decisions stay searchable for good; other lines, only while they are recent."""
    today = date.today().isoformat()
    since = (date.today() - timedelta(days=RECENT_DAYS)).isoformat()

    def age(path: str) -> str:
        name = os.path.basename(path)
        return "today" if name == f"{today}.md" else "recent" if name >= since else "old"

    def items(path: str) -> Iterator[Item]:
        with suppress(UsageError):
            lines, day, its_age = day_lines(Path(path)), Path(path).name[:10], age(path)
            for from_end, line in zip(range(len(lines), 0, -1), lines, strict=True):
                text = _TIME_AND_RUN.sub("", one_line(line))
                if _DECISION.search(text) or (its_age != "old" and from_end <= RECENT_LINES):
                    tail = its_age == "today" and from_end <= TAIL_LINES
                    shown = f"Log {day}: {_clipped(text, LOG_LINE_CHARS)}"
                    yield Item(shown, text, tag="tail" if tail else "")

    files = stamps(day_files(workspace))
    index.sync("log", {path: f"{stamp}:{age(path)}" for path, stamp in files.items()}, items)


def _workflow_items(workspace: Workspace, path: Path) -> Iterator[Item]:
    if path.stem.lower() in NOT_OFFERED or path.name.startswith("."):
        return
    try:
        workflow = load_playbook(path)
    except UsageError:
        return
    description = one_line(workflow.description or workflow.title or workflow.brief)
    value = {
        "name": path.stem,
        "description": description,
        "path": os.path.relpath(path, workspace.root),
        "inputs": [held.name for held in workflow.inputs],
    }
    yield Item(value, one_line(f"{description} {workflow.title}"), one_line(path.stem))


def _memory(index: Index, workspace: Workspace, words: list[str], budget: int) -> str:
    ranked = best(index, "memory", words, MOST_ENTRIES, strict=False)
    preferences = index.tagged("memory", "Preference")[::-1][:MOST_PREFERENCES]
    logged = list(dict.fromkeys(best(index, "log", words, MOST_ENTRIES, strict=False)))
    history = [*logged[:RANKED_LINES], *index.tagged("log", "tail")]
    chosen = _constraints(index, workspace, ranked)
    room = budget - min(sum(map(_cost, chosen)), budget // 2)
    # A long run of weaker entries must not crowd out the preferences and the log.
    for line in [*ranked[:5], *preferences, *history, *ranked[5:]]:
        if line not in chosen and _cost(line) <= room:
            chosen.append(line)
            room -= _cost(line)
    return "\n".join(f"- {line}" for line in chosen)


def _constraints(index: Index, workspace: Workspace, ranked: list[str]) -> list[str]:
    """All that fit their own limit: the relevant, the declared, then the rest, newest first."""
    every = dict.fromkeys(index.tagged("memory", "rule") + index.tagged("memory", "Constraint"))
    chosen, room = [], CONSTRAINT_CHARS
    for line in dict.fromkeys([*(line for line in ranked if line in every), *reversed(every)]):
        if _cost(line) <= room:
            chosen.append(line)
            room -= _cost(line)
    if left := len(every) - len(chosen):
        chosen.append(render("memory/more-constraints", count=left, path=workspace.memory))
    return chosen


def _cost(line: str) -> int:
    return len(f"- {line}\n")


def _offers(index: Index, shelf: Shelf, words: list[str]) -> tuple[Offer, ...]:
    return tuple(
        Offer(
            value["name"],
            _clipped(value["description"], DESCRIPTION_CHARS),
            value["path"],
            tuple(value.get("inputs", ())),
        )
        for value in best(index, shelf, words, MOST_OFFERS, strict=True)
    )


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"
