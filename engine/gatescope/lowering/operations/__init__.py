"""The closed list of operations around the layers: each in NumPy, and as integer operators.

In `compute`, every array has a leading axis of calls. Tensors have four axes, the channels last.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from gatescope.formats.tflite.integer_draft import IntegerDraft
from gatescope.graph.program import Runnable
from gatescope.graph.structure import ABSENT, Graph
from gatescope.layers import Array, Quantization
from gatescope.util.memo import Memo

Shape = tuple[int, ...]
Range = tuple[float, float]


@dataclass(eq=False)
class Measured:
    """What one operation met on the calibration data."""

    ranges: list[Range]  # of each input, and last of the result
    rows: list[Array] = field(default_factory=list)  # a sample of `Operation.rows`
    rounded: Memo = field(default_factory=lambda: Memo(4))  # its weights, as steered by `rows`


@dataclass(frozen=True)
class Writing:
    """Where an operation is written, and what is wanted of it."""

    draft: IntegerDraft
    shape: Shape
    format: Quantization  # for a result whose format is free
    measured: Measured
    second_product: bool = False


class Operation:
    """One entry of the list."""

    #: "free": any result format. "kept": the input's, and saturating earlier changes nothing.
    #: "own": the operation decides.
    result: ClassVar[Literal["free", "kept", "own"]] = "free"
    #: "any": it takes codes as they come. "wide": 16 bits. "working": the model's width.
    takes: ClassVar[Literal["any", "wide", "working"]] = "working"
    #: The 16-bit format that it converts its input to.
    wants: ClassVar[Quantization | None] = None

    def compute(self, *inputs: Any, **_: Any) -> Array:
        raise NotImplementedError

    def write(self, to: Writing, *inputs: Any, **_: Any) -> int:
        """From the draft's tensor for each input, to that of the result."""
        raise NotImplementedError

    def rows(self, x: Array) -> Array | None:
        """The input as [count, width], if writing needs more of it than its range."""
        return None


@dataclass(frozen=True, eq=False)
class LeftInFloat(Operation):
    """One operator of a .tflite source as it stands, alone in `part` with its constants."""

    part: Graph
    runnable: Runnable
    takes: ClassVar = "any"

    def compute(self, *x: Array) -> Array:
        return self.runnable.run(x, len(x[0]))[0]

    def write(self, to: Writing, *x: int) -> int:
        draft, part = to.draft, self.part
        numbers = {ABSENT: ABSENT} | {k: draft.add(each) for k, each in enumerate(part.operands)}
        for given, own in zip(x, part.inputs, strict=True):
            draft.append("DEQUANTIZE", [given], [numbers[own]])
        draft.operators += [operator.rewired(numbers) for operator in part.operators]
        return draft.rescaled(numbers[part.outputs[0]], to.format)
