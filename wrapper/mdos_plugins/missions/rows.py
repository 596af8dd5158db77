"""The file of `run --each`: CSV or JSON Lines, as people save them. Every value stays text."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from mdos.api import Playbook, UsageError, count, markdown, playbooks
from mdos_plugins.missions.row_doubts import doubtful_rows

DELIMITERS = ",;\t|"
# Also below a comment or a fence, so that the error is about those.
_JSON = re.compile(r"(?:\s|[#/`].*)*+(?:\[\s*)?\{")
# A table that was pasted from a page. Its first line break stays, so lines keep their numbers.
_FENCED = re.compile(r"(?s)```\w*(\n.*\n)```\s*")
Row = dict[str, str]
Lines = Iterator[tuple[int, Row]]


def read_rows(
    name: str, task: Playbook, shared: Mapping[str, str]
) -> tuple[list[Row], list[tuple[int, str]]]:
    """Each row's inputs, and the rows that may be no jobs.

    An empty value leaves an input to `shared`, or else to its default.
    """
    data = (
        sys.stdin.buffer.read(markdown.MAX_BYTES + 1)
        if name == "-"
        else markdown.read_bytes(Path(name))
    )
    try:
        if len(data) > markdown.MAX_BYTES:
            raise UsageError(
                f"it is over {markdown.MAX_BYTES >> 10} KB", fix="split it into several files"
            )
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise UsageError("this is a spreadsheet", fix="save it as CSV")
        text = markdown.decode_text(data)
        is_table = not _JSON.match(text)
        lines = list(_table(text, task) if is_table else _json(text, task))
        rows = [_complete(row, line, task, shared) for line, row in lines]
        if not rows:
            raise UsageError("there are no rows", fix="name the inputs, then give a line a row")
    except UsageError as error:
        raise UsageError(error.problem, path=name, line=error.line, fix=error.fix) from error
    return rows, list(doubtful_rows(lines, name)) if is_table else []


def _complete(row: Row, line: int, task: Playbook, shared: Mapping[str, str]) -> Row:
    """A column that no input declares is set even where it is empty."""
    row = {
        name: value for name, value in row.items() if value or not (task.inputs or name in shared)
    }
    values = _resolved(task, {**shared, **row}, line)
    if missing := [wanted.name for wanted in task.inputs if wanted.name not in values]:
        fix = f"fill it in, or give every row one with -i {missing[0]}=VALUE"
        raise UsageError(f"this row has no `{missing[0]}`", line=line, fix=fix)
    return row


def _resolved(task: Playbook, given: Row, line: int) -> Row:
    try:
        return playbooks.resolve_inputs(task, given)
    except UsageError as error:
        raise UsageError(error.problem, line=line, fix=error.fix) from error


def _name(heading: str) -> str:
    """`Start Date` is the input `start_date`."""
    return re.sub(r"[\s-]+", "_", markdown.plain_spaces(heading).strip().lower())


def _names(headings: list[str], line: int, task: Playbook) -> list[str]:
    names = [_name(heading) for heading in headings]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise UsageError(f"`{twice[0]}` is given twice", line=line, fix="remove one")
    _resolved(task, dict.fromkeys(filter(None, names), ""), line)
    return names


def _json(text: str, task: Playbook) -> Lines:
    """Objects one after another, whether a line each, spread over lines, or in an array."""
    # Pairs keep a repeated key in sight, and numbers are kept as they were written.
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_float=str, parse_int=str)
    between, fix = re.compile(r"[\s,\[\]]*+"), 'write a line a row, such as {"name": "value"}'
    at, line = 0, 1
    while (gap := between.match(text, at)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            pairs, at = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise UsageError("this row is not valid JSON", line=line, fix=fix) from error
        if not isinstance(pairs, tuple):
            raise UsageError("this row is not an object", line=line, fix=fix)
        names = _names([key or "?" for key, _ in pairs], line, task)
        yield line, {n: _text(n, value, line) for n, (_, value) in zip(names, pairs, strict=True)}
        line += text.count("\n", gap.end(), at)


def _text(name: str, value: object, line: int) -> str:
    if isinstance(value, list | tuple):
        raise UsageError(f"`{name}` is not one value", line=line, fix="write it as a string")
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"`{name}` holds half of a character", line=line, fix="remove it")
    return text


def _table(text: str, task: Playbook) -> Lines:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    delimiter, start = _header(text.split("\n"), task)
    body = io.StringIO("\n".join(text.split("\n")[start:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    names: list[str] = []
    line = start + 1
    csv.field_size_limit(markdown.MAX_BYTES)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if not names:
                _refuse_bare_list(cells, line, task)
                names = _names(cells, line, task)
            elif any(cells) and (len(names) == 1 or list(map(_name, cells)) != names):
                yield line, _row(names, cells, line)
            line = start + reader.line_num + 1
    except csv.Error as error:
        fix = 'put a value that holds a quote in quotes, and write the quote as ""'
        raise UsageError(f"a quote is out of place ({error})", line=line, fix=fix) from error


def _refuse_bare_list(cells: list[str], line: int, task: Playbook) -> None:
    """With no inputs declared, a list's first value would pass for its heading and never run."""
    if len(cells) == 1 and not task.inputs and _name(cells[0]) not in _name(task.text):
        fix = "put the input's name on the first line, and use it in the task or declare it"
        raise UsageError(f"the task never mentions `{cells[0]}`", line=line, fix=fix)


def _header(lines: list[str], task: Playbook) -> tuple[str, int]:
    """The delimiter, and the index of the header, which is the first line to name an input."""
    declared = {wanted.name for wanted in task.inputs}
    filled = [n for n, line in enumerate(lines) if line.strip(f' "{DELIMITERS}')] or [0]
    delimiters = DELIMITERS
    if hint := re.fullmatch(r'(?i)"?sep=(.)"?', lines[filled[0]]):
        delimiters, filled = hint[1], filled[1:] or filled

    def delimiter(index: int) -> str:
        return max(delimiters, key=lines[index].count)

    def is_header(index: int) -> bool:
        cells = lines[index].split(delimiter(index))
        return any(_name(cell.strip(' "')) in declared for cell in cells)

    start = next(filter(is_header, filled[:20]), filled[0])
    return delimiter(start), start


def _row(names: list[str], cells: list[str], line: int) -> Row:
    """Cells that are missing at the end are empty, as some spreadsheets leave them."""
    row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    if any(cell for n, cell in enumerate(cells) if n >= len(names) or not names[n]):
        problem = (
            f"this row has a value under none of the {count(len(row) - ('' in row), 'heading')}"
        )
        raise UsageError(problem, line=line, fix="name its column, or put the value in quotes")
    row.pop("", None)
    return row
