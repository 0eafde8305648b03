from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.edits.settings import Settings
from gatescope.layers.activation import RELU
from gatescope.layers.metrics import measure
from tests.support.layers import chain_experiment, chain_model, model_output, noise

X = noise(4, 50, 6)
LAYER = gatescope.build_layer("lstm", 6, 16)


def sqnr(layer, precision, x=X, **edits):
    truth = gatescope.prepare(layer).run(x).real("output")
    result = gatescope.prepare(layer, None, precision, edits).run(x).real("output")
    return measure(truth, result).sqnr_db


@pytest.mark.parametrize(
    ("precision", "least"),
    [("int8", 30), ("int16x8", 40), ("hybrid", 38), ("float16", 60), ("simulated", 30)],
)
def test_each_precision_stays_near_float(precision, least):
    assert least < sqnr(LAYER, precision) < 100


@pytest.mark.parametrize("options", [{"layer_norm": True}, {"projection": 9}, {"cifg": True}])
def test_int8_handles_the_options(options):
    assert sqnr(gatescope.build_layer("lstm", 6, 16, **options), "int8") > 27


def test_calibration_sees_a_peak_in_the_middle_of_a_sequence():
    x = np.zeros((1, 200, 6), np.float32)
    x[:, 20:60] = 4
    cell = np.abs(gatescope.prepare(LAYER).run(x)["cell"])
    formats = gatescope.prepare(LAYER, precision="int8", calibration=x).layer.cells[0].formats
    assert 2 * cell[:, -1].max() < cell.max() <= formats.cell.real_range[1] < 2 * cell.max()


def test_a_percentile_ignores_a_glitch_and_reports_the_clamp():
    x = X.copy()
    x[1, 7, 2] = 500
    runner = gatescope.prepare(LAYER, None, "int8", {"percentile": 99.9})
    trace = runner.run(x)
    assert runner.layer.cells[0].formats.input.real_range[1] < 10
    assert trace.events("input")[1, 7, 2] == gatescope.Saturation.CLAMP


@pytest.mark.parametrize("kind", ["gru", "rnn"])
def test_kinds_without_an_integer_kernel_are_simulated_and_say_so(kind):
    runner = gatescope.prepare(gatescope.build_layer(kind, 6), precision="int8", calibration=X)
    assert runner.layer.precision == "simulated"
    assert "simulated" in runner.notes[0]


def test_an_lstm_with_other_activations_is_simulated():
    layer = replace(LAYER, cells=(replace(LAYER.cells[0], cell_activation=RELU),))
    assert gatescope.prepare(layer, None, "int8", calibration=X).layer.precision == "simulated"


def test_simulated_bits_bound_the_number_of_levels():
    trace = gatescope.prepare(LAYER, None, "simulated", {"forget_gate_bits": 2}).run(X)
    assert 1 < len(np.unique(trace["forget_gate"])) <= 4


def test_better_weight_rounding_helps_where_it_should():
    correlated = (X[..., :1] + 0.1 * X + 1).astype(np.float32)
    plain = sqnr(LAYER, "simulated", correlated, weight_bits=4)
    for edit in ({"weight_rounding": "error_feedback"}, {"bias_correction": True}):
        assert sqnr(LAYER, "simulated", correlated, weight_bits=4, **edit) > plain + 1
    assert sqnr(LAYER, "simulated", weight_bits=3, per_channel=True) > sqnr(
        LAYER, "simulated", weight_bits=3
    )


def quantized_stack():
    experiment = chain_experiment(X, LAYER, gatescope.build_layer("lstm", 16, 5, seed=1))
    return experiment.variant(Settings(None, "int8")).layers


def test_an_input_scale_edit_rescales_the_biases_and_keeps_the_codes():
    layer = quantized_stack()[0]
    scale = 2 * layer.cells[0].formats.input.scale
    edited = gatescope.prepare(layer, edits={"input_scale": scale}).layer
    before, after = (version.cells[0].gates["candidate"] for version in (layer, edited))
    assert after.input_weights is before.input_weights
    np.testing.assert_allclose(after.bias.data, before.bias.data / 2, atol=0.5)


@pytest.mark.parametrize("key", ["layer0.hidden_scale", "layer1.input_scale"])
def test_stacked_layers_keep_one_format_between_them(key):
    variant = chain_experiment(X, *quantized_stack()).variant(Settings(edits={key: 0.02}))
    first, second = (layer.cells[0].formats for layer in variant.layers)
    assert first.output == first.state == first.hidden == second.input
    assert second.input.scale == pytest.approx(0.02)


def test_restating_a_scale_is_still_as_shipped():
    layer = quantized_stack()[0]
    edits = {"input_scale": layer.cells[0].formats.input.scale}
    assert gatescope.prepare(layer, edits=edits).layer is layer


def test_the_reference_is_the_source_when_one_is_given():
    shipped = quantized_stack()[0]
    plain = chain_experiment(X, LAYER)
    sourced = chain_experiment(X, shipped, reference=chain_model(LAYER))
    np.testing.assert_array_equal(
        model_output(sourced, sourced.reference()), model_output(plain, plain.reference())
    )


@pytest.mark.parametrize(
    ("other", "complaint"),
    [({"seed": 5}, "weights of layer0 differ"), ({"units": 8}, "layers are")],
)
def test_another_model_is_refused_as_reference(other, complaint):
    stranger = chain_model(gatescope.build_layer(inputs=6, **other))
    with pytest.raises(gatescope.ModelError, match=complaint):
        chain_experiment(X, LAYER, reference=stranger)
