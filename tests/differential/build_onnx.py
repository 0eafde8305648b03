"""Random ONNX recurrent nodes with all their attributes and inputs, run by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from cases import build_all
from onnx import helper, numpy_helper

FEATURES = 3
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
ACTIVATIONS_EACH = {"LSTM": 3, "GRU": 2, "RNN": 1}
#: With the number of parameters that each takes.
ACTIVATIONS = {
    **dict.fromkeys(("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"), 0),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), 1),
    **dict.fromkeys(("Affine", "ScaledTanh", "HardSigmoid"), 2),
}


def attributes(d, kind, units, direction):
    own = {"hidden_size": units, "direction": direction}
    own |= {"clip": d.pick(0.3, 1.0)} if d.chance(0.3) else {}
    own |= {"input_forget": 1} if kind == "LSTM" and d.chance(0.3) else {}
    own |= {"linear_before_reset": 1} if kind == "GRU" and d.chance() else {}
    if d.chance():
        count = ACTIVATIONS_EACH[kind] * (1 + (direction == "bidirectional"))
        own["activations"] = d.choices(list(ACTIVATIONS), k=count)
        for least, name in enumerate(("activation_alpha", "activation_beta"), 1):
            needed = sum(ACTIVATIONS[each] >= least for each in own["activations"])
            if given := d.pick(needed, needed, count, 0):
                own[name] = [d.uniform(0.1, 0.9) for _ in range(given)]
    return own


def declared(name, array):
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def build(d, folder):
    kind, direction = d.choice(list(GATES)), d.pick("forward", "reverse", "bidirectional")
    units, rows, steps = d.randint(2, 5), d.randint(1, 3), d.pick(1, 4, 6)
    ways, width = 1 + (direction == "bidirectional"), GATES[kind] * units
    arrays = {
        "x": d.noise(steps, rows, FEATURES),
        "W": d.noise(ways, width, FEATURES, size=0.4),
        "R": d.noise(ways, width, units, size=0.3),
        "B": d.noise(ways, 2 * width, size=0.3),
        "lengths": d.numbers.integers(d.pick(0, 1, 1), steps + 1, rows, np.int32),
        "h": d.noise(ways, rows, units),
    }
    if kind == "LSTM":
        arrays |= {"c": d.noise(ways, rows, units), "P": d.noise(ways, 3 * units, size=0.3)}
    operands = [name if name in ("x", "W", "R") or d.chance() else "" for name in arrays]
    inputs = {
        n: arrays[n] for n in operands if n == "x" or (n in ["lengths", "h", "c"] and d.chance())
    }
    stored = [numpy_helper.from_array(arrays[n], n) for n in operands if n and n not in inputs]
    results = [
        name if d.chance(0.7) else "" for name in ("y", "last", "cell")[: 2 + (kind == "LSTM")]
    ]
    results[0] = results[0] if any(results) else "y"
    nodes = [helper.make_node(kind, operands, results, **attributes(d, kind, units, direction))]
    if d.chance(0.3):
        nodes.insert(0, helper.make_node("Constant", [], ["W"], value=stored.pop(0)))
    outputs = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in results if n]
    graph = helper.make_graph(nodes, "g", [declared(*i) for i in inputs.items()], outputs, stored)
    opsets = [helper.make_opsetid("", d.pick(7, 13, 14, 22))]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    file = folder / "model.onnx"
    onnx.save(model, file, save_as_external_data=d.chance(0.2), location="w.data", size_threshold=0)
    found = onnxruntime.InferenceSession(file).run(None, inputs)
    return file, inputs, found, {"about": [helper.printable_node(nodes[-1])]}


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    build_all("onnx", build)
