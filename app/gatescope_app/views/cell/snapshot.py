"""One unit at one step, in both arithmetics: all that the diagram and the inspector show."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from gatescope.layers import Cell, Layer
from gatescope.run.saturation import EVENTS
from gatescope_app.models.preview import Preview
from gatescope_app.models.workspace import Selection
from gatescope_app.views.cell.wiring import group_of
from gatescope_app.views.signals.probes import forced_values, weight_edits

if TYPE_CHECKING:
    from gatescope.inspection import Stage

#: Keys of the state in which the step is entered. The other keys are the stages'.
PREVIOUS_CELL, PREVIOUS_OUTPUT = "cell.previous", "output.previous"
_EVENTS = int(EVENTS)


@dataclass(frozen=True)
class CellUnit:
    """A unit and an output, each counted within its direction."""

    direction: int
    unit: int
    output: int

    @classmethod
    def selected(cls, layer: Layer, selection: Selection) -> CellUnit:
        """A projection makes units and outputs differ in number; the nearest one stands in."""
        width = layer.cells[0].outputs if selection.signal == "output" else layer.units
        direction = min(selection.unit // width, len(layer.cells) - 1)
        index, cell = selection.unit - direction * width, layer.cells[direction]
        return cls(direction, min(index, cell.units - 1), min(index, cell.outputs - 1))

    def index(self, layer: Layer, signal: str) -> int:
        """Its place among the units of a signal, over both directions."""
        if signal == "output":
            return self.direction * layer.cells[0].outputs + self.output
        return self.direction * layer.units + self.unit


@dataclass(frozen=True)
class SnapshotKey:
    """All that a snapshot depends on."""

    preview: Preview
    step: int
    spot: CellUnit
    has_run: bool  # a long run fills in while it is shown


@dataclass(frozen=True)
class EdgeValue:
    """A quantity on an edge. Either number is None where that arithmetic does not form it."""

    subject: float | None = None
    reference: float | None = None
    code: int | None = None
    format: str = ""
    flags: int = 0  # `Saturation` bits; the enumeration's own operators are slow

    @property
    def events(self) -> int:
        return self.flags & _EVENTS


@dataclass(frozen=True)
class Line:
    """A stage, with the reference's value of the same quantity."""

    stage: Stage
    value: EdgeValue


@dataclass(frozen=True)
class Snapshot:
    """The values of one unit at one step.

    It holds no run, so a hidden view that keeps one keeps little memory.
    """

    layer: Layer
    step: int
    spot: CellUnit
    lines: tuple[Line, ...] = ()
    values: Mapping[str, EdgeValue] = field(default_factory=dict)
    note: str = ""  # why there are no values
    caveat: str = ""  # why the lines are not quite the plotted values
    harmful: frozenset[str] = frozenset()  # the signals whose saturation is measured to do harm
    run: str = ""  # its name, while another run is pinned
    hides_quantization: bool = False

    @classmethod
    def empty(cls, request: SnapshotKey, note: str = "") -> Snapshot:
        return cls(request.preview.layer, request.step, request.spot, note=note)

    @property
    def cell(self) -> Cell:
        return self.layer.cells[self.spot.direction]

    def is_forced(self, signal: str) -> bool:
        """Whether a probe has put a value in this signal's place."""
        return self.spot.index(self.layer, signal) in forced_values(self.layer, signal)

    def edits_of(self, signal: str) -> str:
        """What the user has done to the weights that make this signal."""
        return weight_edits(self.layer, signal)

    def is_harmful(self, signal: str) -> bool:
        """Of any stage on the way to a signal. Without a projection, "hidden" is the output."""
        group = group_of(signal)
        is_output = group == "hidden" and self.cell.projection is None
        return ("output" if is_output else group) in self.harmful

    @cached_property
    def is_plain_float(self) -> bool:
        """Whether this is a float run that agrees with its reference, so one number will do."""
        if self.hides_quantization:
            return True
        return self.layer.precision == "float32" and all(
            math.isclose(value.subject, value.reference, rel_tol=1e-4, abs_tol=1e-5)
            for value in self.values.values()
            if value.subject is not None and value.reference is not None
        )

    @property
    def place(self) -> str:
        """As in "unit 7, step 57" or "unit 40 (backward), output 12, step 3"."""
        layer, spot = self.layer, self.spot
        unit, output = spot.index(layer, "hidden"), spot.index(layer, "output")
        way = " (backward)" if self.cell.reverse else " (forward)" if layer.bidirectional else ""
        projected = f", output {output}" if output != unit else ""
        return f"{self.run}{self.run and ', '}unit {unit}{way}{projected}, step {self.step}"
