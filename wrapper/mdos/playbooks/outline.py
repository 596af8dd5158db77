"""The second pass: a flat list of headings, list items, paragraphs and fences."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from mdos.playbooks.scan import Source, indent_of

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_NESTING = 10
LABEL = 7  # The level of a bold or plain line that stands for a heading.
MARKER = re.compile(r"[ \t]*(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)(?:\[[ xX]?\](?:[ \t]+|$))?")

_CHECKBOX = re.compile(r"^(?:\[[ xX]?\](?:\s+|$)|[\u2610-\u2612]\s*)")
_TITLE_LIMIT = 300
# Markdown would make `init.py` of __init__.py, and `234` of 2*3*4.
_NOT_EMPHASIS = re.compile(r"\b__[a-z][a-z0-9_]*__\b|(?<=[^\W_])\*(?=[^\W_])")
_HIDE, _SHOW = str.maketrans("_*", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", "_*")


@dataclass
class Node:
    """`depth` counts the list items around it. An item's `text` is its first paragraph."""

    kind: Literal["heading", "item", "paragraph", "fence"]
    row: int
    end: int
    depth: int
    text: str = ""
    level: int = 0
    ordered: bool = False


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without indented code and HTML blocks, neither can hide a list item or a heading.
    blocks = ["heading", "lheading", "list", "hr", "blockquote"]
    inline = ["backticks", "emphasis", "escape", "link", "entity"]
    return MarkdownIt("zero", {"maxNesting": 4 * MAX_NESTING}).enable(blocks + inline)


def outline(source: Source, is_label: Callable[[str], bool]) -> list[Node]:
    """`is_label` picks the rows that count as headings although they are not written as such."""
    rows, labels = _for_markdown(source, is_label)
    tokens: list[Token] = []
    _markdown().block.parse("\n".join(rows) + "\n", _markdown(), {}, tokens)
    nodes: list[Node] = []
    depth = quotes = 0
    for index, token in enumerate(tokens):
        row, end = token.map or (0, 0)
        if token.type.startswith("blockquote"):
            quotes += token.nesting
        elif token.type.startswith("list_item"):
            if token.nesting > 0 and not quotes:
                nodes.append(Node("item", row, row + 1, depth, ordered=bool(token.info)))
            depth += token.nesting
        elif token.type in ("heading_open", "paragraph_open"):
            text = tokens[index + 1].content
            if row in labels:
                level, end = labels[row]
                nodes.append(Node("heading", row, end, depth, source.rows[row].strip(), level))
            elif not quotes and tokens[index - 1].type == "list_item_open":
                nodes[-1].text, nodes[-1].end = _CHECKBOX.sub("", text), end
            elif token.tag == "p" or quotes or indent_of(source.rows[row]) > 3:
                nodes.append(Node("paragraph", row, end, depth, text))
            else:
                nodes.append(Node("heading", row, end, depth, text, int(token.tag[1])))
        if depth + quotes > MAX_NESTING:
            problem = f"lists and quotes nest deeper than the limit of {MAX_NESTING} levels"
            raise source.error(row, problem, "flatten them")
    depths = {t.map[0]: t.level // 2 for t in tokens if t.type == "hr" and t.map}
    for row, fence in source.fences.items():
        nodes.append(Node("fence", row, fence.end, depths.get(row) or depths.get(row + 1, 0)))
    return sorted(nodes, key=lambda node: node.row)


def _for_markdown(
    source: Source, is_label: Callable[[str], bool]
) -> tuple[list[str], dict[int, tuple[int, int]]]:
    """The rows as CommonMark needs them to see what the writer saw; each label's level and end."""
    rows = [*source.rows, ""]
    labels: dict[int, tuple[int, int]] = {}
    for fence in source.fences.values():
        # A rule stands in for the fence. After a blank row, no paragraph can swallow it.
        rows[fence.start : fence.end] = [""] * (fence.end - fence.start)
        rows[fence.start + (not fence.prefix.strip())] = fence.prefix + "___"
    margins: dict[int, int] = {}
    for row in source.prose():
        text, indent = rows[row].strip(), indent_of(rows[row])
        text = re.sub(r"^(?=\[[ xX]?\] |[\u2610-\u2612])", "- ", text)
        if text and not indent:
            margins.clear()
        if MARKER.match(text):
            # An item interrupts a paragraph only if it is numbered 1 and not indented far past it.
            text = re.sub(r"^\d{1,2}(?=[.)])", lambda m: "1".zfill(len(m[0])), text)
            above = rows[row - 1].expandtabs(4) if row else ""
            marker = MARKER.match(above)
            column = len(marker[0].partition("[")[0]) if marker else indent_of(above)
            if above and indent > column + 3:
                margins.setdefault(indent, column)
            rows[row] = " " * margins.get(indent, indent) + text
        elif text and text[0] != ">" and is_label(text):
            labels[row] = min(len(text) - len(text.lstrip("#")), 6) or LABEL, row + 1
            if text[0] != "#" and (underline := re.fullmatch(r"(=+)|--+", rows[row + 1].strip())):
                labels[row], rows[row + 1] = (1 if underline[1] else 2, row + 2), ""
            rows[row] = " " * min(indent, 3) + "# label"
    return rows, labels


def plain(markdown: str) -> str:
    """One line of text, without emphasis, links or code marks."""
    line = " ".join(markdown.split())
    if len(line) > _TITLE_LIMIT:
        line = line[: _TITLE_LIMIT - 3] + "..."
    line = _NOT_EMPHASIS.sub(lambda found: found[0].translate(_HIDE), line)
    tokens = _markdown().parseInline(line)[0].children or ()
    return "".join(token.content for token in tokens).translate(_SHOW)


def words_of(heading: str) -> str:
    """A heading's words in lower case, without numbering, emphasis, emoji or asides."""
    heading = re.sub(r"\([^()]*\)|\{#[^{}]*\}|</?\w+>", " ", heading[:_TITLE_LIMIT].lower())
    return " ".join(re.findall(r"[^\W_]+", heading)).lstrip("0123456789 ")
