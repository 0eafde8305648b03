import numpy as np
import pytest

import gatescope
from gatescope.api.samples import default_sample, sample, samples
from gatescope.api.session import open_session
from gatescope.api.sources import Sources
from gatescope.util.files import bundled
from tests.support.cli import run_cli
from tests.support.samples import input_array, input_flags, texts_of

#: As the real runtimes score the files; see sample_models/README.md.
ACCURACY = {
    "lstm": 0.9,
    "lstm_int8": 0.9,
    "recall": 1.0,
    "four_options": 0.973,
    "clipped": 0.815,
    "miscalibrated": 0.578,
    "gru": 0.9625,
    "rnn": 0.9375,
    "characters": 0.793,
    "recall_lstm": 1.0,
    "recall_gru": 1.0,
    "recall_rnn": 0.383,
    "layer_norm_with": 0.965,
    "layer_norm_without": 0.875,
}


def accuracy(model, entry, folder):
    trace = folder / "trace.npz"
    outcome = run_cli("run", model, *input_flags(entry), "--out", trace)
    assert outcome.status == 0, outcome.stderr
    with np.load(trace) as arrays:
        logits = arrays["model_output0"]
    assert logits.shape[-1] == len(entry.classes)
    return np.mean(logits.argmax(-1) == np.load(entry.labels))


@pytest.mark.parametrize("entry", samples(), ids=lambda entry: entry.key)
def test_samples_score_as_documented(entry, tmp_path):
    assert accuracy(entry.model, entry, tmp_path) == pytest.approx(ACCURACY[entry.key], abs=1e-3)


@pytest.mark.parametrize("key", ["clipped", "miscalibrated"])
def test_faulty_samples_have_sound_sources(key, tmp_path):
    assert accuracy(sample(key).reference, sample(key), tmp_path) >= 0.98


def test_one_sample_has_all_four_options():
    (cell,) = gatescope.load(sample("four_options").model).layers[0].cells
    assert (cell.cifg, cell.peephole, cell.layer_norm, cell.outputs) == (True, True, True, 16)


def test_the_character_model_has_units_that_one_can_read():
    """Each is chosen on the first six texts, and scored on the other six."""
    entry = sample("characters")
    text = np.array([list(each) for each in texts_of(entry)])
    steps = np.arange(text.shape[1])
    meanings = {
        "inside quotes": np.cumsum(text == '"', axis=1) % 2,
        "bracket depth": np.cumsum(text == "(", axis=1) - np.cumsum(text == ")", axis=1),
        "line position": steps - np.maximum.accumulate(np.where(text == "\n", steps, -1), axis=1),
    }
    cells = gatescope.prepare(gatescope.load(entry.model).layers[0]).run(input_array(entry))["cell"]
    found = {}
    for name, meaning in meanings.items():
        choosing, scoring = (
            np.corrcoef(meaning[half].ravel(), cells[half].reshape(-1, cells.shape[2]).T)[0, 1:]
            for half in (np.s_[:6], np.s_[6:])
        )
        unit = int(np.abs(choosing).argmax())
        found[name] = (
            unit,
            round(float(scoring[unit]), 2),
            round(float(np.sort(abs(scoring))[-2]), 2),
        )
    assert found == {
        "inside quotes": (31, 0.76, 0.24),
        "bracket depth": (38, -0.96, 0.41),
        "line position": (23, 0.83, 0.77),
    }


def test_the_character_model_opens_with_its_text_and_names_what_comes_next():
    entry = sample("characters")
    data = open_session(Sources.of_sample(entry)).data
    text = texts_of(entry)[3]
    assert "".join(data.tokens(3, False)) == text
    named = [{" ": "space", "\n": "new line"}.get(character, character) for character in text[1:]]
    assert [data.class_name(label) for label in data.truth.of_sequence(3)[:-1]] == named


def test_the_melody_models_differ_by_layer_norm_alone():
    models = (gatescope.load(sample(f"layer_norm_{key}").model) for key in ("with", "without"))
    cells = [model.layers[0].cells[0] for model in models]
    assert [(cell.layer_norm, cell.units) for cell in cells] == [(True, 16), (False, 16)]


def test_the_default_is_a_float_lstm():
    (layer,) = gatescope.load(default_sample().model).layers
    assert (layer.kind, layer.precision) == ("lstm", "float32")


def test_samples_stay_small():
    assert sum(path.stat().st_size for path in bundled("sample_models").rglob("*.*")) < 3e6
