"""Exported models, run in the real runtimes."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope import UnsupportedError, build_layer
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError, WriteError
from gatescope.export import ExportOptions, export, whole_model
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.write_layer import layer_file
from gatescope.layers import Quantization
from tests.support.litert import as_operator, needs_tflm
from tests.support.tflite_graphs import (
    Builder,
    classifier,
    experiment_on,
    int8_stack,
    quantized,
    real_outputs,
    saved,
    sequences,
    shown_outputs,
)

SCALES = {
    "layer0.input_scale": 0.03,
    "layer0.input_zero_point": -7,
    "layer0.output_scale": 0.005,
    "layer1.output_scale": 0.003,
    "layer1.output_zero_point": 11,
    "output0.scale": 0.01,
}


def exported(experiment, settings, atol=0.0, **options):
    """The report and the written file, which must give in LiteRT what the settings show."""
    path = experiment.model.path.with_name("out.tflite")
    report = export(experiment, settings, path, ExportOptions(**options))
    if not options.get("lock_io"):
        shown = shown_outputs(experiment, experiment.variant(settings))
        for ours, theirs in zip(shown, real_outputs(experiment, path), strict=True):
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=atol)
    return report, parse(path.read_bytes())


def operators(file):
    return [each.name.replace("UNIDIRECTIONAL_SEQUENCE_", "") for each in file.main.operators]


@pytest.fixture
def stack(tmp_path):
    return experiment_on(saved(classifier(*int8_stack()), tmp_path))


def test_edited_scales_reach_every_linked_tensor_without_new_operators(stack):
    report, file = exported(stack, Settings(edits=SCALES))
    assert operators(file) == operators(stack.model.graph.file)
    x, weights, bias = (file.main.operands[t] for t in file.main.operators[-1].inputs)
    assert x.format == Quantization(0.003, 11)
    np.testing.assert_allclose(
        bias.quantization.scale, 0.003 * weights.quantization.scale.ravel(), rtol=1e-6
    )
    original = stack.model.graph.file.main
    old_bias = original.operands[original.operators[-1].inputs[2]]
    np.testing.assert_allclose(bias.tensor.real, old_bias.tensor.real, atol=1e-4)
    assert [change.split()[0] for change in report.io_changes] == ["Input", "Output"]
    assert report.checks[0].max_error == 0


def test_locking_keeps_the_input_and_output_formats(stack):
    report, file = exported(stack, Settings(edits=SCALES), lock_io=True)
    ports = [file.main.operands[t].format for t in (*file.main.inputs, *file.main.outputs)]
    graph = stack.model.graph
    assert ports == [port.quantization for port in (*graph.inputs, *graph.outputs)]
    assert not report.io_changes
    assert gatescope.load(report.path).layers[1].cells[0].formats.output.zero_point == 11


def test_locking_keeps_an_output_that_is_the_layers_own(tmp_path):
    builder, layer = Builder(), quantized(build_layer())
    formats = layer.cells[0].formats
    file = builder.file(builder.layer(layer, builder.input(quantization=formats.input)))
    settings = Settings(edits={"layer0.output_scale": 0.002})
    report, written = exported(experiment_on(saved(file, tmp_path)), settings, lock_io=True)
    assert written.main.operands[written.main.outputs[0]].format == formats.output
    assert not report.io_changes


def test_operators_with_a_fixed_scale_are_given_a_conversion(tmp_path):
    builder, squashed = Builder(), Quantization(1 / 128)
    layer = quantized(build_layer(), input_scale=squashed.scale, input_zero_point=0)
    x = builder.unary("TANH", builder.input(quantization=Quantization(1 / 32)), squashed)
    y = builder.unary("TANH", builder.layer(layer, x), squashed)
    settings = Settings(edits={"layer0.input_scale": 0.01, "output0.scale": 0.004})
    _, file = exported(experiment_on(saved(builder.file(y), tmp_path)), settings)
    assert operators(file) == ["TANH", "QUANTIZE", "LSTM", "TANH", "QUANTIZE"]


def test_signatures_metadata_and_attached_files_are_kept(tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as labels:
        labels.writestr("labels.txt", "yes\nno\nmaybe\n")
    metadata = {"TFLITE_METADATA": b"opaque", "OfflineMemoryAllocation": bytes(12)}
    file = classifier(*int8_stack(), metadata=metadata, attachments=archive.getvalue())
    report, written = exported(experiment_on(saved(file, tmp_path)), Settings(edits=SCALES))
    assert written.metadata == {"TFLITE_METADATA": b"opaque"}
    assert zipfile.ZipFile(report.path).read("labels.txt") == b"yes\nno\nmaybe\n"
    (signature,) = written.signatures
    assert (signature.inputs, signature.outputs) == (
        {"in0": written.main.inputs[0]},
        {"out0": written.main.outputs[0]},
    )


def test_a_float_file_gets_int8_layers_between_conversions(tmp_path):
    file = classifier(build_layer(units=5), build_layer(inputs=5, units=3))
    report, written = exported(
        experiment_on(saved(file, tmp_path)), Settings(precision="int8"), 1e-6
    )
    assert operators(written)[:4] == ["QUANTIZE", "LSTM", "LSTM", "DEQUANTIZE"]
    assert not report.io_changes


def test_a_quantized_file_can_go_back_to_float(stack):
    report, file = exported(stack, Settings(precision="float32"), 1e-5)
    assert {each.type for each in file.main.operands} == {"FLOAT32", "INT32"}
    assert operators(file) == operators(stack.model.graph.file)
    assert len(report.io_changes) == 2


@pytest.mark.parametrize("precision", ["float32", "hybrid", "int8"])
@pytest.mark.parametrize(
    "operator", ["UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"]
)
def test_toggles_are_written_for_both_directions(operator, precision, tmp_path):
    layer = as_operator(build_layer(units=6, bidirectional=True), operator, time_major=True)
    experiment = experiment_on(saved(layer_file(layer, 2, 6), tmp_path), sequences(6, 2))
    edits = {"layer0.cifg": True, "layer0.projection": True, "layer0.projection_rank": 4}
    report, _ = exported(experiment, Settings(precision=precision, edits=edits), 1e-5)
    (written,) = gatescope.load(report.path).layers
    assert [(cell.cifg, cell.outputs) for cell in written.cells] == [(True, 4)] * 2


@needs_tflm
def test_int16x8_is_checked_in_tflite_micro(tmp_path):
    experiment = experiment_on(saved(classifier(build_layer()), tmp_path))
    report = export(experiment, Settings(precision="int16x8"), tmp_path / "out.tflite")
    assert [check.runtime for check in report.checks] == ["tflm"]
    assert gatescope.load(report.path).layers[0].precision == "int16x8"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (Settings(edits={"layer0.cell_exponent": -8}), "no tanh for this cell scale"),
        (
            Settings(
                edits={
                    "layer0.peephole": True,
                    "layer0.projection": True,
                    "layer0.projection_rank": 3,
                }
            ),
            "wrong units",
        ),
        (Settings("tflm", edits={"layer0.cifg": True}), "TFLite Micro has no LSTM with CIFG"),
        (Settings(edits={"layer0.force_forget_gate": 1.0}), "forced gates"),
        (Settings(precision="simulated"), "simulated"),
    ],
)
def test_what_the_target_cannot_compute_is_refused(stack, settings, reason, tmp_path):
    with pytest.raises(UnsupportedError, match=reason):
        export(stack, settings, tmp_path / "out.tflite")
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]


def test_a_file_that_computes_something_else_is_not_saved(stack, tmp_path, monkeypatch):
    def wrongly_written(layer, write=whole_model.as_written):
        return replace(write(layer), cells=(replace(layer.cells[0], cell_clip=0.1),))

    monkeypatch.setattr(whole_model, "as_written", wrongly_written)
    with pytest.raises(WriteError, match="other codes for layer0"):
        export(stack, Settings(edits=SCALES), tmp_path / "out.tflite")
    assert not (tmp_path / "out.tflite").exists()


def test_cancelling_at_any_point_leaves_the_old_file(stack, tmp_path):
    path, shares = tmp_path / "out.tflite", []
    export(stack, Settings(), path, progress=lambda share, _: shares.append(share))
    assert shares == sorted(shares)
    path.write_text("old")
    for stop in set(shares):

        def cancel(share, activity, stop=stop):
            if share == stop:
                raise CancelledError

        with pytest.raises(CancelledError):
            export(stack, Settings(), path, progress=cancel)
        assert path.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_source_is_overwritten_only_when_asked(stack):
    source, settings = stack.model.path, Settings(edits=SCALES)
    before = source.read_bytes()
    with pytest.raises(WriteError, match="source model"):
        export(stack, settings, source)
    assert source.read_bytes() == before
    export(stack, settings, source, ExportOptions(overwrite_source=True))
    assert gatescope.load(source).graph.inputs[0].quantization == Quantization(0.03, -7)


def test_a_defect_of_the_source_is_named_and_passed_on(tmp_path):
    file = classifier(quantized(build_layer(), cell_exponent=-8))
    report, _ = exported(experiment_on(saved(file, tmp_path)), Settings())
    assert any("remains" in note and "no tanh" in note for note in report.notes)


@needs_tflm
def test_a_wide_cell_is_written_for_tflite_micro_with_a_warning(stack, tmp_path):
    settings = Settings("tflm", edits={"layer0.cell_exponent": -8})
    report = export(stack, settings, tmp_path / "out.tflite")
    assert [check.runtime for check in report.checks] == ["tflm"]
    assert any("TFLite Micro only" in note for note in report.notes)
