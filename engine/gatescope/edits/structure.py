"""The first half of resolving: which weights, which options and which clips.

Results are cached, because the caches further on are keyed by the identity of cells and tensors.
"""

from dataclasses import replace

import numpy as np

from gatescope.edits.keys import group_of
from gatescope.edits.settings import Edits
from gatescope.edits.toggles import apply_toggles
from gatescope.errors import EditError
from gatescope.layers import Cell, Layer
from gatescope.quantize.calibration import Calibration
from gatescope.quantize.floats import float_weights, with_true_bias_scales


def unedited(layer: Layer, calibration: Calibration) -> Layer:
    """The layer with biases that dequantize correctly: the starting point of every edit."""
    return calibration.memo.get(
        ("unedited", layer),
        lambda: replace(layer, cells=tuple(map(with_true_bias_scales, layer.cells))),
    )


def toggled(layer: Layer, edits: Edits, calibration: Calibration) -> tuple[Layer, tuple[str, ...]]:
    """The layer with the chosen weights and options, and a note for each toggle."""
    toggles = {name: value for name, value in edits.items() if group_of(name) == "options"}
    weights = str(edits.get("weights", "shipped"))
    return calibration.memo.get(
        ("toggled", layer, weights, frozenset(toggles.items())),
        lambda: apply_toggles(_with_weights(layer, weights, calibration), toggles, calibration),
    )


def clipped(layer: Layer, edits: Edits, calibration: Calibration) -> Layer:
    """The layer with the chosen clips; the very same object if it has them already."""
    cell = layer.cells[0]
    present = np.array([cell.cell_clip, cell.projection_clip], np.float32)
    wanted = present.copy()
    wanted[0] = edits.get("cell_clip", wanted[0])
    if cell.projection is not None:
        wanted[1] = edits.get("projection_clip", wanted[1])
    if (wanted == present).all():
        return layer
    cell_clip, output_clip = wanted.tolist()
    cells = tuple(replace(c, cell_clip=cell_clip, projection_clip=output_clip) for c in layer.cells)
    key = ("clipped", layer, cell_clip, output_clip)
    return calibration.memo.get(key, lambda: replace(layer, cells=cells))


def has_same_options(first: Cell, second: Cell) -> bool:
    """Whether one cell's weights could take the place of the other's."""
    return [part[:2] for part in first.tensors()] == [part[:2] for part in second.tensors()]


def _with_weights(layer: Layer, weights: str, calibration: Calibration) -> Layer:
    own = unedited(layer, calibration)
    if weights == "shipped":
        return own
    donor = calibration.source if weights == "reference" else layer
    if donor is None:
        raise EditError(f"{layer.id}.weights", "needs a reference model")

    def transplanted(cell: Cell, source: Cell) -> Cell:
        if not has_same_options(source, cell):
            raise EditError(f"{layer.id}.weights", "the reference's layer has other options")
        exact = float_weights(source)
        return replace(
            cell,
            gates=exact.gates,
            projection=exact.projection,
            projection_bias=exact.projection_bias,
        )

    sources = unedited(donor, calibration).cells
    return replace(own, cells=tuple(map(transplanted, own.cells, sources)))
