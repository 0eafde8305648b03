"""The model's layers as a tree, and the files that go with it."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QHeaderView,
    QMenu,
    QSizePolicy,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from gatescope.api.session import Session
from gatescope.data import Dataset
from gatescope.layers import Layer
from gatescope.util.text import counted
from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ElidedLabel,
    Role,
    column,
    label,
    named,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.theme import GAP

MAX_VISIBLE_ROWS = 5


class SourceRow(QWidget):
    """A source and a menu of ways to change it, as in "Input  speech.npy"."""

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
        layout.setContentsMargins(GAP, 0, 0, 0)
        self.setLayout(layout)

    def restyle(self) -> None:
        self.caption.setFixedWidth(theme.current().scaled(62))
        self.button.setFixedHeight(theme.current().scaled(21))

    def present(self, text: str, tip: str = "", role: Role = "") -> None:
        self.value.setText(text)
        set_role(self.value, role)
        self.setToolTip(tooltip(tip or text))
        self.button.setAccessibleDescription(text)


class SourcesView(View):
    needs_preview = False

    def __init__(self, controller: Controller, menus: dict[str, QMenu]) -> None:
        super().__init__(controller)
        self.tree = named(QTreeWidget(columnCount=2), "Layers")
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setItemsExpandable(False)
        self.tree.setIndentation(0)
        self.tree.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tree.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        set_role(self.tree, "flat")
        header = self.tree.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.tree.currentItemChanged.connect(self._select)
        self._items: dict[Layer, QTreeWidgetItem] = {}
        self.rows = {name: SourceRow(name.capitalize(), menu) for name, menu in menus.items()}
        self.setLayout(column(self.tree, *self.rows.values(), spacing=0))
        self.watch(theme.manager().changed, self._show_session)
        self.watch(controller.session_changed, self._show_session)
        self.watch(controller.settings_changed, self._show_layers)
        self.watch(controller.selection_changed, self._show_layers)

    def restyle(self) -> None:
        for source in self.rows.values():
            source.restyle()

    def _show_session(self) -> None:
        session = self.controller.session
        with QSignalBlocker(self.tree):
            self._items.clear()
            self.tree.clear()
            self._fill_tree(session)
        for source in self.rows.values():
            source.setVisible(session is not None)
        if session is not None:
            self._show_sources(session)
            self._show_layers()

    def _fill_tree(self, session: Session | None) -> None:
        root = QTreeWidgetItem(self.tree, [_name(session)])
        root.setFlags(Qt.ItemFlag.ItemIsEnabled)
        root.setFirstColumnSpanned(True)
        layers = session.model.layers if session else ()
        if session is not None:
            root.setFont(0, theme.font(bold=True))
            root.setToolTip(0, tooltip(str(session.model.path or "Seeded, untrained weights")))
        for layer in layers:
            number = f"{layer.index}  " if len(layers) > 1 else ""
            item = self._items[layer] = QTreeWidgetItem(root, [number + layer.title])
            item.setIcon(0, theme.icon("layers-outline", theme.current().muted))
            item.setToolTip(0, tooltip(_describe(layer)))
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        root.setExpanded(True)
        height = self.tree.sizeHintForIndex(self.tree.indexFromItem(root.child(0) or root)).height()
        self.tree.setFixedHeight(height * min(len(layers) + 1, MAX_VISIBLE_ROWS) + GAP)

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
            ", ".join(f"{item.key} = {item.value}" for item in assumptions),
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

    def _show_layers(self) -> None:
        controller, colors = self.controller, theme.current()
        for layer, item in self._items.items():
            is_edited = bool(controller.settings.edits_of(layer.id))
            item.setText(1, f"{layer.precision}, edited" if is_edited else layer.precision)
            item.setForeground(1, QColor(colors.warning if is_edited else colors.muted))
            if layer.index == controller.selection.layer:
                with QSignalBlocker(self.tree):
                    self.tree.setCurrentItem(item)

    def _select(self, item: QTreeWidgetItem | None) -> None:
        if item is not None and (root := item.parent()) is not None:
            self.controller.select(layer=root.indexOfChild(item))
        else:
            self._show_layers()


def _name(session: Session | None) -> str:
    if session is None:
        return "No model is open"
    return session.name if session.model.path else "Built layer"


def _describe(layer: Layer) -> str:
    lines = (f"{layer.id}: {layer.name}", layer.origin.operator, *layer.origin.notes)
    return "\n".join(filter(None, lines))
