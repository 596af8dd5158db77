"""Reading MEMORY.md: typed entries among free prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mdos.workspace.markdown import one_line, plain_spaces, without_comments

TYPES = ("Preference", "Fact", "Constraint", "Lesson")
SOURCES = ("user", "observation", "decision")
PASSAGE_CHARS = 400

_BULLET = r"(?:[-*+•◦‣▪●·\u2013\u2014]|\d{1,9}[.)])"
_ITEM = re.compile(rf"\s*(?:{_BULLET}\s+|•)")
_FIELD = re.compile(
    rf"(\s*+)({_BULLET}\s*+)?[*_]*+(type|statement|source|date|notes)[*_]*+ ?:(?:[*_]+\s)?(.*)",
    re.IGNORECASE,
)
_NEXT_FIELD = re.compile(r"[\s;,|]+(?=[*_]*(?:Statement|Source|Date|Notes)[*_]*:)")
_RUNS = re.compile(r"(?:(?:(?:; )?runs?|,) [\w-]*\d[\w-]*)*")
_HEADING = re.compile(r" {0,3}#{1,6}\s")
_FENCED = re.compile(r"^ *(```|~~~).*?^ *\1[`~]* *$", re.DOTALL | re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)\s*(?=\S)")
_PIECE = re.compile(rf"\S(?:.{{0,{PASSAGE_CHARS}}}(?=\s|$)|\S{{0,{PASSAGE_CHARS}}})")


@dataclass(frozen=True)
class Entry:
    type: str
    statement: str
    source: str = "user"
    date: str = ""
    notes: str = ""

    @property
    def key(self) -> str:
        """What duplicates share: the statement, whatever its case, spacing or full stop."""
        return one_line(self.statement).casefold().rstrip(".!。 ")

    @property
    def is_from_run(self) -> bool:
        """Whether a run observed it, and nobody has added to its notes."""
        return self.source == "observation" and bool(self.notes and _RUNS.fullmatch(self.notes))

    def markdown(self) -> str:
        fields = [f"{name.title()}: {one_line(held)}" for name, held in vars(self).items() if held]
        return "- " + "\n  ".join(fields) + "\n"

    def line(self) -> str:
        """The entry as a model is shown it."""
        kind = self.type
        if self.source == "decision" and kind == "Fact":
            kind = "Decision"
        if self.source == "observation":
            kind += " (observed)"
        line = f"{self.date} {kind}: {self.statement}".lstrip()
        if self.notes and not self.is_from_run:
            line += f" Notes: {self.notes}"
        return line


@dataclass(frozen=True)
class Passage:
    """A typed entry, a list item or part of a paragraph, with the `rows` that hold it.

    If it `is_alone`, those rows say nothing else. If it `is_plain`, it is an entry that
    `Entry.markdown` would write again with nothing lost.
    """

    text: str
    rows: range = range(0)
    entry: Entry | None = None
    is_alone: bool = False
    is_plain: bool = False

    @property
    def statement(self) -> str:
        return self.entry.statement if self.entry else self.text

    @property
    def key(self) -> str:
        return Entry("", self.statement).key


@dataclass(frozen=True)
class Memory:
    passages: list[Passage]

    @property
    def entries(self) -> list[Entry]:
        return [passage.entry for passage in self.passages if passage.entry]

    @property
    def prose(self) -> list[str]:
        return [passage.text for passage in self.passages if not passage.entry]

    def known(self) -> set[str]:
        """The keys of all that it says."""
        return {passage.key for passage in self.passages}

    def plain(self) -> dict[range, Entry]:
        """The entries that mdos may write again, by their rows."""
        return {p.rows: p.entry for p in self.passages if p.entry and p.is_plain}


def parse_memory(text: str) -> Memory:
    """Comments are ignored, and a fenced block is prose whatever it holds."""
    text = plain_spaces(text)
    fenced: list[Passage] = []

    def set_aside(block: re.Match[str]) -> str:
        row, lines = block.string.count("\n", 0, block.start()), block[0].split("\n")
        rows = range(row, row + len(lines))
        fenced.extend(Passage(piece, rows) for piece in _pieces(" ".join(lines[1:-1])))
        return "\n" * (len(lines) - 1)

    bare = _FENCED.sub(set_aside, without_comments(text))
    written, read = text.split("\n"), bare.split("\n")
    passages = []
    for block in _blocks(bare):
        span = slice(block.rows.start, block.rows.stop)
        passages += _passages(block, has_comment=written[span] != read[span])
    return Memory(sorted(passages + fenced, key=lambda passage: passage.rows.start))


@dataclass
class _Block:
    """A paragraph or a list item. `nested` means that its fields hang from one bullet."""

    indent: int
    item: bool = False
    lines: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    nested: bool = False
    rows: range = range(0)


def _passages(block: _Block, *, has_comment: bool) -> list[Passage]:
    if block.fields.get("statement"):
        entry = _entry(block.fields)
        is_plain = not has_comment and _is_plain(block, entry)
        return [Passage(entry.line(), block.rows, entry, not has_comment, is_plain)]
    text = " ".join(block.lines)
    pieces = _pieces(text)
    is_one_sentence = len(block.lines) == 1 and not _SENTENCE_END.search(text)
    is_alone = len(pieces) == 1 and not has_comment and (block.item or is_one_sentence)
    return [Passage(piece, block.rows, is_alone=is_alone) for piece in pieces]


def _is_plain(block: _Block, entry: Entry) -> bool:
    return bool(
        len(block.lines) == len(block.fields)
        and block.fields.get("type", "Fact").strip("*_`. ").title() in TYPES
        and entry.source in SOURCES
        and re.fullmatch(r"[\d-]*", entry.date)
        and (entry.source != "observation" or _RUNS.fullmatch(entry.notes))
    )


def _entry(typed: dict[str, str]) -> Entry:
    fields = {name: one_line(held) for name, held in typed.items()}
    named = fields.pop("type", "").title()
    kind = next((kind for kind in TYPES if kind in named), named or "Fact")
    source = fields.pop("source", "").strip("*_`. ").lower() or "user"
    return Entry(kind, source=source, **fields)


def _blocks(text: str) -> list[_Block]:
    blocks, gap = [_Block(0)], False
    for row, line in _lines(text):
        block, indent = blocks[-1], len(line) - len(line.lstrip())
        if found := _FIELD.match(line):
            name, sibling = found[3].lower(), bool(found[2]) and indent <= block.indent
            whole = gap and "statement" in block.fields and indent <= block.indent
            if not block.fields or name in block.fields or whole or (sibling and block.nested):
                blocks.append(block := _Block(indent))
            else:
                block.nested = not sibling
            block.fields[name] = found[4].strip()
            block.lines.append(line.strip())
        elif _HEADING.match(line):
            blocks.append(_Block(0))
        elif line.strip():
            item = _ITEM.match(line)
            if block.fields and indent > block.indent and not gap:
                name = next(reversed(block.fields))
                block.fields[name] = f"{block.fields[name]} {line.strip()}".strip()
            elif gap or item or block.fields:
                blocks.append(block := _Block(indent, bool(item)))
            block.lines.append(line[item.end() if item else 0 :].strip())
        gap = not line.strip()
        if not gap and blocks[-1].lines:
            blocks[-1].rows = range(blocks[-1].rows.start if blocks[-1].rows else row, row + 1)
    return blocks


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines, with an entry that was typed on one line unfolded to a field on each."""
    for row, line in enumerate(text.split("\n")):
        found = _FIELD.match(line) if "Statement" in line else None
        if found and found[3].lower() == "type":
            first, *rest = _NEXT_FIELD.split(line)
            yield row, first
            yield from ((row, f"{found[1]}  {part}") for part in rest)
        else:
            yield row, line


def _pieces(text: str) -> list[str]:
    """A paragraph whole, or if it is long, in runs of whole sentences."""
    pieces: list[str] = []
    for sentence in _SENTENCE_END.split(one_line(text)):
        for part in _PIECE.findall(sentence):
            if pieces and len(pieces[-1]) + len(part) < PASSAGE_CHARS:
                pieces[-1] += f" {part}"
            else:
                pieces.append(part)
    return pieces
