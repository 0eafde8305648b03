"""Names each gate by its role in the update of the state."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from gatescope.layers import Activation, Array, Function, Kind
from gatescope.layers.activation import IDENTITY, TANH
from gatescope.recognition.activations import read_activation, read_clip
from gatescope.recognition.circuit import Circuit
from gatescope.recognition.gates import GateReading, read_gate, read_sum
from gatescope.recognition.polynomial import (
    Atom,
    MismatchError,
    Polynomial,
    expand_update,
    is_about,
)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Update:
    """One step of what may be a cell. Which operand is the input is not settled yet."""

    kind: Kind
    gates: Mapping[str, GateReading]
    output: Array
    previous: Atom | None = None  # a GRU's old output
    hidden: Array | None = None  # this and the rest are an LSTM's
    cell: Array | None = None
    previous_cell: Atom | None = None
    cell_activation: Activation = TANH
    cell_clip: float = 0.0
    projection: GateReading | None = None
    projection_clip: float = 0.0


def first_match(attempts: Iterable[Callable[[], T]], otherwise: MismatchError) -> T:
    """The first attempt's result that is not a mismatch; else the first near miss is raised."""
    for attempt in attempts:
        try:
            return attempt()
        except MismatchError as error:
            otherwise = error if error.near and not otherwise.near else otherwise
    raise otherwise


def read_rnn(circuit: Circuit, output: Array) -> Update:
    try:
        return Update("rnn", {"output": read_gate(circuit, output)}, output)
    except MismatchError as error:
        # Too many things that are not cells begin like an RNN for this to be a near miss.
        raise MismatchError(error.node, error.reason) from error


def read_gru(circuit: Circuit, output: Array) -> Update:
    terms = expand_update(circuit, output)
    if not (blend := _read_blend(terms)):
        raise _unknown_update(circuit, output, terms)
    gate, if_open, if_shut = blend

    def read(previous: Atom, candidate: Atom) -> Update:
        update = _role(circuit, gate, previous)
        if not any(_reads(circuit, part.operand, previous) for part in update.products):
            raise MismatchError(update.node, "makes a gate that does not see the state")
        gates = {"update_gate": update if previous == if_open else update.complement()}
        gates["candidate"] = _role(circuit, candidate, previous)
        gates["reset_gate"] = _role(circuit, _reset_of(circuit, gates["candidate"], previous))
        return Update("gru", gates, output, previous)

    attempts = [partial(read, if_open, if_shut), partial(read, if_shut, if_open)]
    return first_match(attempts, MismatchError(circuit.node_of(output), "is not a GRU's update"))


def read_lstm(circuit: Circuit, hidden: Array) -> Update:
    node = circuit.node_of(hidden)
    refusal = MismatchError(node, "does not multiply a gate by a cell state")
    if node is None or node.kind != "multiply":
        raise refusal

    def read(gate: Array, squashed: Array) -> Update:
        is_state = circuit.is_shared(squashed)
        activation, cell = (IDENTITY, squashed) if is_state else read_activation(circuit, squashed)
        state = Atom.of(circuit, cell)
        clip, unclipped = read_clip(circuit, state.ids)
        gates, previous = _read_cell_update(circuit, circuit.original(unclipped))
        gates["output_gate"] = _role(circuit, Atom.of(circuit, gate), state, previous)
        return Update("lstm", gates, hidden, None, hidden, state.ids, previous, activation, clip)

    left, right = node.arguments(hidden)
    return first_match([partial(read, left, right), partial(read, right, left)], refusal)


def read_projected(circuit: Circuit, output: Array, lstms: Mapping[Atom, Update]) -> Update:
    """An affine map, perhaps clipped, of the hidden vector of one of `lstms`."""
    clip, unclipped = read_clip(circuit, output)
    projection = read_sum(circuit, unclipped)
    product, *more = projection.products
    lstm = lstms.get(Atom.of(circuit, product.operand))
    if lstm is None or more or projection.others or projection.norm_gain is not None:
        raise MismatchError(projection.node, "is not a projection")
    return replace(lstm, output=output, projection=projection, projection_clip=clip)


def _role(circuit: Circuit, gate: Atom, *states: Atom) -> GateReading:
    """Read a gate of an update whose form is right, so that any mismatch is a near miss."""
    try:
        return read_gate(circuit, gate.ids, states)
    except MismatchError as error:
        raise MismatchError(error.node, error.reason, near=True) from error


def _reads(circuit: Circuit, operand: Array, state: Atom) -> bool:
    return bool(state.ids.flat[0] in circuit.original(operand)[0])


def _read_blend(terms: Polynomial) -> tuple[Atom, Atom, Atom] | None:
    """The gate z, and a and b, of z * a + (1 - z) * b."""
    alone = [atoms[0] for atoms, factor in terms.items() if len(atoms) == 1 and is_about(factor, 1)]
    pairs = {
        sign: atoms
        for atoms, factor in terms.items()
        for sign in (1, -1)
        if len(atoms) == 2 and is_about(factor, sign)
    }
    if len(terms) != 3 or len(alone) != 1 or len(pairs) != 2 or alone[0] not in pairs[-1]:
        return None
    gate = _partner(pairs[-1], alone[0])
    return (gate, _partner(pairs[1], gate), alone[0]) if gate in pairs[1] else None


def _partner(pair: tuple[Atom, ...], one: Atom) -> Atom:
    return pair[1 - pair.index(one)]


def _unknown_update(circuit: Circuit, block: Array, terms: Polynomial) -> MismatchError:
    gated = [
        atoms for atoms in terms if len(atoms) > 1 and any(_is_gate(circuit, a) for a in atoms)
    ]
    reason = "combines terms as neither an LSTM nor a GRU does"
    return MismatchError(circuit.node_of(block), reason, near=len(gated) > 1)


def _is_gate(circuit: Circuit, atom: Atom) -> bool:
    function = read_activation(circuit, atom.ids)[0].function
    return function in (Function.SIGMOID, Function.HARD_SIGMOID)


def _read_cell_update(circuit: Circuit, cell: Array) -> tuple[dict[str, GateReading], Atom]:
    """The gates and the old state of f * c + i * g, where f and i may be coupled."""
    terms = expand_update(circuit, cell)
    ways = sorted(_roles(terms), key=lambda way: _state_likeness(circuit, way[0]), reverse=True)

    def read(previous: Atom, roles: dict[str, Atom]) -> tuple[dict[str, GateReading], Atom]:
        gates = {name: _role(circuit, atom, previous) for name, atom in roles.items()}
        if len(gates) == 3 and _is_more_gate(gates["candidate"], gates):
            gates["input_gate"], gates["candidate"] = gates["candidate"], gates["input_gate"]
        return gates, previous

    if not ways:
        raise _unknown_update(circuit, cell, terms)
    refusal = MismatchError(circuit.node_of(cell), "is not an LSTM's update")
    return first_match((partial(read, *way) for way in ways), refusal)


def _roles(terms: Polynomial) -> Iterator[tuple[Atom, dict[str, Atom]]]:
    """Each way to pick the old cell state among the atoms, with the roles of the others."""
    if blend := _read_blend(terms):
        gate, if_open, if_shut = blend
        yield if_open, {"forget_gate": gate, "candidate": if_shut}
        yield if_shut, {"input_gate": gate, "candidate": if_open}
    elif len(terms) == 2 and all(len(a) == 2 and is_about(c, 1) for a, c in terms.items()):
        for kept, (gate, candidate) in (tuple(terms), tuple(terms)[::-1]):
            for state in kept:
                forget = _partner(kept, state)
                yield state, {"forget_gate": forget, "input_gate": gate, "candidate": candidate}


def _state_likeness(circuit: Circuit, atom: Atom) -> tuple[bool, bool]:
    """An old state is no gate, and has been read before. This only orders the attempts."""
    return not _is_gate(circuit, atom), circuit.is_shared(atom.ids)


def _is_more_gate(candidate: GateReading, gates: Mapping[str, GateReading]) -> bool:
    """i * g is symmetric, so the input gate is the factor that resembles the forget gate."""

    def likeness(gate: GateReading) -> tuple[bool, bool, int]:
        function = gate.activation.function
        same = function == gates["forget_gate"].activation.function
        return same, bool(gate.others), -int(gate.products[0].rows[0])

    return likeness(candidate) > likeness(gates["input_gate"])


def reset_within(circuit: Circuit, block: Array, state: Atom) -> Atom | None:
    """The gate r, if the block is r * state."""
    block = circuit.original(block)
    node = circuit.node_of(block)
    if node is None or node.kind != "multiply":
        return None
    factors = tuple(Atom.of(circuit, argument) for argument in node.arguments(block))
    return _partner(factors, state) if state in factors else None


def _reset_of(circuit: Circuit, candidate: GateReading, state: Atom) -> Atom:
    for product in candidate.products:
        if product.gated_by is not None:
            return product.gated_by
        for part, _ in product.ends(state.ids.shape[1]):
            if reset := reset_within(circuit, part.operand, state):
                return reset
    raise MismatchError(candidate.node, "makes a candidate without a reset gate", near=True)
