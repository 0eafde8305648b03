"""Every way to read a dump's entry that fits by name, type and size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from gatescope.comparison.dump.entry import DumpEntry, Name
from gatescope.comparison.dump.geometry import Slot, positions_in
from gatescope.comparison.dump.layouts import Arrangement, arrangements
from gatescope.comparison.dump.options import DumpOptions, RawType
from gatescope.comparison.dump.placed import PlacedValues
from gatescope.graph.model import Model
from gatescope.layers import Array, Tensor

_FEW_DECIMALS = range(2, 7)
_LARGEST_CODE = 2**31


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to read a dump's entry as a signal of the run."""

    entry: DumpEntry
    slot: Slot
    arrangement: Arrangement
    is_codes: bool

    def placed(self, run_lines: int, rounding: float = 0.0) -> PlacedValues:
        """For the run's first so many lines."""
        entry, arrangement = self.entry, self.arrangement
        lines, present = arrangement.lines, entry.present
        if present is not None:
            present = np.pad(present, ((0, 0), (0, self.slot.width - present.shape[1])))
        return PlacedValues(
            self.slot,
            Tensor(lines, entry.format),
            tuple(positions_in(o.ravel()[: len(lines)], run_lines) for o in arrangement.orders),
            self.is_codes and entry.format is None,
            present,
            rounding,
            arrangement.layout == "last-step",
        )

    @property
    def description(self) -> str:
        """As in "layer0_output (int8 codes, batch-major, 20 of 80 steps)"."""
        arrangement = self.arrangement
        lines, total = arrangement.lines, self.slot.geometry.lines
        kind = "codes" if self.is_codes else "real values"
        parts = (
            f"{lines.dtype} {kind}" if self.entry.is_raw else kind,
            arrangement.layout,
            arrangement.remark,
            f"{len(lines):,} of {total:,} steps" if len(lines) < total else "every step",
        )
        return f"{self.slot.key} ({', '.join(filter(None, parts))})"


def slots_named(slots: Mapping[str, Slot], name: Name | None, layer: int | None) -> list[Slot]:
    """The signals that a name may stand for.

    Layers' outputs first, then the model's: of equal signals, those are the usual names.
    """

    def fits(slot: Slot) -> bool:
        if slot.runner is None:
            if name is None or name == Name("output"):
                return layer is None
            return name.signal == "model_output" and name.index in (None, output_number(slot))
        index = slot.runner.layer.index
        is_named = name is None or (name.signal == slot.signal and name.index in (None, index))
        return is_named and layer in (None, index)

    return sorted(
        filter(fits, slots.values()), key=lambda s: (s.signal != "output", bool(s.runner))
    )


def output_number(slot: Slot) -> int:
    return int(slot.key.removeprefix("model_output"))


def candidates(
    entry: DumpEntry, slots: list[Slot], is_last: bool, model: Model, options: DumpOptions
) -> Iterator[Candidate]:
    layout = "last-step" if is_last else options.layout
    is_whole_numbers = not entry.is_raw and _are_codes(entry.values)
    for slot in slots:
        batch_axis = None if slot.runner else model.graph.outputs[output_number(slot)].batch_axis
        for values in _typed(entry, slot, options.dtype):
            for is_codes in _meanings(entry, values, slot, is_whole_numbers):
                if options.values not in (None, "codes" if is_codes else "real"):
                    continue
                for arrangement in arrangements(entry, values, slot, batch_axis):
                    # Every step of a model's output is the last of its call.
                    if layout in (None, arrangement.layout) or not (slot.runner or is_last):
                        yield Candidate(entry, slot, arrangement, is_codes)


def printed_rounding(candidate: Candidate) -> float:
    """How far real values may be off for having been printed with few decimals."""
    values = candidate.arrangement.lines
    if candidate.is_codes or not candidate.entry.is_text or _are_codes(values * 10):
        return 0.0
    for decimals in _FEW_DECIMALS:
        if np.array_equal(values.round(decimals), values):
            return float(0.5 * 10.0**-decimals)
    return 0.0


def _are_codes(values: Array) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool((np.abs(values) <= np.float64(_LARGEST_CODE)).all() and not (values % 1).any())


def _typed(entry: DumpEntry, slot: Slot, dtype: RawType | None) -> Iterator[Array]:
    """Raw bytes as little-endian numbers: of the signal's own type first."""
    if not entry.is_raw:
        yield entry.values
        return
    names = [dtype] if dtype else dict.fromkeys((slot.example.data.dtype.name, *get_args(RawType)))
    for kind in (np.dtype(name).newbyteorder("<") for name in names):
        if not entry.values.size % kind.itemsize:
            yield entry.values.view(kind)


def _meanings(entry: DumpEntry, values: Array, slot: Slot, is_whole_numbers: bool) -> list[bool]:
    """Whether the values are codes: both, where whole numbers may be either."""
    has_codes = slot.example.quantization is not None
    if entry.format is not None:
        return [True]
    if values.dtype.kind in "iu":
        return [has_codes] if has_codes or slot.example.data.dtype.kind != "f" else []
    return [True, False] if is_whole_numbers and has_codes else [False]
