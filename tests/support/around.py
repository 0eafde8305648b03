"""Seeded ONNX models with each operator that `quantize` writes, around any kind of layer."""

import numpy as np

from tests.support.onnx_models import model, node, value, weights

STEPS, WIDTH = 8, 6


class Net:
    """Grows from a float input x [1, STEPS, WIDTH]. Every front keeps [1, steps, width]."""

    def __init__(self, seed):
        self.rng, self.nodes, self.constants = np.random.default_rng(seed), [], {}
        self.inputs = [value("x", [1, STEPS, WIDTH])]

    def op(self, operator, *operands, outputs=1, **attributes):
        names = [o if isinstance(o, str) else self.constant(o) for o in operands]
        results = [f"t{len(self.nodes)}.{k}" for k in range(outputs)]
        self.nodes.append(node(operator, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, values):
        name, array = f"c{len(self.constants)}", np.asarray(values)
        self.constants[name] = array.astype("f4") if array.dtype.kind == "f" else array
        return name

    def noise(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(max(np.prod(shape[1:]), 2))

    def dense(self, x, inputs=WIDTH, outputs=WIDTH):
        return self.op(
            "Add", self.op("MatMul", x, self.noise(inputs, outputs)), self.noise(outputs)
        )

    def planar(self, x, operator, *operands, **attributes):
        y = self.op(operator, self.op("Transpose", x, perm=[0, 2, 1]), *operands, **attributes)
        return self.op("Transpose", y, perm=[0, 2, 1])

    def layer(self, x, kind="LSTM", direction="forward", start=False, lengths="", **attributes):
        """[1, steps, WIDTH] to the same; both directions have half the units."""
        ways = 2 if direction == "bidirectional" else 1
        own = weights(kind, WIDTH, WIDTH // ways, ways, self.rng.integers(99)).values()
        first = [self.noise(ways, 1, WIDTH // ways)] if start else []
        x = self.op("Transpose", x, perm=[1, 0, 2])
        attributes |= {"hidden_size": WIDTH // ways, "direction": direction}
        y = self.op(kind, x, *own, lengths, *first, **attributes)
        return self.op("Reshape", self.op("Transpose", y, perm=[2, 0, 1, 3]), [1, -1, WIDTH])

    def last(self, x):
        return self.op("Gather", x, -1, axis=1)

    def content(self, *outputs):
        return model(self.nodes, self.inputs, outputs, self.constants).SerializeToString()


def _image(n, x):
    y = n.op("Reshape", x, [1, 1, STEPS, WIDTH])
    y = n.op("Conv", y, n.noise(4, 1, 3, 2), n.noise(4), pads=[1, 1, 1, 0], strides=[1, 2])
    statistics = 1 + n.noise(4), n.noise(4), n.noise(4), 1 + n.noise(4) ** 2
    y = n.op("Relu", n.op("BatchNormalization", y, *statistics))
    y = n.op("MaxPool", y, kernel_shape=[2, 1], strides=[2, 1])
    return n.dense(n.op("Reshape", n.op("Transpose", y, perm=[0, 2, 1, 3]), [1, -1, 12]), 12)


def _spelled_norm(n, x):
    centred = n.op("Sub", x, n.op("ReduceMean", x, axes=[-1]))
    variance = n.op("ReduceMean", n.op("Pow", centred, 2.0), axes=[-1])
    normal = n.op("Div", centred, n.op("Sqrt", n.op("Add", variance, 1e-3)))
    return n.op("Add", n.op("Mul", normal, 1 + n.noise(WIDTH)), n.noise(WIDTH))


def _magnitude(n, x):
    squares = (n.op("Pow", n.dense(x), 2.0) for _ in range(2))
    return n.op("Sqrt", n.op("Add", *squares))


def _halves_swapped(n, x):
    first, second = n.op("Split", x, outputs=2, axis=2)
    return n.op("Concat", n.op("Tanh", second), first, axis=2)


def _after_dense(operator, *operands, **attributes):
    return lambda n, x: n.op(operator, n.dense(x), *operands, **attributes)


ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu", "Selu")

#: Each works on one step at a time.
STEPWISE = {
    **{name: _after_dense(name) for name in (*ACTIVATIONS, "Softplus", "Softsign", "Erf", "Abs")},
    "relu6": _after_dense("Clip", 0.0, 1.5),
    "prelu": lambda n, x: n.op("PRelu", x, n.noise(WIDTH)),
    "scaling": lambda n, x: n.op("Div", n.op("Sub", x, n.noise(WIDTH)), 1 + n.noise(WIDTH) ** 2),
    "residual": lambda n, x: n.op("Add", x, n.op("Tanh", n.dense(x))),
    "gating": lambda n, x: n.op("Mul", x, n.op("Sigmoid", n.dense(x, outputs=1))),
    "maximum": lambda n, x: n.op("Max", x, n.dense(x)),
    "layer norm": lambda n, x: n.op("LayerNormalization", x, 1 + n.noise(WIDTH), n.noise(WIDTH)),
    "spelled layer norm": _spelled_norm,
    "magnitude": _magnitude,
    "split and join": _halves_swapped,
    "log softmax": _after_dense("LogSoftmax"),
}
ACROSS_STEPS = {
    "convolution": lambda n, x: n.planar(x, "Conv", n.noise(WIDTH, WIDTH, 3), pads=[1, 1]),
    "causal dilated": lambda n, x: n.planar(
        x, "Conv", n.noise(WIDTH, WIDTH, 2), n.noise(WIDTH), pads=[2, 0], dilations=[2]
    ),
    "depthwise": lambda n, x: n.planar(x, "Conv", n.noise(WIDTH, 1, 3), group=WIDTH, strides=[2]),
    "groups": lambda n, x: n.planar(x, "Conv", n.noise(WIDTH, 3, 2), group=2),
    "image": _image,
    "max pool": lambda n, x: n.planar(x, "MaxPool", kernel_shape=[3], strides=[2], pads=[1, 1]),
    "average pool": lambda n, x: n.planar(x, "AveragePool", kernel_shape=[3], pads=[2, 1]),
    "reflection": lambda n, x: n.op("Pad", x, [0, 2, 0, 0, 3, 0], mode="reflect"),
    "zeros": lambda n, x: n.op("Pad", x, [0, 1, 0, 0, 2, 0]),
    "backward slice": lambda n, x: n.op("Slice", x, [-2], [-99], [1], [-2]),
    "centring": lambda n, x: n.op("Sub", x, n.op("ReduceMean", x, axes=[1])),
    "repeat": lambda n, x: n.op("Tile", n.op("ReduceMax", x, axes=[1]), [1, 3, 1]),
    "positions": lambda n, x: n.op("Add", x, n.noise(STEPS, WIDTH)),
}
FRONTS = STEPWISE | ACROSS_STEPS

HEADS = {
    "steps": lambda n, y: n.dense(y, outputs=3),
    "last": lambda n, y: n.op("Gemm", n.last(y), n.noise(3, WIDTH), n.noise(3), transB=1),
    "mean": lambda n, y: n.dense(n.op("ReduceMean", y, axes=[1], keepdims=0), outputs=3),
    "sum": lambda n, y: n.op("ReduceSum", y, [1]),
    "bare": lambda n, y: y,
}
LAYERS = [
    {"kind": "LSTM"},
    {"kind": "GRU", "linear_before_reset": 1},
    {"kind": "GRU", "direction": "reverse"},
    {"kind": "RNN", "activations": ["Relu"]},
    {"kind": "LSTM", "direction": "bidirectional", "start": True},
    {"kind": "GRU", "activations": ["HardSigmoid", "Tanh"], "start": True},
    {"kind": "RNN", "direction": "bidirectional"},
]


def sequences(count=24, seed=0):
    return np.random.default_rng(seed).normal(size=(count, STEPS, WIDTH)).astype("f4")
