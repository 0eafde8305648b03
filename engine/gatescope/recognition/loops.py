"""The cells in a loop, and what the loop's results are in terms of theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from gatescope.graph.cut import as_link
from gatescope.graph.structure import Operator
from gatescope.layers import Array
from gatescope.recognition.chains import StepFinder, is_zeroed, join, masked, unmasked
from gatescope.recognition.layouts import layouts
from gatescope.recognition.listing import Values
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.recurrence import (
    Blocks,
    Recurrence,
    stacked,
    with_inputs,
)
from gatescope.recognition.steps import Step, build_cell
from gatescope.recognition.unwinding import Unwinding
from gatescope.recognition.wires import Value, Wires


class LoopReader:
    def __init__(self, unwinding: Unwinding, operator: Operator) -> None:
        self._unwinding = unwinding
        self._operator = operator
        self._tracer = unwinding.tracer
        self._circuit = unwinding.tracer.circuit
        self._found: list[Recurrence] = []

    def read(self) -> tuple[list[Recurrence], Values]:
        """The loop's cells, each after the one that feeds it, and its results.

        There are none if it holds no recurrence. If it holds another, `MismatchError` says why.
        """
        unwinding, finder = self._unwinding, StepFinder(self._circuit)
        steps = finder.gated(unwinding.nodes) + finder.plain(unwinding.nodes)
        chains = join(steps, partial(unmasked, self._circuit))
        chains = [c for c in chains if len(c) == unwinding.passes and self._is_carried(c)]
        for chain in sorted(chains, key=lambda chain: int(chain[0].update.output[0, 0])):
            self._found.append(self._recurrence(chain))
        if not self._found:
            self._explain(finder, steps)
            return [], ()
        carried = [self._extended(slot) for slot in range(len(unwinding.given))]
        return self._found, unwinding.loop.leave(self._circuit, carried)

    def _explain(self, finder: StepFinder, steps: Sequence[Step]) -> None:
        nodes, circuit = self._unwinding.nodes, self._circuit
        for step in (step for step in steps if step.update.kind != "rnn"):
            if (found := self._unwinding.slot_of(step.previous.ids)) is not None:
                after = circuit.wires(self._unwinding.carried[1][found[0]]).ids
                raise MismatchError(circuit.node_of(after), "changes the cell's output")
        if finder.near_misses:
            # Earlier ones come from reading a part of the cell as the whole.
            raise finder.near_misses[-1][1]
        if any(node.kind == "product" for node in nodes):
            unknown = next((node for node in nodes if node.kind == "source"), None)
            if unknown is not None:
                raise MismatchError(unknown, "is not an operator that a cell is made of")
            raise MismatchError(None, "updates its state as no LSTM, GRU or RNN does")

    def _is_carried(self, chain: Sequence[Step]) -> bool:
        """Whether the loop carries the last step's state where the first step found its own."""
        first, last = chain[0], chain[-1].update
        pairs = [(first.previous, last.output), (first.update.previous_cell, last.cell)]
        return all(
            self._comes_back(before.ids, after)
            for before, after in pairs
            if before is not None and after is not None
        )

    def _comes_back(self, before: Array, after: Array) -> bool:
        found = self._unwinding.slot_of(before)
        carried = found and self._unwinding.carried[-1][found[0]]
        if not (found and isinstance(carried, Wires) and found[1].max() < carried.size):
            return False
        return np.array_equal(unmasked(self._circuit, carried.ids.ravel()[found[1]]), after)

    def _carried(self, before: Array | None, values: Values) -> Array | None:
        """What `values` hold in the place of a state of the first pass."""
        found = None if before is None else self._unwinding.slot_of(before)
        return found and self._circuit.wires(values[found[0]]).ids.ravel()[found[1]]

    def _recurrence(self, chain: Sequence[Step]) -> Recurrence:
        circuit, first = self._circuit, Blocks.of(chain[0])
        cell = build_cell(circuit, chain[0])
        head, x = self._sequence(stacked(step.input for step in chain), "input")
        batch, steps, _ = x.shape
        output = circuit.source((batch, steps, cell.outputs)).ids
        mask = self._mask(first)
        return Recurrence(
            circuit,
            cell,
            with_inputs([Blocks.of(step) for step in chain], head),
            x,
            output,
            circuit.source((batch, steps, cell.units)).ids if cell.kind == "lstm" else None,
            output[:, -1] if mask is None else circuit.source((batch, cell.outputs)).ids,
            self._carried(first.previous, self._unwinding.given),
            self._carried(first.previous_cell, self._unwinding.given),
            self._operator,
            mask,
            "zero" if mask is None else "held",
            self._carried_codes(first),
        )

    def _carried_codes(self, first: Blocks) -> dict[str, Array]:
        carried = {}
        for signal, before in (("output", first.previous), ("cell", first.previous_cell)):
            after = self._carried(before, self._unwinding.carried[1])
            if after is not None and (codes := self._tracer.codes(after)):
                carried[signal] = codes[0][0]
        return carried

    def _mask(self, first: Blocks) -> Array | None:
        """The mask, if on masked steps every part of the state keeps its value."""
        circuit, carried = self._circuit, self._unwinding.carried
        columns = []
        for state in (part for part in (first.previous, first.previous_cell) if part is not None):
            history = [self._carried(state, values) for values in carried]
            for before, after in pairwise(history):
                assert before is not None
                assert after is not None
                choice = masked(circuit, after)
                if choice and not np.array_equal(circuit.original(choice[2]), before):
                    raise MismatchError(circuit.node_of(after), "resets the state")
                columns.append(choice and choice[0])
        masks = [column for column in columns if column is not None]
        passes = self._unwinding.passes
        if not masks:
            return None
        if len(masks) < len(columns) or not np.array_equal(masks[:passes], masks[-passes:]):
            raise MismatchError(None, "masks only a part of its cell's state")
        return self._sequence(stacked(masks[:passes]), "mask")[1]

    def _sequence(self, head: Array, role: str) -> tuple[Array, Array]:
        """The first steps as they enter the loop's cell, and the sequence that begins with them."""
        batch, passes, width = head.shape
        for form in self._circuit.conversions(head):
            for earlier in self._found:
                outputs = stacked(step.signals["output"] for step in earlier.steps)
                if np.array_equal(outputs, form):
                    return form, earlier.output
            for ids in self._tensors_before():
                for _, held in layouts(0, ids, batch, width):
                    starts_so = np.array_equal(held[:, :passes], form)
                    if starts_so and self._unwinding.runs_exactly(held.shape[1]):
                        return form, held
        maker = self._circuit.node_of(self._circuit.original(head[:, 0]))
        culprit = maker if maker in self._unwinding.nodes else None
        raise MismatchError(culprit, f"does not take the cell's {role} from one whole sequence")

    def _tensors_before(self) -> Iterator[Array]:
        for tensor in self._tracer.listing.main.upstream(self._operator.reads):
            value = self._tracer.value(tensor)
            if isinstance(value, Wires) and not value.is_constant:
                yield value.ids

    def _extended(self, slot: int) -> Value | None:
        """What a carried value holds after all passes, if it holds the results of a cell."""
        value = self._unwinding.carried[-1][slot]
        if self._unwinding.is_invariant(slot):
            return value
        if isinstance(value, Wires):
            ids = self._extended_ids(value.ids)
            return None if ids is None else Wires.of(ids)
        filled = [item for item in value if item is not None] if isinstance(value, tuple) else []
        parts = [item.ids for item in filled if isinstance(item, Wires)]
        if not parts or len(parts) < len(filled) or len({part.shape for part in parts}) > 1:
            return None
        ids = self._extended_ids(np.stack(parts))
        return None if ids is None else tuple(map(Wires.of, ids))

    def _extended_ids(self, ids: Array) -> Array | None:
        for k, found in enumerate(self._found):
            for signal, whole in (("output", found.output), ("cell", found.cells)):
                if whole is None:
                    continue
                traced = stacked(step.signals[signal] for step in found.steps)
                for link, held in layouts(0, ids, whole.shape[0], whole.shape[2]):
                    head = held[:, : traced.shape[1]]
                    if not self._is_coded_as_carried(found, signal, head[:, -1]):
                        continue
                    plain = stacked(unmasked(self._circuit, block) for block in head.swapaxes(0, 1))
                    if held.shape[1] == 1 and np.array_equal(plain, traced[:, -1:]):
                        zeroed = self._note_masking(k, signal, head)
                        is_state = signal == "output" and not zeroed
                        last = found.last_output if is_state else whole[:, -1]
                        return np.asarray(as_link(last[:, None], link, 1)[0])
                    fits = held.shape[1] in (traced.shape[1], whole.shape[1])
                    if fits and np.array_equal(plain, traced):
                        self._note_masking(k, signal, head)
                        return np.asarray(as_link(whole, link, 1)[0])
        return None

    def _is_coded_as_carried(self, found: Recurrence, signal: str, block: Array) -> bool:
        """Whether a result was rounded as the state was; the layer has only one form of each."""
        if signal not in found.carried:
            return True
        ours, theirs = (self._tracer.codes(ids) for ids in (found.carried[signal], block))
        return [format for _, format in ours] == [format for _, format in theirs]

    def _note_masking(self, k: int, signal: str, head: Array) -> bool:
        """Whether masked steps put out zero, which the cell's recurrence then records."""
        zeroed = signal == "output" and is_zeroed(self._circuit, head[:, -1])
        if zeroed:
            self._found[k] = replace(self._found[k], masked_output="zero")
        return zeroed
