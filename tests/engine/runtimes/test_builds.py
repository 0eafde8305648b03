"""The builds that cannot run here. Recorded cases and tests/platforms check their codes."""

from dataclasses import replace
from fractions import Fraction
from math import floor

import numpy as np
import pytest

import gatescope
from gatescope.inspection import inspect_step
from gatescope.kernels.integer.fixed_point import rescale
from gatescope.layers import Saturation
from gatescope.recording.states import single_steps
from gatescope.runtimes.blocks import Walk
from gatescope.runtimes.integer.multipliers import multiplier, ratio_of, rounded_once
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.integer_layers import (
    LAYOUTS,
    feed_of,
    integer_layer,
    random_codes,
    traced,
    uint8_layer,
    with_cell,
    with_coarse_peepholes,
    with_gates,
)
from tests.support.layers import noise


def differs(layer, runtime, other="litert"):
    x = random_codes(layer, steps=400)
    return not np.array_equal(traced(layer, x, runtime)["cell"], traced(layer, x, other)["cell"])


def test_one_rounding_is_the_exact_product_with_ties_up():
    rng = np.random.default_rng(0)
    for ratio in [0.25, 2.0**-15, *2.0 ** rng.uniform(-31, 3, 50)]:
        by, x = multiplier(ratio), rng.integers(-(1 << 26), 1 << 26, 40)
        exact = [floor(int(v) * Fraction(ratio_of(by)) + Fraction(1, 2)) for v in x]
        assert rescale(x, rounded_once(by))[0].tolist() == exact


def test_windows_differs_only_where_sixteen_peepholes_go_together():
    def layers(units, peephole):
        for seed in range(3):
            yield with_coarse_peepholes(integer_layer(seed, peephole=peephole, units=units))

    assert any(differs(layer, "litert-windows") for layer in layers(32, True))
    assert not any(differs(x, "litert-windows") for x in (*layers(15, True), *layers(32, False)))


def test_windows_wraps_layer_norm_s_bias():
    def highest(name, gate):
        return {"bias": replace(gate.bias, data=np.full_like(gate.bias.data, 2**31 - 1))}

    layer = with_gates(integer_layer(0, layer_norm=True), highest)
    linux, windows = (traced(layer, random_codes(layer), r) for r in ("litert", "litert-windows"))
    wrapped = (windows.events("forget_gate_sum") & Saturation.WRAP) != 0
    assert (linux["forget_gate_sum"] > 0).all()
    np.testing.assert_array_equal(windows["forget_gate_sum"] < 0, wrapped)
    assert wrapped.any()


def test_the_uint8_lstm_rounds_once_on_windows_and_in_batches_on_arm64():
    def layers(rows):
        origin = replace(uint8_layer(0).origin, batch=rows)
        return [replace(uint8_layer(seed), origin=origin) for seed in range(4)]

    assert any(differs(layer, "litert-windows") for layer in layers(1))
    assert not any(differs(layer, "litert-arm64") for layer in layers(1))
    assert not any(differs(layer, "litert-arm64", "litert-windows") for layer in layers(3))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("call_steps", "block"), [(1, 7), (4, 24), (4, 3), (6, 8), (24, 5)])
def test_cmsis_nn_starts_every_call_afresh_however_the_run_is_split(reverse, call_steps, block):
    layer = with_cell(integer_layer(3), reverse=reverse)
    runner, x = LayerRunner(layer, "cmsis-nn"), random_codes(layer, 2, 24)
    calls = [traced(layer, call, "cmsis-nn") for call in np.split(x, 24 // call_steps, 1)]
    expected = np.concatenate([call["cell"] for call in calls], 1)

    feed = replace(feed_of(layer, x), call_steps=call_steps)
    blocks = [each.trace["cell"].copy() for each in Walk(runner).blocks(feed, steps=block)]
    np.testing.assert_array_equal(np.concatenate(blocks, 1), expected)
    steps = runner.trace(single_steps(runner, feed, runner.trace(feed), 0, 24))["cell"]
    np.testing.assert_array_equal(steps.reshape(24, 2, -1).swapaxes(0, 1), expected)


def test_cmsis_nn_keeps_the_state_of_float_and_portable_layers():
    x = noise(1, 8, 4)
    for precision in ("float32", "portable"):
        runner = gatescope.prepare(gatescope.build_layer(), "cmsis-nn", precision, calibration=x)
        later = runner.run(x[:, 4:], state=runner.run(x[:, :4]).state)
        np.testing.assert_array_equal(later["output"], runner.run(x)["output"][:, 4:])


def test_single_rounding_moves_a_portable_step_by_a_few_codes():
    x, layer = noise(64, 1, 4), gatescope.build_layer()
    twice, once = (
        gatescope.prepare(layer, runtime, "portable", calibration=x).run(x)["cell"].astype(int)
        for runtime in ("cmsis-nn", "cmsis-nn-single-rounding")
    )
    assert 0 < np.abs(once - twice).max() <= 3


@pytest.mark.parametrize("runtime", ["litert-arm64", "cmsis-nn", "cmsis-nn-single-rounding"])
@pytest.mark.parametrize("seed", range(6))
def test_the_inspector_arrives_at_the_kernel_s_codes(runtime, seed):
    options = {"projection": True, "layer_norm": True, "origin": LAYOUTS[seed % 3]}
    layer = integer_layer(seed, extreme=seed % 2, **options if "arm" in runtime else {})
    runner, feed = LayerRunner(layer, runtime), feed_of(layer, random_codes(layer, 3, 2))
    trace = runner.trace(feed)
    step = single_steps(runner, feed, trace, 1, 2)
    for unit in range(layer.outputs):
        stages = inspect_step(runner, step, 2, unit)
        for signal, stage in {stage.signal: stage for stage in stages}.items():
            assert signal == "input" or stage.code == trace[signal][2, 1, unit], signal
        for stage in (stage for stage in stages if stage.key.endswith(".squares")):
            assert trace.events(stage.signal)[2, 1, unit] & Saturation.WRAP
