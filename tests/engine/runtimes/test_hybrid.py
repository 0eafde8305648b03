"""Float and hybrid plans against the real LiteRT and ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from gatescope.errors import UnsupportedError
from gatescope.formats.onnx.writer import layer_model
from gatescope.layers import Quantization, Tensor, VaryingQuantization
from gatescope.layers.activation import RELU, RELU1, RELU6, SIGN_BIT, TANH
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.quantize.floats import map_tensors
from gatescope.runtimes import floating, hybrid
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.dynamic_lstm import run_dynamic_lstm
from tests.support.litert import as_operator, run_layer

OPERATORS = {
    "lstm": ["UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM"],
    "rnn": ["UNIDIRECTIONAL_SEQUENCE_RNN", "RNN"],
}


def with_weights(layer, convert):
    """The layer as hybrid, with its matrices and peepholes converted."""

    def cell(old):
        roles = ["input_weights", "recurrent_weights", "peephole"]
        gates = {
            name: replace(gate, **{r: convert(t) for r in roles if (t := getattr(gate, r))})
            for name, gate in old.gates.items()
        }
        return replace(old, gates=gates, projection=old.projection and convert(old.projection))

    return replace(layer, cells=tuple(map(cell, layer.cells)), precision="hybrid")


def symmetric(tensor):
    format = Quantization.symmetric(abs(tensor.data).max())
    return Tensor(format.quantize(tensor.data), format)


def random_case(kind, seed):
    """A layer as one of LiteRT's operators, and an input that holds one all-zero step."""
    rng = np.random.default_rng(seed)
    inputs, units, batch = (int(rng.integers(2, top)) for top in (40, 40, 7))
    outputs = int(rng.integers(1, units + 1))  # a widening projection overruns LiteRT's buffers
    cifg, peephole, projection, layer_norm = (bool(seed >> bit & 1) for bit in range(4))
    options = {"cifg": cifg, "peephole": peephole, "layer_norm": layer_norm}
    layer = build_layer(
        kind, inputs, units, seed=seed, projection=outputs if projection else None, **options
    )
    activation = [TANH, TANH, TANH, RELU, RELU1, RELU6, SIGN_BIT][seed % 7]
    cell, name = layer.cells[0], "candidate" if kind == "lstm" else "output"
    gates = {**cell.gates, name: replace(cell.gates[name], activation=activation)}
    cell = replace(cell, gates=gates, cell_activation=activation)
    if kind == "lstm" and rng.random() < 0.5:
        cell = replace(cell, cell_clip=0.8, projection_clip=0.3)
    flags = {"time_major": rng.random() < 0.5, "asymmetric_inputs": rng.random() < 0.5}
    layer = as_operator(replace(layer, cells=(cell,)), OPERATORS[kind][seed % 3 == 0], **flags)
    x = rng.normal(0.3, 1.5, (batch - 1, 9, inputs)).astype(np.float32)
    x[0, 2] = 0
    return layer, x


def record_of(module, layer, x, state=None, call_rows=None):
    return module.plan(layer, layer.cells[0]).run(x.copy(), state, call_rows or len(x))


@pytest.mark.parametrize("kind", ["lstm", "rnn"])
def test_float_layers_match_litert(kind):
    for seed in range(32):
        layer, x = random_case(kind, seed)
        output = record_of(floating, layer, x).signals["output"].data
        np.testing.assert_allclose(output, run_layer(layer, x).output, 2e-5, 2e-5, err_msg=seed)


@pytest.mark.parametrize("kind", ["lstm", "rnn"])
def test_hybrid_layers_match_litert_bit_for_bit(kind):
    for seed in range(112):
        layer, x = random_case(kind, seed)
        layer = with_weights(layer, symmetric)
        record, real = record_of(hybrid, layer, x), run_layer(layer, x)
        np.testing.assert_array_equal(record.signals["output"].data, real.output, err_msg=seed)
        if kind == "lstm":
            np.testing.assert_array_equal(record.state.cell.data, real.cell, err_msg=seed)


@pytest.mark.parametrize("kind", ["lstm", "rnn"])
def test_bidirectional_hybrid_with_an_auxiliary_input_matches_litert(kind):
    rng = np.random.default_rng(0)

    def with_aux(cell):
        aux = {name: symmetric(Tensor(rng.normal(0, 0.3, (11, 6)))) for name in cell.gates}
        gates = {name: replace(gate, aux_weights=aux[name]) for name, gate in cell.gates.items()}
        return replace(cell, gates=gates)

    layer = with_weights(build_layer(kind, 6, 11, bidirectional=True), symmetric)
    layer = replace(layer, cells=tuple(map(with_aux, layer.cells)))
    operator = f"BIDIRECTIONAL_SEQUENCE_{kind.upper()}"
    layer = as_operator(layer, operator, time_major=kind == "lstm", merged_outputs=False)
    x, aux = rng.standard_normal((2, 3, 5, 6), np.float32)
    trace = LayerRunner(layer, "litert").trace(Feed(Tensor(x), aux=Tensor(aux)))
    np.testing.assert_array_equal(trace["output"], run_layer(layer, x, aux=aux).output)


def test_hybrid_replays_from_a_state_and_in_stacked_calls():
    layer, x = random_case("lstm", 15)
    layer = with_weights(layer, symmetric)
    whole = record_of(hybrid, layer, x).signals["output"].data
    rest = record_of(hybrid, layer, x[:, 4:], record_of(hybrid, layer, x[:, :4]).state)
    np.testing.assert_array_equal(rest.signals["output"].data, whole[:, 4:])
    stacked = record_of(hybrid, layer, np.tile(x, (3, 1, 1)), call_rows=len(x))
    np.testing.assert_array_equal(stacked.signals["output"].data, np.tile(whole, (3, 1, 1)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_quantizing_does_not_hide_broken_input(value, asymmetric):
    layer = as_operator(with_weights(build_layer(), symmetric), asymmetric_inputs=asymmetric)
    x = np.ones((1, 3, 4), np.float32)
    x[0, 1, 2] = value
    assert np.isnan(record_of(hybrid, layer, x).signals["output"].data[0, 1:]).all()
    assert np.isnan(LayerRunner(layer, "onnxruntime").trace(Feed(Tensor(x)))["output"]).all()


def test_what_no_hybrid_kernel_takes_is_refused():
    gru = with_weights(build_layer("gru"), symmetric)
    with pytest.raises(UnsupportedError, match="GRU"):
        hybrid.plan(gru, gru.cells[0])
    with pytest.raises(UnsupportedError, match="GRU"):
        LayerRunner(gru, "onnxruntime")
    with pytest.raises(UnsupportedError, match="not 8-bit"):
        LayerRunner(replace(build_layer(), precision="hybrid"), "onnxruntime")
    with pytest.raises(UnsupportedError, match="no int8"):
        LayerRunner(replace(build_layer(), precision="int8"), "onnxruntime")


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("signed", [False, True])
def test_dynamic_quantize_lstm_matches_onnx_runtime(per_channel, signed):
    def convert(tensor):
        # Seven bits: with eight, ONNX Runtime's sums saturate on processors without VNNI.
        scale = abs(tensor.data).max(1, keepdims=True) / 63 if per_channel else 0.008
        scale = np.broadcast_to(np.float32(scale), (len(tensor.data), 1))
        format = VaryingQuantization(scale, np.int32(0 if signed else 100), signed=signed)
        return Tensor(format.quantize(tensor.data), format)

    errors = []
    for seed in range(10):
        layer = with_weights(build_layer("lstm", 5 + seed, 17 + seed, seed=seed), convert)
        x = np.random.default_rng(seed).normal(1, 2, (1 + seed % 6, 8, 5 + seed)).astype("f4")
        real = run_dynamic_lstm(layer.cells[0], x, per_channel)
        feed = Feed(Tensor(np.concatenate([x, 3 * x])), call_rows=len(x))
        output = LayerRunner(layer, "onnxruntime").trace(feed)["output"][: len(x)]
        errors.append(abs(output - real).max())
    # Its sigmoid differs in the last bits, which now and then flips the code of a state.
    assert np.median(errors) < 1e-6
    assert max(errors) < 2e-3


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_float16_in_onnx_runtime_keeps_a_float32_state(kind):
    layer = replace(build_layer(kind, 5, 12), precision="float16")
    model = onnx.load_from_string(layer_model(layer, time_major=True))
    for tensor in model.graph.initializer:
        half = numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    x = np.random.default_rng(0).standard_normal((2, 30, 5)).astype(np.float16)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    real = session.run(None, {"input": x.swapaxes(0, 1)})[0][:, 0].swapaxes(0, 1)
    cell = map_tensors(layer.cells[0], lambda _, __, tensor: Tensor(tensor.data.astype(np.float16)))
    trace = LayerRunner(replace(layer, cells=(cell,)), "onnxruntime").trace(Feed(Tensor(x)))
    assert (trace["output"] == real).mean() > 0.98
    np.testing.assert_allclose(trace["output"], real, atol=5e-4)


@pytest.mark.parametrize(("saturating", "pair"), [(True, 32767), (False, 2 * 255 * 127)])
def test_pairs_of_products_saturate_without_vnni(saturating, pair):
    layer = with_weights(build_layer("lstm", 2, 1), lambda t: symmetric(Tensor(1 + 0 * t.data)))
    plan = hybrid.onnx_runtime_plan(layer.cells[0], saturating)
    total = plan.run(np.ones((1, 1, 2), np.float32), None, 1).signals["candidate_sum"].data
    bias = layer.cells[0].gates["candidate"].bias.data
    np.testing.assert_allclose(total.ravel(), bias + pair / (255 * 127), 1e-6)
