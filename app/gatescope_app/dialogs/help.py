"""The Help menu's dialogs."""

from collections.abc import Iterator

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QHeaderView, QMainWindow, QMenu, QTreeWidget, QTreeWidgetItem, QWidget

from gatescope_app.dialogs.base import Dialog
from gatescope_app.dialogs.crash import versions
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import label, named

_MOST_USED = ("&View", "&Run")


class ShortcutsDialog(Dialog):
    """Lists the shortcuts. It reads them from the menus, so it is always complete."""

    def __init__(self, window: QMainWindow) -> None:
        sentence = "Tab moves between controls, and Esc hands the keys back to the plots."
        super().__init__(window, "Keyboard shortcuts", sentence)
        self.tree = named(QTreeWidget(columnCount=2), "Shortcuts")
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        menus = window.menuBar().findChildren(QMenu)
        for menu in sorted(menus, key=lambda menu: menu.title() not in _MOST_USED):
            if actions := list(_with_shortcuts(menu)):
                heading = QTreeWidgetItem(self.tree, [menu.title().replace("&", "")])
                heading.setFont(0, theme.font(bold=True))
                for action in actions:
                    keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
                    QTreeWidgetItem(heading, [action.text().replace("&", ""), keys])
        self.tree.expandAll()
        self.tree.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.content.addWidget(self.tree)
        self.resize(460, 560)


class AboutDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(
            parent, "Gatescope", "An oscilloscope for recurrent neural network layers."
        )
        self.content.addWidget(label(versions(), wrap=True, selectable=True))


def _with_shortcuts(menu: QMenu) -> Iterator[QAction]:
    for action in menu.actions():
        if submenu := QMenu.menuInAction(action):
            yield from _with_shortcuts(submenu)
        elif not action.shortcut().isEmpty():
            yield action
