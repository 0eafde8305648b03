"""The four kinds of saturation, and units that never move."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import add

import numpy as np

from gatescope.layers import (
    GATES,
    Activation,
    Array,
    Cell,
    Function,
    IntegerFormats,
    Layer,
    Quantization,
    Saturation,
    sum_of,
)
from gatescope.layers.trace import Feed, Trace

#: In the order of their bits.
KINDS = (Saturation.CLIP, Saturation.CLAMP, Saturation.WRAP, Saturation.FLAT)
#: The kinds that change a value. A flat activation is how a gate is meant to work.
EVENTS = Saturation.CLIP | Saturation.CLAMP | Saturation.WRAP
KIND_NAMES = {
    Saturation.CLIP: "configured clip",
    Saturation.CLAMP: "integer clamp",
    Saturation.WRAP: "wraparound",
    Saturation.FLAT: "flat activation",
}

#: A unit whose output spans less than this share of its layer's widest span is dead.
DEAD_SPAN = 1e-3
#: Past this a sigmoid is within 0.0004 of its end, and integer kernels clamp the sum.
_OVERDRIVEN = 8.0
_PROBED_STEPS = 16

Bounds = tuple[float, float]
_NEVER: Bounds = (-math.inf, math.inf)


def _flat_parts(activation: Activation) -> tuple[Bounds, Bounds]:
    """The arguments, and the results, at or beyond which the slope is under 4% of its steepest."""
    alpha, beta, inf = activation.alpha, activation.beta, math.inf
    knee = math.atanh(0.98)
    match activation.function:
        case Function.SIGMOID:
            return (-2 * knee, 2 * knee), (0.01, 0.99)
        case Function.TANH:
            return (-knee, knee), (-0.98, 0.98)
        case Function.SCALED_TANH if beta:
            return (-knee / abs(beta), knee / abs(beta)), (-0.98 * abs(alpha), 0.98 * abs(alpha))
        case Function.RELU:
            return (0, inf), (0, inf)
        case Function.LEAKY_RELU if 0 <= alpha < 0.04:
            return (0, inf), (0, inf)
        case Function.THRESHOLDED_RELU:
            return (alpha, inf), (0, inf)
        case Function.CLAMP:
            return (alpha, beta), (alpha, beta)
        case Function.HARD_SIGMOID if alpha:
            ends = -beta / alpha, (1 - beta) / alpha
            return (min(ends), max(ends)), (0, 1)
        case Function.SIGN_BIT:
            return (0, 0), (0, 1)
        case Function.ELU:
            return (math.log(0.04), inf), (-0.96 * alpha, inf)
        case Function.SOFTSIGN:
            return (-4, 4), (-0.8, 0.8)
        case Function.SOFTPLUS:
            return (math.log(0.04 / 0.96), inf), (-math.log(0.96), inf)
    return _NEVER, _NEVER


def flat_bounds(cell: Cell, name: str) -> Bounds:
    """The values of a signal at or beyond which it counts as flat.

    A gate is flat on its own activation; an LSTM's cell, on the activation that reads it.
    """
    if name == "cell":
        return _flat_parts(cell.cell_activation)[0]
    if name not in GATES[cell.kind]:
        return _NEVER
    # A coupled gate is one minus the other, so it is flat where that one is.
    gate = cell.gates.get(name) or cell.gates.get("forget_gate") or cell.gates["input_gate"]
    return _flat_parts(gate.activation)[1]


def flat_limits(layer: Layer, name: str, units: int) -> Array:
    """float32 [low or high, units of all directions]: `flat_bounds`, or NaN if nothing is flat."""
    can_be_flat = name == "cell" or name in GATES[layer.kind]
    if not can_be_flat:
        return np.full((2, units), np.nan, np.float32)
    bounds = np.array([flat_bounds(cell, name) for cell in layer.cells], np.float32)
    return bounds.T.repeat(units // len(bounds), axis=1)


def flat(layer: Layer, name: str, values: Array) -> Array:
    """Where real values [..., units of all directions] of a signal are flat."""
    low, high = flat_limits(layer, name, values.shape[-1])
    found: Array = (values <= low) | (values >= high)
    return found


def out_of_range(layer: Layer, trace: Trace, reference_input: Array) -> Array:
    """Where the reference's input does not fit the format of the traced input.

    An input that arrives as codes was clamped upstream, where the trace could not see it.
    """
    rounding = trace.signals["input"].quantization or layer.cells[0].simulated.get("input")
    if not isinstance(rounding, Quantization):
        return np.zeros(reference_input.shape, bool)
    (low, high), margin = rounding.real_range, rounding.scale / 2
    outside: Array = (reference_input < low - margin) | (reference_input > high + margin)
    return outside


def counted_signals(layer: Layer) -> tuple[str, ...]:
    """The signals whose values are counted, each once.

    A gate stands for its sum too, and without a projection the output for "hidden".
    """
    inner = [gate for gate in GATES[layer.kind] if gate != "output"]
    if layer.kind == "lstm":
        inner += ["cell"] if layer.cells[0].projection is None else ["cell", "hidden"]
    return ("input", *inner, "output")


def events(layer: Layer, trace: Trace, name: str, reference_input: Array | None = None) -> Array:
    """uint8 flags of the `EVENTS` [batch, time, unit], with those of what a signal stands for."""
    found = trace.events(name)
    if name in GATES[layer.kind]:
        found |= trace.events(sum_of(name))
    if name == "output" and layer.kind == "lstm" and layer.cells[0].projection is None:
        found |= trace.events("hidden")
    if name == "input" and reference_input is not None:
        found |= out_of_range(layer, trace, reference_input) * np.uint8(Saturation.CLAMP)
    if trace.mask is not None:
        found *= trace.mask[:, :, None]
    return found


def flags(layer: Layer, trace: Trace, name: str, reference_input: Array | None = None) -> Array:
    """The `events`, and where the signal is flat."""
    is_flat = flat(layer, name, trace.real(name))
    if trace.mask is not None:
        is_flat &= trace.mask[:, :, None]
    found = events(layer, trace, name, reference_input)
    found |= is_flat.view(np.uint8) * np.uint8(Saturation.FLAT)
    return found


@dataclass(frozen=True)
class EventCount:
    """How many values there are, how many each event changed, and how many any did."""

    values: int = 0
    clipped: int = 0
    clamped: int = 0
    wrapped: int = 0
    saturated: int = 0

    @classmethod
    def of(cls, found: Array) -> "EventCount":
        """From the result of `events`."""
        hit = found[found != 0]
        return cls(found.size, *(int(np.count_nonzero(hit & int(k))) for k in (*EVENTS, EVENTS)))

    def __add__(self, other: "EventCount") -> "EventCount":
        return EventCount(*map(add, vars(self).values(), vars(other).values()))

    @property
    def share(self) -> float:
        return self.saturated / max(self.values, 1)


def overdriven_sums(layer: Layer, feed: Feed, shipped: IntegerFormats | None) -> tuple[int, int]:
    """On a few steps of each row: the gates' sums that the input alone saturates, and all of them.

    Layer norm takes the input's scale out, and an unbounded activation has no end to reach. Steps
    within the `shipped` input range do not count: the model was calibrated on such values.
    """
    cell, steps = layer.cells[0], np.s_[:, :: -(-feed.steps // _PROBED_STEPS)]
    gates = [g for g in cell.gates.values() if np.isfinite(_flat_parts(g.activation)[0]).all()]
    if cell.layer_norm or not gates:
        return 0, 0
    x = feed.input[steps].real
    x = x.reshape(-1, x.shape[2]) if feed.mask is None else x[feed.mask[steps]]
    with np.errstate(all="ignore"):
        sums = x @ np.concatenate([gate.input_weights.real for gate in gates]).T
    overdriven = ~(np.abs(sums) <= _OVERDRIVEN)
    if shipped is not None:
        (low, high), margin = shipped.input.real_range, shipped.input.scale
        overdriven &= ((x < low - margin) | (x > high + margin)).any(axis=1, keepdims=True)
    return int(np.count_nonzero(overdriven)), sums.size


def describe(found: int) -> str:
    """The kinds in a set of flags, as in "integer clamp, flat activation"."""
    return ", ".join(KIND_NAMES[kind] for kind in KINDS if found & kind)


@dataclass(frozen=True)
class IdleUnit:
    """A unit whose signal never moves."""

    signal: str
    unit: int
    state: str  # "dead", "stuck low" or "stuck high"


def idle_units(layer: Layer, extremes: Mapping[str, tuple[Array, Array]]) -> list[IdleUnit]:
    """Dead outputs, and gates that never leave one flat end.

    `extremes` holds each unit's lowest and highest real value, for "output" and each gate.
    """
    lowest, highest = extremes["output"]
    span = highest - lowest
    dead = np.flatnonzero(span <= DEAD_SPAN * span[np.isfinite(span)].max(initial=0.0))
    idle = [IdleUnit("output", int(unit), "dead") for unit in dead if np.isfinite(span[unit])]
    for gate in GATES[layer.kind]:
        lowest, highest = extremes[gate]
        low, high = flat_limits(layer, gate, len(lowest))
        for state, stuck in (("stuck low", highest <= low), ("stuck high", lowest >= high)):
            seen = stuck & (lowest <= highest)
            idle += [IdleUnit(gate, int(unit), state) for unit in np.flatnonzero(seen)]
    return idle
