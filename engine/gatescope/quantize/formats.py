"""Chooses each signal's number format: the user's, else the file's, else a calibrated one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.layers import Cell, IntegerFormats, Quantization, raw_sum_of, sum_of
from gatescope.layers.cell import GATE_SUM_FORMAT
from gatescope.layers.metrics import OVERFLOWING
from gatescope.quantize.calibration import Statistics
from gatescope.quantize.options import QuantizeOptions
from gatescope.runtimes.fused import CELL_EXPONENTS


def cell_exponent_for(peak: float) -> int:
    """The smallest power-of-two scale whose 16 bits reach `peak`."""
    return math.ceil(math.log2(max(peak, 1e-30))) - 15


def _usable(quantization: Quantization | None) -> Quantization | None:
    """A scale of zero marks a format that the file lacks, or that a toggle has outdated."""
    return quantization if quantization and quantization.scale > 0 else None


@dataclass(frozen=True)
class FormatChooser:
    """Formats for one cell of a layer."""

    cell: Cell
    direction: int
    options: QuantizeOptions
    measure: Callable[[], tuple[Statistics, ...]]

    @property
    def _shipped(self) -> IntegerFormats | None:
        return None if self.options.recalibrate else self.cell.formats

    def shipped_format(self, signal: str) -> Quantization | None:
        """The file's format of "input", "hidden", "output" or a gate's raw sum, if it holds."""
        if self._shipped is None:
            return None
        sums = {raw_sum_of(gate): format for gate, format in self._shipped.sums.items()}
        return _usable(sums.get(signal) or getattr(self._shipped, signal, None))

    def measured_range(self, signal: str) -> tuple[float, float]:
        """Both directions share their input and their joined output, so those span both."""
        both = self.measure()
        is_shared = signal in ("input", "output", "previous_output")
        cells = both if is_shared else (both[self.direction],)
        lows, highs = zip(*(c.range(signal, self.options.percentile) for c in cells), strict=True)
        if not np.isfinite([*lows, *highs]).all():
            raise UnsupportedError(f"the {signal} signal is not finite, so it has no range")
        return min(lows), max(highs)

    def measured_peak(self, signal: str) -> float:
        return max(map(abs, self.measured_range(signal)))

    def affine(self, signal: str, bits: int, symmetric: bool = False) -> Quantization:
        """The format of "input", "hidden" or "output"."""
        names: tuple[str, ...] = (signal,)
        if signal != "input" and self.cell.projection is None:
            signal, names = "output", ("hidden", "output")
        chosen = _usable(getattr(self._shipped, signal, None))
        if chosen is None or (chosen.bits, chosen.signed) != (bits, True):
            low, high = self.measured_range(signal) if chosen is None else chosen.real_range
            if symmetric:
                chosen = Quantization.symmetric(max(-low, high), bits)
            else:
                chosen = Quantization.covering(low, high, bits)
        for name in names:
            scale = self.options.scales.get(name, chosen.scale)
            zero_point = self.options.zero_points.get(name, chosen.zero_point)
            chosen = replace(chosen, scale=scale, zero_point=zero_point)
        return chosen

    def cell_format(self, limited: bool) -> Quantization:
        """16 bits at a power-of-two scale; `limited` keeps a calibrated one to LiteRT's."""
        exponent = self.options.cell_exponent
        if exponent is None and self._shipped is not None:
            return self._shipped.cell
        if exponent is None:
            exponent = max(cell_exponent_for(self.measured_peak("cell")), CELL_EXPONENTS[0])
            exponent = min(exponent, CELL_EXPONENTS[-1]) if limited else exponent
        return Quantization(2.0**exponent, bits=16)

    def raw_sum_format(self, gate: str) -> Quantization:
        """The format of a gate's sum before any layer norm."""
        if (scale := self.options.scales.get(sum_of(gate))) is not None:
            return Quantization(scale, bits=16)
        shipped = self._shipped.sums.get(gate) if self._shipped else None
        if not self.cell.layer_norm:
            return shipped or GATE_SUM_FORMAT
        return _usable(shipped) or Quantization.symmetric(self.measured_peak(raw_sum_of(gate)), 16)

    def integer_formats(self, bits: int) -> IntegerFormats:
        """Every format of an integer LSTM whose input and output have `bits`."""
        if self._shipped is None and (peak := self.measured_peak("input")) >= OVERFLOWING:
            raise UnsupportedError(
                f"the layer's input reaches {peak:.3g}, which no integer format can hold; look in "
                "the data for a marker of missing values, or a wrong dtype"
            )
        wide, projected = bits == 16, self.cell.projection is not None
        output = self.affine("output", bits, wide)
        # With a projection, LiteRT mirrors the hidden clamp unless its zero point is 0.
        state, hidden = output, self.affine("hidden", bits, wide or projected)
        shipped = self._shipped
        named = {*self.options.scales, *self.options.zero_points}
        # A file's state and hidden formats may differ from its output's; an edit unites them.
        unites = "output" in named or ("hidden" in named and not projected)
        if shipped is not None and output == shipped.output and not unites:
            state = shipped.state
            hidden = hidden if projected else shipped.hidden or hidden
        sums = {gate: self.raw_sum_format(gate) for gate in self.cell.gates}
        edited = any(sum_of(gate) in self.options.scales for gate in sums)
        if shipped is not None and shipped.sums and not (self.cell.layer_norm or edited):
            sums = dict(shipped.sums)
        return IntegerFormats(
            input=self.affine("input", bits, wide),
            state=state,
            output=output,
            cell=self.cell_format(limited=not wide),
            hidden=hidden,
            sums=sums,
        )
