import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.data.fitting import fit
from gatescope.layers.metrics import measure
from gatescope.run.experiment import Experiment
from tests.support.cli import run_cli
from tests.support.shared import SHARED, needs_shared, read_case, shared_paths
from tests.support.tflite_graphs import classifier, int8_stack, real_outputs, saved, shown_outputs


@pytest.fixture
def model(tmp_path):
    return saved(classifier(*int8_stack()), tmp_path)


def test_export_says_what_firmware_must_change(model, tmp_path):
    arguments = ("export", model, "--out", tmp_path / "out.tflite", "--set", "output0.scale=0.02")
    status, text, _ = run_cli(*arguments)
    assert status == 0
    assert "LiteRT gives identical outputs" in text
    assert "is now int8 (scale 0.0199999996, zero point 5)" in text
    assert run_cli(*arguments, "--lock-io", "--json").json["io_changes"] == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [("model.tflite", "source model"), ("out.bin", "must end in"), ("no/out.tflite", "folder")],
)
def test_a_bad_destination_is_named(model, name, cause, tmp_path):
    status, _, message = run_cli("export", model, "--out", tmp_path / name)
    assert status == 2
    assert cause in message


def test_export_says_what_the_file_loses(tmp_path):
    files, out = sample("lstm"), tmp_path / "out.tflite"
    data = ("--input", files.input, "--labels", files.labels)
    outcome = run_cli("export", files.model, *data, "--precision", "int8", "--out", out, "--json")
    session = gatescope.Session(files.model, input=files.input)
    (truth,) = shown_outputs(session.experiment, session.experiment.reference())
    (found,) = real_outputs(session.experiment, out)
    loss, labels = (
        outcome.json["loss"],
        gatescope.Session(out, input=files.input, labels=files.labels).data.labels,
    )
    assert loss["sqnr_db"] == pytest.approx(measure(truth.ravel(), found.ravel()).sqnr_db, abs=0.05)
    last = found.reshape(len(labels), -1, found.shape[-1])[:, -1]
    assert loss["accuracy"] == np.mean(last.argmax(-1) == labels)
    assert (
        "accuracy"
        in run_cli("export", files.model, *data, "--precision", "int8", "--out", out).stdout
    )


def outputs_before_and_after(folder, out, *options):
    case = read_case(folder)
    status, _, message = run_cli("export", folder / case["model"], "--out", out, *options)
    assert status == 0, message
    model = gatescope.load(out)
    experiment = Experiment(model, fit(dict(np.load(folder / "input.npz")), model))
    expected = np.load(folder / "expected.npz")["model_output0"]
    if (quantization := model.graph.outputs[0].quantization) is not None:
        expected = quantization.dequantize(expected)
    return expected, real_outputs(experiment)[0].reshape(expected.shape)


def is_fused_tflite(folder):
    return (read_case(folder)["format"], read_case(folder)["form"]) == ("tflite", "fused")


@pytest.mark.parametrize("folder", shared_paths("models/*/", is_fused_tflite))
def test_an_unedited_export_gives_identical_outputs(folder, tmp_path):
    np.testing.assert_array_equal(*outputs_before_and_after(folder, tmp_path / "out.tflite"))


@needs_shared
@pytest.mark.parametrize(("precision", "tolerance"), [("shipped", 1e-5), ("int8", 0.03)])
@pytest.mark.parametrize("name", ["temperature_lstm_flex", "made_keras3_lstm_tflite"])
def test_keras_3_loops_become_fused_operators(name, precision, tolerance, tmp_path):
    folder, out = SHARED / "models" / name, tmp_path / "out.tflite"
    options = ("--precision", precision, "--input", folder / "input.npz")
    expected, found = outputs_before_and_after(folder, out, *options)
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())
    file = gatescope.load(out).graph.file
    assert len(file.subgraphs) == 1
    assert not {"CUSTOM", "WHILE"} & {operator.name for operator in file.main.operators}
