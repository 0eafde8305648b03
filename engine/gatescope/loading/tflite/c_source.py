"""C or C++ source as the .tflite model that it holds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gatescope.errors import ModelError
from gatescope.formats.tflite.c_source import MAX_SOURCE_BYTES, model_arrays
from gatescope.graph.model import Assumption, Model
from gatescope.loading import tflite
from gatescope.util.files import content_of, size_of

_DEFINITIONS = (".cc", ".cpp", ".c")


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    if (size := size_of(file)) > MAX_SOURCE_BYTES:
        raise ModelError(f"the file has {size:,} bytes; the limit for C is {MAX_SOURCE_BYTES:,}")
    source = content_of(file)
    if not (arrays := model_arrays(source)):
        raise ModelError(_why_none(file, source))
    array = arrays.get(assume.get("array", "")) or next(iter(arrays.values()))
    content = array.content()
    model = tflite.read(content, assume)
    choice = [Assumption("array", array.name, tuple(arrays), "Array")] * (len(arrays) > 1)
    return replace(model, assumptions=(*choice, *model.assumptions), content=content)


def _why_none(file: Path | bytes, source: bytes) -> str:
    if b"\0" in source[:256]:
        return "this is not C source in ASCII or UTF-8; if it is UTF-16, save it as UTF-8"
    reason = "it defines no array of bytes that holds a .tflite model"
    others = [file.with_suffix(s) for s in _DEFINITIONS] if isinstance(file, Path) else []
    if beside := next((path for path in others if path != file and path.is_file()), None):
        return f"{reason}; if it only declares one, open {beside.name}"
    return reason
