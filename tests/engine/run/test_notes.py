"""A variant says which of the user's edits it could not use, and says each thing once."""

import pytest

from gatescope import Session
from gatescope.api.samples import sample
from gatescope.edits.settings import Settings
from tests.support.diagnosis import INT8
from tests.support.layers import chain_experiment, noise
from tests.support.stacked import stack

OUTPUT_EDIT = {"output0.scale": 0.1}


@pytest.mark.parametrize(
    ("key", "precision"), [("lstm", "int8"), ("lstm_int8", "float32"), ("lstm_int8", "portable")]
)
def test_an_edit_of_the_file_s_output_at_another_precision_is_named(key, precision):
    experiment = Session(sample(key).model).experiment
    notes = experiment.variant(Settings(None, precision, OUTPUT_EDIT)).notes
    assert any("no effect" in note and "output0.scale" in note for note in notes)


def test_info_takes_an_edited_output_for_a_what_if():
    info = Session(sample("lstm_int8").model, edits=OUTPUT_EDIT).info()
    assert info.to_dict()["status"] == "what-if"


def test_an_output_edit_that_the_next_layer_s_input_overrules_is_named(tmp_path):
    x = noise(2, 8, 3)
    experiment = Session(stack(2, 3, tmp_path), x).experiment
    pinned = INT8.edited({"layer0.hidden_scale": 0.01, "layer1.input_scale": 0.01})
    pinned = pinned.edited({"layer0.hidden_zero_point": 0, "layer1.input_zero_point": 0})
    stacked = chain_experiment(x, *experiment.variant(pinned).layers)
    both = {"layer0.hidden_scale": 0.03, "layer1.input_scale": 0.02}
    notes = stacked.variant(Settings(edits=both)).resolved[0].notes
    assert any("hidden_scale has no effect" in n and "layer1.input_scale" in n for n in notes)
    agreeing = stacked.variant(Settings(edits=dict.fromkeys(both, 0.02)))
    assert not any("no effect" in note for note in agreeing.notes)


def test_a_note_that_layers_share_is_given_once(tmp_path):
    experiment = Session(stack(4, 3, tmp_path), noise(2, 8, 3)).experiment
    note = "Ranges were calibrated on the input, by min/max."
    assert experiment.variant(INT8).notes == (f"layer0 to layer3: {note}",)
    some = experiment.variant(INT8.edited({"layer1.precision": "float32"}))
    assert some.notes == (f"layer0, layer2, layer3: {note}",)
