"""LSTMs of primitive operators, replaced by the fused operator."""

import numpy as np
import pytest

import gatescope
from gatescope import UnsupportedError
from gatescope.edits.settings import Settings
from gatescope.export import ExportOptions, adapter_ops, export
from gatescope.formats.tflite.file import options
from gatescope.graph.structure import Operand, Operator
from tests.support.tflite_graphs import (
    BATCH,
    FEATURES,
    STEPS,
    Builder,
    experiment_on,
    real_outputs,
    saved,
    sequences,
)

UNITS = 3


class Spelled(Builder):
    def __init__(self, activation="TANH"):
        super().__init__()
        self.activation = activation
        shapes = [(UNITS, FEATURES), (UNITS, UNITS), (UNITS,)]
        self.gates = [[self.constant(self.rng.uniform(-1, 1, s)) for s in shapes] for _ in range(4)]

    def vector(self, name, *inputs):
        tables = {
            "ADD": "AddOptions",
            "MUL": "MulOptions",
            "FULLY_CONNECTED": "FullyConnectedOptions",
        }
        table = options(tables[name]) if name in tables else None
        return self.apply(name, inputs, self.result((BATCH, UNITS)), table)

    def step(self, x, h, c):
        v = self.vector
        i, f, g, o = (
            v(activation, v("ADD", v("FULLY_CONNECTED", x, w, b), v("FULLY_CONNECTED", h, r, -1)))
            for activation, (w, r, b) in zip(
                ("LOGISTIC", "LOGISTIC", self.activation, "LOGISTIC"), self.gates, strict=True
            )
        )
        c = v("ADD", v("MUL", f, c), v("MUL", i, g))
        return v("MUL", o, v(self.activation, c)), c


def unrolled(given_state=False, activation="TANH"):
    builder = Spelled(activation)
    x = builder.input()
    h = c = builder.constant(np.zeros((BATCH, UNITS)))
    if given_state:
        h, c = (builder.input((BATCH, UNITS), name=name) for name in "hc")
    for t in range(STEPS):
        h, c = builder.step(
            adapter_ops.rearranged(builder, adapter_ops.sliced(builder, x, 1, t), "b1f", "bf"), h, c
        )
    return builder.file(builder.dense(h, 2), c)


def with_state_ports():
    builder = Spelled()
    x = builder.input((BATCH, FEATURES))
    h, c = builder.step(x, *(builder.input((BATCH, UNITS), name=name) for name in "hc"))
    return builder.file(builder.dense(h, 2), h, c)


def with_variables():
    builder = Spelled()
    x, handles = builder.input((BATCH, FEATURES)), []
    for name in (b"h", b"c"):
        table = options("VarHandleOptions", container=b"", sharedName=name)
        handles.append(
            builder.apply("VAR_HANDLE", [], builder.add(Operand("", "RESOURCE", ())), table)
        )
    states = builder.step(x, *(builder.vector("READ_VARIABLE", handle) for handle in handles))
    y = builder.dense(states[0], 2)
    for pair in zip(handles, states, strict=True):
        builder.operators.append(Operator("ASSIGN_VARIABLE", pair, ()))
    return builder.file(y)


def fused(experiment, settings, **choices):
    path = experiment.model.path.with_name("out.tflite")
    report = export(experiment, settings, path, ExportOptions(**choices))
    (layer,) = (model := gatescope.load(path)).layers
    return report, model, not layer.origin.spelled_out


@pytest.mark.parametrize(("precision", "tolerance"), [("shipped", 1e-5), ("int8", 0.05)])
def test_an_unrolled_lstm_is_fused_with_its_last_cell(precision, tolerance, tmp_path):
    experiment = experiment_on(saved(unrolled(), tmp_path))
    report, model, is_fused = fused(experiment, Settings(precision=precision))
    assert is_fused
    assert "MUL" not in {operator.name for operator in model.graph.file.main.operators}
    assert any("Reset it between sequences" in note for note in report.notes)
    for after, before in zip(
        real_outputs(experiment, report.path), real_outputs(experiment), strict=True
    ):
        np.testing.assert_allclose(after, before, atol=tolerance)
    assert not fused(experiment, Settings(), fuse=False)[2]


def test_an_initial_state_keeps_a_layer_from_being_fused(tmp_path):
    experiment = experiment_on(saved(unrolled(given_state=True), tmp_path))
    report, _, is_fused = fused(experiment, Settings())
    assert not is_fused
    assert "initial state" in report.notes[0]
    with pytest.raises(UnsupportedError, match="initial state"):
        fused(experiment, Settings(precision="int8"))


def test_state_ports_go_only_when_the_layer_is_edited(tmp_path):
    experiment = experiment_on(saved(with_state_ports(), tmp_path), sequences(9, BATCH))
    assert not fused(experiment, Settings())[2]
    report, model, is_fused = fused(experiment, Settings(precision="int8"))
    (signature,) = model.graph.file.signatures
    assert (is_fused, list(signature.inputs), list(signature.outputs)) == (True, ["in0"], ["out0"])
    assert any("gone: h, c" in change for change in report.io_changes)
    after, before = real_outputs(experiment, report.path)[0], real_outputs(experiment)[0]
    np.testing.assert_allclose(after, before, atol=0.05)


def test_resource_variables_become_the_operators_own_state(tmp_path):
    experiment = experiment_on(saved(with_variables(), tmp_path), sequences(9, BATCH))
    report, model, is_fused = fused(experiment, Settings())
    assert is_fused
    assert not any("VAR" in operator.name for operator in model.graph.file.main.operators)
    assert report.checks[0].calls == 9
    assert report.checks[0].max_error < 1e-5


def test_a_layer_that_its_target_would_miscompute_stays_unfused(tmp_path):
    pytest.importorskip("tflite_micro")
    experiment = experiment_on(saved(unrolled(activation="RELU"), tmp_path))
    report, _, is_fused = fused(experiment, Settings("tflm"))
    assert not is_fused
    assert "knows only tanh" in report.notes[0]
    report, _, is_fused = fused(experiment, Settings())
    assert is_fused
    assert [check.runtime for check in report.checks] == ["litert"]
    assert any(note.startswith("Do not use this file in TFLite Micro") for note in report.notes)
