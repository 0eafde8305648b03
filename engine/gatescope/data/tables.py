"""CSV and TSV files as spreadsheets save them: the header, the body and its numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gatescope.data.dates import is_dated
from gatescope.data.numerals import Mark, evident_mark, is_value, parse
from gatescope.data.options import ImportOptions
from gatescope.data.rows import SAMPLE_ROWS, Row, SplitText, read_text, split_rows
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import listed, quoted

#: Also marks the header, which nothing else does in a table of nothing but text.
LABEL_NAME = re.compile(r"labels?|class|category|target", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|average|mean|count)\b.*", re.IGNORECASE)
_MOST_SUMMARIES = 6


def _listed(names: Sequence[str], columns: Sequence[int]) -> str:
    return listed(quoted(names[k]) if names[k] else str(k + 1) for k in columns)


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
    #: The first row reads 0, 1, 2, ..., but nothing shows whether that is data or a header.
    may_be_numbered: bool = False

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
    text = split_rows(read_text(path, options.encoding), options)
    rows, delimiter = text.rows, text.delimiter
    if not rows:
        raise DataError("the file holds no rows")
    typical = [row for row in rows[-SAMPLE_ROWS:] if not _is_comment(row)] or rows
    if text.is_capture:  # its messages have no say in the table's shape
        typical = [row for row in typical if any(map(is_value, row.cells))] or typical
    width = sorted(len(row.cells) for row in typical)[len(typical) // 2]
    numeric = _numeric_columns(typical[len(typical) > 1 :], width)
    header, start = _find_header(rows, numeric, width, options)
    for index, row in enumerate(rows[: start if numeric else SAMPLE_ROWS]):
        if len(row.cells) >= width and any(map(LABEL_NAME.fullmatch, row.cells)):
            header, start = row, max(start, index + 1)
            break
    body, skipped = _without_extras(rows[start:], header, width, text.is_capture)
    notes = [*text.notes, *_drop_cut_lines(body, header, numeric, text)]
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
    table = TextTable(tuple(names), body, numeric, delimiter, options.decimal)
    totals = _totals(table)
    skipped += [row.line for row in body[len(body) - totals :]]
    if skipped:
        lines = listed(map(str, sorted(skipped)), 8)
        notes.append(f"Skipped titles, comments or totals: line {lines}.")
    if header and options.header == "auto" and _counts_columns(header):
        notes.append(f"Line {header.line} numbers the columns, and was taken for the header.")
    return replace(
        table,
        rows=body[: len(body) - totals],
        notes=tuple(notes),
        may_be_numbered=not header and options.header == "auto" and _counts_columns(body[0]),
    )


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


def _counts_columns(row: Row) -> bool:
    """Whether the row is 0, 1, 2, ..., which is how pandas names unnamed columns."""
    cells = row.cells[not row.cells[0] :]
    return cells == [str(k) for k in range(len(cells))]


def _is_numbering(rows: Sequence[Row]) -> bool:
    """Whether the first row counts the columns, and is not spelled as the data below it is."""
    if not _counts_columns(rows[0]):
        return False
    if len(rows[0].cells) == 1:  # a signal may well start at 0, but pandas would write 0.0
        return any(re.fullmatch(r"-?\d+[.,]0", row.cells[0]) for row in rows[1:])
    has_fractions = any("." in cell or "," in cell for row in rows[1:] for cell in row.cells[1:])
    return has_fractions or not rows[0].cells[0]


def _without_extras(
    rows: Sequence[Row], header: Row | None, width: int, is_capture: bool
) -> tuple[list[Row], list[int]]:
    """The body, and the lines of the comments, repeated headers and remarks taken from it."""
    end = len(rows)
    while end and width > 1 and _is_remark(rows[end - 1]):
        end -= 1
    body, skipped = [], []
    for row in rows[:end]:
        is_message = is_capture and not any(map(is_value, row.cells))
        is_message |= is_capture and len(row.cells) != width and row.cells[0][:1].isalpha()
        # A row of data may happen to read as a numbered header does.
        is_header = header and row.cells == header.cells and not all(map(is_value, row.cells))
        if _is_comment(row) or is_message or is_header:
            skipped.append(row.line)
        else:
            body.append(row)
    return body, skipped + [row.line for row in rows[end:]]


def _is_remark(row: Row) -> bool:
    first = row.cells[0]
    return len(row.cells) == 1 and not is_value(first) and not first[0].isdigit()


def _drop_cut_lines(
    body: list[Row], header: Row | None, numeric: Sequence[int], text: SplitText
) -> Iterator[str]:
    """Remove a first or last line that a capture began or stopped in, and say so."""
    if len(body) < 3 or not numeric:
        return
    needed = numeric[-1] + 1

    def is_whole(row: Row) -> bool:
        return len(row.cells) >= needed and all(is_value(row.cells[k]) for k in numeric)

    first, last = body[0], body[-1]
    is_short = len(first.cells) < len(body[1].cells) or not first.cells[0]
    if (text.is_capture or (is_short and not header)) and not is_whole(first) and is_whole(body[1]):
        yield f"Left out line {body.pop(0).line}, which starts in the middle of a row."
    if last is not text.rows[-1] or _SUMMARY.fullmatch(last.cells[0]) or not is_whole(body[-2]):
        return
    # A spreadsheet ends every line, and writes the separators of empty cells.
    if not is_whole(last) and (not text.is_finished or text.last_width < needed):
        ends_early = all(is_value(last.cells[k]) for k in numeric if k < len(last.cells) - 1)
        ends_early &= len(last.cells) < needed or not last.cells[-1][-1:].isalnum()
        if ends_early or text.is_capture:
            yield f"Left out line {body.pop().line}, which is cut short."
    elif not text.is_finished and len(body) > 8:
        *others, own = (len(row.cells[-1].partition(".")[2]) for row in body[-SAMPLE_ROWS:])
        if len(set(others)) == 1 and own < others[0]:
            yield f"The last number of line {last.line} may be cut short: it has fewer decimals."


def _totals(table: TextTable) -> int:
    """How many rows at the end are totals: named so, and not data like the rows above them."""
    rows, count = table.rows, 0
    while count < min(_MOST_SUMMARIES, len(rows) - 1) and len(table.names) > 1:
        if not _SUMMARY.fullmatch(rows[-1 - count].cells[0]):
            break
        count += 1
    for totals in range(count, 0, -1):
        above = replace(table, rows=rows[:-totals])
        if all(_is_total(row, above) for row in rows[-totals:]):
            return totals
    return 0


def _is_total(row: Row, above: TextTable) -> bool:
    first = above.rows[-1].cells[0]
    if not first or is_value(first) or is_dated(first):
        return True
    if row.cells[0] in above.text(0):
        return False
    if not all(is_value(row.cells[column]) for column in above.numeric):
        return True
    matches = 0
    for column in above.numeric:
        with suppress(DataError):
            values, cell = above.numbers([column]), row.cells[column]
            stated = replace(above, rows=[row]).numbers([column]).item()
            rounding = 0.51 * 10.0 ** -len(re.split("[.,]", cell + ".")[1]) + 1e-6 * abs(stated)
            summaries = (values.sum(), values.mean(), len(values))
            matches += any(abs(stated - summary) <= rounding for summary in summaries)
    return 2 * matches > len(above.numeric)
