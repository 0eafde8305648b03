"""Matches a float source to the model that was made from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gatescope.errors import ModelError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.graph.program import Port, Program
from gatescope.layers import Layer, Tensor
from gatescope.layers.metrics import measure

#: Rounding to int8, even with a badly chosen range, keeps weights far more alike than this.
MIN_WEIGHT_SIMILARITY = 0.9
#: Graphs further apart than this differ in kind: one lacks the softmax, say, or scales its input.
MIN_GRAPH_SQNR_DB = 6.0


def check_same_model(model: Model, reference: Model) -> None:
    """Raise `ModelError` unless the two have the same layers, in order, with similar weights."""

    def refuse(reason: str) -> ModelError:
        return ModelError(f"{reference.name} is not the source of {model.name}: {reason}")

    def listed(layers: tuple[Layer, ...]) -> list[tuple[str, int]]:
        return [(layer.title, layer.outputs) for layer in layers]

    if listed(model.layers) != listed(reference.layers):
        theirs, ours = (", ".join(layer.title for layer in m.layers) for m in (reference, model))
        raise refuse(f"its layers are {theirs}, not {ours}")
    for layer, source in zip(model.layers, reference.layers, strict=True):
        if (similarity := _similarity(layer, source)) < MIN_WEIGHT_SIMILARITY:
            raise refuse(f"the weights of {layer.id} differ (correlation {similarity:.2f})")


def _similarity(layer: Layer, source: Layer) -> float:
    """The cosine between the matrices that both layers have."""
    ours, theirs = [], []
    for cell, other in zip(layer.cells, source.cells, strict=True):
        matrices = {(gate, role): tensor for gate, role, tensor in other.tensors()}
        for gate, role, tensor in cell.tensors():
            if role.endswith("weights") and (gate, role) in matrices:
                ours.append(tensor.real.ravel())
                theirs.append(matrices[gate, role].real.ravel())
    a, b = (np.concatenate(parts).astype(np.float64) for parts in (ours, theirs))
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if lengths else float(np.array_equal(a, b))


def stand_in(model: Model, reference: Model, layers: Sequence[Layer]) -> Program | None:
    """The reference's whole graph with its ports in the model's order, if it has the model's."""
    ours, theirs = model.graph, reference.graph
    if isinstance(ours, Chain) or isinstance(theirs, Chain) or ours.streaming != theirs.streaming:
        return None
    program = theirs.program(layers, "float", {})
    inputs, outputs = _paired(ours.inputs, program.inputs), _paired(ours.outputs, program.outputs)
    return replace(program, inputs=inputs, outputs=outputs) if inputs and outputs else None


def _paired(ours: tuple[Port, ...], theirs: tuple[Port, ...]) -> tuple[Port, ...] | None:
    """Converters reorder ports, so they pair by shape, then by name, and only then by order."""
    paired: list[Port] = []
    for port in ours:
        fitting = [other for other in theirs if other not in paired and _fits(port, other)]
        if not fitting:
            return None
        names = {port.name, port.alias or port.name}
        paired.append(next((p for p in fitting if names & {p.name, p.alias}), fitting[0]))
    return tuple(paired) if len(ours) == len(theirs) else None


def _fits(port: Port, other: Port) -> bool:
    return len(port.shape) == len(other.shape) and all(
        wanted in (None, size) or (size is None and wanted == 1 and axis == port.batch_axis)
        for axis, (size, wanted) in enumerate(zip(port.shape, other.shape, strict=True))
    )


def computes_the_same(own: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """Whether two float graphs' outputs differ by no more than rounded weights could explain."""
    return all(
        a.data.size == b.data.size
        and measure(b.real.ravel(), a.real.ravel()).sqnr_db >= MIN_GRAPH_SQNR_DB
        for a, b in zip(own, theirs, strict=True)
    )
