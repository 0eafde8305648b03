"""Streaming models give what their runtime's frame loop gives, whether or not they are split."""

import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.edits.settings import Settings
from gatescope.errors import HostError
from gatescope.formats.tflite.file import options
from gatescope.graph.program import Segment
from gatescope.host import execution
from gatescope.host.execution import Execution
from gatescope.loading.tflite.native import run_native
from gatescope.run import chunking
from gatescope.util import child
from tests.support.onnx_models import assert_same, noise, value
from tests.support.streaming import (
    WIDTH,
    OnnxStream,
    onnx_frame_loop,
    tflite_frame_loop,
    tflite_stream,
)
from tests.support.tflite_graphs import Builder, experiment_on, saved, shown_outputs

FRAMES, CHUNK = 17, 7
HALF = np.float32(0.5)


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """How many calls each pass through the steps took. Chunks are short, to be carried between."""
    counts, real = [], Execution._pass
    monkeypatch.setattr(chunking, "CHUNK_CALLS", CHUNK)
    monkeypatch.setattr(Execution, "_pass", lambda e, x, n: counts.append(n) or real(e, x, n))
    return counts


def gru(m, x, name="state"):
    y, h = m.layer("GRU", x, m.state(name))
    m.hand_on(name, h)
    return y


def convolution_caches(m):
    before = m.join(m.state("cache", 4), "x")
    m.hand_on("cache", m.rows(before, 1, 5))
    after = m.join(m.state("late_cache", 9), gru(m, m.convolution(before, 3, dilation=2)))
    m.hand_on("late_cache", m.rows(after, 1, 10))  # longer than a chunk
    return m.convolution(after, 2, dilation=9)


def packed(m):
    """Two layers' states, a cache and a row that nothing touches, scattered into one tensor."""
    state = m.state("state", 6)
    window = m.join(m.rows(state, 3, 5), "x")
    y, h, c = m.layer("LSTM", m.convolution(window, 3), m.rows(state, 2, 3), m.rows(state, 0, 1))
    y, g = m.layer("GRU", y, m.rows(state, 1, 2))
    new = m.join(c, g, h, m.rows(window, 1, 3))
    m.hand_on("state", m.op("ScatterND", state, np.arange(5)[:, None], new))
    return y


def taps_of_a_ring(m):
    """No tensor holds the next value of what the convolution reads."""
    ring = m.state("cache", 5)
    m.hand_on("cache", m.join(m.op("Tanh", "x"), m.rows(ring, 0, 4)))
    return gru(m, m.op("Add", "x", m.convolution(m.rows(ring, 0, 5, 2), 3)))


def cache_across_a_layer(m):
    m.hand_on(m.state("cache"), m.op("Neg", "x"))
    return m.op("Add", gru(m, "x"), "cache")


def output_reads_state(m):
    return m.op("Sub", gru(m, "x"), "state")


def one_layer_seeds_another(m):
    first, h = m.layer("GRU", "x", m.state("state"))
    m.hand_on("state", h)
    return m.layer("GRU", first, "state")[0]


def running_mean(m):
    mean = m.op("Mul", m.op("Add", m.state("mean_state"), m.op("Abs", "x")), HALF)
    m.hand_on("mean_state", mean)
    return gru(m, m.op("Sub", "x", mean))


def echo_of_three_frames(m):
    line = m.state("cache", 3)
    y = m.op("Add", gru(m, "x"), m.op("Mul", m.rows(line, 0, 1), HALF))
    m.hand_on("cache", m.join(m.rows(line, 1, 3), y))
    return y


def sized_by_shapes(m):
    y = m.op("Reshape", m.op("Flatten", gru(m, "x")), m.op("Shape", "state"))
    return m.op("CumSum", y, 2)  # it has no rule for batches


def output_feeds_input(m):
    y = gru(m, m.op("Add", "x", m.state("cache")))
    m.hand_on("cache", m.op("Tanh", y))
    return y


def swapped_states(m):
    y, h = m.layer("GRU", "x", m.state("state"))
    y, g = m.layer("GRU", y, m.state("other_state"))
    m.hand_on("state", g)
    m.hand_on("other_state", h)
    return y


def reversed_units(m):
    y, h = m.layer("GRU", "x", m.state("state"))
    m.hand_on("state", m.op("Gather", h, np.arange(WIDTH)[::-1], axis=2))
    return y


def leaking_state(m):
    y, h = m.layer("GRU", "x", m.state("state"))
    m.hand_on("state", m.op("Mul", h, HALF))
    return y


def cell_left_out(m):
    y, h, _ = m.layer("LSTM", "x", m.state("state"))
    m.hand_on("state", h)
    return y


def rotating(m):
    ring = m.state("cache", 2)
    m.hand_on("cache", m.join(m.rows(ring, 1, 2), m.rows(ring, 0, 1)))
    return m.op("Add", gru(m, "x"), m.rows(ring, 0, 1))


def sized_by_values(m):
    count = m.op("Size", m.op("NonZero", m.op("Relu", "x")))
    return m.op("Add", gru(m, "x"), m.op("Cast", count, to=1))


SPLIT = (
    *(convolution_caches, packed, taps_of_a_ring, cache_across_a_layer, output_reads_state),
    *(one_layer_seeds_another, running_mean, echo_of_three_frames, sized_by_shapes),
)
LOOPED = (
    *(output_feeds_input, swapped_states, reversed_units, leaking_state, cell_left_out),
    *(rotating, sized_by_values),
)


def opened(wiring, x=None, **settings):
    stream = OnnxStream()
    content, assume = stream.finish(wiring(stream))
    x = {"x": noise(FRAMES, 1, 1, WIDTH)} if x is None else x
    return content, x, gatescope.Session(content, x, assume=assume, **settings)


def outputs_of(session):
    trace = session.run(signals="model_output")
    return [trace[f"model_output{j}"] for j in range(len(session.model.graph.outputs))]


def without_splitter(session):
    variant = session.experiment.variant(session.settings)
    return variant, replace(variant, program=replace(variant.program, splitter=None))


@pytest.mark.parametrize("wiring", [*SPLIT, *LOOPED])
def test_every_output_is_that_of_onnx_runtimes_frame_loop(wiring, passes):
    content, x, session = opened(wiring)
    assert_same(outputs_of(session), onnx_frame_loop(content, x))
    assert passes == ([7, 7, 3] if wiring in SPLIT else [1] * FRAMES)


def test_calls_may_have_several_steps_and_rows(passes):
    m, x = OnnxStream(steps=3, batch=2), {"x": noise(FRAMES, 3, 2, WIDTH)}
    window = m.join(m.state("cache", 4), "x")
    m.hand_on("cache", m.rows(window, 3, 7))
    afresh = m.layer("RNN", m.convolution(window, 5))[0]
    content, assume = m.finish(gru(m, afresh))
    session = gatescope.Session(content, x, assume=assume)
    assert_same(outputs_of(session), onnx_frame_loop(content, x))
    assert passes == [7, 7, 3]


def test_a_fused_layer_keeps_its_variables_beside_a_cache(tmp_path, passes):
    b = Builder()
    x, cache = b.input((1, 1, WIDTH)), b.input((1, 1, WIDTH), name="cache")
    mixed = b.apply("ADD", [x, cache], b.result((1, 1, WIDTH)), options("AddOptions"))
    y = b.dense(b.layer(gatescope.build_layer(inputs=WIDTH, units=5), mixed), 3)
    path = saved(b.file(y, b.unary("TANH", x)), tmp_path)
    pair = {"state.cache": b.operands[-1].name}
    experiment = experiment_on(path, noise(FRAMES, 1, 1, WIDTH), assume=pair)
    found = shown_outputs(experiment, experiment.variant(Settings()))
    (native,) = run_native(path.read_bytes(), experiment.data, True, assume=pair)
    assert_same(found, [output.real for output in native.outputs])
    assert passes == [7, 7, 3]


def test_a_flag_that_clears_the_state_is_heeded():
    def flagged(m):
        m.others.append(value("keep", [1]))
        y, h = m.layer("GRU", "x", m.op("Mul", m.state("state"), "keep"))
        m.hand_on("state", h)
        return y

    keep = (np.arange(FRAMES) != 9).astype(np.float32)[:, None]
    content, x, session = opened(flagged, {"x": noise(FRAMES, 1, 1, WIDTH), "keep": keep})
    assert_same(outputs_of(session), onnx_frame_loop(content, x))


@pytest.mark.parametrize("wiring", [packed, running_mean])
def test_each_episode_starts_afresh(wiring):
    episodes = [noise(count, 1, 1, WIDTH, seed=count) for count in (9, 1, 5)]
    content, _, session = opened(wiring, episodes)
    loops = [onnx_frame_loop(content, {"x": x}) for x in episodes]
    assert_same(outputs_of(session), [np.concatenate(parts) for parts in zip(*loops, strict=True)])


@pytest.mark.parametrize("precision", ["shipped", "int8"])
@pytest.mark.parametrize("wiring", [packed, one_layer_seeds_another])
def test_traces_are_those_of_single_calls(wiring, precision):
    session = opened(wiring, precision=precision)[2]
    split, looped = map(session.experiment.run, without_splitter(session))
    for k, trace in looped.traces.items():
        assert_same([split.traces[k][name] for name in trace], list(trace.values()), 1e-6)


def test_state_outputs_are_only_built_for_those_who_ask():
    content, x, session = opened(packed)
    variant = session.experiment.variant(session.settings)
    result, state = next(session.experiment.chunks(variant, results_only=True)).outputs
    assert (result.data.size, state.data.size) == (CHUNK * WIDTH, 0)
    alone = session.run(signals="model_output1")["model_output1"]
    assert_same([alone], onnx_frame_loop(content, x)[1:])


def test_a_layers_input_is_the_same_where_the_run_stops_at_it():
    session = opened(packed)[2]
    experiment, (variant, looped) = session.experiment, without_splitter(session)
    stopped = [feed.input.data for feed in experiment.feeds(variant, 1, 0)]
    assert_same([np.concatenate(stopped, 1)], [experiment.run(looped).feeds[1].input.data])


@pytest.mark.parametrize(
    ("form", "is_split"),
    [
        ({}, True),
        ({"variables": True}, True),
        ({"precision": "int8"}, True),
        ({"precision": "int8", "ports": "float"}, True),
        ({"precision": "int8", "ports": "coarse"}, False),
    ],
)
def test_every_output_is_that_of_literts_frame_loop(form, is_split, passes):
    speller, content = tflite_stream(**form)
    frames = noise(FRAMES, 1, WIDTH) / 2
    session = gatescope.Session(content, frames)
    assert session.state == "carry"
    assert_same(outputs_of(session), tflite_frame_loop(speller, content, frames))
    assert passes == ([7, 7, 3] if is_split else [1] * FRAMES)


def test_a_long_frame_loop_runs_in_the_child_with_the_same_bits(monkeypatch, passes):
    session = opened(output_feeds_input)[2]
    here = session.run()
    monkeypatch.setattr(execution, "FEWEST_TRIPS_TO_SAVE", 8)
    passes.clear()
    there = session.run()
    assert len(passes) == FRAMES % CHUNK  # the short last chunk continues the child's state
    assert_same([there[key] for key in here], list(here.values()), 0)


class Crashing:
    def run(self, inputs, calls, memory=None):
        os.kill(os.getpid(), signal.SIGSEGV)


def test_a_crash_in_the_childs_frame_loop_becomes_a_message(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # for the child to find `Crashing`
    child.stop()
    _, x, session = opened(output_feeds_input)
    variant = session.experiment.variant(session.settings)
    steps = (Segment(Crashing(), (), ()), *variant.program.steps)
    monkeypatch.setattr(execution, "FEWEST_TRIPS_TO_SAVE", 8)
    with pytest.raises(HostError, match="the runtime crashed"):
        Execution(replace(variant.program, steps=steps), variant.runners, True).advance(x)
