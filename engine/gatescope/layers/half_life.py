"""How long each unit keeps what it holds."""

import numpy as np

from gatescope.layers import Array, Layer, Saturation
from gatescope.layers.trace import Trace

HALF_LIFE_TIP = (
    "The steps in which a unit's state halves, at the mean share of it that the unit keeps in a "
    "step. That share is an LSTM's forget gate, a GRU's update gate, or an RNN unit's weight on "
    "itself times its slope, and nothing where the state is clipped or clamped. What units hand "
    "to one another does not count."
)


def passes(layer: Layer, trace: Trace, name: str) -> Array:
    """Where a small change gets through a signal: it is not clipped, clamped or forced there."""
    is_free: Array = trace.events(name) & np.uint8(Saturation.CLIP | Saturation.CLAMP) == 0
    for cell, part in zip(layer.cells, np.split(is_free, len(layer.cells), 2), strict=True):
        if name in cell.forced:
            part &= np.isnan(cell.forced[name])
    return is_free


def kept_shares(layer: Layer, trace: Trace) -> Array:
    """[batch, time, unit]: the share of its own state that each unit keeps in each step."""
    if layer.kind == "rnn":
        gates = [cell.gates["output"] for cell in layer.cells]
        pairs = zip(gates, np.split(trace.real("sum"), len(gates), 2), strict=True)
        own = [
            g.activation.derivative(sums) * g.recurrent_weights.real.diagonal() for g, sums in pairs
        ]
        kept = np.concatenate(own, 2) * passes(layer, trace, "sum")
    else:
        kept = trace.real("forget_gate" if layer.kind == "lstm" else "update_gate")
    shares: Array = np.abs(kept) * passes(layer, trace, "cell" if "cell" in trace else "output")
    return shares


class HalfLives:
    """Each unit's half-life, ln ½ / ln(mean kept share), over all the traces that are added."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._total, self._count = np.zeros(layer.units * len(layer.cells)), 0

    def add(self, trace: Trace) -> None:
        """Masked steps are left out."""
        shares = kept_shares(self._layer, trace)
        real = shares.reshape(-1, shares.shape[2]) if trace.mask is None else shares[trace.mask]
        self._total += real.sum(axis=0, dtype=np.float64)
        self._count += len(real)

    @property
    def steps(self) -> Array:
        """[units of both directions]. Infinite for a unit that loses nothing; NaN with no steps."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = self._total / self._count
            return np.where(mean >= 1, np.inf, np.log(0.5) / np.log(mean))
