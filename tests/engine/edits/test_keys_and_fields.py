import pytest

import gatescope
from gatescope.edits.fields import layer_fields
from gatescope.edits.settings import Settings
from tests.support.layers import chain_experiment, model_output, noise

X = noise(2, 30, 4)


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ({"cifg": "maybe"}, "true or false"),
        ({"cifgg": True}, "did you mean cifg"),
        ({"intermediate": 0.1}, "GATE_sum_scale is a gate's intermediate scale"),
        ({"projection": 2.5}, "whole number"),
        ({"layer3.cifg": True}, "starts with layer0"),
        ({"input_scale": 0}, "must be from"),
        ({"input_scale": "nan"}, "must be from"),
        ({"input_scale": "wide"}, "must be a number"),
        ({"input_zero_point": 200}, "-128 to 127"),
        ({"cell_exponent": -10.5}, "whole number"),
        ({"cell_scale": 0.001}, "power of two"),
        ({"cell_clip": -1}, "must be from"),
        ({"projection": True, "projection_rank": 17}, "1 to 16"),
        ({"hidden_scale": 0.01, "output_scale": 0.02}, "one signal"),
        ({"silence_16": True}, "0 to 15"),
        ({"weights": "reference"}, "needs a reference"),
    ],
)
def test_invalid_edits_are_refused(edits, complaint):
    with pytest.raises(gatescope.EditError, match=complaint):
        gatescope.prepare(gatescope.build_layer(), None, "int8", edits, calibration=X)


def test_lstm_options_are_refused_and_disabled_for_a_gru():
    layer = gatescope.build_layer("gru")
    with pytest.raises(gatescope.EditError, match="only an LSTM"):
        gatescope.prepare(layer, edits={"cifg": True})
    fields = {field.name: field for field in layer_fields(layer, layer, Settings())}
    assert "Only an LSTM" in fields["layer0.cifg"].disabled


def test_values_may_be_written_as_people_write_them():
    edits = {"projection": "8", "peephole": "0.5", "cell_clip": "none", "cell_scale": "2^-11"}
    layer = gatescope.prepare(gatescope.build_layer(), edits={"cell_clip": 3}).layer
    (cell,) = gatescope.prepare(layer, None, "int8", edits, calibration=X).layer.cells
    assert (cell.outputs, cell.cell_clip, cell.formats.cell.scale) == (8, 0, 2**-11)
    assert 0.4 < abs(cell.gates["forget_gate"].peephole.real).max() <= 0.5


@pytest.mark.parametrize(
    "edits",
    [
        {"input_bits": 4},
        {"projection_rank": 8},
        {"projection_clip": 1},
        {"projection_weights_range": 1},
        {"peephole_strength": 1},
        {"forget_gate_sum_scale": 0.001},
    ],
    ids=str,
)
def test_an_edit_without_effect_is_reported(edits):
    layer = gatescope.prepare(gatescope.build_layer(), None, "int8", calibration=X).layer
    runner = gatescope.prepare(layer, edits=edits)
    assert not runner.what_if
    assert "no effect" in runner.notes[0]


@pytest.mark.parametrize("precision", ["float32", "hybrid", "int8", "simulated"])
@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_every_enabled_number_changes_the_result(kind, precision):
    layer = gatescope.build_layer(kind, projection=16, layer_norm=True, peephole=True)
    experiment, settings = chain_experiment(X, layer), Settings(None, precision)
    variant = experiment.variant(settings)
    original = model_output(experiment, variant)
    for field in layer_fields(layer, variant.layers[0], settings):
        if field.disabled or field.key.type not in (int, float):
            continue
        value = (field.value or 0.5) / 8
        if field.key.type is int:
            value = field.value + 5 if "exponent" in field.name else 3
        if "zero_point" in field.name:
            value = 120
        edited = experiment.variant(settings.edited({field.name: value}))
        assert (model_output(experiment, edited) != original).any(), field.name
