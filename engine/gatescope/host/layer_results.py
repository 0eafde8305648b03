"""What a layer hands back to the graph, however its calls were run: joined, singly or in blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatescope.graph.site import LayerResult, Site
from gatescope.layers import GATES, Array, State, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed, Trace, join_feeds, join_traces, stack_states
from gatescope.runtimes.blocks import Walk, block_steps
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress

LayerRun = tuple[Feed, Trace | None, LayerResult]


def calls_to_time(tensor: Tensor, calls: int) -> Tensor:
    """[calls * rows, time, width] as [rows, calls * time, width]."""
    _, steps, width = tensor.shape
    by_call = tensor.reshaped(calls, -1, steps, width)
    return by_call.swapped(0, 1).reshaped(-1, calls * steps, width)


def _time_to_calls(tensor: Tensor, calls: int) -> Tensor:
    """The inverse of `calls_to_time`."""
    rows, _, width = tensor.shape
    return tensor.reshaped(rows, calls, -1, width).swapped(0, 1).reshaped(calls * rows, -1, width)


def result_of(site: Site, signals: Mapping[str, Tensor], state: tuple[State, ...]) -> LayerResult:
    # A view would keep all the signals' buffer alive in the next layer's feed.
    output = replace(signals["output"], data=signals["output"].data.copy())
    if not site.needs_cell or "cell" not in signals:
        return LayerResult(output, state)
    gates = {gate: signals[gate] for gate in GATES["lstm"]}
    return LayerResult(output, state, signals["cell"], gates)


def result_by_call(site: Site, trace: Trace, calls: int) -> LayerResult:
    """A forward layer's result for each of the calls that its trace joins."""
    wanted = trace.keys() if site.needs_cell else trace.keys() & {"output", "cell"}
    signals = {name: _time_to_calls(trace.signals[name], calls) for name in wanted}
    last = Tensor(signals["output"].data[:, -1], trace.state[0].output.quantization)
    cell = signals["cell"][:, -1] if "cell" in signals else None
    return result_of(site, signals, (State(last, cell),))


def join_layer_runs(runs: Sequence[LayerRun], one_sequence: bool) -> LayerRun:
    feeds, traces, results = zip(*runs, strict=True)
    cells = [result.cell for result in results if result.cell is not None]
    states = zip(*(result.state for result in results), strict=True)
    result = LayerResult(
        concatenate([result.output for result in results], 0),
        tuple(map(stack_states, states)),
        concatenate(cells, 0) if cells else None,
        {gate: concatenate([r.gates[gate] for r in results], 0) for gate in results[0].gates},
    )
    whole = None if any(trace is None for trace in traces) else join_traces(traces, 1)
    return join_feeds(feeds, int(one_sequence)), whole, result


def output_only(runner: LayerRunner, feed: Feed, progress: Progress) -> LayerResult:
    data: Array | None = None
    # Half blocks, since the whole output is held beside them.
    for block in Walk(runner).blocks(feed, progress, -(-block_steps([runner], feed) // 2)):
        output = block.trace.signals["output"]
        if data is None:
            data = np.empty((feed.batch, feed.steps, output.shape[2]), output.data.dtype)
        data[:, block.start : block.stop] = output.data
    assert data is not None
    return LayerResult(Tensor(data, output.quantization), block.final_state)
