"""Choosing a table's features, labels and sequences."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gatescope.data.dataset import Axes
from gatescope.data.dates import seconds_between
from gatescope.data.layout import Layout
from gatescope.data.numerals import parse
from gatescope.data.options import ImportOptions
from gatescope.data.rows import SAMPLE_ROWS
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.tables import LABEL_NAME, TextTable, find_columns
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted, quoted

_CLOCK = re.compile(
    r"(|t|ts|ms|#|n|no|id|idx|row|index|step|sample|frame|epoch|seconds|millis|unnamed"
    r"|(date|time|elapsed)[ _]?(time|stamp|step)?)([ _(\[:.].*)?",
    re.IGNORECASE,
)
_SEQUENCE_NAME = re.compile(r"(sequence|seq|series)([ _]?id)?", re.IGNORECASE)


def from_table(table: TextTable, layout: Layout, options: ImportOptions) -> RawInput:
    table = _numbering_settled(table, layout)
    chosen = find_columns(table.names, options.columns)
    targets = target_columns(table, options)
    label = special_column(table, options.label_column, LABEL_NAME, [*chosen, *targets])
    sequence = special_column(table, options.sequence_column, _SEQUENCE_NAME, chosen)
    notes = list(table.notes)
    if not chosen:
        named = {label: options.label_column, sequence: options.sequence_column}
        # A target is a feature too, unless the table fits the model only without it.
        if targets and len(_feature_columns(table, layout, named, [])) != layout.features:
            apart = named | dict.fromkeys(targets, options.target_column)
            named = apart if set(table.numeric) - set(apart) else named
        chosen = _feature_columns(table, layout, named, notes)
        label, sequence = (None if column in chosen else column for column in (label, sequence))
    if table.names[chosen[0]] and len(chosen) > 1:
        notes.append(f"The features are, in order: {table.listed(chosen)}.")
    label = None if targets else label
    if label is not None and options.label_column is None and not _holds_classes(table, label):
        notes.append(f"Left out column {table.title(label)}: not every row has a class in it.")
        label = None
    if label is not None:
        notes.append(f"Labels come from column {table.title(label)}.")

    values = table.numbers(chosen)
    labels = None if label is None else np.array(label_cells(table, label))
    if targets:
        labels = table.numbers(targets)
        notes.append(f"Targets come from column {table.listed(targets)}.")
    aims: dict[str, Any] = {
        "target_names": tuple(filter(None, (table.names[k] for k in targets))),
        "target_features": tuple(chosen.index(k) if k in chosen else None for k in targets),
    }
    width = len(values) if options.transpose else len(chosen)
    if layout.features in (None, width):
        if options.transpose:
            if targets:
                raise DataError("--target-column cannot go with --transpose; use --targets")
            return RawInput([EqualSequences(values.T[None])], notes)
        starts = [] if sequence is None else _changes(table.text(sequence))
        parts = np.split(np.arange(len(values)), starts)
        # A class that is repeated down a whole sequence is that sequence's.
        each_step = labels is not None and any((labels[k] != labels[k[0]]).any() for k in parts)
        each_step, blocks = each_step or bool(targets), []
        for rows in parts:
            answers = None if labels is None else labels[None, rows if each_step else rows[:1]]
            blocks.append(EqualSequences(values[None, rows], answers, each_step))
        axes = replace(_axes(table, chosen, len(parts[0]), notes), **aims)
        return RawInput(blocks, notes, axes=axes)
    if options.transpose or not _rows_are_sequences(values.shape, layout):
        raise _mismatch(table, chosen, layout, notes)
    block = EqualSequences(values.reshape(len(values), -1, layout.features or 1))
    axes = Axes(target_names=aims["target_names"])
    notes.append("Each row is a whole sequence, step after step.")
    return RawInput([block if labels is None else block.labelled(labels)], notes, axes=axes)


def _numbering_settled(table: TextTable, layout: Layout) -> TextTable:
    """Drop a first row of 0, 1, 2, ... if only then the rows make whole sequences; else warn."""
    if not table.may_be_numbered or len(table.rows) < 2:
        return table
    first, *rest = table.rows
    if (layout.length or 0) > 1 and len(rest) == layout.length:
        note = f"Line {first.line} numbers the columns, and was taken for the header."
        return replace(table, rows=rest, notes=(*table.notes, note))
    note = (
        f"Line {first.line} was read as data. If it is the numbered header that pandas writes, "
        "use --header yes."
    )
    return replace(table, notes=(*table.notes, note))


def _axes(table: TextTable, chosen: Sequence[int], steps: int, notes: list[str]) -> Axes:
    """The features' names, and the seconds a step that the first sequence's dates give."""
    rows = table.rows[: min(steps, SAMPLE_ROWS)]
    texts = [k for k in range(len(table.names)) if k not in table.numeric]
    spellings = [[row.cells[k] for row in rows] for k in texts]
    spellings += [
        [" ".join(pair) for pair in zip(*two, strict=True)] for two in pairwise(spellings)
    ]
    seconds = next(filter(None, map(seconds_between, spellings)), None)
    if seconds and seconds < 0:
        notes.append("The dates run backwards, but the rows were read from the top.")
    names = tuple(table.names[column] for column in chosen)
    return Axes(names if all(names) else (), seconds and abs(seconds))


def _feature_columns(
    table: TextTable, layout: Layout, taken: Mapping[int | None, str | None], notes: list[str]
) -> list[int]:
    """The numeric columns. A column's name leaves it out only if the table fits no better with it.

    `taken` has the columns of labels and sequences, each with its option if the user chose it.
    """
    numeric = [column for column in table.numeric if taken.get(column) is None]
    plain = [column for column in numeric if column not in taken]
    clocks = [column for column in plain if len(plain) > 1 and is_clock(table, column)]
    timeless = [column for column in plain if column not in clocks]
    # Sparse counts pass for clocks too, so those that really rise go first.
    counting = [k for k in plain if k not in clocks or not _rises(table, k)]
    with_labels = [column for column in numeric if column not in clocks]
    features = layout.features or 0
    # With as many columns as a whole sequence has values, each row is one.
    readings = [(timeless, features), (with_labels, features), (plain, features)]
    readings += [(counting, features), (numeric, features)]
    readings += [(each, features * (layout.length or 1)) for each in (plain, timeless)]
    fitting = (columns for columns, wanted in readings if columns and len(columns) == wanted)
    chosen = next(fitting, timeless or plain)
    if needed := [column for column in chosen if column in taken]:
        notes.append(
            f"Column {table.listed(needed)} is a feature, since the model needs it as one."
        )
    if len(chosen) == features and (rising := [k for k in chosen if _counts_time(table, k)]):
        notes.append(
            f"Column {table.listed(rising)} looks like a clock or an index, but the model needs "
            "it to have all its features. Check that none is missing, or choose with --columns."
        )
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


def target_columns(table: TextTable, options: ImportOptions) -> list[int]:
    if not (wanted := options.target_column):
        return []
    return find_columns(table.names, [wanted] if wanted in table.names else wanted.split(","))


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
    steps = _differences(table, column)
    return bool((steps >= 0).sum() >= 0.8 * len(steps)) if any(table.names) else _is_even(steps)


def _differences(table: TextTable, column: int) -> Array:
    cells = [row.cells[column] for row in table.rows[:SAMPLE_ROWS]]
    values = np.array([parse(cell.replace(",", "."), "point") for cell in cells], np.float64)
    return np.diff(np.where(np.isfinite(values), values, np.nan))


def _is_even(steps: Array) -> bool:
    return len(steps) > 1 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.05))


def _rises(table: TextTable, column: int) -> bool:
    steps = _differences(table, column)
    return len(steps) > 1 and bool((steps > 0).mean() >= 0.8)


def _counts_time(table: TextTable, column: int) -> bool:
    """Whether the values rise evenly, or rise under a clock's name."""
    is_named = bool(table.names[column]) and is_clock(table, column)
    return _is_even(_differences(table, column)) or (is_named and _rises(table, column))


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
