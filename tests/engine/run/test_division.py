"""A long call is scored piece by piece where that changes nothing, and only there."""

from functools import partial

import numpy as np
import pytest

import gatescope
from gatescope.diagnosis import diagnose
from gatescope.edits.settings import Settings
from gatescope.recording import Recording, Track, prediction
from gatescope.run import chunking
from gatescope.run.division import divided
from tests.support.onnx_models import model, node, noise, value, weights

INT8, STEPS = Settings(precision="int8"), 100
HEADS = {
    "each step": [node("MatMul", ["h", "dense"], ["y"])],
    "last step": [
        node("Gather", ["h", "last"], ["end"], axis=1),
        node("MatMul", ["end", "dense"], ["y"]),
    ],
    "mean": [node("ReduceMean", ["h"], ["y"], axes=[1], keepdims=0)],
    "running sum": [node("CumSum", ["h", "time"], ["y"])],
    "stride": [node("Slice", ["h", "zero", "far", "second", "two"], ["y"])],
}


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_VALUES", 60)


def session(head, direction="forward", **given):
    nodes = [
        node("Transpose", ["x"], ["steps"], perm=[1, 0, 2]),
        node("LSTM", ["steps", "W", "R", "B"], ["all"], hidden_size=4, direction=direction),
        node("Squeeze", ["all", "second"], ["by_step"]),
        node("Transpose", ["by_step"], ["h"], perm=[1, 0, 2]),
        *HEADS[head],
    ]
    constants = {"second": [1], "zero": [0], "far": [1 << 30], "two": [2], "last": -1, "time": 1}
    constants |= weights() | {"dense": noise(4, 3)}
    content = model(nodes, [value("x", [1, "time", 3])], [value("y")], constants)
    return gatescope.Session(content.SerializeToString(), noise(2, STEPS, 3), **given)


def in_pieces(experiment):
    return divided(experiment, experiment.variant(INT8), experiment.reference())


@pytest.mark.parametrize(
    ("head", "truth"),
    [
        ("each step", {"labels": np.arange(2 * STEPS).reshape(2, STEPS) % 3}),
        ("each step", {"targets": noise(2, STEPS, 3, seed=2)}),
        ("last step", {"labels": [0, 2]}),
    ],
)
def test_a_diagnosis_in_pieces_is_that_of_whole_calls(head, truth, monkeypatch):
    experiment = session(head, **truth).experiment
    runs = list(in_pieces(experiment).chunks(experiment.reference()))
    assert max(run.feeds[0].steps for run in runs) == 15
    found = diagnose(experiment, INT8)
    monkeypatch.setattr(chunking, "CHUNK_VALUES", 1 << 20)
    expected = diagnose(experiment, INT8)

    def figures(diagnosis):
        score, (layer,) = diagnosis.ranking.score, diagnosis.layers
        own = [*score.error_energy, score.metric.value, score.metric.reference, layer.own_db]
        return [*own, *layer.by_step_db, *(cause.alone_db for cause in diagnosis.causes)]

    np.testing.assert_allclose(figures(found), figures(expected), rtol=1e-6)
    assert found.divergence == expected.divergence


@pytest.mark.parametrize(
    ("head", "direction"),
    [
        ("mean", "forward"),
        ("running sum", "forward"),
        ("stride", "forward"),
        ("each step", "reverse"),
    ],
)
def test_a_model_that_mixes_its_steps_is_not_divided(head, direction):
    assert in_pieces(session(head, direction).experiment).division is None


@pytest.mark.parametrize("head", ["each step", "last step"])
def test_a_long_prediction_is_made_in_pieces(head, monkeypatch):
    experiment = session(head).experiment
    variant = experiment.variant(INT8)
    monkeypatch.setattr(prediction, "_VALUES_AT_ONCE", STEPS + 10)
    found = prediction.predict(experiment, variant, 1, STEPS)
    whole = experiment.run(variant, [1]).outputs[0].real.reshape(-1, 3)
    expected = whole[:99].reshape(33, 3, 3).mean(axis=1) if head == "each step" else whole
    np.testing.assert_allclose(found.outputs.values, expected, atol=1e-6)
    assert found.timing == ("running" if head == "each step" else "final")


def test_a_recording_in_pieces_knows_its_length_from_the_start():
    experiment = session("each step").experiment
    variants, lengths = (experiment.variant(INT8), experiment.reference()), set()

    def recording(in_pieces):
        feeds = partial(experiment.feeds, layer=0, episode=1, in_pieces=in_pieces)
        return Recording(*(Track(each.runners[0], partial(feeds, each)) for each in variants))

    pieces, whole = recording(True), recording(False).fill()
    pieces.fill(lambda share, activity: lengths.add(pieces.steps))
    assert lengths == {STEPS}
    assert pieces.variant.at(50).feed.steps == 15
    found, expected = (each.overview.signals["cell"].maps for each in (pieces, whole))
    np.testing.assert_array_equal(found["subject"][:STEPS], expected["subject"][:STEPS])
