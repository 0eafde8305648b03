"""Edits of biases and matrices, in every arithmetic and in the files that are written."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope import Session
from gatescope.api.samples import sample
from gatescope.edits.parameters import with_parameters
from gatescope.edits.toggles import uncoupled
from gatescope.errors import EditError
from gatescope.layers.build import build_layer
from gatescope.layers.metrics import measure
from gatescope.util.memo import Memo

X = np.load(sample("lstm").input)[:8]
EDITS = {
    "lstm": {
        "forget_gate_bias_shift": -1.5,
        "output_gate_bias": 0.5,
        "candidate_input_weights_factor": 0.5,
        "recurrent_weights_factor": 0.75,
    },
    "gru": {"update_gate_bias_shift": 2, "reset_gate_bias": -1, "input_weights_factor": 0.5},
    "rnn": {"output_bias_shift": 0.25, "recurrent_weights_factor": 0.5},
}


def session(key, edited=True, **more):
    edits = EDITS[key.partition("_")[0]] if edited else {}
    edits = {f"layer0.{name}": value for name, value in edits.items()}
    return Session(sample(key).model, X, edits=edits, **more)


def output(of):
    run = of.experiment.run(of.experiment.variant(of.settings))
    return run.traces[0].real("output")


def test_an_edited_lstm_computes_its_equations():
    gates = session("lstm", edited=False).model.layers[0].cells[0].gates
    h = c = np.zeros((len(X), 32))

    def total(name, x, w=1.0, bias=None):
        gate = gates[name]
        products = w * x @ gate.input_weights.real.T + 0.75 * h @ gate.recurrent_weights.real.T
        return products + (gate.bias.real if bias is None else bias)

    for x in X.swapaxes(0, 1):
        sums = (
            total("input_gate", x),
            total("forget_gate", x) - 1.5,
            total("output_gate", x, 1, 0.5),
        )
        i, f, o = 1 / (1 + np.exp(-np.array(sums)))
        c = f * c + i * np.tanh(total("candidate", x, 0.5))
        h = o * np.tanh(c)
    np.testing.assert_allclose(output(session("lstm"))[:, -1], h, atol=1e-4)


@pytest.mark.parametrize(
    ("key", "precision", "runtime"),
    [
        *(("lstm", precision, None) for precision in ("float16", "hybrid", "int16x8", "simulated")),
        *(("lstm_int8", None, runtime) for runtime in ("litert", "tflm", "cmsis-nn")),
        ("lstm_int8", "portable", None),
        ("gru", "int8", None),
        ("gru", "portable", None),
        ("rnn", "hybrid", None),
        ("rnn", "portable", None),
    ],
)
def test_every_arithmetic_follows_the_edited_float_model(key, precision, runtime):
    found = output(session(key, precision=precision, runtime=runtime))
    edited, unedited = (output(session(key, is_on, precision="float32")) for is_on in (True, False))
    assert measure(edited, found).sqnr_db > 20 > 12 > measure(unedited, found).sqnr_db


def test_a_quantized_matrix_keeps_its_codes_and_the_reference_its_own_weights():
    edited = session("lstm_int8", reference=sample("lstm_int8").reference)
    experiment = edited.experiment
    layers = (
        edited.model.layers[0],
        experiment.variant(edited.settings).layers[0],
        edited.reference.layers[0],
        experiment.reference(edited.settings).layers[0],
    )
    shipped, ours, source, exact = (x.cells[0].gates["candidate"].input_weights for x in layers)
    assert np.array_equal(ours.data, shipped.data)
    assert np.array_equal(ours.real, shipped.real / 2)
    assert np.array_equal(exact.real, source.real / 2)
    notes = experiment.variant(edited.settings).notes
    assert "layer0: Forget gate: bias −1.5, R × 0.75." in notes


@pytest.mark.parametrize("key", ["lstm", "lstm_int8"])
def test_an_exported_model_computes_what_was_shown(key, tmp_path):
    edited = session(key)
    edited.export(tmp_path / "edited.tflite")  # which checks it in LiteRT
    assert np.array_equal(output(Session(tmp_path / "edited.tflite", X)), output(edited))


def test_a_gru_is_written_with_its_edits(tmp_path):
    portable = session("gru", precision="portable")
    portable.quantize(tmp_path / "gru.tflite")
    assert np.array_equal(output(Session(tmp_path / "gru.tflite", X)), output(portable))
    session("gru").export(tmp_path / "gru.onnx", layer=0)
    bias = Session(tmp_path / "gru.onnx").model.layers[0].cells[0].gates["reset_gate"].bias
    assert (bias.real == -1).all()


def test_edits_that_change_nothing_leave_the_model_as_shipped():
    edits = {"layer0.forget_gate_bias_shift": 0, "layer0.input_weights_factor": "1"}
    same = Session(sample("lstm_int8").model, X, edits=edits)
    assert not same.experiment.variant(same.settings).what_if
    assert not same.experiment.reference(same.settings).what_if


def test_a_forget_gate_that_is_one_minus_the_input_gate_takes_its_bias():
    layer = build_layer("lstm", 2, 3, cifg=True)
    both = uncoupled(layer.cells[0])
    gates = {name: gate for name, gate in both.gates.items() if name != "forget_gate"}
    led_by_input = replace(layer, cells=(replace(both, gates=gates),))
    edited = with_parameters(led_by_input, {"forget_gate_bias_shift": 2}, Memo(1)).cells[0]
    assert edited.cifg
    expected = both.gates["forget_gate"].bias.real + 2
    assert np.array_equal(edited.gates["forget_gate"].bias.real, expected)


@pytest.mark.parametrize(
    ("key", "name", "words"),
    [
        ("gru", "forget_gate_bias_shift", "has no forget gate"),
        ("rnn", "force_update_gate", "has no update gate"),
        ("lstm", "recurrent_weights_factor", "must be from 0 to 100"),
    ],
)
def test_what_a_layer_lacks_is_refused_by_name(key, name, words):
    with pytest.raises(EditError, match=words):
        Session(sample(key).model, X, edits={f"layer0.{name}": -1})
