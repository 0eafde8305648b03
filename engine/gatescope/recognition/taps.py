"""Maps a quantized recurrence's signals onto the tensors of the file's own operators."""

from collections.abc import Mapping

import numpy as np

from gatescope.layers import Array, Precision, Quantization
from gatescope.recognition.own_operators import FED_BACK, Inlet, OwnOperatorsPlan, Tap
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.recurrence import Recurrence, stacked
from gatescope.recognition.region import region_of
from gatescope.recognition.tracer import Tracer
from gatescope.recognition.wires import Value, Wires


def precision_of(tracer: Tracer, recurrence: Recurrence) -> Precision:
    if recurrence.cell.step is not None:
        return "portable"
    passes = filter(None, map(tracer.pass_of, recurrence.traced_nodes))
    tensors = {tensor for found in passes for tensor in found.operator.outputs}
    formats = [found for found in map(tracer.listing.format, tensors) if found is not None]
    if formats:
        return "int16x8" if all(found.bits == 16 for found in formats) else "int8"
    weights = [tensor for _, _, tensor in recurrence.cell.tensors()]
    products = (node for node in recurrence.traced_nodes if node.kind == "product")
    first_weights = (
        tracer.circuit.constants.stored(node.operands[1].ids[:1, :1]) for node in products
    )
    if any(tensor.quantization is not None for tensor in first_weights):
        return "hybrid"
    return "float16" if any(tensor.data.dtype == np.float16 for tensor in weights) else "float32"


def own_plan(
    tracer: Tracer, recurrence: Recurrence, input_format: Quantization | None
) -> OwnOperatorsPlan:
    """The plan runs one pass of a loop's body, or all the steps that are unrolled."""
    circuit, listing = tracer.circuit, tracer.listing
    steps = recurrence.steps[:1] if recurrence.loop else recurrence.steps
    outputs: dict[int, int] = {}
    taps = []
    for t, step in enumerate(steps):
        blocks = {**step.signals, **recurrence.carried}
        blocks[FED_BACK] = blocks["output"]
        if not recurrence.loop:
            blocks["output"] = recurrence.output[:, t]
        taps.append(_taps(tracer, blocks, outputs))
    last = circuit.node_of(steps[0].signals["output"])
    found = tracer.pass_of(last)
    if found is None or not all(step.keys() >= {"output", FED_BACK} for step in taps):
        raise MismatchError(last, "leaves no tensor with the cell's output")
    edge = region_of(tracer, recurrence.traced_nodes, outputs, found.graph, found.scope).edge
    batch, cell = len(recurrence.input), recurrence.cell
    states = ((steps[0].previous, cell.outputs), (steps[0].previous_cell, cell.units))
    given = [stacked(step.input for step in steps)]
    given += [np.full((batch, width), -1) if ids is None else ids for ids, width in states]
    order = np.concatenate([ids.ravel() for ids in given])
    inlets = []
    for tensor in edge:
        value = tracer.value(tensor, found.scope)
        if isinstance(value, Wires) and circuit.nodes_in(value) & recurrence.traced_nodes:
            raise MismatchError(None, "leaves a part of its quantized cell outside the loop")
        inlets.append(_inlet(tracer, value, order, listing.format(tensor)))
    part = listing.part(edge, list(outputs), False)
    takes_state = steps[0].previous is not None
    return OwnOperatorsPlan(cell, part, batch, inlets, taps, takes_state, input_format)


def _taps(tracer: Tracer, blocks: Mapping[str, Array], outputs: dict[int, int]) -> dict[str, Tap]:
    """A signal has no tensor if an operator with a fused activation computes it in passing."""
    taps = {}
    for name, block in blocks.items():
        node = tracer.circuit.node_of(block)
        if node is not None and (found := tracer.pass_of(node)) is not None:
            tensor = found.operator.outputs[0]
            ids = tracer.ids(tensor, found.scope)
            if ids is not None and np.array_equal(ids.ravel(), node.wires.ids.ravel()):
                output = outputs.setdefault(tensor, len(outputs))
                taps[name] = Tap(output, block - node.first, tracer.listing.format(tensor))
    return taps


def _inlet(tracer: Tracer, value: Value | None, order: Array, format: Quantization | None) -> Inlet:
    if isinstance(value, np.ndarray):
        return Inlet(value, np.full(value.shape, -1), None)
    ids = tracer.circuit.wires(value).ids
    ranks = np.argsort(order)
    picks = ranks[np.searchsorted(order, ids, sorter=ranks).clip(max=len(order) - 1)]
    is_given = (ids >= 0) & (order[picks] == ids)
    return Inlet(tracer.circuit.constants.real(ids), np.where(is_given, picks, -1), format)
