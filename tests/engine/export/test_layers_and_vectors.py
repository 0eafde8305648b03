"""Single layers and golden vectors."""

import csv
import shutil
import subprocess

import numpy as np
import pytest

import gatescope
from gatescope import DataError, UnsupportedError, build_layer
from gatescope.edits.settings import Settings
from gatescope.errors import WriteError
from gatescope.export import ExportOptions, export
from gatescope.formats.onnx.writer import layer_model
from tests.support.tflite_graphs import (
    Builder,
    classifier,
    experiment_on,
    int8_stack,
    real_outputs,
    saved,
    sequences,
)

PROGRAM = """
#include <stdio.h>
#include "vectors.h"

int main(void) {
    long sum = 0;
    for (unsigned k = 0; k < sizeof gatescope_layer1_cell / sizeof(int16_t); k++)
        sum += gatescope_layer1_cell[k];
    printf("%ld %d %d %.9g", sum, GATESCOPE_LAYER1_CELL_DIM1,
           GATESCOPE_LAYER0_HIDDEN_MULTIPLIER, GATESCOPE_LAYER0_INPUT_SCALE);
    return 0;
}
"""


@pytest.fixture
def stack(tmp_path):
    return experiment_on(saved(classifier(*int8_stack()), tmp_path))


def from_onnx(layer, folder):
    (folder / "layer.onnx").write_bytes(layer_model(layer))
    return experiment_on(folder / "layer.onnx")


@pytest.mark.parametrize("precision", ["float32", "float16", "hybrid", "int8"])
def test_a_layer_of_another_format_becomes_a_tflite_with_its_toggles(precision, tmp_path):
    experiment = from_onnx(build_layer(bidirectional=True), tmp_path)
    edits = {"layer0.cifg": True, "layer0.layer_norm": True}
    report = export(experiment, Settings(precision=precision, edits=edits), tmp_path / "out.tflite")
    (layer,) = gatescope.load(report.path).layers
    assert (report.kind, layer.precision, layer.bidirectional) == ("layer", precision, True)
    assert layer.cells[1].cifg
    assert layer.cells[1].layer_norm
    assert report.checks[0].max_error < 1e-4


def test_one_layer_of_a_stack_can_be_chosen(stack, tmp_path):
    report = export(stack, Settings(), tmp_path / "out.tflite", ExportOptions(layer=1))
    (layer,) = gatescope.load(report.path).layers
    assert layer.cells[0].formats == stack.model.layers[1].cells[0].formats
    with pytest.raises(WriteError, match="no layer 2"):
        export(stack, Settings(), tmp_path / "out.tflite", ExportOptions(layer=2))


def test_onnx_says_when_it_lacks_the_shown_runtimes_rounding(tmp_path):
    experiment = from_onnx(build_layer(), tmp_path)
    report = export(experiment, Settings("nnapi", "float16"), tmp_path / "out.onnx")
    assert report.checks[0].max_error < 1e-5
    assert "NNAPI arithmetic shown" in report.notes[-1]


def test_two_directions_are_described_as_one_operation(tmp_path):
    builder = Builder()
    file = builder.file(builder.layer(build_layer(bidirectional=True), builder.input()))
    report = export(experiment_on(saved(file, tmp_path)), Settings(), tmp_path / "out.json")
    assert gatescope.load(report.path).layers[0].bidirectional


def test_a_gru_is_written_as_onnx_only(tmp_path):
    experiment = from_onnx(build_layer("gru"), tmp_path)
    with pytest.raises(UnsupportedError, match="GRU"):
        export(experiment, Settings(), tmp_path / "out.tflite")
    assert export(experiment, Settings(), tmp_path / "out.onnx").checks[0].runtime == "onnxruntime"


def test_an_int8_layer_is_written_as_onnx_once_it_is_float(stack, tmp_path):
    with pytest.raises(UnsupportedError, match="float32"):
        export(stack, Settings(), tmp_path / "out.onnx")
    settings = Settings(precision="float32")
    report = export(stack, settings, tmp_path / "out.onnx")
    layers = gatescope.load(report.path).layers[0], stack.variant(settings).layers[0]
    outputs = [gatescope.prepare(layer).run(sequences())["output"] for layer in layers]
    np.testing.assert_allclose(*outputs, atol=1e-5)


def vectors_of(experiment, folder, **options):
    export(experiment, Settings(), folder / "vectors.npz", ExportOptions(**options))
    return dict(np.load(folder / "vectors.npz"))


def test_vectors_hold_the_runtimes_output_and_multipliers_that_give_their_stages(stack, tmp_path):
    vectors = vectors_of(stack, tmp_path, sequence=5)
    output = stack.model.graph.outputs[0].quantization
    np.testing.assert_array_equal(
        output.dequantize(vectors["model_output0"][0]), real_outputs(stack)[0][2]
    )

    # At the first step the state is zero, so a gate's sum is its rescaled input product alone.
    gate = {key.removeprefix("layer0_forget_gate_"): value for key, value in vectors.items()}
    x = vectors["layer0_input"][:, 0].astype(int) - vectors["layer0_input_zero_point"]
    product = x @ gate["input_weights"].T.astype(int) + gate["bias"]
    factor = gate["input_multiplier"] * 2.0 ** (gate["input_shift"] - gate["input_fraction_bits"])
    np.testing.assert_allclose(gate["sum"][:, 0], product * factor, atol=1)
    with pytest.raises(DataError, match="no sequence 8"):
        vectors_of(stack, tmp_path, sequence=8)


def test_the_table_holds_the_same_values(stack, tmp_path):
    vectors = vectors_of(stack, tmp_path, layer=1)
    export(stack, Settings(), tmp_path / "vectors.csv", ExportOptions(layer=1))
    with (tmp_path / "vectors.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(array.size for array in vectors.values())
    for row in rows:
        value = vectors[row["name"]][tuple(map(int, row["index"].split()))]
        assert value.dtype.type(row["value"]) == value


@pytest.mark.skipif(shutil.which("cc") is None, reason="there is no C compiler")
@pytest.mark.parametrize("precision", ["shipped", "float32"])
def test_the_header_compiles_and_holds_the_same_values(stack, precision, tmp_path):
    export(stack, Settings(precision=precision), tmp_path / "vectors.h")
    empty = '#include "vectors.h"\nint main(void) { return 0; }\n'
    (tmp_path / "main.c").write_text(PROGRAM if precision == "shipped" else empty)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    if precision == "shipped":
        printed = subprocess.check_output([tmp_path / "main"], text=True).split()
        vectors = vectors_of(stack, tmp_path)
        cell, multiplier = vectors["layer1_cell"], vectors["layer0_hidden_multiplier"]
        assert list(map(int, printed[:3])) == [cell.sum(), cell.shape[1], multiplier]
        assert np.float32(printed[3]) == vectors["layer0_input_scale"]
