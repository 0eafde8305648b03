"""Telling data files apart, and reading any one of them as sequences."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from gatescope.data.arrays import read_npy, read_npz, read_raw
from gatescope.data.calls import as_sequences
from gatescope.data.columns import from_table
from gatescope.data.fitting import assign
from gatescope.data.foreign import refuse_foreign
from gatescope.data.layout import Layout, main_port
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.tables import find_columns, read_table
from gatescope.data.text import Tokenizer, is_prose, read_prose
from gatescope.data.values import check_numbers
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import quoted

Kind = Literal["arrays", "table", "text", "audio", "image", "raw", "folder"]

#: The kind of data that each file name ending stands for.
SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".npy", ".npz"), "arrays"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "table"),
    **dict.fromkeys((".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"), "audio"),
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
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x19]")


def kind_of(path: Path) -> Kind:
    """By content where it tells, else by name. Any text counts as a table."""
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise DataError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise DataError("this is a Git LFS pointer, not the data; fetch it with 'git lfs pull'")
    if head[8:12] == b"WAVE":
        return "audio"
    if path.suffix.lower() not in SUFFIXES or not head.startswith(tuple(_SIGNATURES)):
        refuse_foreign(path)
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    named = SUFFIXES.get(path.suffix.lower())
    if named == "arrays":
        raise DataError(f"the content is not that of a {path.suffix} file")
    if named is None and _BINARY.search(head) and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "raw"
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
    if options.array is not None and "" in arrays:
        given, notes = assign(arrays, model)
        return given, (*notes, "There is only one array, so --array is not used.")
    if options.array is not None:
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


@dataclass(frozen=True, eq=False)
class FileReader:
    """Reads files for one of a model's inputs."""

    model: Model
    layout: Layout
    options: ImportOptions

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.layout, self.options)

    def kind(self, path: Path) -> Kind:
        """As `kind_of`, with what the options and the model add."""
        if self.options.raw_dtype != "none" and not path.is_dir():
            if path.suffix.lower() in SUFFIXES:
                raise DataError(f"--raw-dtype is for bare values, not for a {path.suffix} file")
            return "raw"
        kind = kind_of(path)
        return "text" if kind == "table" and is_prose(path, self.layout, self.options) else kind

    def read(self, path: Path, in_folder: bool = False) -> RawInput:
        """The sequences that one file holds. In a folder, a text file is one sequence."""
        layout, options = self.layout, self.options
        match self.kind(path):
            case "arrays":
                return from_array(self.array_of(path), layout, options)
            case "raw":
                if options.columns or options.transpose:
                    raise DataError("bare values have no columns to choose or to transpose")
                values = read_raw(path, options.raw_dtype, layout.features or 1)
                return from_array(values, layout, options)
            case "audio":
                from gatescope.data.audio import read_audio

                return self._without_columns(read_audio(path, self.model, layout, options))
            case "image":
                from gatescope.data.images import read_image

                return self._without_columns(read_image(path, layout, options))
            case "text":
                return read_prose(path, self.tokenizer, whole=in_folder)
            case _:
                source = from_table(read_table(path, options), layout, options)
                return replace(source, is_table=True)

    def _without_columns(self, source: RawInput) -> RawInput:
        if self.options.columns:
            source.notes.append("Audio and images have no columns, so --columns is not used.")
        return source

    def array_of(self, path: Path) -> Array:
        """This input's array in an .npy or .npz file."""
        arrays, port = read_arrays(path), self.layout.port
        if port is main_port(self.model):
            arrays, _ = inputs_among(arrays, self.model, self.options)
        elif len(arrays) == 1:
            return next(iter(arrays.values()))
        if (name := port.alias if port.alias in arrays else port.name) not in arrays:
            raise DataError(f"no array is named '{port.name}'")
        return arrays[name]
