"""Walks a Keras model and builds the ONNX graph that surrounds its recurrent layers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from gatescope.errors import ModelError, UnsupportedError
from gatescope.formats.keras.builder import OPSET, Builder, KerasTensor, LayerCall, Translator
from gatescope.formats.keras.cells import RECURRENT
from gatescope.formats.keras.connections import arguments, references, resolved
from gatescope.formats.keras.recurrent import bidirectional, recurrent
from gatescope.formats.keras.settings import check_keywords, check_settings, differs_in_training
from gatescope.formats.keras.spec import MALFORMED, Reference, Spec
from gatescope.formats.keras.translators import ONE_INPUT, TRANSLATORS
from gatescope.formats.keras.translators.operations import operation
from gatescope.formats.limits import check_shape
from gatescope.formats.onnx.file import OnnxFile
from gatescope.graph.cut import Cut
from gatescope.graph.program import Port

#: The classes that may hold weights.
WEIGHTED = re.compile("Dense|Conv|Embedding|Normalization|PReLU|Attention|LSTM|GRU|RNN")


class UntranslatableError(UnsupportedError):
    """Its message already names the layer."""


def translate(model: Spec) -> tuple[OnnxFile, list[Cut], list[str]]:
    """The graph, its cuts and notes. Raises `UnsupportedError` naming any layer left over."""
    if unknown := [spec.label for spec in unknown_layers(model)]:
        layers, are = ("layers", "are") if len(unknown) > 1 else ("layer", "is")
        raise UnsupportedError(f"the {layers} {', '.join(unknown)} {are} not supported")
    b = Builder()
    inputs = tuple(map(_port, _input_layers(model)))
    if not any(spec.config.get("stateful") for spec in model.walk()):
        # A model that was built by its first call records that call's batch size, but takes any.
        inputs = tuple(replace(port, shape=(None, *port.shape[1:])) for port in inputs)
    given = [KerasTensor(b.to_float(port.name), len(port.shape)) for port in inputs]
    outputs: list[Port] = []
    for k, value in enumerate(_apply(b, LayerCall(model, given))):
        name = value.name.rsplit("/", 1)[0]  # that of the layer which computed it
        if not name or name in (port.name for port in (*inputs, *outputs)):
            name = f"{name or 'output'}:{k}"
        b.draft.append(helper.make_node("Identity", [value.name], [name]))
        outputs.append(Port(name, (None,) * value.rank, np.dtype("f4")))
    return OnnxFile.of(b.draft, {"": OPSET}, inputs, outputs), b.cuts, b.notes


def forced_training(model: Spec) -> Spec | None:
    """The first layer whose output is changed by a call with `training=True`.

    In Keras 3 the flag stays set for the later layers, until a call gives another.
    """
    training = False
    for spec in model.walk():
        given = [arguments(spec, call)[1].get("training") for call in spec.calls]
        if any(flag is not None for flag in given) or model.version.major == 2:
            training = any(given)
        if training and differs_in_training(spec):
            return spec
    return None


def _translator(spec: Spec) -> Translator | None:
    if "input_layers" in spec.config:
        return _functional
    if spec.is_operation:
        return operation
    if spec.kind in RECURRENT:
        return bidirectional if spec.kind == "Bidirectional" else recurrent
    containers: dict[str, Translator] = {
        "Sequential": _sequential,
        "TimeDistributed": _time_distributed,
        "InputLayer": lambda b, call: call.x,
    }
    return containers.get(spec.kind) or TRANSLATORS.get(spec.kind)


def unknown_layers(spec: Spec) -> list[Spec]:
    if _translator(spec) is None:
        return [spec]
    children = [] if spec.kind in RECURRENT else spec.children
    return [inner for child in children for inner in unknown_layers(child)]


def _apply(b: Builder, call: LayerCall) -> list[KerasTensor]:
    translator = _translator(call.spec)
    assert translator is not None
    outer, b.scope = b.scope, call.spec.name
    try:
        _check(call)
        result = translator(b, call)
    except UntranslatableError:
        raise
    except UnsupportedError as error:
        raise UntranslatableError(f"in the layer {call.spec.label}, {error}") from error
    except MALFORMED as error:
        # An .h5 file does not tell a custom layer from a built-in one of the same name.
        message = f"the layer {call.spec.label} does not have the settings of Keras's own"
        raise UntranslatableError(message) from error
    b.scope = outer
    return result if isinstance(result, list) else [result]


def _check(call: LayerCall) -> None:
    """Refuse what the layer's translator would not look at. A function checks its own arguments."""
    spec = call.spec
    if spec.is_operation or (spec.custom and spec.children):
        return
    check_settings(spec)
    check_keywords(spec, call.kwargs)
    if spec.kind in ONE_INPUT and len(call.inputs) > 1:
        raise UnsupportedError("a mask is supported only as a keyword argument")
    if not spec.children and not WEIGHTED.search(spec.kind):
        spec.take()


def _input_layers(model: Spec) -> Sequence[Spec]:
    if "input_layers" not in model.config:
        return model.children[:1]
    layers = {layer.name: layer for layer in model.children}
    return [layers[reference.layer] for reference in references(model.config["input_layers"])]


def _port(layer: Spec) -> Port:
    """Older Sequential models have no input layer, and give the shape to their first."""
    name = layer.name if layer.kind == "InputLayer" else f"{layer.name}_input"
    for spec in layer.walk():
        if shape := spec.config.get("batch_shape") or spec.config.get("batch_input_shape"):
            if not all(size is None or (type(size) is int and size > 0) for size in shape):
                raise ModelError(f"the input '{name}' has the shape {shape!r:.80}")
            check_shape(name, [size or 1 for size in shape])
            dtype = spec.config.get("dtype")
            is_whole = isinstance(dtype, str) and dtype.startswith(("int", "uint", "bool"))
            return Port(name, tuple(shape), np.dtype(dtype if is_whole else "f4"))
    return Port(name, (None,) * (2 if layer.kind == "Embedding" else 3), np.dtype("f4"))


def _sequential(b: Builder, call: LayerCall) -> list[KerasTensor]:
    values = [replace(call.x, mask=call.mask)]
    for layer in call.spec.children:
        values = _apply(b, LayerCall(layer, values))
    return values


def _functional(b: Builder, call: LayerCall) -> list[KerasTensor]:
    model = call.spec
    layers = _input_layers(model)
    done = {
        (layer.name, 0): [replace(x, mask=mask)]
        for layer, x, mask in zip(layers, call.inputs, call.masks, strict=True)
    }
    waiting: dict[tuple[str, int], tuple[Spec, Any]] = {
        (layer.name, k): (layer, arguments(layer, saved))
        for layer in model.children
        for k, saved in enumerate(layer.calls)
    }
    outputs = list(references(model.config["output_layers"]))
    if model.version.major > 2:  # which counts a nested model's calls from one only here
        nested = {layer.name for layer in model.children if "input_layers" in layer.config}
        outputs = [replace(r, call=max(r.call - (r.layer in nested), 0)) for r in outputs]
    # Some versions count a nested model's calls from one.
    first: dict[str, int] = {}
    for used in references([outputs, [a for _, a in waiting.values()]]):
        first[used.layer] = min(used.call, first.get(used.layer, 1))

    def key(reference: Reference) -> tuple[str, int]:
        return reference.layer, reference.call - first[reference.layer]

    def look_up(reference: Reference) -> KerasTensor:
        value = done[key(reference)][reference.output]
        return replace(value, mask=None) if (value.name, value.mask) in b.stripped else value

    while waiting:
        count = len(waiting)
        for own, (layer, given) in list(waiting.items()):
            if all(key(reference) in done for reference in references(given)):
                done[own] = _apply(b, LayerCall(layer, *resolved(given, look_up)))
                del waiting[own]
        if len(waiting) == count:
            raise ModelError(f"the input of layer '{next(iter(waiting))[0]}' comes from nowhere")
    return list(map(look_up, outputs))


def _time_distributed(b: Builder, call: LayerCall) -> KerasTensor:
    """Steps become rows for the inner layer."""
    x, inner = call.x, call.spec.children[0]
    if inner.kind == "Dense":
        return replace(_apply(b, LayerCall(inner, [x]))[0], mask=call.passed_mask)
    mask, depth = call.mask, b.mask_ranks.get(call.mask or "", 2)
    reaches_inside = depth > 2 and depth == x.rank - 1
    if mask and not reaches_inside and x.rank > 3 and any(map(_reads_masks, inner.walk())):
        raise UnsupportedError("a mask that does not fit the layer inside it is not supported")
    inner_mask = _folded(b, mask) if mask and reaches_inside else None
    if inner_mask:
        b.mask_ranks[inner_mask] = depth - 1
    (y,) = _apply(b, LayerCall(inner, [KerasTensor(_folded(b, x.name), x.rank - 1, inner_mask)]))
    passed = call.passed_mask
    if call.spec.version.major == 2 and y.mask:  # only Keras 2 asks the inner layer for its mask
        passed = _unfolded(b, y.mask, x.name)
        b.mask_ranks[passed] = y.rank
    elif call.spec.version.major == 2 and passed and depth > 2:
        passed = b.reduce("Max", passed, range(2, depth))
    return KerasTensor(_unfolded(b, y.name, x.name), y.rank + 1, passed)


def _reads_masks(spec: Spec) -> bool:
    return spec.kind in (*RECURRENT, "GlobalAveragePooling1D") or "Attention" in spec.kind


def _folded(b: Builder, x: str) -> str:
    shape = b.op("Concat", b.integers([-1]), b.slice(b.op("Shape", x), 0, 2), axis=0)
    return b.op("Reshape", x, shape)


def _unfolded(b: Builder, y: str, like: str) -> str:
    leading, rest = b.slice(b.op("Shape", like), 0, 0, 2), b.slice(b.op("Shape", y), 0, 1)
    return b.op("Reshape", y, b.op("Concat", leading, rest, axis=0))
