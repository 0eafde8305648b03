import numpy as np
import pytest

from gatescope.api.samples import sample
from gatescope.data import load_data
from gatescope.edits.settings import Settings
from gatescope.layers.build import build_layer
from gatescope.loading import load
from gatescope.recording import Window
from gatescope.recording.prediction import predict
from gatescope.recording.stimulus import Stimulus
from gatescope.run.experiment import Experiment
from tests.support.layers import chain_experiment, noise
from tests.support.shared import shared_paths


def output_of(experiment, sequence):
    return experiment.run(experiment.reference(), [sequence]).outputs[0].real


def test_an_output_at_every_step_is_shown_as_it_is():
    experiment = chain_experiment(noise(2, 20, 4), build_layer(units=3))
    prediction = predict(experiment, experiment.reference(), 1, 20)
    assert prediction.timing == "running"
    assert np.array_equal(prediction.outputs.values, output_of(experiment, 1).reshape(20, 3))


def test_a_classifier_is_stopped_at_each_step():
    """Its answer at a step depends on the input up to there, and on nothing later."""
    model = load(sample("lstm").model)
    data = load_data(sample("lstm").input, model)
    experiment = Experiment(model, data)
    prediction = predict(experiment, experiment.reference(), 0, 100)
    scores = prediction.outputs.values
    assert (prediction.timing, len(scores)) == ("stopped", 100)
    np.testing.assert_allclose(scores[-1], output_of(experiment, 0).ravel(), atol=1e-5)
    ((name, x),) = data.groups[0].items()
    changed = np.array(x)
    changed[:, :, 60:] = 0
    other = Experiment(model, type(data)([{name: changed}]))
    others = predict(other, other.reference(), 0, 100).outputs.values
    np.testing.assert_allclose(others[:60], scores[:60], atol=1e-5)
    assert not np.allclose(others[60], scores[60], atol=1e-3)


@pytest.mark.parametrize("folder", shared_paths("models/m[ni]*_lstm_int8"))
def test_a_model_that_reads_every_step_gives_only_its_final_answer(folder):
    model = load(next(folder.glob("*.tflite")))
    experiment = Experiment(model, load_data(folder / "input.npz", model))
    assert predict(experiment, experiment.variant(Settings()), 0, 28).timing == "final"


def test_a_crowded_waveform_keeps_its_peaks():
    samples = np.zeros((10_000, 1), np.float32)
    samples[4321], samples[4322] = 3, -2
    (curve,) = Stimulus(samples, 10_000).waveforms(Window(0, 10_000, 100))
    assert (curve.values.min(), curve.values.max(), curve.stop) == (-2, 3, 10_000)
    assert curve.edges[curve.values.argmax()] == pytest.approx(4321, abs=100)


def test_a_spectrogram_finds_a_tone():
    tone = np.sin(2 * np.pi * np.arange(1024) / 8)[:, None]
    picture, in_decibels = Stimulus(tone, 1024).spectrogram(Window(200, 800, 50))
    assert in_decibels
    assert set(picture.values[:, ::-1].argmax(axis=1)) == {1024 // 4 // 8}
