"""A graph's inputs and outputs, as the rest of the engine sees them."""

from collections.abc import Sequence

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.cut import Cut
from gatescope.graph.program import Port
from gatescope.graph.structure import DTYPES, Graph, Operand

_KEEPING_AXES = frozenset({"CAST", "DEQUANTIZE", "QUANTIZE", "REVERSE_V2"})
#: For each operator that looks up rows: the positions of the ids and of the table.
_LOOKUPS = {"GATHER": (1, 0), "EMBEDDING_LOOKUP": (0, 1)}


def signature_names(file: TfliteFile) -> dict[int, str]:
    """By tensor: the names that the main graph's inputs and outputs had in their framework."""
    own = [signature for signature in file.signatures if signature.subgraph == 0]
    return {t: name for each in own for name, t in (*each.outputs.items(), *each.inputs.items())}


def input_port(graph: Graph, cuts: Sequence[Cut], tensor: int, is_state: bool) -> Port:
    operand = graph.operands[tensor]
    batch_axis, time_axis = _input_axes(graph, cuts, tensor)
    default = operand.encoded(np.zeros(operand.shape, np.float32)) if is_state else None
    shape, dtype, indices = operand.sizes, _dtype(operand), _vocabulary(graph, tensor)
    return Port(
        graph.key(tensor), shape, dtype, operand.format, batch_axis, time_axis, default, indices
    )


def output_port(graph: Graph, cuts: Sequence[Cut], tensor: int) -> Port:
    operand = graph.operands[tensor]
    axes = _traced(graph, tensor)
    batch_axis = time_axis = None
    for link in (link for cut in cuts for link in cut.writes if link.tensor in axes):
        batch_axis, time_axis = (_axis(link.axes, letter, axes[link.tensor]) for letter in "bt")
    if batch_axis is None:
        batch_axis, time_axis = _axes_by_size(graph, cuts[-1], operand)
        # A second and last axis counts classes, even where there are as many steps.
        time_axis = time_axis if len(operand.shape) > 2 else None
    return Port(
        graph.key(tensor), operand.sizes, _dtype(operand), operand.format, batch_axis, time_axis
    )


def _dtype(operand: Operand) -> np.dtype[np.generic]:
    if operand.type not in DTYPES:
        raise UnsupportedError(f"tensor '{operand.name}' has the type {operand.type}")
    return DTYPES[operand.type]


def _axis(axes: str, letter: str, places: Sequence[int]) -> int | None:
    """Where the axis with this letter went, given where each of `axes` went."""
    return places[axes.index(letter)] if letter in axes and len(axes) == len(places) else None


def _traced(graph: Graph, tensor: int) -> dict[int, list[int]]:
    """A tensor and its sources with the same axes: for each, the tensor's axis for each of its."""
    places = list(range(len(graph.operands[tensor].shape)))
    found = {tensor: places}
    while (producer := graph.producer(tensor)) is not None and producer.reads:
        order = graph.constant(producer.input(1)) if producer.name == "TRANSPOSE" else None
        if order is not None and order.data.size == len(places):
            places = [places[k] for k in np.argsort(order.data.ravel() % len(places))]
        elif producer.name not in _KEEPING_AXES:
            break
        if (tensor := producer.reads[0]) in found:
            break
        found[tensor] = places
    return found


def _input_axes(graph: Graph, cuts: Sequence[Cut], tensor: int) -> tuple[int | None, int | None]:
    for link in (link for cut in cuts for link in cut.reads if not link.handed_over):
        places = _traced(graph, link.tensor).get(tensor)
        if places is not None:
            sources = np.argsort(places).tolist()
            if "t" not in link.axes and graph.operands[tensor].shape[:-1] == (1, 1):
                return 0, 1  # one row of one step, whichever axis the link calls its batch
            return _axis(link.axes, "b", sources), _axis(link.axes, "t", sources)
    return _axes_by_size(graph, cuts[0], graph.operands[tensor])


def _axes_by_size(graph: Graph, cut: Cut, operand: Operand) -> tuple[int | None, int | None]:
    """Batch and time lead, in either order, if their sizes are those that the layer sees."""
    links = [link for link in (*cut.inputs, *cut.writes) if not link.handed_over]
    sizes = dict(zip(links[0].axes, graph.operands[links[0].tensor].shape, strict=False))
    steps = sizes.get("t", len(cut.inputs))
    if operand.shape[:2] == (sizes.get("b"), steps) and (steps > 1 or len(operand.shape) > 2):
        return 0, 1
    if len(operand.shape) > 2 and operand.shape[:2] == (steps, sizes.get("b")) and steps > 1:
        return 1, 0
    return (0 if operand.shape[:1] == (sizes.get("b"),) else None), None


def _vocabulary(graph: Graph, tensor: int) -> int | None:
    """The number of rows in the table that this input indexes, if it does."""
    pending, seen = [tensor], {tensor}
    while pending:
        ids = pending.pop()
        for operator in (graph.operators[k] for k in graph.consumers.get(ids, ())):
            if operator.name in _LOOKUPS and operator.input(_LOOKUPS[operator.name][0]) == ids:
                table = graph.operands[operator.input(_LOOKUPS[operator.name][1])]
                return table.shape[0] if table.shape else None
            if operator.name in ("ADD", "CAST", "RESHAPE", "SELECT", "SELECT_V2"):
                pending += set(operator.outputs) - seen
                seen.update(operator.outputs)
    return None
