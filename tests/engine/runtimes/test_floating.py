"""The float kernels against their float64 twin."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from gatescope.layers import Activation, Function, Quantization, Saturation, Tensor
from gatescope.layers.activation import IDENTITY, RELU, SIGMOID, TANH
from gatescope.layers.build import build_layer
from gatescope.layers.signals import event_slots, signals_of
from gatescope.layers.trace import Feed, join_traces
from gatescope.runtimes import floating
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.twin import activate, run_twin

EVERY_OPTION = {"cifg": True, "peephole": True, "projection": 9, "layer_norm": True}
OPTION_COMBINATIONS = list(product([False, True], [False, True], [None, 40], [False, True]))
LAYERS = {
    "lstm": build_layer("lstm", 7, 21),
    "every option": build_layer("lstm", 7, 21, **EVERY_OPTION),
    "in bands": build_layer("lstm", 7, 139, peephole=True),
    "in bands, coupled": build_layer("lstm", 7, 139, cifg=True),
    "gru": build_layer("gru", 7, 21),
    "gru, reset before": build_layer("gru", 7, 21, reset_after=False),
    "rnn": build_layer("rnn", 7, 21),
}
each_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def changed(layer, **fields):
    return replace(layer, cells=(replace(layer.cells[0], **fields),))


def with_gates(layer, **fields):
    gates = layer.cells[0].gates
    return changed(layer, gates={name: replace(gate, **fields) for name, gate in gates.items()})


def run(layer, x):
    main, aux = x[:, :, : layer.inputs], x[:, :, layer.inputs :]
    feed = Feed(Tensor(main), aux=Tensor(aux) if aux.size else None)
    return LayerRunner(layer, "textbook").trace(feed)


def check_against_twin(layer, x, tolerance=2e-5):
    trace = run(layer, x)
    signals, events = run_twin(layer.cells[0], x)
    assert list(trace) == list(signals)
    for name, expected in signals.items():
        np.testing.assert_allclose(trace[name], expected, tolerance, tolerance, err_msg=name)
    for name in event_slots(layer.kind):
        np.testing.assert_array_equal(trace.events(name), events.get(name, 0), err_msg=name)
    np.testing.assert_array_equal(trace.state[0].output.data, trace["output"][:, -1])
    return trace


def passthrough(activation):
    """A one-unit RNN whose output is the activation of its input."""
    one, zero = (Tensor(np.full((1, 1), value, np.float32)) for value in (1, 0))
    fields = {"input_weights": one, "recurrent_weights": zero, "bias": zero[0]}
    return with_gates(build_layer("rnn", 1, 1), activation=activation, **fields)


@pytest.mark.parametrize("options", OPTION_COMBINATIONS)
def test_every_lstm_option_combination(options):
    layer = build_layer("lstm", 5, 19, **dict(zip(EVERY_OPTION, options, strict=True)))
    clipped = changed(layer, cell_clip=0.6, projection_clip=0.2, sum_clip=1.5)
    check_against_twin(layer, noise(5, 14, 5))
    trace = check_against_twin(clipped, noise(5, 14, 5))
    assert trace.events("cell").any()
    assert trace.events("forget_gate_sum").any()
    assert trace.events("output").any() == (options[2] is not None)


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize(
    ("inputs", "units", "batch"), [(1, 1, 1), (3, 16, 9), (4, 20, 7), (70, 67, 2), (5, 200, 1)]
)
def test_sizes_around_the_vector_width(kind, inputs, units, batch):
    check_against_twin(build_layer(kind, inputs, units), noise(batch, 53, inputs))


@pytest.mark.parametrize("cifg", [False, True])
@pytest.mark.parametrize("units", [48, 49, 64, 65, 96, 129])
def test_sizes_around_a_band(units, cifg):
    for batch in (1, 3):
        check_against_twin(build_layer("lstm", 3, units, cifg=cifg), noise(batch, 5, 3))


@each_layer
def test_sum_clip(layer):
    check_against_twin(changed(layer, sum_clip=0.7), noise(2, 9, 7))


def test_forget_gate_coupled_to_the_input_gate():
    layer = build_layer("lstm", 7, 21, peephole=True)
    gates = {name: gate for name, gate in layer.cells[0].gates.items() if name != "forget_gate"}
    check_against_twin(changed(layer, gates=gates), noise(2, 9, 7))


def test_auxiliary_weights():
    layer = with_gates(LAYERS["lstm"], aux_weights=Tensor(noise(21, 3) / 2))
    check_against_twin(layer, noise(5, 9, 10))


def test_quantized_weights_count_as_their_real_values():
    format = Quantization(0.004, 3)
    weights = Tensor(format.quantize(noise(21, 7) / 8), format)
    check_against_twin(with_gates(LAYERS["gru"], input_weights=weights), noise(2, 9, 7))


@pytest.mark.parametrize("function", Function)
def test_every_activation(function):
    activation = Activation(function, 0.25, 0.75)
    x = np.concatenate([np.linspace(-30, 30, 6001), [-1e30, -200, -1e-9, 1e-9, 200, 1e30]])
    x = x.astype(np.float32).reshape(-1, 1, 1)
    expected = activate(activation, x.astype(np.float64))
    np.testing.assert_allclose(run(passthrough(activation), x)["output"], expected, 6e-7, 1e-7)
    layer = changed(with_gates(LAYERS["lstm"], activation=activation), cell_activation=activation)
    check_against_twin(layer, noise(2, 3, 7))


def test_tanh_keeps_its_relative_accuracy_near_zero():
    x = np.geomspace(1e-20, 1, 500, dtype=np.float32).reshape(-1, 1, 1)
    np.testing.assert_allclose(run(passthrough(TANH), x)["output"], np.tanh(x), 8e-7)


@pytest.mark.parametrize("activation", [SIGMOID, TANH, RELU, Activation(Function.SIGN_BIT)])
def test_nan_and_infinity_never_become_numbers(activation):
    x = np.array([np.nan, np.inf, -np.inf], np.float32).reshape(3, 1, 1)
    assert np.isnan(run(passthrough(activation), x)["output"]).all()


@each_layer
def test_nan_survives_rounding_and_stays_in_its_row(layer):
    simulated = dict.fromkeys(signals_of(layer.kind), Quantization(1 / 32))
    x = noise(3, 4, 7)
    x[1, 2, 0] = np.nan
    broken = np.isnan(run(changed(layer, simulated=simulated, sum_clip=3.0), x)["output"])
    assert broken[1, 2:].all()
    assert broken.sum() == broken[1, 2:].size


@each_layer
def test_simulated_formats_round_and_flag_every_signal(layer):
    names = [name for name in signals_of(layer.kind) if name != "input_gate_sum"]
    names += [f"{gate}_raw_sum" for gate in layer.cells[0].gates]
    # Unrelated scales keep products of rounded values off the ties.
    simulated = {
        name: Quantization(0.0613 + 0.00171 * k, 3, bits=5) for k, name in enumerate(names)
    }
    simulated["output"] = Quantization(0.00713, -2, bits=5)
    trace = check_against_twin(changed(layer, simulated=simulated), 2 * noise(2, 6, 7))
    assert (trace.events("output") == Saturation.CLAMP).any()


def test_simulated_ties_go_away_from_zero():
    x = np.array([-2.5, -0.5, 0.5, 1.5, 127.4, 127.5], np.float32).reshape(-1, 1, 1)
    trace = run(changed(passthrough(IDENTITY), simulated={"sum": Quantization(1.0)}), x)
    assert trace["output"].ravel().tolist() == [-3, -1, 1, 2, 127, 127]
    assert trace.events("sum").ravel().tolist() == [0, 0, 0, 0, 0, Saturation.CLAMP]


@each_layer
def test_forced_values_replace_only_their_units(layer):
    clean = run(layer, noise(2, 6, 7))
    for name in set(signals_of(layer.kind)) - {"input", "cell"}:
        if not name.endswith("sum"):
            forced = np.where(np.arange(clean[name].shape[2]) % 3, np.nan, 0.5)
            trace = check_against_twin(changed(layer, forced={name: forced}), noise(2, 6, 7))
            assert (trace[name][:, :, ::3] == 0.5).all()


@each_layer
def test_any_split_of_time_or_batch_replays_bit_for_bit(layer):
    runner, feed = LayerRunner(layer, "textbook"), Feed(Tensor(noise(7, 61, 7)))
    whole = runner.trace(feed)
    pieces, state = [], None
    for start, stop in ((0, 1), (1, 6), (6, 61)):
        pieces.append(runner.trace(feed.between(start, stop, state)))
        state = pieces[-1].state
    rows = [runner.trace(feed.rows(start, stop)) for start, stop in ((0, 1), (1, 7))]
    for joined in (join_traces(pieces, 1), join_traces(rows, 0)):
        for name in whole:
            np.testing.assert_array_equal(joined[name], whole[name], err_msg=name)


def test_buffers_are_reused_across_plans_without_leaking():
    layer, feed = LAYERS["lstm"], Feed(Tensor(noise(2, 9, 7)))
    silenced = changed(layer, forced={"hidden": np.zeros(21)})
    trace = LayerRunner(changed(layer, cell_clip=0.1), "textbook").trace(feed)
    for each in (layer, silenced, layer):
        before, trace = trace, LayerRunner(each, "textbook").trace(feed, trace)
        fresh = run(each, feed.input.data)
        assert np.shares_memory(before["cell"], trace["cell"])
        assert not trace.events("cell").any()
        assert all(np.array_equal(trace[name], fresh[name]) for name in fresh)


def test_buffers_that_do_not_fit_are_left_alone():
    feed, trace = Feed(Tensor(noise(2, 9, 7))), None
    silenced = changed(LAYERS["lstm"], forced={"output": np.zeros(21)})
    for layer in (LAYERS["lstm"], silenced, *LAYERS.values()):
        trace, fresh = (
            LayerRunner(layer, "textbook").trace(feed, trace),
            run(layer, feed.input.data),
        )
        assert all(np.array_equal(trace[name], fresh[name]) for name in fresh)


def test_event_words_hold_nothing_beyond_a_signal():
    layer = changed(build_layer("lstm", 7, 3, projection=20), sum_clip=0.01)
    (words,) = run(layer, noise(2, 9, 7)).event_words
    assert words[:, :, :3].any()
    assert not words[:, :, 3:].any()


def with_quirks(layer, x, **quirks):
    record = floating.plan(layer, layer.cells[0], floating.Quirks(**quirks)).run(x, None, len(x))
    return {name: tensor.data for name, tensor in record.signals.items()}, record.state


def half(values):
    return values.astype(np.float16).astype(np.float32)


def test_variance_from_squares_adds_no_epsilon():
    layer, x = LAYERS["every option"], noise(2, 5, 7)
    signals, _ = with_quirks(changed(layer, norm_epsilon=0.5), x, squares_variance=True)
    np.testing.assert_allclose(signals["output"], run(layer, x)["output"], atol=1e-5)
    signals, _ = with_quirks(layer, 0 * x, squares_variance=True)
    assert np.isfinite(signals["output"]).all()


def test_hidden_from_candidate():
    signals, _ = with_quirks(LAYERS["lstm"], noise(2, 5, 7), hidden_from_candidate=True)
    np.testing.assert_array_equal(signals["output"], signals["output_gate"] * signals["candidate"])


def test_half_signals_leave_the_state_in_float32():
    layer, x = LAYERS["lstm"], noise(2, 5, 7)
    signals, state = with_quirks(layer, x, half_signals=True)
    expected = run(layer, half(x))["output"]
    np.testing.assert_array_equal(signals["output"], half(expected))
    np.testing.assert_array_equal(state.output.data, expected[:, -1])


def test_half_state_is_rounded_after_each_step():
    layer, x = LAYERS["lstm"], noise(2, 5, 7)
    signals, state = with_quirks(layer, x, half_state=True)
    np.testing.assert_array_equal(signals["cell"][:, 0], half(run(layer, x)["cell"][:, 0]))
    np.testing.assert_array_equal(signals["output"], half(signals["hidden"]))
    np.testing.assert_array_equal(state.cell.data, signals["cell"][:, -1])


def test_float16_rounding_matches_numpy_at_every_tie():
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate([exact, (exact[1:] + exact[:-1]) / -2, np.float32([65519, 65520, 1e38])])
    signals, _ = with_quirks(passthrough(IDENTITY), x.reshape(-1, 1, 1), half_state=True)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(signals["output"].ravel(), half(x))


def test_half_sums_add_term_by_term():
    layer, x = with_gates(LAYERS["rnn"], activation=RELU), half(noise(1, 1, 7))
    gate = layer.cells[0].gates["output"]
    expected = gate.bias.real
    for weights, value in zip(gate.input_weights.real.T, x[0, 0], strict=True):
        expected = half(expected + half(weights * value))
    np.testing.assert_array_equal(with_quirks(layer, x, half_sums=True)[0]["sum"][0, 0], expected)


def test_a_processor_with_only_baseline_instructions(pytestconfig):
    script = (
        "from tests.engine.runtimes.test_floating import *;"
        "test_simulated_formats_round_and_flag_every_signal(LAYERS['every option']);"
        "test_any_split_of_time_or_batch_replays_bit_for_bit(LAYERS['in bands'])"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=pytestconfig.rootpath, check=True
    )


@pytest.mark.parametrize("units", [21, 139])
def test_the_plain_lstm_gives_the_bits_of_one_with_options(units):
    plain, x = build_layer("lstm", 7, units), noise(3, 9, 7)
    layers = plain, changed(plain, cell_clip=1e6)
    plans = [floating.plan(layer, layer.cells[0]) for layer in layers]
    assert [plan._packed.is_plain for plan in plans] == [True, False]
    np.testing.assert_equal(*(dict(run(layer, x)) for layer in layers))
