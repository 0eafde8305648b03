"""Small ONNX models, run through Gatescope and through the real ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from gatescope.data.fitting import fit
from gatescope.edits.settings import Settings
from gatescope.run.experiment import Experiment

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN": 1}
node = helper.make_node


def value(name, shape=None, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def weights(operator="LSTM", inputs=3, units=4, directions=1, seed=0, suffix=""):
    rng, rows = np.random.default_rng(seed), GATE_COUNTS[operator] * units
    shapes = {"W": (rows, inputs), "R": (rows, units), "B": (2 * rows,)}
    return {
        name + suffix: rng.uniform(-0.6, 0.6, (directions, *shape)).astype(np.float32)
        for name, shape in shapes.items()
    }


def graph(nodes, inputs, outputs, constants=None):
    outputs = [value(output) if isinstance(output, str) else output for output in outputs]
    stored = [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()]
    return helper.make_graph(nodes, "test", inputs, outputs, stored)


def model(nodes, inputs, outputs, constants, opset=17, domains=(), **options):
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in domains)]
    whole = graph(nodes, inputs, outputs, constants)
    return helper.make_model(whole, opset_imports=opsets, ir_version=8, **options)


def classifier(batch="batch", steps=6, before=(), x="x", **constants):
    """x [batch, steps, 3], an LSTM's last output, and a dense layer: y [batch, 2]."""
    nodes = [
        *before,
        node("Transpose", [x], ["steps"], perm=[1, 0, 2]),
        node("LSTM", ["steps", "W", "R", "B"], ["", "h"], hidden_size=4),
        node("Squeeze", ["h", "first"], ["last"]),
        node("MatMul", ["last", "dense"], ["y"]),
    ]
    dense = np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)
    constants = weights() | {"first": [0], "dense": dense} | constants
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, 2])
    return model(nodes, [value("x", [batch, steps, 3])], [output], constants)


def saved(proto, folder, name="model.onnx"):
    (folder / name).write_bytes(proto.SerializeToString())
    return folder / name


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def real_outputs(content, inputs):
    """`content` is a model or its bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    content = content if isinstance(content, bytes) else content.SerializeToString()
    return onnxruntime.InferenceSession(content, options).run(None, inputs)


def run_model(opened, inputs, state=None, reference=False):
    experiment = Experiment(opened, fit(inputs, opened), state=state)
    return experiment.run(experiment.reference() if reference else experiment.variant(Settings()))


def own_outputs(opened, inputs, state=None):
    """As ONNX Runtime would give them, if the inputs are those of one call."""
    outputs = zip(run_model(opened, inputs, state).outputs, opened.graph.outputs, strict=True)
    return [np.concatenate(output.data, port.batch_axis or 0) for output, port in outputs]


def assert_same(found, expected, tolerance=2e-5):
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)
