"""The units that mark a span of steps, and the other spans that they mark in the same way."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatescope.layers import Array
from gatescope.recording import Recording
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Sample, affordable_sample
from gatescope.run.stream import Chunk, stream
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent

MOST_MATCHES = 100
#: What a search may take, and the steps of a narrow layer, whose rows are held whole.
_UNIT_STEPS, _STEPS = 1 << 26, 1 << 19
#: The surroundings are half the span on each side, and at least this many steps.
_LEAST_MARGIN = 8
#: This share of a unit's range counts as noise, so that a ripple marks nothing.
_RIPPLE = 0.05
#: A search goes by this many units at most, whose marks are within this share of the best.
_MOST_UNITS, _NEAR_BEST = 4, 0.85
#: Below this, a unit does not tell a span from its surroundings.
_LEAST_MARK = 0.3
_LEAST_LIKENESS = 0.35
_QUOTED_TOKENS = 80


@dataclass(frozen=True)
class Span:
    """Steps `first` to `last` of one row of a sequence, both included."""

    sequence: int
    row: int
    first: int
    last: int

    @property
    def steps(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True, eq=False)
class SpanMarks:
    """How each unit of a signal sets a span apart from the steps around it."""

    span: Span
    #: The correlation of its value with being in the span: 1 if it is high just there, and -1 if
    #: low. NaN if the span has no surroundings.
    marks: Array
    inside: Array  # its mean
    around: Array

    @cached_property
    def leaders(self) -> Array:
        """The few units that mark it best, the best first."""
        strength = np.nan_to_num(np.abs(self.marks))
        best = np.argsort(-strength, kind="stable")[:_MOST_UNITS]
        return best[strength[best] >= max(_NEAR_BEST * strength.max(), _LEAST_MARK)]


@dataclass(frozen=True)
class LikeSpan:
    span: Span
    likeness: float  # from 0 to 1
    tokens: tuple[str, ...] = ()  # its first ones, on text


@dataclass(frozen=True, eq=False)
class SpanSearch:
    sample: str  # what was searched
    matches: tuple[LikeSpan, ...]  # the selected span, then the best others
    found: int  # how many others there are in all


def mark_span(
    recording: Recording, signal: str, span: Span, progress: Progress = silent
) -> SpanMarks:
    """`recording` is of the span's row, and complete. A long span is replayed block by block."""
    margin = max(span.steps // 2, _LEAST_MARGIN)
    start, stop = max(span.first - margin, 0), min(span.last + 1 + margin, recording.filled)
    counts, origin = np.zeros((2, 1)), None
    sums, squares = np.zeros((2, 2, recording.widths[signal]))
    with np.errstate(all="ignore"):
        for overlap in recording.replay(start, stop):
            progress((overlap.start - start) / (stop - start), "Ranking the units")
            values = overlap.variant_values(signal).astype(np.float64)
            origin = values[0].copy() if origin is None else origin
            values -= origin  # so that a constant unit has no variance at all
            steps = np.arange(overlap.start, overlap.stop)
            is_inside = (span.first <= steps) & (steps <= span.last)
            sides = np.stack([is_inside, ~is_inside]) * overlap.mask.astype(np.float64)
            counts += sides.sum(axis=1, keepdims=True)
            sums += sides @ values
            squares += sides @ values**2
        (inside, around), count = sums / counts, counts.sum()
        variance = squares.sum(axis=0) / count - (sums.sum(axis=0) / count) ** 2
        lowest, highest = recording.extremes(signal)
        variance += (_RIPPLE * (highest - lowest)) ** 2
        marks = (inside - around) * np.sqrt(counts.prod() / variance) / count
    marks[inside == around] = 0.0
    return SpanMarks(span, np.clip(marks, -1, 1), inside + origin, around + origin)


def find_like(
    whole: Experiment,
    variant: Variant,
    layer: int,
    signal: str,
    marks: SpanMarks,
    progress: Progress = silent,
) -> SpanSearch:
    """Runs of steps in which the leading units are, on average, nearer the span's level than that
    of its surroundings. The nearer their means and the run's length are to the span's, the better.
    """
    sample = affordable_sample(whole, min(_UNIT_STEPS, _STEPS * max(len(marks.marks), 4)))
    own, units = marks.span, marks.leaders
    best: list[LikeSpan] = []
    found = 0
    rows = _rows(sample, variant, layer, signal, units, progress) if len(units) else ()
    for places, values in rows:
        # 0 is the level of the surroundings, and 1 that of the span.
        levels = (values - marks.around[units]) / (marks.inside - marks.around)[units]
        row, first, stop, likeness = _runs(levels, own.steps)
        is_own_row = (places[row] == (own.sequence, own.row)).all(axis=1)
        is_own = is_own_row & (first <= own.last) & (own.first < stop)
        others = np.flatnonzero(~is_own & (likeness >= _LEAST_LIKENESS))
        found += len(others)
        for k in others[np.argsort(-likeness[others], kind="stable")[:MOST_MATCHES]]:
            span = Span(*map(int, (*places[row[k]], first[k], stop[k] - 1)))
            best.append(LikeSpan(span, float(likeness[k])))
        best = heapq.nlargest(MOST_MATCHES, best, key=lambda match: match.likeness)
    return SpanSearch(sample.title, (LikeSpan(own, 1.0), *best), found)


def with_tokens(search: SpanSearch, whole: Experiment) -> SpanSearch:
    """For a layer that takes a step for each token of a text."""
    quoted = {}
    for sequence in {match.span.sequence for match in search.matches}:
        tokens = whole.data.tokens(sequence, whole.carry)
        for span in (m.span for m in search.matches if m.span.sequence == sequence):
            quoted[span] = tokens[span.first : min(span.last + 1, span.first + _QUOTED_TOKENS)]
    return replace(search, matches=tuple(replace(m, tokens=quoted[m.span]) for m in search.matches))


def _runs(levels: Array, steps: int) -> tuple[Array, Array, Array, Array]:
    """Each run's row, first step, stop and likeness, in `levels` [rows, time, units]."""
    is_on = np.clip(levels, 0, 1).mean(axis=2) > 0.5
    row, edge = np.nonzero(np.diff(is_on, axis=1, prepend=False, append=False))
    row, first, stop = row[::2], edge[::2], edge[1::2]
    length = stop - first
    if not len(row):
        return row, first, stop, np.zeros(0)
    means = np.add.reduceat(levels[is_on], np.cumsum(length) - length) / length[:, None]
    nearness = (np.clip(means, 0, 1) / np.maximum(means, 1)).mean(axis=1)
    return (
        row,
        first,
        stop,
        nearness * np.sqrt(np.minimum(length, steps) / np.maximum(length, steps)),
    )


def _rows(
    sample: Sample, variant: Variant, layer: int, signal: str, units: Array, progress: Progress
) -> Iterator[tuple[Array, Array]]:
    """Whole rows of a few units: each one's sequence and row, and values [rows, time, units].

    Masked steps are NaN.
    """
    places, parts = np.zeros((0, 2), np.intp), list[Array]()
    for chunk in stream(
        sample.experiment, variant, until=layer, progress=progress, results_only=True
    ):
        for (block,) in chunk.blocks(layer, variant) if layer in chunk.spans else ():
            if block.start == 0:
                if parts:
                    yield places, np.concatenate(parts, axis=1)
                places, parts = _places(sample, chunk, layer), []
            values, mask = block.trace.signals[signal][:, :, units].real, block.trace.mask
            parts.append(values if mask is None else np.where(mask[:, :, None], values, np.nan))
    if parts:
        yield places, np.concatenate(parts, axis=1)


def _places(sample: Sample, chunk: Chunk, layer: int) -> Array:
    """[rows, 2]: the sequence and row of each row of a chunk's blocks, in the whole data."""
    whole, calls, run = sample.whole, chunk.spans[layer], chunk.run
    rows, episodes = np.arange(run.feeds[layer].batch), np.take(sample.episodes, run.episodes)
    in_episode = calls.rows
    if not whole.carry:
        episodes, rows = episodes[rows // calls.rows], rows % calls.rows
    elif not calls.joined:  # each call of the episode adds rows
        rows += run.first_call * calls.rows
        in_episode *= whole.count_calls(episodes.tolist())
    member, row = np.divmod(rows, max(in_episode // whole.data.rows, 1))
    return np.column_stack([episodes * whole.data.rows + member, row])
