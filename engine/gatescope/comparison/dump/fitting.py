"""Chooses, of the readings that fit a dump by size, the one that resembles the run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from gatescope.checking.lines import signal_chunks
from gatescope.comparison.dump.candidates import (
    Candidate,
    candidates,
    printed_rounding,
    slots_named,
)
from gatescope.comparison.dump.entry import DumpEntry, Name, parse_name
from gatescope.comparison.dump.geometry import Slot, survey
from gatescope.comparison.dump.options import DumpOptions
from gatescope.comparison.dump.placed import PlacedValues
from gatescope.errors import DataError
from gatescope.layers import Array, Tensor
from gatescope.layers.metrics import absolute_error
from gatescope.layers.tensor import concatenate
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress
from gatescope.util.text import listed, quoted

_SAMPLE_VALUES = 1 << 15  # of each signal
#: A distance is 0 for equal values, and about 1 for those that a constant would come as near to.
#: A dump resembles the run as a whole, or at least at its start.
_NEAR, _NEAR_AT_START = 0.45, 0.08
_ADVICE = "check the signal, and that the device had this input"
_FEWEST_VALUES = 3  # in a start that counts as evidence


class UnrecognisedError(DataError):
    """A dump fits some signals by size, but resembles none."""


@dataclass
class Fitted:
    """A dump's entries placed on the run, and how they were read."""

    placed: list[PlacedValues] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)  # what was inferred
    notes: list[str] = field(default_factory=list)


class Fitter:
    """Finds the reading of each entry that resembles the run."""

    def __init__(
        self, experiment: Experiment, variant: Variant, options: DumpOptions, progress: Progress
    ) -> None:
        self._model, self._options, self._progress = experiment.model, options, progress
        self._slots = survey(experiment, variant, progress)
        self._samples = _samples(experiment, variant, progress)
        self._asked = parse_name(options.signal or "")
        if options.signal and not (self._asked and slots_named(self._slots, self._asked, None)):
            known = ", ".join(dict.fromkeys(slot.signal for slot in self._slots.values()))
            raise DataError(f"there is no signal {quoted(options.signal)}; this model has {known}")
        if options.layer not in (None, *range(len(variant.layers))):
            last = len(variant.layers) - 1
            raise DataError(f"there is no layer {options.layer}; the model has layers 0 to {last}")

    def fit(self, entries: Sequence[DumpEntry], keys: Collection[str] | None = None) -> Fitted:
        """`keys` are the signals that the entries are already known to hold."""
        fitted = Fitted()
        wanted = slots_named(self._slots, self._asked, self._options.layer)
        wanted = [slot for slot in wanted if keys is None or slot.key in keys]
        for entry in entries:
            name = parse_name(entry.name)
            slots = slots_named(self._slots, name, None)
            if not slots:
                raise DataError(f"it holds {quoted(entry.name)}, which this model does not have")
            if slots := [slot for slot in slots if slot in wanted]:
                self._add(fitted, entry, slots, name or self._asked)
        if not fitted.placed:
            raise DataError("it holds nothing of the signal and layer that were asked for")
        return fitted

    def _add(self, fitted: Fitted, entry: DumpEntry, slots: list[Slot], name: Name | None) -> None:
        is_last = name is not None and name.is_last
        found = list(candidates(entry, slots, is_last, self._model, self._options))
        found.sort(key=lambda candidate: not candidate.arrangement.is_whole)
        best = found[0] if found and _is_as_traced(found[0]) else self._closest(found)
        if best is None and (best := _stated(found, name)):
            fitted.notes.append(f"The dump is nothing like {best.slot.key}: {_ADVICE}.")
        if best is None:
            raise _no_reading(entry, slots, found)
        rounding = printed_rounding(best)
        fitted.placed.append(best.placed(best.slot.geometry.lines, rounding))
        if rounding > 1e-5:
            fitted.notes.append(f"Its few decimals leave each value uncertain by {rounding:g}.")
        is_plain = best.arrangement.layout == ("last-step" if is_last else "batch-major")
        is_complete = is_last or len(best.arrangement.lines) >= best.slot.geometry.lines
        if not (is_plain and is_complete and entry.name.replace("_last_", "_") == best.slot.key):
            what = quoted(entry.name) if entry.name else "the dump"
            fitted.readings.append(f"Read {what} as {best.description}.")

    def _closest(self, found: Sequence[Candidate]) -> Candidate | None:
        """Of equally close ones, the first."""
        best, least = None, np.inf
        for candidate in found:
            self._progress(0.0, "Working out what the dump holds")
            whole, start = self._distances(candidate)
            # A close start outweighs the rest, which another state mode changes entirely.
            rank = 10 * min(whole, start) + whole
            if (whole < _NEAR or start < _NEAR_AT_START) and rank < least - 1e-6:
                best, least = candidate, rank
        return best

    def _distances(self, candidate: Candidate) -> tuple[float, float]:
        """Over all of the sample that the candidate covers, and over its first line."""
        lines, ours = self._samples[candidate.slot.key]
        with np.errstate(all="ignore"):  # bytes read as the wrong type hold anything
            theirs, present = candidate.placed(int(lines.max()) + 1).at(lines, ours)
            if not present.any():
                return 1.0, 1.0
            real, other = np.nan_to_num(ours.real), theirs.real
        whole = _distance(real[present], other[present])
        first = int(present.any(1).argmax())
        start = real[first][present[first]], other[first][present[first]]
        return whole, _distance(*start) if len(np.unique(start[0])) >= _FEWEST_VALUES else 1.0


def _distance(ours: Array, theirs: Array) -> float:
    """Errors are cut off at the signal's spread, so that a few wild values count for little."""
    spreads = np.abs(ours - np.median(ours))
    most = max(float(spreads.mean()), 1e-3 * float(np.abs(ours).max()), 1e-9)
    error = np.minimum(absolute_error(ours, theirs), most).mean()
    return float(error / max(np.minimum(spreads, most).mean(), most / 100))


def _samples(
    experiment: Experiment, variant: Variant, progress: Progress
) -> dict[str, tuple[Array, Tensor]]:
    """For each signal, line numbers and values from the start of the run, and some last steps."""
    parts: dict[str, list[tuple[Array, Tensor]]] = {}
    for (block,) in next(signal_chunks(experiment, [variant], 0, progress)):
        progress(0.0, "Running the start of the input")
        is_last = block.coordinates[2] == block.calls.steps - 1
        for signal, tensor in block.signals.items():
            most = max(_SAMPLE_VALUES // tensor.shape[2], 2)
            chosen = block.lines < most
            chosen |= is_last & (block.lines < most * block.calls.steps // 4 + block.calls.steps)
            parts.setdefault(block.key(signal), []).append((block.lines[chosen], tensor[chosen]))
    return {
        key: (np.concatenate([p[0] for p in own]), concatenate([p[1] for p in own], 0))
        for key, own in parts.items()
    }


def _is_as_traced(candidate: Candidate) -> bool:
    """Whether an array has the key, type and shape that a trace file of this run would give it."""
    entry, slot = candidate.entry, candidate.slot
    batch, time = slot.geometry.grids[0].shape
    if entry.name == f"{slot.key.removesuffix(slot.signal)}last_{slot.signal}":
        return bool(entry.values.shape[:1] == (batch,))
    is_alike = entry.name == slot.key and entry.values.dtype == slot.example.data.dtype
    # With as many sequences as steps, the shape does not tell which comes first.
    return bool(is_alike and entry.values.shape == (batch, time, slot.width) and batch != time)


def _stated(found: Sequence[Candidate], name: Name | None) -> Candidate | None:
    """The plainest reading of a dump that resembles nothing, if its signal is beyond doubt."""
    shaped = [candidate for candidate in found if candidate.arrangement.is_shaped]
    is_certain = name is not None and len({candidate.slot for candidate in shaped}) == 1
    return shaped[0] if is_certain else None


def _no_reading(entry: DumpEntry, slots: Sequence[Slot], found: Sequence[Candidate]) -> DataError:
    what = quoted(entry.name) if entry.name else "it"
    size = f"{entry.values.size:,} bytes" if entry.is_raw else f"shape {list(entry.values.shape)}"
    if keys := list(dict.fromkeys(c.slot.key for c in found if c.arrangement.is_shaped)):
        marks = " and that no point or comma marks thousands" * entry.is_text
        return UnrecognisedError(
            f"{what} ({size}) fits {listed(keys, 4)} by size, but resembles none of them. "
            f"Check that the device had this input{marks}, or name the signal with --signal and "
            "--layer"
        )
    is_codes = not entry.is_raw and entry.values.dtype.kind in "iu" and entry.format is None
    if is_codes and all(slot.example.data.dtype.kind == "f" for slot in slots):
        return DataError(
            f"{what} holds integer codes, but {slots[0].key} is float here; open the quantized "
            "model, or choose a --precision"
        )
    shapes = (f"{slot.key} is {[*slot.geometry.grids[0].shape, slot.width]}" for slot in slots[:3])
    return DataError(
        f"{what} ({size}) does not fit: on this input, {', '.join(shapes)} as [batch, time, "
        "unit]. A dump holds whole steps, and no more of them than the input gives"
    )
