"""The tolerance policy: when two values differ, and when a file is still fit to be saved."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gatescope.checking.results import Check
from gatescope.errors import DataError, WriteError
from gatescope.host.installed_build import installed_build
from gatescope.layers import INTEGER_PRECISIONS, RUNTIME_NAMES, Array, Layer, Runtime, Tensor
from gatescope.layers.metrics import ErrorStats, format_db
from gatescope.run.variant import Variant
from gatescope.util.text import counted

#: Float sums may be taken in any order. Half precision rounds more, and in hybrid arithmetic a
#: last digit can tip a quantized vector over to the next code.
FLOAT_TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "hybrid": 2e-2}
#: Where rounding follows float arithmetic, or another runtime's operators, a last digit can tip a
#: code over, and later operators spread that. Integer layers must still match exactly.
MIN_ROUNDED_SQNR_DB = 30.0
_HALF_A_CODE = 0.501  # with room for float32's own rounding of a tie


def float_tolerance(layers: Iterable[Layer], asked: float | None) -> float:
    if asked is None:
        usual = FLOAT_TOLERANCES["float32"]
        return max(FLOAT_TOLERANCES.get(layer.precision, usual) for layer in layers)
    if not (math.isfinite(asked) and asked >= 0):
        raise DataError(f"the tolerance must be a number from 0 up, not {asked}")
    return asked


def code_size(*tensors: Tensor) -> Array | None:
    """The coarsest scale among the tensors; None if all are float."""
    scales = [np.asarray(t.quantization.scale) for t in tensors if t.quantization is not None]
    return np.max(np.broadcast_arrays(*scales), axis=0) if scales else None


def allowed_error(real: Array, code: Array | float | None, tolerance: float) -> Array:
    if code is not None:
        return np.asarray(_HALF_A_CODE * code)
    size = np.abs(np.nan_to_num(real, posinf=0, neginf=0))
    return np.asarray(tolerance * np.maximum(size, 1))


def describe_tolerance(has_codes: bool, has_floats: bool, tolerance: float) -> str:
    codes = "Codes must be equal; unlike formats may differ by half the coarser code."
    floats = f"Floats may differ by {tolerance:g}, or above 1 by that share of their size."
    return " ".join([codes] * has_codes + [floats] * has_floats)


def float_margin(peak: float) -> float:
    """How far float32 sums in another order may move outputs that reach `peak`."""
    return FLOAT_TOLERANCES["float32"] * max(peak, 1.0)


def tipping_code(variant: Variant, runtime: Runtime) -> float | None:
    """The size of an output code that may tip over: 0 for float outputs, None if none may."""
    ports = (*variant.program.inputs, *variant.program.outputs)
    coded = [port.quantization is not None for port in ports]
    rounds = any(layer.precision in (*INTEGER_PRECISIONS, "hybrid") for layer in variant.layers)
    is_all_integer = all(coded) and all(
        layer.precision in INTEGER_PRECISIONS and not layer.output_maps for layer in variant.layers
    )
    if not (rounds or any(coded)) or (is_all_integer and runtime != "tflm"):
        return None
    outputs = variant.program.outputs
    return max((port.quantization.scale for port in outputs if port.quantization), default=0.0)


def judge(
    stats: ErrorStats,
    peak: float,
    runtime: Runtime,
    calls: int,
    code: float | None,
    differing: Sequence[str] = (),
) -> Check:
    """Pass a written file on its outputs' error, or raise `WriteError`. See `tipping_code`.

    `differing` are the integer layers that gave other codes. A build that Gatescope does not know
    cannot fail a file, so its difference is only reported.
    """
    build = installed_build(runtime)
    name = RUNTIME_NAMES[build.runtime if build.is_known else runtime]
    count, error, sqnr = counted(calls, "call"), stats.max_error, format_db(stats.sqnr_db)
    if not math.isfinite(peak):
        raise WriteError(f"the outputs are not all finite, so {name} cannot confirm the file")

    def failed(problem: str) -> Check:
        if build.is_known:
            raise WriteError(problem)
        return Check(runtime, calls, error, f"Not confirmed: {problem}. {build.doubt}", False)

    if differing:
        return failed(
            f"{name} computes other codes for {differing[0]} than Gatescope shows; the outputs "
            f"differ by up to {error:.3g}"
        )
    if error == 0:
        message = f"{name} gives identical outputs on {count}."
    elif error <= float_margin(peak):
        message = f"{name} agrees within {error:.1g} on {count}."
    elif code is not None and (stats.sqnr_db >= MIN_ROUNDED_SQNR_DB or error < 1.5 * code):
        message = (
            f"{name} agrees to {sqnr} (at most {error:.2g}) on {count}; a few values round to the "
            "next code."
        )
    else:
        return failed(
            f"in {name}, the written file differs from what Gatescope shows by up to {error:.3g} "
            f"({sqnr})"
        )
    return Check(runtime, calls, error, message)
