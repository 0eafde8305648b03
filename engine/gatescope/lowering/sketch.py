"""A model as float operations on tensors of fixed shapes.

Every element has an id, and a `TensorView` is an array of ids. So reshaping, slicing and joining
cost nothing until an operation needs its input as one tensor; `hold` then finds the few moves that
it takes, however many the source spent on it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.structure import Draft, Operand, Operator
from gatescope.layers import Array, Tensor
from gatescope.lowering.operations import Operation, Shape
from gatescope.lowering.operations.masks import Differs
from gatescope.lowering.operations.moves import (
    Join,
    Pad,
    Rearrange,
    Repeat,
    Reshape,
    Slice,
    Transpose,
)

_MOST_PIECES = 64
_CONSTANT = -1  # in place of a tensor


@dataclass(frozen=True, eq=False)
class TensorView:
    """Elements of a sketch, in any arrangement."""

    ids: Array

    @property
    def shape(self) -> Shape:
        return self.ids.shape

    def moved(self, move: Callable[[Array], Array]) -> "TensorView":
        return TensorView(np.asarray(move(self.ids)))

    def reshaped(self, *shape: int) -> "TensorView":
        return TensorView(self.ids.reshape(shape))


class Sketch(Draft):
    """A graph whose operators' `options` are `Operation`s, with the values of one example call.

    A result is named after its `place` in the source, which does not depend on the shapes. What is
    measured at one length therefore serves all.
    """

    def __init__(self) -> None:
        super().__init__()
        self.place = ""
        self._count = 0
        self._firsts = [0]
        self._examples: list[Array] = []
        self._makers: dict[int, Operator] = {}
        self._held: dict[tuple[Shape, bytes], int] = {}
        self._unmoved: dict[int, TensorView] = {}  # what each tensor of `_held` was made from
        self._twins: dict[bytes, int] = {}

    def begin(self, place: str) -> None:
        self.place, self._count = place, 0

    def tensor(self, name: str, example: Array, type: str = "FLOAT32") -> int:
        """Add an input or a result."""
        return self._numbered(Operand(name, type, example.shape), example)

    def constant(self, values: Array) -> TensorView:
        return self.view(self._stored(np.asarray(values, np.float32)))

    def view(self, tensor: int) -> TensorView:
        ids = np.arange(self._firsts[tensor], self._firsts[tensor + 1])
        return TensorView(ids.reshape(self.operands[tensor].shape))

    def example(self, view: TensorView) -> Array:
        values, owners = np.empty(view.shape, np.float32), self._owners(view.ids)
        for owner in np.unique(owners):
            own = owners == owner
            values[own] = self._examples[owner][view.ids[own] - self._firsts[owner]]
        return values

    def set_example(self, view: TensorView, values: Array) -> None:
        """For results that no operation computes: those of a layer."""
        owners = self._owners(view.ids)
        for owner in np.unique(owners):
            own = owners == owner
            self._examples[owner][view.ids[own] - self._firsts[owner]] = values[own]

    def also_in(self, view: TensorView, whole: TensorView) -> None:
        """Say that a whole tensor holds these values too, which spares slicing them out."""
        self._twins[view.ids.tobytes()] = int(self._owners(whole.ids.flat[0]))
        self.set_example(whole, self.example(view))

    def operands_of(self, view: TensorView, operation: Operation) -> list[TensorView]:
        """What each element was computed from, if by this operation on tensors of one shape."""
        owner, *others = np.unique(self._owners(view.ids))
        maker = self._makers.get(owner)
        if others or maker is None or maker.options != operation:
            return []
        places = view.ids - self._firsts[owner]
        inputs = [self._unmoved.get(tensor) or self.view(tensor) for tensor in maker.inputs]
        is_alike = all(x.ids.size == self.operands[owner].size for x in inputs)
        return [TensorView(x.ids.ravel()[places]) for x in inputs] if is_alike else []

    def is_mask(self, view: TensorView) -> bool:
        """Whether these values come from masks alone."""
        pending = np.unique(self._owners(view.ids)).tolist()
        while pending:
            maker = self._makers.get(tensor := pending.pop())
            if maker is None and self.operands[tensor].data is None:
                return False
            if maker is not None and not isinstance(maker.options, Differs):
                pending += maker.inputs
        return True

    def is_whole_numbers(self, view: TensorView) -> bool:
        return any(self.operands[t].type == "INT32" for t in np.unique(self._owners(view.ids)))

    def natural_shape(self, view: TensorView) -> Shape:
        """The four axes in which these elements, in this order, are cheapest to have."""
        owner = int(self._owners(view.ids.flat[0]))
        shape = self.operands[owner].shape
        if len(shape) == 4 and np.array_equal(view.ids.ravel(), self.view(owner).ids.ravel()):
            return shape
        return as_rows(view.shape)

    def do(self, operation: Operation, *inputs: TensorView) -> TensorView:
        """Add an operation on inputs of the very shapes that it takes."""
        return self.view(self._applied(operation, [self.hold(view) for view in inputs]))

    def hold(self, view: TensorView) -> int:
        """A tensor with these elements, in this shape."""
        key = view.shape, view.ids.tobytes()
        if key not in self._held:
            self._held[key] = self._reshaped(self._gathered(view), view.shape)
            self._unmoved.setdefault(self._held[key], view)
        return self._held[key]

    def port(self, name: str, view: TensorView) -> int:
        """An output of its own, even where another has the same values."""
        tensor = self._applied(Reshape(view.shape), [self._gathered(view)])
        self.operands[tensor] = replace(self.operands[tensor], name=name)
        return tensor

    def _numbered(self, operand: Operand, example: Array) -> int:
        self._firsts.append(self._firsts[-1] + example.size)
        self._examples.append(np.array(example, np.float32).ravel())
        return self.add(operand)

    def _stored(self, values: Array) -> int:
        return self._numbered(Operand.constant(Tensor(values), ""), values)

    def _owners(self, ids: Array) -> Array:
        owners: Array = np.searchsorted(self._firsts, ids, "right") - 1
        return owners

    def _applied(self, operation: Operation, inputs: Sequence[int]) -> int:
        given = (self._examples[t].reshape(1, *self.operands[t].shape) for t in inputs)
        example = operation.compute(*given)[0]
        if isinstance(operation, Rearrange):
            result = self.tensor("", example, self.operands[inputs[0]].type)
        else:
            self._count += 1
            result = self.tensor(f"{self.place}:{self._count}", example)
        self.apply(type(operation).__name__, inputs, result, operation)
        self._makers[result] = self.operators[-1]
        return result

    def _reshaped(self, tensor: int, shape: Shape) -> int:
        maker = self._makers.get(tensor)
        tensor = maker.inputs[0] if maker and isinstance(maker.options, Reshape) else tensor
        if self.operands[tensor].shape == shape:
            return tensor
        if (data := self.operands[tensor].data) is not None:
            return self._stored(data.reshape(shape))
        return self._applied(Reshape(shape), [tensor])

    def _gathered(self, view: TensorView) -> int:
        """A tensor with these elements in this order, of any shape."""
        if (twin := self._twins.get(view.ids.tobytes())) is not None:
            return twin
        owners = self._owners(view.ids)
        constants = [t for t in np.unique(owners) if self.operands[t].data is not None]
        owners = np.where(np.isin(owners, constants), _CONSTANT, owners)
        if (owners == _CONSTANT).all():
            return self._stored(self.example(view))
        if constants and (padded := self._padded(view, owners == _CONSTANT)) is not None:
            return padded
        ids, owners = view.ids.ravel(), owners.ravel()
        if (owners != owners[0]).any():
            return self._joined(ids, *_seams_between_tensors(owners))
        strided = self._strided(int(owners[0]), ids)
        return self._joined(ids, *_seams_within_a_tensor(ids)) if strided is None else strided

    def _padded(self, view: TensorView, is_constant: Array) -> int | None:
        """If the constants are zeros around a box."""
        places = np.nonzero(~is_constant)
        box = tuple(slice(along.min(), along.max() + 1) for along in places)
        if len(view.shape) > 4 or is_constant[box].any() or self.example(view)[is_constant].any():
            return None
        lead = 4 - len(view.shape)
        margins = [(int(s.start), int(n - s.stop)) for s, n in zip(box, view.shape, strict=True)]
        inner = self.hold(TensorView(view.ids[box][(None,) * lead]))
        return self._applied(Pad(((0, 0),) * lead + tuple(margins)), [inner])

    def _strided(self, tensor: int, ids: Array) -> int | None:
        """If the elements lie on a lattice: a slice, then a transposition."""
        axes = _lattice(ids)
        if axes is None:
            return None
        counts = [count for count, _ in axes]
        for k, (count, stride) in enumerate(axes):
            if stride == 0:
                once = ids.reshape(1, math.prod(counts[:k]), count, -1)[:, :, :1]
                return self._applied(Repeat(count), [self.hold(TensorView(once))])
        order = sorted(range(len(axes)), key=lambda k: -abs(axes[k][1]))
        start = int(ids.min()) - self._firsts[tensor]
        plan = _slices([axes[k] for k in order], start, self.operands[tensor].size)
        if plan is None or len(plan) > 4:
            return None
        lead = 4 - len(plan)
        sizes, picks = zip(*[(1, range(1))] * lead, *plan, strict=True)
        if picks != tuple(map(range, sizes)):
            tensor = self._applied(Slice(picks), [self._reshaped(tensor, sizes)])
        if order != sorted(order):
            back = (*range(lead), *(lead + np.argsort(order)).tolist(), *range(lead + len(axes), 4))
            tensor = self._applied(
                Transpose(back), [self._reshaped(tensor, tuple(map(len, picks)))]
            )
        return tensor

    def _joined(self, ids: Array, width: int, seams: Sequence[int]) -> int:
        if not 0 < len(seams) < _MOST_PIECES:
            raise UnsupportedError("it rearranges values in too irregular a way")
        rows = ids.reshape(1, 1, -1, width)
        pieces = [self.hold(TensorView(rows[..., a:b])) for a, b in pairwise([0, *seams, width])]
        return self._applied(Join(), pieces)


def as_rows(shape: Shape) -> Shape:
    """Four axes, with the last one kept and all others in the third."""
    return (1, 1, math.prod(shape[:-1]), shape[-1] if shape else 1)


def _lattice(ids: Array) -> list[tuple[int, int]] | None:
    """The (count, stride) of the nested loops that give these ids, outermost first."""
    axes: list[tuple[int, int]] = []
    while len(ids) > 1:
        strides = np.diff(ids)
        count = int(next(iter(np.flatnonzero(strides != strides[0])), len(strides))) + 1
        if len(ids) % count or (np.diff(ids.reshape(-1, count)) != strides[0]).any():
            return None
        axes.insert(0, (count, int(strides[0])))
        ids = ids[::count]
    return axes


def _slices(
    axes: Sequence[tuple[int, int]], start: int, size: int
) -> list[tuple[int, range]] | None:
    """For a lattice sorted by stride: axes to give its tensor, and what to pick on each."""
    plan = []
    for k, (count, stride) in enumerate(axes):
        inner = math.gcd(stride, size)
        span = 1 + sum((n - 1) * abs(step) for n, step in axes[k + 1 :])
        if start % inner + span > inner:
            return None
        first, step = start // inner, abs(stride) // inner
        last = first + (count - 1) * step
        picks = range(first, last + 1, step) if stride > 0 else range(last, first - 1, -step)
        plan.append((size // inner, picks))
        start, size = start % inner, inner
    return [*plan, (size, range(start, start + 1))] if size > 1 else plan


def _divisors(number: int) -> list[int]:
    small = [k for k in range(1, math.isqrt(number) + 1) if number % k == 0]
    return sorted({*small, *(number // k for k in small)})


def _seams_between_tensors(owners: Array) -> tuple[int, list[int]]:
    """The shortest row that repeats, and the places in it where another tensor takes over."""
    width = next(n for n in _divisors(len(owners)) if (owners.reshape(-1, n) == owners[:n]).all())
    row = owners[:width]
    seams = np.flatnonzero(np.diff(row)) + 1
    # Where interleaved tensors are followed by others, the outer join comes apart first.
    last = {owner: np.flatnonzero(row == owner)[-1] for owner in np.unique(row)}
    reach = np.maximum.accumulate([last[owner] for owner in row[seams - 1]])
    outer = seams[reach < seams]
    return width, (outer if len(outer) else seams).tolist()


def _seams_within_a_tensor(ids: Array) -> tuple[int, list[int]]:
    """The shortest irregular row that repeats, and the places in it where the stride changes."""

    def repeats(width: int) -> bool:
        rows = ids.reshape(-1, width)
        return bool((rows - rows[:, :1] == rows[0] - rows[0, 0]).all())

    irregular = (n for n in _divisors(len(ids)) if repeats(n) and _lattice(ids[:n]) is None)
    width = next(irregular, len(ids))
    run = math.gcd(width, *(np.flatnonzero(np.diff(ids[:width]) != 1) + 1).tolist())
    strides, seams, first = np.diff(ids[:width:run]), [], 0
    for k in np.flatnonzero(np.diff(strides)) + 1:
        if k > first:
            first = int(k) + 1
            seams.append(first * run)
    return width, seams or list(range(run, width, run))
