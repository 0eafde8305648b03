"""The Embedding before a PyTorch file's layers, and the Linear head after them."""

import numpy as np
import pytest
import safetensors.numpy
from ai_edge_litert.interpreter import Interpreter

import gatescope
from gatescope.layers.metrics import energies, sqnr_db
from tests.engine.formats.pytorch.test_pytorch import X, assumed, by_the_equations, weights
from tests.support.torch_files import save

RNG = np.random.default_rng(3)
LSTM = weights("lstm", prefix="rnn.")
TABLE = RNG.normal(size=(9, 3)).astype("f4")
IDS = RNG.integers(0, 9, (40, 3))  # as many steps as the layer has inputs


def linear(name, inputs, outputs):
    shapes = {"weight": (outputs, inputs), "bias": outputs}
    return {f"{name}.{part}": RNG.normal(size=size).astype("f4") for part, size in shapes.items()}


def through(tensors, name, x):
    return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]


def hidden(x, tensors=LSTM, suffix="_l0"):
    own = {name.removeprefix("rnn."): w for name, w in tensors.items() if name.startswith("rnn.")}
    return by_the_equations("lstm", own, suffix, x)


@pytest.mark.parametrize("batch_first", ["true", "false"])
def test_the_head_is_a_further_output_and_the_one_that_is_scored(tmp_path, batch_first):
    tensors = LSTM | linear("fc", 4, 2)
    turn = np.asarray if batch_first == "true" else lambda x: x.swapaxes(0, 1)
    path = save(tmp_path / "m.pt", tensors)
    session = gatescope.Session(path, turn(X), assume={"batch_first": batch_first})
    trace = session.run()
    np.testing.assert_allclose(turn(trace["model_output0"]), hidden(X), atol=1e-5)
    expected = through(tensors, "fc", hidden(X))
    np.testing.assert_allclose(turn(trace["model_output1"]), expected, atol=1e-5)
    assert assumed(session.model)["head"] == "fc"
    assert session.experiment.reference().program.results == (1,)
    assert "model_output1" not in gatescope.Session(path, X, assume={"head": "none"}).run()


@pytest.mark.parametrize("reading", ["last_step", "final_state", "mean"])
def test_what_a_head_of_two_layers_reads(tmp_path, reading):
    backward = weights("lstm", prefix="rnn.", suffix="_l0_reverse")
    tensors = (
        LSTM | backward | linear("attention", 8, 1) | linear("fc1", 8, 5) | linear("fc2", 5, 2)
    )
    safetensors.numpy.save_file(tensors, tmp_path / "m.safetensors")
    session = gatescope.Session(tmp_path / "m.safetensors", X, assume={"head.reads": reading})
    ahead, back = hidden(X), hidden(X[:, ::-1], backward, "_l0_reverse")[:, ::-1]
    read = {
        "last_step": np.hstack([ahead[:, -1], back[:, -1]]),
        "final_state": np.hstack([ahead[:, -1], back[:, 0]]),
        "mean": np.hstack([ahead.mean(1), back.mean(1)]),
    }[reading]
    expected = through(tensors, "fc2", through(tensors, "fc1", read).clip(0))
    np.testing.assert_allclose(session.run()["model_output1"], expected, atol=1e-5)
    assert "Not used: attention.bias, attention.weight." in session.model.notes


def test_no_head_is_assumed_behind_a_normalisation_or_where_no_width_fits(tmp_path):
    normed = LSTM | {"norm.weight": np.ones(4, "f4")} | linear("fc", 4, 2)
    assert assumed(gatescope.load(save(tmp_path / "a.pt", normed)))["head"] == "none"
    assert "head" not in assumed(gatescope.load(save(tmp_path / "b.pt", LSTM | linear("fc", 5, 2))))


def test_token_ids_go_through_the_embedding_and_floats_straight_in(tmp_path):
    path = save(tmp_path / "m.pt", {"encoder.weight": TABLE} | LSTM)
    np.savetxt(tmp_path / "ids.csv", IDS[:, 0], "%d")
    for given, x, embedding in (
        (IDS, TABLE[IDS], "encoder"),
        (tmp_path / "ids.csv", TABLE[IDS[:, 0]][None], "encoder"),
        (X, X, "none"),
        (np.ones((5, 3)), np.ones((1, 5, 3)), "none"),
    ):
        session = gatescope.Session(path, given)
        assert assumed(session.model)["embedding"] == embedding
        np.testing.assert_allclose(session.run()["model_output0"], hidden(x), atol=1e-5)
    (tmp_path / "words.txt").write_text("\n".join("abcdefghi"))
    session = gatescope.Session(path, text="cab", vocabulary=tmp_path / "words.txt")
    np.testing.assert_allclose(session.run()["layer0_output"], hidden(TABLE[None, [2, 0, 1]]), 1e-4)
    with pytest.raises(gatescope.DataError, match="0 to 8"):
        gatescope.Session(path, IDS + 1)


def test_one_step_a_call_still_carries_the_state(tmp_path):
    tensors = LSTM | linear("fc", 4, 2)
    trace = gatescope.Session(save(tmp_path / "m.pt", tensors), X[0, :, None, None]).run()
    expected = through(tensors, "fc", hidden(X[:1]))
    np.testing.assert_allclose(trace["model_output1"].reshape(1, 6, 2), expected, atol=1e-5)


@pytest.mark.parametrize("takes_tokens", [False, True])
def test_it_is_quantized_whole_and_runs_in_litert(tmp_path, takes_tokens):
    tensors = {"embed.weight": TABLE} | LSTM | linear("fc", 4, 2)
    x = IDS.astype("i4") if takes_tokens else TABLE[IDS]
    result = gatescope.Session(save(tmp_path / "m.pt", tensors), x).quantize(tmp_path / "q.tflite")
    interpreter = Interpreter(str(result.path))
    interpreter.allocate_tensors()
    assert all(each["dtype"] != np.float32 for each in interpreter.get_tensor_details())
    (port,), head = interpreter.get_input_details(), interpreter.get_output_details()[-1]
    codes = x[:1] if takes_tokens else np.rint(x[:1] / port["quantization"][0])
    interpreter.set_tensor(port["index"], codes.astype(port["dtype"]))
    interpreter.invoke()
    found = interpreter.get_tensor(head["index"]) * head["quantization"][0]
    expected = through(tensors, "fc", hidden(TABLE[IDS[:1]]))
    assert sqnr_db(*np.sum(energies(expected, found, keep=0), axis=1)) > 30
