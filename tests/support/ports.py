"""Models that matter only for their inputs, for tests of how data is fitted."""

from types import SimpleNamespace

import numpy as np
from onnx import TensorProto, helper, load, save

from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.layers.build import build_layer
from gatescope.util.files import bundled


def port(*shape, name="x", dtype="f4", batch_axis=0, time_axis=1, **more):
    return Port(name, shape, np.dtype(dtype), batch_axis=batch_axis, time_axis=time_axis, **more)


def model_taking(*ports, streaming=False, outputs=()):
    graph = SimpleNamespace(inputs=ports, outputs=outputs, pairs=(), streaming=streaming)
    graph.carries = lambda groups: streaming
    return Model(None, "built", (build_layer(units=2),), graph)


def with_second_input(path):
    """Save the GRU sample with an input "shift", which is added to its logits."""
    model = load(bundled("sample_models") / "motions_gru.onnx")
    shift = helper.make_tensor_value_info("shift", TensorProto.FLOAT, ["batch", 4])
    model.graph.input.append(shift)
    model.graph.node.append(helper.make_node("Add", ["logits", "shift"], ["shifted"]))
    model.graph.output[0].name = "shifted"
    save(model, path)
    return path


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def sequences(dataset):
    """The [time, features] sequences of a batch-major input named "x"."""
    return [row for group in dataset.groups for call in group["x"] for row in call]
