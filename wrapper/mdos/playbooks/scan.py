"""The first pass over Markdown: fenced blocks and comments.

CommonMark ends a fence where its list item's indentation ends, and hides one that is indented
too far. Either would lose a check, so fences are found here, by their marks alone.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from mdos.playbooks.text import plain_spaces
from mdos.record.errors import UsageError

CODE_SPAN = re.compile(r"(?<!`)(`{1,8})(?!`)(.{1,4000}?)(?<!`)\1(?!`)")

_FENCE = re.compile(r"((?:[ \t>]|(?:[-*+]|\d{1,9}[.)])[ \t])*+)(`{3,}+(?!.*`)|~{3,}+)(.*)")
_BULLET = re.compile(
    r"^([ \t]*+)(?:[\u2022\u25e6\u25aa\u2023\u00b7\u25cf][ \t]*|[\u2013\u2014][ \t]+|-(?=[`\[A-Z]))"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TIGHT_NUMBER = re.compile(r"^([ \t]*+\d{1,2}[.)])(?=[A-Z`*\[])")


@dataclass(frozen=True)
class Fence:
    """Rows `start` to `end`, exclusive. `prefix` is what precedes the opening mark."""

    start: int
    end: int
    prefix: str
    info: str
    text: str


@dataclass
class Source:
    """A body's rows, without comments, and its fences by first row. Row 0 is line `first`."""

    rows: list[str]
    fences: dict[int, Fence]
    path: Path | str
    first: int

    def error(self, row: int, problem: str, fix: str) -> UsageError:
        return UsageError(problem, path=self.path, line=self.first + row, fix=fix)

    def prose(self) -> list[int]:
        """The rows outside fences."""
        fenced = {row for fence in self.fences.values() for row in range(fence.start, fence.end)}
        return [row for row in range(len(self.rows)) if row not in fenced]


def scan(body: str, path: Path | str, first: int) -> Source:
    source = Source(body.split("\n"), {}, path, first)
    row = 0
    while row < len(source.rows):
        text = _BULLET.sub(r"\1- ", plain_spaces(_COLOUR.sub("", source.rows[row])))
        source.rows[row] = _TIGHT_NUMBER.sub(r"\1 ", text)
        if "<!--" in text:
            _drop_comments(source, row)
        if opening := _FENCE.match(source.rows[row]):
            source.fences[row] = _read_fence(source, row, opening)
            row = source.fences[row].end
        else:
            row += 1
    return source


def indent_of(row: str) -> int:
    return len(row[: len(row) - len(row.lstrip(" \t"))].expandtabs(4))


def outdent(row: str, columns: int) -> str:
    """`row` without up to `columns` of its indentation. Tabs past that point stay tabs."""
    cut = width = 0
    while width < columns and row[cut : cut + 1] in (" ", "\t"):
        width += 4 - width % 4 if row[cut] == "\t" else 1
        cut += 1
    return row[cut:]


def tidy(rows: list[str]) -> str:
    """Rows as text, without the gaps that removed parts leave."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(row.rstrip() for row in rows)).strip()


def _read_fence(source: Source, start: int, opening: re.Match[str]) -> Fence:
    prefix, mark, info = opening.groups()
    column = len(prefix.expandtabs(4))
    content: list[str] = []
    for row in range(start + 1, len(source.rows)):
        text = re.sub(r"^\s+", lambda m: plain_spaces(m[0]), source.rows[row])
        if ">" in prefix:
            text = re.sub(r"^[ \t>]*> ?", "", text)
        bare = text.strip()
        if bare.startswith(mark) and indent_of(text) < column + 4:
            if plain_spaces(bare).strip(mark[0] + " "):
                break
            depths = [indent_of(line) for line in content if line.strip()] or [0]
            margin = min(depths[0], max(column, min(depths)))
            text = "\n".join(outdent(line, margin) for line in content)
            return Fence(start, row + 1, prefix, info.strip(), text.strip("\n"))
        content.append(text)
    raise source.error(
        start,
        "this block is never closed",
        f"end it with a line of {mark[:10]} alone; a block that holds fences needs longer marks",
    )


def _drop_comments(source: Source, row: int) -> None:
    """Remove the comments that start on `row`, keeping every row's number."""
    rows = source.rows
    pieces = re.compile(rf"{CODE_SPAN.pattern}|<!--(?:.*?-->[ \t]*|(?P<open>.*))")
    opened = ""

    def keep(piece: re.Match[str]) -> str:
        nonlocal opened
        opened = piece[0] if piece["open"] is not None else ""
        return piece[0] if piece[1] else ""

    rows[row] = pieces.sub(keep, rows[row])
    if not opened:
        return
    # After other text, a comment must end within its paragraph, or it is only a mention of one.
    inline = bool(rows[row].strip())
    for end in range(row + 1, len(rows)):
        if inline and (not rows[end].strip() or "<!--" in rows[end] or _FENCE.match(rows[end])):
            break
        if "-->" in rows[end]:
            rest = rows[end].partition("-->")[2]
            rows[row + 1 : end + 1] = [""] * (end - row - 1) + [rest]
            return
    if not inline:
        raise source.error(row, "this comment is never closed", "end it with -->")
    rows[row] += opened
