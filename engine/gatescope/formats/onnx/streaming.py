"""Pairs a streaming model's state inputs with the outputs that continue them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from gatescope.formats.onnx.cut import Cut
from gatescope.formats.onnx.network import Network
from gatescope.graph.model import Assumption
from gatescope.graph.program import Feedback, Port, Values
from gatescope.layers import Array

#: Operators that pass a state along: they move it, convert it, or let a flag reset it.
MOVES = frozenset(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"}
    | {"Concat", "Split", "Slice", "Gather", "ScatterND", "Pad", "Cast", "If", "Where", "Mul"}
    | {"SplitToSequence", "SequenceAt", "QuantizeLinear", "DequantizeLinear"}
)
STATE_NAME = re.compile(r"state|cache|hidden|memory|buffer|context", re.IGNORECASE)
UNPAIRED = "none"


@dataclass(frozen=True, eq=False)
class Pairing:
    feedback: tuple[Feedback, ...]
    assumptions: tuple[Assumption, ...]
    state_inputs: frozenset[str]  # all that go into layers' states, paired or not


def state_sources(network: Network, cut: Cut, written: Collection[str]) -> set[str]:
    """The values, inputs among them, that are passed along into a layer's initial state."""
    return {name for s in cut.states for name in network.origins(s.initial, written, MOVES)}


def zero_state(port: Port) -> Array:
    return np.zeros([size or 1 for size in port.shape], port.dtype)


def pair_states(
    network: Network, cuts: Sequence[Cut], example: Values, assume: Mapping[str, str]
) -> Pairing:
    """`example` holds the inputs and outputs of one call, for their shapes."""
    written = {name for cut in cuts for name in cut.writes}
    sources = {name for cut in cuts for name in state_sources(network, cut, written)}
    states = frozenset(p.name for p in network.inputs if p.name in sources and len(p.shape) > 1)
    signal = min(
        (port for port in network.inputs if port.default is None),
        key=lambda port: (port.name in states, bool(STATE_NAME.search(port.name))),
        default=None,
    )
    candidates = {
        port.name: outputs
        for port in network.inputs
        if port is not signal and (outputs := _same_shape(port, network.outputs, example))
    }
    chosen = _guess(network, cuts, candidates, written)
    feedback, assumptions = [], []
    for port in (port for port in network.inputs if port.name in candidates):
        key = f"feedback.{port.name}"
        source = assume.get(key, chosen.get(port.name, UNPAIRED))
        choices = (*candidates[port.name], UNPAIRED)
        assumptions.append(Assumption(key, source, choices, f"Output fed back to '{port.name}'"))
        if source in candidates[port.name]:
            feedback.append(Feedback(source, port.name, zero_state(port)))
    return Pairing(tuple(feedback), tuple(assumptions), states - {signal.name if signal else ""})


def _same_shape(port: Port, outputs: Sequence[Port], example: Values) -> list[str]:
    given = example[port.name]
    return [
        output.name
        for output in outputs
        if (example[output.name].shape, example[output.name].dtype) == (given.shape, given.dtype)
    ]


def _guess(
    network: Network, cuts: Sequence[Cut], candidates: Mapping[str, list[str]], written: set[str]
) -> dict[str, str]:
    """Layers' states are paired by following them; other caches by name, then by position."""
    carried = [
        (state, network.origins(state.initial, written, MOVES))
        for cut in cuts
        for state in cut.states
    ]
    # A backward cell ends at its call's first step, which the next call does not continue.
    backward = {
        name
        for cut in cuts
        if any(cell.reverse for cell in cut.layer.cells)
        for name in state_sources(network, cut, written)
    }
    holds = {port.name: network.origins(port.name, written, MOVES) for port in network.outputs}
    ranked = []
    for target, outputs in candidates.items():
        own = [state for state, sources in carried if target in sources]
        for source in outputs:
            # A final state counts for more than a sequence that merely ends with it.
            followed = sum(
                max((1 / (k + 1) for k, n in enumerate(s.finals) if n in holds[source]), default=0)
                for s in own
            )
            if (followed or not own) and target not in backward:
                likeness = SequenceMatcher(None, target.lower(), source.lower()).ratio()
                ranked.append((followed, round(likeness, 1), target, source))
    streams = any(followed for followed, *_ in ranked)
    chosen: dict[str, str] = {}
    for followed, _, target, source in sorted(ranked, key=lambda entry: entry[:2], reverse=True):
        named = STATE_NAME.search(target) and STATE_NAME.search(source)
        is_cache = (streams or named) and target in network.origins(source)
        if (followed or is_cache) and target not in chosen and source not in chosen.values():
            chosen[target] = source
    return chosen
