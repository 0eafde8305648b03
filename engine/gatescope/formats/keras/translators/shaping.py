"""Layers that only rearrange values. As in Keras, they drop a mask."""

from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator


def _reshape(b: Builder, call: LayerCall) -> KerasTensor:
    shape = [-1 if size is None else size for size in call.config["target_shape"]]
    return KerasTensor(b.op("Reshape", call.x.name, b.integers([0, *shape])), 1 + len(shape))


def _flatten(b: Builder, call: LayerCall) -> KerasTensor:
    x = call.x.name
    if call.config.get("data_format") == "channels_first" and call.x.rank > 2:
        x = b.op("Transpose", x, perm=[0, *range(2, call.x.rank), 1])
    return KerasTensor(b.op("Flatten", x, axis=1), 2)


def _permute(b: Builder, call: LayerCall) -> KerasTensor:
    return KerasTensor(b.op("Transpose", call.x.name, perm=[0, *call.config["dims"]]), call.x.rank)


def _repeat_vector(b: Builder, call: LayerCall) -> KerasTensor:
    repeats = b.integers([1, call.config["n"], 1])
    return KerasTensor(b.op("Tile", b.unsqueeze(call.x.name, 1), repeats), 3)


TRANSLATORS: dict[str, Translator] = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Permute": _permute,
    "RepeatVector": _repeat_vector,
}
