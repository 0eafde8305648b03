"""Choosing a table's features, labels and sequences."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gatescope.data.layout import Layout
from gatescope.data.numerals import parse
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.tables import LABEL_NAME, TextTable, find_columns, quoted
from gatescope.errors import DataError
from gatescope.util.text import counted

_CLOCK = re.compile(
    r"(|t|ts|ms|#|n|no|id|idx|row|index|step|sample|frame|epoch|seconds|millis|unnamed"
    r"|(date|time|elapsed)[ _]?(time|stamp|step)?)([ _(\[:.].*)?",
    re.IGNORECASE,
)
_SEQUENCE_NAME = re.compile(r"(sequence|seq|series)([ _]?id)?", re.IGNORECASE)


def from_table(table: TextTable, layout: Layout, options: ImportOptions) -> RawInput:
    chosen = find_columns(table.names, options.columns)
    label = special_column(table, options.label_column, LABEL_NAME, chosen)
    sequence = special_column(table, options.sequence_column, _SEQUENCE_NAME, chosen)
    notes = list(table.notes)
    chosen = chosen or _feature_columns(table, layout, (label, sequence), notes)
    if table.names[chosen[0]] and len(chosen) > 1:
        notes.append(f"The features are, in order: {table.listed(chosen)}.")
    if label is not None and options.label_column is None and not _holds_classes(table, label):
        notes.append(f"Left out column {table.title(label)}: not every row has a class in it.")
        label = None
    if label is not None:
        notes.append(f"Labels come from column {table.title(label)}.")

    values = table.numbers(chosen)
    labels = None if label is None else np.array(label_cells(table, label))
    width = len(values) if options.transpose else len(chosen)
    if layout.features in (None, width):
        if options.transpose:
            return RawInput([EqualSequences(values.T[None])], notes)
        starts = [] if sequence is None else _changes(table.text(sequence))
        parts = np.split(np.arange(len(values)), starts)
        blocks = [
            EqualSequences(values[None, k], None if labels is None else labels[None, k])
            for k in parts
        ]
        return RawInput(blocks, notes)
    if options.transpose or not _rows_are_sequences(values.shape, layout):
        raise _mismatch(table, chosen, layout, notes)
    block = EqualSequences(values.reshape(len(values), -1, layout.features or 1))
    notes.append("Each row is a whole sequence, step after step.")
    return RawInput([block if labels is None else block.labelled(labels)], notes)


def _feature_columns(
    table: TextTable, layout: Layout, taken: Sequence[int | None], notes: list[str]
) -> list[int]:
    """The numeric columns, without any that count time or rows."""
    chosen = [column for column in table.numeric if column not in taken]
    features = layout.features or 0
    fits = len(chosen) in (features, features * (layout.length or 1))
    # Without names, a rising column is taken for a clock only if it is one too many.
    if len(chosen) > 1 and (any(table.names) or not fits):
        chosen = [column for column in chosen if not is_clock(table, column)]
    if not chosen:
        last = table.rows[-1]
        raise DataError(
            f"no column holds numbers (line {last.line} starts with {quoted(last.cells[0])}); "
            "check --delimiter, or choose with --columns"
        )
    others = [column for column in range(len(table.names)) if column not in (*chosen, *taken)]
    if unused := [column for column in others if any(table.text(column))]:
        notes.append(f"Left out as time, index or text: column {table.listed(unused)}.")
    return chosen


def special_column(
    table: TextTable, wanted: str | None, usual: re.Pattern[str], taken: Sequence[int] = ()
) -> int | None:
    """The column that the user named, or else one with a usual name."""
    if wanted is not None:
        return find_columns(table.names, [wanted])[0]
    named = (k for k, name in enumerate(table.names) if usual.fullmatch(name) and k not in taken)
    return next((k for k in named if any(table.text(k))), None)


def label_cells(table: TextTable, column: int) -> list[str]:
    """The column's classes, with each whole number in one spelling."""
    for row in table.rows:
        if not row.cells[column]:
            raise DataError(f"line {row.line}, column {table.title(column)}: the label is missing")
    if column not in table.numeric:
        return table.text(column)
    return [f"{value:.15g}" for value in table.numbers([column])[:, 0]]


def _holds_classes(table: TextTable, column: int) -> bool:
    try:
        cells = label_cells(table, column)
    except DataError:
        return False
    return column not in table.numeric or all(map(str.isdigit, cells))


def is_clock(table: TextTable, column: int) -> bool:
    """Whether the column counts time or rows: it rises, and has a name for that or comes first."""
    name = table.names[column]
    if not _CLOCK.fullmatch(name) or (not name and column > 0):
        return False
    cells = [row.cells[column] for row in table.rows[:200]]
    values = [parse(cell.replace(",", "."), "point") for cell in cells]
    steps = np.diff(np.array(values, np.float64))
    if any(table.names):
        return bool((steps >= 0).sum() >= 0.8 * len(steps))
    return len(steps) > 1 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.05))


def _changes(cells: Sequence[str]) -> list[int]:
    """Where a new value starts. An empty cell continues the one above, as merged cells do."""
    filled = [(k, cell) for k, cell in enumerate(cells) if cell]
    return [k for (_, last), (k, cell) in pairwise(filled) if cell != last]


def _rows_are_sequences(shape: Sequence[int], layout: Layout) -> bool:
    rows, columns = shape
    if layout.features == 1 and rows == 1:
        return True
    return layout.length is not None and columns == layout.length * (layout.features or 0)


def _mismatch(table: TextTable, chosen: list[int], layout: Layout, notes: list[str]) -> DataError:
    advice = "choose with --columns"
    if len(table.rows) == layout.features:
        advice += ", or use --transpose if each row is a feature"
    if table.delimiter == "," and len(chosen) == 2 * (layout.features or 0):
        advice += ", or use --decimal comma if the commas are decimal marks"
    return DataError(
        f"it has {counted(len(table.rows), 'row')} of {counted(len(chosen), 'numeric column')} "
        f"({table.listed(chosen)}), but input '{layout.port.name}' takes {layout.expected}; "
        + " ".join([f"{advice}.", *notes])
    )
