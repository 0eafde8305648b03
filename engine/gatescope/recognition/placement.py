"""Finds the tensors that a recovered layer reads and writes in place of the file's operators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatescope.graph.cut import Link
from gatescope.graph.structure import Operator
from gatescope.layers import Array
from gatescope.recognition.layouts import holders, link_to
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.recurrence import Recurrence
from gatescope.recognition.region import region_of
from gatescope.recognition.tracer import Tracer
from gatescope.recognition.wires import Wires

_Signal = Literal["input", "mask", "output", "cell"]


@dataclass(frozen=True, eq=False)
class Placed:
    """A recurrence in its graph. The first of several alike links is the nearest to it."""

    recurrence: Recurrence
    operators: frozenset[Operator]
    inputs: Sequence[tuple[Link, ...]]  # each way to read the whole input
    masks: Sequence[Link]
    states: tuple[Link, ...]
    writes: tuple[Link, ...]


def in_input_order(recurrence: Recurrence, sequences: Array) -> Array:
    return sequences[:, ::-1] if recurrence.is_reversed else sequences


def results_of(tracer: Tracer, recurrence: Recurrence) -> dict[int, Link]:
    """The tensors that the layer could write."""
    links = {tensor: _result(tracer, recurrence, tensor) for tensor in _made(tracer, recurrence)}
    found = {tensor: link for tensor, link in links.items() if link is not None}
    if recurrence.loop is None and len(recurrence.steps) > 1:
        # Writing the stacked steps at once spares the runtime a tensor for each.
        output = in_input_order(recurrence, recurrence.output)
        for link in _holders(tracer, list(tracer.scope), output, "output"):
            return found | {link.tensor: link}
    return found


def place(tracer: Tracer, group: Sequence[Recurrence]) -> list[Placed]:
    """`group` is the recurrences of one loop, or one recurrence outside any."""
    main = tracer.listing.main
    results = [results_of(tracer, recurrence) for recurrence in group]
    written = {tensor for links in results for tensor in links}
    needed = main.upstream(main.outputs, written.__contains__)
    alive = {main.operators[k] for k in main.ancestors(main.outputs, written)}
    nodes = frozenset().union(*(recurrence.nodes for recurrence in group))
    operators = region_of(tracer, nodes, written, main, tracer.scope).operators
    before = main.upstream(written)
    placed: list[Placed] = []
    for recurrence, links in zip(group, results, strict=True):
        _check_unread(tracer, recurrence, alive)
        earlier = [tensor for tensor in before if tensor not in written]
        inputs = _handed_over(placed, recurrence) or _inputs(tracer, recurrence, earlier)
        masks = [] if recurrence.mask is None else _masks(tracer, recurrence, earlier)
        states = tuple(_states(tracer, recurrence, earlier))
        if written.intersection(main.upstream(link.tensor for link in (*inputs[0], *states))):
            raise _refusal(recurrence, "belongs to a cell whose input depends on its own output")
        writes = tuple(links[tensor] for tensor in needed if tensor in links)
        placed.append(Placed(recurrence, operators - alive, inputs, masks, states, writes))
    return placed


def _refusal(recurrence: Recurrence, reason: str) -> MismatchError:
    return MismatchError(recurrence.circuit.node_of(recurrence.output[:, 0]), reason)


def _made(tracer: Tracer, recurrence: Recurrence) -> Iterator[int]:
    """The results of the operators that complete the states, or that turn lists into tensors."""
    if recurrence.loop is not None:
        yield from recurrence.loop.outputs
        for operator in tracer.listing.main.operators:
            if any(isinstance(tracer.scope.get(tensor), tuple) for tensor in operator.reads):
                yield from operator.outputs
        return
    blocks = [step.signals.get(name) for step in recurrence.steps for name in ("output", "cell")]
    if recurrence.mask is not None:
        blocks = [recurrence.output, recurrence.last_output, recurrence.cells]
    for block in (block for block in blocks if block is not None):
        if found := tracer.pass_of(tracer.circuit.node_of(block)):
            yield from found.operator.outputs


def _result(tracer: Tracer, recurrence: Recurrence, tensor: int) -> Link | None:
    ids = tracer.ids(tensor)
    if ids is None or not ids.size:
        return None
    last_cell = None if recurrence.cells is None else recurrence.cells[:, -1]
    signals: dict[_Signal, tuple[Array | None, Array | None]] = {
        "output": (recurrence.output, recurrence.last_output),
        "cell": (recurrence.cells, last_cell),
    }
    for signal, (sequences, last) in signals.items():
        if sequences is None or last is None:
            continue
        ordered = in_input_order(recurrence, sequences)
        options: list[tuple[Array, int | None]] = [(last[:, None], None)]
        options += [(ordered, None)] if ordered.shape[1] > 1 else []
        for t in np.flatnonzero(ordered[0, :, 0] == ids.flat[0]).tolist():
            # The last step is counted from the end, as a loop's length may be free.
            options.append((ordered[:, t, None], -1 if t == ordered.shape[1] - 1 else t))
        for held, step in options:
            if link := link_to(tensor, ids, held):
                return replace(link, signal=signal, step=step, direction=0)
    return None


def _holders(
    tracer: Tracer, tensors: Sequence[int], sequences: Array, signal: _Signal
) -> Iterator[Link]:
    direction = 0 if signal in ("output", "cell") else None
    for link in holders(tracer, sequences, tensors):
        yield replace(link, signal=signal, direction=direction)


def _handed_over(placed: list[Placed], recurrence: Recurrence) -> list[tuple[Link, ...]]:
    """Connect a cell to the one in the same loop that feeds it, by a value that is no tensor."""
    for k, earlier in enumerate(placed):
        if earlier.recurrence.output is recurrence.input:
            # Ids are never negative and never shared, so this names no other value.
            link = Link(-2 - int(recurrence.input.flat[0]), "btf")
            turned = earlier.recurrence.is_reversed
            write = replace(link, signal="output", direction=0, reversed=turned)
            placed[k] = replace(earlier, writes=(*earlier.writes, write))
            return [(link,)]
    return []


def _inputs(tracer: Tracer, recurrence: Recurrence, tensors: list[int]) -> list[tuple[Link, ...]]:
    x = in_input_order(recurrence, recurrence.input)
    ways: list[tuple[Link, ...]] = [(link,) for link in _holders(tracer, tensors, x, "input")]
    if recurrence.loop is None and not ways:
        by_first: dict[int, list[int]] = {}
        for tensor in reversed(tensors):
            value = tracer.value(tensor)
            if isinstance(value, Wires) and value.size == x[:, 0].size:
                by_first.setdefault(int(value.ids.flat[0]), []).append(tensor)
        steps = [x[:, t, None] for t in range(x.shape[1])]
        found = [
            next(_holders(tracer, by_first.get(s.flat[0], []), s, "input"), None) for s in steps
        ]
        if all(found):
            ways.append(tuple(link for link in found if link))
    if not ways:
        raise _refusal(recurrence, "belongs to a cell whose input no tensor holds")
    return ways


def _masks(tracer: Tracer, recurrence: Recurrence, tensors: list[int]) -> list[Link]:
    assert recurrence.mask is not None
    # Keras holds zero until the first real step. A portable cell holds its state, as a layer does.
    holds_zero = recurrence.masked_output == "held" and recurrence.cell.step is None
    if holds_zero and not _is_zero(tracer, recurrence.initial_output):
        raise _refusal(recurrence, "repeats outputs under a mask, from a state that is not zero")
    return list(_holders(tracer, tensors, in_input_order(recurrence, recurrence.mask), "mask"))


def _is_zero(tracer: Tracer, block: Array | None) -> bool:
    return block is None or (block.max() < 0 and not tracer.circuit.constants.real(block).any())


def _states(tracer: Tracer, recurrence: Recurrence, tensors: list[int]) -> Iterator[Link]:
    initial: Mapping[_Signal, Array | None] = {
        "output": recurrence.initial_output,
        "cell": recurrence.initial_cell,
    }
    for signal, block in initial.items():
        if block is not None and not _is_zero(tracer, block):
            link = next(_holders(tracer, tensors, block[:, None], signal), None)
            if link is None:
                raise _refusal(recurrence, "belongs to a cell whose first state no tensor holds")
            yield link


def _check_unread(tracer: Tracer, recurrence: Recurrence, alive: set[Operator]) -> None:
    """What stayed in the graph would not follow edits to the layer."""
    if recurrence.loop in alive:
        raise _refusal(recurrence, "has a result that is neither a state nor an output of its cell")
    for step in recurrence.steps:
        for block in step.signals.values():
            node = tracer.circuit.node_of(block)
            if (found := tracer.pass_of(node)) and found.operator in alive:
                raise MismatchError(node, "lies inside a cell, but the model reads its result")
