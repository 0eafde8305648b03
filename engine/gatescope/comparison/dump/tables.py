"""Dumps as tables: a row for each step, or a row for each value."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gatescope.comparison.dump.entry import MAX_VALUES, DumpEntry, parse_name
from gatescope.data.columns import is_clock
from gatescope.data.tables import TextTable
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import quoted

_ROLES = {
    "sequence": re.compile(r"(sequence|seq|series|batch|sample)([ _]?(id|index))?"),
    "step": re.compile(r"(time[ _]?)?step|t"),
    "unit": re.compile(r"unit|feature|channel"),
    "layer": re.compile(r"layer"),
    "value": re.compile(r"value|code"),
}
_PLOT_COLUMNS = ("plot", "series", "step", "steps", "unit", "units", "value")
_PLOTTED_VALUES = ("quantized", "float32", "float16", "reference", "run A", "run B", "run C")
_NUMBERED = re.compile(r"(.*?)[ _.\[(]*(\d{1,9})[\])]?")


def is_golden(table: TextTable) -> bool:
    return table.names == ("name", "index", "value")


def read_golden(table: TextTable) -> dict[str, Array]:
    """The arrays of golden vectors: a row for each value, with its place along each axis."""
    arrays = {}
    for name, part in _split(replace(table, numeric=(2,)), table.text(0)).items():
        values, last = part.numbers([2])[:, 0], part.rows[-1]
        shape = [int(size) + 1 for size in re.findall(r"\d+", last.cells[1])]
        is_complete = np.prod(shape, dtype=object) == len(values)
        if not is_complete or part.text(1) != [" ".join(map(str, at)) for at in np.ndindex(*shape)]:
            raise DataError(
                f"line {last.line}: {quoted(name)} lacks rows, or has them out of order"
            )
        is_whole = all(cell.lstrip("+-").isdigit() for cell in part.text(2))
        arrays[name] = values.reshape(shape).astype(np.int64 if is_whole else np.float64)
    return arrays


def table_entries(table: TextTable) -> tuple[list[DumpEntry], list[str]]:
    if table.names == _PLOT_COLUMNS:
        return _plot_entries(table), []
    roles = {
        role: column
        for column, name in reversed(list(enumerate(table.names)))
        for role, pattern in _ROLES.items()
        if pattern.fullmatch(name.lower()) and column in table.numeric
    }
    if "step" not in roles and _starts_with_counter(table):
        roles["step"] = 0
    is_long = {"unit", "value"} <= roles.keys()
    roles = {role: k for role, k in roles.items() if is_long or role not in ("unit", "value")}
    columns = [column for column in table.numeric if column not in roles.values()]
    clocks = [k for k in columns if len(columns) > 1 and is_clock(table, k)]
    columns = [column for column in columns if column not in clocks]
    if not (columns or is_long):
        raise DataError("no column holds values; check what separates them")
    notes = [f"Left out as time or index: column {table.listed(clocks)}."] if clocks else []
    if not any(table.names) and _is_numbering([table.rows[0].cells[k] for k in columns]):
        table = replace(table, rows=table.rows[1:])
        notes.append("The first row numbers the units, and was left out.")
    entries = []
    for name, part in _split(table, _row_names(table, roles.get("layer"))).items():
        entries += [_long(name, part, roles)] if is_long else _wide(name, part, roles, columns)
    return entries, notes


def _split(table: TextTable, names: Iterable[str]) -> dict[str, TextTable]:
    rows = defaultdict(list)
    for name, row in zip(names, table.rows, strict=True):
        rows[name].append(row)
    return {name: replace(table, rows=part) for name, part in rows.items()}


def _row_names(table: TextTable, layer: int | None) -> list[str]:
    """Each row's signal, where a column of text names it, as the tags of a serial log do."""
    names = [""] * len(table.rows)
    for column in (k for k in range(len(table.names)) if k not in table.numeric):
        tags = [cell.rstrip(":= ") for cell in table.text(column)]
        if all(map(parse_name, set(tags))):
            names = tags
    if layer is None:
        return names
    pairs = zip(_counts(table, layer).tolist(), names, strict=True)
    return [f"layer{k}_{name or 'output'}" for k, name in pairs]


def _is_numbering(cells: Sequence[str]) -> bool:
    return len(cells) > 3 and list(cells) == [str(k) for k in range(len(cells))]


def _starts_with_counter(table: TextTable) -> bool:
    """Whether an unnamed first column counts steps, perhaps afresh in each sequence."""
    if table.names[0] or len(table.numeric) < 2 or table.numeric[0] or len(table.rows) < 3:
        return False
    counts = table.numbers([0])[:, 0]
    rises = np.diff(counts) == 1
    return bool(
        counts[0] in (0, 1) and rises[:2].all() and (rises | (counts[1:] == counts[0])).all()
    )


def _counts(table: TextTable, column: int) -> Array:
    values = table.numbers([column])[:, 0]
    if (bad := (values < 0) | (values != np.trunc(values)) | (values > MAX_VALUES)).any():
        row = table.rows[int(bad.argmax())]
        raise DataError(
            f"line {row.line}, column {table.title(column)}: {quoted(row.cells[column])} is no "
            "count from 0"
        )
    return values.astype(np.int64)


def _places(table: TextTable, roles: dict[str, int], is_long: bool) -> Array | None:
    """Without a column of sequences, a new one starts wherever the step falls back."""
    if "step" not in roles:
        return None
    steps = _counts(table, roles["step"])
    if "sequence" in roles:
        return np.column_stack([_counts(table, roles["sequence"]), steps])
    restarts = np.diff(steps, prepend=steps[0] - 1) < (0 if is_long else 1)
    if is_long and len(np.unique([steps, _counts(table, roles["unit"])], axis=1).T) == len(steps):
        restarts[:] = False  # one sequence, sorted by unit
    return np.column_stack([np.cumsum(restarts), steps])


def _wide(
    name: str, table: TextTable, roles: dict[str, int], columns: list[int]
) -> list[DumpEntry]:
    """Columns titled as in cell_0, cell_1, output_0 hold several signals side by side."""
    is_clock_time = "step" in roles and table.names[roles["step"]].lower() == "t"
    places = None if is_clock_time else _places(table, roles, False)
    groups, columns = defaultdict(list), _by_number(table, columns)
    for column in columns:
        title = table.names[column]
        numbered = None if len(columns) == 1 and parse_name(title) else _NUMBERED.fullmatch(title)
        stem = numbered[1] if numbered else title
        groups[stem if not name and parse_name(stem) else name].append(column)
    if "" in groups and any(len(own) > 1 for stem, own in groups.items() if stem):
        others = table.listed(groups[""])
        raise DataError(f"some columns are named after signals, but not {others}")
    if "" in groups:  # a lone title such as "c" among "a", "b" and "d" names no signal
        return [DumpEntry("", table.numbers(columns), is_text=True, places=places)]
    return [
        DumpEntry(stem, table.numbers(own), is_text=True, places=places)
        for stem, own in groups.items()
    ]


def _by_number(table: TextTable, columns: list[int]) -> list[int]:
    """In the order of the numbers in their titles, if all have one."""
    titles = {k: found for k in columns if (found := _NUMBERED.fullmatch(table.names[k]))}
    stems = list(dict.fromkeys(title[1] for title in titles.values()))
    if len(titles) < len(columns):
        return columns
    return sorted(columns, key=lambda k: (stems.index(titles[k][1]), int(titles[k][2])))


def _long(name: str, table: TextTable, roles: dict[str, int]) -> DumpEntry:
    places = _places(table, roles, True)
    if places is None:
        raise DataError("a table with a row for each value needs a column named 'step'")
    units = _counts(table, roles["unit"])
    places, lines = np.unique(places, axis=0, return_inverse=True)
    shape = len(places), int(units.max()) + 1
    if shape[0] * shape[1] > MAX_VALUES:
        raise DataError(f"its steps and units span more than {MAX_VALUES:,} values")
    values, present = np.zeros(shape), np.zeros(shape, bool)
    values[lines, units], present[lines, units] = table.numbers([roles["value"]])[:, 0], True
    if present.sum() < len(units):
        raise DataError("it gives some units of a step twice; add a column named 'sequence'")
    return DumpEntry(name, values, is_text=True, places=places, present=present)


def _plot_entries(table: TextTable) -> list[DumpEntry]:
    """The maps of a saved Gates view, unless they pool several steps or units in a value."""
    rows = [
        row
        for row in table.rows
        if row.cells[1] in _PLOTTED_VALUES and row.cells[4] and parse_name(row.cells[0])
    ]
    maps = replace(table, rows=rows, numeric=(2, 3, 4, 5, 6))
    if not rows:
        raise DataError("these plots hold no signal's values; save the Gates view instead")
    if (maps.numbers([3, 5]) != 1).any():
        raise DataError("these plots hold means over steps or units; zoom in before saving them")
    roles = {"step": 2, "unit": 4, "value": 6}
    return [_long(name, part, roles) for name, part in _split(maps, maps.text(0)).items()]
