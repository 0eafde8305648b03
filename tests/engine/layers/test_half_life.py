"""A unit's half-life, on cells whose kept share is known."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.layers import Tensor
from gatescope.layers.activation import IDENTITY
from gatescope.layers.build import build_layer
from gatescope.layers.half_life import HalfLives
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.layers import noise


def half_lives(layer, x, mask=None):
    found = HalfLives(layer)
    found.add(LayerRunner(layer, "textbook").trace(Feed(Tensor(x), mask=mask)))
    return found.steps


@pytest.mark.parametrize(("kind", "gate"), [("lstm", "forget_gate"), ("gru", "update_gate")])
@pytest.mark.parametrize(("kept", "steps"), [(0.5, 1), (0.5**0.1, 10), (1, np.inf), (0, 0)])
def test_it_is_the_steps_in_which_the_gate_halves_the_state(kind, gate, kept, steps):
    layer = build_layer(kind, 2, 3, bidirectional=True)
    forced = tuple(replace(c, forced={gate: np.full(3, kept, "f4")}) for c in layer.cells)
    found = half_lives(replace(layer, cells=forced), noise(2, 9, 2))
    np.testing.assert_allclose(found, [steps] * 6, rtol=1e-5)


def test_an_rnn_unit_keeps_by_its_weight_on_itself():
    layer = build_layer("rnn", 2, 2)
    weights = Tensor(np.array([[0.5, 0.3], [0.1, -(0.5**0.25)]], "f4"))
    gate = replace(layer.cells[0].gates["output"], recurrent_weights=weights, activation=IDENTITY)
    layer = replace(layer, cells=(replace(layer.cells[0], gates={"output": gate}),))
    np.testing.assert_allclose(half_lives(layer, noise(1, 9, 2)), [1, 4], rtol=1e-5)


def test_a_clip_shortens_it_and_masked_steps_do_not_count():
    layer, x = build_layer("lstm", 2, 4), noise(1, 30, 2)
    clipped = gatescope.prepare(layer, edits={"cell_clip": 0.05}).layer
    assert (half_lives(clipped, x) < half_lives(layer, x) / 2).all()
    masked = half_lives(layer, x, np.arange(30)[None] < 12)
    np.testing.assert_allclose(masked, half_lives(layer, x[:, :12]))
