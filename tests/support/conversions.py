"""An ONNX source, and exports of it with a mistake planted."""

import numpy as np

import gatescope
from tests.support.onnx_models import GATE_COUNTS, model, node, noise, value, weights

UNITS = 4


def stacked(operator="LSTM", ways=1, change=None, before=(), after=(), steps=6, **options):
    """x [batch, steps, 3], two layers, and a dense layer on every step: y [batch, steps, 2].

    `change` edits the second layer's arrays, and `options` are its attributes. `before` and `after`
    are (operator, constants...) in a row.
    """
    constants = {}
    nodes, x = [], "x"

    def apply(name, *given, **attributes):
        nonlocal x
        names = [f"c{len(nodes)}_{k}" for k in range(len(given))]
        constants.update(zip(names, given, strict=True))
        nodes.append(node(name, [x, *names], [x := f"v{len(nodes)}"], **attributes))

    batch_first = options.pop("batch_first", True)
    for step in before:
        apply(*step)
    if batch_first:
        apply("Transpose", perm=[1, 0, 2])
    for k, inputs in enumerate((3, ways * UNITS)):
        arrays = weights(operator, inputs, UNITS, ways, seed=k)
        attributes = {"direction": "bidirectional"} if ways == 2 else {}
        attributes |= {"linear_before_reset": 1} if operator == "GRU" else {}
        if k == 1:
            arrays, attributes = change(arrays) if change else arrays, attributes | options
        apply(operator, *arrays.values(), hidden_size=UNITS, **attributes)
        apply("Transpose", perm=[0, 2, 1, 3])
        apply("Reshape", [0, 0, -1])
    if batch_first:
        apply("Transpose", perm=[1, 0, 2])
    apply("MatMul", noise(ways * UNITS, 2))
    for step in after:
        apply(*step)
    nodes.append(node("Identity", [x], ["y"]))
    ports = [value("x", ["batch", steps, 3])], [value("y", ["batch", steps, 2])]
    return model(nodes, *ports, constants).SerializeToString()


def reordered(operator, order, names="WRB"):
    def moved(array):
        blocks = array.reshape(len(array), -1, GATE_COUNTS[operator], UNITS, *array.shape[2:])
        return np.ascontiguousarray(blocks[:, :, order]).reshape(array.shape)

    return lambda arrays: {k: moved(a) if k in names else a for k, a in arrays.items()}


def scaled(name, factor):
    return lambda arrays: arrays | {name: arrays[name] * np.float32(factor)}


def session_on(export, source, x=None, **settings):
    x = noise(8, 6, 3) if x is None else x
    return gatescope.Session(export, input=x, reference=source, **settings)
