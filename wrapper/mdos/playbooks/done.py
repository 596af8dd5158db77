"""Reading a Done when section into command checks and prose criteria."""

import re
from dataclasses import dataclass, field

from mdos.playbooks.blocks import commands_of, is_shell
from mdos.playbooks.outline import Node, plain
from mdos.playbooks.scan import Source
from mdos.playbooks.schema import Warn
from mdos.playbooks.sections import DONE_LABEL, Section, span_command
from mdos.record.playbook import Author, Block, Check

BY_MODEL = "(model-written)"
"""Ends the claim of a check that no person wrote."""


@dataclass
class _Entry:
    """An item, paragraph or subheading, with what was written under it."""

    node: Node
    text: str
    parent: "_Entry | None" = None
    commands: list[Block] = field(default_factory=list)
    children: list["_Entry"] = field(default_factory=list)


def read_done(
    source: Source, section: Section, blocks: dict[int, Block], warn: Warn
) -> tuple[list[tuple[int, Check]], list[str]]:
    """The checks, each with its line, and the criteria."""
    entries: list[_Entry] = []
    for node in _nodes(section):
        if node.kind == "fence":
            _add_fence(source, node, entries, blocks.get(node.row), warn)
        else:
            _add_text(source, node, entries)
    checks, criteria = [], []
    for index, entry in enumerate(entries):
        context = entry.parent.text.rstrip(":.") if entry.parent else ""
        for block in entry.commands:
            text = entry.text or context
            author: Author = "model" if text.endswith(BY_MODEL) else "person"
            claim = plain(text.removesuffix(BY_MODEL)).rstrip(":") or block.text.partition("\n")[0]
            checks.append((block.line, Check(claim, block.text, author, block.needs)))
        introduces = entry.text.rstrip("*_").endswith(":") or entry.node.kind == "heading"
        if entry.node.kind == "item":
            covered = entry.children and (introduces or not any(c.text for c in entry.children))
        else:
            covered = introduces and index + 1 < len(entries)
        if entry.text and not entry.commands and not covered:
            criteria.append(f"{context}: {entry.text}" if context else entry.text)
            if re.fullmatch(r"(?i)`[^`]+` (pass(es)?|succeeds|exits( with)? 0)\.?", entry.text):
                fix = "to run the command, make its code span the whole item"
                warn(source.error(entry.node.row, "this is prose, for a model to judge", fix))
    return checks, criteria


def _nodes(section: Section) -> list[Node]:
    """The section's nodes, after any text on its heading's own line."""
    heading = section.heading
    label = DONE_LABEL.match(heading.text) if heading else None
    if heading and label and re.search(r"\w", rest := label["rest"].rstrip("*_# ")):
        worded = not label["colon"]  # As in "Done when all of these hold".
        if span_command(rest) or not section.nodes or not (worded or rest.startswith("(")):
            return [Node("paragraph", heading.row, heading.end, 0, rest), *section.nodes]
    return section.nodes


def _add_text(source: Source, node: Node, entries: list[_Entry]) -> None:
    parent = next((e for e in reversed(entries[-1:]) if e.node.kind == "item"), None)
    while parent and parent.node.depth >= node.depth:
        parent = parent.parent
    lines = [line.strip() for line in node.text.split("\n")]
    added = []
    while lines:
        # A span on a line of its own is a check, unless its sentence goes on below.
        alone = len(lines) > 1 and not lines[1][:1].islower() and span_command(lines[0])
        text, lines = (lines[0], lines[1:]) if alone else (" ".join(lines), [])
        if command := span_command(text):
            check = Block("check", command, source.first + node.row)
            added.append(_Entry(node, "", parent, [check]))
        elif node.kind == "paragraph" and parent and parent.text:
            if not parent.commands:
                parent.text += f" {text}"
        else:
            added.append(_Entry(node, text, parent))
    if parent and node.kind == "paragraph" and not any(entry.text for entry in added):
        parent.commands += [block for entry in added for block in entry.commands]
        return
    entries += added
    if parent:
        parent.children += added


def _add_fence(
    source: Source, node: Node, entries: list[_Entry], block: Block | None, warn: Warn
) -> None:
    fence = source.fences[node.row]
    if block and block.kind in ("confirm", "agent"):
        problem = f"a `{block.kind}` block cannot be a check"
        raise source.error(node.row, problem, "make it the last step under `## Steps`")
    owner = entries[-1] if entries else None
    while owner and owner.parent and owner.node.depth >= node.depth > 0:
        owner = owner.parent
    if is_shell(fence):
        if not owner:
            entries.append(owner := _Entry(node, ""))
        line = source.first + node.row
        owner.commands.append(block or Block("check", commands_of(source, fence), line))
        return
    unrun = source.error(
        node.row, "this block is not a check, so it never runs", "open it with ```sh check"
    )
    if not owner or not owner.text:
        raise unrun
    if not owner.commands:
        owner.text += f"\n```{fence.info}\n{fence.text}\n```"
    if fence.info.lower() in ("", "console", "zsh", "terminal"):
        warn(unrun)
