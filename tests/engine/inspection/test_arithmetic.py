"""The inspector's stages arrive at the trace's values, in every arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import DataError
from gatescope.inspection import by_key, format_label, inspect_step, paired
from gatescope.layers import GATES, Quantization, Saturation, Tensor, signals_of, sum_of
from gatescope.layers.activation import RELU
from gatescope.layers.build import build_layer
from gatescope.layers.trace import Feed
from gatescope.quantize.floats import as_float
from gatescope.run.saturation import EVENTS
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.integer_layers import COMBINATIONS, LAYOUTS, integer_layer, random_codes
from tests.support.portable import float_cases, resolved_portable

EVERYTHING = {"peephole": True, "projection": True, "layer_norm": True}


def fourth_step(runner, whole):
    """The feed of that step alone, and its trace within the whole run."""
    feed = whole.between(3, 4, runner.trace(whole.between(0, 3, None)).state)
    return feed, runner.trace(feed)


def float_feed(layer):
    return Feed(Tensor(np.random.default_rng(0).standard_normal((3, 4, layer.inputs), np.float32)))


def assert_equals_trace(runner, whole):
    layer = runner.layer
    feed, trace = fourth_step(runner, whole)
    for row, unit in ((0, 0), (1, layer.units // 2), (2, layer.units * len(layer.cells) - 1)):
        stages = inspect_step(runner, feed, row, unit)
        finals, outputs = by_key(stages), layer.cells[0].outputs
        direction, own = divmod(unit, layer.units)
        for name in signals_of(layer.kind)[1:]:
            if name == "output" and own >= outputs:
                assert name not in finals
                continue
            at = row, 0, direction * outputs + own if name == "output" else unit
            assert finals[name].value == pytest.approx(trace.real(name)[at], rel=1e-6), name
            if trace[name].dtype.kind != "f":
                assert finals[name].code == trace[name][at], name
            events = [stage.saturation & EVENTS for stage in stages if stage.signal == name]
            assert np.bitwise_or.reduce(events) == trace.events(name)[at], name


@pytest.mark.parametrize("name", float_cases())
def test_portable(name):
    layer, edits = float_cases()[name]
    feed = float_feed(layer)
    portable = resolved_portable(layer, feed.input.data, edits).layer
    runner = LayerRunner(portable, "litert")
    for loudness in (1, 40):
        assert_equals_trace(runner, Feed(Tensor(loudness * feed.input.data)))
    probed = resolved_portable(layer, feed.input.data, edits | {"silence_0": True}).layer
    assert_equals_trace(LayerRunner(probed, "litert"), feed)
    # Every quantity of the float cell has its stage, with about its value.
    step, _ = fourth_step(runner, feed)
    ours = by_key(inspect_step(runner, step, 0, 1))
    truth = by_key(inspect_step(LayerRunner(as_float(portable), "textbook"), step, 0, 1))
    for key in (key for key in truth if not key.endswith(".linear")):
        assert ours[key].value == pytest.approx(truth[key].value, abs=0.02), key


@pytest.mark.parametrize("runtime", ["litert", "nnapi", "armnn"])
@pytest.mark.parametrize("number", range(16), ids=list(map(make.combination_id, COMBINATIONS)))
def test_int8(runtime, number):
    for seed in range(3 * number, 3 * number + 3):
        extreme = seed % 3 and (runtime != "armnn" or COMBINATIONS[number]["projection"])
        origin = LAYOUTS[(seed + number) % 3]
        layer = integer_layer(seed, extreme=bool(extreme), origin=origin, **COMBINATIONS[number])
        assert_equals_trace(LayerRunner(layer, runtime), make.feed_of(layer, random_codes(layer)))


def forced(layer):
    widths = {"forget_gate": layer.units, "hidden": layer.units, "output": layer.outputs}
    return make.with_cell(layer, forced={name: np.full(n, 0.1, "f4") for name, n in widths.items()})


OTHER_INTEGER = [
    *(("tflm", integer_layer(seed, extreme=True)) for seed in range(3)),
    *(("tflm", integer_layer(seed, extreme=True, precision="int16x8")) for seed in range(3)),
    ("tflm", make.with_activation(make.with_matrices(integer_layer(0), make.off_centre), RELU)),
    ("litert", make.with_cell_exponent(integer_layer(0), -18)),
    ("litert", make.with_cell_exponent(integer_layer(0, **EVERYTHING), -11.4)),
    ("litert", make.with_formats(integer_layer(0, projection=True), output=Quantization(0.5))),
    ("litert", forced(integer_layer(0, cifg=True, projection=True))),
    ("armnn", forced(integer_layer(0))),
    ("litert", make.uint8_layer(0)),
    ("nnapi", make.uint8_layer(1)),
]


@pytest.mark.parametrize(("runtime", "layer"), OTHER_INTEGER)
def test_other_integer_arithmetic(runtime, layer):
    assert_equals_trace(LayerRunner(layer, runtime), make.feed_of(layer, random_codes(layer)))


ALL_OPTIONS = build_layer(peephole=True, projection=5, layer_norm=True)
COARSE = Quantization(1 / 64)
FLOAT = {
    "lstm": build_layer(bidirectional=True),
    "options": make.with_cell(ALL_OPTIONS, cell_clip=0.3, projection_clip=0.2),
    "cifg relu": make.with_activation(build_layer(cifg=True, peephole=True), RELU),
    "gru": build_layer("gru"),
    "gru reset before": build_layer("gru", reset_after=False),
    "rnn": build_layer("rnn"),
    "simulated": replace(
        make.with_cell(ALL_OPTIONS, simulated={"input": COARSE, "candidate_raw_sum": COARSE}),
        precision="simulated",
    ),
}


@pytest.mark.parametrize("layer", FLOAT.values(), ids=FLOAT)
def test_float_terms_add_up_to_the_trace(layer):
    runner = LayerRunner(layer, "litert")
    assert_equals_trace(runner, float_feed(layer))
    feed, _ = fourth_step(runner, float_feed(layer))
    value = {key: stage.value for key, stage in by_key(inspect_step(runner, feed, 1, 2)).items()}
    for name, gate in layer.cells[0].gates.items():
        total = value[f"{name}.linear"] + value.get(f"{name}.peephole", 0)
        if gate.norm_gain is not None:
            total = value[f"{name}.gained"] + gate.bias.data[2]
        assert total == pytest.approx(value[sum_of(name)], abs=1e-5)
    if layer.kind == "lstm":
        hidden = value["output_gate"] * value["cell.activated"]
        assert hidden == pytest.approx(value["hidden"], abs=1e-6)
    if layer.kind != "rnn":
        mixed = value.get("cell.unclipped", value.get("cell", value["output"]))
        assert value["cell.kept"] + value["cell.admitted"] == pytest.approx(mixed, abs=1e-6)


def test_hybrid():
    weights = Quantization(0.5 / 127)

    def matrices(name, gate):
        roles = "input_weights", "recurrent_weights"
        return {role: Tensor(getattr(gate, role).encoded(weights), weights) for role in roles}

    layer = replace(make.with_gates(build_layer(), matrices), precision="hybrid")
    assert_equals_trace(LayerRunner(layer, "litert"), float_feed(layer))


@pytest.mark.parametrize("layer_norm", [False, True])
def test_every_integer_stage_pairs_with_a_float_one_near_it(layer_norm):
    layer = integer_layer(3, peephole=True, layer_norm=layer_norm)
    layer = make.with_formats(layer, **dict.fromkeys(("state", "output", "hidden"), COARSE))
    runner = LayerRunner(layer, "litert")
    feed, _ = fourth_step(runner, make.feed_of(layer, random_codes(layer)))
    reference = LayerRunner(replace(layer, precision="float32"), "textbook")
    pairs = paired(inspect_step(runner, feed, 0, 1), inspect_step(reference, feed, 0, 1))
    assert {"accumulate", "multiply", "shift", "clamp", "activate"} <= {s.step for s, _ in pairs}
    for stage, twin in pairs:
        assert stage.value == pytest.approx(twin.value, abs=0.02, rel=0.02), stage


def test_a_shut_gate_is_flat():
    layer = make.with_cell(build_layer(), forced={"forget_gate": np.zeros(16, np.float32)})
    stages = by_key(
        inspect_step(LayerRunner(layer, "textbook"), float_feed(layer).between(0, 1, None), 0, 0)
    )
    assert [name for name in GATES["lstm"] if stages[name].saturation & Saturation.FLAT] == [
        "forget_gate"
    ]
    assert stages["forget_gate"].step == "force"


def test_masked_steps_and_bad_requests():
    layer = build_layer()
    runner, whole = LayerRunner(layer, "textbook"), float_feed(layer)
    feed = replace(whole.between(0, 1, None), mask=np.array([[True], [False], [True]]))
    assert inspect_step(runner, feed, 1, 0) == []
    assert (
        by_key(inspect_step(runner, feed, 2, 0))["output"].value
        == runner.trace(feed)["output"][2, 0, 0]
    )
    with pytest.raises(DataError, match="one step"):
        inspect_step(runner, whole, 0, 0)
    with pytest.raises(DataError, match="no unit 16"):
        inspect_step(runner, feed, 0, 16)


def test_format_labels():
    assert format_label(None) == "float32"
    assert format_label(Quantization(2.0**-12, bits=16)) == "Q3.12"
    assert format_label(Quantization(2.0**-30, bits=32)) == "Q1.30"
    assert format_label(Quantization(2.0**-18, bits=16)) == "int16, scale 3.8147e-06"
    assert format_label(Quantization(0.5, 128, signed=False)) == "uint8, scale 0.5, zero point 128"
