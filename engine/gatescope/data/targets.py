"""Regression targets: from a file of their own, or from the input's columns at a horizon."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.data.columns import is_clock, target_columns
from gatescope.data.dataset import Dataset
from gatescope.data.labels import answer_array, answer_table, file_pairing
from gatescope.data.limits import check_size
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.truth import AnswerForm, Truth
from gatescope.data.values import check_numbers
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted, quoted

TARGET_ARRAYS = ("targets", "target", "y")


def read_targets(
    path: Path, options: ImportOptions, form: AnswerForm, files: Sequence[str] = ()
) -> tuple[Array, tuple[str, ...]]:
    """The values and any names. A table may pair them with the names of a folder's `files`."""
    if (table := answer_table(path, options)) is None:
        return answer_array(path, TARGET_ARRAYS), ()
    pairing = file_pairing(table, files)
    if not (columns := target_columns(table, options)):
        columns = [k for k in table.numeric if not (pairing and k == pairing[0])]
        if len(columns) > max(form.size or 1, 1):
            columns = [k for k in columns if not is_clock(table, k)]
        if not columns:
            raise DataError("no column holds numbers; for classes, use --labels")
        if form.size and len(columns) > form.size and all(table.names[k] for k in columns):
            raise DataError(
                f"the targets may be in column {table.listed(columns)}, but the model gives "
                f"{counted(form.size, 'value')}; choose with --target-column"
            )
    values, names = table.numbers(columns), tuple(table.names[k] for k in columns)
    return values[pairing[1]] if pairing else values, names if all(names) else ()


def as_targets(given: Array, form: AnswerForm, is_ahead: bool) -> Array:
    """[..., values]. With `is_ahead`, an answer may be made of several steps' targets."""
    check_numbers(given)
    if not given.size or not np.isfinite(given).all():
        raise DataError("targets must be finite numbers, not NaN or infinity")
    values = given.astype(np.float64)
    if form.size is None:
        return values.reshape(len(values), -1) if values.ndim == 1 else values
    if is_ahead and values.ndim < 3:
        return values.reshape(len(values), -1)
    for split in range(values.ndim, -1, -1):
        if np.prod(values.shape[split:]) == form.size:
            return values.reshape(*values.shape[:split] or (1,), form.size)
    raise DataError(
        f"the targets have shape {list(given.shape)}, but the model gives "
        f"{counted(form.size, 'value')} at a time"
    )


def looking_ahead(source: RawInput, form: AnswerForm, options: ImportOptions) -> None:
    """Pair each step with the targets at the horizon, and drop the steps that have none."""
    is_input = any(place is not None for place in source.axes.target_features)
    horizon = int(is_input) if options.horizon is None else options.horizon
    blocks, notes = [], source.notes
    for block in source.blocks:
        if block.answers is None or not block.each_step:
            if horizon:
                raise DataError("--horizon needs a target for each step of the input")
            blocks.append(block)
            continue
        count, time, width = block.answers.shape
        if (form.size or width) % width:
            raise DataError(
                f"there are {counted(width, 'target')}, but the model gives "
                f"{counted(form.size or 0, 'value')} at a time; choose with --target-column"
            )
        span = (form.size or width) // width
        if (kept := time - horizon - span + 1) < 1:
            raise DataError(f"a sequence of {counted(time, 'step')} ends before the --horizon")
        check_size((count, kept, span, width), "the targets")
        ahead = sliding_window_view(block.answers[:, horizon:], span, axis=1).swapaxes(2, 3)
        answers = ahead.reshape(count, kept, span * width)
        blocks.append(EqualSequences(block.values[:, :kept], answers, each_step=True))
        distance = f"{horizon:,} to {horizon + span - 1:,} steps" if span > 1 else ""
        when = f"{distance or counted(horizon, 'step')} ahead" if horizon or span > 1 else ""
        notes.append(f"Each answer is set against the target {when or 'of the same step'}.")
    source.blocks, source.notes = blocks, list(dict.fromkeys(notes))


def in_target_units(truth: Truth, data: Dataset, options: ImportOptions) -> tuple[Truth, list[str]]:
    """With the map from the model's output to the targets' units, and a note on it."""
    size, names = truth.values.shape[1], truth.names

    def mapped(scale: Array, offset: Array, note: str) -> tuple[Truth, list[str]]:
        if size % len(scale):
            raise DataError(f"the --target-scaler has {len(scale)} features for {size} targets")
        return replace(truth, scale=np.resize(scale, size), offset=np.resize(offset, size)), [note]

    if own := options.target_scaler:
        note = "The model's output is scaled back to the targets' units by their own scaler."
        order = _places(names, own.names) or list(range(len(own.mean)))
        return mapped(np.array(own.scale)[order], np.array(own.mean)[order], note)
    given, places = data.front_end, data.axes.target_features
    if not given.keys() & {"mean", "gain"} or options.unscaled_output:
        return truth, []
    gain, shift = given.get("gain", 1.0), given.get("offset", 0.0)
    if places and None not in places:
        lists = (given.get("mean", [0.0]), given.get("scale", [1.0]))
        mean, scale = (np.array(v)[[(k or 0) % len(v) for k in places]] for v in lists)
    elif (scaler := options.scaler) and (order := _places(names, scaler.names)):
        mean, scale = np.array(scaler.mean)[order], np.array(scaler.scale)[order]
    else:
        return truth, ["The targets are not scaled as the input is; see --target-scaler."]
    note = (
        f"The model is taken to predict {', '.join(map(quoted, names)) or 'the target'} scaled as "
        "its input is, and its output is scaled back; if it is not, use --unscaled-output."
    )
    return mapped(scale / gain, mean - shift * scale / gain, note)


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted name stands among the others; empty unless all are there."""
    places = {name.casefold(): place for place, name in enumerate(names)}
    found = [places[name.casefold()] for name in wanted if name.casefold() in places]
    return found if len(found) == len(wanted) else []
