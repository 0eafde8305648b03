"""Tuned files, scored in real LiteRT on data that tuning never saw."""

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import gatescope
from gatescope.api.samples import sample
from gatescope.layers.metrics import measure
from tests.support.cli import run_cli
from tests.support.conversions import stacked
from tests.support.onnx_models import noise
from tests.support.shared import read_case, shared_paths
from tests.support.written import run_written


def litert_logits(path, sequences):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    logits = []
    for codes in np.clip(np.round(sequences / scale) + zero_point, -128, 127).astype(np.int8):
        interpreter.reset_all_variables()
        interpreter.set_tensor(source["index"], codes[None])
        interpreter.invoke()
        logits.append(interpreter.get_tensor(result["index"])[0])
    scale, zero_point = result["quantization"]
    return (np.array(logits, np.float32) - zero_point) * scale


def test_the_miscalibrated_sample_is_repaired(tmp_path):
    files, tuned = sample("miscalibrated"), tmp_path / "tuned.tflite"
    x, labels = np.load(files.input), np.load(files.labels)
    np.save(tmp_path / "first.npy", x[:90])
    outcome = run_cli("tune", files.model, "--input", tmp_path / "first.npy", "--out", tuned)
    assert outcome.status == 0, outcome.stderr
    assert "layer0 input range" in outcome.stdout
    assert "Firmware" in outcome.stdout
    assert "quantize, with 16 bits, reaches" in outcome.stdout
    assert np.mean(litert_logits(files.model, x[90:]).argmax(1) == labels[90:]) < 0.7
    assert np.mean(litert_logits(tuned, x[90:]).argmax(1) == labels[90:]) > 0.95


def test_a_gru_is_tuned_and_written_as_portable(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 12)
    files, tuned, x = sample("gru"), tmp_path / "tuned.tflite", np.load(sample("gru").input)[:12]
    np.save(tmp_path / "few.npy", x)
    options = "--input", tmp_path / "few.npy", "--out", tuned, "--json"
    result = run_cli("tune", files.model, *options).json
    assert "tuned as portable" in result["verdict"]
    assert [layer.precision for layer in gatescope.load(tuned).layers] == ["portable"]
    truth = gatescope.Session(files.model, input=x).run()["model_output0"]
    found = measure(truth, run_written(tuned, [x])[0].real.reshape(truth.shape)).sqnr_db
    assert result["export"]["loss"]["sqnr_db"] == pytest.approx(found, abs=0.05)
    assert found > 40
    assert "int16" in result["export"]["io_changes"][0]
    assert run_cli("tune", files.model, *options, "--lock-io").json["export"]["io_changes"] == []


def test_a_simulation_gets_its_edits_but_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 12)
    files, tuned = sample("gru"), tmp_path / "tuned.tflite"
    np.save(tmp_path / "few.npy", np.load(files.input)[:9, :20])
    options = "--input", tmp_path / "few.npy", "--precision", "simulated", "--out", tuned
    outcome = run_cli("tune", files.model, *options)
    assert (outcome.status, tuned.exists()) == (2, False)
    assert outcome.stderr.startswith("Searching for edits, but writing no file")
    assert "To use the result: --precision simulated" in outcome.stdout


def test_a_file_of_one_layer_gets_its_own_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 20)
    model, x, tuned = tmp_path / "two.onnx", noise(12, 6, 3), tmp_path / "tuned.tflite"
    model.write_bytes(stacked())
    np.save(tmp_path / "x.npy", x)
    outcome = run_cli("tune", model, "--input", tmp_path / "x.npy", "--out", tuned, "--json")
    assert outcome.stderr.startswith("The file will hold layer0 alone")
    assert all(repair["title"].startswith("layer0") for repair in outcome.json["repairs"])
    truth = gatescope.Session(model, input=x).run()["layer0_output"].reshape(12, 6, -1)
    found = measure(truth, litert_logits(tuned, x)).sqnr_db
    assert outcome.json["export"]["loss"]["layer_sqnr_db"] == pytest.approx(found, abs=0.05)


def test_the_source_is_never_overwritten(tmp_path):
    files, model = sample("miscalibrated"), tmp_path / "model.tflite"
    model.write_bytes(files.model.read_bytes())
    assert run_cli("tune", model, "--input", files.input, "--out", model).status == 2
    assert model.read_bytes() == files.model.read_bytes()


@pytest.mark.parametrize("folder", shared_paths("tuning/*/", lambda path: path.name != "data"))
def test_damaged_models_are_repaired_and_healthy_ones_unharmed(folder, tmp_path):
    case, tuned = read_case(folder), tmp_path / "tuned.tflite"
    data = folder.parent / "data" / case["task"]
    files = ["--input", f"{data}_calibration.npy", "--reference", folder / "source.onnx"]
    report = run_cli("tune", folder / "int8.tflite", *files, "--out", tuned, "--json").json
    assert report["held_out_sequences"] > 50

    x, labels = np.load(f"{data}_test.npy").astype(np.float32), np.load(f"{data}_test_labels.npy")
    source = onnxruntime.InferenceSession(folder / "source.onnx")
    (truth,) = source.run(None, {source.get_inputs()[0].name: x})
    logits = litert_logits(tuned, x)
    least = max(case["searched_sqnr_db"], case["int8_sqnr_db"]) - 0.5
    assert measure(truth, logits).sqnr_db >= least
    assert 100 * np.mean(logits.argmax(1) == labels) >= case["float_accuracy"] - 1
