"""CMSIS-NN built with CMSIS_NN_USE_SINGLE_ROUNDING: every multiplier rounds once."""

from dataclasses import replace

from gatescope.layers import Cell, Layer, Plan
from gatescope.runtimes import cmsis_nn, tflm
from gatescope.runtimes.integer.multipliers import rounded_once
from gatescope.runtimes.integer.recipe import Recipe


def plan(layer: Layer, cell: Cell) -> Plan:
    return tflm.plan(layer, cell, _differences)


def _differences(layer: Layer, cell: Cell, recipe: Recipe) -> Recipe:
    return replace(
        cmsis_nn.differences(layer, cell, recipe).rounding_once(),
        forget=rounded_once(recipe.forget),
        admit=rounded_once(recipe.admit),
        hidden=rounded_once(recipe.hidden),
    )
