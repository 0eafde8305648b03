"""The left-hand dock, and the menu actions that do what its controls do."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from gatescope.edits.keys import keys_of
from gatescope.layers import INTEGER_PRECISIONS, Layer
from gatescope.quantize.recipes import portable_obstacle
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.output_scores import OutputScores
from gatescope_app.shell.frame import DOCK_WIDTHS, Shell
from gatescope_app.shell.view import View
from gatescope_app.views.settings import fields
from gatescope_app.views.settings.layer_list import LayerList
from gatescope_app.views.settings.notes import NotesView
from gatescope_app.views.settings.settings_form import SettingsForm
from gatescope_app.views.settings.sources import SourcesView
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import action_button, column, framed, scrolling
from gatescope_app.widgets.theme import GAP

_OPTION_KEYS = dict(zip(fields.OPTIONS, ("Alt+C", "Alt+P", "Alt+J", "Alt+N"), strict=True))


class ModelPanel(View):
    needs_preview = False

    def __init__(
        self,
        controller: Controller,
        scores: OutputScores,
        menus: dict[str, QMenu],
        calibrate: QAction,
        go_portable: QAction,
        options: list[QAction],
    ) -> None:
        super().__init__(controller)
        self.options = options  # the actions that switch the four options of an LSTM
        self.layers = LayerList(controller)
        self.sources = SourcesView(controller, menus)
        self.form = SettingsForm(controller, scores)
        self.notes = NotesView(controller)
        scales = self.form.sections["signals"]
        scales.heading.addWidget(action_button("Calibrate", calibrate, "link"))
        self.portable_offer = action_button("Simulated: use portable instead", go_portable, "link")
        self.form.sections["arithmetic"].content.addWidget(
            self.portable_offer, alignment=Qt.AlignmentFlag.AlignLeft
        )
        self.portable_offer.setVisible(go_portable.isEnabled())
        go_portable.enabledChanged.connect(self.portable_offer.setVisible)
        area = scrolling(framed(column(self.sources, self.form, None, margin=GAP, spacing=GAP)))
        self.form.wants_visible.connect(area.ensureWidgetVisible)
        layout = column(self.layers, area, self.notes, spacing=0)
        layout.setStretchFactor(area, 1)
        self.setLayout(layout)

    def restyle(self) -> None:
        self.setMinimumWidth(theme.current().scaled(DOCK_WIDTHS["left"]))


def install(shell: Shell, scores: OutputScores, menus: dict[str, QMenu]) -> None:
    options = [_add_option(shell, option) for option in fields.OPTIONS]
    calibrate = _add_calibrate(shell)
    factory = partial(
        ModelPanel,
        scores=scores,
        menus=menus,
        calibrate=calibrate,
        go_portable=_add_go_portable(shell),
        options=options,
    )
    dock = shell.add_dock("model", "Model", factory, side="left")
    panel = shell.dock_view("model")  # built at once, so that features can add to it
    assert isinstance(panel, ModelPanel)
    shell.controller.field_wanted.connect(dock.show)
    shell.controller.field_wanted.connect(panel.form.reveal)


def _selected_layer(controller: Controller) -> Layer | None:
    session = controller.session
    return session.model.layers[controller.selection.layer] if session else None


def _add_option(shell: Shell, option: str) -> QAction:
    controller, key = shell.controller, keys_of("lstm")[option]

    def obstacle() -> str | None:
        layer = _selected_layer(controller)
        return "Only an LSTM has this option." if layer is None or layer.kind != "lstm" else None

    def is_on() -> bool:
        layer = _selected_layer(controller)
        edits = controller.settings.edits_of(layer.id) if layer else {}
        return bool(layer and edits.get(option, fields.has_option(layer, option)))

    def flip() -> None:
        if layer := _selected_layer(controller):
            name = f"{layer.id}.{option}"
            controller.edit(
                {name: fields.without_restatement(layer, controller.settings, name, not is_on())}
            )

    keys = _OPTION_KEYS[option]
    action = shell.add_action(
        "Edit/options", key.label, flip, keys, tip=key.help, obstacle=obstacle, checkable=True
    )
    controller.workspace_changed.connect(lambda: action.setChecked(is_on()))
    return action


def _add_go_portable(shell: Shell) -> QAction:
    controller = shell.controller

    def obstacle() -> str | None:
        if (preview := controller.preview) is None:
            return shell.without_preview()
        if preview.layer.precision != "simulated":
            return "This layer is not simulated."
        lacking = portable_obstacle(preview.layer)
        return f"The portable operators cannot compute {lacking}." if lacking else None

    def go() -> None:
        if layer := _selected_layer(controller):
            settings = controller.settings.edited({f"{layer.id}.precision": None})
            controller.set_settings(replace(settings, precision="portable"), "Precision")

    tip = "Replace the simulation by exact 16-bit arithmetic, which a .tflite file can hold."
    return shell.add_action(
        "Edit/options", "Use Portable Precision", go, tip=tip, obstacle=obstacle
    )


def _add_calibrate(shell: Shell) -> QAction:
    controller = shell.controller

    def obstacle() -> str | None:
        layer, preview, settings = (
            _selected_layer(controller),
            controller.preview,
            controller.settings,
        )
        if layer is None or preview is None:
            return shell.without_preview()
        if preview.layer.precision not in (*INTEGER_PRECISIONS, "simulated"):
            return f"In {preview.layer.precision} there are no ranges. Choose int8 first."
        is_done = settings.edited(fields.calibration_edits(layer, settings)) == settings
        return "The ranges already come from this input." if is_done else None

    def calibrate() -> None:
        if layer := _selected_layer(controller):
            controller.edit(fields.calibration_edits(layer, controller.settings), "Calibration")

    tip = "Set this layer's signal ranges from the input, in place of the file's and your own."
    return shell.add_action(
        "Edit/options", "&Calibrate on the Input", calibrate, "Ctrl+K", tip=tip, obstacle=obstacle
    )
