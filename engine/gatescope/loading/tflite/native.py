"""Runs a whole .tflite file in the real LiteRT or TFLite Micro, in the child process."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.data.dataset import Dataset
from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.pack import pack
from gatescope.graph.cut import Cut, Link, as_sequences
from gatescope.graph.program import Port, Values, calls_in
from gatescope.graph.structure import Graph, Operand
from gatescope.host import litert
from gatescope.host.litert_interpreters import Target, installed, open_interpreter
from gatescope.layers import RUNTIME_NAMES, Array, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.loading.tflite import read
from gatescope.loading.tflite.graph import TfliteGraph
from gatescope.util import child
from gatescope.util.progress import Progress, silent

_CALLS_A_TRIP = 256


@dataclass(frozen=True, eq=False)
class TfliteRun:
    """Consecutive calls. Layers are keyed by index, and left out where the file hides the values.

    Layer tensors are [batch, time, features]: carried calls join along time, others along batch.
    """

    outputs: tuple[Tensor, ...]  # each [calls, ...]
    layer_inputs: Mapping[int, Tensor]
    layer_outputs: Mapping[int, Tensor]


def run_native(
    content: bytes,
    data: Dataset,
    carry: bool,
    target: Target = "litert",
    ports: Sequence[Port] | None = None,
    assume: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Iterator[TfliteRun]:
    """A run for each group of the data, or with state reset for each few hundred calls.

    `ports` are the inputs that the data was fitted to, if not this file's; they pair with the
    file's in order. Raises `HostError` if the runtime refuses the file or crashes.
    """
    if not installed(target):
        raise UnsupportedError(f"{RUNTIME_NAMES[target]} is not installed")
    model = read(content, assume or {})
    graph = model.graph
    if not isinstance(graph, TfliteGraph):
        raise UnsupportedError(" ".join(model.notes) or "the file has no recurrent layer")
    content = pack(graph.file) if graph.entry else content
    total, done = sum(map(calls_in, data.groups)), 0
    for group in data.groups:
        size = calls_in(group) if carry else _CALLS_A_TRIP
        for first in range(0, calls_in(group), size):
            progress(done / total, f"Running {RUNTIME_NAMES[target]}")
            piece = {name: values[first : first + size] for name, values in group.items()}
            calls = _calls(graph, piece, ports or graph.inputs, carry)
            reply = child.call(run_whole, content, graph.file.subgraphs, target, calls)
            yield _named(graph, dict(zip(calls.fetch, reply.fetched, strict=True)), carry)
            done += calls.count


def run_whole(
    content: bytes, graphs: Sequence[Graph], target: Target, calls: litert.Trip
) -> litert.Reply:
    """In the child. Only a new interpreter starts resource variables afresh."""
    has_resources = any(operator.name == "VAR_HANDLE" for operator in graphs[0].operators)
    if calls.state is not None or not has_resources:
        reply = litert.run_calls(open_interpreter(content, graphs, target), calls)
        return replace(reply, state={})
    replies = []
    for k in range(calls.count):
        one = replace(calls, count=1, inputs={t: x[k : k + 1] for t, x in calls.inputs.items()})
        replies.append(litert.run_calls(open_interpreter(content, graphs, target), one).fetched)
    return litert.Reply([np.concatenate(parts) for parts in zip(*replies, strict=True)], {})


def _calls(graph: TfliteGraph, piece: Values, ports: Sequence[Port], carry: bool) -> litert.Trip:
    main, count = graph.file.main, calls_in(piece)
    program = graph.program([cut.layer for cut in graph.cuts], "shipped", {})
    by_name = {
        link.target: np.broadcast_to(link.initial, (count, *link.initial.shape))
        for link in program.feedback
    }
    for given, port in zip(ports, graph.inputs, strict=True):
        by_name[port.name] = port.encoded(piece[given.name], given)
    explicit = [pair for pair in graph.pairs if carry and pair.target in main.inputs]
    links = [link for cut in graph.cuts for links in _readable(cut) for link in links]
    return litert.Trip(
        count,
        {tensor: by_name[graph.main.key(tensor)] for tensor in main.inputs},
        tuple(dict.fromkeys((*main.outputs, *(link.tensor for link in links)))),
        tuple(k for k, operand in enumerate(main.operands) if operand.variable),
        {} if carry else None,
        {pair.target: (pair.source, pair.feedback(main)) for pair in explicit},
    )


def _readable(cut: Cut) -> tuple[Sequence[Link], Sequence[Link]]:
    """The links that hold a layer's whole input, in time order, and its output, by direction."""
    inputs = () if any(link.handed_over for link in cut.inputs) else cut.inputs
    one_step = len(cut.inputs) == 1 and "t" not in cut.inputs[0].axes
    whole = {
        link.direction: link
        for link in cut.writes
        if link.signal == "output" and not link.handed_over and ("t" in link.axes or one_step)
    }
    wanted = [None] if None in whole else range(len(cut.layer.cells))
    return inputs, [whole[k] for k in wanted] if all(k in whole for k in wanted) else ()


def _named(graph: TfliteGraph, fetched: Mapping[int, Array], carry: bool) -> TfliteRun:
    operands: Sequence[Operand] = graph.file.main.operands
    calls = len(next(iter(fetched.values())))

    def joined(cut: Cut, links: Sequence[Link], axis: int) -> Tensor:
        parts = [
            Tensor(as_sequences(fetched[link.tensor], link), operands[link.tensor].format)
            for link in links
        ]
        whole = concatenate(parts, axis)
        if not (carry and cut.continues):
            return whole
        _, steps, width = whole.shape
        by_row = whole.reshaped(calls, -1, steps, width).swapped(0, 1)
        return by_row.reshaped(-1, calls * steps, width)

    readable = [(cut, *_readable(cut)) for cut in graph.cuts]
    return TfliteRun(
        tuple(
            Tensor(fetched[t], operands[t].format, graph.main.key(t))
            for t in graph.file.main.outputs
        ),
        {cut.layer.index: joined(cut, links, 1) for cut, links, _ in readable if links},
        {cut.layer.index: joined(cut, links, 2) for cut, _, links in readable if links},
    )
