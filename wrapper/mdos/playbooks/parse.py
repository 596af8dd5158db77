"""A task or workflow's text to a `Playbook`."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdos.playbooks.blocks import read_blocks
from mdos.playbooks.done import read_done
from mdos.playbooks.frontmatter import FrontMatter, split_front_matter
from mdos.playbooks.outline import Node, outline, plain, words_of
from mdos.playbooks.scan import Source, scan, tidy
from mdos.playbooks.schema import Warn, ignore, load_schema, typed
from mdos.playbooks.sections import AFTER, DONE, DONE_LABEL, STEPS, Section, find_sections, is_label
from mdos.playbooks.steps import read_steps
from mdos.playbooks.text import normalise, read_text
from mdos.record.errors import UsageError
from mdos.record.playbook import Block, Check, Input, Playbook, Step

MAX_CHARACTERS = 256 * 1024
MAX_LINES = 10_000

_CAPS = ("per_run_usd", "daily_usd", "max_actions", "max_minutes", "max_output_tokens", "prices")
_EXTRA = ("every", "project", "tools", "learned")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)? ?")
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_LIKE_DONE = ("acceptance criteria", "definition of done", "success criteria", "done if", "checks")


def load_playbook(path: Path) -> Playbook:
    return parse_playbook(read_text(path), path=os.path.abspath(path), name=path.stem)


def parse_playbook(
    text: str,
    *,
    path: str = "",
    name: str = "",
    warn: Warn = ignore,
    on_check: Callable[[int, Check], None] | None = None,
) -> Playbook:
    """Parse or raise UsageError. `warn` and `on_check`, which gets a check's line, are for lint."""
    text, where = normalise(text), path or name
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise UsageError(
            f"a playbook's limit is {MAX_CHARACTERS // 1024} KB and {MAX_LINES} lines",
            path=where,
            fix="move long material to a file of its own, and refer to it by name",
        )
    # A malformed cap falls back to its default, so it must not stop budget.md from loading.
    budget = name.lower() == "budget"
    front = split_front_matter(text, where, lenient=budget)
    for problem in front.problems:
        warn(problem)
    values = typed(front, "playbook", where, warn, _CAPS if budget else ())
    body, checks = _read_body(scan(front.body, where, front.body_line), warn)
    for line, check in checks:
        if on_check:
            on_check(line, check)
    description = " ".join(values.get("description", "").split())
    return replace(
        body,
        name=name,
        text=text,
        path=path,
        title=body.title or description or plain(body.brief.partition("\n")[0]) or name,
        description=description,
        inputs=tuple(_input(*pair) for pair in values.get("inputs", {}).items()),
        workflow=values.get("workflow", "").strip(),
        skills=tuple(values.get("skills", ())),
        outputs=tuple(values.get("outputs", ())),
        may_change=tuple(values.get("may_change", ())),
        protect=tuple(values.get("protect", ())),
        repair=values.get("repair", False),
        timeout=_seconds(values["timeout"], where, front) if "timeout" in values else None,
        extra={key: values[key] for key in (*_EXTRA, *_CAPS) if key in values},
    )


def _read_body(source: Source, warn: Warn) -> tuple[Playbook, list[tuple[int, Check]]]:
    blocks = read_blocks(source)
    nodes = outline(source, is_label)
    _refuse_late_front_matter(source, nodes)
    sections = find_sections(source, nodes, blocks)
    steps: dict[str, list[Step]] = {STEPS: [], AFTER: []}
    checks: list[tuple[int, Check]] = []
    criteria: list[str] = []
    brief = list(source.rows)
    last_steps = max((i for i, s in enumerate(sections) if s.name == STEPS), default=-1)
    for index, section in enumerate(sections):
        prose: list[Node] = []
        if not section.name:
            checks += _stray_checks(source, section, blocks, index < last_steps, warn)
            for node in section.nodes:
                if node.row in blocks:
                    brief[node.row : node.end] = [""] * (node.end - node.row)
            continue
        if section.name == DONE:
            found, worded = read_done(source, section, blocks, warn)
            checks, criteria, empty = checks + found, criteria + worded, not (found or worded)
        else:
            listed, prose = read_steps(source, section, blocks)
            steps[section.name] += listed
            empty = not listed
        whole = [section.heading, *section.nodes] if section.heading else section.nodes
        kept = {row for node in prose for row in range(node.row, node.end)}
        for row in range(whole[0].row, whole[-1].end):
            brief[row] = brief[row] if row in kept else ""
        if section.heading and (label := DONE_LABEL.match(section.heading.text)):
            brief[section.heading.row] = label["lead"] or ""
        if empty:
            fix = "list its items under it, or remove it"
            warn(source.error(whole[0].row, f"`{section.name}` has no items", fix))
    headings = (n for s in sections[:2] if not s.name for n in s.nodes[:1] if n.kind == "heading")
    body = Playbook(
        name="",
        text="",
        title=next((plain(heading.text) for heading in headings), ""),
        brief=tidy(brief),
        steps=tuple(steps[STEPS]),
        checks=tuple(check for _, check in checks),
        criteria=tuple(criteria),
        after=tuple(steps[AFTER]),
    )
    return body, checks


def _stray_checks(
    source: Source, section: Section, blocks: dict[int, Block], steps_follow: bool, warn: Warn
) -> list[tuple[int, Check]]:
    """A check in prose counts as Done when, unless steps follow it. Other blocks are errors."""
    checks = []
    for node in section.nodes:
        if node.kind == "heading" and words_of(node.text) in _LIKE_DONE:
            fix = "call it `Done when` to have each item checked"
            warn(source.error(node.row, f"items under `{plain(node.text)}` are only prose", fix))
        if block := blocks.get(node.row):
            if block.kind != "check" or steps_follow:
                fix = "put it under a list item below `## Steps`"
                fix += ", or below `## Done when`" if block.kind == "check" else ""
                problem = f"this `{source.fences[node.row].info}` block is outside any step"
                raise source.error(node.row, problem, fix)
            claim = block.text.partition("\n")[0]
            checks.append((block.line, Check(claim, block.text, needs=block.needs)))
    return checks


def _refuse_late_front_matter(source: Source, nodes: list[Node]) -> None:
    """Keys above a `---` in the body read as a heading, and would do nothing."""
    keys = "|".join(load_schema("playbook")["properties"])
    for node in nodes:
        underlined = node.kind != "fence" and "---" in "".join(source.rows[node.end - 1 : node.end])
        if underlined and node.kind == "heading" and re.search(rf"(?m)^({keys}):\s", node.text):
            fix = "move it to the top of the file, between two `---` lines"
            raise source.error(node.row, "this front matter is out of place", fix)


def _input(name: str, value: Any) -> Input:
    if isinstance(value, dict):
        return Input(name, value.get("description") or "", value.get("default"))
    return Input(name, default=value)


def _seconds(text: str, path: str, front: FrontMatter) -> float:
    text = text.strip().lower()
    seconds = sum(float(n) * _SECONDS[unit[:1] or "s"] for n, unit in _DURATION.findall(text))
    if _DURATION.sub("", text) or not seconds:
        raise UsageError(
            f"`timeout` cannot be `{text[:80]}`",
            path=path,
            line=front.lines.get("timeout", 0),
            fix="give a time above zero, such as 90, 90s, 5m or 1h",
        )
    return seconds
