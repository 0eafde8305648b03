import importlib.metadata
from dataclasses import replace

import pytest

import gatescope
from gatescope.checking.native import check_layer
from gatescope.comparison import compare_native
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError, WriteError
from gatescope.export import whole_model
from gatescope.export.one_layer import unchecked_layer
from gatescope.export.onnx_layer import onnx_file
from gatescope.formats.tflite.pack import pack
from tests.support import onnx_models
from tests.support.dumps import layer_experiment, stack_experiment
from tests.support.layers import chain_experiment, noise
from tests.support.litert import needs_tflm
from tests.support.tflite_graphs import classifier, experiment_on, quantized, saved


@pytest.mark.parametrize("state", ["reset", "carry"])
def test_litert_agrees_exactly_and_is_named_with_its_version(tmp_path, state):
    result = compare_native(stack_experiment(tmp_path, state), Settings())
    assert result.theirs == f"LiteRT {importlib.metadata.version('ai-edge-litert')}"
    assert {"layer0_output", "layer1_output", "model_output0"} < {s.signal for s in result.signals}
    assert max(signal.max_error for signal in result.signals) == 0


@needs_tflm
def test_tflite_micro_runs_when_chosen(tmp_path):
    result = compare_native(stack_experiment(tmp_path), Settings(runtime="tflm"))
    assert result.theirs.startswith("TFLite Micro")
    assert [s.differing for s in result.signals if not s.is_model_output] == [0] * 4


def test_a_file_that_computes_something_else_is_reported(tmp_path):
    layers = [quantized(gatescope.build_layer(inputs=4, units=5, seed=seed)) for seed in (0, 1)]
    experiment = experiment_on(saved(classifier(layers[0]), tmp_path))
    experiment.model.path.write_bytes(pack(classifier(layers[1])))
    first = compare_native(experiment, Settings()).first
    assert (first.sequence, first.step, first.stage) == (0, 0, "output")


def test_a_what_if_runs_as_the_file_that_export_would_write(tmp_path):
    result = compare_native(stack_experiment(tmp_path), Settings(edits={"layer0.cifg": True}))
    assert result.agree
    assert any("export would write" in note for note in result.notes)


def test_runtimes_that_cannot_run_here_are_not_passed_off_as_checked(tmp_path):
    result = compare_native(stack_experiment(tmp_path), Settings(runtime="armnn"))
    assert any("cannot be run here" in note for note in result.notes)


def test_an_onnx_file_runs_in_onnx_runtime(tmp_path):
    path = onnx_models.saved(onnx_models.classifier(), tmp_path)
    result = compare_native(experiment_on(path, onnx_models.noise(5, 6, 3)), Settings())
    assert result.agree
    assert (result.theirs.rpartition(" ")[0], result.sequences) == ("ONNX Runtime", 5)


@pytest.mark.parametrize(
    ("kind", "precision", "runtime"), [("lstm", "int8", "LiteRT"), ("gru", "shipped", "ONNX")]
)
def test_other_formats_are_checked_layer_by_layer(kind, precision, runtime):
    result = compare_native(layer_experiment(kind=kind), Settings(precision=precision))
    assert result.agree
    assert result.theirs.startswith(runtime)
    assert result.signals[0].values == 3 * 9 * 6


def test_simulated_quantization_runs_in_no_runtime():
    with pytest.raises(UnsupportedError, match="simulated"):
        compare_native(layer_experiment(kind="gru"), Settings(precision="int8"))


def test_a_what_if_whose_file_is_wrong_is_reported_not_refused(tmp_path, monkeypatch):
    def wrongly_written(layer, write=whole_model.as_written):
        return replace(write(layer), cells=(replace(layer.cells[0], cell_clip=0.1),))

    monkeypatch.setattr(whole_model, "as_written", wrongly_written)
    result = compare_native(stack_experiment(tmp_path), Settings(edits={"layer0.cifg": True}))
    assert (result.first.layer, result.first.stage) == (0, "output")


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_one_layers_check_refuses_a_file_of_other_weights(kind):
    files = []
    for seed in (0, 1):
        experiment = chain_experiment(noise(1, 5, 4), gatescope.build_layer(seed=seed))
        file, feed, _ = unchecked_layer(experiment, Settings(), 0)
        files.append(file if kind == "tflite" else onnx_file(experiment.model.layers[0]))
    assert check_layer(files[0], feed).max_error < 1e-5
    with pytest.raises(WriteError, match="differs from what Gatescope shows"):
        check_layer(replace(files[0], content=files[1].content), feed)
