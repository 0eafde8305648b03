"""A graph that takes its calls as a batch gives what ONNX Runtime gives for each call."""

import numpy as np
import pytest

from gatescope.formats.onnx.batching import batched
from gatescope.formats.onnx.parsing import parse
from tests.support.onnx_models import assert_same, model, node, noise, real_outputs, value

X, V = (2, 3, 4), (4,)  # a tuple stands for an input of that shape
ONES, STEP, ZERO = np.ones(3, np.float32), np.float32(0.1), np.int8(3)
CASES = [
    (17, "Sub", [V, X], {}),
    (17, "Mul", [(), noise(2, 1, 4)], {}),
    (17, "Clip", [X, np.float32(-0.5), np.float32(0.5)], {}),
    (17, "PRelu", [X, noise(3, 1)], {}),
    (17, "MatMul", [X, noise(4, 5)], {}),
    (17, "MatMul", [V, noise(4, 5)], {}),
    (17, "MatMul", [noise(5, 2, 4, 3), (3, 2)], {}),
    (17, "Gemm", [(2, 4), noise(5, 4), noise(5)], {"transB": 1}),
    (17, "Conv", [X, noise(5, 3, 2)], {"pads": [1, 0]}),
    (17, "ConvTranspose", [X, noise(3, 2, 2)], {"strides": [2]}),
    (17, "BatchNormalization", [X, noise(3), noise(3), noise(3), ONES], {}),
    (17, "MaxPool", [X], {"kernel_shape": [2]}),
    (17, "Reshape", [X, [0, -1]], {}),
    (11, "Unsqueeze", [X], {"axes": [0]}),
    (17, "Transpose", [X], {}),
    (17, "Transpose", [X], {"perm": [1, 2, 0]}),
    (17, "Slice", [X, [1], [2]], {}),
    (17, "Slice", [X, [-1], [-9], [-2], [-2]], {}),
    (17, "Concat", [noise(1, 3, 4), X, X], {"axis": 0}),
    (17, "Gather", [X, [[1, 0]]], {}),
    (17, "Gather", [X, 2], {"axis": -2}),
    (17, "Pad", [X, [0, 1, 0, 1, 0, 2]], {"mode": "reflect"}),
    (18, "Pad", [X, [1, 2], STEP, [-2]], {}),
    (17, "Expand", [V, [3, 1]], {}),
    (17, "Tile", [X, [2, 1, 2]], {}),
    (17, "ReduceMean", [X], {"keepdims": 0}),
    (17, "ReduceSum", [X, [0, -1]], {}),
    (18, "ReduceMax", [X, [1]], {}),
    (11, "Softmax", [X], {}),
    (17, "Softmax", [X], {"axis": 0}),
    (17, "ArgMax", [X], {}),
    (17, "LayerNormalization", [X, noise(3, 4)], {"axis": 1}),
    (17, "QuantizeLinear", [X, STEP, ZERO], {}),
    (17, "QuantizeLinear", [X, [0.1, 0.2, 0.4], np.zeros(3, np.int8)], {}),
]
REFUSED = [
    (17, "DynamicQuantizeLinear", [X], {}),
    (17, "Gemm", [(2, 4), noise(4, 5), noise(2, 5)], {}),
    (17, "Gemm", [(4, 2), noise(4, 5)], {"transA": 1}),
    (17, "Conv", [X, (5, 3, 2)], {}),
    (17, "MatMul", [V, noise(2, 4, 3)], {}),
    (9, "Relu", [X], {}),
]


def as_batch(opset, kind, operands, attributes):
    """The rewritten file or None, three calls' inputs, and their outputs."""
    given = {f"in{k}": operand for k, operand in enumerate(operands)}
    calls = {n: noise(3, *s, seed=k) for k, (n, s) in enumerate(given.items()) if type(s) is tuple}
    stored = {name: np.asarray(x) for name, x in given.items() if name not in calls}
    stored = {name: x.astype("f4") if x.dtype.kind == "f" else x for name, x in stored.items()}
    results = ["y", "scale", "zero"] if kind.startswith("Dynamic") else ["y"]
    inputs = [value(name, given[name]) for name in calls]
    proto = model([node(kind, given, results, **attributes)], inputs, [value("y")], stored, opset)
    proto.graph.output[0].ClearField("type")
    singles = [real_outputs(proto, {n: x[k, ...] for n, x in calls.items()})[0] for k in range(3)]
    proto.graph.output[0].CopyFrom(value("y", dtype=singles[0].dtype))
    shapes = {n: x.shape for n, x in stored.items()} | {n: given[n] for n in calls}
    file = batched(parse(proto.SerializeToString()), shapes | {"y": singles[0].shape})
    return file, calls, np.stack(singles)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_a_batch_equals_its_single_calls(case):
    file, calls, expected = as_batch(*case)
    content = file.serialised([x.dtype for x in calls.values()])
    assert_same(real_outputs(content, calls), [expected], 1e-6)


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1])
def test_an_operator_that_would_mix_the_calls_is_refused(case):
    assert as_batch(*case)[0] is None
