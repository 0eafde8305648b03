"""Traces a graph, and keeps the recurrences in it that can be placed and proved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from gatescope.graph.cut import Cut
from gatescope.graph.structure import Operator
from gatescope.layers import INTEGER_PRECISIONS, Origin
from gatescope.recognition.assembly import assemble, pair_directions
from gatescope.recognition.chains import StepFinder
from gatescope.recognition.circuit import Node
from gatescope.recognition.listing import Listing, Values
from gatescope.recognition.loops import LoopReader
from gatescope.recognition.placement import Placed, place, results_of
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.portable import as_portable
from gatescope.recognition.proof import (
    FLOAT_TOLERANCE,
    INTEGER_TOLERANCE,
    prove_codes,
    prove_in_runtime,
    prove_steps,
)
from gatescope.recognition.recurrence import Recurrence
from gatescope.recognition.steps import Step
from gatescope.recognition.taps import precision_of
from gatescope.recognition.tracer import UNTRACEABLE, Tracer
from gatescope.recognition.unrolled import candidate_chains, read_unrolled
from gatescope.recognition.unwinding import unwind
from gatescope.recognition.wires import Wires

MAX_REFUSALS = 3
#: The runtime checks this many of an unrolled cell's first states; later steps repeat them.
MAX_UNROLLED_RESULTS = 24


@dataclass
class Recognition:
    cuts: list[Cut] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # sentences for the user


def recognise(listing: Listing, origin: Origin) -> Recognition:
    """The spelled-out layers of a graph. `origin` gives their format and runtime."""
    with np.errstate(all="ignore"):
        return _Finder(listing).find(origin)


class _Finder:
    def __init__(self, listing: Listing) -> None:
        self._tracer = Tracer(listing)
        self._loops: list[list[Recurrence]] = []
        self._free: dict[Node, None] = {}  # outside loops, and not yet part of a cell
        self._placed: list[Placed] = []
        self._matrices: dict[Recurrence, list[Wires]] = {}  # the recurrent ones of unrolled cells
        self._refusals: list[str] = []

    def find(self, origin: Origin) -> Recognition:
        tracer = self._tracer
        self._trace()
        for group in self._loops:
            self._accept(group)
        finder = StepFinder(tracer.circuit)
        products = [node for node in self._free if node.kind == "product"]
        gated = finder.gated(list(self._free))
        self._read_unrolled(gated)
        self._read_unrolled(finder.plain(list(self._free)))
        self._refuse_leftovers(finder, gated)
        self._refuse_fragments(products)
        cuts = []
        for directions in pair_directions(tracer, self._placed):
            try:
                cuts.append(assemble(tracer, directions, origin))
            except MismatchError as error:
                self._refuse(error, directions[0].recurrence.loop)
        return Recognition(cuts, list(dict.fromkeys(self._refusals))[:MAX_REFUSALS])

    def _trace(self) -> None:
        tracer, main = self._tracer, self._tracer.listing.main
        for operator in main.operators:
            if operator not in tracer.listing.loops:
                count = len(tracer.circuit.nodes)
                tracer.trace(operator, main, tracer.scope)
                self._free |= dict.fromkeys(tracer.circuit.nodes[count:])
            else:
                operands = tracer.begin(operator, main, tracer.scope)
                tracer.finish(operator, self._read_loop(operator, operands), tracer.scope)

    def _read_loop(self, operator: Operator, operands: Values | None) -> Values:
        try:
            if operands is None:
                raise MismatchError(None, "reads a value whose shape is not known")
            unwinding = unwind(self._tracer, self._tracer.listing.loops[operator], operands)
            group, results = LoopReader(unwinding, operator).read()
        except MismatchError as error:
            self._refuse(error, operator)
            return ()
        except UNTRACEABLE:
            self._refuse(MismatchError(None, "does not count through a sequence"), operator)
            return ()
        if group:
            self._loops.append(group)
        return results

    def _read_unrolled(self, steps: Sequence[Step]) -> None:
        for chain in candidate_chains(self._tracer, steps):
            blocks = (block for step in chain for block in (step.update.output, step.update.hidden))
            ends = (self._tracer.circuit.node_of(block) for block in blocks if block is not None)
            if not all(node in self._free for node in ends):
                continue
            try:
                found = read_unrolled(self._tracer, chain)
            except MismatchError as error:
                self._refuse(error)
                continue
            if found is not None:
                products = (on_state for _, on_state in chain[-1].products.values())
                self._matrices[found] = [part.node.operands[1] for part in products]
                self._accept([found])

    def _refuse_leftovers(self, finder: StepFinder, steps: Sequence[Step]) -> None:
        errors = [error for node, error in finder.near_misses if self._is_stray(node)]
        for step in (step for step in steps if step.update.projection is None):
            if (node := self._tracer.circuit.node_of(step.update.output)) in self._free:
                errors.append(MismatchError(node, "ends a step whose result is not the next state"))
        if errors:
            self._refuse(errors[-1])

    def _refuse_fragments(self, products: Sequence[Node]) -> None:
        """Withdraw the layers that cover only some of their cell's steps."""
        covered = frozenset().union(*(one.recurrence.nodes for one in self._placed))
        strays = [node for node in products if node not in covered]
        known = self._tracer.circuit.known
        for one in list(self._placed):
            for node, matrix in product(strays, self._matrices.get(one.recurrence, ())):
                weights = node.operands[1]
                if weights.shape == matrix.shape and np.array_equal(known(weights), known(matrix)):
                    self._placed.remove(one)
                    self._refuse(MismatchError(node, "is in a step that is unlike the others"))
                    break

    def _is_stray(self, node: Node) -> bool:
        """Whether a node is neither in a cell nor next to one, like a scaling of its output."""
        near = {node}.union(*map(self._tracer.circuit.nodes_in, node.operands))
        return all(other in self._free or other.kind == "source" for other in near)

    def _accept(self, group: Sequence[Recurrence]) -> None:
        tracer = self._tracer
        lifted = [portable for found in group if (portable := as_portable(tracer, found))]
        group = lifted if len(lifted) == len(group) else group
        is_integer = any(precision_of(tracer, found) in INTEGER_PRECISIONS for found in group)
        tolerance = INTEGER_TOLERANCE if is_integer else FLOAT_TOLERANCE
        try:
            for found in group:
                prove_steps(found, tolerance)
                if is_integer and found.mask is not None and found.cell.step is None:
                    raise MismatchError(None, "masks a cell of integer operators")
            placed = place(tracer, group)
            if any(one.writes for one in placed):
                results = [tensor for found in group for tensor in results_of(tracer, found)]
                results = results if group[0].loop else results[:MAX_UNROLLED_RESULTS]
                if group is lifted:
                    prove_codes(tracer, group, results)
                else:
                    prove_in_runtime(tracer, group, results, tolerance)
                self._placed += placed
        except MismatchError as error:
            self._refuse(error, group[0].loop)
        for node in (node for found in group for node in found.nodes):
            self._free.pop(node, None)

    def _refuse(self, error: MismatchError, loop: Operator | None = None) -> None:
        found, title = self._tracer.pass_of(error.node), self._tracer.listing.title
        culprit = found.operator if found else loop
        subject = f"The loop {title(loop)}" if loop else "A group of operators like a cell"
        who = "a model input" if culprit is None else "it" if culprit is loop else title(culprit)
        self._refusals.append(f"{subject} is not shown as a layer: {who} {error.reason}.")
