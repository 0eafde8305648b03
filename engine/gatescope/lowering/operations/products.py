"""The operations that weigh or pool values: products, embeddings, pools and means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.formats.tflite.file import options
from gatescope.graph.structure import Operand
from gatescope.layers import Array, Tensor
from gatescope.lowering.operations import Operation, Writing
from gatescope.quantize.weights import round_nearest, round_rows


@dataclass(frozen=True)
class Footprint:
    """Where a convolution or a pool looks, over height and width."""

    size: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    dilations: tuple[int, int] = (1, 1)
    same: bool = False

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple((n - 1) * d + 1 for n, d in zip(self.size, self.dilations, strict=True))

    def same_margins(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        """The padding that `same` stands for."""
        axes = zip(sizes, self.strides, self.spans, strict=True)
        totals = [max((-(-size // step) - 1) * step + span - size, 0) for size, step, span in axes]
        return [(total // 2, total - total // 2) for total in totals]

    def patches(self, x: Array, outside: float = 0.0) -> Array:
        """[calls, batch, height, width, channels, window height, window width]."""
        if self.same:
            margins = ((0, 0), (0, 0), *self.same_margins(x.shape[2:4]), (0, 0))
            x = np.pad(x, margins, constant_values=outside)
        (down, across), (tall, wide) = self.strides, self.dilations
        every = sliding_window_view(x, self.spans, (2, 3))
        taken: Array = every[:, :, ::down, ::across, :, ::tall, ::wide]
        return taken


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """A dense layer too. `filters` is [channels, height, width, inputs], or 1 input each."""

    filters: Array
    bias: Array
    window: Footprint = Footprint()
    depthwise: bool = False
    relu: bool = False

    def compute(self, x: Array) -> Array:
        patches = self.window.patches(x)
        if self.depthwise:
            each = patches.repeat(len(self.filters) // patches.shape[4], 4)
            y = np.einsum("...chw,chw->...c", each, self.filters[..., 0])
        else:
            y = np.tensordot(patches, self.filters, ((5, 6, 4), (1, 2, 3)))
        total: Array = np.maximum(y + self.bias, 0 if self.relu else -np.inf)
        return total

    def rows(self, x: Array) -> Array:
        width = self.filters[0].size
        if self.depthwise:  # each channel sees other inputs, so none may steer the rounding
            return np.vstack([np.eye(width), -np.eye(width)])
        return np.moveaxis(self.window.patches(x), 4, 6).reshape(-1, width)

    def write(self, to: Writing, x: int) -> int:
        draft, window = to.draft, self.window
        least = to.format.scale / draft.format(x).scale * 2.0**-24
        matrix, rows = self.filters.reshape(len(self.filters), -1), to.measured.rows
        matrices, drift = to.measured.rounded.get(
            (least, to.second_product),
            lambda: round_rows(matrix, np.concatenate(rows), least, to.second_product),
        )
        products = [
            draft.convolution(
                x,
                part.reshaped(*self.filters.shape),
                None if k else self.bias + drift,
                to.format,
                to.shape,
                strides=window.strides,
                dilations=window.dilations,
                same=window.same,
                depthwise=self.depthwise,
                relu=self.relu and not to.second_product,
            )
            for k, part in enumerate(matrices)
        ]
        if to.second_product:
            return draft.plus(products[0], products[1], to.format, relu=self.relu)
        return products[0]


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """An embedding. TFLite Micro gathers from int8 tables with one scale only."""

    table: Array
    takes: ClassVar = "any"

    def compute(self, x: Array) -> Array:
        found: Array = self.table[x.astype(np.intp)]
        return found

    def write(self, to: Writing, x: int) -> int:
        draft, rest, parts = to.draft, self.table, []
        for _ in range(1 + to.second_product):
            codes = round_nearest(Tensor(rest), 8)
            inputs = [draft.add(Operand.constant(codes, "")), x]
            found = draft.write("GATHER", inputs, to.shape, None, options("GatherOptions"))
            parts.append(draft.rescaled(found, to.format))
            rest = rest - codes.real
        return draft.plus(parts[0], parts[1], to.format) if to.second_product else parts[0]


@dataclass(frozen=True)
class Pool(Operation):
    window: Footprint
    average: bool  # else the maximum; `same` leaves the padding out of both
    result: ClassVar = "own"

    def compute(self, x: Array) -> Array:
        patches = self.window.patches(x, np.nan)
        pooled: Array = (np.nanmean if self.average else np.nanmax)(patches, (5, 6))
        return pooled

    def write(self, to: Writing, x: int) -> int:
        padding = schema.Padding.SAME if self.window.same else schema.Padding.VALID
        table = options("Pool2DOptions", padding=padding)
        table.filterHeight, table.filterWidth = self.window.size
        table.strideH, table.strideW = self.window.strides
        name = "AVERAGE_POOL_2D" if self.average else "MAX_POOL_2D"
        return to.draft.write(name, [x], to.shape, None, table)


@dataclass(frozen=True)
class Mean(Operation):
    axis: int

    def compute(self, x: Array) -> Array:
        mean: Array = x.mean(self.axis + 1, keepdims=True)
        return mean

    def write(self, to: Writing, x: int) -> int:
        return to.draft.mean(x, self.axis, to.format)
