"""Sets or shifts a gate's bias, and multiplies its matrices."""

from dataclasses import replace

import numpy as np

from gatescope.edits.keys import MATRICES, NEUTRAL, group_of
from gatescope.edits.settings import Edits
from gatescope.edits.toggles import coupled, is_symmetric, uncoupled
from gatescope.errors import EditError
from gatescope.layers import Cell, Gate, Layer, Quantization, Tensor
from gatescope.util.memo import Memo
from gatescope.util.text import words


def with_parameters(layer: Layer, edits: Edits, memo: Memo) -> Layer:
    """The layer with these edits; the very same object if they change nothing.

    Its biases must have their true scales.
    """
    own = {
        name: float(value)
        for name, value in edits.items()
        if group_of(name) == "parameters" and value != NEUTRAL.get(name.rpartition("_")[2])
    }
    if layer.cells[0].cifg:
        own = {name: value for name, value in own.items() if not name.startswith("input_gate")}
    if not own:
        return layer
    return memo.get(
        ("parameters", layer, frozenset(own.items())),
        lambda: replace(layer, cells=tuple(_edited(layer, cell, own) for cell in layer.cells)),
    )


def parameter_notes(layer: Layer) -> list[str]:
    """A sentence for each gate that was edited."""
    return [
        f"{words(gate)}: {', '.join(changes.values())}."
        for gate, changes in layer.cells[0].edited.items()
    ]


def _edited(layer: Layer, cell: Cell, edits: dict[str, float]) -> Cell:
    forgetting = [name for name in edits if name.startswith("forget_gate")]
    if forgetting and "forget_gate" not in cell.gates:
        if not is_symmetric(activation := cell.gates["input_gate"].activation):
            reason = f"this forget gate is 1 − i, and with {activation} has no weights of its own"
            raise EditError(f"{layer.id}.{forgetting[0]}", reason)
        cell = coupled(uncoupled(cell))
    changed = {name: _edited_gate(name, gate, edits) for name, gate in cell.gates.items()}
    return replace(
        cell,
        gates={name: gate for name, (gate, _) in changed.items()},
        edited={name: changes for name, (_, changes) in changed.items() if changes},
    )


def _edited_gate(name: str, gate: Gate, edits: dict[str, float]) -> tuple[Gate, dict[str, str]]:
    """The gate, and by role a few words on what was done to it."""
    level, shift = edits.get(f"{name}_bias"), edits.get(f"{name}_bias_shift", 0.0)
    changes = {}
    if level is not None or shift:
        bias = gate.bias.real if level is None else np.full(gate.bias.shape, level, np.float32)
        gate = replace(gate, bias=Tensor(bias + np.float32(shift), name=gate.bias.name))
        text = f"bias {shift:+g}" if level is None else f"bias = {level + shift:g}"
        changes["bias"] = text.replace("-", "−")
    for role, letter in MATRICES.items():
        factor = edits.get(f"{role}_factor", 1.0) * edits.get(f"{name}_{role}_factor", 1.0)
        if factor != 1:
            gate = replace(gate, **{role: _times(getattr(gate, role), factor)})  # type: ignore[arg-type]
            changes[role] = f"{letter} × {factor:g}"
    return gate, changes


def _times(matrix: Tensor, factor: float) -> Tensor:
    """Codes stay as they are, under another scale, so nothing is rounded twice."""
    held = matrix.quantization
    if held is None or not factor:
        return Tensor(matrix.real * np.float32(factor), name=matrix.name)
    if isinstance(held, Quantization):
        return replace(matrix, quantization=replace(held, scale=held.scale * factor))
    return replace(matrix, quantization=replace(held, scale=held.scale * np.float32(factor)))
