"""Splitting a text file into rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gatescope.data.captures import plotted_names, plotted_rows, tag_apart, without_stamps
from gatescope.data.limits import MAX_TEXT_BYTES
from gatescope.data.numerals import is_value
from gatescope.data.options import ImportOptions
from gatescope.errors import DataError

SAMPLE_ROWS = 200

# Commas and spaces also occur inside cells, so the rarer characters are tried first.
_DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_NO_DELIMITER = "\x1f"


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without empty ones at the end


class SplitText(NamedTuple):
    rows: list[Row]  # those that hold anything
    delimiter: str
    notes: tuple[str, ...] = ()
    is_capture: bool = False  # of a serial port, where messages come between the rows
    is_finished: bool = True  # the text ends with a line break
    last_width: int = 0  # the cells of the last line, empty ones included


def split_rows(text: str, options: ImportOptions) -> SplitText:
    notes: tuple[str, ...] = ()
    if (plain := without_stamps(text)) is not None:
        text, notes = plain, ("Left out the serial monitor's time stamps.",)
    if options.delimiter == "auto" and (names := plotted_names(text)):
        rows = [Row(0, list(names)), *sorted(map(Row._make, plotted_rows(text, names)))]
        return SplitText(rows, ",", notes, True, text.endswith("\n"))
    if text[:4].lower() == "sep=" and text[5:6] == "\n":  # Excel's own declaration
        delimiter, text = text[4], text[5:]
    else:
        delimiter = _DELIMITERS.get(options.delimiter) or _detect(text[: 2**20], options)
    text = _without_terminator(text, delimiter)
    try:
        rows = list(_split(text, delimiter))
    except csv.Error as error:
        raise DataError(f"this is not a valid table ({error}); check its quotes") from error
    last_width = text.rstrip("\n ").rpartition("\n")[2].count(delimiter) + 1
    head = [row.cells for row in rows[:SAMPLE_ROWS]]
    is_tagged = 2 * sum(tag_apart(cells) is not cells for cells in head) > len(head)
    if is_tagged:
        rows = [Row(line, tag_apart(cells)) for line, cells in rows]
    is_capture = bool(notes) or is_tagged
    return SplitText(
        rows, delimiter, notes, is_capture, text.endswith("\n"), last_width + is_tagged
    )


def _without_terminator(text: str, delimiter: str) -> str:
    """The text without another separator that ends most of its lines, as in "1,2,3;"."""
    lines = _sample(text[: 2**20])
    for mark in ";,|".replace(delimiter, ""):
        if 2 * sum(line.rstrip().endswith(mark) for line in lines) > len(lines):
            return re.sub(rf"(?m)[{mark}][ \t]*$", "", text)
    return text


def _sample(text: str) -> list[str]:
    lines = (line.strip(" ") for line in text.split("\n") if line.strip() and line[0] != "#")
    return list(islice(lines, SAMPLE_ROWS))


def read_text(path: Path, encoding: str | None = None) -> str:
    """`encoding` is that of --encoding. A file that the option does not cover must be UTF-8."""
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise DataError(
            f"it has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}. Use .npy"
        )
    try:
        return path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        other_way = ", or name its encoding with --encoding (such as cp1252 or utf-16)"
        raise DataError(
            f"this is not {encoding or 'utf-8'} text; save it as UTF-8{other_way * bool(encoding)}"
        ) from error
    except (LookupError, ValueError) as error:
        raise DataError(f"--encoding {encoding} is not a known encoding") from error


def _split(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for raw in reader:
        cells = list(map(str.strip, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells)


def _detect(text: str, options: ImportOptions) -> str:
    """The first delimiter that divides most rows, not counting titles above them."""
    lines = _sample(text)
    for name, delimiter in _DELIMITERS.items():
        if delimiter not in text or (name == options.decimal and '"' not in text):
            continue
        bare = [line.rstrip(delimiter + " ") for line in lines]
        only_ends = not any(delimiter in line for line in bare)
        if only_ends and 2 * sum(map(_holds_several_values, bare)) > len(bare):
            continue
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            # Spaces between the words of a label do not make columns.
            divided = [len(r) > 1 and (name != "space" or any(map(is_value, r))) for r in reader]
            below_titles = divided[divided.index(True) :] if any(divided) else []
            if 2 * sum(divided) > len(below_titles) and 5 * sum(divided) >= len(divided):
                return delimiter
    return _NO_DELIMITER


def _holds_several_values(line: str) -> bool:
    return not is_value(line) and sum(map(is_value, re.split(r"[,;|\s]+", line))) > 1
