"""Ranges that belong to the operators around a layer, repaired and run in real LiteRT."""

import pytest

from gatescope import Session, build_layer
from gatescope.api.samples import sample
from gatescope.edits.settings import Settings
from gatescope.export import ExportOptions, export
from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.parse import parse
from gatescope.layers import Quantization
from gatescope.layers.metrics import measure
from gatescope.tuning import tune
from gatescope.tuning.knobs import find_knobs
from tests.support.tflite_graphs import (
    PROBABILITY,
    Builder,
    experiment_on,
    quantized,
    real_outputs,
    saved,
    sequences,
    shown_outputs,
)

COARSE, FINE = Quantization(1.0, -100), Quantization(1 / 128, 5)


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 50)


def with_uint8_edges(builder):
    layer = quantized(build_layer(), input_scale=COARSE.scale, input_zero_point=COARSE.zero_point)
    x = builder.unary("QUANTIZE", builder.input(quantization=COARSE.with_sign(False)), COARSE)
    y = builder.dense(builder.layer(layer, x), 3, COARSE)
    return builder.unary("QUANTIZE", y, COARSE.with_sign(False))


def with_float_output(builder, softmax=False):
    layer = quantized(build_layer())
    x = builder.input(quantization=layer.cells[0].formats.input)
    y = builder.dense(builder.layer(layer, x), 3, COARSE)
    if softmax:
        return builder.unary("SOFTMAX", y, PROBABILITY, options("SoftmaxOptions", beta=1))
    return builder.unary("DEQUANTIZE", y)


def with_softmax(builder):
    return with_float_output(builder, softmax=True)


def with_front_end(builder):
    layer = quantized(build_layer())
    x = builder.dense(builder.input(quantization=COARSE), 4, layer.cells[0].formats.input)
    return builder.dense(builder.layer(layer, x), 3, FINE)


def damaged(model, folder):
    builder = Builder()
    return experiment_on(saved(builder.file(model(builder)), folder), sequences(24))


@pytest.mark.parametrize(
    ("model", "title"),
    [
        (with_uint8_edges, "layer0 input"),
        (with_float_output, "tensor"),
        (with_softmax, "tensor"),
        (with_front_end, "input0"),
    ],
)
def test_a_coarse_range_is_repaired_without_new_operators(model, title, tmp_path):
    experiment = damaged(model, tmp_path)
    tuning = tune(experiment, Settings())
    report = export(experiment, tuning.settings, tmp_path / "tuned.tflite")
    unseen = experiment_on(experiment.model.path, sequences(seed=5))
    (truth,) = shown_outputs(unseen, unseen.reference())
    assert measure(truth, real_outputs(unseen)[0]).sqnr_db < 20
    assert measure(truth, real_outputs(unseen, report.path)[0]).sqnr_db > 26
    assert any(r.title.startswith(title) and r.worth_db > 6 for r in tuning.repairs)
    written = parse(report.path.read_bytes())
    assert len(written.main.operators) == len(experiment.model.graph.file.main.operators)


@pytest.mark.parametrize(
    ("model", "key"), [(with_uint8_edges, "layer0.input_scale"), (with_front_end, "input0.scale")]
)
def test_locking_undoes_an_edit_that_reaches_the_input(model, key, tmp_path):
    experiment, settings = damaged(model, tmp_path), Settings(edits={key: 0.1})
    assert export(experiment, settings, tmp_path / "free.tflite").io_changes
    locked = export(experiment, settings, tmp_path / "locked.tflite", ExportOptions(lock_io=True))
    assert not locked.io_changes


def test_a_portable_model_s_ports_have_no_knobs_since_no_edit_reaches_them():
    experiment = Session(sample("lstm_int8").model).experiment
    start = experiment.variant(Settings(precision="portable"))
    titles = [knob.title for knob in find_knobs(experiment, experiment.reference(), start)]
    assert titles
    assert all(title.startswith("layer0") for title in titles)
