"""Writing a fused operator, reading it back, and what the reader refuses."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope import ModelError, build_layer
from gatescope.edits.settings import Settings
from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.write_layer import layer_file
from gatescope.layers import Tensor
from tests.support.integer_layers import uint8_layer
from tests.support.litert import as_operator
from tests.support.tflite_graphs import (
    BATCH,
    STEPS,
    experiment_on,
    quantized,
    real_outputs,
    saved,
    sequences,
    shown_outputs,
)

OPTIONS = {"cifg": True, "peephole": True, "projection": 3, "layer_norm": True}
BI_LSTM, BI_RNN = "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN"


def with_aux_weights(layer):
    extra = Tensor(sequences(1, layer.units, layer.inputs)[0] / 3)
    cells = tuple(
        replace(cell, gates={n: replace(g, aux_weights=extra) for n, g in cell.gates.items()})
        for cell in layer.cells
    )
    return replace(layer, cells=cells)


def with_last_cell(layer, **changes):
    return replace(layer, cells=(*layer.cells[:-1], replace(layer.cells[-1], **changes)))


def lstm(**options):
    return build_layer(units=5, **options)


def rnn(**options):
    return build_layer("rnn", units=5, **options)


FORMS = {
    "options": lambda: lstm(**OPTIONS),
    "time-major": lambda: as_operator(lstm(), time_major=True),
    "one-step": lambda: as_operator(lstm(**OPTIONS), "LSTM"),
    "basic-float": lambda: as_operator(lstm(), "LSTM", operands=5),
    "basic-uint8": lambda: uint8_layer(0),
    "backward": lambda: with_last_cell(lstm(), reverse=True),
    "two-operators": lambda: lstm(bidirectional=True),
    "two-operators-int8": lambda: quantized(
        lstm(bidirectional=True), output_scale=2**-7, output_zero_point=0
    ),
    "bidirectional": lambda: as_operator(lstm(bidirectional=True), BI_LSTM, time_major=True),
    "unmerged": lambda: as_operator(lstm(bidirectional=True), BI_LSTM, merged_outputs=False),
    "aux-weights": lambda: as_operator(
        with_aux_weights(lstm(bidirectional=True)), BI_LSTM, time_major=True
    ),
    "aux-as-input": lambda: as_operator(
        with_last_cell(rnn(bidirectional=True), reads_aux=True), BI_RNN, time_major=True
    ),
    "rnn": rnn,
    "rnn-one-step": lambda: as_operator(rnn(), "RNN"),
    "float16": lambda: quantized(lstm(), "float16"),
    "hybrid": lambda: quantized(lstm(**OPTIONS), "hybrid"),
    "int8": lambda: quantized(lstm(**OPTIONS)),
}


@pytest.mark.parametrize("state", ["reset", "carry"])
@pytest.mark.parametrize("form", FORMS)
def test_a_written_layer_reads_back_and_runs_as_in_litert(form, state, tmp_path):
    layer = FORMS[form]()
    path = saved(layer_file(layer, BATCH, STEPS), tmp_path)
    model = gatescope.load(path)
    (read,) = model.layers
    assert (read.title, read.precision) == (layer.title, layer.precision)
    for cell, written in zip(read.cells, layer.cells, strict=True):
        assert (cell.reverse, cell.reads_aux) == (written.reverse, written.reads_aux)
        for found, given in zip(cell.tensors(), written.tensors(), strict=True):
            np.testing.assert_array_equal(found[2].data, given[2].data)

    rng = np.random.default_rng(0)
    inputs = {port.name: rng.normal(size=(3, *port.shape)) for port in model.graph.inputs}
    experiment = experiment_on(path, inputs, state)
    shown = shown_outputs(experiment, experiment.variant(Settings()))
    for ours, theirs in zip(shown, real_outputs(experiment), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=0 if "int8" in form else 1e-5)


def test_int16x8_belongs_to_tflite_micro(tmp_path):
    path = saved(layer_file(quantized(lstm(), "int16x8"), 1, 3), tmp_path)
    (layer,) = gatescope.load(path).layers
    assert (layer.precision, layer.origin.runtime) == ("int16x8", "tflm")


def edited(layer, operands=None, **changes):
    """The layer's file with fields of its operator replaced, and of operands by position."""
    file = layer_file(layer, BATCH, STEPS)
    operator, tensors = file.main.operators[-1], list(file.main.operands)
    inputs = list(operator.inputs)
    for position, fields in (operands or {}).items():
        if fields is None:
            inputs[position] = -1
        else:
            tensors[inputs[position]] = replace(tensors[inputs[position]], **fields)
    operator = replace(operator, **{"inputs": tuple(inputs)} | changes)
    return file.with_main(replace(file.main, operands=tuple(tensors), operators=(operator,)))


def holding(array):
    return {"data": array, "shape": array.shape, "type": array.dtype.name.upper()}


def test_diagonal_recurrent_weights_run_as_in_litert(tmp_path):
    diagonals = {5 + k: holding(sequences(1, 1, 5, k).ravel()) for k in range(4)}
    file = edited(lstm(), diagonals)
    file.main.operators[0].options.diagonalRecurrentTensors = True
    experiment = experiment_on(saved(file, tmp_path))
    shown = shown_outputs(experiment, experiment.variant(Settings()))
    np.testing.assert_allclose(shown, real_outputs(experiment), atol=1e-5)


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ({5: None}, "input gate recurrent weights tensor is missing, though 'layer0/input_gate"),
        ({10: None}, "forget gate peephole tensor is missing"),
        ({7: holding(np.zeros((5, 4), "f4"))}, r"'layer0/candidate/recurrent_weights'.*\[5, 5\]"),
        ({3: holding(np.zeros((5, 4), "i1"))}, "'layer0/candidate/input_weights'.* is int8"),
        ({2: {"data": None}}, "'layer0/forget_gate/input_weights'.* is not a plain constant"),
        ({0: {"shape": (2, 6, 9)}}, r"'input' \(input\) has shape \[2, 6, 9\]"),
        ({19: {"shape": (1, 5)}}, r"'layer0/cell' \(cell state\) has shape \[1, 5\]"),
        ({18: {"variable": False}}, "'layer0/state'.* is not marked as a variable"),
        ({0: {"shape": (1 << 20, 1 << 20, 4)}}, "the limit is"),
    ],
)
def test_malformed_operands_are_named(operands, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        gatescope.load(saved(edited(lstm(peephole=True), operands), tmp_path))


def test_the_8x8_8_kernel_is_refused_by_name(tmp_path):
    file = edited(as_operator(quantized(lstm()), "LSTM"), intermediates=(1,) * 12)
    with pytest.raises(ModelError, match="8x8->8"):
        gatescope.load(saved(file, tmp_path))


def test_the_options_of_another_operator_are_refused(tmp_path):
    file = edited(lstm(), options=options("SequenceRNNOptions"))
    with pytest.raises(ModelError, match="lacks its UnidirectionalSequenceLSTMOptions"):
        gatescope.load(saved(file, tmp_path))


@pytest.mark.parametrize(("precision", "version"), [("int8", 1), ("int16x8", 5)])
def test_the_operators_version_follows_its_precision(precision, version):
    written = parse(pack(layer_file(as_operator(quantized(lstm(), precision)), 1, 1)))
    assert [operator.version for operator in written.main.operators] == [version]


def test_constants_are_aligned_for_microcontrollers():
    content = pack(layer_file(lstm(**OPTIONS), 1, 1))
    start = np.frombuffer(content, np.uint8).ctypes.data
    constants = [each.data for each in parse(content).main.operands if each.data is not None]
    assert {(data.ctypes.data - start) % 16 for data in constants} == {0}
