"""The graph around the layers: axes, branches, functions, streaming state and fallbacks."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import gatescope
from gatescope.errors import DataError, ModelError
from gatescope.util import child
from tests.support.onnx_models import (
    assert_same,
    classifier,
    graph,
    model,
    node,
    noise,
    own_outputs,
    real_outputs,
    run_model,
    saved,
    value,
    weights,
)


def axes(port):
    return port.batch_axis, port.time_axis


def assumed(opened):
    return {assumption.key: assumption.value for assumption in opened.assumptions}


@pytest.mark.parametrize(("batch", "steps"), [("batch", 6), (3, 3), (1, "time"), (None, None)])
def test_finds_the_axes_and_gives_the_models_output(batch, steps, tmp_path):
    proto = classifier(batch, steps)
    opened = gatescope.load(saved(proto, tmp_path))
    assert (axes(opened.graph.inputs[0]), axes(opened.graph.outputs[0])) == ((0, 1), (0, None))
    given = {"x": noise(*(size if isinstance(size, int) else 5 for size in (batch, steps)), 3)}
    assert_same(own_outputs(opened, given), real_outputs(proto, given))


def test_time_may_be_the_last_axis_of_a_strided_convolution(tmp_path):
    nodes = [
        node("Conv", ["x", "filters"], ["features"], strides=[2]),
        node("Transpose", ["features"], ["steps"], perm=[2, 0, 1]),
        node("GRU", ["steps", "W", "R", "B"], ["y"], hidden_size=4),
    ]
    constants = weights("GRU") | {"filters": noise(3, 8, 3)}
    proto = model(nodes, [value("x", ["batch", 8, "time"])], ["y"], constants)
    opened, given = gatescope.load(saved(proto, tmp_path)), {"x": noise(2, 8, 20)}
    assert (axes(opened.graph.inputs[0]), opened.graph.outputs[0].batch_axis) == ((0, 2), 2)
    assert_same(own_outputs(opened, given), real_outputs(proto, given))


def test_rows_that_affect_one_another_stay_in_one_call(tmp_path):
    before = [
        node("ReduceMean", ["x"], ["mean"], axes=[0]),
        node("Sub", ["x", "mean"], ["centred"]),
    ]
    proto, given = classifier(before=before, x="centred"), {"x": noise(4, 6, 3)}
    opened = gatescope.load(saved(proto, tmp_path))
    assert axes(opened.graph.inputs[0]) == (None, 1)
    assert_same(own_outputs(opened, given), real_outputs(proto, given))


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_token_inputs_know_their_vocabulary(dtype, tmp_path):
    before = [
        node("Cast", ["x"], ["ids"], to=TensorProto.INT64),
        node("Gather", ["table", "ids"], ["embedded"]),
    ]
    proto = classifier(before=before, x="embedded", table=noise(11, 3))
    proto.graph.input[0].CopyFrom(value("x", ["batch", "time"], dtype))
    opened, given = gatescope.load(saved(proto, tmp_path)), {"x": np.array([[1, 10, 0]], dtype)}
    assert (opened.graph.inputs[0].indices, axes(opened.graph.inputs[0])) == (11, (0, 1))
    assert_same(own_outputs(opened, given), real_outputs(proto, given))
    with pytest.raises(DataError, match="11"):
        own_outputs(opened, {"x": given["x"] + 1})


def test_computed_weights_local_functions_and_unsorted_nodes(tmp_path):
    body = [node("LSTM", ["a", "w", "r"], ["b"], hidden_size=4)]
    opsets = [helper.make_opsetid("", 17)]
    function = helper.make_function("local", "Block", ["a", "w", "r"], ["b"], body, opsets)
    nodes = [
        node("Add", ["steps", "skip"], ["y"]),
        node("Block", ["x", "halved", "R"], ["steps"], domain="local"),
        node("Mul", ["W", "half"], ["halved"]),
        node("ReduceMean", ["x"], ["skip"], keepdims=0),
    ]
    constants = weights() | {"half": np.float32(0.5)}
    proto = model(nodes, [value("x", [5, 2, 3])], ["y"], constants, 17, ["local"])
    proto.functions.append(function)
    given = {"x": noise(5, 2, 3)}
    found = own_outputs(gatescope.load(saved(proto, tmp_path)), given)
    assert_same(found, real_outputs(proto, given))


def branching(condition, inputs=(), **constants):
    """A GRU if the condition holds, else an RNN inside a further `If`."""

    def branch(operator):
        only = node(operator, ["x", "W", "R", "B"], ["inner"], hidden_size=4)
        return graph([only], [], ["inner"], weights(operator))

    nested = node("If", ["yes"], ["chosen"], then_branch=branch("RNN"), else_branch=branch("LSTM"))
    otherwise = graph([nested], [], ["chosen"], {"yes": True})
    outer = node("If", ["condition"], ["y"], then_branch=branch("GRU"), else_branch=otherwise)
    return model([*condition, outer], [value("x", [5, 1, 3]), *inputs], ["y"], constants)


def test_an_input_that_chooses_the_branch_is_an_assumption(tmp_path):
    condition = [node("Equal", ["rate", "usual"], ["condition"])]
    proto = branching(condition, [value("rate", [], np.int64)], usual=16000)
    path, x = saved(proto, tmp_path), noise(5, 1, 3)
    for assume, rate, kind in (({}, 16000, "gru"), ({"rate": "8000"}, 8000, "rnn")):
        opened = gatescope.load(path, assume)
        assert ([layer.kind for layer in opened.layers], assumed(opened)) == (
            [kind],
            {"rate": str(rate)},
        )
        expected = real_outputs(proto, {"x": x, "rate": np.array(rate)})
        assert_same(own_outputs(opened, {"x": x}), expected)
        with pytest.raises(DataError, match=f"another branch.*rate={rate}"):
            own_outputs(opened, {"x": x, "rate": np.array(24000 - rate)})
    with pytest.raises(ModelError, match="'rate' is a number"):
        gatescope.load(path, {"rate": "fast"})


def test_a_branch_that_depends_on_the_data_is_checked_at_every_call(tmp_path):
    condition = [
        node("ReduceSum", ["x"], ["total"], keepdims=0),
        node("Greater", ["total", "zero"], ["condition"]),
    ]
    proto = branching(condition, zero=np.float32(0))
    path, given = saved(proto, tmp_path), {"x": -np.abs(noise(5, 1, 3))}
    with pytest.raises(DataError, match="branch0=then"):
        own_outputs(gatescope.load(path), given)
    found = own_outputs(gatescope.load(path, {"branch0": "else"}), given)
    assert_same(found, real_outputs(proto, given))


def streaming_model():
    """Names and order say nothing about the pairs, and the result is shaped like the signal."""
    nodes = [
        node("Add", ["x", "c"], ["smoothed"]),
        node("Identity", ["x"], ["out3"]),
        node(
            "LSTM", ["smoothed", "W", "R", "B", "", "b", "a"], ["", "out2", "out1"], hidden_size=4
        ),
        node("MatMul", ["out2", "dense"], ["out0"]),
    ]
    inputs = [value(name, [1, 1, width]) for name, width in zip("axbc", (4, 3, 4, 3), strict=True)]
    constants = weights() | {"dense": noise(4, 3)}
    return model(nodes, inputs, ["out2", "out3", "out1", "out0"], constants)


def test_state_is_fed_back(tmp_path):
    proto, x = streaming_model(), noise(7, 1, 1, 3)
    opened = gatescope.load(saved(proto, tmp_path), {"feedback.c": "out3"})
    assert assumed(opened) == {"feedback.a": "out1", "feedback.b": "out2", "feedback.c": "out3"}
    assert opened.graph.streaming
    assert [port.name for port in opened.graph.inputs] == ["x"]
    state = {
        name: np.zeros((1, 1, n), np.float32) for name, n in zip("abc", (4, 4, 3), strict=True)
    }
    expected = []
    for call in x:
        state["b"], state["c"], state["a"], y = real_outputs(proto, {"x": call} | state)
        expected.append(y)
    run = run_model(opened, {"x": x})
    assert run.traces[0].steps == 7
    assert_same([run.outputs[3].data], [np.stack(expected)])


def test_the_result_is_not_taken_for_a_cache_of_its_shape(tmp_path):
    assert assumed(gatescope.load(saved(streaming_model(), tmp_path)))["feedback.c"] == "none"


def test_an_unpaired_state_is_an_input_that_defaults_to_zero(tmp_path):
    opened = gatescope.load(
        saved(streaming_model(), tmp_path), {"feedback.a": "none", "feedback.c": "out3"}
    )
    ports = {port.name: port for port in opened.graph.inputs}
    assert list(ports) == ["a", "x"]
    assert ports["a"].default.tolist() == [[[0, 0, 0, 0]]]


def test_layers_stay_usable_when_the_rest_cannot_run(tmp_path):
    proto = classifier(before=[node("Spectrum", ["x"], ["bands"], domain="vendor")], x="bands")
    proto.opset_import.append(helper.make_opsetid("vendor", 1))
    opened, x = gatescope.load(saved(proto, tmp_path)), noise(2, 6, 3)
    assert "Spectrum" in opened.notes[0]
    whole = run_model(gatescope.load(saved(classifier(), tmp_path)), {"x": x})
    assert_same(own_outputs(opened, {"input": x}), [whole.traces[0]["output"]])


def test_weights_that_are_inputs_are_named(tmp_path):
    nodes = [node("RNN", ["x", "given", "R"], ["y"], hidden_size=4)]
    inputs = [value("x", [5, 1, 3]), value("given", [1, 4, 3])]
    with pytest.raises(ModelError, match=r"no recurrent layer.*'given', is not stored"):
        gatescope.load(saved(model(nodes, inputs, ["y"], weights("RNN")), tmp_path))


def test_a_model_outlives_the_child_process(tmp_path):
    opened, given = gatescope.load(saved(classifier(), tmp_path)), {"x": noise(2, 6, 3)}
    before = own_outputs(opened, given)
    child.stop()
    assert_same(own_outputs(opened, given), before, 0)


def test_a_layer_of_one_step_is_not_carried_without_state_ports(tmp_path):
    proto, x = classifier(steps=1), noise(5, 1, 3)
    found = own_outputs(gatescope.load(saved(proto, tmp_path)), {"x": x})
    assert_same(found, real_outputs(proto, {"x": x}))
