"""Made-up inputs on which an ONNX graph runs, for finding out what its file does not declare."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TypeVar

import numpy as np

from gatescope.errors import DataError, HostError, ModelError
from gatescope.formats.onnx.file import OnnxFile
from gatescope.graph.program import Port
from gatescope.layers import Array

T = TypeVar("T")

#: Sizes to try for free axes. Audio front ends need hundreds or thousands of samples.
LENGTHS = (24, 512, 16_000)
ROWS = 3
MAX_EXAMPLE_ELEMENTS = 2**24


def first_working(
    file: OnnxFile, attempt: Callable[[dict[str, Array]], T], widths: Sequence[int] = ()
) -> tuple[dict[str, Array], T]:
    """The first inputs that `attempt` accepts, and its result. Raises the first refusal if none.

    `widths` are further sizes to try for a free last axis.
    """
    failures: list[Exception] = []
    for shapes in dict.fromkeys(_candidate_shapes(file, widths)):
        if sum(map(prod, shapes)) > MAX_EXAMPLE_ELEMENTS:
            continue
        rng = np.random.default_rng(0)
        inputs = {
            port.name: _example(port, shape, rng)
            for port, shape in zip(file.inputs, shapes, strict=True)
        }
        try:
            return inputs, attempt(inputs)
        except (HostError, DataError) as error:
            failures.append(error)
    raise failures[0] if failures else ModelError("its inputs are too large to try out")


def _candidate_shapes(
    file: OnnxFile, widths: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], ...]]:
    for length, width in product(LENGTHS, (None, *widths)):
        for first, others in ((ROWS, length), (length, length), (1, length), (length, 1), (1, 1)):
            named: dict[object, int] = {}
            shapes = []
            for port in file.inputs:
                sizes = list(port.shape)
                free = [axis for axis, size in enumerate(sizes) if size is None]
                for axis in free:
                    size = first if axis == free[0] else others
                    if width and axis == len(sizes) - 1:
                        size = width
                    key = port.name, axis
                    sizes[axis] = named.setdefault(file.axis_names.get(key, key), size)
                shapes.append(tuple(size or 1 for size in sizes))
            yield tuple(shapes)


def _example(port: Port, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if port.default is not None:
        return port.default
    if port.dtype.kind == "f" and port.indices is None:
        # Positive, so that logarithms and roots in a front end stay finite.
        return np.asarray(rng.uniform(0.1, 1.0, shape), port.dtype)
    return np.ones(shape, port.dtype)  # valid as a token, a length and a flag
