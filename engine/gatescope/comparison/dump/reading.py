"""From a dump's file to its entries."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gatescope.comparison.dump.entry import MAX_VALUES, DumpEntry, parse_name
from gatescope.comparison.dump.options import DumpOptions
from gatescope.comparison.dump.tables import is_golden, read_golden, table_entries
from gatescope.data.readers import SUFFIXES, kind_of, read_arrays
from gatescope.data.tables import read_table
from gatescope.errors import DataError
from gatescope.layers import Array, Quantization, VaryingQuantization
from gatescope.util.text import listed, quoted

MAX_RAW_BYTES = 1 << 28
_TEXT_OPTION = re.compile(r"--(delimiter|decimal|encoding)\b")
#: What trace files and golden vectors hold besides signals.
_OWN_EXTRAS = ("layer", "model_output", "format_version", "what_if", "generated_input")


def read_dump(path: Path, options: DumpOptions) -> tuple[list[DumpEntry], list[str]]:
    """The entries, and notes on what was left out."""
    if path.is_dir():
        raise DataError("this is a folder; a dump is one file")
    suffix = path.suffix.lower()
    if options.dtype or not (suffix in SUFFIXES or suffix == ".log"):
        return [_raw(path)], []
    kind = kind_of(path)
    if kind == "arrays":
        return _array_entries(read_arrays(path))
    if kind != "table":
        raise DataError(f"this is {kind} data; a dump is .npz, .npy, CSV or raw binary values")
    try:
        return _table(path, options)
    except DataError as error:  # the table reader's advice names the input's options
        raise DataError(_TEXT_OPTION.sub(r"--dump-\1", str(error))) from error


def _table(path: Path, options: DumpOptions) -> tuple[list[DumpEntry], list[str]]:
    table = read_table(path, options.text)
    if is_golden(table):
        entries, notes = _array_entries(read_golden(table))
    else:
        entries, notes = table_entries(table)
    return entries, [*table.notes, *notes]


def _raw(path: Path) -> DumpEntry:
    size = path.stat().st_size
    if not size:
        raise DataError("the file is empty")
    if size > MAX_RAW_BYTES:
        raise DataError(f"it has {size:,} bytes; the limit for a raw dump is {MAX_RAW_BYTES:,}")
    return DumpEntry("", np.fromfile(path, np.uint8), is_raw=True)


def _array_entries(arrays: Mapping[str, Array]) -> tuple[list[DumpEntry], list[str]]:
    named = [name for name in arrays if parse_name(name)]
    others = [
        name
        for name in arrays
        if name not in named and not name.endswith(("_scale", "_zero_point"))
    ]
    if not named and len(others) != 1:
        raise DataError(
            f"none of its arrays ({_listed(list(arrays))}) is named after a signal, as in "
            "layer0_output, cell or model_output0"
        )
    if (total := sum(arrays[name].size for name in named or others)) > MAX_VALUES:
        raise DataError(f"it holds {total:,} values; the limit for a dump is {MAX_VALUES:,}")
    is_own = "format_version" in arrays
    unknown = [name for name in others if named and not (is_own and name.startswith(_OWN_EXTRAS))]
    notes = [f"Left out, as no signal's name: {_listed(unknown)}."] if unknown else []
    return [_entry(name, arrays) for name in named or others], notes


def _entry(name: str, arrays: Mapping[str, Array]) -> DumpEntry:
    values, scale = arrays[name], arrays.get(f"{name}_scale")
    if values.dtype.kind not in "biuf" or not values.size:
        raise DataError(f"{quoted(name) if name else 'it'} holds no real numbers")
    if scale is None or values.dtype.kind == "f":
        return DumpEntry(name, values)
    zero_point = arrays.get(f"{name}_zero_point", np.zeros((), int))
    for part, array in (("scale", scale), ("zero_point", zero_point)):
        is_finite = array.dtype.kind in "iuf" and np.isfinite(array).all()
        axes = zip(array.shape[::-1], values.shape[::-1], strict=False)
        fits = array.ndim <= values.ndim and all(size in (1, whole) for size, whole in axes)
        if not (is_finite and (fits or array.size == 1)):
            raise DataError(f"{quoted(f'{name}_{part}')} must be one number, or one for each value")
    if scale.size == zero_point.size == 1:
        return DumpEntry(name, values, format=Quantization(scale.item(), zero_point.item()))
    return DumpEntry(name, VaryingQuantization(scale, zero_point).dequantize(values))


def _listed(names: list[str]) -> str:
    return listed(map(quoted, names), 8)
