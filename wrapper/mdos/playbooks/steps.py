"""Cutting a Steps or After section into steps."""

import re
from dataclasses import replace

from mdos.playbooks.blocks import commands_of, is_shell
from mdos.playbooks.outline import LABEL, MARKER, Node, plain
from mdos.playbooks.scan import Source, indent_of, outdent, tidy
from mdos.playbooks.sections import DONE_LABEL, Section, is_done, span_command
from mdos.record.playbook import Block, Step


def read_steps(
    source: Source, section: Section, blocks: dict[int, Block]
) -> tuple[list[Step], list[Node]]:
    """The steps, and the prose around them, which is about the whole playbook."""
    nodes = section.nodes
    starts = _starts(source, nodes, blocks)
    if not starts:
        if section.name == "Steps" and not any(node.row in blocks for node in nodes):
            return [], nodes
        starts = _unlisted_starts(nodes, blocks)
    if not starts:
        return [], []
    end = len(nodes)
    if nodes[starts[-1]].kind == "item":
        while nodes[end - 1].kind == "paragraph" and not indent_of(source.rows[nodes[end - 1].row]):
            end -= 1
    for node in nodes[: starts[0]]:
        if node.row in blocks:
            fix = "move it under a step, or give it a list item of its own"
            raise source.error(node.row, "this block comes before the first step", fix)
    groups = [nodes[a:b] for a, b in zip(starts, [*starts[1:], end], strict=True)]
    steps = [step for group in groups if (step := _step(source, group, blocks))]
    return steps, nodes[: starts[0]] + nodes[end:]


def _starts(source: Source, nodes: list[Node], blocks: dict[int, Block]) -> list[int]:
    """The index of each step's first node."""
    headings = [
        i for i, n in enumerate(nodes) if n.kind == "heading" and not n.depth and n.level != LABEL
    ]
    parts, level = [], LABEL
    for index in headings:
        if nodes[index].level <= level and not is_done(nodes[index]):
            parts.append(index)
            level = nodes[index].level
    starts = _items(source, nodes, 0, parts[0] if parts else len(nodes))
    for start, end in zip(parts, [*parts[1:], len(nodes)], strict=False):
        items = _items(source, nodes, start, end)
        acting = [i for i in range(start, end) if nodes[i].row in blocks]
        # A subheading over items that have blocks of their own only groups them.
        grouping = (
            len(items) > 1
            and any(i < items[-1] or nodes[i].depth for i in acting)
            and acting[0] > items[0]
        )
        starts += items if grouping else [start]
    return starts


def _items(source: Source, nodes: list[Node], start: int, end: int) -> list[int]:
    """Top-level items. Bullets indented too little to nest under a number are still its details."""
    items, conditions = [], False
    for index, node in enumerate(nodes[start:end], start):
        if not node.depth:
            conditions = (
                is_done(node) if node.kind == "heading" else conditions and not node.ordered
            )
            items += [index] if node.kind == "item" and not conditions else []
    if not items or not nodes[items[0]].ordered:
        return items
    margin = indent_of(source.rows[nodes[items[0]].row])
    return [i for i in items if nodes[i].ordered or indent_of(source.rows[nodes[i].row]) <= margin]


def _unlisted_starts(nodes: list[Node], blocks: dict[int, Block]) -> list[int]:
    """With neither list nor subheadings, each paragraph is a step, with the blocks below it."""
    return [i for i, node in enumerate(nodes) if not i or node.kind == "paragraph"]


def _step(source: Source, nodes: list[Node], blocks: dict[int, Block]) -> Step | None:
    head = nodes[0]
    own = [blocks[node.row] for node in nodes if node.row in blocks] + _own_checks(
        source, nodes, blocks
    )
    hidden = {row for node in nodes if node.row in blocks for row in range(node.row, node.end)}
    marker = MARKER.match(source.rows[head.row]) if head.kind == "item" else None
    margin = len(re.sub(r"\[.*", "", marker[0]).expandtabs(4)) if marker else 0
    rows = [line.strip() for line in head.text.split("\n")] + [
        outdent(source.rows[row], margin)
        for row in range(head.end if head.text else head.row + 1, nodes[-1].end)
        if row not in hidden
    ]
    text = tidy(rows)
    if not text and not own:
        return None
    title = plain(head.text or text) or (own[0].text.partition("\n")[0] if own else "") or "Step"
    if head.kind == "heading":
        title = re.sub(r"^(?i:step )?\d+[.):] +", "", title)
    own = [replace(block, text=block.text or title) for block in own]
    return Step(title, text, tuple(sorted(own, key=lambda b: b.line)), source.first + head.row)


def _own_checks(source: Source, nodes: list[Node], blocks: dict[int, Block]) -> list[Block]:
    """The code spans and plain shell blocks under a `Done when:` line within one step."""
    checks, listing = [], False
    for node in nodes[1:]:
        text = node.text
        if label := DONE_LABEL.match(text):
            listing, text = True, label["rest"]
        fence = source.fences.get(node.row) if node.kind == "fence" else None
        if listing and fence and is_shell(fence) and node.row not in blocks:
            checks.append(Block("check", commands_of(source, fence), source.first + node.row))
        elif listing and (command := span_command(text)):
            checks.append(Block("check", command, source.first + node.row))
    return checks
