"""The number formats in which a layer holds its signals."""

from collections.abc import Mapping
from dataclasses import replace

from gatescope.layers import GATES, Cell, Layer, Quantization, raw_sum_of, signals_of, sum_of
from gatescope.layers.cell import GATE_FORMAT, GATE_SUM_FORMAT
from gatescope.layers.signals import KEPT_CELL
from gatescope.recognition.own_operators import OwnOperatorsPlan


def signal_formats(layer: Layer, direction: int) -> Mapping[str, Quantization]:
    """The format of every rounded signal, named as in `Cell.simulated`."""
    cell = layer.cells[direction]
    plan = layer.own_operators()[direction] if layer.own_operators else None
    if isinstance(plan, OwnOperatorsPlan):
        return _tapped_formats(plan)
    formats = cell.formats
    if formats is None:
        return cell.simulated
    if cell.step is not None:
        found = {name: cell.step.formats[name] for name in _rounded_signals(cell)}
        found |= {KEPT_CELL: formats.cell} if cell.kind == "lstm" else {}
        return found | {raw_sum_of(gate): format for gate, format in formats.sums.items()}
    found = {"input": formats.input, "cell": formats.cell, "output": formats.output}
    if cell.projection is not None and formats.hidden is not None:
        found["hidden"] = formats.hidden
    for gate in cell.gates:
        found |= {sum_of(gate): GATE_SUM_FORMAT, gate: GATE_FORMAT}
        if cell.layer_norm and gate in formats.sums:
            found[raw_sum_of(gate)] = replace(formats.sums[gate], bits=16)
    return {name: rounding for name, rounding in found.items() if rounding.scale > 0}


def _rounded_signals(cell: Cell) -> list[str]:
    """A tied gate is exact, and without a projection the hidden signal is the output."""
    tied = [gate for gate in GATES[cell.kind] if gate not in cell.gates]
    exact = {*tied, *map(sum_of, tied), *["hidden"] * (cell.projection is None)}
    return [name for name in signals_of(cell.kind) if name not in exact]


def _tapped_formats(plan: OwnOperatorsPlan) -> Mapping[str, Quantization]:
    """Unrolled steps each have formats of their own; the widest stands for them all."""
    found = {"input": plan.input_format} if plan.input_format else {}
    for name in signals_of(plan.cell.kind):
        tapped = [q for taps in plan.taps if name in taps and (q := taps[name].format)]
        if tapped:
            found[name] = max(tapped, key=lambda q: q.scale)
    return found
