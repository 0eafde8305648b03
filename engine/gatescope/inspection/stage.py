"""A value on the way through a cell.

A stage's key names the quantity that it stands for, the same in every arithmetic. An integer
kernel reaches one quantity in several steps, which share its key. A signal's name is a key, and
the last stage with that key holds the trace's value. The other keys are:

    {gate}.input        W x, with the bias unless layer norm follows
    {gate}.recurrent    R h
    {gate}.reset        a GRU candidate's recurrent term, after the reset gate
    {gate}.linear       the terms so far, added
    {gate}.peephole     p * c
    {gate}.raw_sum      the sum that enters layer norm
    {gate}.normalized   less the mean, over the deviation
    {gate}.gained       times the gain
    cell.kept           f * c, or a GRU's z * h
    cell.admitted       i * g, or a GRU's (1 - z) * candidate
    cell.unclipped      their sum
    cell.activated      tanh(c)
    output.unclipped    the projection
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gatescope.layers import Quantization, Saturation

UNSATURATED = Saturation(0)


@dataclass(frozen=True)
class Stage:
    key: str
    signal: str  # the signal of the trace that this stage is on the way to
    step: str  # one word: "accumulate", "multiply", "shift", "add", "clamp", "activate", ...
    operation: str  # what was done, with its constants
    value: float  # the real number
    code: int | None = None  # None in float arithmetic, as is `format`
    format: Quantization | None = None
    saturation: Saturation = UNSATURATED


def by_key(stages: Iterable[Stage]) -> dict[str, Stage]:
    """Each quantity's final stage."""
    return {stage.key: stage for stage in stages}


def paired(stages: Iterable[Stage], reference: Iterable[Stage]) -> list[tuple[Stage, Stage | None]]:
    """Each stage beside the reference's value of the same quantity, if it has one."""
    finals = by_key(reference)
    return [(stage, finals.get(stage.key)) for stage in stages]


def format_label(quantization: Quantization | None) -> str:
    """As in "Q3.12", "int8, scale 0.0078125, zero point -3" or "float32"."""
    if quantization is None:
        return "float32"
    bits, scale, zero_point = quantization.bits, quantization.scale, quantization.zero_point
    fraction, exponent = math.frexp(scale)
    if fraction == 0.5 and not zero_point and bits > 8 and 0 <= 1 - exponent < bits:
        return f"Q{bits + exponent - 2}.{1 - exponent}"
    label = f"{'int' if quantization.signed else 'uint'}{bits}, scale {scale:.6g}"
    return f"{label}, zero point {zero_point}" if zero_point else label
