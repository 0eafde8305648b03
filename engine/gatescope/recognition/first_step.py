"""The first step of an unrolled cell, from which a converter has folded the zero state away."""

import numpy as np

from gatescope.layers import Array, Function, sum_of
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.gates import GateReading, Product, read_gate
from gatescope.recognition.polynomial import Atom, MismatchError
from gatescope.recognition.recurrence import Blocks
from gatescope.recognition.steps import Step

MAX_BLOCKS = 64


def read_first_step(circuit: Circuit, second: Step) -> Blocks | None:
    """The step before `second`, if its state comes from gates with the same input weights.

    Which terms survive the folding varies, so the gates are known by their weights and the rest is
    left to the proof.
    """
    update = second.update
    signals = {"output": second.previous.ids}
    states = []
    if update.previous_cell is not None:
        states.append(update.previous_cell)
        hidden = second.previous.ids if update.projection is None else _projected(circuit, second)
        if hidden is None:
            return None
        signals |= {"cell": update.previous_cell.ids, "hidden": hidden}
    waiting, inputs = [signals.get("hidden", signals["output"])], []
    for block in waiting:
        if found := _find_gate(circuit, block, second, states):
            name, gate, x = found
            inputs.append(x)
            for signal, held in ((name, gate.value), (sum_of(name), gate.sum)):
                if held is not None:
                    signals.setdefault(signal, held)
            waiting += [atom.ids for atoms in gate.others for atom in atoms]
        elif (
            update.kind != "rnn"
            and (node := circuit.node_of(block)) is not None
            and node.is_elementwise
        ):
            waiting += node.arguments(block)
        del waiting[MAX_BLOCKS:]
    if not inputs:
        return None
    agree = all(np.array_equal(inputs[0], other) for other in inputs)
    return Blocks(inputs[0] if agree else circuit.original(inputs[0]), None, None, signals)


def _projected(circuit: Circuit, second: Step) -> Array | None:
    try:
        return circuit.original(read_gate(circuit, second.previous.ids).products[0].operand)
    except MismatchError:
        return None


def _find_gate(
    circuit: Circuit, block: Array, second: Step, states: list[Atom]
) -> tuple[str, GateReading, Array] | None:
    """The name of the gate that the block holds, its reading, and its input."""
    try:
        gate = read_gate(circuit, circuit.original(block), states)
    except MismatchError:
        return None
    for name, (on_input, _) in second.products.items():
        model = second.update.gates[name]
        if gate.activation.function != model.activation.function:
            continue
        wanted = _slopes(circuit, model, on_input)
        product, *more = gate.products
        for part, rest in product.ends(on_input.width):
            is_alone = not (more or part.gated_by or any(p.operand.max() >= 0 for p in rest))
            if is_alone and np.allclose(_slopes(circuit, gate, part), wanted, 1e-3, 1e-6):
                return name, gate, part.operand
    return None


def _slopes(circuit: Circuit, gate: GateReading, product: Product) -> Array:
    """Input weights, whether or not a hard sigmoid's slope has been folded into them."""
    activation = gate.activation
    slope = activation.alpha if activation.function == Function.HARD_SIGMOID else 1.0
    gain = 1.0 if gate.norm_gain is None else gate.norm_gain[:, None]
    return np.asarray(slope * gain * product.weights(circuit).real)
