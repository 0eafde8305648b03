import numpy as np
import pytest
from onnx import helper

import gatescope
from gatescope.data import Dataset
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError, WriteError
from gatescope.export import npz_stream, trace_file
from gatescope.host import execution
from gatescope.run.experiment import Experiment
from gatescope.runtimes import blocks
from tests.support import onnx_models
from tests.support.layers import chain_experiment, chain_model, noise

X = noise(5, 30, 4)
LAYER = gatescope.build_layer()


def written(tmp_path, experiment, precision="shipped", **options):
    variant = experiment.variant(Settings(None, precision))
    trace_file.write_trace(tmp_path / "trace.npz", experiment, variant, **options)
    return dict(np.load(tmp_path / "trace.npz"))


@pytest.mark.parametrize("calls_per_chunk", [2, 512])
def test_reset_calls_join_along_batch_and_carried_ones_along_time(
    tmp_path, monkeypatch, calls_per_chunk
):
    monkeypatch.setattr("gatescope.run.chunking.CHUNK_CALLS", calls_per_chunk)
    runner = gatescope.prepare(LAYER)
    for state, x in (("reset", X), ("carry", X.reshape(1, -1, 4))):
        trace = written(tmp_path, chain_experiment(X, LAYER, state=state))
        for name, values in runner.run(x).items():
            np.testing.assert_array_equal(trace[f"layer0_{name}"], values)
        np.testing.assert_array_equal(
            trace["model_output0"].ravel(), trace["layer0_output"].ravel()
        )
        np.testing.assert_array_equal(trace["layer0_last_cell"], trace["layer0_cell"][:, -1])


def test_integer_signals_come_with_their_scales(tmp_path):
    trace = written(tmp_path, chain_experiment(X, LAYER), "int8")
    codes = trace["layer0_output"].astype(int) - trace["layer0_output_zero_point"]
    assert trace["layer0_output"].dtype == np.int8
    assert trace["what_if"]
    np.testing.assert_allclose(codes * trace["layer0_output_scale"], trace["model_output0"], 1e-6)


def test_a_call_too_long_to_hold_is_streamed_to_the_same_file(tmp_path, monkeypatch):
    layer = gatescope.build_layer(bidirectional=True)
    whole = written(tmp_path, chain_experiment(X, layer))
    monkeypatch.setattr(execution, "MAX_TRACED_VALUES", 2000)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 400)
    monkeypatch.setattr(npz_stream, "_BAND_BYTES", 100)
    streamed = written(tmp_path, chain_experiment(X, layer))
    assert streamed.keys() == whole.keys()
    for key in whole:
        np.testing.assert_array_equal(streamed[key], whole[key], err_msg=key)


def onnx_experiment(folder, direction, lengths, tail=False):
    """An LSTM that gives all its steps and its final states, on time-major sequences."""
    constants = onnx_models.weights(directions=1 + (direction == "bidirectional"))
    names = ["y", "h", "c"]
    nodes = [helper.make_node("LSTM", ["x", *constants], names, hidden_size=4, direction=direction)]
    if tail:
        nodes.append(helper.make_node("Softmax", ["y"], ["over_time"], axis=0))
        names = ["over_time"]
    inputs = [onnx_models.value("x", ["time", "batch", 3])]
    proto = onnx_models.model(nodes, inputs, list(map(onnx_models.value, names)), constants)
    data = Dataset([{"x": onnx_models.noise(1, steps, 1, 3, seed=steps)} for steps in lengths])
    return Experiment(gatescope.load(onnx_models.saved(proto, folder)), data)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_a_final_layers_output_is_never_held_whole(tmp_path, monkeypatch, direction):
    experiment = onnx_experiment(tmp_path, direction, (101, 12, 70))
    variant = experiment.variant(Settings())
    runs = [experiment.run(variant, [episode]) for episode in range(3)]
    monkeypatch.setattr(execution, "MAX_TRACED_VALUES", 250)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 8)
    monkeypatch.delattr(execution, "output_only")
    trace = written(tmp_path, experiment)
    for row, run in enumerate(runs):
        y, h, c = (output.data[0] for output in run.outputs)
        np.testing.assert_array_equal(trace["model_output0"][: len(y), :, row], y[:, :, 0])
        assert not trace["model_output0"][len(y) :, :, row].any()
        np.testing.assert_array_equal(trace["model_output1"][:, row], h[:, 0])
        np.testing.assert_array_equal(trace["model_output2"][:, row], c[:, 0])


def test_later_operators_see_all_steps_at_once_and_run_only_if_selected(tmp_path, monkeypatch):
    experiment = onnx_experiment(tmp_path, "forward", (101,), tail=True)
    monkeypatch.setattr(execution, "MAX_TRACED_VALUES", 250)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 8)
    whole = written(tmp_path, experiment)
    np.testing.assert_allclose(whole["model_output0"].sum(axis=0), 1, 1e-5)
    monkeypatch.delattr(execution, "output_only")
    selected = written(tmp_path, experiment, signals=["cell"])
    np.testing.assert_array_equal(selected["layer0_cell"], whole["layer0_cell"])


def test_unequal_lengths_are_padded_and_listed(tmp_path):
    data = Dataset([{"input": X[None, :1, :9]}, {"input": X[None, 1:2]}])
    trace = written(tmp_path, Experiment(chain_model(LAYER), data))
    assert trace["layer0_lengths"].tolist() == [9, 30]
    assert trace["layer0_output"][0, 8].any()
    assert not trace["layer0_output"][0, 9:].any()


def test_signals_can_be_selected(tmp_path):
    trace = written(tmp_path, chain_experiment(X, LAYER), signals=["forget_gate"])
    assert [key for key in trace if key.startswith(("layer", "model"))] == ["layer0_forget_gate"]
    with pytest.raises(gatescope.DataError, match="no signal 'gate'"):
        written(tmp_path, chain_experiment(X, LAYER), signals=["gate"])


def test_a_cancelled_or_impossible_write_leaves_nothing(tmp_path):
    def cancel(share, activity):
        if share > 0.8:
            raise CancelledError

    with pytest.raises(CancelledError):
        written(tmp_path, chain_experiment(X, LAYER), progress=cancel)
    with pytest.raises(WriteError, match="missing"):
        written(tmp_path / "missing", chain_experiment(X, LAYER))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("most_traced", [1 << 23, 1])
def test_carried_backward_calls_give_one_file_however_they_are_cut(
    tmp_path, monkeypatch, most_traced
):
    experiment = chain_experiment(X, gatescope.build_layer(bidirectional=True), state="carry")
    whole = written(tmp_path, experiment)
    monkeypatch.setattr("gatescope.run.chunking.CHUNK_CALLS", 2)
    monkeypatch.setattr(execution, "MAX_TRACED_VALUES", most_traced)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 400)
    cut = written(tmp_path, experiment)
    assert cut.keys() == whole.keys()
    for key in whole:
        np.testing.assert_array_equal(cut[key], whole[key], err_msg=key)
