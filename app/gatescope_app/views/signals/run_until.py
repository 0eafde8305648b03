"""Moves the cursor to the next step at which something happens."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QComboBox, QDoubleSpinBox

from gatescope.layers import Saturation
from gatescope_app.dialogs.base import Dialog, FieldForm
from gatescope_app.shell.frame import Shell
from gatescope_app.views.signals.wording import main_signals, signal_title, unit_name
from gatescope_app.widgets.numbers import number

if TYPE_CHECKING:
    from gatescope.recording import Condition, Hit


class Debugger:
    """Searches on a worker, then selects what it found."""

    def __init__(self, shell: Shell) -> None:
        self._shell, self._controller = shell, shell.controller

    def first_clamp(self) -> None:
        condition = self._saturation(Saturation.CLAMP | Saturation.WRAP)
        self.run_until(condition, 0, "Nothing is clamped in this sequence.")

    def step_to_event(self, backward: bool) -> None:
        condition = self._saturation(Saturation.CLIP | Saturation.CLAMP | Saturation.WRAP)
        cursor = self._controller.cursor
        nothing = (
            f"No clip, clamp or wraparound {'before' if backward else 'after'} step {cursor:,}."
        )
        self.run_until(condition, cursor + (-1 if backward else 1), nothing, backward)

    def ask(self, on_error: bool) -> None:
        dialog = UntilDialog(self._shell, on_error)

        def search() -> None:
            cursor = self._controller.cursor
            nothing = f"{dialog.sentence()} at no step after {cursor:,}."
            self.run_until(dialog.condition(), cursor + 1, nothing)

        dialog.accepted.connect(search)
        dialog.open()

    def run_until(
        self, condition: Condition, start: int, nothing: str, backward: bool = False
    ) -> None:
        from gatescope.recording import find

        controller, preview = self._controller, self._controller.preview
        if preview is None or not set(condition.signals) <= set(preview.recording.widths):
            return
        recording = preview.recording
        so_far = "" if recording.complete else f" Only {recording.filled:,} steps have run so far."

        def arrive(hit: Hit | None) -> None:
            if controller.preview is not preview:
                return
            if hit is None:
                self._shell.stage.banner.tell(nothing + so_far)
                return
            self._shell.stage.banner.hide()
            controller.select(signal=hit.signal, unit=hit.unit, step=hit.step)
            who = f"{signal_title(hit.signal)}, {unit_name(hit.signal)} {hit.unit}"
            controller.show_readout(f"Stopped at step {hit.step:,}: {who}")

        controller.jobs.submit(
            "search",
            lambda task: find(recording, condition, start, backward, task),
            arrive,
            title="Searching",
        )

    def _saturation(self, kinds: Saturation) -> Condition:
        from gatescope.recording import Saturates

        assert self._controller.preview is not None
        names = self._controller.preview.recording.widths
        return Saturates(tuple(name for name in names if not name.endswith("_sum")), kinds)


class UntilDialog(Dialog):
    """Asks for an error limit, or for a value that a signal is to pass."""

    def __init__(self, shell: Shell, on_error: bool) -> None:
        what = "the error is above a limit" if on_error else "a signal passes a value"
        sentence = f"The cursor moves on to the next step at which {what}."
        super().__init__(shell, "Run until", sentence, "Run")
        preview, selection = shell.controller.preview, shell.controller.selection
        assert preview is not None
        self._on_error, self._unit = on_error, selection.unit
        self._widths = preview.recording.widths
        form = FieldForm(self.content)
        self.signal = form.add("Signal", QComboBox())
        for name in dict.fromkeys([*main_signals(preview.layer), selection.signal]):
            self.signal.addItem(signal_title(name).capitalize(), name)
        self.signal.setCurrentIndex(self.signal.findData(selection.signal))
        self.signal.currentIndexChanged.connect(self._offer_unit)
        self.units, self.side = QComboBox(), QComboBox()
        self.units.addItems(["Any unit", f"Unit {selection.unit}"])
        self.side.addItems(["Above", "Below"])
        if not on_error:
            form.add("In", self.units)
            form.add("Goes", self.side)
        self.value = form.add("Limit" if on_error else "Value", QDoubleSpinBox(decimals=6))
        self.value.setRange(0 if on_error else -1e9, 1e9)
        self.value.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        largest = preview.recording.stats(selection.signal).max_error
        self.value.setValue(float(f"{largest / 2:.2g}") if on_error else 0.9)

    def open(self) -> None:
        super().open()
        self.value.setFocus()
        self.value.selectAll()

    def condition(self) -> Condition:
        from gatescope.recording import ErrorAbove, Passes

        signals = (self.signal.currentData(),)
        if self._on_error:
            return ErrorAbove(signals, self.value.value())
        unit = self._unit if self.units.currentIndex() else None
        return Passes(signals, self.value.value(), self.side.currentIndex() == 0, unit)

    def sentence(self) -> str:
        what = "has an error above" if self._on_error else f"is {self.side.currentText().lower()}"
        return f"The {self.signal.currentText().lower()} {what} {number(self.value.value(), 6)}"

    def _offer_unit(self) -> None:
        """A narrower signal may lack the selected unit."""
        has_unit = self._unit < self._widths[self.signal.currentData()]
        self.units.setEnabled(has_unit)
        if not has_unit:
            self.units.setCurrentIndex(0)
