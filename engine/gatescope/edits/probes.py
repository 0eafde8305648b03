"""Forces gates open or shut, and silences units."""

from dataclasses import replace

import numpy as np

from gatescope.edits.keys import split_unit
from gatescope.edits.settings import Edits
from gatescope.layers import Array, Layer
from gatescope.util.text import words


def apply_probes(layer: Layer, edits: Edits) -> tuple[Layer, list[str]]:
    """The layer with its probes, and a sentence for each."""
    forced: dict[str, Array] = {}
    notes = []
    # Sorted, so that a probe on one unit overrides the same probe on all.
    for name, value in sorted(edits.items()):
        stem, unit = split_unit(name)
        if stem == "silence" and value:
            signal, level = "hidden" if layer.kind == "lstm" else "output", 0.0
            notes.append(f"Unit {unit} is silenced.")
        elif stem.startswith("force_"):
            signal, level = stem.removeprefix("force_"), float(value)
            whose = "every unit" if unit is None else f"unit {unit}"
            notes.append(f"{words(signal)} of {whose} is forced to {level:g}.")
        else:
            continue
        untouched = np.full(layer.units * len(layer.cells), np.nan, np.float32)
        forced.setdefault(signal, untouched)[slice(None) if unit is None else unit] = level
    if not forced:
        return layer, []
    cells = tuple(
        replace(cell, forced={s: np.split(v, len(layer.cells))[k] for s, v in forced.items()})
        for k, cell in enumerate(layer.cells)
    )
    return replace(layer, cells=cells), notes
