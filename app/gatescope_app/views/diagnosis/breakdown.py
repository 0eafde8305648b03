"""One cause, opened into gates and units."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.examine import Examination
from gatescope.diagnosis import SOURCE_TITLES, Breakdown, Cause, open_cause
from gatescope.findings import Place
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.wording import signal_title, unit_name
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, column, label, tooltip
from gatescope_app.widgets.columns import Column, share_text
from gatescope_app.widgets.numbers import db_text
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP


class BreakdownPanel(QWidget):
    def __init__(self, controller: Controller, breakdown: AsyncValue[Breakdown]) -> None:
        super().__init__(accessibleName="The selected cause, by gate and unit")
        self._controller = controller
        self._breakdown = breakdown
        self._cause: Cause | None = None
        self._shown: Breakdown | None = None
        self.title, self.message = ElidedLabel(role="heading"), label(role="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.gates, self.units = Table("The cause by gate"), Table("The cause by unit")
        self.gates.opened.connect(self._show_gate)
        self.units.opened.connect(self._show_unit)
        for table in (self.gates, self.units):
            table.setToolTip(tooltip("Double-click to see it in the sequence that it harms most."))
        layout = column(self.title, self.gates, self.units, self.message, spacing=GAP)
        layout.setStretchFactor(self.message, 1)
        self.setLayout(layout)

    @property
    def tables(self) -> list[Table]:
        return [table for table in (self.gates, self.units) if not table.isHidden()]

    def restyle(self) -> None:
        self._shown = None

    def stop(self) -> None:
        self._breakdown.clear()

    def present(self, results: Examination, cause: Cause | None) -> None:
        self._cause, found, message = cause, None, ""
        self.title.setText(SOURCE_TITLES[cause.source].upper() if cause else "")
        if cause and cause.layer is None:
            message = "This is everything outside the recurrent layers. It has no gates or units."
        elif cause:
            work = partial(open_cause, results.diagnosed.experiment, results.settings, cause)
            found = self._breakdown.request((results, cause), work)
            message = "" if found else self._breakdown.failure or "Opening it into gates and units…"
        self.message.setText(message)
        self.message.setVisible(found is None)
        self.gates.setVisible(bool(found and found.gates))
        self.units.setVisible(found is not None)
        if found and found is not self._shown:
            self._fill(found)
        self._shown = found

    def _fill(self, found: Breakdown) -> None:
        gates = [gate for gate, _ in found.gates]
        decibels = np.array([sqnr for _, sqnr in found.gates])
        self.gates.present(
            [
                Column(
                    "Gate",
                    np.array(gates),
                    signal_title,
                    is_words=True,
                    stretches=True,
                    color=lambda row: theme.current().signal_color(gates[row]),
                ),
                Column("Alone", decibels, db_text, "The output's SQNR with only this gate's part"),
            ]
        )
        self.gates.setFixedHeight(self.gates.height_for(len(gates)))
        shares = found.unit_shares
        tip = f"Its share of the error that this source alone makes in the {found.signal} signal"
        title = f"Of the {found.signal} error"
        if found.signal == "input":
            title, tip = "Of the gates' error", "Its share of what rounding adds to the gates' sums"
        self.units.present(
            [
                Column(unit_name(found.signal).capitalize(), np.arange(len(shares))),
                Column(title, shares, share_text, tip, full_bar=float(shares.max()) or 1.0),
            ],
            np.argsort(-shares, kind="stable"),
        )

    def _show_gate(self, row: int) -> None:
        if self._shown:
            self._go_to(self._shown.gates[row][0], None)

    def _show_unit(self, unit: int) -> None:
        if self._shown:
            self._go_to(self._shown.signal, unit)

    def _go_to(self, signal: str, unit: int | None) -> None:
        if cause := self._cause:
            place = Place("gates", cause.worst_sequence, unit=unit, signal=signal)
            self._controller.go_to(place, cause.layer)
