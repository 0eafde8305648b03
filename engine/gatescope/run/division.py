"""Finds whether a model's long calls may be scored piece by piece, which bounds the memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.graph.program import Values, calls_in
from gatescope.layers import Array
from gatescope.run import chunking
from gatescope.run.chunking import Division
from gatescope.run.sampling import time_axes
from gatescope.run.variant import Variant

if TYPE_CHECKING:
    from gatescope.run.experiment import Experiment

_LEAST_PIECES = 3


def divided(experiment: Experiment, *variants: Variant) -> Experiment:
    """The experiment with its long calls cut in time, if these variants then give the same.

    That is tried on two pieces of the data. It fails where anything looks ahead, looks back other
    than through a layer's state, or sums over the steps.
    """
    groups = (g for g in experiment.data.groups if calls_in(g) == 1 or not experiment.carry)
    calls = ({name: x[:1] for name, x in group.items()} for group in groups)
    longest = max(calls, key=experiment.unit_steps_of, default=None)
    if experiment.division or longest is None:
        return experiment
    pieces = experiment.unit_steps_of(longest) / chunking.CHUNK_VALUES
    if pieces < _LEAST_PIECES:
        return experiment
    find = partial(_division, experiment, longest, pieces, variants)
    return experiment.with_division(experiment.divisions.get(variants, find))


def _division(
    experiment: Experiment, call: Values, pieces: float, variants: Sequence[Variant]
) -> Division | None:
    axes = time_axes(experiment, call)
    lengths = {call[name].shape[axis] for name, axis in axes.items()}
    if len(lengths) != 1:
        return None
    length = lengths.pop()
    steps = int(length / pieces) | 1  # odd, so that a stride shows
    spaced = np.linspace(0, length - 1, 2 * steps).astype(int)  # a start may be silent
    short = {**call, **{name: np.take(call[name], spaced, axis) for name, axis in axes.items()}}
    whole = experiment.on_part(replace(experiment.data, groups=[short], truth=None))
    final = set()
    for variant in variants:
        try:
            (run,) = whole.chunks(variant, results_only=True)
            runs = list(whole.with_division(Division(steps)).chunks(variant, results_only=True))
        except GatescopeError:
            return None
        if len(runs) != 2 or not all(runs[0].joins_in_time(*p) for p in enumerate(variant.runners)):
            return None
        for j in variant.program.results:
            expected, parts = run.outputs[j].real, [each.outputs[j].real for each in runs]
            if parts[1].shape == expected.shape:
                final.add(j)
            elif not _can_be_scored_in_pieces(experiment, expected, parts[1]):
                return None
            if not _is_made_of(expected, parts):
                return None
    return Division(steps, frozenset(final))


def _can_be_scored_in_pieces(experiment: Experiment, whole: Array, part: Array) -> bool:
    """Classes and targets lie along the last axis, which must therefore not be time."""
    truth, width = experiment.data.truth, whole.shape[-1]
    fits_truth = truth is None or truth.is_classes or truth.values.shape[1] == width
    return part.shape[-1] == width and fits_truth


def _is_made_of(whole: Array, parts: Sequence[Array]) -> bool:
    """Whether an output is its last part, or its parts one after another."""
    axes = np.flatnonzero(np.subtract(whole.shape, parts[1].shape))
    if len(axes) > 1:
        return False
    found = np.concatenate(parts, axes[0]) if len(axes) else parts[1]
    margin = 1e-5 * np.abs(whole).max(initial=0)
    return found.shape == whole.shape and np.allclose(found, whole, rtol=0, atol=margin)
