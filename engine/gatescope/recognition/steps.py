"""One step of a cell, with its input told apart from its state."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from gatescope.layers import GATES, Array, Cell, Gate, Tensor, sum_of
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.gates import GateReading, Product
from gatescope.recognition.polynomial import Atom, MismatchError
from gatescope.recognition.updates import Update, reset_within


@dataclass(frozen=True, eq=False)
class Step:
    update: Update
    input: Array
    previous: Atom
    products: Mapping[str, tuple[Product, Product]]  # by gate: on the input, and on the state
    key: Hashable  # the same for the steps of one layer


def read_steps(circuit: Circuit, update: Update) -> Iterator[Step | MismatchError]:
    """A step, or the reason against it, for each operand that could be the old output."""
    width = update.output.shape[1]
    first = next(iter(update.gates.values()))
    parts = (part for product in first.products for part, _ in product.ends(width))
    states = [update.previous] if update.previous else [Atom.of(circuit, p.operand) for p in parts]
    for state in states:
        try:
            yield _read_step(circuit, update, state)
        except MismatchError as error:
            yield error


def _read_step(circuit: Circuit, update: Update, state: Atom) -> Step:
    products = {name: _split(circuit, update, name, state) for name in update.gates}
    inputs = [on_input.operand for on_input, _ in products.values()]
    if any(not np.array_equal(inputs[0], other) for other in inputs):
        inputs = [circuit.original(block) for block in inputs]
    for (name, gate), block in zip(update.gates.items(), inputs, strict=True):
        if not np.array_equal(inputs[0], block):
            raise _near(gate, "sums a gate from another input than the other gates have")
        for atoms in gate.others:
            if atoms != _own_term(update, name, products[name][1]):
                extra = circuit.node_of(atoms[0].ids)
                culprit = (
                    extra if extra and extra.maker is not None and len(atoms) == 1 else gate.node
                )
                raise MismatchError(culprit, "gives a gate a term that no cell has", near=True)
    gates = sorted(
        (name, gate.activation.function, products[name][1].first_row(circuit).tobytes())
        for name, gate in update.gates.items()
    )
    # Part of an RNN's sum reads as an RNN too.
    has_bias = update.kind == "rnn" and bool(update.gates["output"].bias.any())
    projection = update.projection and (
        update.projection.products[0].first_row(circuit).tobytes(),
        bool(update.projection.bias.any()),
        bool(update.projection_clip),
    )
    return Step(update, inputs[0], state, products, (tuple(gates), has_bias, projection))


def _near(gate: GateReading, reason: str) -> MismatchError:
    return MismatchError(gate.node, reason, near=True)


def _split(circuit: Circuit, update: Update, name: str, state: Atom) -> tuple[Product, Product]:
    gate = update.gates[name]
    is_reset = update.kind == "gru" and name == "candidate"
    for product in gate.products:
        for part, rest in product.ends(state.ids.shape[1]):
            if is_reset and product.gated_by is None:
                found = reset_within(circuit, part.operand, state) is not None
            else:
                found = Atom.of(circuit, part.operand) == state
            if not found:
                continue
            rest += [other for other in gate.products if other is not product]
            if len(rest) != 1 or rest[0].gated_by or (part.gated_by and not is_reset):
                raise _near(gate, "sums other products than one of the input and one of the state")
            return rest[0], part
    raise _near(gate, "sums a gate that does not see the previous output")


def _own_term(update: Update, name: str, on_state: Product) -> tuple[Atom, ...] | None:
    """The one term that a gate may have besides its products: a peephole, or an inner bias."""
    if on_state.gated_by is not None:
        return (on_state.gated_by,)
    if update.cell is None or update.previous_cell is None or name == "candidate":
        return None
    is_late = name == "output_gate"
    return (Atom(update.cell.tobytes(), update.cell) if is_late else update.previous_cell,)


def signal_blocks(update: Update) -> dict[str, Array]:
    """The block that holds each signal, for those that the graph computes as such."""
    blocks = {"cell": update.cell, "hidden": update.hidden}
    for name, gate in update.gates.items():
        blocks |= {name: gate.value, sum_of(name): gate.sum}
    blocks["output"] = update.output
    return {name: block for name, block in blocks.items() if block is not None}


def build_cell(circuit: Circuit, step: Step) -> Cell:
    update = step.update
    norms = {gate.norm_epsilon for gate in update.gates.values() if gate.norm_gain is not None}
    for gate in update.gates.values():
        if norms and (update.kind != "lstm" or gate.norm_gain is None):
            raise _near(gate, "belongs to a layer norm that is not on every gate of an LSTM")
    gate_of = partial(_build_gate, circuit, step)
    projection = update.projection
    return Cell(
        update.kind,
        {name: gate_of(name) for name in GATES[update.kind] if name in update.gates},
        cell_activation=update.cell_activation,
        projection=projection.products[0].weights(circuit) if projection else None,
        projection_bias=Tensor(projection.bias) if projection and projection.bias.any() else None,
        cell_clip=update.cell_clip,
        projection_clip=update.projection_clip,
        # An integer graph leaves out a clip that a sum's format cannot pass.
        sum_clip=max(gate.clip for gate in update.gates.values()),
        norm_epsilon=max(norms, default=Cell.norm_epsilon),
        reset_after=update.kind != "gru" or step.products["candidate"][1].gated_by is not None,
    )


def _build_gate(circuit: Circuit, step: Step, name: str) -> Gate:
    gate, (on_input, on_state) = step.update.gates[name], step.products[name]
    own = Tensor(next(iter(gate.others.values()), np.zeros_like(gate.bias)))
    peeps = step.update.kind == "lstm" and any(g.others for g in step.update.gates.values())
    return Gate(
        on_input.weights(circuit),
        on_state.weights(circuit),
        Tensor(gate.bias),
        gate.activation,
        peephole=own if peeps and name != "candidate" else None,
        norm_gain=None if gate.norm_gain is None else Tensor(gate.norm_gain),
        recurrent_bias=own if on_state.gated_by else None,
    )
