"""Cells of every kind come back as they were spelled out."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.layers import Activation, Function
from gatescope.layers.activation import IDENTITY, RELU, RELU6
from gatescope.layers.build import build_layer
from tests.support.layers import COMBINATIONS
from tests.support.spelled_cells import (
    FORM_IDS,
    FORMS,
    Spelling,
    assert_runs_like_its_runtime,
    spell,
)
from tests.support.spelling import OnnxSpeller, TfliteSpeller

MATRICES = ("separate", "stacked", "joined")
KINDS = {
    "lstm": {"kind": "lstm"},
    "gru": {"kind": "gru"},
    "gru-reset-before": {"kind": "gru", "reset_after": False},
    "rnn": {"kind": "rnn"},
}


def built(inputs=3, units=5, **options):
    return build_layer(inputs=inputs, units=units, **options).cells[0]


def assert_comes_back(folder, spelling, speller, form):
    (layer,) = assert_runs_like_its_runtime(folder, speller, spell(speller, spelling, form)).layers
    found, cell = layer.cells[0], spelling.cell
    assert layer.origin.spelled_out
    assert (layer.origin.operator, found.kind, found.reverse) == (form, cell.kind, False)
    assert [entry[:2] for entry in found.tensors()] == [entry[:2] for entry in cell.tensors()]
    for (gate, role, ours), (_, _, theirs) in zip(found.tensors(), cell.tensors(), strict=True):
        np.testing.assert_allclose(ours.real, theirs.real, atol=1e-6, err_msg=f"{gate} {role}")
    for name, gate in cell.gates.items():
        assert str(found.gates[name].activation) == str(gate.activation)
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number", range(len(FORMS)), ids=FORM_IDS)
def test_each_kind_in_each_form(tmp_path, number, kind):
    speller, form = FORMS[number]
    matrices = MATRICES[(number + list(KINDS).index(kind)) % 3]
    cell = built(**KINDS[kind])
    found = assert_comes_back(tmp_path, Spelling(cell, matrices), speller(), form)
    assert found.reset_after == cell.reset_after


@pytest.mark.parametrize("number", range(len(COMBINATIONS)))
def test_lstm_options(tmp_path, number):
    options, (speller, form) = COMBINATIONS[number], FORMS[number % len(FORMS)]
    cell = built(**options | {"projection": 4 if options["projection"] else None})
    cell = replace(
        cell, cell_clip=0.5, projection_clip=0.25 * options["projection"], norm_epsilon=1e-3
    )
    found = assert_comes_back(tmp_path, Spelling(cell, MATRICES[number % 3]), speller(), form)
    assert (found.cell_clip, found.projection_clip) == (cell.cell_clip, cell.projection_clip)
    assert not cell.layer_norm or found.norm_epsilon == pytest.approx(1e-3)


@pytest.mark.parametrize(("speller", "form"), [(TfliteSpeller, "WHILE"), (OnnxSpeller, "unrolled")])
@pytest.mark.parametrize("inner", [RELU, RELU6, IDENTITY, Activation(Function.SOFTSIGN)], ids=str)
def test_other_activations(tmp_path, speller, form, inner):
    cell, hard = built(), Activation(Function.HARD_SIGMOID, 0.2, 0.5)
    gates = {
        name: replace(gate, activation=inner if name == "candidate" else hard)
        for name, gate in cell.gates.items()
    }
    cell = replace(cell, gates=gates, cell_activation=inner)
    assert assert_comes_back(tmp_path, Spelling(cell), speller(), form).cell_activation == inner


@pytest.mark.parametrize(("inputs", "units"), [(1, 1), (2, 2), (5, 5)])
@pytest.mark.parametrize(("speller", "form"), [(TfliteSpeller, "unrolled"), (OnnxSpeller, "Scan")])
def test_sizes_that_coincide_with_the_batch_or_the_steps(tmp_path, speller, form, inputs, units):
    assert_comes_back(tmp_path, Spelling(built(inputs, units), "joined"), speller(), form)


def test_a_gru_whose_gate_lets_the_candidate_in_gets_the_opposite_gate(tmp_path):
    cell, speller = built(kind="gru", reset_after=False), OnnxSpeller()
    spelling = Spelling(cell, twists={"update_gate": lambda z, _: 1.0 - z})
    model = assert_runs_like_its_runtime(tmp_path, speller, spell(speller, spelling, "Loop"))
    found, written = model.layers[0].cells[0].gates["update_gate"], cell.gates["update_gate"]
    np.testing.assert_array_equal(found.recurrent_weights.real, -written.recurrent_weights.real)
