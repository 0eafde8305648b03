"""LiteRT on Windows x86-64, as its differences from Linux."""

from dataclasses import replace

from gatescope.layers import Cell, Layer, Plan
from gatescope.runtimes import litert
from gatescope.runtimes.integer.recipe import Recipe


def plan(layer: Layer, cell: Cell) -> Plan:
    return litert.plan(layer, cell, _differences)


def _differences(layer: Layer, cell: Cell, recipe: Recipe) -> Recipe:
    if layer.precision == "uint8":
        return recipe.rounding_once()
    return replace(recipe, peephole_simd_width=0, narrow_norm_bias=True)
