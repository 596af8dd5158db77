"""YAML front matter as people type it. Every scalar stays text; `schema.py` types them."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mdos.playbooks.text import plain_spaces
from mdos.record.errors import UsageError

MAX_CHARACTERS = 32 * 1024
MAX_DEPTH = 10
MAX_VALUES = 5000
MAX_REPAIRS = 100

_BOUNDARY = re.compile(r"^(?:-{3,}|\.\.\.)[ \t\u00a0]*$", re.MULTILINE)
_OPENING = re.compile(r"(?>\s|<!--.*?-->)*+(?=(?:-{3,}|\+\+\+)[ \t\u00a0]*\n)", re.DOTALL)
_KEY = re.compile(r"""^ *["']?[\w./-]+["']? *:(?: |$)""", re.MULTILINE)
_ENTRY = re.compile(r"( *(?:- +)?[\w./-]+ *: +| *- +)(\S.*)")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}


@dataclass(frozen=True)
class FrontMatter:
    """`values` holds text, lists, mappings, and None for a key with nothing after it.

    `lines` has each key's line, with nested keys as `outer.inner`. `body` starts at line
    `body_line`. `problems` is what a lenient reading passed over.
    """

    body: str
    body_line: int = 1
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    problems: tuple[UsageError, ...] = ()


def split_front_matter(text: str, path: Path | str = "", *, lenient: bool = False) -> FrontMatter:
    """Split decoded text. If `lenient`, never raise: an unreadable value stays as it was typed."""
    opening = _OPENING.match(text)
    if not opening:
        return FrontMatter(text)
    first = text.count("\n", 0, opening.end()) + 1
    try:
        header, body = _split(text[opening.end() :], path, first)
    except UsageError as problem:
        if lenient:
            return FrontMatter(text, problems=(problem,))
        raise
    if header is None:
        return FrontMatter(text)
    body_line = first + header.count("\n") + 1
    try:
        return FrontMatter(body, body_line, *_load(header, path, first))
    except UsageError as problem:
        if lenient:
            return FrontMatter(body, body_line, *_salvage(header, first), (problem,))
        raise


def _split(text: str, path: Path | str, first: int) -> tuple[str | None, str]:
    """The header, from the end of its opening line, and the body. None if `---` is only a rule."""
    if text.startswith("+++"):
        fix = "write it as `key: value` lines between two `---` lines"
        raise UsageError("front matter must be YAML, not TOML", path=path, line=first, fix=fix)
    from frontmatter.default_handlers import YAMLHandler

    try:
        header, body = YAMLHandler(_BOUNDARY).split(text)
    except ValueError:
        if not _KEY.match(text.partition("\n")[2].lstrip()):
            return None, text
        fix = "add a line of `---` after its last key"
        raise UsageError("front matter is never closed", path=path, line=first, fix=fix) from None
    header = re.sub(r"(?m)^[ \t]+", lambda m: m[0].expandtabs(4), plain_spaces(header))
    header = re.sub(r"(?m)^([\w-]+):(?=[^\s/])", r"\1: ", header)
    if re.search(r"(?m)^ *[^#\s]", header) and not re.search(r"(?m):\s|^ *[\w-]+ *=", header):
        return None, text
    return header, body.removeprefix("\n")


def _load(header: str, path: Path | str, first: int) -> tuple[dict[str, Any], dict[str, int]]:
    """Read the YAML, quoting each line that it trips on for as long as that helps."""
    import yaml

    if len(header) > MAX_CHARACTERS:
        problem = f"front matter is over the limit of {MAX_CHARACTERS // 1024} KB"
        raise UsageError(problem, path=path, line=first, fix="move long text into the body")
    rows = header.split("\n")
    for _ in range(MAX_REPAIRS):
        reader = _Reader(path, first)
        try:
            return reader.read("\n".join(rows)), reader.lines
        except yaml.MarkedYAMLError as error:
            marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
            marks = [min(mark, len(rows) - 1) for mark in marks]
            unclosed = "flow" in (error.context or "") or "scanning" in (error.context or "")
            reason, row = error.problem, marks[-1 if unclosed else 0]
            if not any(_quote(rows, mark) for mark in marks):
                break
        except (yaml.YAMLError, UnicodeError):
            reason, row = "it holds a control character", 0
            break
    raise UsageError(
        f"front matter is not valid YAML: {reason}",
        path=path,
        line=first + row,
        fix="write `key: value`, line keys up, and close every quote and bracket",
    )


def _quote(rows: list[str], row: int) -> bool:
    """Quote the value at `row`, such as `Use when: x` or `*.py`. False if that is no cure."""
    while row and rows[row].startswith(" ") and not _ENTRY.match(rows[row]):
        row -= 1
    entry = _ENTRY.match(rows[row])
    if not entry:
        return False
    key, value = entry[1], entry[2].rstrip()
    if value[:1] in _CLOSERS:
        closer = _CLOSERS[value[0]]
        if re.search(re.escape(closer) + r"(,| +#.*)?$", value) or closer not in value[1:]:
            item = r"""("[^"]*"|'[^']*')|(?:(?<=[\[, ])|^)([*!@`%][^,\]}]*)"""
            quoted = re.sub(item, lambda m: m[1] or json.dumps(m[2].strip()), value)
            rows[row] = key + quoted
            return quoted != value
    elif re.fullmatch(r"[|>][-+\d]*", value):
        return False
    for below in range(row + 1, len(rows)):
        depth = len(rows[below]) - len(rows[below].lstrip())
        if depth <= len(key) - len(key.lstrip()) or _ENTRY.match(rows[below]):
            break
        value, rows[below] = f"{value} {rows[below].strip()}", ""
    rows[row] = key + json.dumps(value.partition(" #")[0].strip(), ensure_ascii=False)
    return True


def _salvage(header: str, first: int) -> tuple[dict[str, Any], dict[str, int]]:
    """Read each top-level key by itself, so that one bad value does not cost the others."""
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for entry in re.finditer(
        r"(?m)^([\w-]+) *:(.*(?:\n(?![\w-]+ *:).*)*)", header[:MAX_CHARACTERS]
    ):
        lines[entry[1]] = first + header.count("\n", 0, entry.start())
        try:
            values |= _load(entry[0], "", first)[0]
        except UsageError:
            values[entry[1]] = " ".join(entry[2].split())
    return values, lines


class _Reader:
    """Builds values from YAML's event stream, so that limits apply before anything expands."""

    def __init__(self, path: Path | str, first: int) -> None:
        self.path, self.first = path, first
        self.lines: dict[str, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0

    def read(self, header: str) -> dict[str, Any]:
        import yaml

        self.events = yaml.parse(header, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        starts = [self.value(event, ()) for event in self.events if hasattr(event, "anchor")]
        if starts and not isinstance(starts[0], dict):
            fix = "write one `key: value` on each line"
            raise UsageError("front matter has no keys", path=self.path, line=self.first, fix=fix)
        return starts[0] if starts else {}

    def value(self, event: Any, keys: tuple[str, ...]) -> Any:
        import yaml

        before = self.count
        alias = isinstance(event, yaml.AliasEvent)
        if event.anchor not in self.anchors if alias else (event.tag or "").startswith("!"):
            raise yaml.MarkedYAMLError(
                problem="a value that starts with * or ! needs quotes",
                problem_mark=event.start_mark,
            )
        value, size = self.anchors[event.anchor] if alias else (None, 1)
        self.count += size
        if self.count > MAX_VALUES:
            problem = f"front matter is over the limit of {MAX_VALUES} values, aliases expanded"
            raise self.error(event, problem, "use fewer values and aliases")
        if len(keys) + _depth(value) > MAX_DEPTH:
            problem = f"front matter nests deeper than the limit of {MAX_DEPTH} levels"
            raise self.error(event, problem, "flatten it")
        if isinstance(event, yaml.ScalarEvent):
            self.count += len(event.value) // 100
            bare = re.sub("^[\u201c\u2018](.*)[\u201d\u2019]$", r"\1", event.value)
            value = event.value if event.style else bare or None
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self.value(item, (*keys, str(len(value)))))
        elif isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(keys)
        if event.anchor and not alias:
            self.anchors[event.anchor] = value, self.count - before
        return value

    def mapping(self, keys: tuple[str, ...]) -> dict[str, Any]:
        import yaml

        found: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be plain text", "put the value in quotes")
            if event.value in found:
                raise self.error(event, f"`{event.value}` is set twice", "keep one of them")
            inner = (*keys, event.value)
            self.lines[".".join(inner)] = self.first + getattr(event.start_mark, "line", 0)
            found[event.value] = self.value(next(self.events), inner)
        return found.pop("<<") | found if isinstance(found.get("<<"), dict) else found

    def error(self, event: Any, problem: str, fix: str) -> UsageError:
        return UsageError(problem, path=self.path, line=self.first + event.start_mark.line, fix=fix)


def _depth(value: Any) -> int:
    members = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0) if isinstance(members, list) else 0
