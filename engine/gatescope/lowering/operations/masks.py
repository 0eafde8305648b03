"""The operations that tell a sequence's real steps from its padding."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gatescope.formats.tflite.integer_draft import UNIT_FORMAT, IntegerDraft
from gatescope.graph.structure import Operand
from gatescope.layers import Array, Quantization
from gatescope.lowering.operations import Operation, Writing


@dataclass(frozen=True)
class Differs(Operation):
    """A mask: 1 where x is not `value`, else 0. No runtime compares int16 tensors correctly."""

    value: float
    result: ClassVar = "own"
    takes: ClassVar = "wide"

    def compute(self, x: Array) -> Array:
        mask: Array = (x != np.float32(self.value)).astype(np.float32)
        return mask

    def write(self, to: Writing, x: int) -> int:
        draft, format = to.draft, to.draft.operands[x].format
        if format is None:  # token ids
            flags = _compared(draft, "NOT_EQUAL", x, draft.indices("", [int(self.value)]))
            one, zero = (draft.constant(np.full(1, bit), UNIT_FORMAT) for bit in (1, 0))
            return draft.write("SELECT_V2", [flags, one, zero], to.shape, UNIT_FORMAT)
        y = draft.minus(x, draft.constant(self.value, format), format) if self.value else x
        codes = draft.times(
            draft.write("ABS", [y], to.shape), _per_code(draft, format), UNIT_FORMAT
        )
        return draft.clipped(codes, -math.inf, 1.0)


class Flags(Operation):
    """A mask of zeros and ones as the booleans that a layer takes."""

    result, takes = "own", "any"

    def compute(self, x: Array) -> Array:
        flags: Array = x > 0.25
        return flags

    def write(self, to: Writing, x: int) -> int:
        halves = Quantization(0.5)  # at scale 1, both runtimes abort
        zero = to.draft.constant(np.zeros(1), halves)
        return _compared(to.draft, "NOT_EQUAL", to.draft.rescaled(x, halves), zero)


@dataclass(frozen=True)
class Within(Operation):
    """Each row's length, [1, rows, 1, 1], as the booleans that a layer takes."""

    steps: int
    result: ClassVar = "own"
    takes: ClassVar = "any"

    def compute(self, x: Array) -> Array:
        flags: Array = np.arange(self.steps)[:, None] < x
        return flags

    def write(self, to: Writing, x: int) -> int:
        return _compared(to.draft, "LESS", to.draft.integers(np.arange(self.steps)[:, None]), x)


def _compared(draft: IntegerDraft, name: str, a: int, b: int) -> int:
    flags = draft.add(Operand("", "BOOL", np.broadcast_shapes(draft.shape(a), draft.shape(b))))
    draft.append(name, [a, b], [flags])
    return flags


def _per_code(draft: IntegerDraft, format: Quantization) -> int:
    """The constant that turns one code of a format into 1."""
    return draft.constant(1 / format.scale, Quantization(2.0**-14 / format.scale, bits=16))
