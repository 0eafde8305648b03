"""Recurrent layers, their wrappers, masks and states."""

import numpy as np
import pytest

import gatescope
from tests.support.keras_files import (
    bidirectional,
    container,
    input_layer,
    layer,
    recurrent,
    save_h5,
    save_keras,
    steps_of,
    wrapper,
)
from tests.support.onnx_models import assert_same, noise, own_outputs, run_model

X = noise(3, 6, 3)
MASK = np.array([[0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [1, 0, 1, 1, 0, 1]], bool)
PADDED = X * MASK[..., None]
MASKING = layer("Masking", mask_value=0.0)


@pytest.fixture(params=["keras", "h5"])
def open_stack(request, tmp_path):
    def opened(*layers, version="3.10.0", first=None):
        layers = (first or input_layer(None, 3), *layers)
        if request.param == "h5":
            return gatescope.load(save_h5(tmp_path, *layers, version=version))
        return gatescope.load(save_keras(tmp_path, container(*layers), version))

    return opened


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", {}), ("GRU", {}), ("GRU", {"reset_after": True}), ("SimpleRNN", {})],
)
def test_each_kind_in_each_direction(kind, options, backward, open_stack):
    saved = recurrent(kind, return_sequences=True, go_backwards=backward, **options)
    expected, _ = steps_of(saved, X, backward=backward)
    assert_same(own_outputs(open_stack(saved), {"x": X}), [expected[:, :: -1 if backward else 1]])


@pytest.mark.parametrize(("version", "slope"), [("2.1.4", 0.2), ("3.0.0", 1 / 6)])
def test_hard_sigmoid_depends_on_the_version(version, slope, open_stack):
    saved = recurrent("LSTM", recurrent_activation="hard_sigmoid")
    _, (h, _) = steps_of(saved, X, gate=lambda x: np.clip(slope * x + 0.5, 0, 1))
    assert_same(own_outputs(open_stack(saved, version=version), {"x": X}), [h])


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layers_store_their_weights_turned(kind, open_stack, tmp_path):
    plain = recurrent(kind, reset_after=kind == "GRU")
    *matrices, bias = plain.weights.values()
    by_gate = (np.hsplit(matrix, matrix.shape[1] // 4) for matrix in matrices)
    turned = [np.hstack([gate.T.reshape(gate.shape) for gate in gates]) for gates in by_gate]
    biases = bias.ravel() if kind == "GRU" else np.tile(bias / 2, 2)
    saved = layer(f"CuDNN{kind}", *turned, biases)
    opened = open_stack(saved, version="2.2.4")
    assert_same(own_outputs(opened, {"x": X}), [steps_of(plain, X)[1][0]])
    bare = gatescope.load(save_h5(tmp_path, saved, whole=False))
    assert_same(own_outputs(bare, {"input": X}), [steps_of(plain, X)[0]])


MERGES = {
    "concat": lambda a, b: [np.concatenate([a, b], -1)],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("mode", MERGES)
def test_bidirectional_merges_under_a_mask(mode, sequences, open_stack):
    pair = [recurrent("GRU", seed=seed, return_sequences=sequences) for seed in (0, 5)]
    opened = open_stack(MASKING, bidirectional(*pair, merge_mode=mode))
    runs = [steps_of(saved, X, MASK, backward=bool(k)) for k, saved in enumerate(pair)]
    halves = [steps * MASK[..., None] if sequences else h for steps, (h, _) in runs]
    assert [own.title for own in opened.layers] == ["BiGRU 3→4"]
    assert_same(own_outputs(opened, {"x": PADDED}), MERGES[mode](*halves))


@pytest.mark.parametrize(
    ("version", "passed"), [("2.15.0", MASK), ("3.15.0", MASK), ("3.16.0", None)]
)
def test_a_token_mask_reaches_the_second_layer_before_keras_3_16(version, passed, open_stack):
    table, tokens = noise(9, 3), (np.arange(18).reshape(3, 6) % 8 + 1) * MASK
    first, second = recurrent("LSTM", return_sequences=True), recurrent("GRU", 4)
    embedding = layer("Embedding", table, mask_zero=True)
    opened = open_stack(embedding, first, second, version=version, first=input_layer(6))
    _, (h, _) = steps_of(second, steps_of(first, table[tokens], MASK)[0], passed)
    assert (opened.graph.inputs[0].indices, bool(opened.notes)) == (9, passed is None)
    assert_same(own_outputs(opened, {"x": tokens}), [h])


def test_stacked_cells_are_layers_of_their_own(open_stack):
    plain = recurrent("LSTM"), recurrent("GRU", 4, 2)
    cells = {
        f"cells/{own.kind.lower()}_cell": layer(f"{own.kind}Cell", *own.weights.values())
        for own in plain
    }
    stack = wrapper("StackedRNNCells", cells, cells=[cell.entry for cell in cells.values()])
    opened = open_stack(wrapper("RNN", {"cell": stack}, cell=stack.entry))
    assert [own.title for own in opened.layers] == ["LSTM 3→4", "GRU 4→2"]
    _, (h, _) = steps_of(plain[1], steps_of(plain[0], X)[0])
    assert_same(own_outputs(opened, {"x": X}), [h])


def test_the_saved_batch_size_does_not_bind_a_stateless_model(open_stack):
    saved = recurrent("GRU")
    opened = open_stack(saved, first=input_layer(6, 3, batch=32))
    assert_same(own_outputs(opened, {"x": X}), [steps_of(saved, X)[1][0]])


def test_only_stateful_layers_continue_from_call_to_call(open_stack):
    kept, fresh = recurrent("LSTM", return_sequences=True, stateful=True), recurrent("GRU", 4)
    opened = open_stack(kept, fresh, first=input_layer(2, 3, batch=3))
    run = run_model(opened, {"x": np.stack(np.split(X, 3, 1))})
    calls = np.split(steps_of(kept, X)[0], 3, 1)
    assert run.along_time == {0}
    assert_same(run.outputs[0].data, [steps_of(fresh, call)[1][0] for call in calls])


def test_an_encoder_hands_its_state_to_a_decoder(tmp_path):
    x, prompt = input_layer(6, 3), input_layer(2, 3, name="prompt")
    encoder = recurrent("LSTM", name="encoder", return_state=True).on(x)
    decoder = recurrent("LSTM", seed=7, return_sequences=True)
    decoder = decoder.on(prompt, initial_state=[(encoder, 1), (encoder, 2)])
    ends = {"inputs": [("x", 0), ("prompt", 0)], "outputs": [("lstm", 0), ("encoder", 2)]}
    opened = gatescope.load(save_keras(tmp_path, container(x, prompt, encoder, decoder, **ends)))
    _, state = steps_of(encoder, X)
    expected = [steps_of(decoder, X[:, :2], state=state)[0], state[1]]
    assert_same(own_outputs(opened, {"x": X, "prompt": X[:, :2]}), expected)


def test_keras_2_states_that_are_inputs_and_outputs_are_fed_back(tmp_path):
    inputs = input_layer(1, 3), input_layer(4, name="a"), input_layer(4, name="b")
    lstm = recurrent("LSTM", return_state=True)._replace(calls=[[[n, 0, 0, {}] for n in "xab"]])
    ends = {"inputs": [(name, 0) for name in "xab"], "outputs": [("lstm", 2), ("lstm", 1)]}
    entry = container(*inputs, lstm, **ends).entry
    opened = gatescope.load(save_h5(tmp_path, *inputs, lstm, model=entry))
    run = run_model(opened, {"x": X[0].reshape(6, 1, 1, 3)})
    assert_same([run.outputs[1].data[:, 0]], steps_of(lstm, X[:1])[0])


def test_a_nested_model_counts_its_calls_from_one_in_keras_2(tmp_path):
    x, gru = input_layer(6, 3), recurrent("GRU", return_sequences=True)
    statistics = noise(4), noise(4, seed=2) ** 2
    norm = layer("BatchNormalization", *statistics, center=False, scale=False, epsilon=0.1)
    inner = container(gru, norm, name="inner")._replace(calls=[[["x", 0, 0, {}]]])
    named = {f"{own.config['name']}/{p}": a for own in (norm, gru) for p, a in own.weights.items()}
    entry = container(x, inner, inputs=[("x", 0)], outputs=[("inner", 0)]).entry
    entry["config"]["output_layers"] = [["inner", 1, 0]]
    opened = gatescope.load(save_h5(tmp_path, x, inner._replace(weights=named), model=entry))
    expected = (steps_of(gru, X)[0] - statistics[0]) / np.sqrt(statistics[1] + 0.1)
    assert_same(own_outputs(opened, {"x": X}), [expected])


def test_keras_3_counts_a_nested_models_calls_from_one_only_among_the_outputs(tmp_path):
    x, inner_x = input_layer(6, 3), input_layer(6, 3, name="inner_x")
    gru, last = recurrent("GRU", return_sequences=True), recurrent("LSTM", 4)
    inner = container(
        inner_x, gru.on(inner_x), name="inner", inputs=[("inner_x", 0)], outputs=[("gru", 0)]
    ).on(x)
    model = container(x, inner, last.on(inner), inputs=[("x", 0)], outputs=[])
    model.config["output_layers"] = [["lstm", 0, 0], ["inner", 1, 0]]
    y = steps_of(gru, X)[0]
    found = own_outputs(gatescope.load(save_keras(tmp_path, model)), {"x": X})
    assert_same(found, [steps_of(last, y)[1][0], y])


def test_a_stateless_layer_of_one_step_is_not_carried(open_stack):
    saved = recurrent("LSTM")
    opened = open_stack(saved, first=input_layer(1, 3))
    assert_same(own_outputs(opened, {"x": X[:, :1]}), [steps_of(saved, X[:, :1])[1][0]])


def test_a_layer_unrolled_backwards_zeroes_the_mirror_image_of_its_mask(open_stack):
    pair = [recurrent("GRU", seed=seed, return_sequences=True, unroll=True) for seed in (0, 5)]
    forward, backward = (steps_of(s, X, MASK, backward=bool(k))[0] for k, s in enumerate(pair))
    halves = forward * MASK[..., None], backward * MASK[:, ::-1, None]
    opened = open_stack(MASKING, bidirectional(*pair))
    assert_same(own_outputs(opened, {"x": PADDED}), [np.concatenate(halves, -1)])


@pytest.mark.parametrize("named", [True, False])
def test_an_h5_file_lists_a_frozen_direction_last(named, tmp_path):
    frozen, trained = recurrent("GRU", trainable=False), recurrent("GRU", seed=5)
    groups = {"backward_gru" if named else "a": trained, "forward_gru" if named else "b": frozen}
    backward = trained._replace(config=trained.config | {"go_backwards": True})
    both = wrapper("Bidirectional", groups, layer=frozen.entry, backward_layer=backward.entry)
    opened = gatescope.load(save_h5(tmp_path, input_layer(6, 3), both))
    halves = steps_of(frozen, X)[1][0], steps_of(trained, X, backward=True)[1][0]
    assert_same(own_outputs(opened, {"x": X}), [np.concatenate(halves, -1)])
