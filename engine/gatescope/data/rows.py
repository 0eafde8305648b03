"""Splitting a text file into rows of cells."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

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


def read_rows(path: Path, options: ImportOptions) -> tuple[list[Row], str]:
    """The rows that hold anything, and the delimiter."""
    text = _read_text(path, options.encoding)
    if text[:4].lower() == "sep=" and text[5:6] == "\n":  # Excel's own declaration
        delimiter, text = text[4], text[5:]
    else:
        delimiter = _DELIMITERS.get(options.delimiter) or _detect(text[: 2**20], options)
    try:
        return list(_split(text, delimiter)), delimiter
    except csv.Error as error:
        raise DataError(f"this is not a valid table ({error}); check its quotes") from error


def _read_text(path: Path, encoding: str) -> str:
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise DataError(
            f"it has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}. Use .npy"
        )
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise DataError(
            f"this is not {encoding} text; save it as CSV UTF-8, or name its encoding with "
            "--encoding (such as cp1252 or utf-16)"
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
    for name, delimiter in _DELIMITERS.items():
        if delimiter not in text or (name == options.decimal and '"' not in text):
            continue
        lines = (line.strip(" ") for line in text.split("\n") if line.strip() and line[0] != "#")
        reader = csv.reader(islice(lines, SAMPLE_ROWS), delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            # Spaces between the words of a label do not make columns.
            divided = [len(r) > 1 and (name != "space" or any(map(is_value, r))) for r in reader]
            below_titles = divided[divided.index(True) :] if any(divided) else []
            if 2 * sum(divided) > len(below_titles) and 5 * sum(divided) >= len(divided):
                return delimiter
    return _NO_DELIMITER
