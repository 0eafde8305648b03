"""A class's gradient, against finite differences of the whole model in ONNX Runtime."""

from functools import partial

import numpy as np
import onnxruntime
import pytest

import gatescope
from gatescope.edits.settings import Settings
from gatescope.gradients.backward import Backpropagation
from gatescope.gradients.head import find_head
from gatescope.gradients.influence import HeadReading, influence_of, length_seeds
from gatescope.recording import Track
from gatescope.util.files import bundled
from gatescope.util.progress import silent
from tests.support.layers import chain_experiment, noise
from tests.support.onnx_models import model, node, value, weights

STEPS = 6
X = noise(1, STEPS, 3)
#: From the LSTM's "all" [steps, directions, 1, 4] or "h" [directions, 1, 4], to "read".
READINGS = {
    "final": [node("Reshape", ["h", "one_row"], ["read"])],
    "last": [node("Gather", ["all", "end"], ["at"]), node("Reshape", ["at", "one_row"], ["read"])],
    "each": [node("Reshape", ["all", "by_step"], ["read"])],
    "all": [node("Reshape", ["all", "one_row"], ["read"])],
    "mean": [
        node("Reshape", ["all", "by_step"], ["rows"]),
        node("ReduceMean", ["rows"], ["read"], axes=[0]),
    ],
    "max": [
        node("Reshape", ["all", "by_step"], ["rows"]),
        node("ReduceMax", ["rows"], ["read"], axes=[0]),
    ],
    "first": [node("Gather", ["all", "one"], ["at"]), node("Reshape", ["at", "one_row"], ["read"])],
}


def classifier(reads, directions=2, softmax=True, lengths=None):
    """An LSTM, two dense layers with a tanh between them, and three classes."""
    way = "bidirectional" if directions == 2 else "forward"
    given = ["steps", "W", "R", "B", *["lengths"] * bool(lengths)]
    nodes = [
        node("Transpose", ["x"], ["steps"], perm=[1, 0, 2]),
        node("LSTM", given, ["all", "h"], hidden_size=4, direction=way),
        *READINGS[reads],
        node("Gemm", ["read", "inner", "bias"], ["sums"]),
        node("Tanh", ["sums"], ["hidden"]),
        node("MatMul", ["hidden", "outer"], ["scores"]),
        node("Softmax" if softmax else "Identity", ["scores"], ["y"]),
    ]
    width = 4 * directions * (STEPS if reads == "all" else 1)
    constants = weights(directions=directions) | {
        "inner": noise(width, 5, seed=1),
        "bias": noise(5, seed=2) / 4,
        "outer": noise(5, 3, seed=3),
        "one_row": [1, -1],
        "by_step": [STEPS, -1],
        "end": STEPS - 1,
        "one": 1,
        "lengths": np.array([lengths or 0], np.int32),
    }
    used = {name for each in nodes for name in each.input}
    constants = {name: array for name, array in constants.items() if name in used}
    return model(nodes, [value("x", [1, STEPS, 3])], ["y"], constants).SerializeToString()


def track_of(experiment, variant):
    track = Track(variant.runners[0], partial(experiment.feeds, variant, 0, 0))
    list(track.blocks(silent))
    return track


def class_gradient(content, step, index, edits=None):
    experiment = gatescope.Session(content, input=X).experiment
    head = find_head(experiment, experiment.reference(), 0)
    track = track_of(experiment, experiment.variant(Settings(edits=edits or {})))
    seeds = HeadReading(head, track, step).seeds(index)
    found = influence_of(Backpropagation(track, one_row=True), seeds, with_maps=True)
    return head.reads, np.pad(found.by_input, ((found.start, STEPS - found.stop), (0, 0)))


def differences(content, row, index):
    runtime = onnxruntime.InferenceSession(content)
    nudges = 0.01 * np.eye(X.size, dtype=np.float32).reshape(-1, *X.shape)
    up, down = (
        np.array([runtime.run(None, {"x": X + nudge})[0][row, index] for nudge in each])
        for each in (nudges, -nudges)
    )
    return ((up - down) / 0.02).reshape(X.shape[1:])


@pytest.mark.parametrize(
    ("reads", "directions", "lengths"),
    [
        *((reads, 2, None) for reads in ("final", "last", "each", "all", "mean")),
        ("final", 1, None),
        ("final", 2, 4),
        ("all", 1, 4),
    ],
)
def test_a_class_has_the_gradient_of_its_score(reads, directions, lengths):
    step, row = (3, 3) if reads == "each" else (STEPS - 1, 0)
    how, found = class_gradient(classifier(reads, directions, True, lengths), step, 1)
    expected = differences(classifier(reads, directions, False, lengths), row, 1)
    assert how == reads
    assert np.abs(expected).max() > 0.02
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_head_that_reads_the_end_is_given_the_step_as_the_end():
    _, found = class_gradient(classifier("final", 1), 3, 2)
    np.testing.assert_allclose(found, differences(classifier("each", 1, False), 3, 2), atol=1e-3)


def test_a_projection_that_loses_nothing_leaves_the_gradient_as_it_was():
    edits = {"layer0.projection": True, "layer0.projection_rank": 4}
    plain, projected = (class_gradient(classifier("final", 1), 5, 0, e)[1] for e in (None, edits))
    np.testing.assert_allclose(projected, plain, atol=1e-4)


def test_a_tflite_head_gives_the_models_scores():
    folder = bundled("sample_models")
    experiment = gatescope.Session(folder / "recall_lstm.tflite").experiment
    reference = experiment.reference()
    head, run = find_head(experiment, reference, 0), experiment.run(reference, [0])
    scores = head.scores(run.traces[0].real("output")[0, -1])
    np.testing.assert_allclose(scores, run.outputs[0].real.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("reads", "why"), [("max", "it has ReduceMax"), ("first", r"more than dense layers\.")]
)
def test_another_kind_of_head_is_refused(reads, why):
    with pytest.raises(gatescope.UnsupportedError, match=why):
        class_gradient(classifier(reads), 5, 0)


def test_a_layer_with_no_head_says_what_follows_it():
    layers = gatescope.build_layer("gru", 3, 4), gatescope.build_layer("rnn", 4, 4)
    experiment = chain_experiment(X, *layers)
    for layer, why in enumerate(("Another recurrent layer", "No dense layer")):
        with pytest.raises(gatescope.UnsupportedError, match=why):
            find_head(experiment, experiment.reference(), layer)


def test_the_whole_output_is_followed_by_its_length():
    layer = gatescope.build_layer("gru", 3, 4, bidirectional=True)
    experiment, runner = chain_experiment(X, layer), gatescope.prepare(layer)
    track = track_of(experiment, experiment.reference())
    found = influence_of(Backpropagation(track, one_row=True), length_seeds(track, 2), True)
    output = runner.run(X)["output"][0, 2]
    by_unit = [runner.gradient(X[0], 2, unit) * output[unit] for unit in range(8)]
    expected = sum(by_unit) / np.linalg.norm(output)
    np.testing.assert_allclose(found.by_input, expected, atol=1e-6)
    np.testing.assert_allclose(found.input_size, np.linalg.norm(expected, axis=1), rtol=1e-4)
