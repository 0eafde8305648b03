"""Which float and hybrid layers each runtime computes differently, or not at all."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.layers import Activation, Function, Origin, Quantization, Tensor
from gatescope.layers.activation import IDENTITY, RELU1, SIGN_BIT
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.litert import as_operator, run_layer

X = np.random.default_rng(0).standard_normal((2, 9, 4), np.float32)
LSTM = as_operator(build_layer())
RNN = as_operator(build_layer("rnn"), "UNIDIRECTIONAL_SEQUENCE_RNN")
BILSTM = as_operator(build_layer(bidirectional=True), "BIDIRECTIONAL_SEQUENCE_LSTM", batch=2)
BIRNN = as_operator(build_layer("rnn", bidirectional=True), "BIDIRECTIONAL_SEQUENCE_RNN")


def traced(layer, runtime):
    return LayerRunner(layer, runtime).trace(Feed(Tensor(X)))


def hybrid(layer, peak=127):
    def matrices(name, gate):
        tensors = {
            role: getattr(gate, role).data for role in ("input_weights", "recurrent_weights")
        }
        formats = {role: Quantization(-data.min() / peak) for role, data in tensors.items()}
        return {
            role: Tensor(np.maximum(formats[role].quantize(data), -peak), formats[role])
            for role, data in tensors.items()
        }

    return replace(make.with_gates(layer, matrices), precision="hybrid")


def hard_gates(name, gate):
    return (
        {} if name == "candidate" else {"activation": Activation(Function.HARD_SIGMOID, 0.2, 0.5)}
    )


SPELLED_OUT = {
    "gru": build_layer("gru"),
    "framework rnn": build_layer("rnn"),
    "hard sigmoid": make.with_gates(build_layer(peephole=True), hard_gates),
    "linear": make.with_activation(build_layer(), IDENTITY),
    "loop": replace(build_layer(cifg=True), origin=Origin("tflite", "WHILE", spelled_out=True)),
}


@pytest.mark.parametrize("runtime", ["litert", "tflm", "nnapi", "armnn"])
@pytest.mark.parametrize("layer", SPELLED_OUT.values(), ids=SPELLED_OUT)
def test_what_no_fused_operator_holds_runs_as_textbook(layer, runtime):
    assert np.array_equal(traced(layer, runtime)["output"], traced(layer, "textbook")["output"])


@pytest.mark.parametrize("layer", [LSTM, RNN], ids=["lstm", "rnn"])
@pytest.mark.parametrize("change", [make.per_channel, make.off_centre])
def test_litert_hybrid_reads_one_scale_and_no_zero_point(layer, change):
    layer = make.with_matrices(hybrid(layer), change)
    np.testing.assert_allclose(
        traced(layer, "litert")["output"], run_layer(layer, X).output, atol=1e-6
    )


@pytest.mark.parametrize("runtime", ["nnapi", "armnn"])
def test_no_activation_gates_the_candidate(runtime):
    trace = traced(make.with_activation(LSTM, IDENTITY), runtime)
    assert np.array_equal(trace["output"], trace["output_gate"] * trace["candidate"])


@pytest.mark.parametrize("runtime", ["litert", "nnapi", "armnn"])
def test_float16_rounds_signals_everywhere_but_in_litert(runtime):
    output = traced(replace(LSTM, precision="float16"), runtime)["output"]
    assert np.array_equal(output, output.astype(np.float16)) == (runtime != "litert")
    np.testing.assert_allclose(output, traced(LSTM, "textbook")["output"], atol=2e-3)


def test_armnn_layer_norm_agrees_with_the_textbook():
    layer = build_layer(layer_norm=True)
    expected = traced(layer, "textbook")["output"]
    np.testing.assert_allclose(traced(layer, "armnn")["output"], expected, atol=1e-5)


def test_litert_has_room_for_sixteen_more_outputs_than_units():
    layer = as_operator(build_layer(projection=32), time_major=True)
    expected = run_layer(layer, X).output
    np.testing.assert_allclose(traced(layer, "litert")["output"], expected, atol=4e-6)


def rnn_with(activation):
    return make.with_gates(RNN, lambda name, gate: {"activation": activation})


MIXED = replace(BILSTM, cells=(build_layer(cifg=True).cells[0], BILSTM.cells[1]))
LINKED = replace(BIRNN, cells=(BIRNN.cells[0], replace(BIRNN.cells[1], reads_aux=True)))
REFUSED = [
    ("litert", "stale buffers", make.with_activation(LSTM, IDENTITY)),
    ("litert", "merged outputs", BILSTM),
    ("litert", "more outputs than units", as_operator(build_layer(projection=33))),
    ("litert", "repeats", as_operator(hybrid(BIRNN), BIRNN.origin.operator, time_major=True)),
    ("litert", "auxiliary", LINKED),
    ("litert", "-128", hybrid(LSTM, peak=128)),
    ("nnapi", "no hybrid", hybrid(LSTM)),
    ("nnapi", "activation", rnn_with(RELU1)),
    ("nnapi", "activation", make.with_activation(LSTM, SIGN_BIT)),
    ("nnapi", "directions differ", MIXED),
    ("armnn", "no RNN", RNN),
    ("armnn", "no bidirectional", BILSTM),
    ("armnn", "activation", make.with_activation(LSTM, RELU1)),
    ("armnn", "uninitialised", make.with_cell(build_layer(projection=3), projection_bias=None)),
]


@pytest.mark.parametrize(("runtime", "reason", "layer"), REFUSED)
def test_refusals(runtime, reason, layer):
    with pytest.raises(UnsupportedError, match=reason):
        LayerRunner(layer, runtime)
