"""The files that go with the model."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QMenu,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from gatescope.api.session import Session
from gatescope.data import Dataset
from gatescope.util.text import counted
from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Role,
    action_button,
    column,
    label,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP


class SourceRow(QWidget):
    """A source and a menu of ways to change it, as in "Input  speech.npy".

    The menu's default action, if it has one, stands beside it.
    """

    def __init__(self, name: str, menu: QMenu) -> None:
        super().__init__()
        self.caption, self.value = label(name, "muted"), ElidedLabel()
        self.button = named(QToolButton(), f"Change the {name.lower()}")
        self.button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.button.setMenu(menu)
        inside = row(self.value)
        inside.setContentsMargins(GAP, 0, 4 * GAP, 0)
        self.button.setLayout(inside)
        layout = row(self.caption, self.button, spacing=0)
        if usual := menu.defaultAction():
            link = action_button(usual.iconText(), usual, "link")
            usual.changed.connect(lambda: link.setText(usual.iconText()))
            layout.addWidget(link)
        layout.setContentsMargins(GAP, 0, 0, 0)
        self.setLayout(layout)

    def restyle(self) -> None:
        self.caption.setFixedWidth(theme.current().scaled(66))
        self.button.setFixedHeight(theme.current().scaled(21))

    def present(self, text: str, tip: str = "", role: Role = "") -> None:
        self.value.setText(text)
        set_role(self.value, role)
        self.setToolTip(tooltip(tip or text))
        self.button.setAccessibleDescription(text)


class SourcesView(View):
    follows_drags = False
    needs_preview = False

    def __init__(self, controller: Controller, menus: dict[str, QMenu]) -> None:
        super().__init__(controller)
        self.rows = {name: SourceRow(name.capitalize(), menu) for name, menu in menus.items()}
        self.setLayout(column(*self.rows.values(), spacing=0))
        self.watch(theme.manager().changed, self._show_session)
        self.watch(controller.session_changed, self._show_session)

    def restyle(self) -> None:
        for source in self.rows.values():
            source.restyle()

    def _show_session(self) -> None:
        session = self.controller.session
        for source in self.rows.values():
            source.setVisible(session is not None)
        if session is not None:
            self._show_sources(session)

    def _show_sources(self, session: Session) -> None:
        data, sources, rows = session.experiment.data, session.sources, self.rows
        count = counted(session.experiment.sequences, "sequence")
        tip = "\n".join((str(sources.data or data.name), count, *data.notes))
        rows["input"].present(data.name, tip, "warning" if data.generated else "")
        rows["front end"].setVisible(bool(data.front_end))
        rows["front end"].present(data.front_end_summary, "\n".join(data.front_end_lines()))
        self._show_task(data, sources.labels or sources.targets)
        if sources.reference is None:
            tip = "Errors are measured against the model's own weights, run in float."
            rows["reference"].present("own weights in float", tip, "muted")
        else:
            rows["reference"].present(sources.reference.name, str(sources.reference))
        assumptions = session.model.assumptions
        rows["assumed"].setVisible(bool(assumptions))
        rows["assumed"].present(
            counted(len(assumptions), "answer")
            if len(assumptions) != 1
            else f"{assumptions[0].question}: {assumptions[0].value}",
            "\n".join(f"{item.question}: {item.value}" for item in assumptions),
        )

    def _show_task(self, data: Dataset, path: Path | None) -> None:
        truth, source = data.truth, self.rows["labels"]
        source.caption.setText("Targets" if truth and not truth.is_classes else "Labels")
        if truth:
            name = path.name if path else ", ".join(truth.names) or "from the input"
            each = f"One for each {'step' if truth.each_step else 'sequence'}"
            source.present(
                name, "\n".join(filter(None, (name, each, ", ".join(data.classes[:20]))))
            )
        elif why := [
            note for note in data.notes if note.startswith(("Labels left", "Targets left"))
        ]:
            source.present("left out", why[0], "warning")
        else:
            source.present("none", "Labels give the accuracy, and targets the RMSE.", "muted")
