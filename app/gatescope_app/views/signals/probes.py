"""Forces a gate open or shut, or silences a unit. Each is an undoable edit."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtWidgets import QMenu

from gatescope.edits.keys import group_of
from gatescope.edits.settings import EditValue
from gatescope.layers import Layer
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.wording import signal_title


@dataclass(frozen=True)
class ProbeCommand:
    """A command that places or removes a probe on the selected gate or unit."""

    text: str
    level: float | None  # for a gate; None silences the unit
    every_unit: bool = False
    shortcut: str = ""

    def obstacle(self, controller: Controller) -> str | None:
        if controller.preview is None:
            return "Nothing has run."
        signal = controller.selection.signal
        if self.level is not None:
            return None if signal.removesuffix("_sum").endswith("_gate") else "Select a gate first."
        is_projected = controller.preview.layer.cells[0].projection is not None
        is_apart = signal == "input" or (signal == "output" and is_projected)
        return "Select a unit of the cell first." if is_apart else None

    def edit(self, controller: Controller) -> tuple[str, EditValue]:
        selection = controller.selection
        if self.level is None:
            return f"layer{selection.layer}.silence_{selection.unit}", True
        key = f"layer{selection.layer}.force_{selection.signal.removesuffix('_sum')}"
        return key if self.every_unit else f"{key}_{selection.unit}", self.level

    def is_on(self, controller: Controller) -> bool:
        key, value = self.edit(controller)
        return self.obstacle(controller) is None and controller.settings.edits.get(key) == value

    def toggle(self, controller: Controller) -> None:
        key, value = self.edit(controller)
        controller.edit({key: None if self.is_on(controller) else value})

    def describe(self, controller: Controller) -> str:
        """Its text, naming what is selected."""
        selection = controller.selection
        if self.level is None:
            return f"Silence Unit {selection.unit}"
        gate = signal_title(selection.signal.removesuffix("_sum")).title()
        whose = "Every Unit" if self.every_unit else f"Unit {selection.unit}"
        return f"Force {gate} {'Open' if self.level else 'Shut'} in {whose}"


PROBES = (
    ProbeCommand("Force Gate &Open", 1.0, shortcut="O"),
    ProbeCommand("Force Gate S&hut", 0.0, shortcut="C"),
    ProbeCommand("Force Gate Open in Every Unit", 1.0, every_unit=True, shortcut="Shift+O"),
    ProbeCommand("Force Gate Shut in Every Unit", 0.0, every_unit=True, shortcut="Shift+C"),
    ProbeCommand("Si&lence Unit", None, shortcut="M"),
)


def placed(controller: Controller) -> list[str]:
    """The keys of all probes, in any layer."""
    return [key for key in controller.settings.edits if group_of(key.partition(".")[2]) == "probes"]


def forced_values(layer: Layer, signal: str) -> dict[int, float]:
    """By unit, what the probes put in a signal's place."""
    is_hidden_too = signal == "output" and layer.cells[0].projection is None
    return {
        direction * len(values) + int(unit): float(values[unit])
        for direction, cell in enumerate(layer.cells)
        for name, values in cell.forced.items()
        if name == signal or (is_hidden_too and name == "hidden")
        for unit in np.flatnonzero(~np.isnan(values))
    }


def remove_all(controller: Controller) -> None:
    controller.edit(dict.fromkeys(placed(controller)), "Remove probes")


def fill_menu(menu: QMenu, controller: Controller) -> None:
    """Add what can be done to the selection."""
    for probe in PROBES:
        if probe.obstacle(controller) is None:
            action = menu.addAction(probe.describe(controller))
            action.setCheckable(True)
            action.setChecked(probe.is_on(controller))
            action.triggered.connect(lambda _=False, probe=probe: probe.toggle(controller))
    if placed(controller):
        menu.addAction("Remove All Probes", lambda: remove_all(controller))
