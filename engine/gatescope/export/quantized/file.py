"""Puts the layers into an integer graph, and tells what the file then holds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from gatescope.export.adapter_ops import without_copies
from gatescope.export.preflight import as_written, check_writable
from gatescope.export.splice import spliced
from gatescope.formats.tflite.extract import pruned
from gatescope.formats.tflite.file import Signature, TfliteFile
from gatescope.formats.tflite.integer_draft import IntegerDraft
from gatescope.formats.tflite.operands import FORMS, PRODUCTS
from gatescope.formats.tflite.write_portable import write_direction
from gatescope.graph.cut import Cut
from gatescope.graph.program import Port
from gatescope.graph.structure import Graph, Operator
from gatescope.lowering.translation import CutOutline


def integer_file(outline: CutOutline, shipped: Mapping[Port, Port]) -> TfliteFile:
    """`shipped` has for each port of the float source the model's own, whose names it takes."""
    graph, called = outline.graph, list[Graph]()
    for cut in outline.cuts:
        check_writable(cut.layer)
    fused = {
        cut: as_written(replace(cut.layer, output_maps=()))
        for cut in outline.cuts
        if cut.layer.precision != "portable"
    }
    draft_graph = spliced(graph, fused)
    draft = IntegerDraft(draft_graph.operands, draft_graph.operators)
    results: dict[int, int] = {}
    for cut in (cut for cut in outline.cuts if cut not in fused):
        results |= _write_portable(draft, called, cut)
    draft.operators = [
        replace(operator, inputs=tuple(results.get(tensor, tensor) for tensor in operator.inputs))
        for operator in draft.operators
    ]
    own = {port.name: shipped[port] for port in shipped}
    aliases: dict[int, str] = {}
    for tensor in (*graph.inputs, *graph.outputs):
        port = own.get(aliases.setdefault(tensor, graph.key(tensor)))
        if port is not None:
            draft.operands[tensor] = replace(draft.operands[tensor], name=port.name)
            aliases[tensor] = port.alias or port.name
    main = _without_double_reshapes(without_copies(draft.finish(graph.inputs, graph.outputs)))
    inputs, outputs = ({aliases[t]: t for t in side} for side in (main.inputs, main.outputs))
    signature = Signature("serving_default", 0, inputs, outputs)
    return pruned(TfliteFile((main, *called), (signature,)))


def _write_portable(draft: IntegerDraft, called: list[Graph], cut: Cut) -> dict[int, int]:
    """Add a layer's operators. Returns the tensor that takes the place of each of the cut's."""
    (x,), results = cut.inputs, dict[int, int]()
    mask = next((link.tensor for link in cut.reads if link.signal == "mask"), None)
    for k in range(len(cut.layer.cells)):
        start = {link.signal: link.tensor for link in cut.states if link.direction == k}
        wanted = {link.signal: link.tensor for link in cut.writes if link.direction == k}
        if wanted:
            given = x.tensor, start.get("output"), start.get("cell"), mask
            made = write_direction(draft, called, cut.layer, k, *given, sequence="output" in wanted)
            own = {"output": made.sequence, "state": made.output, "cell": made.cell}
            results |= {tensor: cast(int, own[signal]) for signal, tensor in wanted.items()}
    return results


def _without_double_reshapes(graph: Graph) -> Graph:
    def direct(operator: Operator) -> Operator:
        before = graph.producer(operator.input(0))
        if operator.name == "RESHAPE" and before is not None and before.name == "RESHAPE":
            return direct(replace(operator, inputs=(before.inputs[0], *operator.inputs[1:])))
        return operator

    return replace(graph, operators=tuple(map(direct, graph.operators)))


def operator_names(file: TfliteFile) -> tuple[str, ...]:
    return tuple(sorted({op.label for graph in file.subgraphs for op in graph.operators}))


def macs_per_step(file: TfliteFile, steps: int) -> int:
    """Multiplications with weights: one pass of each loop, and a step's share of the rest."""

    def count(graph: Graph, operator: Operator) -> float:
        if operator.name in FORMS:  # it takes all the steps at once
            matrices = (graph.operands[t] for t in operator.reads[1:])
            rows = (
                graph.operands[operator.inputs[0]].size
                / graph.operands[operator.inputs[0]].shape[-1]
            )
            return rows * sum(m.size for m in matrices if m.data is not None and len(m.shape) == 2)
        if operator.name not in PRODUCTS:
            return 0
        weights, result = graph.operands[operator.inputs[1]], graph.operands[operator.outputs[0]]
        return result.size * weights.size / result.shape[-1]

    totals = [sum(count(graph, op) for op in graph.operators) for graph in file.subgraphs]
    return round(totals[0] / steps + sum(totals[1:]))
