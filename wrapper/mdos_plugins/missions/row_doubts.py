"""Rows of a table that may be no jobs. Each sign can be chance, so a person is asked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

Row = Mapping[str, str]
_DECIMAL_MARKS = ".,"


def doubtful_rows(lines: Sequence[tuple[int, Row]], path: str) -> Iterator[tuple[int, str]]:
    """The number of each such row, and the sign. `lines` has each row after its line's number."""
    rows = [row for _, row in lines]
    if len(rows) < 3 or len(rows[0]) < 2:
        return
    if column := _labelled_column(rows):
        problem = f"the first row may be part of the header, since its `{column}` is no number"
        yield 1, f"{path}:{lines[0][0]}: {problem}"
    if column := _summed_column(rows):
        problem = f"the last row may be a total, since its `{column}` is the sum of those above"
        yield len(rows), f"{path}:{lines[-1][0]}: {problem}"


def _labelled_column(rows: Sequence[Row]) -> str:
    """A column of numbers in which the first row has something else, such as a unit."""
    first, *below = rows
    for column, cell in first.items():
        values = [row[column] for row in below if row[column]]
        if cell and values and not _is_number(cell) and all(map(_is_number, values)):
            return column
    return ""


def _summed_column(rows: Sequence[Row]) -> str:
    *above, last = rows
    for column, cell in last.items():
        for mark in _DECIMAL_MARKS:
            if not (total := _amount(cell, mark)):
                continue
            amounts = (_amount(row[column], mark) for row in above)
            terms = [amount for amount in amounts if amount]
            is_counting = terms == [1, 2]  # Rows that are numbered 1, 2 and 3.
            if len(terms) > 1 and not is_counting and sum(terms) == total:
                return column
    return ""


def _is_number(cell: str) -> bool:
    return any(_amount(cell, mark) is not None for mark in _DECIMAL_MARKS)


def _amount(cell: str, mark: str) -> Decimal | None:
    """The number in a cell whose decimal mark is `mark`, without its currency and grouping."""
    figure = "".join(c for c in cell if c.isalnum() or c in ("-", mark)).replace(mark, ".")
    return Decimal(figure) if re.fullmatch(r"-?\d{1,20}(\.\d+)?", figure) else None
