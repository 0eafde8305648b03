"""Cells outside any loop: one copy for each step, or one step a call with explicit state."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gatescope.graph.cut import as_sequences
from gatescope.layers import Array
from gatescope.recognition.chains import is_zeroed, join, masked
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.first_step import read_first_step
from gatescope.recognition.layouts import holders, link_to
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.recurrence import Blocks, Recurrence, stacked, with_inputs
from gatescope.recognition.steps import Step, build_cell
from gatescope.recognition.tracer import Tracer
from gatescope.recognition.wires import Wires

_STATE_NAME = re.compile(r"state|hidden|(?<![a-z])[hs][x\d]?(?![a-z])", re.IGNORECASE)


def candidate_chains(tracer: Tracer, steps: Sequence[Step]) -> list[list[Step]]:
    """Chains, likeliest first. A lone step's input and state may be alike but for their ports."""
    chains = join(steps, lambda ids: ids)
    return sorted(chains, key=lambda c: (len(c), _state_likeness(tracer, c[0])), reverse=True)


def read_unrolled(tracer: Tracer, chain: Sequence[Step]) -> Recurrence | None:
    """None if nothing shows that the chain's output comes back as its state."""
    circuit = tracer.circuit
    first = read_first_step(circuit, chain[0])
    if first is None and len(chain) == 1 and not _is_streamed(tracer, chain[0]):
        return None
    steps = (*([first] if first else []), *map(Blocks.of, chain))
    x = _held_input(tracer, steps)
    found = Recurrence(
        circuit,
        build_cell(circuit, chain[len(chain) // 2]),  # the first may have constants folded in
        with_inputs(steps, x),
        x,
        _handed_on(tracer, stacked(step.signals["output"] for step in steps)),
        stacked(step.signals["cell"] for step in steps) if "cell" in steps[0].signals else None,
        steps[-1].signals["output"],
        steps[0].previous,
        steps[0].previous_cell,
    )
    return _with_mask(found) if len(steps) == 1 else found


def _with_mask(found: Recurrence) -> Recurrence:
    """A lone step, with the choices by which a mask keeps its old state, if it has those."""
    circuit, (step,) = found.circuit, found.steps
    output, cell = (_choices(circuit, step.signals.get(name)) for name in ("output", "cell"))

    def keeping(choices: list[_Choice], old: Array | None) -> _Choice | None:
        olds = (c for c in choices if old is not None and (circuit.original(c.other) == old).all())
        return next(olds, None)

    h, c = keeping(output, step.previous), keeping(cell, step.previous_cell)
    if h is None or (found.cells is not None and (c is None or (c.mask != h.mask).any())):
        return found
    zeroing = (o for o in output if (o.mask == h.mask).all() and is_zeroed(circuit, o.result))
    shown = next(zeroing, h)
    return replace(
        found,
        output=shown.result[:, None],
        cells=c and c.result[:, None],
        last_output=h.result,
        mask=h.mask[:, None],
        masked_output="held" if shown is h else "zero",
    )


class _Choice(NamedTuple):
    """A block that holds a step's result where a mask is set, and another value elsewhere."""

    result: Array
    mask: Array
    other: Array


def _choices(circuit: Circuit, new: Array | None) -> list[_Choice]:
    if new is None:
        return []
    selects = (n for n in circuit.nodes if n.kind == "select" and n.wires.size == new.size)
    blocks = (node.wires.ids.reshape(new.shape) for node in selects)
    read = ((block, masked(circuit, block)) for block in blocks)
    return [_Choice(block, c[0], c[2]) for block, c in read if c and np.array_equal(c[1], new)]


def _held_input(tracer: Tracer, steps: Sequence[Blocks]) -> Array:
    """The input in the last of its number formats in which one tensor holds all of it."""
    circuit = tracer.circuit
    if len({step.input.shape for step in steps}) > 1:
        raise MismatchError(circuit.node_of(steps[0].signals["output"]), "changes size by step")
    x = stacked(step.input for step in steps)
    return next((form for form in circuit.conversions(x) if any(holders(tracer, form))), x)


def _handed_on(tracer: Tracer, output: Array) -> Array:
    """The output as the rest of the graph reads it, if that is only after a change of scale."""
    circuit, listing = tracer.circuit, tracer.listing
    makers = filter(None, (tracer.pass_of(circuit.node_of(step)) for step in output.swapaxes(0, 1)))
    own = {found.operator.outputs[0] for found in makers}
    dtypes = {found.dtype for found in map(listing.format, own) if found is not None}
    for tensor, value in reversed(tracer.scope.items()) if dtypes and len(own) > 1 else ():
        if not (isinstance(value, Wires) and value.size == output.size):
            continue
        link = link_to(tensor, circuit.original(value.ids), output)
        rescaled = listing.format(tensor)
        if not (link and rescaled and dtypes == {rescaled.dtype}):
            continue
        if own.isdisjoint(listing.main.upstream(listing.main.outputs, {tensor}.__contains__)):
            return as_sequences(value.ids[None], link)
    return output


def _input_holding(tracer: Tracer, block: Array) -> int | None:
    node = tracer.circuit.node_of(block)
    for tensor in tracer.listing.main.inputs:
        value = tracer.scope.get(tensor)
        if node is not None and isinstance(value, Wires) and value.first == node.first:
            return tensor
    return None


def _outputs_holding(tracer: Tracer, block: Array) -> list[Array]:
    held = (tracer.ids(tensor) for tensor in tracer.listing.main.outputs)
    firsts = [block[0, 0], *(choice.result[0, 0] for choice in _choices(tracer.circuit, block))]
    return [i for i in held if i is not None and np.isin(firsts, tracer.circuit.original(i)).any()]


def _is_streamed(tracer: Tracer, step: Step) -> bool:
    """Whether the model hands out the step's state, which a caller needs for the next call."""
    if step.update.kind == "rnn":
        # So little structure is no evidence: the state must come in as it goes out.
        return _state_likeness(tracer, step)[1]
    states = (block for block in (step.update.output, step.update.cell) if block is not None)
    return all(_outputs_holding(tracer, block) for block in states)


def _state_likeness(tracer: Tracer, step: Step) -> tuple[bool, bool, bool, bool, int]:
    """The signs that the operand taken for the state is the state, strongest first."""
    port = _input_holding(tracer, step.previous.ids)
    if port is None:
        return False, False, False, False, 0
    cell = step.update.previous_cell
    shape = tracer.circuit.wires(tracer.value(port)).shape
    return (
        cell is not None and _input_holding(tracer, cell.ids) == port,
        any(ids.shape == shape for ids in _outputs_holding(tracer, step.update.output)),
        _input_holding(tracer, tracer.circuit.original(step.input)) is None,
        bool(_STATE_NAME.search(tracer.listing.name(port))),
        tracer.listing.main.inputs.index(port) + 1,
    )
