"""Finds the steps among a circuit's nodes, and joins those that follow one another."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from gatescope.layers import Array
from gatescope.recognition.activations import peel_affine
from gatescope.recognition.circuit import Circuit, Node
from gatescope.recognition.polynomial import Atom, MismatchError
from gatescope.recognition.steps import Step, read_steps
from gatescope.recognition.updates import (
    Update,
    read_gru,
    read_lstm,
    read_projected,
    read_rnn,
)

#: Larger results are feature maps, not the state of a cell.
MAX_STATE_IDS = 2**20


class StepFinder:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self.near_misses: list[tuple[Node, MismatchError]] = []  # by the node that was read

    def gated(self, nodes: Sequence[Node]) -> list[Step]:
        """Every reading of one of these nodes as the output of an LSTM or a GRU."""
        circuit = self._circuit
        lstms: dict[Atom, Update] = {}
        projections: set[Node] = set()
        steps = []
        for node in nodes:
            readers: list[Callable[[Array], Update]] = []
            if node.kind == "multiply":
                readers.append(partial(read_lstm, circuit))
            if node.kind in ("add", "subtract"):
                readers.append(partial(read_gru, circuit))
            if self._projects(node, lstms, projections):
                projections.add(node)
                readers.append(partial(read_projected, circuit, lstms=lstms))
            for update in self._updates(node, readers):
                if update.kind == "lstm" and update.projection is None:
                    lstms[Atom.of(circuit, update.output)] = update
                steps += self._steps(node, update)
        return steps

    def plain(self, nodes: Sequence[Node]) -> list[Step]:
        """Every reading of one of these nodes as the output of an RNN."""
        readers = [partial(read_rnn, self._circuit)]
        return [
            step
            for node in nodes
            if node.kind not in ("source", "copy", "mean", "select")
            for update in self._updates(node, readers)
            for step in self._steps(node, update)
        ]

    def _projects(self, node: Node, lstms: Mapping[Atom, Update], projections: set[Node]) -> bool:
        """Whether the node multiplies a hidden vector by a matrix, or carries on from that."""
        variable = [operand for operand in node.operands if not operand.is_constant]
        if len(variable) != 1 or node.kind == "copy" or not lstms:
            return False
        operand = Atom.of(self._circuit, variable[0].ids)
        if node.kind == "product":
            return operand in lstms
        return self._circuit.node_of(operand.ids) in projections

    def _updates(
        self, node: Node, readers: Sequence[Callable[[Array], Update]]
    ) -> Iterator[Update]:
        wires = node.wires
        for read in readers if node.shape and wires.size <= MAX_STATE_IDS else ():
            try:
                yield read(wires.ids.reshape(-1, node.shape[-1]))
            except MismatchError as error:
                if error.near:
                    self.near_misses.append((node, error))

    def _steps(self, node: Node, update: Update) -> list[Step]:
        found = list(read_steps(self._circuit, update))
        steps = [step for step in found if isinstance(step, Step)]
        # Any dense layer after an LSTM reads as its projection, so that is no near miss.
        if not steps and update.kind != "rnn" and update.projection is None:
            self.near_misses += [(node, e) for e in found if isinstance(e, MismatchError)]
        return steps


def masked(circuit: Circuit, block: Array) -> tuple[Array, Array, Array] | None:
    """The mask's column, the new value and the other, if each row chooses between two blocks."""
    block = circuit.original(block)
    node = circuit.node_of(block)
    if node is None or node.kind not in ("select", "add"):
        return None
    arguments = node.arguments(block)
    choice = arguments if node.kind == "select" else _weighed_choice(circuit, *arguments)
    if not choice or ((mask := circuit.original(choice[0])) != mask[:, :1]).any():
        return None
    return mask[:, :1], circuit.original(choice[1]), choice[2]


def _weighed_choice(circuit: Circuit, first: Array, second: Array) -> list[Array]:
    """m, a and b of m * a + (1 - m) * b, for a mask m that comes from outside the cell."""
    nodes = circuit.node_of(first), circuit.node_of(second)
    if not (nodes[0] and nodes[1] and nodes[0].kind == nodes[1].kind == "multiply"):
        return []
    for mask, new in permutations(nodes[0].arguments(first)):
        scale, offset, flags = peel_affine(circuit, mask)
        source = circuit.node_of(flags := circuit.original(flags))
        for rest, other in permutations(nodes[1].arguments(second)):
            *opposite, inner = peel_affine(circuit, rest)
            is_rest = opposite == [-scale, 1 - offset] and (circuit.original(inner) == flags).all()
            if is_rest and source and source.kind == "source":
                return [mask, new, other]
    return []


def is_zeroed(circuit: Circuit, block: Array) -> bool:
    """Whether the block holds zero on masked steps."""
    choice = masked(circuit, block)
    return (
        choice is not None and choice[2].max() < 0 and not circuit.constants.real(choice[2]).any()
    )


def unmasked(circuit: Circuit, block: Array) -> Array:
    choice = masked(circuit, block)
    return choice[1] if choice else circuit.original(block)


def join(steps: Sequence[Step], source_of: Callable[[Array], Array]) -> list[list[Step]]:
    """The longest chains of steps, longest first. `source_of` finds what became a step's state."""
    by_output: dict[tuple[Hashable, bytes], Step] = {
        (step.key, step.update.output.tobytes()): step for step in steps
    }

    def before(step: Step) -> Step | None:
        found = by_output.get((step.key, source_of(step.previous.ids).tobytes()))
        cell = step.update.previous_cell
        if found is None or cell is None or found.update.cell is None:
            return found
        return found if np.array_equal(source_of(cell.ids), found.update.cell) else None

    earlier = {step: before(step) for step in steps}
    continued = set(earlier.values())
    chains = []
    for last in (step for step in steps if step not in continued):
        chain = [last]
        while (step := earlier[chain[-1]]) is not None:
            chain.append(step)
        chains.append(chain[::-1])
    return sorted(chains, key=len, reverse=True)
