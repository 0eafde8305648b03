"""Gradients against finite differences of the NumPy cell, in float64."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.gradients.backward import Backpropagation, Seed
from gatescope.layers import Activation, Function, Gate, Origin, State, Tensor
from gatescope.layers.activation import IDENTITY
from gatescope.layers.build import build_layer
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.layers.trace import Feed
from gatescope.recording import Track, track
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import silent
from tests.support.layers import COMBINATIONS, noise

X = noise(2, 9, 3)
OPEN_GATES = ("input_gate", "forget_gate", "output_gate")


def signal_at(layer, x, step, unit, signal="output", state=None, mask=None):
    """[batch]: one value of a float64 run."""
    k, unit = divmod(unit, layer.units if signal == "cell" else layer.cells[0].outputs)
    cell, maths = layer.cells[k], NumpyCell(layer.cells[k])
    h, c = np.zeros((len(x), cell.outputs)), np.zeros((len(x), cell.units))
    if state:
        h, c = state[k].output.real, state[k].cell.real
    for t in range(x.shape[1] - 1, step - 1, -1) if cell.reverse else range(step + 1):
        values = maths.step({"input": x[:, t], "previous_output": h, "previous_cell": c})
        real = True if mask is None else mask[:, t, None]
        h, c = np.where(real, values["output"], h), np.where(real, values.get("cell", c), c)
    shown = h if layer.masked_output == "held" else h * real
    return (c if signal == "cell" else shown)[:, unit]


def differences(layer, x, *place, state=(), mask=None):
    count = x[0].size
    nudges = 1e-6 * np.eye(count).reshape(count, 1, *x.shape[1:])
    rows = np.tile(np.arange(len(x)), count)
    more = {"mask": None if mask is None else mask[rows], "state": [s[rows] for s in state]}
    up, down = (
        signal_at(layer, np.concatenate(x + each), *place, **more) for each in (nudges, -nudges)
    )
    return ((up - down) / 2e-6).reshape(count, -1).T.reshape(x.shape)


def assert_close(found, expected):
    assert np.abs(expected).max() > 1e-4
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-5 * np.abs(expected).max())


def check_both_directions(layer, x=X, **more):
    runner = gatescope.prepare(layer, "textbook")
    for step, unit in (7, 2), (1, layer.outputs - 1):
        expected = differences(layer, x, step, unit, **more)
        assert_close(runner.gradient(x, step=step, unit=unit, **more), expected)


def built(kind="lstm", units=5, projection=False, **options):
    projection = 4 if projection is True else projection or None
    return build_layer(kind, 3, units, bidirectional=True, projection=projection, **options)


def changed(layer, change):
    return replace(layer, cells=tuple(replace(cell, **change(cell)) for cell in layer.cells))


def one_unit(kind, **weights):
    """Each gate's input weight, recurrent weight and bias."""

    def gate(old, w, r, b):
        tensors = (Tensor(np.array(values, "f4")) for values in ([[w]], [[r]], [b]))
        return Gate(*tensors, old.activation)

    return changed(
        build_layer(kind, 1, 1),
        lambda cell: {
            "gates": {name: gate(old, *weights[name]) for name, old in cell.gates.items()}
        },
    )


def followed(layer, feed, seed, runtime="textbook", reach=None):
    run = Track(LayerRunner(layer, runtime), lambda: [feed])
    list(run.blocks(silent))
    found = np.zeros(feed.input.shape)
    for leg in Backpropagation(run).follow(seed, reach):
        found[:, leg.steps] = leg.by_input
    return found


@pytest.mark.parametrize("options", COMBINATIONS, ids=lambda o: "-".join(filter(o.get, o)))
def test_every_lstm(options):
    check_both_directions(built(**options))


@pytest.mark.parametrize(
    "layer",
    [
        built("gru"),
        built("gru", reset_after=False),
        built("rnn"),
        built("gru", 70),
        built("lstm", 70, projection=20, layer_norm=True, peephole=True),
        built("lstm", 5, projection=40),
        changed(built(), lambda c: {"gates": {n: g for n, g in c.gates.items() if n[0] != "f"}}),
    ],
    ids=["gru", "gru-before", "rnn", "wide-gru", "wide-lstm", "widening", "tied-forget"],
)
def test_other_cells(layer):
    check_both_directions(layer)


@pytest.mark.parametrize("function", [f for f in Function if f != Function.SIGN_BIT], ids=str)
def test_every_activation(function):
    activation = Activation(function, -0.4 if function == Function.CLAMP else 0.3, 0.6)

    def swap(cell):
        gates = {**cell.gates, "candidate": replace(cell.gates["candidate"], activation=activation)}
        return {"gates": gates, "cell_activation": activation}

    layer = changed(built(projection=True), swap)
    check_both_directions(layer, 2 * X)


@pytest.mark.parametrize(
    ("layer", "clip"),
    [
        (built(peephole=True), {"cell_clip": 0.3}),
        (built(projection=True), {"projection_clip": 0.2}),
        (built(layer_norm=True), {"sum_clip": 1.2}),
        (built("gru"), {"sum_clip": 0.8}),
        (built("rnn"), {"sum_clip": 1.3}),
    ],
    ids=str,
)
def test_clips(layer, clip):
    clipped = changed(layer, lambda cell: clip)
    check_both_directions(clipped)
    free, held = (gatescope.prepare(each).gradient(X, 7, 2) for each in (layer, clipped))
    assert not np.allclose(free, held, atol=1e-4)


@pytest.mark.parametrize(
    ("layer", "signal"),
    [
        *((built(), name) for name in ("forget_gate", "candidate", "output_gate", "hidden")),
        *((built(cifg=True), name) for name in ("input_gate", "forget_gate")),
        *((built("gru"), name) for name in ("update_gate", "reset_gate", "output")),
        (built("rnn"), "output"),
    ],
    ids=str,
)
def test_forced_signals(layer, signal):
    levels = np.array([0.7, 0.2, np.nan, 1, np.nan], np.float32)
    check_both_directions(changed(layer, lambda cell: {"forced": {signal: levels}}))


def test_an_entering_state():
    state = [State(Tensor(noise(2, 5, seed=k)), Tensor(noise(2, 5, seed=k + 2))) for k in (1, 2)]
    check_both_directions(built(peephole=True), state=state)


@pytest.mark.parametrize("masked_output", ["zero", "held"])
@pytest.mark.parametrize("place", [(7, 2, "output"), (1, 8, "output"), (7, 1, "cell")], ids=str)
def test_masks(masked_output, place):
    layer = replace(built(), masked_output=masked_output)
    mask = np.array([[1, 1, 0, 1, 0, 0, 1, 1, 1], [1, 0, 1, 1, 1, 1, 0, 0, 0]], bool)
    found = followed(layer, Feed(Tensor(X), mask=mask), Seed.of_unit(layer, *place))
    assert_close(found, differences(layer, X, *place, mask=mask))


def test_blocks_and_reach_change_no_value(monkeypatch):
    layer, feed = built(layer_norm=True), Feed(Tensor(noise(2, 40, 3)))
    seeds = Seed.of_unit(layer, 33, 2), Seed.of_unit(layer, 4, 7)
    whole = [followed(layer, feed, seed) for seed in seeds]
    monkeypatch.setattr(track, "_BLOCK_CELLS", 7 * 20)
    for seed, expected in zip(seeds, whole, strict=True):
        np.testing.assert_allclose(followed(layer, feed, seed), expected, rtol=1e-4, atol=1e-9)
        near = abs(np.arange(40) - seed.step)[:, None] < 17
        found = followed(layer, feed, seed, reach=17)
        np.testing.assert_allclose(found, expected * near, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("weight", [0.5, 2.0])
def test_it_vanishes_and_explodes_past_the_range_of_float32(weight):
    runner = gatescope.prepare(one_unit("rnn", output=(1, weight, 0)))  # at zero, tanh has slope 1
    found = runner.gradient(np.zeros((500, 1)), step=-1, unit=0)
    np.testing.assert_array_equal(found[::-1, 0], weight ** np.arange(500))


@pytest.mark.parametrize(
    ("kind", "precision"),
    [
        *(("lstm", name) for name in ("int8", "hybrid", "simulated", "portable")),
        *((kind, name) for kind in ("gru", "rnn") for name in ("simulated", "portable")),
    ],
)
def test_rounding_passes_straight_through(kind, precision):
    layer, x = build_layer(kind, 3, 5), noise(4, 20, 3)
    exact = gatescope.prepare(layer).gradient(x, 15, 2)
    rounded = gatescope.prepare(layer, "litert", precision).gradient(x, 15, 2)
    assert 0 < np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("precision", ["int8", "simulated", "portable"])
def test_a_clamped_cell_cuts_the_memory_short(precision):
    """One unit adds up its input, and overflows a cell format that ends at 2."""
    layer = one_unit("lstm", candidate=(1, 0, 0), **dict.fromkeys(OPEN_GATES, (0, 0, 7)))
    x = np.zeros((1, 30, 1), np.float32)
    x[0, 10:16], x[0, 16:19] = 0.5, -0.5
    runner = gatescope.prepare(layer, "litert", precision, {"cell_exponent": -14})
    last_clamp = np.flatnonzero(runner.run(x).events("cell")).max()
    cut = runner.gradient(x, 29, 0).ravel()
    assert last_clamp == 15
    assert not cut[:16].any()
    assert cut[19:].all()
    assert gatescope.prepare(layer).gradient(x, 29, 0).all()


def test_a_clamped_input_gets_no_gradient_and_codes_get_that_of_their_values():
    runner = gatescope.prepare(build_layer("lstm", 3, 5), "litert", "int8", calibration=X)
    codes = runner.run(X).signals["input"]
    np.testing.assert_array_equal(runner.gradient(codes.data, 7, 2), runner.gradient(X, 7, 2))
    loud = X.copy()
    loud[0, 6, 1] = 50
    assert np.argwhere(runner.gradient(loud, 7, 2)[:, :8] == 0).tolist() == [[0, 6, 1]]


def test_a_runtime_that_forgets_between_calls_passes_nothing_across():
    layer = gatescope.prepare(build_layer("lstm", 3, 5), "litert", "int8", calibration=X).layer
    runner = LayerRunner(layer, "litert")
    runner.forgets_state = True
    run = Track(runner, lambda: [Feed(Tensor(X), call_steps=3)])
    list(run.blocks(silent))
    (leg,) = Backpropagation(run).follow(Seed.of_unit(layer, 7, 2))
    assert np.flatnonzero(leg.by_input.any(axis=(0, 2))).tolist() == [6, 7]


def test_a_runtime_that_departs_from_the_formula_is_refused():
    def linear(cell):
        gates = {**cell.gates, "candidate": replace(cell.gates["candidate"], activation=IDENTITY)}
        return {"gates": gates, "cell_activation": IDENTITY}

    layer = replace(changed(build_layer("lstm", 3, 5), linear), origin=Origin("operator"))
    runner = gatescope.prepare(layer, "nnapi")
    with pytest.raises(gatescope.UnsupportedError, match="does not follow that defect"):
        runner.gradient(X, 7, 2)


def test_its_arguments_index_the_output():
    runner = gatescope.prepare(built("gru"))
    whole = runner.gradient(X, step=7, unit=2)
    np.testing.assert_array_equal(runner.gradient(X, np.int64(-2), -8), whole)
    np.testing.assert_allclose(runner.gradient(X[1].tolist(), 7, 2), whole[1], rtol=1e-5)
    assert not whole[:, 8:].any()
    for step, unit, name in (9, 0, "step"), (-10, 0, "step"), (1.5, 0, "step"), (0, 10, "unit"):
        with pytest.raises(gatescope.DataError, match=f"^{name} must be a whole number from -"):
            runner.gradient(X, step, unit)
    with pytest.raises(gatescope.DataError, match=r"takes \[batch, time, 3\]"):
        runner.gradient(X[:, :, :2], 0, 0)
