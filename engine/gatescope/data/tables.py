"""CSV and TSV files as spreadsheets save them: the header, the body and its numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gatescope.data.numerals import Mark, evident_mark, is_value, parse
from gatescope.data.options import ImportOptions
from gatescope.data.rows import SAMPLE_ROWS, Row, read_rows
from gatescope.errors import DataError
from gatescope.layers import Array

#: Also marks the header, which nothing else does in a table of nothing but text.
LABEL_NAME = re.compile(r"labels?|class|category|target", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|average|mean|count)\b.*", re.IGNORECASE)


def quoted(text: str) -> str:
    return f"'{text[:40]}…'" if len(text) > 40 else f"'{text}'"


def _listed(names: Sequence[str], columns: Sequence[int]) -> str:
    titles = (quoted(names[k]) if names[k] else str(k + 1) for k in columns[:12])
    return ", ".join(titles) + ", …" * (len(columns) > 12)


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The columns that names, numbers (from 1) and ranges such as 2-7 stand for."""
    return [column for each in wanted for column in _find(names, each.strip())]


def _find(names: Sequence[str], wanted: str) -> list[int]:
    for fold in (str, str.casefold):
        named = [k for k, name in enumerate(names) if name and fold(name) == fold(wanted)]
        if len(named) > 1:
            raise DataError(f"several columns are named {quoted(wanted)}; give a number")
        if named:
            return named
    span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", wanted)
    if span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
        return list(range(int(span[1]) - 1, int(span[2] or span[1])))
    known = _listed(names, range(len(names)))
    raise DataError(f"there is no column {quoted(wanted)}; there are {known}")


@dataclass(frozen=True, eq=False)
class TextTable:
    names: tuple[str, ...]  # one for each column; empty where the file gives none
    rows: Sequence[Row]  # the body, each row as wide as `names`
    numeric: tuple[int, ...]  # the columns that hold numbers
    delimiter: str
    decimal: str  # as in `ImportOptions`
    notes: tuple[str, ...] = ()

    def title(self, column: int) -> str:
        """The column's name in a message."""
        return self.listed([column])

    def listed(self, columns: Sequence[int]) -> str:
        return _listed(self.names, columns)

    def text(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def numbers(self, columns: Sequence[int]) -> Array:
        """float64 [rows, columns]. Anything but a finite number is reported with its place."""
        values = np.empty((len(self.rows), len(columns)))
        for index, column in enumerate(columns):
            values[:, index] = self._parsed(self.text(column))
        bad = ~(np.abs(values) <= np.finfo(np.float32).max)
        if bad.any():
            row, index = divmod(int(bad.argmax()), len(columns))
            raise self._problem(self.rows[row], columns[index])
        return values

    def _parsed(self, cells: list[str]) -> Array:
        """NaN where a cell is no number."""
        plain = [cell.replace(",", ".") for cell in cells] if self._mark == "comma" else cells
        joined = "".join(cells)
        if "_" not in joined and not (self._mark == "comma" and "." in joined):
            with suppress(ValueError):  # then some cell needs the slower, more lenient reading
                return np.array(plain, np.float64)
        return np.array([parse(cell, self._mark) for cell in cells], np.float64)

    @cached_property
    def _mark(self) -> Mark:
        if self.decimal != "auto":
            return "point" if self.decimal == "point" else "comma"
        if evident := evident_mark(row.cells[column] for row, column in self._cells_with(",.")):
            return evident
        for row, column in self._cells_with(","):
            if self.delimiter == ";":
                return "comma"
            raise DataError(
                f"{self._place(row, column)}: the comma in {quoted(row.cells[column])} may "
                "mark decimals or thousands; use --decimal comma or --decimal point"
            )
        return "point"

    def _cells_with(self, characters: str) -> Iterator[tuple[Row, int]]:
        search = re.compile(f"[{characters}]").search
        return ((row, k) for row in self.rows for k in self.numeric if search(row.cells[k]))

    def _place(self, row: Row, column: int) -> str:
        return f"line {row.line}, column {self.title(column)}"

    def _problem(self, row: Row, column: int) -> DataError:
        cell = row.cells[column]
        if not cell:
            cause = "the value is missing"
        elif parse(cell, self._mark) is not None:
            cause = f"the value is {quoted(cell)}; input must be finite, not NaN or infinity"
        elif evident_mark([cell]):
            cause = f"{quoted(cell)} is not a number with a decimal {self._mark}; see --decimal"
        else:
            cause = f"{quoted(cell)} is not a number"
        return DataError(f"{self._place(row, column)}: {cause}")


def read_table(path: Path, options: ImportOptions | None = None) -> TextTable:
    """Find the header and body among titles, comments, empty rows and totals."""
    options = options or ImportOptions()
    rows, delimiter = read_rows(path, options)
    if not rows:
        raise DataError("the file holds no rows")
    typical = [row for row in rows[-SAMPLE_ROWS:] if not _is_comment(row)] or rows
    width = sorted(len(row.cells) for row in typical)[len(typical) // 2]
    numeric = _numeric_columns(typical[len(typical) > 1 :], width)
    header, start = _find_header(rows, numeric, width, options)
    for index, row in enumerate(rows[: start if numeric else SAMPLE_ROWS]):
        if len(row.cells) >= width and any(map(LABEL_NAME.fullmatch, row.cells)):
            header, start = row, max(start, index + 1)
            break
    body, skipped = _without_extras(rows[start:], header, width)
    skipped = [row.line for row in rows[:start] if row is not header] + skipped
    if not body:
        raise DataError("the table has no rows below its header")
    names = [*header.cells] if header else []
    names[:1] = [name.lstrip("# ") for name in names[:1]]
    width = max(width, len(names))
    for row in body:
        if len(row.cells) > width:
            raise DataError(
                f"line {row.line} has {len(row.cells)} cells, but most rows have {width}; "
                "check --delimiter and --decimal"
            )
        row.cells.extend([""] * (width - len(row.cells)))
    names += [""] * (width - len(names))
    lines = ", ".join(map(str, skipped[:8])) + ", …" * (len(skipped) > 8)
    notes = (f"Skipped titles, comments or totals: line {lines}.",) if skipped else ()
    return TextTable(tuple(names), body, numeric, delimiter, options.decimal, notes)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and not is_value(row.cells[0])


def _numeric_columns(rows: Sequence[Row], width: int) -> tuple[int, ...]:
    def holds_numbers(column: int) -> bool:
        cells = [row.cells[column] for row in rows if any(row.cells[column : column + 1])]
        return bool(cells) and 2 * sum(map(is_value, cells[-30:])) >= len(cells[-30:])

    return tuple(filter(holds_numbers, range(width)))


def _find_header(
    rows: Sequence[Row], numeric: Sequence[int], width: int, options: ImportOptions
) -> tuple[Row | None, int]:
    """The row of names, if any, and the index at which the body starts."""

    def values(row: Row) -> int:
        cells = (row.cells[k] for k in numeric if k < len(row.cells))
        return 0 if _is_comment(row) else sum(map(is_value, cells))

    head = rows[:SAMPLE_ROWS]
    full = next((k for k, row in enumerate(head) if values(row) == len(numeric)), len(head))
    wide = [k for k in range(full) if len(head[k].cells) >= width and not values(head[k])]
    if wide and options.header != "no":
        # Of two rows of text, the second holds units, unless the first is a title.
        has_units = width > 1 and wide[-1] - 1 in wide and all(head[wide[-1] - 1].cells[1:])
        below = head[wide[-1] + 1].cells if wide[-1] + 1 < full else []
        short_units = any(below[k] and not is_value(below[k]) for k in numeric if k < len(below))
        short_units = short_units and not values(head[wide[-1] + 1])
        return head[wide[-1] - has_units], wide[-1] + 1 + short_units
    first = next((k for k, row in enumerate(head) if values(row) or len(row.cells) >= width > 1), 0)
    if options.header == "yes" or (options.header == "auto" and _is_numbering(head[first:])):
        return head[first], first + 1
    return None, first


def _is_numbering(rows: Sequence[Row]) -> bool:
    """Whether the first row is 0, 1, 2, ..., which is how pandas names unnamed columns."""
    cells = rows[0].cells
    indexed = not cells[0]
    if cells[indexed:] != [str(k) for k in range(len(cells) - indexed)] or len(cells) < 2:
        return False
    return indexed or any("." in cell or "," in cell for row in rows[1:] for cell in row.cells[1:])


def _without_extras(
    rows: Sequence[Row], header: Row | None, width: int
) -> tuple[list[Row], list[int]]:
    """The body, and the lines of the comments, repeated headers and footers taken from it."""
    end = len(rows)
    while end and width > 1 and _is_footer(rows[end - 1]):
        end -= 1
    body, skipped = [], []
    for row in rows[:end]:
        if _is_comment(row) or (header and row.cells == header.cells):
            skipped.append(row.line)
        else:
            body.append(row)
    return body, skipped + [row.line for row in rows[end:]]


def _is_footer(row: Row) -> bool:
    first = row.cells[0]
    is_remark = len(row.cells) == 1 and not is_value(first) and not first[0].isdigit()
    return is_remark or bool(_SUMMARY.fullmatch(first))
