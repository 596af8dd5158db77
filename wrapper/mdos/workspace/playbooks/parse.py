"""A task or workflow's text to a `Playbook`: its front matter, its blocks, then each section."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdos.core.journal import AFTER, ALWAYS, ON_FAILURE, ROLLBACK, Check, Input, Playbook, Step
from mdos.system.common import UsageError
from mdos.workspace.markdown import (
    Document,
    FrontMatter,
    Node,
    Warn,
    ignore,
    normalise,
    plain,
    read_text,
    split_front_matter,
    tidy,
    typed,
)
from mdos.workspace.playbooks.blocks import read_blocks
from mdos.workspace.playbooks.done import read_done, stray_checks
from mdos.workspace.playbooks.notices import (
    as_notice,
    guessed_steps,
    inert_keys,
    placeholders,
    unfollowed,
)
from mdos.workspace.playbooks.options import A_TIME, folders_in, seconds
from mdos.workspace.playbooks.procedure import only_names_steps
from mdos.workspace.playbooks.sections import DONE, DONE_LABEL, PROSE, STEPS, Section, find_sections
from mdos.workspace.playbooks.steps import read_steps

if TYPE_CHECKING:
    from mdos.workspace.playbooks.mission import Mission

MAX_CHARACTERS = 256 * 1024
MAX_LINES = 10_000
NOT_RUNBOOKS = ("intake", "budget", "verify", "examine", "persist")
"""They are part of every run, and are not run themselves."""

_CAPS = (
    "per_run_usd",
    "daily_usd",
    "max_actions",
    "max_minutes",
    "max_output_tokens",
    "max_reasoning_tokens",
    "prices",
)
_EXTRA = ("attempts", "every", "project", "tools", "learned", "commit")
_OWN_TOOLS = "name mdos's tools, such as `[read, shell]`"


@dataclass
class _Body:
    """`brief` is the rows that no section took. `steps` are by their section's name."""

    brief: list[str]
    steps: dict[str, list[Step]] = field(default_factory=lambda: defaultdict(list))
    checks: list[tuple[int, Check]] = field(default_factory=list)
    criteria: list[str] = field(default_factory=list)


def load_playbook(path: Path, *, mission: bool = False) -> Playbook:
    text = read_text(path)
    return parse_playbook(text, path=os.path.abspath(path), name=path.stem, mission=mission)


def parse_playbook(
    text: str,
    *,
    path: str = "",
    name: str = "",
    mission: bool = False,
    warn: Warn = ignore,
    on_check: Callable[[int, Check], None] = lambda line, check: None,
) -> Playbook:
    """Parse or raise UsageError. `warn` and `on_check`, which gets a check's line, are for lint."""
    text = normalise(text)
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        problem = f"a playbook's limit is {MAX_CHARACTERS // 1024} KB and {MAX_LINES} lines"
        fix = "move long material to a file of its own, and refer to it by name"
        raise UsageError(problem, path=path or name, fix=fix)
    # A malformed cap falls back to its default, so it must not stop its file from loading.
    has_caps = name.lower() in ("budget", "examine")
    front = split_front_matter(text, path or name, lenient=has_caps)
    inert: list[str] = []
    values = typed(front, "playbook", warn, _CAPS if has_caps else (), inert)
    if values.get("tools") and all(name[:1].isupper() for name in values["tools"]):
        del values["tools"]  # Another agent's, such as `Read, Bash`, which would leave none.
        inert.append("tools")
        warn(front.error("tools", "the key `tools` does nothing here", _OWN_TOOLS))
    plan = (
        _read_plan(text, path or name, warn, on_check) if mission or values.get("mission") else None
    )
    document = Document(plan.rest if plan else front.body, front.path, front.body_line)
    read_blocks(document, document.fences.values())
    is_runbook = name.lower() not in NOT_RUNBOOKS and not plan
    is_workflow = (
        is_runbook and bool(path) and Path(os.path.abspath(path)).parent.name == "WORKFLOWS"
    )
    sections, unread = find_sections(document, is_workflow, has_items=bool(plan))
    body = _read_sections(sections, document.rows, warn)
    # Only a file is written to a grammar, and one that names a workflow gets its steps there.
    stands_alone = path and is_runbook and not values.get("workflow")
    doubts = unfollowed(document, sections, unread, is_workflow) if stands_alone else []
    doubts += guessed_steps(sections) if is_runbook else []
    doubts += placeholders(document) if is_workflow else []
    for doubt in doubts:
        warn(doubt)
    for line, check in body.checks:
        on_check(line, check)
    brief, description = tidy(body.brief), " ".join(values.get("description", "").split())
    playbook = Playbook(
        name=name,
        text=text,
        path=path,
        title=_title(sections) or description or plain(brief.partition("\n")[0]) or name,
        brief=brief,
        description=description,
        inputs=tuple(_input(*pair) for pair in values.get("inputs", {}).items()),
        steps=tuple(body.steps[STEPS]),
        checks=tuple(check for _, check in body.checks),
        criteria=tuple(body.criteria),
        after=tuple(body.steps[AFTER]),
        workflow=values.get("workflow", "").strip(),
        skills=tuple(values.get("skills", ())),
        outputs=tuple(values.get("outputs", ())),
        may_change=tuple(values.get("may_change", ())),
        protect=tuple(values.get("protect", ())),
        repair=values.get("repair", False),
        timeout=_seconds(values["timeout"], front) if "timeout" in values else None,
        extra={key: values[key] for key in (*_EXTRA, *_CAPS) if key in values},
        on_failure=tuple(body.steps[ON_FAILURE]),
        always=tuple(body.steps[ALWAYS]),
        tries=int(values["tries"]) if "tries" in values else None,
        budget=float(values["budget"].strip("$USD usd")) if "budget" in values else None,
        folders=folders_in(document),
        notices=tuple(map(as_notice, [*inert_keys(front, inert), *doubts])),
    )
    return plan.as_run(playbook) if plan else playbook


def _read_plan(
    text: str, path: str, warn: Warn, on_check: Callable[[int, Check], None]
) -> "Mission":
    from mdos.workspace.playbooks.mission import read_mission

    plan = read_mission(text, path)
    for warning in plan.warnings:
        warn(warning)
    for done in [item.done for item in plan.items] + [one.done for one in plan.checkpoints]:
        for line, check in done.checks:
            on_check(line, check)
    return plan


def _read_sections(sections: list[Section], rows: list[str], warn: Warn) -> _Body:
    body = _Body(list(rows))
    last_steps = max((i for i, s in enumerate(sections) if s.name == STEPS), default=-1)
    for index, section in enumerate(sections):
        prose: list[Node] = []
        if section.name == PROSE:
            body.checks += stray_checks(section, index < last_steps, warn)
            taken = [node for node in section.nodes if node.block]
            if index < last_steps and sections[index + 1].is_one_step:
                taken += filter(only_names_steps, section.nodes[-1:])
            for line in (line for node in taken for line in node.lines):
                body.brief[line] = ""
            continue
        if section.name == DONE:
            checks, criteria = read_done(section, warn)
            body.checks += checks
            body.criteria += criteria
            empty = not (checks or criteria)
        else:
            steps, prose = read_steps(section, rows)
            if section.name != STEPS:
                _refuse_undo(section)
            if section.name == ROLLBACK:
                body.steps[ON_FAILURE] += [replace(step, rollback=True) for step in steps]
            else:
                body.steps[section.name] += steps
            empty = not steps
        whole = section.whole
        kept = {line for node in prose for line in node.lines}
        for line in set(range(whole[0].line, whole[-1].end)) - kept:
            body.brief[line] = ""
        if section.heading and (label := DONE_LABEL.match(section.heading.text)):
            body.brief[section.heading.line] = label["lead"] or ""
        if empty:
            fix = "list its items under it, or remove it"
            warn(whole[0].error(f"`{section.name}` has no items", fix))
    return body


def _refuse_undo(section: Section) -> None:
    for node in section.nodes:
        if node.block and node.block.kind == "undo":
            fix = "move it under the step to take back, or make it a `run` block"
            raise node.error(f"an `undo` block under `{section.name}` would never run", fix)


def _title(sections: list[Section]) -> str:
    """The first heading, if no section comes before it."""
    firsts = (node for s in sections[:2] if s.name == PROSE for node in s.nodes[:1])
    title = next((plain(node.text) for node in firsts if node.kind == "heading"), "")
    return title.removeprefix("# ")  # A heading such as "Verify" is read as a label, with its mark.


def _input(name: str, value: Any) -> Input:
    if isinstance(value, dict):
        return Input(name, value.get("description") or "", value.get("default"))
    return Input(name, default=value)


def _seconds(text: str, front: FrontMatter) -> float:
    if not seconds(text):
        raise front.error("timeout", f"`timeout` cannot be `{text.strip()[:80]}`", A_TIME)
    return seconds(text)
