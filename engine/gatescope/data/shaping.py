"""Scaling sequences and cutting them to the lengths and batches that a model takes."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.data.layout import Layout
from gatescope.data.limits import check_size
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted

_SCALING_NOTES = {
    "standardize": "Each feature was scaled to mean 0 and deviation 1 over all the data.",
    "minmax": "Each feature was scaled to run from 0 to 1 over all the data.",
    "peak": "The data was scaled to a peak of 1.",
}


def scaled(
    arrays: Sequence[Array], axes: tuple[int, ...], options: ImportOptions
) -> tuple[list[Array], list[str]]:
    """The arrays on a common scale, with statistics pooled over `axes`, and notes that say so."""
    check_size([sum(array.size for array in arrays)])
    centre, spread = _statistics(arrays, axes, options)
    factor = options.gain / np.where(spread > 0, spread, 1)
    notes = [_SCALING_NOTES[options.scaling]] if options.scaling != "none" else []
    if options.gain != 1 or options.offset != 0:
        notes.append(f"Values were multiplied by {options.gain:g}, and {options.offset:g} added.")
    return [(array - centre) * factor + options.offset for array in arrays], notes


def _statistics(
    arrays: Sequence[Array], axes: tuple[int, ...], options: ImportOptions
) -> tuple[Array, Array]:
    if options.scaling == "none":
        return np.zeros(1), np.ones(1)
    if options.scaling == "standardize":
        count = sum(np.prod([array.shape[axis] for axis in axes]) for array in arrays)
        mean = np.sum([a.sum(axes, np.float64, keepdims=True) for a in arrays], axis=0) / count
        squares = np.sum([((a - mean) ** 2).sum(axes, keepdims=True) for a in arrays], axis=0)
        spread = np.sqrt(squares / count)
        return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 0)
    low = np.min([a.min(axes, keepdims=True) for a in arrays], axis=0).astype(np.float64)
    high = np.max([a.max(axes, keepdims=True) for a in arrays], axis=0).astype(np.float64)
    if options.scaling == "minmax":
        return low, high - low
    return np.zeros(1), np.array([max(-low.min(), high.max())])


def shape(source: RawInput, layout: Layout, options: ImportOptions, zero: int = 0) -> RawInput:
    """Scale, cut into windows, and fill the model's batches. Padding has the value `zero`."""
    blocks, notes = source.blocks, list(source.notes)
    if options.rescales:
        arrays, scaling_notes = scaled([block.values for block in blocks], (0, 1), options)
        blocks = [EqualSequences(array, b.labels) for array, b in zip(arrays, blocks, strict=True)]
        notes += scaling_notes
    window = options.window or layout.length
    if options.hop and not window:
        raise DataError("--hop needs --window, because the model takes any number of steps")
    may_cut = bool(options.window or options.hop or options.pad) or not source.divided
    cut = False
    if window and may_cut and any(block.values.shape[1] != window for block in blocks):
        blocks, cut = _windows(source, blocks, window, options, zero, notes), True
    if layout.streaming and (layout.steps or 1) > 1 and may_cut:
        blocks = _whole_calls(blocks, layout.steps or 1, options.pad, zero, notes)
    blocks = [_joined(list(run)) for _, run in groupby(blocks, lambda b: b.values.shape[1:])]
    if may_cut:
        blocks = [_whole_batches(b, layout.rows, options.pad, cut, notes) for b in blocks]
    return RawInput(blocks, list(dict.fromkeys(notes)))


def _padded(block: EqualSequences, steps: int, zero: int) -> EqualSequences:
    count, time, features = block.values.shape
    check_size((count, steps, features))
    after = ((0, 0), (0, steps - time))
    values = np.pad(block.values, (*after, (0, 0)), constant_values=zero)
    return EqualSequences(
        values, None if block.labels is None else np.pad(block.labels, after, "edge")
    )


def _windows(
    source: RawInput,
    blocks: Sequence[EqualSequences],
    window: int,
    options: ImportOptions,
    zero: int,
    notes: list[str],
) -> list[EqualSequences]:
    hop = options.hop or window
    cut, first, dropped, added, size = [], 0, 0, 0, 0
    for block in blocks:
        count, time, features = block.values.shape
        if time < window and not options.pad:
            name = f"'{source.files[first]}'" if source.files else f"sequence {first}"
            raise DataError(
                f"{name} has {counted(time, 'step')}, but {window} are needed; "
                "use --pad to fill it with zeros"
            )
        spare = (time - window) % hop
        if time < window or (options.pad and spare and time - spare - window + hop < time):
            block = _padded(block, window if time < window else time - spare + hop, zero)
            added += count * (block.values.shape[1] - time)
        else:
            dropped += count * spare
        views = sliding_window_view(block.values, window, axis=1)[:, ::hop].swapaxes(2, 3)
        size += views.size
        check_size([size], "the windows")
        piece = EqualSequences(views.reshape(-1, window, features))
        labels = block.labels
        cut.append(
            piece if labels is None else piece.labelled(labels[:, window - 1 :: hop].ravel())
        )
        first += count
    total = sum(len(block.values) for block in cut)
    notes.append(f"Cut into {counted(total, 'window')} of {window} steps, one every {hop}.")
    notes += _remainder_notes(dropped, added)
    return cut


def _remainder_notes(dropped: int, added: int) -> list[str]:
    notes = (
        [f"Left out {counted(dropped, 'step')} at the end; --pad keeps them."] if dropped else []
    )
    return notes + [f"Added {counted(added, 'step')} of zeros."] * bool(added)


def _whole_calls(
    blocks: Sequence[EqualSequences], steps: int, pad: bool, zero: int, notes: list[str]
) -> list[EqualSequences]:
    """Trim or pad sequences to a multiple of a streaming model's steps a call."""
    result, dropped, added = [], 0, 0
    for block in blocks:
        count, time, _ = block.values.shape
        spare = time % steps
        if spare and pad:
            block, added = (
                _padded(block, time - spare + steps, zero),
                added + count * (steps - spare),
            )
        elif spare and time > steps:
            labels = None if block.labels is None else block.labels[:, :-spare]
            block, dropped = (
                EqualSequences(block.values[:, :-spare], labels),
                dropped + count * spare,
            )
        result.append(block)
    notes += _remainder_notes(dropped, added)
    return result


def _joined(blocks: Sequence[EqualSequences]) -> EqualSequences:
    if len(blocks) == 1:
        return blocks[0]
    joined = EqualSequences(np.concatenate([block.values for block in blocks]))
    labels = [block.labels[:, -1] for block in blocks if block.labels is not None]
    return joined.labelled(np.concatenate(labels)) if len(labels) == len(blocks) else joined


def _whole_batches(
    block: EqualSequences, rows: int, pad: bool, cut: bool, notes: list[str]
) -> EqualSequences:
    """Make the count a multiple of a fixed batch, where that takes nothing from the user."""
    count = len(block.values)
    spare = count % rows
    why = f"The model takes {rows} sequences a call, so"
    if spare and (pad or count == 1 or (cut and count < rows)):
        kept = np.minimum(np.arange(count - spare + rows), count - 1)
        notes.append(f"{why} the last is repeated; the copies count in the results.")
    elif spare and cut:
        kept = np.arange(count - spare)
        notes.append(f"{why} {counted(spare, 'window')} at the end went unused.")
    else:
        return block
    return EqualSequences(block.values[kept], None if block.labels is None else block.labels[kept])
