"""An ONNX graph and its cuts as a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gatescope.errors import DataError, HostError, ModelError, UnsupportedError
from gatescope.formats.onnx.dequantize import dequantized
from gatescope.formats.onnx.file import ONNX, OnnxFile
from gatescope.graph.chain import layers_alone
from gatescope.graph.cut import Cut, numbered
from gatescope.graph.model import CutGraph, Model
from gatescope.graph.program import Port, Program, Rest, Runnable, Segment, StatePair
from gatescope.graph.schedule import schedule
from gatescope.graph.site import Site
from gatescope.graph.state_pairs import StateFlow
from gatescope.graph.structure import Graph
from gatescope.host.onnx_graph import OnnxRuntimeGraph
from gatescope.layers import Layer, Quantization
from gatescope.layers.validation import validate
from gatescope.loading.onnx.axes import AxisFinder
from gatescope.loading.onnx.branches import Guard, guarded
from gatescope.splitting.onnx import OnnxSplitter


class OnnxGraph(CutGraph):
    """An ONNX file or a translated Keras model, with ONNX Runtime for the rest of its operators.

    Its layers' edges are float, so no edit changes a program, and each is made once.
    """

    def __init__(
        self,
        file: OnnxFile,
        shipped: Program,
        pairs: Sequence[StatePair],
        guards: Sequence[Guard],
        streaming: bool,
    ) -> None:
        cuts = [site.cut for site in shipped.sites]
        super().__init__(file.main, cuts, shipped.inputs, shipped.outputs, streaming, pairs)
        self.file = file
        self._shipped, self._guards = shipped, guards

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        return self._in_float if rest == "float" else self._shipped

    def float_part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        return OnnxRuntimeGraph(replace(self.file, main=graph).part(inputs, outputs))

    @cached_property
    def _in_float(self) -> Program:
        file = dequantized(self.file)
        if file is self.file:
            return self._shipped
        steps, splitter = _steps(file, self.cuts, self._guards), _splitter(file, self._guards)
        return replace(self._shipped, steps=steps, splitter=splitter)


def assemble(
    format: str,
    file: OnnxFile,
    cuts: Sequence[Cut],
    assume: Mapping[str, str],
    guards: Sequence[Guard] = (),
) -> Model:
    """The model of a graph whose `cuts` are in graph order."""
    cuts = numbered(file.main, cuts)
    layers = tuple(cut.layer for cut in cuts)
    if not layers:
        return layers_alone(format, (), "")
    for layer in layers:
        validate(layer)
    file = _with_input_roles(file, cuts)
    try:
        steps = _steps(file, cuts, guards)
        finder = AxisFinder(file, steps)
    except (HostError, DataError, ModelError, UnsupportedError) as error:
        return layers_alone(format, layers, str(error))

    main, example = file.main, finder.inputs | finder.base.outputs
    defaults = (t for t, p in zip(main.inputs, file.inputs, strict=True) if p.default is not None)
    flow = StateFlow(main, cuts, ONNX, frozenset(defaults))
    arrays = {tensor: example[main.key(tensor)] for tensor in (*main.inputs, *main.outputs)}
    pairs, assumptions = flow.pairs({t: (x.shape, x.dtype) for t, x in arrays.items()}, assume)
    fed_back = {pair.target for pair in pairs}
    if explicit := bool(pairs) or any(cut.stateful for cut in cuts):
        steps = tuple(_continuing_if_carried(step, flow, fed_back) for step in steps)

    in_time = sorted(step.layer for step in steps if isinstance(step, Site) and step.continues)
    inputs, outputs = finder.ports(set(map(main.key, fed_back)), in_time or range(len(layers)))
    states = set(map(main.key, flow.state_inputs))
    inputs = tuple(_for_data(port, port.name in states) for port in inputs)
    feedback = tuple(pair.feedback(main) for pair in pairs)
    program = Program(inputs, outputs, steps, feedback, splitter=_splitter(file, guards))
    one_step = all(feed.shape[1] == 1 for feed in finder.base.feeds) and not any(
        port.time_axis is not None and port.shape[port.time_axis] is None for port in inputs
    )
    graph = OnnxGraph(file, program, pairs, guards, explicit or (one_step and bool(states)))
    return Model(None, format, layers, graph, tuple(assumptions))


def _steps(
    file: OnnxFile, cuts: Sequence[Cut], guards: Sequence[Guard]
) -> tuple[Segment | Site, ...]:
    def part(inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        return guarded(OnnxRuntimeGraph(file.part(inputs, outputs)), outputs, guards)

    wanted = [*file.main.outputs, *(guard.condition for guard in guards)]
    return tuple(schedule(file.main, cuts, file.main.inputs, wanted, part))


def _splitter(file: OnnxFile, guards: Sequence[Guard]) -> OnnxSplitter:
    return OnnxSplitter(file, {guard.condition: guard.check for guard in guards})


def _for_data(port: Port, is_state: bool) -> Port:
    """A state may be left out. Tokens are whole numbers, even where the file takes floats."""
    if is_state:
        return replace(port, default=np.zeros([size or 1 for size in port.shape], port.dtype))
    return replace(port, dtype=np.dtype("i4")) if port.indices and port.dtype.kind == "f" else port


def _continuing_if_carried(
    step: Segment | Site, flow: StateFlow, fed_back: set[int]
) -> Segment | Site:
    """Where the file says which states are carried, the other layers start afresh each call."""
    if isinstance(step, Segment):
        return step
    continues = step.cut.stateful or bool(fed_back & flow.sources_of(step.cut))
    return replace(step, cut=replace(step.cut, continues=continues))


def _with_input_roles(file: OnnxFile, cuts: Sequence[Cut]) -> OnnxFile:
    """Mark the inputs that index a stored table, and those that give layers their rows' lengths."""
    main, paths = file.main, ONNX.moves | {"If", "Where"}
    rows: dict[int, int] = {}
    for gather in (op for op in main.operators if op.name == "Gather" and len(op.reads) == 2):
        table = main.operands[gather.inputs[0]]
        if table.data is not None and len(table.shape) > 1 and not gather.option("axis"):
            for tensor in main.upstream(gather.inputs[1:], through=lambda op: op.name in paths):
                rows[tensor] = min(table.shape[0], rows.get(tensor, table.shape[0]))
    given = (link.tensor for cut in cuts for link in cut.reads if link.signal == "lengths")
    lengths = main.upstream(given, through=lambda op: op.name in paths or op.name == "TopK")
    inputs = tuple(
        replace(port, indices=rows.get(t), counts_steps=t in lengths and len(port.shape) == 1)
        for t, port in zip(main.inputs, file.inputs, strict=True)
    )
    return replace(file, inputs=inputs)
