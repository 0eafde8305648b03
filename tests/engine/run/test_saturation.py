from dataclasses import replace

import numpy as np
import pytest

from gatescope.layers import Activation, Function, Saturation, Tensor
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.run.saturation import IdleUnit, flags, idle_units
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.layers import noise

PARAMETERS = {
    Function.CLAMP: (0, 6),
    Function.HARD_SIGMOID: (0.2, 0.5),
    Function.AFFINE: (2, 1),
    Function.LEAKY_RELU: (0.1, 0),
    Function.THRESHOLDED_RELU: (1, 0),
    Function.SCALED_TANH: (1.7, 0.6),
    Function.ELU: (1, 0),
}


def trace_of(layer, x):
    return LayerRunner(layer, "textbook").trace(Feed(Tensor(x)))


@pytest.mark.parametrize(
    "function", sorted(set(Function) - {Function.SIGN_BIT}), ids=lambda f: f.name
)
def test_flat_means_a_slope_under_four_percent_of_the_steepest(function):
    layer = build_layer("rnn", 1, 1)
    one, zero = (Tensor(np.full((1, 1), value, np.float32)) for value in (1, 0))
    gate = replace(
        layer.cells[0].gates["output"],
        input_weights=one,
        recurrent_weights=zero,
        bias=zero[0],
        activation=Activation(function, *PARAMETERS.get(function, (0, 0))),
    )
    layer = replace(layer, cells=(replace(layer.cells[0], gates={"output": gate}),))
    x = np.arange(-9, 9, 0.03, dtype=np.float32) + 0.005
    trace = trace_of(layer, x[None, :, None])
    slope = np.gradient(trace["output"].ravel(), x)
    # Differences misjudge the slope at a jump or a cusp.
    steepest = 1 if function in (Function.THRESHOLDED_RELU, Function.SOFTSIGN) else slope.max()
    is_flat = flags(layer, trace, "output").ravel() == Saturation.FLAT
    assert np.count_nonzero(is_flat != (slope < 0.04 * steepest)) <= 4  # beside a corner


def test_a_clip_is_not_a_flat_activation():
    layer = build_layer(units=8)
    layer = replace(layer, cells=(replace(layer.cells[0], cell_clip=0.25),))
    trace = trace_of(layer, noise(1, 50, 4))
    found = flags(layer, trace, "cell")
    assert set(np.unique(found)) == {0, Saturation.CLIP}
    assert np.array_equal(found != 0, np.abs(trace["cell"]) == 0.25)


def test_dead_and_stuck_units():
    layer = build_layer("gru", units=3)
    moving = np.array([0.1, 0.1, 0.1]), np.array([0.9, 0.9, 0.9])
    extremes = {
        "update_gate": (np.array([0.995, 0.0, 0.2]), np.array([1.0, 0.004, 1.0])),
        "reset_gate": moving,
        "candidate": moving,
        "output": (np.array([-1.0, 0.3, 0.0]), np.array([1.0, 0.3, 0.1])),
    }
    assert set(idle_units(layer, extremes)) == {
        IdleUnit("output", 1, "dead"),
        IdleUnit("update_gate", 0, "stuck high"),
        IdleUnit("update_gate", 1, "stuck low"),
    }
