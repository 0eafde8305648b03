"""A model against a source that it does not quite match."""

import numpy as np
import pytest

import gatescope
from gatescope.errors import ModelError
from gatescope.layers.metrics import measure
from tests.support.conversions import reordered, scaled, session_on, stacked
from tests.support.onnx_models import classifier, node, noise, real_outputs, weights

X = noise(8, 6, 3)
BACKWARDS = ("Slice", [-1], [-100], [1], [-1])


def swapped_ways(arrays):
    return {name: array[::-1] for name, array in arrays.items()}


def one_bias_lost(arrays):
    return arrays | {"B": arrays["B"] * (np.arange(arrays["B"].shape[1]) < 16).astype("f4")}


#: The source's arguments, what the export has besides, the finding, its layer, and its words.
PLANTED = [
    ({}, {"change": reordered("LSTM", [0, 2, 3, 1])}, "gate-order", 1, "have the weights"),
    ({"ways": 2}, {"change": reordered("LSTM", [0, 2, 1, 3], "B")}, "gate-order", 1, "the bias"),
    ({"operator": "GRU"}, {"change": reordered("GRU", [1, 0, 2])}, "gate-order", 1, "reset gate"),
    ({"operator": "GRU"}, {"change": reordered("GRU", [2, 0, 1])}, "gate-order", 1, "candidate"),
    ({"operator": "RNN"}, {"change": scaled("B", 0)}, "bias", 1, "is lost"),
    ({"operator": "GRU", "ways": 2}, {"change": scaled("B", 2)}, "bias", 1, "twice"),
    ({}, {"change": one_bias_lost}, "bias", 1, "one of two biases"),
    ({"ways": 2}, {"change": swapped_ways}, "direction", 1, "each other's weights"),
    ({"operator": "RNN"}, {"direction": "reverse"}, "direction", 1, "runs backward"),
    ({}, {"before": [BACKWARDS]}, "direction", 0, "reverse order"),
    ({"operator": "RNN"}, {"activations": ["Relu"]}, "activation", 1, "has relu"),
    ({}, {"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "activation", 1, "hard sigmoid"),
    ({"operator": "GRU"}, {"linear_before_reset": 0}, "cell-variant", 1, "reset gate before"),
    ({"steps": "time"}, {"batch_first": False}, "layout", 0, "batch and time"),
    ({"before": [("Mul", np.float32(3))]}, {"before": []}, "before-layers", 0, "scaled"),
    ({"after": [("Add", np.float32([1, 2]))]}, {"after": []}, "after-layers", None, "offset"),
    ({"after": [("Sigmoid",)]}, {"after": []}, "after-layers", None, "sigmoid"),
    ({}, {"change": scaled("R", 1.3)}, "weights", 1, "no usual mistake"),
]


def conversions(report):
    return [f for f in report["findings"] if f["code"].startswith("conversion-")]


@pytest.mark.parametrize(("common", "planted", "code", "layer", "words"), PLANTED)
def test_a_planted_mistake_is_named(common, planted, code, layer, words):
    source, export = stacked(**common), stacked(**common | planted)
    session = session_on(export, source)
    report = session.diagnose().to_dict()
    (finding,) = conversions(report)
    assert (finding["code"], finding["layer"]) == (f"conversion-{code}", layer)
    assert words in finding["message"]
    assert finding["severity"] != "info"
    (calls,) = (group["x"] for group in session.data.groups)
    wanted, found = (
        np.stack([real_outputs(content, {"x": x})[0] for x in calls])
        for content in (source, export)
    )
    assert report["sqnr_db"] == pytest.approx(measure(wanted, found).sqnr_db, abs=0.05)
    assert report["simulated_db"] == pytest.approx(report["sqnr_db"], abs=0.05)


def test_swapped_axes_are_named_even_where_the_outputs_differ_in_size():
    source = classifier(steps="time")
    export = classifier(steps="time")
    export.graph.node[0].attribute[0].ints[:] = [0, 1, 2]
    export.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "time"
    result = session_on(export.SerializeToString(), source.SerializeToString()).diagnose(
        min_sqnr=60
    )
    report = result.to_dict()
    assert not result.passed
    assert [f["code"] for f in conversions(report)] == ["conversion-layout"]
    assert report["health"] == "damaged"


def test_two_mistakes_are_both_named_in_order():
    source = stacked(before=[("Mul", np.float32(3))])
    report = session_on(stacked(change=scaled("B", 0)), source).diagnose().to_dict()
    assert [f["code"] for f in conversions(report)] == [
        "conversion-before-layers",
        "conversion-bias",
    ]


def test_a_mistake_is_named_in_a_quantized_file_of_another_format(tmp_path):
    source, faulty, rounded = (tmp_path / name for name in ("a.onnx", "b.onnx", "b.tflite"))
    for path, change in ((source, None), (faulty, reordered("LSTM", [0, 2, 1, 3]))):
        gatescope.Session(stacked(change=change), input=X).export(path, layer=1)
    x = noise(8, 6, 4)
    gatescope.Session(faulty, input=x, precision="int8").export(rounded)
    report = session_on(rounded, source, x).diagnose().to_dict()
    assert [f["code"] for f in conversions(report)] == ["conversion-gate-order"]
    assert report["causes"][0]["source"] == "conversion"
    assert report["causes"][0]["without_db"] > report["sqnr_db"] + 10


def test_a_what_if_is_calibrated_on_what_the_model_sees():
    source = stacked(before=[("Mul", np.float32(0.1))])
    session = session_on(stacked(), source, precision="int8")
    formats = session.experiment.variant(session.settings).layers[0].cells[0].formats
    assert formats.input.real_range[1] == pytest.approx(X.max(), rel=0.02)


@pytest.mark.parametrize("side", ["export", "source"])
@pytest.mark.parametrize("change", [None, scaled("B", 0)])
def test_a_softmax_on_one_side_is_evened_out(side, change):
    ends = {name: [("Softmax",)] * (name == side) for name in ("export", "source")}
    export, source = stacked(change=change, after=ends["export"]), stacked(after=ends["source"])
    report = session_on(export, source).diagnose().to_dict()
    wanted, found = (real_outputs(m, {"x": X})[0] for m in (stacked(after=ends["export"]), export))
    assert min(report["sqnr_db"], 100) == pytest.approx(
        min(measure(wanted, found).sqnr_db, 100), abs=0.05
    )
    assert len(conversions(report)) == bool(change)
    assert any("softmax" in note for note in report["notes"])


def test_a_scaler_folded_into_the_weights_is_no_mistake():
    shift = np.float32([1, -2, 0.5])
    folded = weights()
    folded["B"][0, :16] += folded["W"][0] @ shift
    source = classifier(before=[node("Add", ["x", "shift"], ["z"])], x="z", shift=shift)
    files = (proto.SerializeToString() for proto in (classifier(**folded), source))
    report = session_on(*files).diagnose().to_dict()
    assert report["sqnr_db"] > 100
    assert not conversions(report)


@pytest.mark.parametrize(
    ("export", "reason"),
    [(stacked("GRU"), "its layers are"), (stacked(change=scaled("R", -1)), "weights of layer1")],
    ids=["layers", "weights"],
)
def test_another_model_is_refused(export, reason):
    with pytest.raises(ModelError, match=reason):
        session_on(export, stacked())
