"""What only resembles a cell is refused, with the name of the operator at fault."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import ModelError
from gatescope.layers.build import build_layer
from gatescope.recognition.from_tflite import operators
from tests.support.layers import noise
from tests.support.spelled_cells import (
    FORM_IDS,
    FORMS,
    Spelling,
    opened,
    over_time,
    run_model,
    spell,
)
from tests.support.spelling import OnnxSpeller, TfliteSpeller

main_forms = pytest.mark.parametrize(("speller_type", "form"), FORMS[:3], ids=FORM_IDS[:3])


def cell_of(kind="lstm", **options):
    return build_layer(kind, 4, 4, **options).cells[0]


def refusal(folder, speller, outputs):
    with pytest.raises(ModelError, match="no recurrent layer") as caught:
        opened(folder, speller, speller.finish(outputs))
    return str(caught.value).lower()


#: The kind, the signal that is changed, the change, and words of the message.
TWISTS = {
    "cell-term": ("lstm", "cell", lambda c, s: c + s["input"] * s["forget_gate"], "add ("),
    "gate-term": ("lstm", "forget_gate_sum", lambda v, s: v + s["state"].apply("sin"), "sin ("),
    "sine-candidate": ("lstm", "candidate", lambda g, _: g.apply("sin"), "sin ("),
    "leaky-gru": ("gru", "output", lambda h, s: h + s["state"] * 0.1, "not shown as a layer"),
    "scaled-gate": ("gru", "update_gate", lambda z, _: z * 0.9, "not shown as a layer"),
}


@main_forms
@pytest.mark.parametrize("twist", TWISTS)
def test_a_cell_with_an_extra_term(tmp_path, speller_type, form, twist):
    kind, signal, change, words = TWISTS[twist]
    speller, spelling = speller_type(), Spelling(cell_of(kind), twists={signal: change})
    assert words in refusal(tmp_path, speller, spell(speller, spelling, form))


@main_forms
def test_a_layer_norm_of_another_variance_fails_the_proof(tmp_path, speller_type, form):
    def unbiased(x, epsilon):
        centred = x - x.speller.mean(x)
        return centred / (x.speller.mean(centred * centred * (4 / 3)) + epsilon).apply("sqrt")

    speller = speller_type()
    spelling = Spelling(replace(cell_of(layer_norm=True), norm_epsilon=1e-3), norm=unbiased)
    assert "other numbers" in refusal(tmp_path, speller, spell(speller, spelling, form))


@pytest.mark.parametrize("form", ["WHILE", "Flex", "unrolled"])
def test_the_runtime_overrules_a_wrong_meaning(tmp_path, monkeypatch, form):
    monkeypatch.setitem(operators._PLAIN, "TANH", operators._PLAIN["LOGISTIC"])
    speller = TfliteSpeller()
    message = refusal(tmp_path, speller, spell(speller, Spelling(cell_of()), form))
    assert "gives other numbers" in message


def test_an_unrolled_cell_with_one_odd_step_is_not_shown_in_part(tmp_path):
    def once(c, signals):
        return c.apply("sin") if len(spelling.steps) == 5 else c

    speller, spelling = TfliteSpeller(), Spelling(cell_of(), twists={"cell": once})
    assert "unlike the others" in refusal(tmp_path, speller, spell(speller, spelling, "unrolled"))


def test_a_gated_convolution(tmp_path):
    speller = OnnxSpeller()
    y = speller.input(noise(1, 4, 9))
    kernels = [speller.value(noise(4, 4, 3, seed=seed)) for seed in range(2)]
    for _ in range(3):
        value, gate = (speller.emit("Conv", [y, k], y.sample, pads=[1, 1]) for k in kernels)
        y = speller.dense(value.apply("tanh") * gate.apply("sigmoid"), noise(9, 9))
    refusal(tmp_path, speller, [y])


@pytest.mark.parametrize("speller_type", [TfliteSpeller, OnnxSpeller])
def test_a_highway_network_with_shared_weights(tmp_path, speller_type):
    speller = speller_type()
    y = speller.input(noise(2, 4))
    for _ in range(3):
        gate = speller.dense(y, noise(4, 4)).apply("sigmoid")
        y = gate * y + (1.0 - gate) * speller.dense(y, noise(4, 4, seed=1)).apply("tanh")
    refusal(tmp_path, speller, [y])


@main_forms
def test_a_decoder_that_reads_its_own_output(tmp_path, speller_type, form):
    speller, spelling = speller_type(), Spelling(cell_of("gru"))

    def advance(inputs, states):
        return spelling([inputs[0] + states[0].apply("sin")], states)

    x = speller.input(noise(2, 5, 4))
    y, _ = over_time(advance, [x], [speller.step(x, 0)], form)
    assert "input" in refusal(tmp_path, speller, [y])


@main_forms
def test_a_gate_that_the_model_hands_out(tmp_path, speller_type, form):
    speller, spelling = speller_type(), Spelling(cell_of())

    def advance(inputs, states):
        _, new = spelling(inputs, states)
        return spelling.steps[-1]["forget_gate"], new

    y, (h, _) = over_time(advance, [speller.input(noise(2, 5, 4))], spelling.zero_state(2), form)
    assert "not shown as a layer" in refusal(tmp_path, speller, [y, h])


def test_a_refused_loop_beside_a_layer_is_noted_and_still_runs(tmp_path):
    speller = TfliteSpeller()
    y = spell(speller, Spelling(cell_of()), "WHILE")[0]
    odd = Spelling(cell_of("gru"), twists={"candidate": lambda n, _: n.apply("sin")})
    content = speller.finish([over_time(odd, [y], odd.zero_state(2), "WHILE")[0]])
    model, x = opened(tmp_path, speller, content), noise(2, 5, 4)
    assert [layer.kind for layer in model.layers] == ["lstm"]
    assert "SIN (operator" in model.notes[0]
    found = run_model(model, [x]).outputs[0].data[0]
    np.testing.assert_allclose(found, speller.run(content, [x])[0], atol=1e-5)
