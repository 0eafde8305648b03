"""The class of each sequence, from a file of its own."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from gatescope.data.columns import is_clock, label_cells, special_column
from gatescope.data.options import ImportOptions
from gatescope.data.readers import kind_of, read_arrays
from gatescope.data.tables import LABEL_NAME, TextTable, read_table
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import quoted

LABEL_ARRAYS = ("labels", "label", "y")


def read_labels(path: Path, options: ImportOptions, files: Sequence[str] = ()) -> Array:
    """Classes as numbers or names. A table may pair them with the names of a folder's `files`."""
    kind = kind_of(path)
    if kind == "table":
        return _from_table(path, options, files)
    if kind != "arrays":
        raise DataError("labels come from an .npy, .npz or CSV file")
    arrays = read_arrays(path)
    names = [name for name in arrays if name in LABEL_ARRAYS or len(arrays) == 1]
    if not names:
        raise DataError(f"no array is named 'labels'; there are {', '.join(map(quoted, arrays))}")
    return flattened(arrays[names[0]])


def flattened(labels: Array) -> Array:
    """One class an entry, from a list, a single column or one-hot rows."""
    if labels.dtype.kind not in "biufSU":
        raise DataError(f"the labels must be numbers or names; their type is {labels.dtype}")
    if labels.size == max(labels.shape, default=1):
        return labels.reshape(-1)
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return np.asarray(labels.argmax(axis=1))
    raise DataError(f"the labels have shape {list(labels.shape)}; give one class a sequence")


def _from_table(path: Path, options: ImportOptions, files: Sequence[str]) -> Array:
    table = read_table(path, ImportOptions(encoding=options.encoding))
    filled = [k for k in range(len(table.names)) if any(table.text(k))]
    pairing = next(filter(None, (_pairing(table, k, files) for k in filled)), None)
    column = special_column(table, options.label_column, LABEL_NAME)
    if column is None:
        rest = [k for k in filled if not (pairing and k == pairing[0])]
        if len(rest) > 1 or any(table.names):
            rest = [k for k in rest if not is_clock(table, k)]
        if not rest:
            raise DataError(f"it has no column of labels, only {table.listed(filled)}")
        if len(rest) != 1:
            return _from_grid(table, rest)
        column = rest[0]
    labels = np.array(label_cells(table, column))
    return labels[pairing[1]] if pairing else labels


def _from_grid(table: TextTable, columns: Sequence[int]) -> Array:
    """A single row of classes, or one-hot rows."""
    if len(table.rows) == 1:
        return np.array([label_cells(table, column)[0] for column in columns])
    try:
        return flattened(table.numbers(columns))
    except DataError as error:
        raise DataError(
            f"the labels may be in column {table.listed(columns)}; choose with --label-column"
        ) from error


def _pairing(table: TextTable, column: int, files: Sequence[str]) -> tuple[int, list[int]] | None:
    """The column and each file's row, if the column names the files."""
    rows = {cell.replace("\\", "/"): row for row, cell in enumerate(table.text(column))}
    found = []
    for file in map(PurePosixPath, files):
        spellings = [str(file), file.name] + [file.stem] * (column not in table.numeric)
        found.append(next((rows[name] for name in spellings if name in rows), None))
    if all(row is None for row in found):
        return None
    if None in found:
        raise DataError(f"it has no label for {quoted(files[found.index(None)])}")
    return column, [row for row in found if row is not None]


def _check_spellings(names: Sequence[str]) -> None:
    """Two spellings of one name would shift the number of every class after them."""
    seen: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:
            raise DataError(
                f"the labels {quoted(seen[plain])} and {quoted(name)} look like one class; "
                "spell them alike, or number the classes"
            )


def as_classes(labels: Array) -> tuple[Array, tuple[str, ...]]:
    """Class indices, and a note on how any names were numbered."""
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "backslashreplace")
    if labels.dtype.kind == "U":
        try:
            labels = labels.astype(np.float64)
        except ValueError:
            composed = [unicodedata.normalize("NFC", name) for name in labels]
            names, classes = np.unique(composed, return_inverse=True)
            _check_spellings(names.tolist())
            listed = ", ".join(f"{k} {quoted(str(name))}" for k, name in enumerate(names[:12]))
            more = ", …" * (len(names) > 12)
            return classes, (f"Classes are numbered in alphabetical order: {listed}{more}.",)
    bad = ~((labels >= 0) & (labels < 2**31) & (labels == np.round(labels.astype(np.float64))))
    if bad.any():
        raise DataError(
            f"the label at index {bad.argmax()} is {labels[bad.argmax()]}; a class is a name or "
            "a whole number from 0"
        )
    return labels.astype(np.int64), ()
