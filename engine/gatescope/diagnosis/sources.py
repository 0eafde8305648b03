"""Splits the difference between a quantized cell and its float reference into error sources."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gatescope.diagnosis.results import Source
from gatescope.edits.toggles import coupled, uncoupled
from gatescope.layers import (
    GATES,
    Cell,
    Layer,
    Quantization,
    Tensor,
    raw_sum_of,
    sum_of,
)
from gatescope.layers.signals import KEPT_CELL
from gatescope.quantize.floats import map_tensors, with_true_bias_scales
from gatescope.run.signal_formats import signal_formats

_ROLE_SOURCES: dict[str, Source] = {
    "input_weights": "input_weights",
    "aux_weights": "input_weights",
    "recurrent_weights": "recurrent_weights",
    "bias": "bias",
    "recurrent_bias": "bias",
    "peephole": "peephole",
    "norm_gain": "layer_norm",
}

#: The smallest thing that can be switched: a source, in one gate if it has gates.
Part = tuple[Source, str | None]


def _input_term_limits(layer: Layer, formats: Mapping[str, Quantization]) -> dict[str, float]:
    """A fused kernel narrows W x + b to the sum's format; the uint8 one adds R h first."""
    if layer.precision not in ("int8", "int16x8") or layer.own_operators:
        return {}
    sums = {g: formats.get(raw_sum_of(g)) or formats.get(sum_of(g)) for g in GATES[layer.kind]}
    return {gate: -found.real_range[0] for gate, found in sums.items() if found}


def part_of_signal(cell: Cell, signal: str) -> Part:
    if signal == "output":
        return "hidden" if cell.projection is None else "projection", None
    for gate in GATES[cell.kind]:
        if signal in (sum_of(gate), raw_sum_of(gate)):
            return "gate_sums", gate
        if signal == gate:
            return "activations", gate
    plain: dict[str, Source] = {"input": "input", "cell": "cell", "hidden": "hidden"}
    return plain["cell" if signal == KEPT_CELL else signal], None


def part_of_tensor(gate: str, role: str) -> Part:
    return ("projection", None) if gate == "projection" else (_ROLE_SOURCES[role], gate)


@dataclass(frozen=True, eq=False)
class CellPair:
    """A cell as it runs and its reference, with their weights matched."""

    variant: Cell
    reference: Cell
    weights: Mapping[tuple[str, str], Tensor]  # the variant's, by gate and role, where they differ
    formats: Mapping[str, Quantization]
    input_term_limits: Mapping[str, float]

    @classmethod
    def of(cls, layer: Layer, source: Layer, direction: int) -> "CellPair":
        variant, reference = layer.cells[direction], source.cells[direction]
        if variant.cifg and reference.cifg and variant.gates.keys() != reference.gates.keys():
            reference = coupled(uncoupled(reference))  # the forget gate leads a fused operator
        exact = {(gate, role): tensor for gate, role, tensor in reference.tensors()}
        weights = {
            (gate, role): Tensor(tensor.real)
            for gate, role, tensor in with_true_bias_scales(variant).tensors()
            if (gate, role) in exact and not np.array_equal(tensor.real, exact[gate, role].real)
        }
        formats = signal_formats(layer, direction)
        return cls(variant, reference, weights, formats, _input_term_limits(layer, formats))

    def parts(self) -> Iterator[Part]:
        """Everything in which the two differ."""
        variant, reference = self.variant, self.reference
        yield from (part_of_tensor(*name) for name in self.weights)
        yield from (part_of_signal(variant, name) for name in self.formats)
        if variant.cell_clip != reference.cell_clip:
            yield "cell_clip", None
        if variant.projection_clip != reference.projection_clip:
            yield "projection", None

    def around(self, source: Cell) -> "CellPair":
        """The same rounding errors in the source, without the mistakes that `reference` has."""
        converted = {(gate, role): tensor for gate, role, tensor in self.reference.tensors()}
        weights = {
            (gate, role): Tensor(tensor.real + own.real - converted[gate, role].real)
            for gate, role, tensor in source.tensors()
            if (own := self.weights.get((gate, role)))
        }
        return replace(self, reference=source, weights=weights)

    def mixed(self, on: Collection[Part]) -> Cell:
        """The reference, with these parts of the variant."""
        variant, reference = self.variant, self.reference

        def weight(gate: str, role: str, exact: Tensor) -> Tensor:
            is_on = part_of_tensor(gate, role) in on
            return self.weights.get((gate, role), exact) if is_on else exact

        formats = self.formats.items()
        return replace(
            map_tensors(reference, weight),
            simulated={name: q for name, q in formats if part_of_signal(variant, name) in on},
            input_term_limits={
                gate: end
                for gate, end in self.input_term_limits.items()
                if ("gate_sums", gate) in on
            },
            cell_clip=(variant if ("cell_clip", None) in on else reference).cell_clip,
            projection_clip=(variant if ("projection", None) in on else reference).projection_clip,
        )
