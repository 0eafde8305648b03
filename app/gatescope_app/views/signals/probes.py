"""Edits of the selected gate or unit: forcing it, silencing it, and the way to its weights."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtWidgets import QMenu

from gatescope.edits.keys import group_of
from gatescope.edits.settings import EditValue
from gatescope.layers import GATES, Layer, sum_of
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


def force_to_value(controller: Controller) -> None:
    """Hold the selected unit's gate where it is at the cursor, and offer its slider."""
    (key, _), selection, preview = (
        PROBES[0].edit(controller),
        controller.selection,
        controller.preview,
    )
    if preview and key not in controller.settings.edits:
        gate = selection.signal.removesuffix("_sum")
        reading = preview.recording.reading(gate, controller.cursor, selection.unit)
        controller.edit({key: min(max(round(reading.variant, 2), 0), 1) if reading else 0.5})
    controller.field_wanted.emit(key)


def weighted_gate(layer: Layer, signal: str) -> str | None:
    """The gate whose weights make a signal. Under CIFG, the forget gate's make the input gate."""
    gate = next((g for g in GATES[layer.kind] if signal in (g, sum_of(g))), None)
    return "forget_gate" if gate == "input_gate" and layer.cells[0].cifg else gate


def selected_gate(controller: Controller) -> str | None:
    preview = controller.preview
    return weighted_gate(preview.layer, controller.selection.signal) if preview else None


def edit_weights(controller: Controller) -> None:
    layer = controller.selection.layer
    controller.field_wanted.emit(f"layer{layer}.{selected_gate(controller)}_bias_shift")


def weight_edits(layer: Layer, signal: str) -> str:
    """What was done to the weights that make a signal, as in "bias +2, R × 0.5"."""
    gate = weighted_gate(layer, signal) or ""
    changes = ", ".join(layer.cells[0].edited.get(gate, {}).values())
    is_tied = changes and gate == "forget_gate" and signal.startswith("input_gate")
    return f"forget gate's {changes}" if is_tied else changes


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
    if PROBES[0].obstacle(controller) is None:
        text = f"Force It to a Value in Unit {controller.selection.unit}…"
        menu.addAction(text, lambda: force_to_value(controller))
    if selected_gate(controller):
        menu.addAction("Edit Its Bias and Weights…", lambda: edit_weights(controller))
    if placed(controller):
        menu.addAction("Remove All Probes", lambda: remove_all(controller))
