"""Models that are nothing but their inputs, for tests of how data is fitted."""

from types import SimpleNamespace

import numpy as np

from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.layers.build import build_layer


def port(*shape, name="x", dtype="f4", batch_axis=0, time_axis=1, **more):
    return Port(name, shape, np.dtype(dtype), batch_axis=batch_axis, time_axis=time_axis, **more)


def model_taking(*ports, streaming=False):
    graph = SimpleNamespace(inputs=ports, streaming=streaming)
    return Model(None, "built", (build_layer(units=2),), graph)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def sequences(dataset):
    """The [time, features] sequences of a batch-major input named "x"."""
    return [row for group in dataset.groups for call in group["x"] for row in call]
