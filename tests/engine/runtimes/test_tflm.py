"""TFLite Micro's LSTMs against the real package."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.layers import Quantization, Tensor
from gatescope.layers.activation import IDENTITY, RELU, TANH
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.integer_layers import LAYOUTS, integer_layer, matches_real, random_codes, traced
from tests.support.litert import as_operator, needs_tflm, run_layer


def real(test):
    return pytest.mark.tflm(needs_tflm(test))


both_precisions = pytest.mark.parametrize("precision", ["int8", "int16x8"])


@real
@both_precisions
def test_100_random_layers(precision):
    for seed in range(100):
        origin = LAYOUTS[seed // 2 % 2]
        layer = integer_layer(seed, precision=precision, extreme=seed % 2, origin=origin)
        matches_real(layer, "tflm", random_codes(layer, batch=1 + seed % 5, seed=seed))


@real
def test_int16_accumulators_outgrow_32_bits():
    def lowest(name, gate):
        weights = np.full(gate.input_weights.shape, -128, np.int8)
        return {"input_weights": Tensor(weights, Quantization(1e-6))}

    layer = make.with_gates(integer_layer(0, precision="int16x8", inputs=1100, units=3), lowest)
    trace = matches_real(layer, "tflm", np.full((1, 2, 1100), -32768, np.int16))
    assert not trace.events("forget_gate_sum").any()


@real
@both_precisions
@pytest.mark.parametrize("exponent", [-24, -18, -11.4, -8, 0])
def test_any_cell_scale(precision, exponent):
    matches_real(make.with_cell_exponent(integer_layer(1, precision=precision), exponent), "tflm")


CHANGES = {
    "weight zero point": lambda layer: make.with_matrices(layer, make.off_centre),
    "no activation": lambda layer: make.with_activation(layer, IDENTITY),
    "relu": lambda layer: make.with_activation(layer, RELU),
}


@real
@both_precisions
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_litert_ignores_counts_here(change, precision):
    layer = integer_layer(0, precision=precision)
    unchanged = traced(layer, random_codes(layer), "tflm")
    assert not np.array_equal(matches_real(change(layer), "tflm")["output"], unchanged["output"])


@real
def test_a_clip_below_one_code_holds_the_cell_at_zero():
    assert not matches_real(make.with_cell(integer_layer(0), cell_clip=1e-6), "tflm")["cell"].any()


@real
@pytest.mark.parametrize("activation", [TANH, RELU, IDENTITY], ids=str)
def test_float_activations(activation):
    layer = make.with_activation(as_operator(build_layer()), activation)
    x = np.random.default_rng(0).standard_normal((2, 9, layer.inputs), np.float32)
    trace = LayerRunner(layer, "tflm").trace(Feed(Tensor(x)))
    np.testing.assert_allclose(trace["output"], run_layer(layer, x, "tflm").output, atol=4e-6)


REFUSED = {
    "CIFG": integer_layer(0, cifg=True),
    "peepholes": integer_layer(0, peephole=True),
    "projection": integer_layer(0, projection=True),
    "layer norm": build_layer(layer_norm=True),
    "one-step": integer_layer(0, origin=make.ONE_STEP),
    "RNN": as_operator(build_layer("rnn"), "UNIDIRECTIONAL_SEQUENCE_RNN"),
    "bidirectional": as_operator(build_layer(bidirectional=True), "BIDIRECTIONAL_SEQUENCE_LSTM"),
    "NaN": replace(build_layer(), precision="hybrid"),
    "uint8": make.uint8_layer(0),
    "per-channel": make.with_matrices(integer_layer(0), make.per_channel),
    "overflows": make.with_cell_exponent(integer_layer(0), 5),
    "zero point": make.with_formats(
        integer_layer(0, precision="int16x8"), state=Quantization(1e-4, 7, bits=16)
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(UnsupportedError, match=f"layer0: TFLite Micro .*{reason}"):
        LayerRunner(REFUSED[reason], "tflm")
