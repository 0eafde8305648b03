import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.layers import Tensor, signals_of
from gatescope.layers.trace import Feed, join_traces
from gatescope.runtimes.blocks import Walk
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.layers import noise

X = noise(2, 23, 4)


def assert_same(trace, other):
    assert list(trace) == list(other)
    for name in trace:
        np.testing.assert_array_equal(trace[name], other[name], err_msg=name)
        np.testing.assert_array_equal(trace.events(name), other.events(name), err_msg=name)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_stepping_equals_a_whole_run(kind, precision):
    runner = gatescope.prepare(gatescope.build_layer(kind), precision=precision, calibration=X)
    steps = [runner.step(X[:, 0])]
    for t in range(1, X.shape[1]):
        steps.append(runner.step(X[:, t], steps[-1].state))
    assert tuple(steps[0]) == signals_of(kind)
    assert_same(join_traces(steps, 1), runner.run(X))


def test_buffers_are_reused_and_each_run_starts_afresh():
    runner = gatescope.prepare(gatescope.build_layer())
    first = runner.run(-X)
    second = runner.run(X, out=first)
    assert np.shares_memory(first["cell"], second["cell"])
    assert_same(second, runner.run(X))


def test_blocks_of_a_bidirectional_layer_replay_the_whole():
    runner = LayerRunner(gatescope.build_layer(bidirectional=True), "textbook")
    feed = Feed(Tensor(X))
    replays = [runner.trace(block.feed) for block in Walk(runner).blocks(feed, steps=5)]
    assert_same(join_traces(replays, 1), runner.trace(feed))


@pytest.mark.parametrize("masked_output", ["zero", "held"])
def test_masked_steps_are_skipped(masked_output):
    runner = LayerRunner(replace(gatescope.build_layer(), masked_output=masked_output), "textbook")
    mask = np.arange(23) % 3 != 1
    trace = runner.trace(Feed(Tensor(X), mask=np.tile(mask, (2, 1))))
    dense = runner.trace(Feed(Tensor(X[:, mask])))
    np.testing.assert_array_equal(trace["output"][:, mask], dense["output"])
    np.testing.assert_array_equal(trace.state[0].cell.data, dense.state[0].cell.data)
    held = trace["output"][:, 0] if masked_output == "held" else 0
    np.testing.assert_array_equal(trace["output"][:, 1], held)


@pytest.mark.parametrize("x", [X[0], X[..., :3], X[:, :0], X * np.nan, X.astype(str), [[1], []]])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_bad_input_is_a_data_error(x, precision):
    with pytest.raises(gatescope.DataError):
        gatescope.prepare(gatescope.build_layer(), precision=precision).run(x)


def test_importing_the_package_loads_no_heavy_library():
    heavy = "{'numba', 'onnx', 'onnxruntime', 'h5py', 'ai_edge_litert', 'PySide6'}"
    code = f"import sys, gatescope; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
