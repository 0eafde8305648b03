"""Orders units so that a heat map shows its structure. For a worker."""

from typing import Literal

import numpy as np

from gatescope.layers import Array, Saturation
from gatescope.recording.recording import Recording
from gatescope.recording.summary import Window
from gatescope.run.saturation import EVENTS

Ordering = Literal["index", "error", "saturation", "similarity"]

_COMPARED_COLUMNS = 512


def unit_orders(recording: Recording, ordering: Ordering) -> dict[str, Array]:
    """For each signal, its units from first shown to last.

    A cell's signals share one order, so that a row is the same unit in each. Inputs keep theirs,
    and the directions of a bidirectional layer stay apart.
    """
    widths = recording.widths
    orders = {name: np.arange(width) for name, width in widths.items()}
    if ordering == "index" or recording.filled == 0:
        return orders
    projected = recording.layer.cells[0].projection is not None
    inner = [name for name in widths if name != "input" and not (projected and name == "output")]
    for names in [inner, ["output"]] if projected else [inner]:
        directions = np.split(orders[names[-1]], len(recording.layer.cells))
        parts = [units[_order(recording, names, units, ordering)] for units in directions]
        orders |= dict.fromkeys(names, np.concatenate(parts))
    return orders


def _order(recording: Recording, names: list[str], units: Array, ordering: Ordering) -> Array:
    """Positions in `units`. The last of `names` is the signal that the others lead up to."""
    overview = recording.overview
    if ordering == "similarity":
        window = Window(0, overview.filled, _COMPARED_COLUMNS)
        return _chain(overview.image(names[-1], "reference", window, units, len(units)).values)
    if ordering == "error":
        error = overview.signals[names[-1]].maps["error"][: overview.used, units]
        return np.argsort(-np.square(error, dtype=np.float64).sum(axis=0), kind="stable")
    flags = [overview.signals[name].maps["flags"][: overview.used, units] for name in names]
    flat, events = (
        sum(np.count_nonzero(part & np.uint8(kinds), axis=0) for part in flags)
        for kinds in (Saturation.FLAT, EVENTS)
    )
    return np.lexsort((-flat, -events))


def _chain(curves: Array) -> Array:
    """Start at one extreme, then always take the unit nearest to the last few."""
    units = np.nan_to_num(curves.T.astype(np.float64), posinf=0, neginf=0)
    squares = np.square(units).sum(axis=1)
    distances = squares[:, None] + squares - 2 * units @ units.T
    order = [int(units.mean(axis=1).argmax())]
    recent = np.zeros(len(units))
    for _ in range(len(units) - 1):
        recent = recent / 2 + distances[order[-1]]
        recent[order[-1]] = np.inf
        order.append(int(recent.argmin()))
    return np.array(order)
