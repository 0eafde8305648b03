"""Sums of products of vectors, so that `z*h + (1-z)*n` and `n + z*(h-n)` read alike.

A block is the [batch, width] ids of one vector for every row.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from gatescope.layers import Array
from gatescope.recognition.circuit import Circuit, Node

MAX_DEPTH = 16
MAX_TERMS = 48
#: Quantized constants such as 1 and 1/6 are this far off at most. The proof is stricter.
SLACK = 5e-3


class MismatchError(Exception):
    """Part of a circuit is not the part of a cell that it was read as."""

    def __init__(self, node: Node | None, reason: str, near: bool = False) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason  # continues a sentence that begins with the node's operator
        self.near = near  # enough of a cell was found for the user to want to know


@dataclass(frozen=True, order=True)
class Atom:
    """A block that is not taken apart."""

    key: bytes
    ids: Array = field(compare=False)

    @classmethod
    def of(cls, circuit: Circuit, block: Array) -> "Atom":
        ids = circuit.original(block)
        return cls(ids.tobytes(), ids)


#: For each product of atoms, its coefficient for each unit. The empty product is the constant.
Polynomial = dict[tuple[Atom, ...], Array]


def is_about(values: Array | float, target: float) -> bool:
    return bool(np.max(np.abs(values - target)) <= SLACK)


def constant_row(circuit: Circuit, block: Array) -> Array | None:
    """The block's values, if it is a constant that every row shares."""
    if block.max() >= 0:
        return None
    values = circuit.constants.real(block)
    return values[0] if (values == values[0]).all() else None


def expand_sum(circuit: Circuit, block: Array, atoms: Collection[Atom] = ()) -> Polynomial:
    """Multiply everything out, down to products, nonlinear functions and the given atoms."""
    firsts = {atom.ids.flat[0] for atom in atoms}

    def expand(ids: Array, depth: int) -> Polynomial:
        if ids.flat[0] in firsts:
            return _single(circuit, ids)
        return _open(circuit, ids, depth, expand, expand)

    return expand(block, 0)


def expand_update(circuit: Circuit, block: Array) -> Polynomial:
    """Multiply out a state's update, but leave its gates, candidate and old state whole."""
    shared: set[Atom] = set()

    def term(ids: Array, depth: int) -> Polynomial:
        if ids.max() < 0 and np.ptp(circuit.constants.real(ids)) > 0:
            return _single(circuit, ids)  # a learned first state
        if not circuit.is_shared(ids):
            return _open(circuit, ids, depth, term, factor)
        whole = _single(circuit, ids)
        shared.update(*whole)
        return whole

    def factor(ids: Array, depth: int) -> Polynomial:
        # Only differences such as `1 - z` and `h - n` are opened: they reuse another factor.
        opened = term(ids, depth)
        is_linear = all(len(atoms) <= 1 for atoms in opened)
        reuses = any(atom in shared for atoms in opened for atom in atoms)
        is_constant = not any(opened)
        return opened if is_constant or (is_linear and reuses) else _single(circuit, ids)

    return _open(circuit, block, 0, term, factor)


def _single(circuit: Circuit, block: Array) -> Polynomial:
    return {(Atom.of(circuit, block),): np.ones(block.shape[1], np.float32)}


_Expand = Callable[[Array, int], Polynomial]


def _open(circuit: Circuit, block: Array, depth: int, term: _Expand, factor: _Expand) -> Polynomial:
    node = circuit.node_of(block)
    if node is None:
        row = constant_row(circuit, block)
        return _single(circuit, block) if row is None else {(): row}
    if node.kind not in ("copy", "add", "subtract", "multiply"):
        return _single(circuit, block)
    if depth > MAX_DEPTH:
        raise MismatchError(node, "is nested too deeply to be part of a cell")
    read = factor if node.kind == "multiply" else term
    parts = [read(argument, depth + 1) for argument in node.arguments(block)]
    result: Polynomial = {}
    if node.kind == "multiply":
        for left, a in parts[0].items():
            for right, b in parts[1].items():
                _accumulate(result, tuple(sorted(left + right)), a * b)
    else:
        for part, sign in zip(parts, (1, -1 if node.kind == "subtract" else 1), strict=False):
            for atoms, coefficient in part.items():
                _accumulate(result, atoms, sign * coefficient)
    if len(result) > MAX_TERMS:
        raise MismatchError(node, "has too many terms to be part of a cell")
    return {atoms: coefficient for atoms, coefficient in result.items() if coefficient.any()}


def _accumulate(polynomial: Polynomial, atoms: tuple[Atom, ...], coefficient: Array) -> None:
    polynomial[atoms] = polynomial.get(atoms, 0) + coefficient
