"""LiteRT's integer LSTMs, bit for bit against the real interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.layers import Quantization, Saturation, State, Tensor
from gatescope.layers.activation import IDENTITY, RELU6
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.integer_layers import (
    COMBINATIONS,
    LAYOUTS,
    ONE_STEP,
    integer_layer,
    matches_real,
    random_codes,
    traced,
)
from tests.support.litert import run_layer


@pytest.mark.parametrize("number", range(16), ids=list(map(make.combination_id, COMBINATIONS)))
def test_512_random_layers(number):
    for seed in range(32 * number, 32 * number + 32):
        options = COMBINATIONS[number] | {"extreme": seed % 2, "origin": LAYOUTS[seed % 3]}
        layer = integer_layer(seed, **options)
        matches_real(layer, x=random_codes(layer, batch=1 + seed % 5, seed=seed))


def test_a_long_wide_layer():
    layer = integer_layer(0, inputs=531, units=70)
    matches_real(layer, x=random_codes(layer, batch=6, steps=37))


def test_a_given_state():
    layer = integer_layer(3, peephole=True, projection=True)
    formats, x, rng = layer.cells[0].formats, random_codes(layer), np.random.default_rng(0)
    output = rng.integers(-128, 128, (len(x), layer.outputs), np.int8)
    cell = rng.integers(-32768, 32768, (len(x), layer.units), np.int16)
    state = State(Tensor(output, formats.state), Tensor(cell, formats.cell))
    real = run_layer(layer, x, state=[output, cell])
    assert np.array_equal(traced(layer, x, state=(state,))["output"], real.output)


def test_basic_kernel():
    for seed in range(20):
        layer = make.uint8_layer(seed)
        matches_real(layer, x=random_codes(layer, batch=1 + seed % 5, steps=20))


@pytest.mark.parametrize("origin", LAYOUTS)
def test_peephole_ties_go_up_only_in_whole_groups_of_sixteen(origin):
    def halving(name, gate):  # p * c / 2 is a tie whenever it is odd
        ones = np.ones(len(gate.bias.data), np.int16)
        return {"peephole": gate.peephole and Tensor(ones, Quantization(0.25, bits=16))}

    layer = make.with_cell_exponent(integer_layer(1, peephole=True, units=21, origin=origin), -12)
    layer = make.with_gates(layer, halving)
    matches_real(layer, x=random_codes(layer, steps=30))


def test_stacked_calls_keep_each_rows_peepholes():
    layer = integer_layer(5, peephole=True, projection=True, origin=ONE_STEP)
    x = random_codes(layer, batch=6)
    feed = replace(make.feed_of(layer, x), call_rows=3)
    real = np.concatenate([run_layer(layer, call).cell for call in (x[:3], x[3:])])
    assert np.array_equal(LayerRunner(layer, "litert").trace(feed)["cell"][:, -1], real)
    assert not np.array_equal(run_layer(layer, x).cell, real)


@pytest.mark.parametrize("units", [1, 3, 40])
def test_layer_norm_of_sums_that_barely_vary(units):
    for seed in range(6):
        layer = integer_layer(seed, layer_norm=True, extreme=seed % 2, units=units)
        coarse = Quantization(2.0 ** (seed - 2), bits=16)
        matches_real(make.with_formats(layer, sums=dict.fromkeys(layer.cells[0].gates, coarse)))


@pytest.mark.parametrize("exponent", [-24, -18, -16, -8, 0])
def test_the_input_gate_stands_in_for_a_missing_tanh(exponent):
    trace = matches_real(make.with_cell_exponent(integer_layer(0), exponent))
    assert (trace.events("cell") & Saturation.WRAP).any() == (exponent < -15)


@pytest.mark.parametrize("projection", [False, True])
@pytest.mark.parametrize(("origin", "exponent"), [(ONE_STEP, -8), (LAYOUTS[0], -11.4)])
def test_an_unusable_cell_scale_gives_a_constant(origin, exponent, projection):
    layer = integer_layer(1, origin=origin, projection=projection)
    assert np.ptp(matches_real(make.with_cell_exponent(layer, exponent))["output"]) == 0


def test_an_unscaled_intermediate_gives_zeros():
    layer = integer_layer(2, cifg=True, layer_norm=True)
    sums = {**layer.cells[0].formats.sums, "input_gate": Quantization(0.0, bits=16)}
    assert not matches_real(make.with_formats(layer, sums=sums))["output"].any()


def test_per_channel_scales_count_as_zero():
    trace = matches_real(make.with_matrices(integer_layer(0), make.per_channel))
    assert not trace["forget_gate_sum"].any()


IGNORED = {
    "weight zero point": lambda layer: make.with_matrices(layer, make.off_centre),
    "no activation": lambda layer: make.with_activation(layer, IDENTITY),
    "relu6": lambda layer: make.with_activation(layer, RELU6),
    "clip below one code": lambda layer: make.with_cell(layer, cell_clip=1e-6),
    "projection clip alone": lambda layer: make.with_cell(layer, projection_clip=0.01),
    "output scale": lambda layer: make.with_formats(layer, output=Quantization(0.5, 3)),
    "cell zero point": lambda layer: make.with_formats(
        layer, cell=replace(layer.cells[0].formats.cell, zero_point=50)
    ),
}


@pytest.mark.parametrize("change", IGNORED.values(), ids=IGNORED)
def test_what_litert_ignores(change):
    layer = make.with_cell(integer_layer(0), cell_clip=0)
    unchanged = traced(layer, random_codes(layer))
    assert np.array_equal(matches_real(change(layer))["output"], unchanged["output"])


def widened(layer):
    """With one more output than it has units."""
    cell, outputs = layer.cells[0], layer.units + 1

    def grown(tensor, *shape):
        return replace(tensor, data=np.resize(tensor.data, shape))

    def recurrent(name, gate):
        return {"recurrent_weights": grown(gate.recurrent_weights, layer.units, outputs)}

    return make.with_cell(
        make.with_gates(layer, recurrent),
        projection=grown(cell.projection, outputs, layer.units),
        projection_bias=grown(cell.projection_bias, outputs),
    )


REFUSED = {
    "stale memory": make.with_cell_exponent(integer_layer(0, cifg=True), -18),
    "overruns": widened(integer_layer(0, peephole=True, projection=True)),
    "intermediate": make.with_formats(integer_layer(0), hidden=None),
    "no int16x8": integer_layer(0, precision="int16x8"),
    "clip on the gate sums": make.with_cell(integer_layer(0), sum_clip=3.0),
    "without CIFG": make.with_cell(make.uint8_layer(0), cell_clip=1.0),
    "scale 1/128": make.with_cell_exponent(make.uint8_layer(0), -12),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(UnsupportedError, match=f"layer0: LiteRT .*{reason}"):
        LayerRunner(REFUSED[reason], "litert")
