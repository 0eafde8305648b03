"""Rewrites a graph of one call, whose shapes are known, to take many calls along a first axis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from gatescope.formats.onnx.file import NodeDraft, OnnxFile
from gatescope.graph.structure import ABSENT, Operator
from gatescope.layers import Array

Shapes = Mapping[str, tuple[int, ...]]

_OLDEST_OPSET = 11


class _UnbatchableError(Exception):
    """An operator has no rule, or is used in a way that its rule does not cover."""


def batched(file: OnnxFile, shapes: Shapes) -> OnnxFile | None:
    """None unless every operator has a rule. `shapes` are those of one call, by tensor name."""
    if file.opsets.get("", 0) < _OLDEST_OPSET:
        return None
    writer = _BatchWriter(file, shapes)
    try:
        for operator in file.main.operators:
            writer.write(operator)
    except _UnbatchableError:
        return None
    return file.rewritten(writer.draft)


class _BatchWriter:
    """Each tensor but the constants keeps its name, and gains the axis of calls."""

    def __init__(self, file: OnnxFile, shapes: Shapes) -> None:
        self.draft, self._main, self._shapes = NodeDraft(file.main.operands), file.main, shapes
        self.opset = file.opsets[""]

    def write(self, operator: Operator) -> None:
        rule = None if operator.source.domain else _RULES.get(operator.name)
        results = [self.name(tensor) for tensor in operator.outputs]
        if rule is None or not all(0 not in self._shapes.get(name, (0,)) for name in results):
            raise _UnbatchableError
        rule(self, operator)

    def name(self, tensor: int) -> str:
        return "" if tensor == ABSENT else self._main.operands[tensor].name

    def shape(self, tensor: int) -> tuple[int, ...]:
        if self.name(tensor) not in self._shapes:
            raise _UnbatchableError
        return self._shapes[self.name(tensor)]

    def varies(self, tensor: int) -> bool:
        return tensor != ABSENT and self._main.operands[tensor].data is None

    def constant(self, operator: Operator, position: int) -> Array | None:
        tensor = operator.input(position)
        return None if tensor == ABSENT else self._main.operands[tensor].data

    def first_only(self, operator: Operator) -> list[str]:
        """The operands of an operator that takes the calls through its first one alone."""
        if not self.varies(operator.inputs[0]) or any(map(self.varies, operator.inputs[1:])):
            raise _UnbatchableError
        return list(map(self.name, operator.inputs))

    def axes(self, operator: Operator, axes: Any) -> list[int]:
        """The first operand's axes, behind that of the calls."""
        return [int(axis) % len(self.shape(operator.inputs[0])) + 1 for axis in axes]

    def numbers(self, values: Sequence[int], dtype: Any = np.int64) -> str:
        name = f"calls#{len(self.draft.operands)}"
        self.draft.store(name, np.asarray(values, dtype))
        return name

    def add(self, kind: str, inputs: Sequence[str], output: str = "", **options: Any) -> str:
        output = output or f"calls#{len(self.draft.operands)}"
        self.draft.append(helper.make_node(kind, inputs, [output], **options))
        return output

    def reshaped(self, name: str, shape: Sequence[int], output: str = "") -> str:
        return self.add("Reshape", [name, self.numbers([-1, *shape])], output)

    def aligned(self, tensor: int, rank: int) -> str:
        """With axes of one behind the calls, so that it broadcasts as it does in one call."""
        if not self.varies(tensor) or (missing := rank - len(self.shape(tensor))) == 0:
            return self.name(tensor)
        return self.reshaped(self.name(tensor), (1,) * missing + self.shape(tensor))

    def again(
        self, operator: Operator, inputs: Sequence[str], output: str = "", **changed: Any
    ) -> None:
        """The operator itself, on other operands and with some attributes changed."""
        outputs = [output] if output else list(map(self.name, operator.outputs))
        node = helper.make_node(operator.name, inputs, outputs, **changed)
        node.attribute.extend(a for a in operator.source.attribute if a.name not in changed)
        self.draft.append(node)


def _broadcasting(w: _BatchWriter, op: Operator) -> None:
    rank = len(w.shape(op.outputs[0]))
    w.again(op, [w.aligned(tensor, rank) for tensor in op.inputs])


def _of_first(w: _BatchWriter, op: Operator) -> None:
    w.again(op, w.first_only(op))


def _product(w: _BatchWriter, op: Operator) -> None:
    left, right = (len(w.shape(tensor)) for tensor in op.inputs)
    if min(left, right) >= 2:
        _broadcasting(w, op)
    elif right <= 2:
        _of_first(w, op)
    else:
        raise _UnbatchableError


def _by_rows(w: _BatchWriter, op: Operator) -> None:
    """The operator already treats its first axis as a batch, so the calls join that."""
    x, *others = w.first_only(op)
    addend = w.constant(op, 2) if op.name == "Gemm" else None
    has_own_rows = addend is not None and addend.ndim > 1 and len(addend) > 1
    if op.option("transA") or has_own_rows or len(op.outputs) > 1:
        raise _UnbatchableError
    result, shape = w.name(op.outputs[0]), w.shape(op.outputs[0])
    w.again(op, [w.reshaped(x, w.shape(op.inputs[0])[1:]), *others], f"{result}#rows")
    w.reshaped(f"{result}#rows", shape, result)


def _reshaping(w: _BatchWriter, op: Operator) -> None:
    w.reshaped(w.first_only(op)[0], w.shape(op.outputs[0]), w.name(op.outputs[0]))


def _transpose(w: _BatchWriter, op: Operator) -> None:
    order = op.option("perm", None) or reversed(range(len(w.shape(op.inputs[0]))))
    w.again(op, w.first_only(op), perm=[0, *w.axes(op, order)])


def _along(default: int) -> Callable[[_BatchWriter, Operator], None]:
    def rule(w: _BatchWriter, op: Operator) -> None:
        w.again(op, w.first_only(op), axis=w.axes(op, [op.option("axis", default)])[0])

    return rule


def _softmax(w: _BatchWriter, op: Operator) -> None:
    _along(1 if w.opset < 13 else -1)(w, op)


def _gather(w: _BatchWriter, op: Operator) -> None:
    if w.varies(op.inputs[0]) or op.option("axis"):
        _along(0)(w, op)
    else:  # a table of embeddings
        w.again(op, list(map(w.name, op.inputs)))


def _quantizing(w: _BatchWriter, op: Operator) -> None:
    scale = w.constant(op, 1)
    (_of_first if scale is not None and scale.size == 1 else _along(1))(w, op)
    if op.option("block_size"):
        raise _UnbatchableError


def _concat(w: _BatchWriter, op: Operator) -> None:
    def for_each_call(constant: int) -> str:
        sizes = w.add("Shape", [w.name(next(filter(w.varies, op.inputs)))])
        calls = w.add("Gather", [sizes, w.numbers([0])])
        shape = w.add("Concat", [calls, w.numbers(w.shape(constant))], axis=0)
        return w.add("Expand", [w.name(constant), shape])

    parts = [w.name(t) if w.varies(t) else for_each_call(t) for t in op.inputs]
    w.again(op, parts, axis=w.axes(op, [op.option("axis")])[0])


def _slice(w: _BatchWriter, op: Operator) -> None:
    operands, starts, axes = w.first_only(op), w.constant(op, 1), w.constant(op, 3)
    assert starts is not None
    shifted = w.axes(op, range(len(starts)) if axes is None else axes)
    w.again(op, [*operands[:3], w.numbers(shifted, starts.dtype), *operands[4:]])


def _pad(w: _BatchWriter, op: Operator) -> None:
    operands, pads, axes = w.first_only(op), w.constant(op, 1), w.constant(op, 3)
    assert pads is not None
    rank = len(w.shape(op.inputs[0]))
    widths = np.zeros((2, rank + 1), np.int64)
    widths[:, w.axes(op, range(rank) if axes is None else axes)] = pads.reshape(2, -1)
    w.again(op, [operands[0], w.numbers(widths.ravel().tolist()), *operands[2:3]])


def _expand(w: _BatchWriter, op: Operator) -> None:
    shape = w.shape(op.outputs[0])
    w.first_only(op)
    w.again(op, [w.aligned(op.inputs[0], len(shape)), w.numbers([1, *shape])])


def _tile(w: _BatchWriter, op: Operator) -> None:
    operands, repeats = w.first_only(op), w.constant(op, 1)
    assert repeats is not None
    w.again(op, [operands[0], w.numbers([1, *repeats])])


def _reduction(w: _BatchWriter, op: Operator) -> None:
    x, given = w.first_only(op)[0], w.constant(op, 1)
    named = op.option("axes", ()) if given is None else given.tolist()
    axes = w.axes(op, named or range(len(w.shape(op.inputs[0]))))
    if not axes or op.option("noop_with_empty_axes"):
        raise _UnbatchableError
    if w.opset >= (13 if op.name == "ReduceSum" else 18):
        w.again(op, [x, w.numbers(axes)])
    else:
        w.again(op, [x], axes=axes)


_GROUPS: dict[str, Callable[[_BatchWriter, Operator], None]] = {
    "Add Sub Mul Div Pow Mod Min Max Sum Mean Where And Or Xor": _broadcasting,
    "Equal Less LessOrEqual Greater GreaterOrEqual": _broadcasting,
    "Abs Neg Sign Not Floor Ceil Round Exp Log Sqrt Reciprocal Erf Cast Clip IsNaN": _of_first,
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Sigmoid HardSigmoid HardSwish Softsign": _of_first,
    "Relu LeakyRelu PRelu ThresholdedRelu Elu Selu Celu Gelu Mish Softplus": _of_first,
    "Conv ConvTranspose Gemm BatchNormalization InstanceNormalization": _by_rows,
    "MaxPool AveragePool GlobalMaxPool GlobalAveragePool DepthToSpace SpaceToDepth": _by_rows,
    "Identity Reshape Flatten Squeeze Unsqueeze": _reshaping,
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2": _reduction,
    "ReduceSumSquare ReduceLogSumExp": _reduction,
    "Softmax LogSoftmax": _softmax,
    "Split ArgMax ArgMin": _along(0),
    "LayerNormalization LpNormalization": _along(-1),
    "QuantizeLinear DequantizeLinear": _quantizing,
    "MatMul": _product,
    "Transpose": _transpose,
    "Gather": _gather,
    "Concat": _concat,
    "Slice": _slice,
    "Pad": _pad,
    "Expand": _expand,
    "Tile": _tile,
}
_RULES = {name: rule for names, rule in _GROUPS.items() for name in names.split()}
