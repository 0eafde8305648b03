"""The portable kernel against the real runtimes, on the files that hold the same operators."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.layers import Saturation, State, Tensor, signals_of
from gatescope.layers.trace import Feed
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.litert import needs_tflm
from tests.support.portable import float_cases, noise, portable_file, resolved_portable, run_file

CASES = float_cases()
RUNTIMES = ["litert", pytest.param("tflm", marks=needs_tflm)]


def portable(name, **edits):
    layer, own = CASES[name]
    return resolved_portable(layer, noise(16, 20, layer.inputs), own | edits).layer


def assert_same_codes(layer, runtime, x, mask=None, stateful=False):
    rows, steps, _ = x.shape
    codes = Tensor(x).encoded(layer.cells[0].formats.input)
    inputs, states = [codes, *([] if mask is None else [mask])], []
    for k, cell in enumerate(layer.cells if stateful else ()):
        parts = [(cell.formats.state, cell.outputs), (cell.formats.cell, cell.units)]
        parts = parts if cell.kind == "lstm" else parts[:1]
        given = [Tensor(q.quantize(noise(rows, n, seed=k + n) / 4), q) for q, n in parts]
        states.append(State(*given))
        inputs += [tensor.data for tensor in given]
    trace = LayerRunner(layer, runtime).trace(Feed(Tensor(x), tuple(states) or None, mask))
    ours = []
    for sequence, state in zip(
        np.split(trace["output"], len(layer.cells), 2), trace.state, strict=True
    ):
        ours += [sequence, *(part.data for part in (state.output, state.cell) if part)]
    content = portable_file(layer, rows, steps, mask is not None, stateful)
    for expected, actual in zip(run_file(content, inputs, runtime), ours, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", CASES)
def test_every_cell_gives_the_runtimes_codes(name, runtime):
    layer = portable(name)
    loudness = np.array([0.02, 1, 1, 3, 12], np.float32)[:, None, None]  # the last rows clamp
    assert_same_codes(layer, runtime, noise(5, 40, 3, seed=2) * loudness)
    assert_same_codes(layer, runtime, noise(1, 1, 3), stateful=True)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("masked_output", ["zero", "held"])
@pytest.mark.parametrize("name", ["lstm-both-ways", "gru"])
def test_masks_and_initial_states(name, masked_output, runtime):
    layer = replace(portable(name), masked_output=masked_output)
    for steps in (9, 1):
        assert_same_codes(layer, runtime, noise(3, steps, 3), noise(3, steps) > 0, stateful=True)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("seed", range(1, 7))
def test_seeded_sizes(seed, runtime):
    rng = np.random.default_rng(seed)
    cases = float_cases(int(rng.integers(1, 40)), int(rng.integers(5, 70)), seed)
    for name in rng.choice(list(cases), 3):
        layer, edits = cases[name]
        x = noise(2, 12, layer.inputs, seed=seed) * rng.choice([0.01, 1, 30])
        assert_same_codes(resolved_portable(layer, x, edits).layer, runtime, 1.5 * x[::-1])


@pytest.mark.parametrize("name", [name for name in CASES if name != "lstm-cifg"])
def test_every_signal_is_close_to_float(name):
    layer, x = portable(name), noise(4, 20, 3)
    clips = {key: getattr(layer.cells[0], key) for key in ("cell_clip", "projection_clip")}
    exact = replace(CASES[name][0], cells=tuple(replace(c, **clips) for c in CASES[name][0].cells))
    ours = LayerRunner(layer, "litert").trace(Feed(Tensor(x)))
    truth = LayerRunner(exact, "textbook").trace(Feed(Tensor(x)))
    for signal in signals_of(layer.kind):
        error = np.linalg.norm(ours.real(signal) - truth.real(signal))
        assert error < 0.02 * np.linalg.norm(truth.real(signal)), signal


def test_clamps_and_clips_are_recorded_where_they_happen():
    x = Feed(Tensor(noise(4, 20, 3)))
    narrow = LayerRunner(portable("lstm", cell_exponent=-16), "litert").trace(x)
    at_limit = (narrow["cell"] == 32767) | (narrow["cell"] == -32768)
    assert at_limit.any()
    np.testing.assert_array_equal(narrow.events("cell"), at_limit * Saturation.CLAMP)
    clipped = LayerRunner(portable("lstm", cell_clip=0.25), "litert").trace(x)
    at_clip = np.abs(clipped.real("cell")) == 0.25
    np.testing.assert_array_equal(clipped.events("cell"), at_clip * Saturation.CLIP)
    for name in ("lstm", "gru-hard-relu", "rnn-relu", "lstm-layer-norm"):
        assert not LayerRunner(portable(name), "litert").trace(x).event_words[0].any(), name


def test_probes_force_gates_and_silence_units():
    x = Feed(Tensor(noise(2, 9, 3)))
    shut = LayerRunner(portable("gru", force_update_gate=0, silence_2=True), "litert").trace(x)
    assert not shut["update_gate"].any()
    assert not shut["output"][:, :, 2].any()
    others = np.delete(shut["output"].astype(int) - shut["candidate"], 2, axis=2)
    assert np.abs(others).max() <= 1
    tied = LayerRunner(portable("lstm-cifg", force_input_gate=0), "litert").trace(x)
    assert not tied["cell"].any()
    full = LayerRunner(portable("lstm-cifg", force_forget_gate=1), "litert").trace(x)
    assert (full["input_gate"] == 1).all()  # the one code that Q0.15 lacks of 1
    with pytest.raises(UnsupportedError, match="probe"):
        portable_file(portable("gru", silence_2=True), 1, 4)


def test_runtimes_without_the_operators_refuse():
    with pytest.raises(UnsupportedError, match="NNAPI has none of the int16 operators"):
        LayerRunner(portable("gru"), "nnapi")
