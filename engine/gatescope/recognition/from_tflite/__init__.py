"""Cells that a .tflite file spells out as WHILE loops or primitive operators."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from gatescope.formats.tflite.dequantize import dequantized
from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.cut import Cut
from gatescope.graph.program import Runnable
from gatescope.graph.structure import Graph, Operator
from gatescope.host.litert_graph import LiteRTGraph
from gatescope.layers import Origin
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.finder import recognise
from gatescope.recognition.from_tflite.idioms import folded, is_wide_product
from gatescope.recognition.from_tflite.operators import meaning_of
from gatescope.recognition.listing import Call, Listing, Meaning, Values
from gatescope.recognition.wires import Shape

_ORIGIN = Origin("tflite", runtime="litert")
_SIGNS_OF_A_CELL = frozenset({"WHILE", "FULLY_CONNECTED", "BATCH_MATMUL"})
#: The size that free axes are traced with.
_FREE_SIZE = 3


def spelled_cuts(file: TfliteFile) -> tuple[list[Cut], list[str]]:
    """The main subgraph's spelled-out layers, and why whatever resembles one is left out."""
    main = file.main
    if not any(o.name in _SIGNS_OF_A_CELL or is_wide_product(main, o) for o in main.operators):
        return [], []
    found = recognise(_TfliteListing(file, _FREE_SIZE), _ORIGIN)
    if found.refusals and any(main.operands[tensor].signature for tensor in main.inputs):
        # Older converters declare a free batch, yet build loops that only take one row.
        again = recognise(_TfliteListing(file, free_batch=1), _ORIGIN)
        found = again if len(again.cuts) > len(found.cuts) else found
    return found.cuts, found.refusals


@dataclass(frozen=True)
class _While:
    condition: Graph
    body: Graph

    def enter(self, operands: Values) -> Values:
        return operands

    def proceeds(self, circuit: Circuit, call: Call, carried: Values) -> bool:
        return bool(circuit.known(call(self.condition, carried)[0]))

    def advance(self, circuit: Circuit, call: Call, carried: Values) -> Values:
        return call(self.body, carried)

    def leave(self, circuit: Circuit, carried: Values) -> Values:
        return carried


class _TfliteListing(Listing):
    def __init__(self, file: TfliteFile, free_batch: int) -> None:
        self._file, self._free_batch = file, free_batch
        self._operands = tuple(operand for graph in file.subgraphs for operand in graph.operands)
        self._firsts = [0, *accumulate(len(graph.operands) for graph in file.subgraphs)]
        self._titles: dict[Operator, str] = {}
        self._stored: dict[Graph, Graph] = {}
        main = self._renumbered(0)
        reads = [o for o in main.operators if o.name == "READ_VARIABLE"]
        assigned = [t for o in main.operators if o.name == "ASSIGN_VARIABLE" for t in o.reads[1:2]]
        self.main = Graph(
            self._operands,
            tuple(replace(o, outputs=()) if o in reads else o for o in main.operators),
            (*main.inputs, *(tensor for read in reads for tensor in read.outputs[:1])),
            (*main.outputs, *assigned),
        )
        self._stored[self.main] = self._stored[main]
        self.loops = {}
        for operator in (operator for operator in main.operators if operator.name == "WHILE"):
            called = [operator.option(f"{part}SubgraphIndex") for part in ("cond", "body")]
            if all(0 < k < len(file.subgraphs) for k in called):
                self.loops[operator] = _While(*map(self._renumbered, called))

    def _renumbered(self, index: int) -> Graph:
        graph, first = self._file.subgraphs[index], self._firsts[index]
        numbers = {tensor: first + tensor for tensor in range(len(graph.operands))}
        operators = tuple(operator.rewired(numbers) for operator in graph.operators)
        ports = (tuple(numbers[t] for t in tensors) for tensors in (graph.inputs, graph.outputs))
        stored = Graph(self._operands, operators, next(ports), next(ports))
        traced = folded(stored)
        self._stored[traced], where = stored, f" of subgraph {index}" if index else ""
        for k, (shown, own) in enumerate(zip(traced.operators, operators, strict=True)):
            self._titles[shown] = f"{own.label} (operator {k}{where})"
        return traced

    def as_stored(self, graph: Graph) -> Graph:
        return self._stored[graph]

    def meaning(self, operator: Operator) -> Meaning | None:
        return meaning_of(operator, self.main)

    def title(self, operator: Operator) -> str:
        return self._titles[operator]

    def shape(self, tensor: int) -> Shape | None:
        operand = self._operands[tensor]
        if operand.dtype is None:
            return None
        free = (self._free_batch, *[_FREE_SIZE] * len(operand.sizes))
        return tuple(
            free[axis] if size is None else size for axis, size in enumerate(operand.sizes)
        )

    def part(self, inputs: Sequence[int], outputs: Sequence[int], in_float: bool) -> Runnable:
        index = bisect_right(self._firsts, outputs[0]) - 1
        own = ([t - self._firsts[index] for t in tensors] for tensors in (inputs, outputs))
        part = extract(self._file, index, *own)
        return LiteRTGraph(dequantized(part) if in_float else part)
