"""Every operator on the list gives the same codes in both runtimes as `portable` shows."""

import numpy as np
import pytest

import gatescope
from gatescope.layers.metrics import measure
from tests.support.around import ACROSS_STEPS, FRONTS, HEADS, LAYERS, STEPWISE, Net, sequences
from tests.support.onnx_models import real_outputs, value
from tests.support.written import RUNTIMES, fed_back, has_float, run_written


def built(front, seed, layer=None, head=None):
    net = Net(seed)
    y = net.layer(FRONTS[front](net, "x"), **(layer or LAYERS[seed % len(LAYERS)]))
    return net.content(HEADS[head or list(HEADS)[seed % len(HEADS)]](net, y))


def assert_faithful(content, path, x, least_db=30, **inputs):
    """The file is whole, has the codes that the session shows, and is near the source."""
    session = gatescope.Session(content, {"x": x, **inputs}, precision="portable")
    session.quantize(path)
    shown = session.run(signals="model_output0")["model_output0"]
    given = [each[:6] for each in (x, *inputs.values())]
    for runtime in RUNTIMES:
        (y,) = run_written(path, given, runtime)
        np.testing.assert_array_equal(y.data.ravel(), shown.ravel()[: y.data.size])
    calls = (
        dict(zip(("x", *inputs), (each[k : k + 1] for each in given), strict=True))
        for k in range(6)
    )
    expected = np.stack([real_outputs(content, call)[0] for call in calls])
    assert not has_float(path)
    assert y.data.dtype == np.int16
    assert measure(expected, y.real).sqnr_db > least_db


@pytest.mark.parametrize(("seed", "front"), list(enumerate(FRONTS)), ids=list(FRONTS))
def test_an_operator_is_written_faithfully(seed, front, tmp_path):
    assert_faithful(built(front, seed), tmp_path / "model.tflite", sequences())


def test_tokens_and_lengths_stay_whole_numbers(tmp_path):
    net, rng = Net(0), np.random.default_rng(0)
    net.inputs = [value("x", [1, 8], np.int64), value("n", [1], np.int32)]
    y = net.layer(net.op("Gather", net.noise(50, 6), "x"), "GRU", "bidirectional", lengths="n")
    x, lengths = rng.integers(50, size=(24, 8)), rng.integers(1, 9, 24, np.int32)
    assert_faithful(net.content(net.dense(y)), tmp_path / "model.tflite", x, n=lengths)


@pytest.mark.parametrize("known", [50, 10])
def test_a_guard_on_token_ids_is_left_out_only_if_it_changes_none(known, tmp_path):
    net, x = Net(0), np.random.default_rng(0).integers(50, size=(24, 8))
    net.inputs, x[0] = [value("x", [1, 8], np.int64)], x[0] % 10
    ids = net.op("Where", net.op("Less", "x", known), "x", 1)
    content = net.content(net.dense(net.layer(net.op("Gather", net.noise(50, 6), ids), "GRU")))
    if known == 50:
        assert_faithful(content, tmp_path / "model.tflite", x)
    else:
        with pytest.raises(gatescope.UnsupportedError, match="operator Less"):
            gatescope.Session(content, x).quantize(tmp_path / "model.tflite")


@pytest.mark.parametrize("head", ["steps", "last"])
@pytest.mark.parametrize("front", ["Relu", "residual", "spelled layer norm", "split and join"])
def test_one_step_a_call_gives_the_loop_s_codes(front, head, tmp_path):
    x = sequences()
    session = gatescope.Session(built(front, 1, LAYERS[list(STEPWISE).index(front) % 2], head), x)
    session.quantize(tmp_path / "loop.tflite")
    result = session.quantize(tmp_path / "step.tflite", streaming=True)
    assert "WHILE" not in result.to_dict()["operators"]
    (whole,) = run_written(tmp_path / "loop.tflite", [x[:1]])
    for runtime in RUNTIMES:
        steps = run_written(result.path, [x[0]], runtime, fed_back(result))[0].data
        steps = steps if head == "steps" else steps[-1]
        np.testing.assert_array_equal(steps.ravel(), whole.data.ravel())


@pytest.mark.parametrize("front", [name for name in ACROSS_STEPS if name != "causal dilated"])
def test_what_mixes_steps_cannot_stream(front, tmp_path):
    session = gatescope.Session(built(front, 0, head="steps"), sequences())
    with pytest.raises(gatescope.UnsupportedError, match=r"step.*whole sequences"):
        session.quantize(tmp_path / "step.tflite", streaming=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("front", ["Relu", "Sigmoid", "Elu", "image", "residual", "layer norm"])
def test_int8_has_the_fused_layer_and_eight_bits_around_it(front, tmp_path):
    content, x = built(front, 0, head="mean"), sequences(64)
    result = gatescope.Session(content, x).quantize(tmp_path / "m.tflite", precision="int8")
    (y,) = run_written(result.path, [x[:8]])
    expected = np.stack([real_outputs(content, {"x": each[None]})[0] for each in x[:8]])
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in result.to_dict()["operators"]
    assert (y.data.dtype, has_float(result.path)) == (np.int8, False)
    assert measure(expected, y.real).sqnr_db > 20


def test_softmax_may_differ_by_a_code_and_the_report_says_so(tmp_path):
    net, x = Net(0), sequences()
    content = net.content(net.op("Softmax", net.dense(net.layer("x"))))
    result = gatescope.Session(content, x).quantize(tmp_path / "model.tflite")
    codes = [run_written(result.path, [x], runtime)[0].data for runtime in RUNTIMES]
    assert np.abs(codes[0].astype(int) - codes[-1]).max() <= 1
    assert result.sqnr_db > 40
    assert any("SOFTMAX" in note for note in result.to_dict()["notes"])


def test_another_operator_is_named(tmp_path):
    net = Net(0)
    session = gatescope.Session(net.content(net.layer(net.op("Sin", "x"))), sequences())
    with pytest.raises(gatescope.UnsupportedError, match="operator Sin"):
        session.quantize(tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())
