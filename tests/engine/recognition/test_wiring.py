"""How spelled-out layers are joined to each other and to the rest of their model."""

import numpy as np
import pytest

from gatescope.layers.build import build_layer
from tests.support.damage import assert_survives_damage
from tests.support.layers import noise
from tests.support.spelled_cells import (
    FORM_IDS,
    FORMS,
    Spelling,
    assert_runs_like_its_runtime,
    opened,
    over_time,
    run_model,
    spell,
)
from tests.support.spelling import OnnxSpeller, TfliteSpeller

every_form = pytest.mark.parametrize(("speller_type", "form"), FORMS, ids=FORM_IDS)
main_forms = pytest.mark.parametrize(("speller_type", "form"), FORMS[:3], ids=FORM_IDS[:3])
loops = pytest.mark.parametrize(
    ("speller_type", "form"), [(TfliteSpeller, "WHILE"), (OnnxSpeller, "Scan")]
)
both_formats = pytest.mark.parametrize("speller_type", [TfliteSpeller, OnnxSpeller])


def spelling_of(kind="lstm", inputs=3, units=4, seed=0):
    return Spelling(build_layer(kind, inputs, units, seed=seed).cells[0])


def from_zero(spelling, x, form):
    return over_time(spelling, [x], spelling.zero_state(len(x.sample)), form)


@every_form
def test_a_bidirectional_layer_under_a_reversed_one(tmp_path, speller_type, form):
    speller = speller_type()
    x = speller.input(noise(2, 5, 3))
    backward, (last, _) = from_zero(spelling_of(seed=1), speller.flip(x), form)
    both = speller.concat([from_zero(spelling_of(), x, form)[0], speller.flip(backward)])
    y, _ = from_zero(spelling_of("gru", 8, 3), speller.flip(both), form)
    first, second = assert_runs_like_its_runtime(tmp_path, speller, [y, last]).layers
    assert (first.title, [cell.reverse for cell in first.cells]) == ("BiLSTM 3→4", [False, True])
    assert (second.title, second.cells[0].reverse) == ("GRU 8→3", True)


@main_forms
def test_two_cells_that_take_each_step_together(tmp_path, speller_type, form):
    speller, lower, upper = speller_type(), spelling_of(units=3), spelling_of("gru", 3, 3)

    def advance(inputs, states):
        middle, new_lower = lower(inputs, states[:2])
        output, new_upper = upper([middle], states[2:])
        return output, [*new_lower, *new_upper]

    states = lower.zero_state(2) + upper.zero_state(2)
    y, _ = over_time(advance, [speller.input(noise(2, 5, 3))], states, form)
    model = assert_runs_like_its_runtime(tmp_path, speller, [y])
    assert [layer.kind for layer in model.layers] == ["lstm", "gru"]


@main_forms
def test_a_decoder_starts_from_its_encoders_state(tmp_path, speller_type, form):
    speller = speller_type()
    x = speller.input(noise(2, 5, 3))
    _, states = from_zero(spelling_of(), x, form)
    y, _ = over_time(spelling_of(seed=1), [x.apply("sin")], states, form)
    assert len(assert_runs_like_its_runtime(tmp_path, speller, [y]).layers) == 2


@main_forms
def test_a_learned_initial_state(tmp_path, speller_type, form):
    speller = speller_type()
    states = [np.tile(noise(1, 4, seed=seed), (2, 1)) for seed in (1, 2)]
    y, _ = over_time(spelling_of(), [speller.input(noise(2, 5, 3))], states, form)
    model = assert_runs_like_its_runtime(tmp_path, speller, [y])
    assert run_model(model, [noise(2, 5, 3)]).traces[0].steps == 5


@main_forms
def test_a_dense_layer_in_front_stays_out_of_the_weights(tmp_path, speller_type, form):
    speller, spelling = speller_type(), spelling_of("rnn")
    x = speller.dense(speller.input(noise(2, 5, 6)), noise(3, 6))
    model = assert_runs_like_its_runtime(tmp_path, speller, [from_zero(spelling, x, form)[0]])
    assert model.layers[0].title == "RNN 3→4"


@loops
@pytest.mark.parametrize("masked_output", ["held", "zero"])
def test_masked_steps_are_skipped(tmp_path, speller_type, form, masked_output):
    speller, spelling = speller_type(), spelling_of()

    def advance(inputs, states):
        output, new = spelling(inputs, states)
        kept = [inputs[1].apply("where", *pair) for pair in zip(new, states, strict=True)]
        zeroed = inputs[1].apply("where", output, np.zeros((2, 4)))
        return kept[0] if masked_output == "held" else zeroed, kept

    x = speller.input(noise(2, 9, 3))
    mask = speller.mean(x).apply("less", 0.1)
    y, states = over_time(advance, [x, mask], spelling.zero_state(2), form)
    model = assert_runs_like_its_runtime(tmp_path, speller, [y, *states])
    assert model.layers[0].masked_output == masked_output


@pytest.mark.parametrize("form", ["Loop", "Scan"])
def test_a_loop_of_free_length_takes_any_length(tmp_path, form):
    speller = OnnxSpeller()
    content = speller.finish(spell(speller, spelling_of("gru"), form), free_time=True)
    model = opened(tmp_path, speller, content)
    for x in (noise(2, 2, 3), noise(2, 40, 3)):
        found = run_model(model, [x]).outputs[0].data[0]
        np.testing.assert_allclose(found, speller.run(content, [x])[0], atol=1e-5)


def test_a_flex_loop_runs_like_its_builtin_twin(tmp_path):
    flex, builtin, x = TfliteSpeller(), TfliteSpeller(), noise(2, 5, 3, seed=3)
    model = opened(tmp_path, flex, flex.finish(spell(flex, spelling_of(), "Flex")))
    wanted = builtin.run(builtin.finish(spell(builtin, spelling_of(), "WHILE")), [x])
    for ours, theirs in zip(run_model(model, [x]).outputs, wanted, strict=True):
        np.testing.assert_allclose(ours.data[0], theirs, atol=1e-5)


@both_formats
@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_one_step_a_call_has_its_state_fed_back(tmp_path, speller_type, kind):
    speller, spelling = speller_type(), spelling_of(kind)
    x = speller.input(noise(1, 3))
    output, new = spelling([x], [speller.input(state) for state in spelling.zero_state(1)])
    content = speller.finish([speller.dense(output, noise(2, 4)), *new])
    model, calls = opened(tmp_path, speller, content), noise(6, 1, 3, seed=4)
    run, states = run_model(model, [calls]), spelling.zero_state(1)
    assert model.graph.streaming
    assert (run.traces[0].batch, run.traces[0].steps, model.notes) == (1, 6, ())
    for found, call in zip(run.outputs[0].data, calls, strict=True):
        wanted, *states = speller.run(content, [call, *states])
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_variables_carry_the_state_and_a_dropout_seed_is_ignored(tmp_path):
    speller, spelling = TfliteSpeller(), spelling_of("gru")
    x, seed = speller.input(noise(1, 2, 3)), speller.variable("seed")
    for _ in range(2):
        speller.assign(seed, speller.read(seed, np.zeros(2, int)) + 1)
    state = speller.variable("state")
    y, (last,) = over_time(spelling, [x], [speller.read(state, np.zeros((1, 4), "f4"))], "WHILE")
    speller.assign(state, last)
    model, calls = opened(tmp_path, speller, speller.finish([y])), noise(3, 1, 2, 3)
    assert (model.graph.streaming, model.notes) == (True, ())
    whole = TfliteSpeller()
    content = whole.finish(spell(whole, spelling, "WHILE", batch=1, steps=6))
    wanted = whole.run(content, [calls.reshape(1, 6, 3)])[0]
    np.testing.assert_allclose(run_model(model, [calls]).traces[0]["output"], wanted, atol=1e-5)


def test_two_cells_side_by_side_on_one_step_are_bidirectional_and_keep_no_state(tmp_path):
    speller = TfliteSpeller()
    x = speller.input(noise(2, 1, 3))
    y = speller.concat([from_zero(spelling_of(seed=seed), x, "WHILE")[0] for seed in (0, 1)])
    model, calls = assert_runs_like_its_runtime(tmp_path, speller, [y]), np.stack([x.sample] * 2)
    assert [layer.title for layer in model.layers] == ["BiLSTM 3→4"]
    np.testing.assert_array_equal(*run_model(model, [calls]).outputs[0].data)


@loops
def test_damaged_loops_end_in_a_result_or_a_clear_error(tmp_path, speller_type, form):
    speller = speller_type()
    path = tmp_path / f"model{speller.suffix}"
    path.write_bytes(speller.finish(spell(speller, spelling_of("gru"), form)))
    assert_survives_damage(path, count=15)


def test_a_loop_of_one_step_without_state_ports_is_not_carried(tmp_path):
    speller = TfliteSpeller()
    content = speller.finish(spell(speller, spelling_of(), "WHILE", batch=1, steps=1))
    model, calls = opened(tmp_path, speller, content), noise(3, 1, 1, 3, seed=4)
    for found, call in zip(run_model(model, [calls]).outputs[0].data, calls, strict=True):
        np.testing.assert_allclose(found, speller.run(content, [call])[0], atol=1e-5)
