"""Labels and class names: reading them, and numbering the labels as the model's classes."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from gatescope.data.columns import is_clock, label_cells, special_column
from gatescope.data.options import ImportOptions
from gatescope.data.readers import kind_of, read_arrays
from gatescope.data.rows import read_text, split_rows
from gatescope.data.tables import LABEL_NAME, TextTable, read_table
from gatescope.data.truth import UNLABELLED, AnswerForm
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted, listed, quoted

LABEL_ARRAYS = ("labels", "label", "y")
MAX_CLASSES_BYTES = 2**24
_IGNORED = (-1, -100)  # what marks a step without a label; the second is PyTorch's
_NAMES_HEADER = re.compile(r"(class|label|category|display)?[ _]?names?|class(es)?|labels?", re.I)
_WHOLE = re.compile(r"[0-9]{1,9}(\.0*)?")


def answer_table(path: Path, options: ImportOptions) -> TextTable | None:
    """A file of labels or targets as a table; None if it holds arrays."""
    kind = kind_of(path)
    if kind not in ("table", "arrays"):
        raise DataError("labels and targets come from an .npy, .npz or CSV file")
    own = ImportOptions(encoding=options.encoding, decimal=options.decimal)
    return read_table(path, own) if kind == "table" else None


def answer_array(path: Path, usual: Sequence[str]) -> Array:
    """A file's only array, or the one with a usual name."""
    arrays = read_arrays(path)
    names = [name for name in arrays if name in usual or len(arrays) == 1]
    if not names:
        raise DataError(f"no array is named '{usual[0]}'; there are {_listed(list(arrays))}")
    return arrays[names[0]]


def read_labels(
    path: Path, options: ImportOptions, form: AnswerForm, files: Sequence[str] = ()
) -> Array:
    """Classes as numbers or names. A table may pair them with the names of a folder's `files`."""
    if (table := answer_table(path, options)) is None:
        return answer_array(path, LABEL_ARRAYS)
    filled = [k for k in range(len(table.names)) if any(table.text(k))]
    pairing = file_pairing(table, files)
    column = special_column(table, options.label_column, LABEL_NAME)
    if column is None:
        rest = [k for k in filled if not (pairing and k == pairing[0])]
        if len(rest) > 1 or any(table.names):
            rest = [k for k in rest if not is_clock(table, k)]
        if not rest:
            raise DataError(f"it has no column of labels, only {table.listed(filled)}")
        if len(rest) != 1:
            return _from_grid(table, rest, form)
        column = rest[0]
    labels = np.array(label_cells(table, column))
    return labels[pairing[1]] if pairing else labels


def as_labels(labels: Array, form: AnswerForm) -> Array:
    """[labels] or [sequences, steps], from a list, a column, a grid or one-hot rows."""
    if labels.dtype.kind not in "biufSU":
        raise DataError(f"the labels must be numbers or names; their type is {labels.dtype}")
    labels = labels.astype(np.uint8) if labels.dtype == bool else labels
    if labels.size == max(labels.shape, default=1):
        return labels.reshape(-1)
    given, width = labels.shape, labels.shape[-1]
    may_be_steps = form.each_step and labels.ndim == 2 and width != max(form.width or width, 2)
    is_marks = labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    if width > 1 and is_marks and not may_be_steps and (labels.sum(axis=-1) == 1).all():
        labels = labels.argmax(axis=-1)
    labels = labels.reshape([size for size in labels.shape if size != 1] or [1])
    if labels.ndim > 2:
        raise DataError(f"the labels have shape {list(given)}; give one class a sequence or a step")
    return labels


def _from_grid(table: TextTable, columns: Sequence[int], form: AnswerForm) -> Array:
    """A single row of classes, one-hot rows, or a row of steps for each sequence."""
    if len(table.rows) == 1:
        return np.array([label_cells(table, column)[0] for column in columns])
    with suppress(DataError):
        labels = as_labels(table.numbers(columns), form)
        if labels.ndim == 1 or (form.each_step and not any(table.names)):
            return labels
    raise DataError(
        f"the labels may be in column {table.listed(columns)}; choose with --label-column"
    )


def file_pairing(table: TextTable, files: Sequence[str]) -> tuple[int, list[int]] | None:
    """The column that names the files, if one does, and each file's row."""
    for column in range(len(table.names) if files else 0):
        rows = {cell.replace("\\", "/"): row for row, cell in enumerate(table.text(column))}
        found = []
        for file in map(PurePosixPath, files):
            spellings = [str(file), file.name] + [file.stem] * (column not in table.numeric)
            found.append(next((rows[name] for name in spellings if name in rows), None))
        if any(row is not None for row in found):
            if None in found:
                raise DataError(f"it has no row for {quoted(files[found.index(None)])}")
            return column, [row for row in found if row is not None]
    return None


def read_class_names(path: Path) -> tuple[str, ...]:
    """One on each line, with or without its number; one row; or JSON."""
    if (size := path.stat().st_size) > MAX_CLASSES_BYTES:
        raise DataError(f"it has {size:,} bytes; the limit for classes is {MAX_CLASSES_BYTES:,}")
    if path.suffix.lower() == ".json":
        return names_in_json(read_text(path))
    if kind_of(path) != "table":
        raise DataError("class names come from a text, CSV or JSON file")
    text = read_text(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        rows = [row.cells for row in split_rows(text, ImportOptions()).rows]
    else:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        numbered = [re.fullmatch(r"(\d+)[\s,;:]+(.+)", line) for line in lines]
        rows = [[*found.groups()] for found in numbered if found]
        rows = rows if len(rows) == len(lines) else [[line] for line in lines]
    rows = [row for row in rows if any(row)]
    if len(rows) == 1:
        cells = [cell for cell in rows[0] if cell]
        return parse_class_names(cells[0]) if len(cells) == 1 else tuple(cells)
    return _names_in_rows(rows)


def _names_in_rows(rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """From the column with a header for names, or the only one that is not their numbers."""
    width = max(map(len, rows), default=0)
    rows = [[*row, *[""] * (width - len(row))] for row in rows]
    headers = (k for k, row in enumerate(rows[:8]) if any(map(_NAMES_HEADER.fullmatch, row)))
    start = next(headers, -1) + 1
    titles = rows[start - 1] if start else [""] * width
    columns = {k: cells for k, cells in enumerate(zip(*rows[start:], strict=True)) if all(cells)}
    numbers = [k for k, cells in columns.items() if all(map(_WHOLE.fullmatch, cells))]
    texts = [k for k in columns if k not in numbers] or numbers[1:]
    named = [k for k in texts if _NAMES_HEADER.fullmatch(titles[k])] or texts
    if width == 1 and columns:
        return columns[0]
    if len(named) != 1:
        raise DataError("give one class name on each line, or a column 'name' with one in each row")
    if not numbers:
        return columns[named[0]]
    order = (int(float(cell)) for cell in columns[numbers[0]])
    return _in_order(list(zip(order, columns[named[0]], strict=True)))


def parse_class_names(text: str) -> tuple[str, ...]:
    """From a list with commas."""
    return tuple(name.strip() for name in text.strip().removesuffix(",").split(","))


def names_in_json(text: str) -> tuple[str, ...]:
    with suppress(ValueError, RecursionError, TypeError):
        content = json.loads(text)
        if isinstance(content, list) and all(isinstance(name, str | int) for name in content):
            return tuple(map(str, content))
        if isinstance(content, dict):
            is_by_name = all(type(value) is int for value in content.values())
            pairs = [(v, k) if is_by_name else (int(k), str(v)) for k, v in content.items()]
            return _in_order(pairs)
    raise DataError('give a list of names, as ["no", "yes"], or each with its number')


def _in_order(pairs: Sequence[tuple[int, str]]) -> tuple[str, ...]:
    numbers = sorted(number for number, _ in pairs)
    if numbers not in ([*range(len(pairs))], [*range(1, len(pairs) + 1)]):
        raise DataError("the classes' numbers must count up from 0 or 1, without gaps or repeats")
    return tuple(name for _, name in sorted(pairs))


def check_class_names(names: Sequence[str], width: int | None) -> None:
    """`width` is that of the model's output, if it is known."""
    if not all(names):
        raise DataError(f"name {names.index('') + 1} is empty")
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise DataError(f"{quoted(name)} is there twice")
        seen.add(name)
    if names and width and len(names) != max(width, 2):
        raise DataError(f"it has {counted(len(names), 'name')}, but {_model_has(width)}")


def as_classes(
    labels: Array, classes: Sequence[str], width: int | None, each_step: bool = False
) -> tuple[Array, tuple[str, ...], list[str]]:
    """Class numbers that an output of this width can give, the classes' names, and notes.

    An empty name marks a step of padding.
    """
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "backslashreplace")
    distinct, places = np.unique(labels, return_inverse=True)
    texts = [unicodedata.normalize("NFC", _spelled(value)) for value in distinct.tolist()]
    blank = {"", *map(str, _IGNORED)} if each_step else set()
    is_signs = set(texts) - {""} == {"-1", "1"} and (width or 3) <= 2
    blank -= {"-1"} if is_signs else set()
    used = [text for text in dict.fromkeys(texts) if text not in blank]
    if not used:
        raise DataError("no step has a label")
    try:
        values = [float(text) for text in used]
    except ValueError:
        numbers, classes, notes = _by_name(used, classes, width)
    else:
        count = len(classes) or (width and max(width, 2))
        if classes and set(used) <= set(classes):
            numbers, notes = _by_name(used, classes, width)[::2]
        elif is_signs:
            numbers, notes = [int(value > 0) for value in values], ["The label -1 is class 0."]
        elif bad := [t for t, v in zip(used, values, strict=True) if not _is_class(v)]:
            index = int(np.isin(places, [texts.index(text) for text in bad[:1000]]).argmax())
            raise DataError(
                f"the label at index {index} is {texts[places[index]]}; a class is a name or a "
                "whole number from 0. For regression, use --targets"
            )
        else:
            numbers, notes = _by_number(list(map(int, values)), count, width)
    by_text = dict(zip(used, numbers, strict=True))
    table = np.array([by_text.get(text, UNLABELLED) for text in texts], np.int64)
    return table[places], tuple(classes), notes


def spellings(labels: Array, numbers: Array) -> dict[int, str]:
    """For each class of `as_classes`, the first of its labels."""
    classes, firsts = np.unique(numbers, return_index=True)
    pairs = zip(classes.tolist(), labels[firsts].tolist(), strict=True)
    return {number: _spelled(label) for number, label in pairs if number != UNLABELLED}


def _spelled(label: object) -> str:
    label = label.decode("utf-8", "backslashreplace") if isinstance(label, bytes) else label
    return label.strip() if isinstance(label, str) else f"{label:.15g}"


def _is_class(value: float) -> bool:
    return 0 <= value < 2**31 and value.is_integer()


def _by_number(
    numbers: list[int], count: int | None, width: int | None
) -> tuple[list[int], list[str]]:
    low, high = min(numbers), max(numbers)
    if count and low and high == count:
        note = (
            f"The labels run from {low} to {high} and the model's classes from 0 to {count - 1}, "
            "so label 1 was taken for the first class."
        )
        return [number - 1 for number in numbers], [note]
    if count and high >= count:
        raise DataError(
            f"it has the label {high}, but {_model_has(width or count)}, numbered from 0. "
            "List the labels in the order of the outputs with --classes, or use --targets"
        )
    may_start_at_one = count and count > 2 and low and len(numbers) == count - 1
    return numbers, ["No label is 0; they are still taken to count from 0."] * bool(
        may_start_at_one
    )


def _by_name(
    used: Sequence[str], classes: Sequence[str], width: int | None
) -> tuple[list[int], Sequence[str], list[str]]:
    notes = []
    if not classes:
        classes = sorted(used)
        _check_spellings(classes)
        if width and len(classes) != max(width, 2):
            raise (UnplacedNamesError if len(classes) < width else DataError)(
                f"the labels have {counted(len(classes), 'name')} ({_listed(classes)}), but "
                f"{_model_has(width)}; name them all, in order, with --classes"
            )
        order = listed(f"{k} {quoted(name)}" for k, name in enumerate(classes))
        notes.append(
            f"Classes are numbered in alphabetical order: {order}. --classes gives another."
        )
    places = {_plain(name): k for k, name in enumerate(classes)}
    places |= {unicodedata.normalize("NFC", name): k for k, name in enumerate(classes)}
    if unknown := [name for name in used if name not in places and _plain(name) not in places]:
        raise DataError(f"the label {_listed(unknown)} is not among --classes {_listed(classes)}")
    return [places.get(name, places.get(_plain(name), 0)) for name in used], classes, notes


class UnplacedNamesError(DataError):
    """The labels name fewer classes than the model has, so their order is unknown."""


def _check_spellings(names: Sequence[str]) -> None:
    """Two spellings of one name would shift the number of every class after them."""
    seen: dict[str, str] = {}
    for name in names:
        if len(_plain(name)) > 1 and seen.setdefault(_plain(name), name) != name:
            raise DataError(
                f"the labels {quoted(seen[_plain(name)])} and {quoted(name)} look like one class; "
                "spell them alike, or name the classes with --classes"
            )


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". ")


def _model_has(width: int) -> str:
    return f"the model has {width} classes" if width > 1 else "the model's one output has 2 classes"


def _listed(names: Sequence[str]) -> str:
    return listed(map(quoted, names))
