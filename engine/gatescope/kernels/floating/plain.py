"""The LSTM that most models have, with its options known while compiling.

LLVM then drops every test of an option, and keeps a vector's stages in registers. That saves a
sixth of a small layer's time. The stages are the same code, so the bits are the same.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gatescope.kernels.floating.layout import PackedCell
from gatescope.kernels.floating.loop import RowGroup
from gatescope.layers.activation import Function
from gatescope.simd import ops as v
from gatescope.simd import when

_GATES = (0, 1, 2, 3)
_FUNCTIONS = Function.SIGMOID, Function.SIGMOID, Function.TANH, Function.SIGMOID, Function.TANH
_OFF = "coupled", "peephole", "layer_norm", "projection", "hidden_from_candidate", "half_state"


def is_plain(cell: PackedCell) -> bool:
    """Of a cell in Python."""
    has_options = cell.treatments.active or any(getattr(cell.options, name) for name in _OFF)
    return not has_options and (*cell.gates, *cell.functions) == _GATES + _FUNCTIONS


def plain_or_not(group: RowGroup) -> Iterator[RowGroup]:
    """The loop's body is emitted twice, and runs once."""
    with when(group.cell.is_plain):
        off = dict.fromkeys(_OFF, v.broadcast(0, np.bool_, 0))
        known = group.cell._replace(
            options=group.cell.options._replace(**off),
            gates=v.constants(_GATES, np.int64),
            functions=v.constants(_FUNCTIONS, np.int32),
        )
        yield replace(group, cell=known, is_treated=False)
    with when(~group.cell.is_plain):
        yield group
