"""The tensors in PyTorch's zip and legacy files and in .safetensors files, by name."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from gatescope.errors import ModelError, parsing
from gatescope.formats.limits import check_shape, check_unpacked
from gatescope.formats.pytorch.pickles import Instance, read_pickle
from gatescope.layers import Array
from gatescope.util.files import content_of
from gatescope.util.text import natural_order

CLASS = "__class__"  # the attribute that names a pickled module's class
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MAX_DEPTH = 64
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_STORAGE_FLOATS = {"Double": "F64", "Float": "F32", "Half": "F16", "BFloat16": "BF16"}
_ITEM_BYTES = {
    **dict.fromkeys(("Byte", "Char", "Bool", "QInt8", "QUInt8", "Untyped"), 1),
    **dict.fromkeys(("Short", "Half", "BFloat16"), 2),
    **dict.fromkeys(("Int", "Float", "QInt32"), 4),
    **dict.fromkeys(("Long", "Double", "ComplexFloat"), 8),
    "ComplexDouble": 16,
}
_REBUILDS_TENSOR = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_REBUILDS_PARAMETER = (
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
)
_SCRIPTED_LAYOUT = re.compile(r"batch_first : Final\[bool\] = (True|False)")
_TRACED_LAYOUT = re.compile(r"torch\.(?:lstm|gru|rnn_tanh|rnn_relu)\(.{0,999}, (True|False)\)")
_SCRIPTED_FUNCTION = re.compile(
    r'(?:mode|nonlinearity) : Final\[str\] = "(?:RNN_)?(?i:(tanh|relu))"'
)
_TRACED_FUNCTION = re.compile(r"torch\.(?:rnn_)?(tanh|relu)")

StorageReader = Callable[[str], bytes]


@dataclass
class StateDict:
    """Tensors by dotted name. Each is decoded, to float32, only when it is called for."""

    tensors: dict[str, Callable[[], Array]] = field(default_factory=dict)
    attributes: dict[str, str | int] = field(default_factory=dict)  # of whole pickled modules
    ordered: bool = True  # whether the names come in the order of the modules' definition

    @property
    def names(self) -> list[str]:
        """The tensors' names in that order, or else in the likeliest one."""
        return list(self.tensors) if self.ordered else sorted(self.tensors, key=natural_order)


def read_state_dicts(file: Path | bytes) -> dict[str, StateDict]:
    """Each state dict or module in the file, by its place in a checkpoint."""
    content = content_of(file)
    if content[8:9] == b"{":
        return {"": _read_safetensors(content)}
    with parsing(ModelError):
        archive = _Archive(content) if content.startswith(b"PK") else None
        root, storage = (archive.root(), archive.storage) if archive else _open_legacy(content)
        found: dict[str, StateDict] = defaultdict(StateDict)
        for place, name, value in _leaves(root, (), None, set()):
            if isinstance(value, Instance):
                found[place].tensors[name] = partial(_rebuild, name, value, storage)
            else:
                found[place].attributes[name] = value
                if archive and name.endswith(CLASS) and ".torch.nn.modules.rnn." in str(value):
                    recorded, prefix = archive.script_settings(value), name.removesuffix(CLASS)
                    found[place].attributes |= {prefix + k: v for k, v in recorded.items()}
    return found


def _decode(name: str, data: bytes, dtype: str) -> Array:
    if dtype not in _FLOATS:
        raise ModelError(f"tensor '{name}' is of type {dtype}; only float weights are read")
    values = np.frombuffer(data, _FLOATS[dtype])
    if dtype == "BF16":  # the upper half of a float32
        return (values.astype(np.uint32) << 16).view(np.float32)
    with np.errstate(over="ignore"):  # validation reports the infinity
        return values.astype(np.float32, copy=False)


def _read_safetensors(content: bytes) -> StateDict:
    def decode(name: str, entry: dict[str, Any]) -> Array:
        return _decode(name, entry["data"], entry["dtype"]).reshape(entry["shape"])

    with parsing(ModelError):
        entries = safetensors.deserialize(content)
    return StateDict({name: partial(decode, name, entry) for name, entry in entries}, ordered=False)


class _Archive:
    """The zip form: a pickle, its storages, and for TorchScript the text of its classes."""

    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        members = self._zip.infolist()
        check_unpacked(sum(member.file_size for member in members))
        if not any(member.CRC for member in members):  # saved without checksums
            for member in members:
                del member.CRC  # zipfile checks only those that a member has
        self._names = set(self._zip.namelist())
        main = min((name for name in self._names if name.endswith("data.pkl")), key=len)
        self._folder = main.removesuffix("data.pkl")
        self._read = cache(lambda name: self._zip.read(self._folder + name))

    def root(self) -> Any:
        if f"{self._folder}byteorder" in self._names and self._read("byteorder") != b"little":
            raise ModelError("it was saved on a big-endian machine, which is not supported")
        return read_pickle(io.BytesIO(self._read("data.pkl")))[0]

    def storage(self, key: str) -> bytes:
        return self._read(f"data/{key}")

    def script_settings(self, qualified_class: str) -> dict[str, str | int]:
        """TorchScript keeps a recurrent module's settings as constants in its text."""
        module, _, name = qualified_class.rpartition(".")
        member = f"code/{module.replace('.', '/')}.py"
        if self._folder + member not in self._names:
            return {}
        text = self._read(member).decode().partition(f"class {name}(")[2].partition("\nclass ")[0]
        settings: dict[str, str | int] = {}
        if layout := _SCRIPTED_LAYOUT.search(text) or _TRACED_LAYOUT.search(text):
            settings["batch_first"] = layout[1] == "True"
        if function := _SCRIPTED_FUNCTION.search(text) or _TRACED_FUNCTION.search(text):
            settings["nonlinearity"] = function[1].lower()
        return settings


def _open_legacy(content: bytes) -> tuple[Any, StorageReader]:
    """Five pickles (magic, version, machine, content, storage keys), then the storages."""
    file = io.BytesIO(content)
    if read_pickle(file)[0] != _LEGACY_MAGIC:
        raise ModelError("this is a Python pickle, but not one that torch.save wrote")
    _, _, (root, references), (keys, _) = (read_pickle(file) for _ in range(4))
    kinds = {_key(key): _storage_kind(kind) for _, kind, key, *_ in references}
    storages = {}
    for key in map(_key, keys.items.values()):
        size = int.from_bytes(file.read(8), "little") * _ITEM_BYTES[kinds[key]]
        if size > len(content) - file.tell():
            raise ModelError("the file is truncated: its weights are cut short")
        storages[key] = file.read(size)
    return root, storages.__getitem__


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise ModelError("the file is damaged: a storage has no name")
    return key


def _storage_kind(storage_class: Instance) -> str:
    return storage_class.name.rpartition(".")[2].removesuffix("Storage")


@parsing(ModelError)
def _rebuild(name: str, tensor: Instance, storage: StorageReader) -> Array:
    reference, offset, shape, strides = tensor.arguments[:4]
    _, storage_class, key, *_ = reference.arguments
    kind = _storage_kind(storage_class)
    check_shape(name, shape)
    values = _decode(name, storage(_key(key)), _STORAGE_FLOATS.get(kind, kind))
    size = values.itemsize
    try:  # NumPy checks that the view stays within the buffer
        view = np.ndarray(shape, values.dtype, values, offset * size, [s * size for s in strides])
    except (ValueError, TypeError) as error:
        raise ModelError(f"tensor '{name}' reaches outside its storage") from error
    if view.size > values.size:
        raise ModelError(f"tensor '{name}' declares more values than its storage holds")
    return view.copy()


def _leaves(
    value: Any, path: tuple[str, ...], module_depth: int | None, seen: set[int]
) -> Iterator[tuple[str, str, Any]]:
    """Tensors and plain attributes as (the state dict's place, dotted name, value)."""
    if isinstance(value, Instance) and value.name in _REBUILDS_PARAMETER:
        value = value.arguments[0]
    is_tensor = isinstance(value, Instance) and value.name in _REBUILDS_TENSOR
    if is_tensor or isinstance(value, str | int):
        split = len(path) - 1 if module_depth is None else module_depth
        yield ".".join(path[:split]), ".".join(path[split:]), value
    elif isinstance(value, Instance | tuple) and id(value) not in seen and len(seen) < 10**6:
        seen.add(id(value))
        is_object = isinstance(value, Instance) and not value.items and bool(_attributes(value))
        if is_object and module_depth is None:
            module_depth = len(path)
        if is_object and isinstance(value, Instance):
            yield from _leaves(value.name, (*path, CLASS), module_depth, seen)
        if len(path) < _MAX_DEPTH:
            for key, child in _children(value):
                yield from _leaves(child, (*path, str(key)[:200]), module_depth, seen)


def _attributes(instance: Instance) -> dict[str | int, Any]:
    return instance.state.items if isinstance(instance.state, Instance) else {}


def _children(value: Instance | tuple[Any, ...]) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, tuple):
        yield from enumerate(value)
        return
    yield from value.items.items()
    if value.name == "collections.OrderedDict" and value.arguments:  # as Python 2 wrote it
        yield from ((pair.items[0], pair.items[1]) for pair in value.arguments[0].items.values())
    for key, child in _attributes(value).items():
        if key in ("_parameters", "_buffers", "_modules") and isinstance(child, Instance):
            yield from _children(child)
        elif not str(key).startswith("_") or _is_own(child):
            yield key, child


def _is_own(private: Any) -> bool:
    """Whether a private attribute is a user's module or tensor, not PyTorch's bookkeeping."""
    return isinstance(private, Instance) and (
        private.name.startswith("__torch__.") or private.name in _REBUILDS_TENSOR
    )
