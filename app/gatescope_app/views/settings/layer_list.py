"""The model's name and its layers, which stay in sight above the settings."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from gatescope.api.session import Session
from gatescope.layers import Layer
from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, column, named, set_role, tooltip
from gatescope_app.widgets.theme import GAP

MAX_VISIBLE_ROWS = 4


class LayerList(View):
    follows_drags = False
    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.name = ElidedLabel(role="strong")
        self.name.setContentsMargins(GAP, 0, 0, 2)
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
        self._items: list[QTreeWidgetItem] = []
        self.setLayout(column(self.name, self.tree, spacing=0))
        self.setContentsMargins(GAP, GAP, GAP, 0)
        self.watch(controller.session_changed, self.restyle)
        for changed in (controller.settings_changed, controller.selection_changed):
            self.watch(changed, self.refresh)

    def restyle(self) -> None:
        """List the layers afresh."""
        session = self.controller.session
        layers = session.model.layers if session else ()
        self.name.setText(_name(session))
        path = (session.model.path or "Seeded, untrained weights") if session else ""
        self.name.setToolTip(tooltip(str(path)))
        with QSignalBlocker(self.tree):
            self.tree.clear()
            self._items = [QTreeWidgetItem(self.tree) for _ in layers]
        for layer, item in zip(layers, self._items, strict=True):
            item.setIcon(0, theme.icon("layers-outline", theme.current().muted))
            item.setToolTip(0, tooltip(_describe(layer)))
            item.setToolTip(
                1, tooltip(f"The precision that it runs in. Its file has {layer.precision}.")
            )
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.refresh()
        rows = min(len(layers), MAX_VISIBLE_ROWS)
        self.tree.setFixedHeight(self.tree.sizeHintForRow(0) * rows + GAP)

    def refresh(self) -> None:
        """Each layer as it runs, once it has."""
        controller, colors = self.controller, theme.current()
        session, preview = controller.session, controller.preview
        layers = preview.variant.layers if preview else session.model.layers if session else ()
        if len(layers) != len(self._items):
            return  # another model's, which are about to be listed
        for layer, item in zip(layers, self._items, strict=True):
            is_edited = bool(controller.settings.edits_of(layer.id))
            item.setText(0, f"{layer.index}  " * (len(layers) > 1) + layer.full_title)
            item.setText(1, f"{layer.precision}, edited" if is_edited else layer.precision)
            item.setForeground(1, QColor(colors.warning if is_edited else colors.muted))
            if layer.index == controller.selection.layer:
                with QSignalBlocker(self.tree):
                    self.tree.setCurrentItem(item)

    def _select(self, item: QTreeWidgetItem | None) -> None:
        if item is not None:
            self.controller.select(layer=self.tree.indexOfTopLevelItem(item))


def _name(session: Session | None) -> str:
    if session is None:
        return "No model is open"
    return session.name if session.model.path else "Built layer"


def _describe(layer: Layer) -> str:
    lines = (f"{layer.id}: {layer.name}", layer.origin.operator, *layer.origin.notes)
    return "\n".join(filter(None, lines))
