"""The small operators that fit a fused layer between its neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.formats.tflite.file import options
from gatescope.graph.structure import Draft, Graph, Operand
from gatescope.layers import OutputMap, Quantization, Tensor

#: Stands for "the same values under another number" until `without_copies` removes it.
COPY = "CAST"


def converted(draft: Draft, tensor: int, wanted: Quantization | None) -> int:
    """The tensor in another format; None is float32."""
    operand = draft.operands[tensor]
    if operand.format == wanted:
        return tensor
    name = f"{operand.name}/{'float32' if wanted is None else wanted.dtype}"
    result = draft.add(Operand.holding(wanted, name, operand.shape))
    draft.apply("DEQUANTIZE" if wanted is None else "QUANTIZE", [tensor], result)
    return result


def rearranged(draft: Draft, tensor: int, axes: str, wanted: str) -> int:
    """The tensor with other axes, both lettered as in `Link`."""
    shape = draft.operands[tensor].shape
    sizes = {axis: size for axis, size in zip(axes, shape, strict=True) if axis != "1"}
    kept = [axis for axis in axes if axis != "1" and axis in wanted]
    order = [kept.index(axis) for axis in wanted if axis in kept]
    if order != sorted(order):
        tensor = _reshaped(draft, tensor, axes, "".join(kept), sizes)
        axes = "".join(kept[k] for k in order)
        result = draft.like(tensor, "transposed", [sizes[axis] for axis in axes])
        permutation = draft.indices(f"{draft.operands[result].name}/order", order)
        tensor = draft.apply("TRANSPOSE", [tensor, permutation], result)
    return _reshaped(draft, tensor, axes, wanted, sizes)


def _reshaped(draft: Draft, tensor: int, axes: str, wanted: str, sizes: dict[str, int]) -> int:
    shape = [sizes.get(axis, 1) for axis in wanted]
    if len(axes) == len(wanted) and tuple(shape) == draft.operands[tensor].shape:
        return tensor
    result = draft.like(tensor, "reshaped", shape)
    # The number of steps stays open, since a file may declare a placeholder for it.
    stated = [-1 if axis == "t" else size for axis, size in zip(wanted, shape, strict=True)]
    new_shape = draft.indices(f"{draft.operands[result].name}/shape", stated)
    return draft.apply("RESHAPE", [tensor, new_shape], result)


def joined(draft: Draft, parts: Sequence[int], axis: int) -> int:
    """Tensors of one format, end to end."""
    if len(parts) == 1:
        return parts[0]
    shape = list(draft.operands[parts[0]].shape)
    shape[axis] = sum(draft.operands[part].shape[axis] for part in parts)
    result = draft.like(parts[0], "joined", shape)
    return draft.apply("CONCATENATION", parts, result, options("ConcatenationOptions", axis=axis))


def sliced(draft: Draft, tensor: int, axis: int, start: int) -> int:
    """One entry along one axis. `start` may count from the end."""
    shape = list(draft.operands[tensor].shape)
    shape[axis] = 1
    result = draft.like(tensor, f"from {start}", shape)
    begin, end = ([at if k == axis else 0 for k in range(len(shape))] for at in (start, start + 1))
    others = (1 << len(shape)) - 1 - (1 << axis)
    to_end = others | (start == -1) << axis
    bounds = {"begin": begin, "end": end, "strides": [1] * len(shape)}
    name = draft.operands[result].name
    inputs = [tensor, *(draft.indices(f"{name}/{key}", value) for key, value in bounds.items())]
    table = options("StridedSliceOptions", beginMask=others, endMask=to_end)
    return draft.apply("STRIDED_SLICE", inputs, result, table)


def mapped(draft: Draft, tensor: int, mapping: OutputMap) -> int:
    """A reshaped layer's output, in float, as the rest of the model expects it."""
    tensor = converted(draft, tensor, None)
    operand = draft.operands[tensor]

    def constant(name: str, values: object) -> int:
        data = Tensor(np.asarray(values, np.float32))
        return draft.add(Operand.constant(data, f"{operand.name}/map/{name}"))

    inputs = [tensor, constant("matrix", mapping.matrix), constant("bias", mapping.bias)]
    result = draft.like(tensor, "map", (*operand.shape[:-1], len(mapping.bias)))
    draft.apply(
        "FULLY_CONNECTED", inputs, result, options("FullyConnectedOptions", keepNumDims=True)
    )
    draft.operators[-1] = replace(draft.operators[-1], version=5)  # the first with keepNumDims
    for name, bound in (
        (("MINIMUM", mapping.clip), ("MAXIMUM", -mapping.clip)) if mapping.clip else ()
    ):
        result = draft.apply(name, [result, constant(name, [bound])], draft.like(result, "clipped"))
    return result


def without_copies(subgraph: Graph) -> Graph:
    """Drop the operators that change nothing: copies, and a round trip through float."""
    operands, ports = subgraph.operands, {*subgraph.inputs, *subgraph.outputs}
    merged: dict[int, int] = {}

    def final(tensor: int) -> int:
        while tensor in merged:
            tensor = merged[tensor]
        return tensor

    kept = []
    for operator in subgraph.operators:
        source = _copied_tensor(subgraph, operator.name, operator.reads, operator.outputs)
        if source is None:
            kept.append(operator)
            continue
        source, target = final(source), final(operator.outputs[0])
        is_fixed = source in ports or operands[source].variable or operands[source].data is not None
        if target not in ports:
            merged[target] = source
        elif not is_fixed:
            merged[source] = target
        else:
            kept.append(operator)
    numbers = {tensor: final(tensor) for tensor in merged}
    return replace(subgraph, operators=tuple(operator.rewired(numbers) for operator in kept))


def _copied_tensor(
    subgraph: Graph, name: str, reads: Sequence[int], outputs: Sequence[int]
) -> int | None:
    if name not in (COPY, "QUANTIZE") or len(reads) != 1 or len(outputs) != 1:
        return None
    source = reads[0]
    while name == "QUANTIZE" and (producer := subgraph.producer(source)) is not None:
        if producer.name not in (COPY, "DEQUANTIZE") or subgraph.operands[source].type != "FLOAT32":
            break
        source = producer.reads[0]
    old, new = subgraph.operands[source], subgraph.operands[outputs[0]]
    return source if (old.type, old.quantization) == (new.type, new.quantization) else None
