"""One layer on one sequence, in two arithmetics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.layers import Array, Layer, Saturation, signals_of
from gatescope.layers.metrics import ErrorStats
from gatescope.recording.overlap import Overlap, overlaps
from gatescope.recording.summary import Summary, Window, load_kernels
from gatescope.recording.track import OneStepTrack, Track
from gatescope.run import saturation
from gatescope.runtimes.blocks import Block
from gatescope.util.progress import Progress, silent

#: Bins times units of one signal's overview. At 13 bytes each, an LSTM takes about 150 MB.
OVERVIEW_CELLS = 1 << 20
_MOST_BINS = 1 << 14
#: Past this many steps the input itself is large, so the overview makes do with half the bins.
_VERY_LONG = 1 << 19
#: A window is replayed once a bin is wider than this many of its columns.
_COARSEST = 3


@dataclass(frozen=True)
class Reading:
    """One unit of one signal at one step."""

    variant: float
    reference: float
    code: int | None  # the variant's, where it is an integer
    flags: Saturation

    @property
    def error(self) -> float:
        return self.variant - self.reference


class _Moment:
    """One step's readings, each worked out once: every repaint asks for the cursor's."""

    def __init__(self, tracks: Sequence[Track], blocks: Sequence[Block], step: int) -> None:
        self.step = step
        self._tracks, self._blocks = tracks, blocks
        self._readings: dict[tuple[str, int], Reading] = {}

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(self._tracks, self._blocks, self.step, self.step + 1)

    def reading(self, name: str, unit: int, overview: Summary) -> Reading:
        if (name, unit) not in self._readings:
            if overview.span == 1 and self.step < overview.filled:  # quicker, and the same
                maps, at = overview.signals[name].maps, self.step
                ours, theirs, flags = maps["subject"], maps["reference"], maps["flags"]
            else:
                ours, flags = self._overlap.variant_values(name), self._overlap.flags(name)
                theirs, at = self._overlap.reference_values(name), 0
            self._readings[name, unit] = Reading(
                ours.item(at, unit),
                theirs.item(at, unit),
                self._tracks[0].code(self._blocks[0], name, self.step, unit),
                Saturation(flags.item(at, unit)),
            )
        return self._readings[name, unit]


def signal_widths(layer: Layer) -> dict[str, int]:
    """The units of each signal, over both directions."""
    widths = dict.fromkeys(signals_of(layer.kind), layer.units * len(layer.cells))
    return widths | {"input": layer.inputs, "output": layer.outputs}


class Recording:
    """An overview of the whole sequence, and the detail of the window last refined.

    `fill`, `refine`, `load` and `replay` compute, and belong on a worker. Everything else is
    cheap and may be read from another thread meanwhile.
    """

    def __init__(self, variant: Track, reference: Track, cells: int = OVERVIEW_CELLS) -> None:
        self.variant, self.reference = variant, reference
        self.layer, self._tracks = variant.layer, (variant, reference)
        self.widths = signal_widths(self.layer)
        if signal_widths(reference.layer) != self.widths:
            raise UnsupportedError("the two runs' signals differ in size, so they do not compare")
        self.complete = False
        self.overview = Summary(self.widths, 0, 0, 1)
        self._detail = self.overview
        self._moment: _Moment | None = None
        self._most_bins = int(np.clip(cells // max(self.widths.values()), 16, _MOST_BINS))

    @property
    def steps(self) -> int:
        """Known once the first feed has come."""
        return self.variant.steps

    @property
    def filled(self) -> int:
        return self.overview.filled

    def fill(self, progress: Progress = silent) -> "Recording":
        """Run the sequence. `progress` is called after every block, and may cancel."""
        load_kernels()

        def report(share: float = 0.0, activity: str = "Running") -> None:
            progress(self.filled / max(self.steps, 1), activity)

        passes = self.variant.blocks(report), self.reference.blocks(report)
        for overlap in overlaps(self._tracks, *passes):
            if overlap.stop > self.overview.capacity:
                steps = max(self.steps, 2 * self.overview.capacity)
                bins = self._most_bins // 2 if steps > _VERY_LONG else self._most_bins
                self.overview = self.overview.grown(steps, _span_for(steps, bins))
            self.overview.add(overlap)
            report()
        self.complete = True
        return self

    def one_step(self) -> "Recording":
        """An unfilled recording like this complete one, with only the error that each step makes.

        Its variant takes every step from the reference's input and state.
        """
        variant = OneStepTrack(self.variant.runner, self.reference)
        return Recording(variant, self.reference, OVERVIEW_CELLS // 4)

    def summary(self, window: Window) -> Summary:
        """The finest summary at hand that covers a window."""
        detail, overview = self._detail, self.overview
        stop = min(window.stop, overview.filled)
        covers = detail.start <= max(window.start, 0) and stop <= detail.filled
        return detail if covers and detail.span < overview.span else overview

    def is_coarse(self, window: Window) -> bool:
        """Whether `refine` would show more of a window."""
        span = self.summary(window).span
        visible = max(window.start, 0) < min(window.stop, self.filled)
        is_wide = span * window.columns > _COARSEST * (window.stop - window.start)
        return visible and span > 1 and is_wide

    def refine(self, window: Window, progress: Progress = silent) -> None:
        """Replay a window, and a margin to pan into."""
        steps = window.stop - window.start
        span = _span_for(steps, window.columns)
        margin = max(steps // 4, 64)
        start = max(window.start - margin, 0) // span * span
        stop = min(window.stop + margin, self.filled)
        detail = Summary(self.widths, start, stop - start, span)
        for overlap in self.replay(start, stop):
            progress((overlap.start - start) / (stop - start), "Replaying")
            detail.add(overlap)
        self._detail = detail

    def replay(self, start: int, stop: int) -> Iterator[Overlap]:
        """Every value of some filled steps."""
        passes = self.variant.between(start, stop), self.reference.between(start, stop)
        return overlaps(self._tracks, *passes, start, stop)

    def load(self, step: int) -> None:
        """Bring a filled step to hand, for `reading`."""
        self.variant.at(step)
        self.reference.at(step)

    def is_at_hand(self, step: int) -> bool:
        return all(track.at_hand(step) for track in (self.variant, self.reference))

    def reading(self, name: str, step: int, unit: int) -> Reading | None:
        """None where the step is not at hand, or the unit does not exist."""
        if not 0 <= unit < self.widths[name]:
            return None
        moment = self._moment
        if moment is None or moment.step != step:
            ours, theirs = self.variant.at_hand(step), self.reference.at_hand(step)
            if ours is None or theirs is None:
                return None
            moment = self._moment = _Moment(self._tracks, (ours, theirs), step)
        return moment.reading(name, unit, self.overview)

    def stats(self, name: str = "output") -> ErrorStats:
        return self.overview.stats(name)

    def events(self) -> saturation.EventCount:
        """Over all of the layer's values so far."""
        counts = map(self.overview.events, saturation.counted_signals(self.layer))
        return sum(counts, saturation.EventCount())

    def extremes(self, name: str, reference: bool = False) -> tuple[Array, Array]:
        """Each unit's lowest and highest value so far."""
        extremes = self.overview.signals[name].extremes
        return (extremes[2], extremes[3]) if reference else (extremes[0], extremes[1])

    def idle_units(self) -> list[saturation.IdleUnit]:
        """Dead and stuck units. One step is too few to tell."""
        extremes = {name: self.extremes(name) for name in self.widths}
        return saturation.idle_units(self.layer, extremes) if self.filled > 1 else []


def _span_for(steps: int, bins: int) -> int:
    """The least power of two that fits the steps into the bins."""
    return 1 << max(-(-steps // max(bins, 1)) - 1, 0).bit_length()
