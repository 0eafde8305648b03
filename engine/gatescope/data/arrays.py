"""Arrays, in NumPy's .npy and .npz files or in memory. Pickled objects are never loaded."""

import zipfile
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from gatescope.data.limits import check_size
from gatescope.errors import DataError, parsing
from gatescope.layers import Array
from gatescope.layers.tensor import detached
from gatescope.util.text import quoted

#: Input in memory: as an .npy file holds it, or an .npz file, or a folder with a file a sequence.
Arrays = Array | dict[str, Array] | list[Array]

MAP_FROM_BYTES = 2**24
_WIDEST_NUMBER = 16


def read_npy(path: Path) -> Array:
    """The array; mapped rather than read if the file is large."""
    with path.open("rb") as file:
        count, dtype = _check_header(file, path.stat().st_size)
    if dtype.itemsize > 4 or (dtype.kind == "f" and dtype != np.float32):  # it would be copied
        check_size([count])
    mapped = path.stat().st_size >= MAP_FROM_BYTES
    with parsing(DataError):
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None, allow_pickle=False))


def read_npz(path: Path) -> dict[str, Array]:
    with path.open("rb") as stream:
        with parsing(DataError):
            archive = zipfile.ZipFile(stream)
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise DataError("this archive holds no NumPy arrays; save a spreadsheet as CSV")
        values = 0
        for member in members:
            with parsing(DataError):
                file = archive.open(member)
            with file:
                values += _check_header(file, member.file_size)[0]
        check_size([values])
        arrays = {}
        for member in members:
            with parsing(DataError), archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = npy.read_array(file)
        return arrays


def read_raw(path: Path, dtype: str, width: int) -> Array:
    """Bare little-endian values, as [steps, width]."""
    if dtype == "none":
        raise DataError(
            "this is binary data with no header; if it holds bare values, state their type with "
            "--raw-dtype (such as float32 or int16), or else save it as .npy or CSV"
        )
    stored, size = np.dtype(dtype).newbyteorder("<"), path.stat().st_size
    if size % (width * stored.itemsize):
        raise DataError(
            f"its {size:,} bytes are no whole number of steps of {width} {dtype} values; "
            "check --raw-dtype"
        )
    check_size([size // stored.itemsize])
    return np.fromfile(path, stored).reshape(-1, width)


def as_array(value: object) -> Array:
    """A copy, so that the caller may go on to change theirs. A mapped file stays mapped."""
    try:
        array = np.asarray(detached(value))
    except (ValueError, TypeError, RuntimeError) as error:  # a framework's tensor may refuse
        raise DataError(f"it cannot become one array ({error})") from error
    if np.ma.is_masked(value):
        raise DataError("some of its values are masked; fill them in or leave them out")
    if isinstance(value, np.memmap):
        return array
    check_size(array.shape)
    return array.copy()


def as_arrays(value: object) -> Arrays:
    """A list stays one only if its sequences differ in shape."""
    if isinstance(value, Mapping):
        return {str(name): as_array(array) for name, array in value.items()}
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        sequences = [as_array(sequence) for sequence in value]
        return sequences if len({x.shape for x in sequences}) > 1 else np.stack(sequences)
    array = as_array(value)
    if array.ndim == 0:
        kind = type(value).__name__
        raise DataError(f"it must be a path, an array, or a dict or list of arrays; not {kind}")
    if array.dtype.hasobject and array.ndim == 2 and hasattr(value, "columns"):  # a data frame
        for name, cells in zip(value.columns, array.T, strict=False):
            if not all(isinstance(cell, Real | np.bool_) for cell in cells):
                raise DataError(
                    f"there are values that are not numbers in the column {quoted(str(name))}; "
                    "pass the features' columns alone, and any classes as labels"
                )
        return array.astype(np.float64)
    return as_arrays(list(array)) if array.dtype.hasobject and array.ndim == 1 else array


def named_arrays(arrays: Arrays) -> dict[str, Array]:
    """By name, as `read_arrays` gives a file's. A list has no array with a name."""
    if isinstance(arrays, list):
        return {}
    return dict(arrays) if isinstance(arrays, dict) else {"": arrays}


def write_arrays(arrays: Arrays, stem: Path) -> Path:
    """Save them as the file or folder that reads as the same input, and return its path."""
    if isinstance(arrays, list):
        stem.mkdir()
        for number, sequence in enumerate(arrays):
            write_arrays(sequence, stem / str(number))
        return stem
    if isinstance(arrays, dict):
        path = stem.with_suffix(".npz")
        with path.open("wb") as file:
            write_npz(file, arrays)
        return path
    np.save(path := stem.with_suffix(".npy"), arrays, allow_pickle=False)
    return path


def write_npz(file: IO[bytes], arrays: Mapping[str, Array], compress: bool = False) -> None:
    """Unlike `np.savez`, this takes any name for an array, and never pickles in any NumPy."""
    with zipfile.ZipFile(
        file, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    ) as archive:
        for name, array in arrays.items():
            if np.asarray(array).dtype.hasobject:
                raise DataError(f"'{name}' holds Python objects, not numbers")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def _check_header(file: IO[bytes], size: int) -> tuple[int, np.dtype[Any]]:
    """The number and type of the values that the header declares, if the file can hold them."""
    with parsing(DataError):
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise DataError(
            "it holds pickled Python objects, which are never loaded; save sequences of unequal "
            "length as separate files in a folder"
        )
    count = int(np.prod(shape, dtype=object))
    if count * dtype.itemsize > size - file.tell():
        raise DataError(f"the file is truncated: it is too short for its shape {list(shape)}")
    return count * max(1, dtype.itemsize // _WIDEST_NUMBER), dtype
