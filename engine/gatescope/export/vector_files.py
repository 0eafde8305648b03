"""Golden vectors as .npz, CSV or a C header. All three use the same names."""

import csv
import io
from collections.abc import Callable, Iterator

import numpy as np

from gatescope.data.arrays import write_npz
from gatescope.edits.settings import Settings
from gatescope.export.c_text import array_lines, digits, literals
from gatescope.export.options import Content, ExportKind, ExportOptions
from gatescope.export.vectors import Vectors, golden_vectors
from gatescope.layers import Array
from gatescope.run.experiment import Experiment
from gatescope.util.progress import Progress

FORMAT_VERSION = 1
_HEADER = """\
/* Golden vectors from Gatescope: {label}.
 *
 * Arrays are row-major, and signals are [batch][time][unit].
 * real = scale * (code - zero_point).
 * A stage multiplies by multiplier * 2^(shift - fraction_bits); with 31 fraction bits these are
 * the arguments of TFLite's MultiplyByQuantizedMultiplier.
 */
#ifndef GATESCOPE_VECTORS_H
#define GATESCOPE_VECTORS_H

#include <stdint.h>

{body}
#endif
"""


def vector_file(
    kind: ExportKind,
    experiment: Experiment,
    settings: Settings,
    options: ExportOptions,
    progress: Progress,
) -> Content:
    variant = experiment.variant(settings)
    vectors = golden_vectors(experiment, variant, options.layer, options.sequence, progress)
    arrays = {"format_version": np.asarray(FORMAT_VERSION, np.int32), **vectors.arrays}
    data = _ENCODERS[kind](Vectors(vectors.label, arrays))
    summary = f"golden vectors of sequence {options.sequence}, {variant.label}"
    return Content(data, summary, notes=variant.notes)


def _npz(vectors: Vectors) -> bytes:
    file = io.BytesIO()
    write_npz(file, vectors.arrays, compress=True)
    return file.getvalue()


def _csv(vectors: Vectors) -> bytes:
    """A row for each value. `index` lists its place along each axis."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("name", "index", "value"))
    for name, array in vectors.arrays.items():
        places = (" ".join(map(str, place)) for place in np.ndindex(array.shape))
        writer.writerows((name, *pair) for pair in zip(places, digits(array), strict=True))
    return text.getvalue().encode()


def _header(vectors: Vectors) -> bytes:
    body = "".join(line for item in vectors.arrays.items() for line in _declaration(*item))
    return _HEADER.format(label=vectors.label, body=body).encode()


def _declaration(name: str, array: Array) -> Iterator[str]:
    if array.ndim == 0:
        yield f"#define GATESCOPE_{name.upper()} ({literals(name, array)[0]})\n"
        return
    yield "\n"
    for axis, size in enumerate(array.shape):
        yield f"#define GATESCOPE_{name.upper()}_DIM{axis} {size}\n"
    yield from (f"{line}\n" for line in array_lines("static const", f"gatescope_{name}", array))


_ENCODERS: dict[ExportKind, Callable[[Vectors], bytes]] = {
    "npz": _npz,
    "csv": _csv,
    "header": _header,
}
