"""A dump's values, placed on the lines of a run, and their comparison with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.checking.lines import SignalBlock, directions
from gatescope.checking.tally import Tally, Theirs
from gatescope.comparison.dump.geometry import ABSENT, Slot
from gatescope.layers import Array, Tensor


@dataclass(frozen=True, eq=False)
class PlacedValues:
    """One signal's values from a dump, with the line of the run that each belongs to."""

    slot: Slot
    lines: Tensor  # [lines, width]
    #: For each line of the run, its place in `lines`. Final states have one array for each
    #: direction, since a backward cell ends at the first step.
    positions: tuple[Array, ...]
    in_our_codes: bool = False  # `lines` holds codes of whatever format the run has
    present: Array | None = None  # bool, like `lines`, where only some units are given
    rounding: float = 0.0
    is_final_state: bool = False

    @cached_property
    def last_line(self) -> int:
        """The highest line number of the run that has values here."""
        held = (np.flatnonzero(self._holds(positions)) for positions in self.positions)
        return max(int(lines.max(initial=ABSENT)) for lines in held)

    def at(self, lines: Array, ours: Tensor) -> tuple[Tensor, Array]:
        """The values for these line numbers, shaped like `ours`, and which of them exist."""
        values, present = np.zeros(ours.shape, self.lines.data.dtype), np.zeros(ours.shape, bool)
        spans = [units for units, _ in directions(self.slot.runner, "output", self.slot.width)]
        spans = spans if len(self.positions) > 1 else [slice(None)]
        for units, positions in zip(spans, self.positions, strict=True):
            places = positions[lines]
            held = self._holds(places)
            values[held, units] = self.lines.data[places[held], units]
            present[held, units] = self.present is None or self.present[places[held], units]
        codes = ours.quantization if self.in_our_codes else self.lines.quantization
        return Tensor(values, codes), present

    def theirs(self, block: SignalBlock) -> Theirs:
        values, present = self.at(block.lines, block.signals[self.slot.signal])
        if not self.is_final_state:
            return Theirs(values, present, self.rounding)
        if self.slot.signal == "output" and block.feed and block.feed.mask is not None:
            present &= block.feed.mask[:, :, None]  # a skipped step's output is not its state
        return Theirs(values, present, self.rounding, block.key(f"last_{self.slot.signal}"))

    def _holds(self, places: Array) -> Array:
        held: Array = (places != ABSENT) & (places < self.lines.shape[0])
        return held


def count_placed(
    tally: Tally,
    blocks: Iterable[SignalBlock],
    placed: Sequence[PlacedValues],
    first_only: bool = False,
) -> None:
    """Count a dump's differences from the run, to its end or with `first_only` to the first."""
    waiting = list(placed)
    for block in blocks:
        keys = set(map(block.key, block.signals))
        for values in [each for each in waiting if each.slot.key in keys]:
            tally.add(block, values.slot.signal, values.theirs(block))
            lines_so_far = block.first_line + block.calls.lines
            if block.lines.max() == lines_so_far - 1 and values.last_line < lines_so_far:
                waiting.remove(values)
        if not waiting or (first_only and tally.differs):
            return
