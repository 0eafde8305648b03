"""The operators around the layers."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope import GatescopeError, build_layer
from gatescope.data.generated import default_data
from gatescope.edits.settings import Settings
from gatescope.export import adapter_ops
from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.pack import pack
from gatescope.graph.structure import Operand, Operator
from gatescope.layers.metrics import measure
from gatescope.run.experiment import Experiment
from gatescope.util import child
from tests.support.litert import as_operator
from tests.support.tflite_graphs import (
    BATCH,
    FEATURES,
    STEPS,
    Builder,
    classifier,
    experiment_on,
    int8_stack,
    real_outputs,
    saved,
    sequences,
    shown_outputs,
)


def assert_runs_as_in_litert(experiment, atol=1e-5):
    shown = shown_outputs(experiment, experiment.variant(Settings()))
    for ours, theirs in zip(shown, real_outputs(experiment), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)


@pytest.fixture
def stack(tmp_path):
    return experiment_on(saved(classifier(*int8_stack()), tmp_path))


def test_a_stacked_int8_model_gives_the_runtimes_codes(stack):
    assert_runs_as_in_litert(stack, atol=0)


def test_a_restarted_child_is_sent_its_models_again(stack):
    variant = stack.variant(Settings())
    before = shown_outputs(stack, variant)
    child.stop()
    np.testing.assert_array_equal(shown_outputs(stack, variant), before)


def test_the_dequantized_has_float_ports_and_follows_the_quantized_model(stack):
    reference = stack.reference()
    ports = (*reference.program.inputs, *reference.program.outputs)
    assert {(port.dtype.name, port.quantization) for port in ports} == {("float32", None)}
    (truth,), (shipped,) = shown_outputs(stack, reference), real_outputs(stack)
    assert 25 < measure(truth, shipped).sqnr_db < 60


def test_a_simulated_rest_rounds_its_own_tensors_only(stack):
    layers = stack.reference().resolved
    (truth,), (rounded,) = (
        shown_outputs(stack, stack.compose(layers, rest)) for rest in ("float", "simulated")
    )
    output = stack.model.graph.outputs[0].quantization
    np.testing.assert_array_equal(rounded, output.dequantize(output.quantize(truth)))


def test_branches_that_skip_a_layer_join_after_it(tmp_path):
    builder = Builder()
    early = builder.dense(builder.input(), 5)
    recurrent = builder.layer(build_layer(inputs=5, units=5), builder.unary("TANH", early))
    total = builder.apply("ADD", [early, recurrent], builder.like(early, "sum"))
    file = builder.file(builder.layer(build_layer("rnn", 5, 3), total), early)
    experiment = experiment_on(saved(file, tmp_path))
    assert [layer.kind for layer in experiment.model.layers] == ["lstm", "rnn"]
    assert_runs_as_in_litert(experiment)


def test_axes_are_traced_through_a_transpose_and_time_may_be_any_length(tmp_path):
    builder = Builder()
    x = builder.input((BATCH, 1, FEATURES), signature=(BATCH, -1, FEATURES))
    steps = builder.apply(
        "TRANSPOSE", [x, builder.indices("order", [1, 0, 2])], builder.result((1, BATCH, FEATURES))
    )
    y = builder.dense(builder.layer(as_operator(build_layer(), time_major=True), steps), 2)
    path = saved(builder.file(y), tmp_path)
    graph = gatescope.load(path).graph
    (port,) = graph.inputs
    assert (port.shape, port.batch_axis, port.time_axis) == ((BATCH, None, FEATURES), 0, 1)
    assert not graph.streaming
    for length in (3, 9):
        assert_runs_as_in_litert(experiment_on(path, sequences(steps=length)))


def test_token_ids_know_their_vocabulary(tmp_path):
    builder = Builder()
    ids = builder.input((1, STEPS), type="INT32")
    table = builder.constant(sequences(1, 11)[0])
    x = builder.apply("GATHER", [table, ids], builder.result((1, STEPS, FEATURES)))
    path = saved(builder.file(builder.layer(build_layer(), x)), tmp_path)
    experiment = experiment_on(path, np.arange(12).reshape(2, STEPS) % 11)
    assert experiment.model.graph.inputs[0].indices == 11
    assert_runs_as_in_litert(experiment)


@pytest.mark.parametrize("state", ["reset", "carry"])
def test_another_operators_variable_is_kept_between_runs(state, tmp_path):
    builder = Builder()
    x = builder.input((1, FEATURES))
    memory = builder.add(replace(Operand.holding(None, "memory", (1, 12)), variable=True))
    weights = [builder.constant(sequences(1, 4, width)[0]) for width in (FEATURES, 3)]
    filtered = builder.result((1, 4))
    builder.apply("SVDF", [x, *weights, -1, memory], filtered, options("SVDFOptions", rank=1))
    file = builder.file(builder.layer(as_operator(build_layer(), "LSTM"), filtered))
    experiment = experiment_on(saved(file, tmp_path), sequences(600, 1), state)
    variant = experiment.variant(Settings())
    assert len(list(experiment.chunks(variant))) > 1
    model = experiment.model
    real = [
        real_outputs(experiment.on(experiment.data.subset([k], experiment.carry)))[0]
        for k in range(min(experiment.episodes, 3))
    ]
    shown = shown_outputs(experiment, variant)[0]
    np.testing.assert_allclose(shown[: sum(map(len, real))], np.concatenate(real), atol=1e-5)
    assert model.graph.streaming


def explicit_state_file():
    """LSTM's BASIC kernel with its states as inputs, and the outputs in the other order."""
    builder = Builder()
    x = builder.input((1, FEATURES))
    h = builder.layer(as_operator(build_layer(units=3), "LSTM", operands=5), x)
    operator = builder.operators[-1]
    for name, tensor in (("h", operator.inputs[1]), ("c", operator.inputs[4])):
        builder.operands[tensor] = replace(builder.operands[tensor], name=name, variable=False)
        builder.inputs.append(tensor)
    return builder.file(builder.dense(h, 2), operator.outputs[1], h)


def test_explicit_state_is_paired_by_what_it_holds_and_can_be_corrected(tmp_path):
    path, x = saved(explicit_state_file(), tmp_path), sequences(5, 1)
    experiment = experiment_on(path, x)
    guessed = {each.key: each.value for each in experiment.model.assumptions}
    assert guessed == {"state.h": "layer0/output", "state.c": "layer0/cell/next"}
    assert [port.name for port in experiment.model.graph.inputs] == ["x"]
    assert_runs_as_in_litert(experiment)

    unfed = experiment_on(path, x, assume={"state.c": "none"})
    assert [port.name for port in unfed.model.graph.inputs] == ["x", "c"]
    first, second = (shown_outputs(e, e.variant(Settings()))[0] for e in (experiment, unfed))
    np.testing.assert_array_equal(first[0], second[0])
    assert not np.allclose(first[1:], second[1:])


def test_a_cell_state_that_the_graph_reads_is_published(tmp_path):
    builder = Builder()
    y = builder.layer(build_layer(), builder.input())
    cell = builder.unary("NEG", builder.operators[-1].inputs[19])
    assert_runs_as_in_litert(experiment_on(saved(builder.file(y, cell), tmp_path)))


def test_layers_take_direct_input_if_the_rest_cannot_run(tmp_path):
    builder = Builder()
    x, features = builder.input((1, 99)), builder.result((1, STEPS, FEATURES))
    builder.operators.append(Operator("CUSTOM", (x,), (features,), custom_name="FlexErf"))
    model = gatescope.load(saved(builder.file(builder.layer(build_layer(), features)), tmp_path))
    assert "FlexErf" in model.notes[0]
    assert model.graph.inputs[0].shape == (None, None, FEATURES)


def test_the_signature_with_a_recurrent_layer_is_opened(tmp_path):
    builder = Builder()
    plain, recurrent = (
        builder.file(adapter_ops.sliced(builder, builder.input(), 1, 0)),
        classifier(build_layer()),
    )
    second = replace(recurrent.signatures[0], key="classify", subgraph=1)
    file = replace(
        plain, subgraphs=(plain.main, recurrent.main), signatures=(*plain.signatures, second)
    )
    experiment = experiment_on(saved(file, tmp_path))
    assert [(each.key, each.value) for each in experiment.model.assumptions] == [
        ("signature", "classify")
    ]
    assert_runs_as_in_litert(experiment)


def test_damaged_files_end_in_a_result_or_a_clear_error(tmp_path):
    content = np.frombuffer(pack(classifier(*int8_stack(), softmax=True)), np.uint8)
    rng, path, opened = np.random.default_rng(0), tmp_path / "damaged.tflite", 0
    for trial in range(90):
        damaged = content[: rng.integers(8, len(content))] if trial < 15 else content.copy()
        if trial >= 15:
            damaged[rng.integers(8, len(content), 2)] = rng.integers(0, 256, 2)
        path.write_bytes(damaged.tobytes())
        with contextlib.suppress(GatescopeError):
            model = gatescope.load(path)
            experiment = Experiment(model, default_data(model))
            for variant in (experiment.variant(Settings()), experiment.reference()):
                experiment.run(variant)
            opened += 1
    assert 0 < opened < 75


def test_an_unchanged_segment_keeps_its_interpreter_when_a_scale_changes(stack):
    def key(edits):
        return stack.variant(Settings(edits=edits)).program.steps[-1].runnable.file.digest

    assert key({}) == key({"layer0.input_scale": 0.05}) != key({"output0.scale": 0.1})
