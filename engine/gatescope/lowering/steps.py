"""Follows the time axis through a source of whole sequences, for a file that takes one step a call.

The sketch then holds one step. A view has the source's full shape, and the high bits of each id
say which step it stands for: 1 for the first, and 0 for what has no time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.layers import Array
from gatescope.lowering.operations import Shape
from gatescope.lowering.sketch import TensorView

_SHIFT = 40
MIXES_STEPS = "it mixes time steps, so it cannot take one step a call"


@dataclass(frozen=True)
class Steps:
    """With a `count` of 0, whole sequences stay whole, and the methods change nothing."""

    count: int = 0

    def spread(self, view: TensorView, axis: int) -> TensorView:
        """One step's view as that of all steps, along an axis of size 1."""
        if not self.count:
            return view
        marks = np.arange(1, self.count + 1).reshape(-1, *[1] * (len(view.shape) - axis - 1))
        return TensorView(view.ids + (marks << _SHIFT))

    def as_last(self, view: TensorView) -> TensorView:
        return TensorView(view.ids + (self.count << _SHIFT))

    def is_timed(self, view: TensorView) -> bool:
        """Whether it holds steps before the last."""
        marks = view.ids >> _SHIFT
        return bool(((marks > 0) & (marks < self.count)).any())

    def last(self, view: TensorView, values: Array | None = None) -> Array:
        """The last step's share of `values`, which are laid out as the view is; or of its ids."""
        plain = view.ids & ((1 << _SHIFT) - 1)
        values = plain if values is None else values
        if not self.is_timed(view):
            return values
        axis, marks = self._time_axis(view)
        shares = [np.compress(marks == step + 1, plain, axis) for step in range(self.count)]
        if not all(np.array_equal(share, shares[-1]) for share in shares):
            raise UnsupportedError(MIXES_STEPS)
        return np.compress(marks == self.count, values, axis)

    def result(self, step: TensorView, operands: Sequence[TensorView], shape: Shape) -> TensorView:
        """An operator's result of the source's `shape`, from what it gives for one step."""
        timed = [view for view in operands if self.is_timed(view)]
        at_end = [view for view in operands if view not in timed and (view.ids >> _SHIFT).any()]
        if not timed:
            return self.as_last(step) if at_end else step
        pairs = zip(step.shape, shape, strict=False)
        grown = [axis for axis, (own, whole) in enumerate(pairs) if own != whole]
        if at_end or len(grown) != 1 or step.ids.size * self.count != np.prod(shape):
            raise UnsupportedError(MIXES_STEPS)
        (axis,), marks = grown, self._time_axis(timed[0])[1]
        if len(marks) != shape[axis]:
            marks = np.arange(1, self.count + 1).repeat(step.shape[axis])
        places = np.argsort(np.argsort(marks, kind="stable")) % step.shape[axis]
        spread = marks.reshape(-1, *[1] * (len(shape) - axis - 1))
        return TensorView(step.ids.take(places, axis) + (spread << _SHIFT))

    def _time_axis(self, view: TensorView) -> tuple[int, Array]:
        """The one axis along which the step changes, and the step at each place on it."""
        marks = view.ids >> _SHIFT
        for axis in range(marks.ndim):
            others = tuple(other for other in range(marks.ndim) if other != axis)
            along = marks.max(others, keepdims=True)
            if ((marks == along) | (marks == 0)).all() and along.min() > 0:
                return axis, along.ravel()
        raise UnsupportedError(MIXES_STEPS)
