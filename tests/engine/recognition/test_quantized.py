"""A quantized spelled-out layer shows the real runtime's own tensors."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.errors import UnsupportedError
from gatescope.layers import Quantization, Saturation, signals_of
from gatescope.layers.build import build_layer
from gatescope.recognition.findings import narrow_cell_finding
from tests.support.layers import noise
from tests.support.spelled_cells import Spelling, opened, over_time, run_model, spell
from tests.support.spelling import TfliteSpeller


def quantized(folder, kind="lstm", precision="int8", form="unrolled"):
    speller, spelling = TfliteSpeller(precision), Spelling(build_layer(kind, 3, 6).cells[0])
    content = speller.finish(spell(speller, spelling, form)[:1])
    return opened(folder, speller, content), speller, spelling, content


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_int8_signals_are_the_runtimes_codes_with_each_steps_scale(tmp_path, kind):
    model, speller, spelling, content = quantized(tmp_path, kind)
    x = noise(2, 5, 3, seed=1)
    run = run_model(model, [x])
    assert model.layers[0].precision == "int8"
    np.testing.assert_array_equal(run.outputs[0].data[0], speller.run(content, [x])[0])
    np.testing.assert_array_equal(run.traces[0]["output"], run.outputs[0].data[0])
    for name in set(signals_of(kind)) - {"hidden", "output"}:
        values = [step[name] for step in spelling.steps]
        for t, (value, codes) in enumerate(
            zip(values, speller.run(content, [x], values), strict=True)
        ):
            np.testing.assert_array_equal(run.traces[0][name][:, t], codes, err_msg=name)
            real = speller.format(value).dequantize(codes)
            np.testing.assert_allclose(run.traces[0].real(name)[:, t], real, err_msg=name)


@pytest.mark.parametrize("form", ["WHILE", "unrolled"])
def test_hybrid_layers_keep_their_int8_weights_and_match_exactly(tmp_path, form):
    model, speller, _, content = quantized(tmp_path, precision="hybrid", form=form)
    x, (layer,) = noise(2, 5, 3, seed=1), model.layers
    assert layer.precision == "hybrid"
    assert layer.cells[0].gates["candidate"].recurrent_weights.data.dtype == np.int8
    np.testing.assert_array_equal(
        run_model(model, [x]).outputs[0].data[0], speller.run(content, [x])[0]
    )
    assert narrow_cell_finding(layer) is None


def test_any_batch_and_a_shorter_run_give_the_same_codes(tmp_path):
    runner, x = gatescope.prepare(quantized(tmp_path)[0].layers[0]), noise(5, 5, 3)
    np.testing.assert_array_equal(runner.run(x[1:2, :3])["cell"], runner.run(x)["cell"][1:2, :3])
    with pytest.raises(UnsupportedError, match="5 steps from a zero state"):
        runner.run(noise(2, 6, 3))


def test_codes_at_their_limits_are_marked_as_clamped(tmp_path):
    runner = gatescope.prepare(quantized(tmp_path)[0].layers[0])
    trace = runner.run(9 * noise(2, 5, 3, seed=2))
    clamped = trace.events("cell") == Saturation.CLAMP
    at_limit, is_zero = np.isin(trace["cell"], (-128, 127)), trace.real("cell") == 0
    np.testing.assert_array_equal(clamped[~is_zero], at_limit[~is_zero])
    assert clamped[~is_zero].any()
    assert clamped[is_zero].any(), "some steps' formats end at zero, and negative cells hit that"


def test_an_8_bit_cell_state_is_a_finding_and_fused_int8_widens_it(tmp_path):
    model = quantized(tmp_path)[0]
    assert narrow_cell_finding(model.layers[0]).code == "8-bit-cell-state"
    assert run_model(model, [noise(2, 5, 3)], precision="int8").traces[0]["cell"].dtype == np.int16
    assert narrow_cell_finding(quantized(tmp_path, "gru")[0].layers[0]) is None


def test_an_int8_loop_carries_its_state_at_the_scale_that_the_file_gives_it(tmp_path):
    speller, spelling = TfliteSpeller(), Spelling(build_layer("lstm", 3, 6).cells[0])

    def converted(operator, values, quantization=None):
        return [v.speller.emit(operator, [v], v.sample, None, quantization) for v in values]

    def advance(inputs, states):
        body = inputs[0].speller
        body.precision = "int8"
        calibrated = [replace(state, sample=0.5 * noise(2, 6)) for state in states]
        _, new = spelling(converted("QUANTIZE", inputs), converted("QUANTIZE", calibrated))
        new = converted("QUANTIZE", new, Quantization(0.01, 3))
        body.precision = "float32"
        new = converted("DEQUANTIZE", new)
        return new[0], new

    x = speller.input(noise(2, 30, 3))
    content = speller.finish([over_time(advance, [x], spelling.zero_state(2), "WHILE")[0]])
    found = run_model(opened(tmp_path, speller, content), [x.sample]).outputs[0].data[0]
    np.testing.assert_allclose(found, speller.run(content, [x.sample])[0], atol=1e-6)
