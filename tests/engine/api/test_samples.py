import numpy as np
import pytest

import gatescope
from gatescope.api.samples import default_sample, sample, samples
from gatescope.util.files import bundled
from tests.support.cli import run_cli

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
    "recall_lstm": 1.0,
    "recall_gru": 1.0,
    "recall_rnn": 0.383,
}


def accuracy(model, entry, folder):
    trace = folder / "trace.npz"
    outcome = run_cli("run", model, "--input", entry.input, "--out", trace)
    assert outcome.status == 0, outcome.stderr
    with np.load(trace) as arrays:
        logits = arrays["model_output0"]
    assert logits.shape[1] == len(entry.classes)
    return np.mean(logits.argmax(1) == np.load(entry.labels))


@pytest.mark.parametrize("entry", samples(), ids=lambda entry: entry.key)
def test_samples_score_as_documented(entry, tmp_path):
    assert accuracy(entry.model, entry, tmp_path) == pytest.approx(ACCURACY[entry.key], abs=1e-3)


@pytest.mark.parametrize("key", ["clipped", "miscalibrated"])
def test_faulty_samples_have_sound_sources(key, tmp_path):
    assert accuracy(sample(key).reference, sample(key), tmp_path) >= 0.98


def test_one_sample_has_all_four_options():
    (cell,) = gatescope.load(sample("four_options").model).layers[0].cells
    assert (cell.cifg, cell.peephole, cell.layer_norm, cell.outputs) == (True, True, True, 16)


def test_the_default_is_a_float_lstm():
    (layer,) = gatescope.load(default_sample().model).layers
    assert (layer.kind, layer.precision) == ("lstm", "float32")


def test_samples_stay_small():
    assert sum(path.stat().st_size for path in bundled("sample_models").rglob("*.*")) < 3e6
