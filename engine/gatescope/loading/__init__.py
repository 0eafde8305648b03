"""Model files. Each reader is a module with `read(file, assume) -> Model`, imported on demand."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from io import BytesIO
from os import PathLike
from pathlib import Path

from gatescope.errors import GatescopeError, ModelError, parsing
from gatescope.formats.limits import MAX_FILE_BYTES
from gatescope.graph.model import Model
from gatescope.layers.validation import validate
from gatescope.util.files import opened, size_of

#: The reader that each file name ending suggests.
SUFFIXES = {
    ".tflite": "tflite",
    ".lite": "tflite",
    ".onnx": "onnx",
    ".keras": "keras",
    ".h5": "keras",
    ".hdf5": "keras",
    ".pt": "pytorch",
    ".pth": "pytorch",
    ".ckpt": "pytorch",
    ".safetensors": "pytorch",
    ".json": "nnapi_json",
    **dict.fromkeys((".h", ".hpp", ".c", ".cc", ".cpp"), "c_source"),
}
#: A lone operator is whole as read. The other formats' graphs must be examined.
_READERS = {
    "tflite": "loading.tflite",
    "c_source": "loading.tflite.c_source",
    "onnx": "loading.onnx",
    "keras": "loading.keras",
    "pytorch": "loading.pytorch",
    "nnapi_json": "formats.nnapi_json",
}
_CONTENTS = {
    "tflite": "a TFLite model",
    "onnx": "an ONNX model",
    "keras": "a Keras model",
    "pytorch": "PyTorch weights",
    "nnapi_json": "an operator description",
}


def load(path: str | PathLike[str] | bytes, assume: Mapping[str, str] | None = None) -> Model:
    """Open a model file, given by its path or as bytes. `assume` overrides `Model.assumptions`."""
    from gatescope.data.known_models import with_framing  # child processes need none of `data`

    file = model_file(path, "a model file is a path or bytes")
    name, assume = file if isinstance(file, Path) else "the model's bytes", dict(assume or {})
    try:
        model: Model = import_module(f"gatescope.{_READERS[_reader_for(file)]}").read(file, assume)
        model = with_framing(model, assume)
        _check(model, assume)
    except GatescopeError as error:
        raise ModelError(f"{name}: {error}") from error
    except OSError as error:
        raise ModelError(f"{name}: {error.strerror or error}") from error
    return replace(model, path=file) if isinstance(file, Path) else replace(model, content=file)


def model_file(given: object, rule: str) -> Path | bytes:
    """For anything else, the error states the `rule`, and how to get a file from a framework."""
    if isinstance(given, str | PathLike):
        return Path(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if isinstance(given, BytesIO):
        return given.getvalue()
    if hasattr(given, "opset_import") and hasattr(given, "SerializeToString"):  # onnx.ModelProto
        return bytes(given.SerializeToString())
    way = ""
    if hasattr(given, "state_dict"):
        way = (
            ". A module's own code is never run: pass the file of torch.onnx.export for the whole "
            "model, or that of torch.save for its recurrent layers and its head"
        )
    elif isinstance(given, Mapping):
        way = ". Write a state_dict to a file or an io.BytesIO with torch.save, and pass that"
    elif hasattr(given, "get_config"):
        way = ". Write it with model.save('model.keras'), and pass that path"
    raise ModelError(f"{rule}, not {type(given).__name__}{way}")


def _check(model: Model, assume: Mapping[str, str]) -> None:
    if not model.layers:
        raise ModelError(" ".join(("it has no recurrent layer (LSTM, GRU or RNN).", *model.notes)))
    for layer in model.layers:
        validate(layer)
    known = {assumption.key: assumption.choices for assumption in model.assumptions}
    for key, value in assume.items():
        if key not in known:
            raise ModelError(
                f"nothing is assumed about '{key}'; known: {', '.join(known) or 'none'}"
            )
        if known[key] and value not in known[key]:
            raise ModelError(f"'{key}' is one of {', '.join(known[key])}; not '{value}'")


def _reader_for(file: Path | bytes) -> str:
    """The content decides. A name that promises another format is refused: its runtime would."""
    suffix = file.suffix if isinstance(file, Path) else ""
    reader = _reader_by_content(file, suffix)
    lists_shards = (suffix.lower(), reader) == (".json", "keras")
    if SUFFIXES.get(suffix.lower(), reader) != reader and not lists_shards:
        fitting = " or ".join(ending for ending in SUFFIXES if SUFFIXES[ending] == reader)
        raise ModelError(
            f"the content is not that of a {suffix} model but looks like {_CONTENTS[reader]}; "
            f"if so, rename the file to end in {fitting}"
        )
    return reader


def _reader_by_content(file: Path | bytes, suffix: str) -> str:
    if isinstance(file, Path) and file.is_dir():
        raise ModelError(_about_folder(file))
    size = size_of(file)
    if size == 0:
        raise ModelError("the file is empty")
    if size > MAX_FILE_BYTES:
        raise ModelError(f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    with opened(file) as stream:
        head = stream.read(256)
    if head.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not the model; fetch it with 'git lfs pull'")
    if head[4:8] == b"TFL3":
        return "tflite"
    if SUFFIXES.get(suffix.lower()) == "c_source":  # text has no signature to tell it by
        return "c_source"
    if head.startswith(b"\x89HDF"):
        return "keras"
    if head.startswith(b"PK\x03\x04"):
        return _reader_for_archive(file)
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < size:
        return "pytorch"
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05":
        return "pytorch"
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return "keras" if b'"weight_map"' in head else "nnapi_json"
    if isinstance(file, Path) and (advice := _about_tensorflow(file, head)):
        raise ModelError(advice)
    if head.startswith(b"\x08"):  # an ONNX file opens with its IR version
        return "onnx"
    if suffix.lower() in SUFFIXES:
        raise ModelError(f"the content is not that of a {suffix} model, nor of another format")
    raise ModelError(f"this is not a model file; supported are {', '.join(SUFFIXES)}")


def _about_folder(folder: Path) -> str:
    if (folder / "saved_model.pb").is_file():
        return _about_saved_model(folder)
    if (folder / "config.json").is_file() and (folder / "metadata.json").is_file():
        return (
            'this is an unzipped Keras model. Convert it with: python -c "import keras; '
            f"keras.saving.load_model({str(folder)!r}).save('model.keras')\""
        )
    return "this is a folder, not a model file"


def _about_saved_model(folder: Path) -> str:
    return (
        "this is a TensorFlow SavedModel, which is not read. Convert it with: python -m "
        f'tf2onnx.convert --saved-model "{folder}" --output model.onnx'
    )


def _about_tensorflow(file: Path, head: bytes) -> str | None:
    """How to convert a SavedModel or a frozen graph. Both are protocol buffers, as ONNX is."""
    # A SavedModel starts with schema version 1 and a graph; a frozen graph with its first node.
    if head.startswith(b"\x08\x01\x12") and file.suffix.lower() == ".pb":
        return _about_saved_model(file.parent)
    if head.startswith(b"\x0a") and file.suffix.lower() == ".pb":
        return (
            "this is a frozen TensorFlow graph, which is not read. Convert it with: python -m "
            f'tf2onnx.convert --graphdef "{file}" --inputs INPUT:0 --outputs OUTPUT:0 '
            "--output model.onnx"
        )
    return None


def _reader_for_archive(file: Path | bytes) -> str:
    with parsing(ModelError), opened(file) as stream, zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
    if "config.json" in names:
        return "keras"
    if any(name.endswith("data.pkl") for name in names):
        return "pytorch"
    raise ModelError("this archive holds neither a Keras nor a PyTorch model")
