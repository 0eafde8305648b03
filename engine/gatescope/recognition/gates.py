"""Reads a gate: an activation of matrix products, a bias and perhaps a layer norm."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from gatescope.layers import Activation, Array, Function, Tensor
from gatescope.recognition.activations import argument_of, peel_affine, read_activation, read_clip
from gatescope.recognition.circuit import Circuit, Node
from gatescope.recognition.polynomial import (
    Atom,
    MismatchError,
    Polynomial,
    expand_sum,
    is_about,
)


@dataclass(frozen=True, eq=False)
class Product:
    """Some rows and columns of a weight matrix, times a block."""

    node: Node
    rows: Array
    columns: slice
    operand: Array  # the block, as the operator reads it
    factor: Array  # for each row
    gated_by: Atom | None = None

    @property
    def width(self) -> int:
        return int(self.operand.shape[1])

    def part(self, start: int, stop: int) -> "Product":
        columns = slice(self.columns.start + start, self.columns.start + stop)
        return replace(self, columns=columns, operand=self.operand[:, start:stop])

    def ends(self, width: int) -> list[tuple["Product", list["Product"]]]:
        """The first and the last `width` columns, each with what remains of a joined matrix."""
        spare = self.width - width
        if spare <= 0:
            return [(self, [])] if spare == 0 else []
        return [
            (self.part(spare, self.width), [self.part(0, spare)]),
            (self.part(0, width), [self.part(width, self.width)]),
        ]

    def weights(self, circuit: Circuit) -> Tensor:
        stored = circuit.constants.stored(self.node.operands[1].ids[self.rows, self.columns])
        return stored if (self.factor == 1).all() else Tensor(stored.real * self.factor[:, None])

    def first_row(self, circuit: Circuit) -> Array:
        """Enough of the weights to tell one layer's from another's."""
        row: Array = circuit.constants.real(self.node.operands[1].ids[self.rows[0], self.columns])
        return np.asarray(row * self.factor[0])


@dataclass(frozen=True, eq=False)
class GateReading:
    activation: Activation
    node: Node | None  # the one that completes its sum
    value: Array | None  # the blocks that hold the gate and its sum, if any do
    sum: Array | None
    products: tuple[Product, ...]
    bias: Array
    others: Polynomial  # peepholes, a bias inside a reset product, or what no cell has
    norm_gain: Array | None = None
    norm_epsilon: float = 0.0
    clip: float = 0.0  # of its sum
    opposite: tuple[Array, Array] | None = None  # the value and sum of the gate that this is 1 less

    def complement(self, value: Array | None = None) -> "GateReading":
        """One minus this gate, which for a symmetric activation negates the sum."""
        if self.activation.function not in (Function.SIGMOID, Function.HARD_SIGMOID):
            raise MismatchError(self.node, "feeds a gate that has no complement", near=True)
        own = None if self.value is None or self.sum is None else (self.value, self.sum)
        flipped = replace(self, value=value, sum=None, bias=-self.bias, opposite=own)
        if self.norm_gain is not None:
            return replace(flipped, norm_gain=-self.norm_gain)
        return replace(
            flipped,
            products=tuple(replace(part, factor=-part.factor) for part in self.products),
            others={atoms: -coefficient for atoms, coefficient in self.others.items()},
        )


def read_gate(circuit: Circuit, block: Array, states: Collection[Atom] = ()) -> GateReading:
    """`states` may appear in the sum, and are not taken apart."""
    scale, offset, inner = peel_affine(circuit, block)
    if is_about(scale, -1) and is_about(offset, 1):
        return read_gate(circuit, inner, states).complement(block)
    activation, total = read_activation(circuit, block)
    clip, unclipped = read_clip(circuit, total)
    gate = replace(read_sum(circuit, unclipped, states), activation=activation, value=block)
    gate = replace(gate, clip=clip, sum=total) if clip else gate
    if activation.function != Function.HARD_SIGMOID or not activation.alpha:
        return gate
    # Converters fold a hard sigmoid's offset into the bias; this moves it back.
    shift = (activation.beta - 0.5) / activation.alpha
    return replace(
        gate,
        activation=replace(activation, beta=0.5),
        bias=gate.bias + np.float32(shift),
        sum=gate.sum if is_about(activation.beta, 0.5) else None,
    )


def read_sum(circuit: Circuit, block: Array, states: Collection[Atom] = ()) -> GateReading:
    """An affine map, as a gate without an activation."""
    terms = expand_sum(circuit, block, states)
    node = circuit.node_of(circuit.original(block))
    for atom in {atom for atoms in terms for atom in atoms}:
        maker = circuit.node_of(atom.ids)
        if maker is not None and maker.kind == "mean":
            return _read_normalized(circuit, block, maker, atom, states)
    bias = terms.pop((), np.zeros(block.shape[1], np.float32))
    products, others = [], {}
    for atoms, coefficient in terms.items():
        if product := _read_product(circuit, atoms, coefficient, states):
            products.append(product)
        else:
            others[atoms] = coefficient
    if not products:
        culprit = next((circuit.node_of(atoms[0].ids) for atoms in others), node)
        raise MismatchError(culprit, "stands where a gate's matrix product should be")
    identity = Activation(Function.IDENTITY)
    return GateReading(identity, node, block, block, tuple(products), bias, others)


def _read_product(
    circuit: Circuit, atoms: tuple[Atom, ...], factor: Array, states: Collection[Atom]
) -> Product | None:
    for position, atom in enumerate(atoms if len(atoms) <= 2 else ()):
        node = circuit.node_of(atom.ids)
        if node is None or node.kind != "product" or atom in states:
            continue
        batch, unit = np.divmod(atom.ids - node.first, node.shape[-1])
        if (batch == batch[:, :1]).all() and (unit == unit[0]).all():
            operand = node.rows(batch[:, 0])
            gate = atoms[1 - position] if len(atoms) == 2 else None
            return Product(node, unit[0], slice(0, operand.shape[1]), operand, factor, gate)
    return None


def _read_normalized(
    circuit: Circuit, block: Array, averaging: Node, mean: Atom, states: Collection[Atom]
) -> GateReading:
    """gain * (raw - mean) / sqrt(variance + epsilon) + bias. The proof checks the variance."""
    refusal = MismatchError(averaging, "is not a layer norm of one gate's whole sum", near=True)
    raw = Atom.of(circuit, averaging.rows(mean.ids[:, 0] - averaging.first))
    if raw.ids.shape != block.shape:
        raise refusal
    terms = expand_sum(circuit, block, [*states, raw])
    bias = terms.pop((), np.zeros(block.shape[1], np.float32))
    scaled = [atoms for atoms in terms if raw in atoms and len(atoms) == 2]
    if len(terms) != 2 or len(scaled) != 1:
        raise refusal
    inverse = scaled[0][1 - scaled[0].index(raw)]
    spread = argument_of(circuit, argument_of(circuit, inverse.ids, "reciprocal"), "sqrt")
    if spread is None:
        raise refusal
    inner = read_sum(circuit, raw.ids, states)
    if inner.norm_gain is not None or np.ptp(inner.bias):
        raise MismatchError(inner.node, "adds a bias before a layer norm", near=True)
    epsilon = peel_affine(circuit, spread)[1]
    return replace(inner, sum=block, bias=bias, norm_gain=terms[scaled[0]], norm_epsilon=epsilon)
