"""A float source as programs: its sketch, to be measured, and its integer graph, to be run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.program import Port, Program, Runnable
from gatescope.graph.schedule import schedule
from gatescope.graph.structure import Graph
from gatescope.host.litert_graph import LiteRTGraph
from gatescope.layers import Array, Layer
from gatescope.lowering.integer_graph import Widths, edge_format, integer_graph
from gatescope.lowering.measurement import MeasuredPart, Measurement
from gatescope.lowering.source import FloatSource
from gatescope.lowering.translation import CutOutline, Shaping, translate
from gatescope.splitting.tflite import TfliteSplitter
from gatescope.util.memo import Memo

#: One call of the data, as `Program.resize` takes it.
Call = Sequence[Array]

_SHAPES_KEPT = 64


class Lowering:
    """Lowers one source for any shapes. `ports` are those that the data was fitted to."""

    def __init__(self, source: FloatSource, ports: Sequence[Port], shaping: Shaping) -> None:
        self.source, self.shaping, self._ports = source, shaping, ports
        self._outlines, self._programs = Memo(_SHAPES_KEPT), Memo(_SHAPES_KEPT)

    def outline(self, call: Call, shaping: Shaping | None = None) -> CutOutline:
        shaping = shaping or self.shaping
        pairs = zip(self.source.program.inputs, self._ports, call, strict=True)
        inputs = {port.name: port.encoded(np.asarray(x), own) for port, own, x in pairs}
        key = shaping, *(x.shape for x in call)
        return self._outlines.get(key, lambda: translate(self.source, inputs, shaping))

    def measuring(self, call: Call, measurement: Measurement) -> Program:
        """The sketch in NumPy. Running it fills the measurement."""

        def part(graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
            own = graph.part(inputs, outputs).in_running_order().compacted()[0]
            return MeasuredPart(own, measurement)

        program = self._program(self.outline(call), part)
        return replace(program, resize=lambda other: self.measuring(other, measurement))

    def integer(
        self, call: Call, measurement: Measurement, layers: Sequence[Layer], widths: Widths
    ) -> Program:
        """The integer operators in LiteRT, around these layers."""

        def part(graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
            return LiteRTGraph(extract(TfliteFile((graph,)), 0, inputs, outputs))

        def make() -> Program:
            written = integer_graph(outline, measurement, layers, widths)
            splitter = TfliteSplitter(TfliteFile((written.graph,)))
            return replace(self._program(written, part), splitter=splitter)

        outline = self.outline(call)
        edges = tuple(
            edge_format(layer, link)
            for layer, cut in zip(layers, outline.cuts, strict=True)
            for link in (*cut.reads, *cut.writes)
        )
        program = self._programs.get((outline, measurement, edges, widths), make)
        return replace(
            program, resize=lambda other: self.integer(other, measurement, layers, widths)
        )

    def _program(
        self, outline: CutOutline, part: Callable[[Graph, Sequence[int], Sequence[int]], Runnable]
    ) -> Program:
        graph, source = outline.graph, self.source.program
        operands = {graph.key(t): graph.operands[t] for t in (*graph.inputs, *graph.outputs)}

        def ports(float_ports: Sequence[Port]) -> tuple[Port, ...]:
            pairs = ((port, operands[port.name]) for port in float_ports)
            return tuple(
                replace(p, dtype=np.dtype(o.dtype), quantization=o.format) for p, o in pairs
            )

        steps = schedule(
            graph, outline.cuts, graph.inputs, graph.outputs, lambda *ends: part(graph, *ends)
        )
        feedback = tuple(pair.feedback(graph) for pair in outline.pairs)
        return Program(ports(source.inputs), ports(source.outputs), tuple(steps), feedback)
