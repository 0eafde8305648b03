"""What holds for every integer plan: formats, events, stepping, reuse and forced signals."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.layers import Quantization, Saturation, Tensor, signals_of
from gatescope.layers.trace import Feed, join_traces
from gatescope.runtimes.integer.multipliers import ratio_of
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.integer_layers import feed_of, integer_layer, random_codes, traced

EVERYTHING = {"peephole": True, "projection": True, "layer_norm": True}
CASES = {
    "litert": ("litert", integer_layer(0, extreme=True, origin=make.ONE_STEP, **EVERYTHING)),
    "litert cifg": ("litert", integer_layer(1, cifg=True)),
    "litert uint8": ("litert", make.uint8_layer(0)),
    "tflm int16x8": ("tflm", integer_layer(2, precision="int16x8")),
    "nnapi": ("nnapi", integer_layer(3, cifg=True, **EVERYTHING)),
    "armnn": ("armnn", integer_layer(4, **EVERYTHING)),
    "armnn cifg": ("armnn", integer_layer(5, cifg=True)),
}
every_plan = pytest.mark.parametrize(("runtime", "layer"), CASES.values(), ids=CASES)


def assert_same(trace, expected):
    for name in signals_of("lstm"):
        np.testing.assert_array_equal(trace[name], expected[name], name, strict=True)
        np.testing.assert_array_equal(trace.events(name), expected.events(name), name)


@every_plan
def test_stepping_equals_a_whole_run(runtime, layer):
    runner, feed = LayerRunner(layer, runtime), feed_of(layer, random_codes(layer, 5, 21))
    steps = [runner.trace(feed.between(0, 1, None))]
    for step in range(1, feed.steps):
        steps.append(runner.trace(feed.between(step, step + 1, steps[-1].state)))
    assert_same(join_traces(steps, 1), runner.trace(feed))


@every_plan
def test_reused_buffers_keep_nothing(runtime, layer):
    runner, x = LayerRunner(layer, runtime), random_codes(layer)
    earlier = runner.trace(feed_of(layer, random_codes(layer, seed=9)))
    again = runner.trace(feed_of(layer, x), earlier)
    assert np.shares_memory(again["cell"], earlier["cell"])
    assert_same(again, traced(layer, x, runtime))


@every_plan
def test_every_signal_has_its_format(runtime, layer):
    trace, formats = traced(layer, random_codes(layer), runtime), layer.cells[0].formats
    assert all(tensor.data.dtype == tensor.quantization.dtype for tensor in trace.signals.values())
    assert trace.signals["output"].quantization == formats.output
    assert trace.state[0].output.quantization == formats.state


@every_plan
@pytest.mark.parametrize("signal", ["input_gate", "forget_gate", "hidden", "output"])
def test_forcing_one_unit(runtime, layer, signal):
    x = random_codes(layer, steps=2)
    free = traced(layer, x, runtime)
    values = np.full(free[signal].shape[2], np.nan, np.float32)
    values[0] = 0.25
    trace = traced(make.with_cell(layer, forced={signal: values}), x, runtime)
    assert (trace[signal][:, :, 0] == trace.signals[signal].quantization.quantize(values[:1])).all()
    assert np.array_equal(trace[signal][:, 0, 1:], free[signal][:, 0, 1:])
    assert not np.array_equal(trace["cell"], free["cell"])


@pytest.mark.parametrize(
    ("runtime", "options"), [("litert", {}), ("tflm", {}), ("litert", {"cifg": True})]
)
def test_a_well_scaled_layer_follows_float_without_events(runtime, options):
    layer = make.with_cell(make.with_cell_exponent(integer_layer(7, **options), -11), cell_clip=0)
    state = Quantization(1 / 127)
    layer = make.with_formats(layer, state=state, output=state, hidden=state)
    x = random_codes(layer)
    trace = traced(layer, x, runtime)
    real = Feed(Tensor(trace.real("input")))
    expected = LayerRunner(replace(layer, precision="float32"), "textbook").trace(real)
    for name in signals_of("lstm"):
        np.testing.assert_allclose(trace.real(name), expected[name], atol=0.03, err_msg=name)
    assert not trace.event_words[0].any()


@pytest.mark.parametrize("runtime", ["litert", "tflm", "nnapi", "armnn"])
def test_clips_and_clamps_are_told_apart(runtime):
    layer = make.with_cell_exponent(integer_layer(0, units=30), -15)
    x = random_codes(layer, steps=60) | 64  # a one-sided input drives the cell away
    clipped = traced(make.with_cell(layer, cell_clip=0.25), x, runtime)
    assert set(np.unique(clipped.events("cell"))) == {0, Saturation.CLIP}
    assert (np.abs(clipped["cell"][clipped.events("cell") > 0]) == 8192).all()
    clamped = traced(make.with_cell(layer, cell_clip=10), x, runtime)
    assert set(np.unique(clamped.events("cell"))) == {0, Saturation.CLAMP}
    assert (np.abs(clamped["cell"][clamped.events("cell") > 0].astype(int)) >= 32767).all()


@pytest.mark.parametrize("runtime", ["litert", "tflm", "nnapi", "armnn"])
def test_a_narrow_output_clamps_the_hidden_signal(runtime):
    narrow = Quantization(0.001)
    layer = make.with_formats(integer_layer(0), state=narrow, output=narrow, hidden=narrow)
    trace = traced(layer, random_codes(layer), runtime)
    at_an_end, events = np.isin(trace["hidden"], (-128, 127)), trace.events("hidden")
    assert (events == Saturation.CLAMP).mean() > 0.2
    assert at_an_end[events > 0].all()
    assert not trace.events("output").any()


def test_the_projection_clip_is_an_output_event():
    layer = make.with_cell(integer_layer(0, projection=True), projection_clip=0.05)
    trace = traced(layer, random_codes(layer))
    clipped = trace.events("output") == Saturation.CLIP
    assert clipped.any()
    assert (np.abs(trace["output"][clipped]) == np.abs(trace["output"]).max()).all()


def test_an_overflowing_accumulator_wraps():
    def highest(name, gate):
        return {"bias": replace(gate.bias, data=np.full_like(gate.bias.data, 2**31 - 1))}

    layer = make.with_gates(integer_layer(0), highest)
    trace = make.matches_real(layer)
    wrapped = (trace.events("forget_gate_sum") & Saturation.WRAP) > 0
    assert 0 < wrapped.mean() < 1
    assert (trace["forget_gate_sum"][wrapped] < 0).all()


def test_multipliers_by_name():
    layer = integer_layer(0, cifg=True, **EVERYTHING)
    cell, named = layer.cells[0], LayerRunner(layer, "litert").plans[0].recipe.rescales()
    assert {"forget_gate.peephole", "candidate.norm", "projection", "cell.admit"} <= named.keys()
    assert not {"input_gate.input", "candidate.peephole"} & named.keys()
    scale = cell.gates["candidate"].input_weights.quantization.scale * cell.formats.input.scale
    expected = scale / cell.formats.sums["candidate"].scale
    assert ratio_of(named["candidate.input"]) == pytest.approx(expected)
    assert ratio_of(named["cell.forget"]) == 2.0**-15
