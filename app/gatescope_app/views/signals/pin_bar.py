"""The strip below the views that names the pinned runs, and the commands that pin and unpin."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QToolButton

from gatescope.edits.settings import Settings
from gatescope.util.text import counted
from gatescope_app.models.pin import LETTERS, Pin, model_name
from gatescope_app.models.preview import Preview
from gatescope_app.shell.frame import Shell
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import PIN_TIP
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    close_button,
    column,
    label,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP, SPACE

_UNRELATED = "Each model numbers its own units: the same number is not the same unit."


def install(shell: Shell) -> None:
    controller, pins = shell.controller, shell.controller.pins
    add = partial(shell.add_action, "Run/debug")

    def without_pins() -> str | None:
        return None if len(pins) else "No run is pinned."

    add(
        "Pin This &Run",
        lambda: pins.add(controller.preview),
        "P",
        tip=PIN_TIP,
        obstacle=lambda: shell.without_preview() or pins.obstacle(controller.preview),
        name="Pin Run as A",
    )
    add(
        "Unpin the Last Run",
        lambda: pins.remove([*pins][-1].letter),
        "Shift+P",
        obstacle=without_pins,
        name="Unpin Run A",
    )
    add("Unpin All Runs", pins.clear, obstacle=without_pins)
    shell.stage.box.insertWidget(shell.stage.box.indexOf(shell.stage.pages) + 1, PinBar(shell))


class _RunEntry(QFrame):
    """One run: its letter in its curves' colour, its model, and how it runs."""

    def __init__(self, letter: str) -> None:
        super().__init__()
        self.mark, self.model, self.how = label(letter), ElidedLabel(), ElidedLabel(role="caption")
        self.box = row(self.mark, column(self.model, self.how, spacing=0), spacing=GAP + 2)
        self.box.setStretch(1, 1)
        self.box.setContentsMargins(2, 2, GAP, 2)
        set_role(self, "chip")
        self.setLayout(self.box)

    def present(self, model: str, how: str, tip: str, color: str) -> None:
        self.model.setText(model)
        self.how.setText(how)
        self.setToolTip(tooltip(f"{model}\n{tip}"))
        self.setMaximumWidth(theme.current().scaled(260))
        self.mark.setStyleSheet(
            f"background: {color}; color: {theme.current().surface}; font-weight: 600;"
            "border-radius: 4px; padding: 0 6px"
        )


class PinBar(QFrame):
    """It takes no room while nothing is pinned."""

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.setAccessibleName("Pinned runs")
        self._controller = controller = shell.controller
        self.entries = {letter: _RunEntry(letter) for letter in LETTERS}
        self.live, self.remark = _RunEntry("Live"), label(role="caption", wrap=True)
        self.unpin: dict[str, QToolButton] = {}
        for letter, entry in self.entries.items():
            name, remove = f"Unpin run {letter}", partial(controller.pins.remove, letter)
            self.unpin[letter] = close_button(name, name, remove)
            self.unpin[letter].setFocusPolicy(Qt.FocusPolicy.TabFocus)
            entry.box.addWidget(self.unpin[letter])
        runs = row(self.live, *self.entries.values(), spacing=GAP + 2)
        for index in range(runs.count()):
            runs.setStretch(index, 1)
        runs.addStretch(0)
        layout = column(runs, self.remark, spacing=2)
        layout.setContentsMargins(SPACE, GAP, SPACE, GAP)
        self.setLayout(layout)
        self.hide()
        for signal in (
            controller.pins.changed,
            controller.preview_changed,
            theme.manager().changed,
        ):
            signal.connect(self._present)

    def _present(self) -> None:
        controller, colors = self._controller, theme.current()
        pins, preview = {pin.letter: pin for pin in controller.pins}, controller.preview
        self.setVisible(bool(pins))
        if not pins:
            return
        is_plain = controller.hides_quantization
        words = _described(preview, controller.settings, is_plain)
        self.live.present(model_name(controller.workspace.sources), *words, colors.quantized)
        for letter, entry in self.entries.items():
            entry.setVisible(letter in pins)
            if pin := pins.get(letter):
                words = _described(pin.preview, pin.run.settings, is_plain)
                words = ("not shown", pin.problem) if pin.problem else words
                color = colors.disabled if pin.problem else colors.pin_color(letter)
                entry.present(pin.model_name, *words, color)
        remarks = [remark for pin in pins.values() if (remark := self._remark_on(pin))]
        self.remark.setText(" ".join(dict.fromkeys(remarks)))
        self.remark.setVisible(bool(remarks))

    def _remark_on(self, pin: Pin) -> str:
        drawn = self._controller.workspace.sources.drawn
        if pin.problem or (pin.preview and pin.preview.session.sources.drawn == drawn):
            obstacle = PlotState.of(self._controller).time_obstacle(pin)
            if obstacle and self._controller.preview:
                return obstacle
        return "" if pin.shares_units else _UNRELATED


def _described(preview: Preview | None, settings: Settings, is_plain: bool) -> tuple[str, str]:
    """A line on how a model runs, and a tooltip that says it in full."""
    edits = [f"{name} = {value}" for name, value in settings.edits.items()]
    if preview is None:
        return "running…", "\n".join(edits)
    layer = preview.layer
    parts = [f"{layer.kind.upper()} {layer.units}"] + [layer.precision] * (not is_plain)
    parts += [counted(len(edits), "edit")] * bool(edits)
    return ", ".join(parts), "\n".join(
        [f"{layer.id}: {layer.title}", preview.variant.label, *edits]
    )
