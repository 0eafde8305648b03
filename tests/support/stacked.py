"""Small ONNX models of several layers."""

from tests.support.onnx_models import model, node, saved, value, weights


def forked_model(folder):
    """Every shape that an outline has: a fork, a shortcut and feedback.

    x, a GRU with state ports, two LSTMs side by side, and a sum with the GRU's output.
    """

    def recurrent(kind, k, x, state=()):
        tensors = [x, f"W{k}", f"R{k}", f"B{k}", *state]
        results = [f"all{k}", "next"] if state else [f"all{k}"]
        return [
            node(kind, tensors, results, f"block{k}", hidden_size=4),
            node("Squeeze", [f"all{k}", "second"], [f"h{k}"]),
        ]

    nodes = [
        node("Tanh", ["x"], ["squashed"]),
        *recurrent("GRU", 0, "squashed", ("", "state")),
        *recurrent("LSTM", 1, "h0"),
        *recurrent("LSTM", 2, "h0"),
        node("Sum", ["h0", "h1", "h2"], ["y"]),
    ]
    constants = {"second": [1]} | weights("GRU", suffix="0")
    for k in (1, 2):
        constants |= weights("LSTM", inputs=4, seed=k, suffix=str(k))
    inputs = [value("x", [1, 1, 3]), value("state", [1, 1, 4])]
    outputs = [value("y", [1, 1, 4]), value("next", [1, 1, 4])]
    return saved(model(nodes, inputs, outputs, constants), folder)


def stack(layers, units, folder):
    """LSTMs in a row, from x to y, both [batch, time, units]."""
    nodes, constants = [node("Transpose", ["x"], ["h0"], perm=[1, 0, 2])], {"second": [1]}
    for k in range(layers):
        own = weights(inputs=units, units=units, seed=k, suffix=str(k))
        nodes.append(node("LSTM", [f"h{k}", *own], [f"all{k}"], hidden_size=units))
        nodes.append(node("Squeeze", [f"all{k}", "second"], [f"h{k + 1}"]))
        constants |= own
    nodes.append(node("Transpose", [f"h{layers}"], ["y"], perm=[1, 0, 2]))
    ports = [value("x", ["batch", "time", units])], [value("y")]
    return saved(model(nodes, *ports, constants), folder, f"stack{layers}.onnx")
