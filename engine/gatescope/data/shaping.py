"""Scaling sequences and cutting them to the lengths and batches that a model takes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.data.layout import Layout
from gatescope.data.limits import check_size
from gatescope.data.options import ImportOptions, Scaler
from gatescope.data.source import EqualSequences, RawInput
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted, quoted

_SCALING_NOTES = {
    "standardize": "Each feature was scaled to mean 0 and deviation 1 over all the data.",
    "minmax": "Each feature was scaled to run from 0 to 1 over all the data.",
    "peak": "The data was scaled to a peak of 1.",
}


class Scaled(NamedTuple):
    arrays: list[Array]
    notes: list[str]
    parameters: dict[str, Any]  # of (x - mean) / scale * gain + offset


def scaled(
    arrays: Sequence[Array],
    axes: tuple[int, ...],
    options: ImportOptions,
    names: Sequence[str] = (),
) -> Scaled:
    """The arrays on a common scale. `axes` are all but the features', which have `names`."""
    check_size([sum(array.size for array in arrays)])
    notes: list[str] = []
    if options.scaler:
        shape = [1 if axis in axes else size for axis, size in enumerate(arrays[0].shape)]
        centre, spread = _of_scaler(options.scaler, shape, names, notes)
    else:
        centre, spread = _statistics(arrays, axes, options)
        spread = np.where(spread > 0, spread, 1)
        notes += [_SCALING_NOTES[options.scaling]] if options.scaling != "none" else []
    parameters: dict[str, Any] = {}
    if notes:
        parameters = {"mean": centre.ravel().tolist(), "scale": spread.ravel().tolist()}
    if options.gain != 1 or options.offset != 0:
        notes.append(f"Values were multiplied by {options.gain:g}, and {options.offset:g} added.")
        parameters |= {"gain": float(options.gain), "offset": float(options.offset)}
    with np.errstate(over="ignore", invalid="ignore"):  # fitting refuses what is not finite
        results = [(array - centre) * (options.gain / spread) + options.offset for array in arrays]
    if options.scaler and _looks_scaled(arrays[0], centre, spread):
        notes.append("The data lies far from the scaler's means, and near 0: is it scaled already?")
    return Scaled(results, notes, parameters)


def _of_scaler(
    scaler: Scaler, shape: Sequence[int], names: Sequence[str], notes: list[str]
) -> tuple[Array, Array]:
    """The means and scales in this shape. Features that both sides name are matched by name."""
    features = int(np.prod(shape))
    places = {name.casefold(): place for place, name in enumerate(scaler.names)}
    order = [places.get(name.casefold(), -1) for name in names]
    notes.append("The model gets (x − mean) / scale, by the training set's scaler.")
    if order and -1 not in order and len(set(order)) == features:
        if order != list(range(len(scaler.mean))):
            notes.append("The scaler's features were matched to the columns by name.")
    elif len(scaler.mean) == 1:
        return np.array(scaler.mean), np.array(scaler.scale)
    elif len(scaler.mean) != features:
        raise DataError(
            f"the --scaler has {counted(len(scaler.mean), 'feature')}, but the data has {features}"
        )
    else:
        if places and -1 in order:
            missing = quoted(names[order.index(-1)])
            notes.append(f"The scaler names no feature {missing}, so it was applied in order.")
        order = list(range(features))
    return np.array(scaler.mean)[order].reshape(shape), np.array(scaler.scale)[order].reshape(shape)


def _looks_scaled(array: Array, centre: Array, spread: Array) -> bool:
    """Whether values of the size of standard scores lie very far from a feature's mean."""
    peak = max(float(array.max()), -float(array.min()))
    return peak < 10 and bool((np.abs(centre) > peak + 10 * spread).any())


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


def shape(
    source: RawInput, layout: Layout, options: ImportOptions, zero: int, each_step: bool
) -> RawInput:
    """Scale, cut into windows, and fill the model's batches. Padding has the value `zero`.

    A window keeps the answer of its last step only, unless the model answers at `each_step`.
    """
    blocks, notes, front_end = source.blocks, list(source.notes), dict(source.front_end)
    if options.rescales:
        values = [block.values for block in blocks]
        result = scaled(values, (0, 1), options, source.axes.feature_names)
        blocks = [replace(b, values=array) for array, b in zip(result.arrays, blocks, strict=True)]
        notes += result.notes
        front_end |= result.parameters
    window = options.window or layout.length
    if options.hop and not window:
        raise DataError("--hop needs --window, because the model takes any number of steps")
    may_cut = bool(options.window or options.hop or options.pad) or not source.divided
    cut = False
    if window and may_cut and any(block.values.shape[1] != window for block in blocks):
        blocks, cut = _windows(source, blocks, window, options, zero, notes, each_step), True
        front_end |= {"window": window, "hop": options.hop or window}
    if layout.streaming and (layout.steps or 1) > 1 and may_cut:
        blocks = _whole_calls(blocks, layout.steps or 1, options.pad, zero, notes)
    blocks = [_joined(list(run)) for _, run in groupby(blocks, lambda b: b.values.shape[1:])]
    if may_cut:
        blocks = [_whole_batches(b, layout.rows, options.pad, cut, notes) for b in blocks]
    return replace(source, blocks=blocks, notes=list(dict.fromkeys(notes)), front_end=front_end)


def _padded(
    block: EqualSequences, steps: int, zero: int, repeats_answer: bool = False
) -> EqualSequences:
    count, time, features = block.values.shape
    check_size((count, steps, features))
    after = ((0, 0), (0, steps - time))
    values = np.pad(block.values, (*after, (0, 0)), constant_values=zero)
    answers = block.answers
    if answers is not None and block.each_step:
        missing = np.nan if answers.ndim > 2 else ""
        answers = answers if answers.ndim > 2 or repeats_answer else answers.astype(str)
        filler = answers[:, -1:] if repeats_answer else np.full_like(answers[:, -1:], missing)
        answers = np.concatenate([answers, filler.repeat(steps - time, 1)], 1)
    return replace(block, values=values, answers=answers)


def _windows(
    source: RawInput,
    blocks: Sequence[EqualSequences],
    window: int,
    options: ImportOptions,
    zero: int,
    notes: list[str],
    each_step: bool,
) -> list[EqualSequences]:
    hop = options.hop or window
    cut, first, dropped, added, size = [], 0, 0, 0, 0
    for block in blocks:
        count, time, features = block.values.shape
        if time < window and not options.pad:
            name = f"'{source.files[first]}'" if source.files else f"sequence {first}"
            advice = "use --pad to fill it with zeros"
            advice += ", or --duration" * ("audio" in source.front_end)
            problem = f"{name} has {counted(time, 'step')}, but {window} are needed; {advice}."
            # What the reader did, such as leaving out a line, may be the cause.
            raise DataError(" ".join((problem, *source.notes[:8])))
        spare = (time - window) % hop
        if time < window or (options.pad and spare and time - spare - window + hop < time):
            steps = window if time < window else time - spare + hop
            block = _padded(block, steps, zero, repeats_answer=not each_step)
            added += count * (block.values.shape[1] - time)
        else:
            dropped += count * spare
        views = sliding_window_view(block.values, window, axis=1)[:, ::hop].swapaxes(2, 3)
        size += views.size
        check_size([size], "the windows")
        answers, keeps_steps = block.answers, block.each_step and each_step
        if answers is not None and block.each_step:
            answers = np.moveaxis(sliding_window_view(answers, window, axis=1)[:, ::hop], -1, 2)
            answers = answers if keeps_steps else answers[:, :, -1:]
            check_size(answers.shape, "the windows' targets")
            answers = answers.reshape(-1, *answers.shape[2:])
        elif answers is not None:
            answers = answers.repeat(views.shape[1], 0)
        cut.append(EqualSequences(views.reshape(-1, window, features), answers, keeps_steps))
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
            block = _padded(block, time - spare + steps, zero)
            added += count * (steps - spare)
        elif spare and time > steps:
            answers = None if block.answers is None else block.answers[:, : time - spare]
            block = replace(block, values=block.values[:, :-spare], answers=answers)
            dropped += count * spare
        result.append(block)
    notes += _remainder_notes(dropped, added)
    return result


def _joined(blocks: Sequence[EqualSequences]) -> EqualSequences:
    if len(blocks) == 1:
        return blocks[0]
    values = np.concatenate([block.values for block in blocks])
    answers = [block.answers for block in blocks if block.answers is not None]
    if len(answers) < len(blocks):
        return EqualSequences(values)
    if len({each.shape[1] for each in answers}) > 1:  # some have one for each step, and some not
        answers = [each.repeat(values.shape[1] // each.shape[1], 1) for each in answers]
    return EqualSequences(values, np.concatenate(answers), any(b.each_step for b in blocks))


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
    answers = None if block.answers is None else block.answers[kept]
    return replace(block, values=block.values[kept], answers=answers)
