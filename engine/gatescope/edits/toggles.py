"""Adds or removes CIFG, peepholes, projection and layer norm on a trained LSTM.

Each toggle returns the new layer and a sentence on what was invented or dropped. Tensors that it
changes become float; the rest keep their codes.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from gatescope.edits.settings import Edits
from gatescope.errors import EditError
from gatescope.layers import (
    GATES,
    Activation,
    Array,
    Cell,
    Function,
    Gate,
    Layer,
    OutputMap,
    Quantization,
    Tensor,
)
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.quantize.calibration import Calibration, Statistics
from gatescope.quantize.floats import as_float

DEFAULT_PEEPHOLE_STRENGTH = 0.1

Toggled = tuple[Layer, str]


def default_rank(layer: Layer) -> int:
    cell = layer.cells[0]
    return cell.outputs if cell.projection is not None else max(cell.units // 2, 1)


def apply_toggles(
    layer: Layer, edits: Edits, calibration: Calibration
) -> tuple[Layer, tuple[str, ...]]:
    """The layer with the wanted options; the very same object if it has them already."""
    if layer.kind != "lstm":
        return layer, ()
    cell = layer.cells[0]
    projected = cell.projection is not None
    cifg, peephole = edits.get("cifg", cell.cifg), edits.get("peephole", cell.peephole)
    norm, project = edits.get("layer_norm", cell.layer_norm), edits.get("projection", projected)
    rank = int(edits.get("projection_rank", default_rank(layer)))
    strength = float(edits.get("peephole_strength", DEFAULT_PEEPHOLE_STRENGTH))
    refactor = projected and project and rank != cell.outputs
    # Layer norm goes first and comes back last, so that the others fold into plain sums.
    steps: list[tuple[object, Callable[[Layer], Toggled]]] = [
        (cell.layer_norm and not norm, lambda now: _remove_norm(now, calibration)),
        (cifg != cell.cifg, _couple if cifg else _uncouple),
        (cell.peephole and not peephole, _remove_peepholes),
        (peephole and not cell.peephole, lambda now: _add_peepholes(now, strength)),
        (refactor or (projected and not project), _fold_projection),
        (refactor or (project and not projected), lambda now: _factor_projection(now, rank)),
        (norm and not cell.layer_norm, lambda now: _add_norm(now, calibration)),
    ]
    notes = []
    for wanted, toggle in steps:
        if wanted:
            layer, note = toggle(layer)
            notes.append(note)
    return layer, tuple(notes)


def _with_cells(layer: Layer, cells: Iterable[Cell]) -> Layer:
    return replace(layer, cells=tuple(cells))


def _with_gates(cell: Cell, change: Callable[[str, Gate], Gate]) -> Cell:
    return replace(cell, gates={name: change(name, gate) for name, gate in cell.gates.items()})


def _float(values: Array, like: Tensor | None = None) -> Tensor:
    return Tensor(values.astype(np.float32), name=like.name if like else "")


def _negated(tensor: Tensor) -> Tensor:
    stored = tensor.quantization
    if stored is None or np.any(stored.zero_point) or tensor.data.min() == stored.limits[0]:
        return _float(-tensor.real)
    return Tensor(-tensor.data, stored)


def uncoupled(cell: Cell) -> Cell:
    """Both gates of a CIFG cell: the missing one is the other negated, as σ(−a) = 1 − σ(a)."""
    present, missing = GATES["lstm"][:2] if "input_gate" in cell.gates else GATES["lstm"][1::-1]
    gate = cell.gates[present]
    mirror = replace(
        gate,
        input_weights=_negated(gate.input_weights),
        recurrent_weights=_negated(gate.recurrent_weights),
        bias=_negated(gate.bias),
        peephole=gate.peephole and _negated(gate.peephole),
        aux_weights=gate.aux_weights and _negated(gate.aux_weights),
    )
    formats = cell.formats
    if formats is not None and present in formats.sums:
        formats = replace(formats, sums={**formats.sums, missing: formats.sums[present]})
    gates = {name: cell.gates.get(name, mirror) for name in GATES["lstm"]}
    return replace(cell, gates=gates, formats=formats)


def coupled(cell: Cell) -> Cell:
    """The cell without its input gate."""
    return replace(cell, gates={n: gate for n, gate in cell.gates.items() if n != "input_gate"})


def _couple(layer: Layer) -> Toggled:
    note = "CIFG on: the input gate's weights were dropped, and i = 1 − f."
    return _with_cells(layer, map(coupled, layer.cells)), note


def is_symmetric(activation: Activation) -> bool:
    """Whether negating a gate's sum gives 1 minus the gate."""
    is_centred = activation.function is Function.HARD_SIGMOID and activation.beta == 0.5
    return is_centred or activation.function is Function.SIGMOID


def _uncouple(layer: Layer) -> Toggled:
    activation = layer.cells[0].gates["output_gate"].activation
    symmetric = is_symmetric(activation)
    effect = "which computes the same" if symmetric else f"which differs for {activation} gates"
    note = f"CIFG off: the missing gate was built by negating the other, {effect}."
    return _with_cells(layer, map(uncoupled, layer.cells)), note


def _remove_peepholes(layer: Layer) -> Toggled:
    cells = (
        _with_gates(cell, lambda _, gate: replace(gate, peephole=None)) for cell in layer.cells
    )
    return _with_cells(layer, cells), "Peephole off: the trained peephole weights were dropped."


def _add_peepholes(layer: Layer, strength: float) -> Toggled:
    def added(direction: int, cell: Cell) -> Cell:
        def seeded(name: str, gate: Gate) -> Gate:
            rng = np.random.default_rng([layer.index, direction, GATES["lstm"].index(name)])
            weights = _float(strength * rng.uniform(-1, 1, cell.units))
            return gate if name == "candidate" else replace(gate, peephole=weights)

        return _with_gates(cell, seeded)

    note = f"Peephole on: untrained, seeded weights within ±{strength:g} were invented."
    return _with_cells(layer, (added(*pair) for pair in enumerate(layer.cells))), note


def _with_output_format(cell: Cell, hidden: Quantization | None) -> Cell:
    """After a projection toggle the file's formats describe other signals; None recalibrates."""
    known = hidden or Quantization(0.0)
    formats = cell.formats and replace(cell.formats, hidden=known, state=known, output=known)
    return replace(cell, formats=formats)


def _fold_projection(layer: Layer) -> Toggled:
    def folded(cell: Cell) -> tuple[Cell, OutputMap]:
        assert cell.projection is not None
        matrix = cell.projection.real
        bias = cell.projection_bias.real if cell.projection_bias else np.zeros(cell.outputs, "f4")

        def fold(name: str, gate: Gate) -> Gate:
            recurrent = gate.recurrent_weights
            gate = replace(gate, recurrent_weights=_float(recurrent.real @ matrix, recurrent))
            if cell.layer_norm:
                return gate
            return replace(gate, bias=_float(gate.bias.real + recurrent.real @ bias, gate.bias))

        plain = replace(
            _with_gates(cell, fold), projection=None, projection_bias=None, projection_clip=0.0
        )
        plain = _with_output_format(plain, cell.formats.hidden if cell.formats else None)
        return plain, OutputMap(matrix, bias, cell.projection_clip)

    cell = layer.cells[0]
    note = "Projection off: it was folded into the recurrent weights, and follows the layer."
    if cell.projection_bias is not None and cell.projection_bias.data.any():
        lost = "no longer reaches the gates" if cell.layer_norm else "now acts from the first step"
        note += f" Its bias {lost}."
    if cell.projection_clip:
        note += " Its clip no longer limits the state."
    cells, maps = zip(*map(folded, layer.cells), strict=True)
    return replace(layer, cells=cells, output_maps=maps), note


def _factor_projection(layer: Layer, rank: int) -> Toggled:
    if rank > layer.units:
        raise EditError(f"{layer.id}.projection_rank", f"must be from 1 to {layer.units}")
    cells, maps, kept = [], [], []
    for k, cell in enumerate(layer.cells):
        stacked = np.vstack([gate.recurrent_weights.real for gate in cell.gates.values()])
        _, singular, directions = np.linalg.svd(stacked.astype(np.float64), full_matrices=False)
        basis = directions[:rank].astype(np.float32)
        kept.append(np.sum(singular[:rank] ** 2) / max(np.sum(singular**2), 1e-30))
        gates = {
            name: replace(gate, recurrent_weights=_float(gate.recurrent_weights.real @ basis.T))
            for name, gate in cell.gates.items()
        }
        cells.append(
            _with_output_format(replace(cell, gates=gates, projection=_float(basis)), None)
        )
        widen = OutputMap(basis.T, np.zeros(cell.units, np.float32))
        if layer.output_maps:
            widen = replace(layer.output_maps[k], matrix=layer.output_maps[k].matrix @ basis.T)
        maps.append(widen)
    note = (
        f"Projection on: the recurrent weights were factored by SVD at rank {rank}, which keeps "
        f"{min(kept):.0%} of their energy. The output is widened again for the rest of the model."
    )
    return replace(layer, cells=tuple(cells), output_maps=tuple(maps)), note


def _refit_gates(
    layer: Layer, calibration: Calibration, refit: Callable[[str, Gate, Cell, Statistics], Gate]
) -> Layer:
    """Change every gate by its measured sums; the file's formats for those sums no longer hold."""
    cells = []
    for cell, measured in zip(layer.cells, calibration.measure(as_float(layer)), strict=True):
        gates = {name: refit(name, gate, cell, measured) for name, gate in cell.gates.items()}
        formats = cell.formats and replace(cell.formats, sums={})
        cells.append(replace(cell, gates=gates, formats=formats))
    return _with_cells(layer, cells)


def _add_norm(layer: Layer, calibration: Calibration) -> Toggled:
    def fitted(name: str, gate: Gate, cell: Cell, measured: Statistics) -> Gate:
        """Least squares, for each unit, of the original sum on the normalized one."""
        raw = NumpyCell(cell, np.float32).raw_sum(name, measured.samples).astype(np.float64)
        deviation = np.sqrt(raw.var(axis=1, keepdims=True) + cell.norm_epsilon)
        normal = (raw - raw.mean(axis=1, keepdims=True)) / deviation
        centred = normal - normal.mean(axis=0)
        # A faint pull toward the usual deviation settles units whose sum never varies.
        pull = 1e-6
        gain = ((centred * raw).mean(axis=0) + pull * deviation.mean()) / (centred.var(0) + pull)
        bias = gate.bias.real + raw.mean(axis=0) - gain * normal.mean(axis=0)
        return replace(gate, norm_gain=_float(gain), bias=_float(bias, gate.bias))

    note = "Layer norm on: gains and biases were fitted on the input, to stay near the original."
    return _refit_gates(layer, calibration, fitted), note


def _remove_norm(layer: Layer, calibration: Calibration) -> Toggled:
    def folded(name: str, gate: Gate, cell: Cell, measured: Statistics) -> Gate:
        assert gate.norm_gain is not None
        raw = NumpyCell(cell, np.float32).raw_sum(name, measured.samples).astype(np.float64)
        gain = gate.norm_gain.real / np.sqrt(raw.var(axis=1) + cell.norm_epsilon).mean()

        def matrix(tensor: Tensor) -> Tensor:
            # Subtracting the mean over units is linear, so it folds in exactly.
            return _float(gain[:, None] * (tensor.real - tensor.real.mean(axis=0)), tensor)

        bias = gate.bias.real
        if gate.peephole is not None:
            seen = measured.samples["cell" if name == "output_gate" else "previous_cell"]
            bias = bias - gain * (gate.peephole.real * seen).mean()
        return replace(
            gate,
            input_weights=matrix(gate.input_weights),
            recurrent_weights=matrix(gate.recurrent_weights),
            aux_weights=gate.aux_weights and matrix(gate.aux_weights),
            peephole=gate.peephole and _float(gain * gate.peephole.real, gate.peephole),
            bias=_float(bias, gate.bias),
            norm_gain=None,
        )

    note = "Layer norm off: its gain and its average statistics on the input were folded in."
    return _refit_gates(layer, calibration, folded), note
