"""LSTM, GRU and RNN nodes against ONNX Runtime, over their attributes and inputs."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import gatescope
from gatescope.errors import DataError, ModelError
from gatescope.formats.onnx.operators import ACTIVATIONS
from tests.support.onnx_models import (
    assert_same,
    classifier,
    model,
    node,
    noise,
    own_outputs,
    real_outputs,
    run_model,
    saved,
    value,
    weights,
)

STEPS, ROWS, UNITS = 5, 3, 4
ACTIVATION_COUNTS = {"LSTM": 3, "GRU": 2, "RNN": 1}


def random_attributes(operator, rng):
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    count = ACTIVATION_COUNTS[operator] * (2 if direction == "bidirectional" else 1)
    names = ["Tanh", "Relu", "Sigmoid"] if operator == "RNN" else list(ACTIVATIONS)
    optional = {
        "clip": float(rng.uniform(0.3, 1.5)),
        "activations": rng.choice(names, count).tolist(),
        "activation_alpha": rng.uniform(0.1, 0.6, rng.integers(1, count + 1)).tolist(),
        "activation_beta": rng.uniform(0.1, 0.6, rng.integers(1, count + 1)).tolist(),
        **{"LSTM": {"input_forget": 1}, "GRU": {"linear_before_reset": 1}, "RNN": {}}[operator],
    }
    chosen = {name: setting for name, setting in optional.items() if rng.random() < 0.55}
    return {"hidden_size": UNITS, "direction": direction} | chosen


def random_case(operator, seed):
    """A node's attributes, its stored operands and its given ones."""
    rng = np.random.default_rng(seed)
    attributes = random_attributes(operator, rng)
    directions = 2 if attributes["direction"] == "bidirectional" else 1
    optional = {
        "sequence_lens": rng.integers(0, STEPS + 1, ROWS, np.int32),
        "initial_h": noise(directions, ROWS, UNITS, seed=seed) / 3,
        "initial_c": noise(directions, ROWS, UNITS, seed=seed + 1),
    }
    stored = weights(operator, directions=directions, seed=seed)
    # Small enough that gates with unbounded activations do not overflow.
    stored = {name: array / 2 for name, array in stored.items()}
    stored["P"] = noise(directions, 3 * UNITS) / 3
    dropped = {name for name in (*optional, "B", "P") if rng.random() < 0.4}
    dropped |= set() if operator == "LSTM" else {"initial_c", "P"}
    given = {"X": noise(STEPS, ROWS, 3)} | optional
    return attributes, *({k: a for k, a in d.items() if k not in dropped} for d in (stored, given))


def one_node(operator, attributes, stored, given, opset=14):
    roles = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
    operands = [role if role in stored | given else "" for role in roles]
    outputs = ["Y", "Y_h", "Y_c"] if operator == "LSTM" else ["Y", "Y_h"]
    only = node(operator, operands if operator == "LSTM" else operands[:6], outputs, **attributes)
    inputs = [value(name, array.shape, array.dtype) for name, array in given.items()]
    outputs = [value(name, dtype=given["X"].dtype) for name in outputs]
    return model([only], inputs, outputs, stored, opset)


def open_unpaired(proto, folder):
    """With the initial states as ordinary inputs."""
    path = saved(proto, folder)
    return gatescope.load(path, {a.key: "none" for a in gatescope.load(path).assumptions})


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("operator", ["LSTM", "GRU", "RNN"])
def test_matches_onnx_runtime(operator, seed, tmp_path):
    attributes, stored, given = random_case(operator, seed)
    proto = one_node(operator, attributes, stored, given, opset=(7, 14, 22)[seed % 3])
    opened = open_unpaired(proto, tmp_path)
    assert not opened.notes
    assert_same(own_outputs(opened, given), real_outputs(proto, given), 1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("operator", ["LSTM", "GRU", "RNN"])
def test_batch_major_layout_is_the_transposed_default(operator, seed, tmp_path):
    attributes, stored, given = random_case(operator, seed)
    y, *states = real_outputs(one_node(operator, attributes, stored, given), given)
    turned = {name: a.swapaxes(0, 1) if a.ndim == 3 else a for name, a in given.items()}
    opened = open_unpaired(one_node(operator, attributes | {"layout": 1}, stored, turned), tmp_path)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_same(own_outputs(opened, turned), expected, 1e-4)


@pytest.mark.parametrize(
    ("dtype", "opset", "precision"),
    [(np.float16, 14, "float16"), (np.float64, 14, "float32"), (np.float32, 3, "float32")],
)
def test_other_float_types_and_old_opsets(dtype, opset, precision, tmp_path):
    stored, given = weights("GRU"), {"X": noise(STEPS, ROWS, 3)}
    expected = real_outputs(one_node("GRU", {"hidden_size": UNITS}, stored, given), given)
    converted = ({name: a.astype(dtype) for name, a in d.items()} for d in (stored, given))
    proto = one_node("GRU", {"hidden_size": UNITS}, *converted, opset)
    opened = gatescope.load(saved(proto, tmp_path))
    found = own_outputs(opened, given)
    assert (opened.layers[0].precision, found[0].dtype) == (precision, dtype)
    assert_same(found, expected, 2e-3 if dtype == np.float16 else 1e-5)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(per_channel, tmp_path):
    source, path, given = classifier(), tmp_path / "quantized.onnx", {"x": noise(4, 6, 3)}
    # With the full range, ONNX Runtime's results depend on the processor.
    quantize_dynamic(saved(source, tmp_path), path, per_channel=per_channel, reduce_range=True)
    opened = gatescope.load(path)
    assert [layer.precision for layer in opened.layers] == ["hybrid"]
    assert_same(own_outputs(opened, given), real_outputs(onnx.load(path), given), 1e-4)

    # The reference has the same weights, and rounds nothing: so no row affects another.
    whole, part = (run_model(opened, {"x": given["x"][:n]}, reference=True) for n in (4, 1))
    assert_same([whole.outputs[0].data[0, :1]], [part.outputs[0].data[0]], 1e-6)
    assert_same(whole.outputs[0].data, real_outputs(source, given), 2e-2)


def test_lengths_default_to_all_steps_and_may_not_exceed_them(tmp_path):
    given = {"X": noise(STEPS, ROWS, 3), "sequence_lens": np.array([1, 2, 9], np.int32)}
    proto = one_node("RNN", {"hidden_size": UNITS}, weights("RNN"), given)
    opened = gatescope.load(saved(proto, tmp_path))
    expected = real_outputs(proto, given | {"sequence_lens": np.full(ROWS, STEPS, np.int32)})
    assert_same(own_outputs(opened, {"X": given["X"]}), expected)
    with pytest.raises(DataError, match="length from 0 to 5"):
        own_outputs(opened, given)


@pytest.mark.parametrize(
    ("attributes", "changed", "message"),
    [
        ({"hidden_size": 5}, {}, r"'W' \(W\) has shape \[1, 16, 3\]; expected \[1, 20, 3\]"),
        ({"clip": "none"}, {}, "'clip' must be of the type FLOAT"),
        ({"layout": 2}, {}, "its layout is 2"),
        ({"linear_before_reset": 1}, {}, "attribute 'linear_before_reset' is not known"),
        ({"direction": "sideways"}, {}, "direction"),
        ({"activations": ["Tanh"]}, {}, "1 activations; expected 3"),
        ({"activations": ["Tanh", "Tanh", "Gelu"]}, {}, "unknown activation"),
        ({}, {"R": np.full((1, 16, 4), np.nan, np.float32)}, "'R'.* holds NaN"),
    ],
)
def test_malformed_nodes_are_named(attributes, changed, message, tmp_path):
    attributes = {"hidden_size": UNITS} | attributes
    proto = one_node("LSTM", attributes, weights() | changed, {"X": noise(STEPS, ROWS, 3)})
    with pytest.raises(ModelError, match=message):
        gatescope.load(saved(proto, tmp_path))
