"""LiteRT on ARM64, as its differences from Linux x86-64.

Float and hybrid layers are computed as on x86-64. The real ones differ in their last digits.
"""

from dataclasses import replace

from gatescope.layers import Cell, Layer, Plan
from gatescope.runtimes import litert
from gatescope.runtimes.integer.recipe import Recipe


def plan(layer: Layer, cell: Cell) -> Plan:
    return litert.plan(layer, cell, _differences)


def _differences(layer: Layer, cell: Cell, recipe: Recipe) -> Recipe:
    if layer.precision == "uint8":
        return recipe.rounding_once() if (layer.origin.batch or 1) > 1 else recipe
    return replace(recipe, projection_simd_width=16, neon_norm=True)
