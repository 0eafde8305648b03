"""Opens .keras and .h5 files, and gives each layer its weights."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gatescope.errors import ModelError, parsing
from gatescope.formats.hdf5 import Contents, read_hdf5
from gatescope.formats.keras.spec import Spec, parse_spec
from gatescope.formats.keras.version import Version
from gatescope.formats.limits import check_unpacked
from gatescope.layers import Array
from gatescope.util.files import opened

MAX_CONFIG_BYTES = 2**26
WEIGHTS_MEMBER = "model.weights.h5"
SHARDS_MEMBER = "model.weights.json"
SHARD = re.compile(r"([^/\\]+)_\d{5}\.weights\.h5")
#: The groups that hold a layer's children, where they are not listed by class.
CHILD_GROUPS = {
    "TimeDistributed": ("layer",),
    "RNN": ("cell",),
    "Bidirectional": ("forward_layer", "backward_layer"),
}
#: Where a layer's own weights lie, in order. Keras 2 puts "_" before the attention's parts.
ATTENTION_PARTS = ("query", "key", "value", "output")
OWN_GROUPS = ("", "cell/", *(f"{p}{part}_dense/" for part in ATTENTION_PARTS for p in ("", "_")))

Named = tuple[str, Array]


def open_saved(file: Path | bytes) -> tuple[Spec | None, Contents]:
    """The model, unless the file holds only weights, and everything in its HDF5 part."""
    with opened(file) as stream:
        start = stream.read(2)
    if start == b"PK":
        return _open_archive(file)
    if index := _shard_index(file, start):
        check_unpacked(index.stat().st_size)
        shards = [index.with_name(name) for name in _shard_names(index.read_bytes())]
        if missing := [shard.name for shard in shards if not shard.is_file()]:
            raise ModelError(f"its shard '{missing[0]}' is missing; put it beside the others")
        return None, _joined(map(read_hdf5, shards))
    contents = read_hdf5(file)
    return _open_legacy(contents), contents


def _shard_index(file: Path | bytes, start: bytes) -> Path | None:
    """The list of the shards that the file is, or is one of. One shard alone may lack a bias."""
    if start.startswith(b"{"):
        if isinstance(file, bytes):
            raise ModelError("it lists weights in other files, so open it by its path")
        return file
    if isinstance(file, Path) and (shard := SHARD.fullmatch(file.name)):
        index = file.with_name(f"{shard[1]}.weights.json")
        return index if index.is_file() else None
    return None


def _shard_names(index: bytes) -> list[str]:
    with parsing(ModelError):
        places = json.loads(index)["weight_map"].values()
        names = {name for own in places for name in ([own] if isinstance(own, str) else own)}
        if strange := [name for name in names if not SHARD.fullmatch(name)]:
            raise ModelError(f"'{strange[0]}' is not the name of a shard beside it")
    return sorted(names)


def _joined(shards: Iterable[Contents]) -> Contents:
    whole, size = Contents(), 0
    for shard in shards:
        check_unpacked(size := size + sum(array.nbytes for array in shard.arrays.values()))
        whole.arrays |= shard.arrays
    return whole


def _open_archive(file: Path | bytes) -> tuple[Spec, Contents]:
    with parsing(ModelError), opened(file) as stream, zipfile.ZipFile(stream) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        check_unpacked(sum(sizes.values()))

        def text(member: str) -> bytes:
            if member not in sizes:
                raise ModelError(f"the archive lacks {member}")
            if sizes[member] > MAX_CONFIG_BYTES:
                raise ModelError(f"{member} is larger than {MAX_CONFIG_BYTES:,} bytes")
            return archive.read(member)

        is_sharded = WEIGHTS_MEMBER not in sizes and SHARDS_MEMBER in sizes
        members = _shard_names(text(SHARDS_MEMBER)) if is_sharded else [WEIGHTS_MEMBER]
        if missing := [member for member in members if member not in sizes]:
            raise ModelError(f"the archive lacks {missing[0]}")
        version = Version.parse(json.loads(text("metadata.json"))["keras_version"])
        model = parse_spec(json.loads(text("config.json")), version)
    contents = _joined(read_hdf5(file, member) for member in members)
    _bind_by_path(model, "", arrays_by_path(contents))
    return model, contents


def _open_legacy(contents: Contents) -> Spec | None:
    if not (config := contents.listed("", "model_config")):
        return None
    stated = contents.listed("", "keras_version") or contents.listed(
        "model_weights", "keras_version"
    )
    if not stated:
        raise ModelError("it does not say which Keras saved it, which hard_sigmoid depends on")
    with parsing(ModelError):
        model = parse_spec(json.loads(config[0]), Version.parse(stated[0]))
    for layer in model.children:
        _bind_by_name(layer, named_weights(contents, f"model_weights/{layer.name}"))
    return model


def arrays_by_path(contents: Contents) -> dict[str, Array]:
    """With one spelling: Keras 2.13 names the layers' group differently, and Windows uses "\\"."""
    return {
        path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers"): array
        for path, array in contents.arrays.items()
    }


def variables(arrays: Mapping[str, Array], group: str) -> list[Array]:
    found: list[Array] = []
    while (path := f"{group}vars/{len(found)}") in arrays:
        found.append(arrays[path])
    return found


def _bind_by_path(spec: Spec, group: str, arrays: Mapping[str, Array]) -> None:
    """In a .keras file, layers are stored by class and count, not by name."""
    if not spec.children:
        spec.weights = [array for own in OWN_GROUPS for array in variables(arrays, group + own)]
    names: Sequence[str] = CHILD_GROUPS.get(spec.kind) or _counted_names(spec)
    for child, name in zip(spec.children, names, strict=True):
        _bind_by_path(child, f"{group}{name}/", arrays)


def _counted_names(spec: Spec) -> list[str]:
    folder = "cells" if spec.kind == "StackedRNNCells" else "layers"
    seen: Counter[str] = Counter()
    names = []
    for child in spec.children:
        class_name = child.class_name.split(">")[-1]
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", class_name).lower()
        names.append(f"{folder}/{name}_{seen[name]}" if seen[name] else f"{folder}/{name}")
        seen[name] += not child.is_operation
    return names


def named_weights(contents: Contents, group: str) -> list[Named]:
    names = contents.listed(group, "weight_names")
    for name in names:
        if f"{group}/{name}" not in contents.arrays:
            raise ModelError(f"the weights '{name}' are listed but missing")
    return [(name, contents.arrays[f"{group}/{name}"]) for name in names]


def _bind_by_name(spec: Spec, weights: list[Named]) -> None:
    """An .h5 file has one list for each outermost layer, with the trainable weights first."""
    if not spec.children:
        spec.weights = [array for _, array in weights]
        return
    if len(spec.children) == 1:
        shares = [weights]
    else:
        owners = _owners(spec, [name for name, _ in weights])
        shares = [
            [weight for weight, owner in zip(weights, owners, strict=True) if owner is child]
            for child in spec.children
        ]
    for child, share in zip(spec.children, shares, strict=True):
        _bind_by_name(child, share)


def _owners(spec: Spec, weights: Sequence[str]) -> list[Spec | None]:
    """The child that each of a layer's weights belongs to."""
    children = spec.children
    if spec.kind == "Bidirectional":
        sides = [re.findall(r"(?:^|/)(forward|backward)_", name) for name in weights]
        owners = [children[side[-1] == "backward"] if side else None for side in sides]
    else:
        owners = [_owner(name, children) for name in weights]
    if spec.kind not in ("Bidirectional", "StackedRNNCells"):
        return owners
    # Cells often share a name or have none in the path. Then only the order tells.
    cells = [cell for child in children for cell in child.walk() if not cell.children]
    by_order: list[Spec | None] = [
        next(child for child in children if cell in child.walk())
        for cell in sorted(cells, key=lambda cell: not cell.config.get("trainable", True))
        for _ in range(2 + bool(cell.config.get("use_bias", True)))
    ]
    if Counter(owners) == Counter(by_order) or len(by_order) != len(weights):
        return owners
    return by_order


def _owner(weight: str, layers: Sequence[Spec]) -> Spec | None:
    """The layer named in a weight's path. TensorFlow 1 may have added a number to the name."""
    scopes = weight.split("/")[:-1]
    for scope in (*scopes, *(re.sub(r"_\d+$", "", scope) for scope in scopes)):
        for layer in layers:
            if any(inner.name == scope for inner in layer.walk()):
                return layer
    return None
