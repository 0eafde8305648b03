import json
import shutil
import subprocess

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.parse import parse
from gatescope.graph.structure import Draft
from gatescope.host.litert_interpreters import fits_arena, installed
from gatescope.layers.metrics import measure
from tests.support import keras_files as keras
from tests.support.cli import run_cli
from tests.support.onnx_models import noise
from tests.support.shared import SHARED, read_case, shared_paths
from tests.support.written import RUNTIMES, fed_back, has_float, run_written

GRU, LSTM = sample("gru"), sample("lstm")


@pytest.fixture
def data(tmp_path):
    np.save(tmp_path / "x.npy", np.load(GRU.input)[::2, :, :])
    np.save(tmp_path / "y.npy", np.load(GRU.labels)[::2])
    return "--input", tmp_path / "x.npy", "--labels", tmp_path / "y.npy"


def test_the_report_describes_the_file(data, tmp_path):
    out = tmp_path / "gru.tflite"
    report = run_cli("quantize", GRU.model, *data, "--out", out, "--json").json
    source, (port,) = gatescope.load(GRU.model), report["inputs"]
    (layer,) = source.layers
    assert (report["bytes"], report["held_out"]) == (out.stat().st_size, True)
    assert (port["name"], port["dtype"]) == (source.graph.inputs[0].name, "int16")
    assert report["accuracy"] == report["reference_accuracy"]
    assert report["sqnr_db"] > 35
    assert 0 <= report["macs_per_step"] - 3 * layer.units * (layer.inputs + layer.units) < 20
    if installed("tflm"):
        content, arena = out.read_bytes(), report["arena_bytes"]
        assert (fits_arena(content, arena), fits_arena(content, arena - 16)) == (True, False)


def test_bytes_are_spent_until_the_target_is_reached(data, tmp_path):
    def quantized(target, *options):
        out = tmp_path / f"{target}.tflite"
        arguments = LSTM.model, *data, "--out", out, "--min-sqnr", target, "--json", *options
        outcome = run_cli("quantize", *arguments)
        assert out.exists()
        return outcome.status, json.loads(outcome.stdout)

    status, best = quantized(200, "--precision", "int8")
    sizes, figures = zip(*((p["bytes"], p["sqnr_db"]) for p in best["points"]), strict=True)
    assert (status, best["passed"]) == (1, False)
    assert list(figures) == sorted(figures)
    assert figures[-1] > figures[0] + 15
    status, enough = quantized(figures[-2] - 0.01, "--precision", "int8")
    assert (status, enough["bytes"]) == (0, sizes[-2])


@pytest.mark.parametrize("io", ["int8", "float32"])
def test_the_ports_can_have_another_type(io, tmp_path):
    x = np.load(GRU.input)[:20]
    session = gatescope.Session(GRU.model, x)
    (y,) = run_written(session.quantize(tmp_path / "m.tflite", io=io).path, [x])
    assert y.data.dtype == io
    assert measure(session.run()["model_output0"], y.real.reshape(20, -1)).sqnr_db > 25


def test_toggles_and_one_layer_s_precision_reach_the_file(tmp_path):
    x, edits = np.load(LSTM.input)[:20], {"layer0.cifg": True, "layer0.projection": True}
    session = gatescope.Session(LSTM.model, x, precision="portable", edits=edits)
    (y,) = run_written(session.quantize(tmp_path / "m.tflite").path, [x])
    np.testing.assert_array_equal(y.data.ravel(), session.run()["model_output0"].ravel())
    narrow = gatescope.Session(LSTM.model, x, edits={"layer0.precision": "int8"})
    operators = narrow.quantize(tmp_path / "m.tflite").to_dict()["operators"]
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in operators


def test_a_quantized_source_gains_from_its_reference(tmp_path):
    files = sample("miscalibrated")
    x = np.load(files.input)[:60]
    truth = gatescope.Session(files.reference, x, edits={"layer0.cell_clip": 0}).run()[
        "model_output0"
    ]

    def sqnr_db(reference):
        result = gatescope.Session(files.model, x, reference=reference).quantize(
            tmp_path / "m.tflite"
        )
        return measure(truth, run_written(result.path, [x])[0].real.reshape(truth.shape)).sqnr_db

    assert sqnr_db(files.reference) > sqnr_db(None) + 3 > 28


def test_the_converter_s_cell_clip_is_left_out_unless_it_is_asked_for(tmp_path):
    files, out = sample("clipped"), tmp_path / "m.tflite"
    x = np.load(files.input)[:24]
    result = gatescope.Session(files.model, x).quantize(out)
    kept = gatescope.Session(files.model, x, edits={"layer0.cell_clip": 10}).quantize(out)
    assert result.sqnr_db > kept.sqnr_db + 10
    assert any("cell_clip is 0" in note for note in result.to_dict()["notes"])


def test_a_masked_keras_model_is_written(tmp_path):
    layers = (
        keras.input_layer(7, 3),
        keras.layer("Masking", mask_value=0.0),
        keras.recurrent("GRU", reset_after=True),
        keras.layer("Dense", noise(4, 2), noise(2), activation="linear"),
    )
    x = noise(24, 7, 3) * (noise(24, 7, 1, seed=2) > -0.5)
    session = gatescope.Session(keras.save_keras(tmp_path, keras.container(*layers)), x)
    path = session.quantize(tmp_path / "m.tflite").path
    for runtime in RUNTIMES:
        (y,) = run_written(path, [x], runtime)
        assert measure(session.run()["model_output0"], y.real[:, 0]).sqnr_db > 35


def test_one_sequence_is_enough_and_the_report_says_so(tmp_path):
    result = gatescope.Session(GRU.model, np.load(GRU.input)[:1]).quantize(tmp_path / "m.tflite")
    assert not result.to_dict()["held_out"]
    assert "calibration data" in repr(result)


@pytest.mark.parametrize(("value", "says"), [(0.5, "constant"), (np.nan, "NaN|finite")])
def test_useless_data_leaves_no_file(value, says, tmp_path):
    np.save(tmp_path / "x.npy", np.full_like(np.load(GRU.input)[:4], value))
    out = tmp_path / "m.cc"
    outcome = run_cli("quantize", GRU.model, "--input", tmp_path / "x.npy", "--out", out)
    assert outcome.status == 2
    assert any(word in outcome.stderr for word in says.split("|"))
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_a_tflite_operator_can_be_left_in_float(tmp_path):
    file = parse(LSTM.model.read_bytes())
    draft = Draft(file.main.operands, file.main.operators)
    y = draft.apply("SIN", file.main.outputs, draft.like(file.main.outputs[0], "sine"))
    content = pack(type(file)((draft.finish(file.main.inputs, [y]),)))
    session = gatescope.Session(content, np.load(LSTM.input)[:20])
    with pytest.raises(gatescope.UnsupportedError, match=r"operator SIN.*--keep-float"):
        session.quantize(tmp_path / "m.tflite")
    result = session.quantize(tmp_path / "m.tflite", keep_float=True)
    assert "SIN" in result.to_dict()["operators"]
    assert result.sqnr_db > 25


_PROGRAM = """
#include <stdio.h>
#include "2 gru.h"
struct Resolver { int count; %s } resolver;
int main() {
    MODEL_2_GRU_ADD_OPERATORS(resolver);
    fwrite(model_2_gru_model, 1, model_2_gru_model_size, stdout);
    fwrite(model_2_gru_golden_input0, 1, sizeof model_2_gru_golden_input0, stdout);
    fwrite(model_2_gru_golden_output0, 1, sizeof model_2_gru_golden_output0, stdout);
    return resolver.count != MODEL_2_GRU_OPERATORS || !(MODEL_2_GRU_INPUT0_SCALE > 0);
}
"""
#: As tflite::MicroMutableOpResolver names them.
_ADDERS = ("Add", "Conv2D", "Logistic", "Mul", "Quantize", "Reshape", "Split", "Sub", "Tanh")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_c_array_compiles_and_its_golden_values_are_the_model_s(tmp_path):
    session = gatescope.Session(GRU.model, np.load(GRU.input)[:8])
    result = session.quantize(tmp_path / "2 gru.cc", streaming=True)
    methods = " ".join(f"void Add{name}() {{ count++; }}" for name in _ADDERS)
    (tmp_path / "main.cc").write_text(_PROGRAM % methods)
    command = ["g++", "-Wall", "-Werror", "main.cc", "2 gru.cc", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    report, path = result.to_dict(), tmp_path / "array.tflite"
    path.write_bytes(printed[: report["bytes"]])
    codes, steps = np.frombuffer(printed[report["bytes"] :], np.int16), np.load(GRU.input).shape[1:]
    x, golden = np.split(codes, [np.prod(steps)])
    real = x.reshape(steps) * np.float32(report["inputs"][0]["scale"])
    y = run_written(path, [real], RUNTIMES[-1], fed_back(result))[0]
    np.testing.assert_array_equal(y.data.ravel(), golden)


@pytest.mark.parametrize("case", shared_paths("quantize/*/case.json"))
def test_a_trained_model_comes_near_what_is_reachable(case, tmp_path):
    facts, data = read_case(case.parent), SHARED / "tuning" / "data"
    session = gatescope.Session(
        case.parent / facts["source"], data / f"{facts['task']}_calibration.npy"
    )
    path, reachable = session.quantize(tmp_path / "m.tflite").path, facts["reachable"]
    x, labels = (np.load(data / f"{facts['task']}_test{part}.npy") for part in ("", "_labels"))
    expected = np.load(case.parent / "expected.npy")
    (y,) = run_written(path, [x])
    found = y.real.reshape(expected.shape)
    if case.parent.name == "torch_lstm":  # a few of its sequences carry nearly all of the error
        assert (
            np.median([measure(*pair).sqnr_db for pair in zip(expected, found, strict=True)]) >= 50
        )
    else:
        assert measure(expected, found).sqnr_db >= reachable["sqnr_db"] - 3
    assert np.mean(found.argmax(1) == labels) >= facts["float_accuracy"] - 0.005
    assert path.stat().st_size <= 1.5 * reachable["bytes"]
    assert not has_float(path)
    np.testing.assert_array_equal(run_written(path, [x[:20]], RUNTIMES[-1])[0].data, y.data[:20])


def test_a_guessed_order_of_classes_is_told_and_the_right_one_is_found(tmp_path):
    names = np.array(["stand", "run", "walk", "badminton"])
    x, labels = np.load(GRU.input), names[np.load(GRU.labels)]
    result = gatescope.Session(GRU.model, x, labels).quantize(tmp_path / "m.cc")
    notes = " ".join(result.to_dict()["notes"])
    assert "alphabetical order" in notes
    assert "stand, run, walk, badminton" in notes
    assert "stand, run, walk, badminton" in result._repr_html_()
    result = gatescope.Session(GRU.model, x, labels, classes=names).quantize(tmp_path / "m.cc")
    assert "another order" not in result._repr_html_()
    assert "#define M_CLASSES 4\n" in (tmp_path / "m.h").read_text()
    assert 'm_class_names[4] = {\n    "stand",\n    "run",' in (tmp_path / "m.cc").read_text()
