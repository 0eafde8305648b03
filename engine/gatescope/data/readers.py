"""Telling data files apart, and reading any one of them as sequences."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from gatescope.data.arrays import read_npy, read_npz
from gatescope.data.calls import as_sequences
from gatescope.data.columns import from_table
from gatescope.data.fitting import assign
from gatescope.data.layout import Layout, main_port
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.tables import find_columns, quoted, read_table
from gatescope.data.values import check_numbers
from gatescope.errors import DataError, GatescopeError
from gatescope.graph.model import Model
from gatescope.layers import Array

Kind = Literal["arrays", "table", "audio", "image", "folder"]

#: The kind of data that each file name ending stands for.
SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".npy", ".npz"), "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "table"),
    **dict.fromkeys((".wav", ".flac"), "audio"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff"), "image"),
    **dict.fromkeys((".webp", ".pgm", ".ppm"), "image"),
}
_SIGNATURES: dict[bytes, Kind] = {
    b"\x93NUMPY": "arrays",
    b"PK\x03\x04": "arrays",
    b"fLaC": "audio",
    b"\x89PNG": "image",
    b"\xff\xd8\xff": "image",
}


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file in any error that its content or the system causes."""
    try:
        yield
    except GatescopeError as error:
        raise DataError(f"{path}: {error}") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise DataError(f"{path}: there is not enough memory to hold it") from error


def kind_of(path: Path) -> Kind:
    """By content where it tells, else by name."""
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise DataError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise DataError("this is a Git LFS pointer, not the data; fetch it with 'git lfs pull'")
    if head[8:12] == b"WAVE":
        return "audio"
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    named = SUFFIXES.get(path.suffix.lower())
    if named == "arrays":
        raise DataError(f"the content is not that of a {path.suffix} file")
    if named is None and b"\0" in head:
        raise DataError(f"this is not a data file; supported are {', '.join(SUFFIXES)}")
    return named or "table"


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file by name, or that of an .npy file under the name ""."""
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    return read_npz(path) if is_archive else {"": read_npy(path)}


def inputs_among(
    arrays: dict[str, Array], model: Model, options: ImportOptions
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """As `assign`, but the array that the user chose goes to the main input."""
    if options.array is not None and "" not in arrays:
        if options.array not in arrays:
            found = ", ".join(map(quoted, arrays))
            raise DataError(f"there is no array {quoted(options.array)}; there are {found}")
        others = {name: array for name, array in arrays.items() if name != options.array}
        arrays = others | {main_port(model).name: arrays[options.array]}
    return assign(arrays, model)


def from_array(array: Array, layout: Layout, options: ImportOptions) -> RawInput:
    check_numbers(array)
    if options.transpose and array.ndim > 1:
        array = array.swapaxes(-1, -2)
    if options.columns and array.ndim > 1:
        array = array[..., find_columns([""] * array.shape[-1], options.columns)]
    values = as_sequences(array, layout)
    return RawInput([EqualSequences(values)], divided=array.ndim > 2 or len(values) > 1)


def read_file(path: Path, model: Model, options: ImportOptions) -> RawInput:
    """The sequences that one file holds for the model's main input."""
    layout = Layout.of(model)
    match kind_of(path):
        case "arrays":
            given, _ = inputs_among(read_arrays(path), model, options)
            if layout.port.name not in given:
                raise DataError(f"no array is named '{layout.port.name}'")
            return from_array(given[layout.port.name], layout, options)
        case "audio":
            from gatescope.data.audio import read_audio

            return read_audio(path, layout, options)
        case "image":
            from gatescope.data.images import read_image

            return read_image(path, layout, options)
        case _:
            return from_table(read_table(path, options), layout, options)
