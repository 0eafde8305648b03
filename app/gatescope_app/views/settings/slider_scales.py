"""How a slider's positions stand for a field's values."""

import math
from dataclasses import dataclass

from gatescope.edits.fields import Field

TICKS_PER_OCTAVE = 24
#: A scale's slider reaches this many doublings to either side of its unedited value.
SCALE_OCTAVES = 4
_CLIP_CENTRE, _CLIP_OCTAVES = 4.0, 5


@dataclass(frozen=True)
class LinearTrack:
    low: float
    step: float
    ticks: int

    def value(self, position: int) -> float:
        return round(self.low + position * self.step, 6)

    def position(self, value: float) -> int:
        return round((value - self.low) / self.step)


@dataclass(frozen=True)
class OctaveTrack:
    centre: float
    octaves: int
    ends_in_none: bool = False  # a clip: the last position is 0, which means no clip at all

    @property
    def ticks(self) -> int:
        return 2 * self.octaves * TICKS_PER_OCTAVE

    def value(self, position: int) -> float:
        if self.ends_in_none and position >= self.ticks:
            return 0.0
        return float(f"{self.centre * 2 ** (position / TICKS_PER_OCTAVE - self.octaves):.4g}")

    def position(self, value: float) -> int:
        if value <= 0:
            return self.ticks
        return round((math.log2(value / self.centre) + self.octaves) * TICKS_PER_OCTAVE)


SliderTrack = LinearTrack | OctaveTrack


def track_for(field: Field, unedited: float | None = None) -> SliderTrack | None:
    """None for a field that is only typed. A scale's is centred on its `unedited` value."""
    key = field.key
    if key.group == "clips":
        return OctaveTrack(_CLIP_CENTRE, _CLIP_OCTAVES, ends_in_none=True)
    if key.group == "probes":
        return LinearTrack(0, 0.01, 100)
    if key.group == "parameters":
        return (
            LinearTrack(0, 0.01, 200) if key.name.endswith("factor") else LinearTrack(-8, 0.1, 160)
        )
    if key.name == "peephole_strength":
        return LinearTrack(key.low, (key.high - key.low) / 200, 200)
    if key.name == "cell_exponent" or (key.group == "bits" and key.type is int):
        return LinearTrack(key.low, 1, int(key.high - key.low))
    if not is_scale(key.name) or not field.value:
        return None
    return OctaveTrack(unedited if field.edited and unedited else float(field.value), SCALE_OCTAVES)


def is_scale(name: str) -> bool:
    return name.endswith(("scale", "_range"))
