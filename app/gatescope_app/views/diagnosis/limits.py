"""The limits of a signal that can be moved, and the edits that moving one makes. No Qt here."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from gatescope.diagnosis import SignalRange
from gatescope.edits.fields import Field
from gatescope.edits.settings import EditValue
from gatescope.layers import Layer, Quantization
from gatescope.runtimes.fused import CELL_EXPONENTS

Changes = Mapping[str, EditValue | None]

_NUDGE = 1.05  # the factor of one key press
_NEAREST = 1e-3  # of the range's width: how close to zero a limit may come


@dataclass(frozen=True)
class Move:
    changes: Changes
    span: tuple[float, float]  # where this limit and its opposite then lie


@dataclass(frozen=True, eq=False)
class Limit:
    name: str  # as in "upper limit"
    side: int  # 0 is the lower
    is_clip: bool
    span: tuple[float, float]
    title: str  # of the undo step
    move: Callable[[float], Move]
    factor: float = _NUDGE

    @property
    def value(self) -> float:
        return self.span[self.side]

    def moved_to(self, value: float) -> Move:
        """As near as the format allows. A limit never crosses zero."""
        least = _NEAREST * (self.span[1] - self.span[0])
        return self.move(max(value, least) if self.side else min(value, -least))

    def nudged(self, presses: int) -> float:
        """The value after so many presses of Right, or of Left if negative."""
        if self.factor != _NUDGE or self.span[0] == -self.span[1]:
            return self.value * self.factor ** (presses if self.side else -presses)
        return self.value + presses * (self.factor - 1) * (self.span[1] - self.span[0]) / 2


def limits_of(found: SignalRange, layer: Layer, fields: Mapping[str, Field]) -> list[Limit]:
    """From left to right by kind: the range's ends, then the clip's."""
    return [*_range_limits(found, layer, fields), *_clip_limits(found, layer, fields)]


def _range_field(signal: str, layer: Layer, fields: Mapping[str, Field]) -> Field | None:
    """The field that sets a signal's range, if any does."""
    if signal == "output" and layer.kind == "lstm" and layer.cells[0].projection is None:
        signal = "hidden"
    if signal == "cell":
        return fields.get(f"{layer.id}.cell_exponent")
    is_fixed = signal.endswith("sum") and not signal.endswith("raw_sum")
    return None if is_fixed else fields.get(f"{layer.id}.{signal.replace('raw_sum', 'sum')}_scale")


def _range_limits(found: SignalRange, layer: Layer, fields: Mapping[str, Field]) -> Iterator[Limit]:
    field, held = _range_field(found.signal, layer, fields), found.format
    if held is None or field is None or field.disabled:
        return
    for side, name in enumerate(("lower limit", "upper limit")):
        factor = _NUDGE
        if found.signal == "cell":
            move, factor = partial(_move_cell, field, layer), 2.0
        elif found.signal.endswith("raw_sum"):
            move = partial(_move_sum, field)
        elif _is_symmetric(found.signal, held, layer):
            move = partial(_move_both_ends, field, held, side)
        else:
            move = partial(_move_one_end, field, held, side)
        if found.signal == "output" and field.key.name == "hidden_scale":
            move = partial(_also_as_output, move)
        yield Limit(name, side, False, held.real_range, f"{found.title} range", move, factor)


def _clip_limits(found: SignalRange, layer: Layer, fields: Mapping[str, Field]) -> Iterator[Limit]:
    field = fields.get(f"{layer.id}.{'cell' if found.signal == 'cell' else 'projection'}_clip")
    if not found.clip or field is None or field.disabled:
        return

    def move(value: float) -> Move:
        clip = _within(field, _rounded(abs(value)))
        return Move({field.name: clip}, (-clip, clip))

    for side, name in enumerate(("lower clip", "upper clip")):
        yield Limit(name, side, True, (-found.clip, found.clip), field.key.label, move)


def _is_symmetric(signal: str, held: Quantization, layer: Layer) -> bool:
    """Where the runtimes need a zero point of 0."""
    is_projected = signal == "hidden" and layer.precision != "simulated"
    return held.zero_point == 0 and (is_projected or layer.precision in ("int16x8", "portable"))


def _move_one_end(field: Field, held: Quantization, side: int, value: float) -> Move:
    low, high = held.real_range
    wanted = Quantization.covering(*((low, value) if side else (value, high)), held.bits)
    zero_point = wanted.zero_point - wanted.limits[0] + held.limits[0]
    changes = {field.name.replace("scale", "zero_point"): zero_point}
    return Move(_scale_changes(field, wanted.scale) | changes, wanted.real_range)


def _move_both_ends(field: Field, held: Quantization, side: int, value: float) -> Move:
    factor, (low, high) = value / held.real_range[side], held.real_range
    return Move(_scale_changes(field, held.scale * factor), (low * factor, high * factor))


def _also_as_output(move: Callable[[float], Move], value: float) -> Move:
    """Without a projection the two are one signal, and an edit of the output would win."""
    moved = move(value)
    removed = {key.replace("hidden", "output"): None for key in moved.changes}
    return Move({**moved.changes, **removed}, moved.span)


def _scale_changes(field: Field, scale: float) -> dict[str, EditValue | None]:
    return {field.name: _within(field, float(f"{scale:.5g}"))}


def _move_cell(field: Field, layer: Layer, value: float) -> Move:
    """The nearest power of two; in 8 bits, only those that the runtimes compute correctly."""
    exponent = int(_within(field, round(math.log2(abs(value))) - 15))
    if layer.precision in ("int8", "uint8"):
        exponent = min(max(exponent, CELL_EXPONENTS[0]), CELL_EXPONENTS[-1])
    reach = 2.0 ** (exponent + 15)
    return Move({field.name: exponent, f"{layer.id}.cell_scale": None}, (-reach, reach))


def _move_sum(field: Field, value: float) -> Move:
    wanted = Quantization.symmetric(abs(value), 16)
    return Move(_scale_changes(field, wanted.scale), wanted.real_range)


def _within(field: Field, value: float) -> float:
    return min(max(value, field.key.low), field.key.high)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
