"""The empty frame, to which features add views, docks and actions."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QTabWidget, QToolBar, QToolButton

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.keys import key_sequence
from gatescope_app.shell.mnemonics import assign_mnemonics
from gatescope_app.shell.pages import CentralArea, LazyPage, ViewFactory
from gatescope_app.shell.view import View
from gatescope_app.shell.view_tabs import GROUPS, VIEW_PLACES, ViewTabs
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import tooltip
from gatescope_app.widgets.dock import Dock

#: Each menu's sections, in order. An action's place is "Menu/section".
MENUS = {
    "File": ("open", "data", "save", "export", "quit"),
    "Edit": ("history", "options", "copy"),
    "View": (*GROUPS, "zoom", "plots", "docks", "look"),
    "Run": ("transport", "units", "sequences", "debug", "probes", "work"),
    "Tools": ("analyse", "repair"),
    "Learn": ("lessons", "steps", "making", "present"),
    "Help": ("help", "introduction", "about"),
}
DOCK_WIDTHS = {"left": 252, "right": 290}
#: In a larger window, the right column takes this share of the width.
_RIGHT_SHARE = 0.22

#: Says why an action cannot be used now, or returns None.
Obstacle = Callable[[], str | None]
_Part = TypeVar("_Part", bound=QObject)
Shortcut = str | QKeySequence.StandardKey | Sequence[str]


class Shell(QMainWindow):
    """The window's menus, tabs and docks. A feature fills them in its `install(shell)`."""

    closing = Signal()  # for certain, and before the layout is remembered
    lesson_wanted = Signal(Path)  # a lesson's file has been opened or dropped
    layout_lent = Signal(bool)  # before a lesson or presentation takes the docks over, and after

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.docks: dict[str, Dock] = {}
        #: By the names that lessons know them by, which stay when a command is reworded.
        self.commands: dict[str, QAction] = {}
        #: Asked before closing. One that objects must see to it that the window is closed later.
        self.objections: list[Callable[[], bool]] = []
        self._pages: dict[str, LazyPage] = {}
        self._dock_pages: dict[str, LazyPage] = {}
        self._obstacles: dict[QAction, tuple[Obstacle, str]] = {}
        self._described: dict[QAction, tuple[str, str | None]] = {}
        self._icons: dict[QAction, str] = {}
        self._minor_tools: list[QToolButton] = []
        self._section_ends: dict[str, tuple[QMenu, QAction]] = {}
        self._build_menus()

        self.toolbar = QToolBar("Toolbar", movable=False)
        self.toolbar.setObjectName("toolbar")
        self.toolbar.toggleViewAction().setVisible(False)
        self.addToolBar(self.toolbar)
        self.tabs = ViewTabs()
        self.stage = CentralArea(controller, self.tabs)
        self.setCentralWidget(self.stage)
        self.setDockOptions(QMainWindow.DockOption.AllowTabbedDocks)
        self.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)

        self.tabs.chosen.connect(controller.show_view)
        controller.workspace_changed.connect(self._follow_view)
        controller.workspace_changed.connect(self.update_actions)
        controller.preview_changed.connect(self.update_actions)
        controller.pins.changed.connect(self.update_actions)
        controller.markup_changed.connect(self.update_actions)
        theme.manager().changed.connect(self.draw_icons)

    @property
    def view_names(self) -> tuple[str, ...]:
        return tuple(self._pages)

    def view(self, name: str) -> View:
        """The view of a tab, built now if it has not been shown yet."""
        return self._pages[name].view

    def dock_view(self, name: str) -> View:
        """The same for a dock."""
        return self._dock_pages[name].view

    def part(self, kind: type[_Part]) -> _Part:
        """The window's one object of a class, such as its Document."""
        (found,) = self.findChildren(kind)
        return found

    def add_view(self, name: str, title: str, factory: ViewFactory) -> None:
        """Add a tab. `name` is its key in `VIEW_PLACES`, and what `--view` and workspaces use."""
        self._pages[name] = page = LazyPage(self.controller, factory, title)
        self.tabs.add(name, page)
        place, show = VIEW_PLACES[name], partial(self.controller.show_view, name)
        self.add_action(f"View/{place.group}", title, show, place.shortcut, tip=place.question)
        self._follow_view()

    def add_dock(
        self,
        name: str,
        title: str,
        factory: ViewFactory,
        *,
        side: Literal["left", "right"] = "right",
        behind: str | None = None,
        shown: bool = True,
    ) -> Dock:
        """Add a dock below the others on its side, or as a tab `behind` the dock of that name."""
        dock = self.docks[name] = Dock(self, name, title)
        dock.visibilityChanged.connect(self._fit_dock_titles)
        dock.dockLocationChanged.connect(self._fit_dock_titles)
        page = self._dock_pages[name] = LazyPage(self.controller, factory, title, DOCK_WIDTHS[side])
        dock.setWidget(page)
        dock.visibilityChanged.connect(page.set_in_front)
        areas = Qt.DockWidgetArea
        area = areas.LeftDockWidgetArea if side == "left" else areas.RightDockWidgetArea
        self.addDockWidget(area, dock)
        if behind is not None:
            self.tabifyDockWidget(self.docks[behind], dock)
            self.docks[behind].raise_()
        dock.setVisible(shown)
        toggle = dock.toggleViewAction()
        toggle.setText(f"{title} Panel")
        toggle.setShortcut(f"Alt+{len(self.docks)}" if len(self.docks) < 10 else "")
        self._place("View/docks", toggle)
        return dock

    def add_action(
        self,
        place: str | QMenu,
        text: str,
        run: Callable[[], object],
        shortcut: Shortcut = (),
        *,
        icon: str = "",
        tip: str = "",
        obstacle: Obstacle | None = None,
        checkable: bool = False,
        name: str = "",
    ) -> QAction:
        """Add an action to a section of `MENUS` or to a submenu.

        It is disabled, saying why, while `obstacle` gives a reason; by default, while there is
        no preview. Pass `always` for an action that needs nothing.

        Its `name` in `commands` is by default its text, without "&" and "…". Saved lessons hold
        that name, so an action whose text is changed must be given its old one.
        """
        action = QAction(text, self, checkable=checkable)
        if isinstance(shortcut, QKeySequence.StandardKey):
            action.setShortcuts(shortcut)
        else:
            keys = [shortcut] if isinstance(shortcut, str) else shortcut
            action.setShortcuts([key_sequence(key) for key in keys])
        action.triggered.connect(lambda: run())
        self._obstacles[action] = (obstacle or self.without_preview, tip)
        self._update_action(action)
        self._place(place, action, name)
        if icon:
            self.set_icon(action, icon)
        return action

    def add_tool(self, action: QAction, text: str, icon: str, *, is_minor: bool = False) -> None:
        """Put an action in the toolbar, with a word that a minor one gives up in large type."""
        action.setIconText(text)
        self.set_icon(action, icon)
        self.toolbar.addAction(action)
        if isinstance(tool := self.toolbar.widgetForAction(action), QToolButton):
            tool.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            if is_minor:
                self._minor_tools.append(tool)
            if QMenu.menuInAction(action):
                tool.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)

    def add_menu(self, place: str, text: str) -> QMenu:
        menu = QMenu(text, self, toolTipsVisible=True)
        self._place(place, menu.menuAction())
        return menu

    def set_icon(self, action: QAction, name: str) -> None:
        """Give an action a `theme.icon` that follows the theme."""
        self._icons[action] = name
        action.setIconVisibleInMenu(False)
        if self.isVisible():
            action.setIcon(theme.icon(name))

    def draw_icons(self) -> None:
        size = theme.current().scaled(18)
        self.toolbar.setIconSize(QSize(size, size))
        styles, is_large = Qt.ToolButtonStyle, theme.current().font_scale > 1
        for tool in self._minor_tools:
            tool.setToolButtonStyle(
                styles.ToolButtonIconOnly if is_large else styles.ToolButtonTextBesideIcon
            )
        for action, name in self._icons.items():
            action.setIcon(theme.icon(name))

    def update_actions(self) -> None:
        """Ask every obstacle again. This follows each change of workspace, preview or pin."""
        if not self.controller.is_dragging:
            for action in self._obstacles:
                self._update_action(action)

    def fit_right_column(self) -> None:
        docks = self._right_docks()
        self.resizeDocks(
            docks, [_right_width(self.width())] * len(docks), Qt.Orientation.Horizontal
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The right column follows the window, unless the user has given it another width."""
        super().resizeEvent(event)
        fitted = _right_width(event.oldSize().width())
        middle = self.stage.width() - (self.width() - event.oldSize().width())
        was_squeezed = event.oldSize().isValid() and middle <= self.stage.minimumSizeHint().width()
        if was_squeezed or any(abs(d.width() - fitted) <= theme.SPACE for d in self._right_docks()):
            self.fit_right_column()

    def _right_docks(self) -> list[QDockWidget]:
        right = Qt.DockWidgetArea.RightDockWidgetArea
        docks = self.docks.values()
        return [
            dock for dock in docks if not dock.isHidden() and self.dockWidgetArea(dock) == right
        ]

    def explain_key(self, keys: QKeySequence) -> None:
        """Say why a key did nothing, if it is that of a disabled action."""
        for action, (obstacle, _) in self._obstacles.items():
            if keys in action.shortcuts() and (reason := obstacle()):
                self.stage.banner.tell(f"{_plain(action.text())}: {reason}")

    def without_model(self) -> str | None:
        return None if self.controller.session else "Open a model first."

    def without_preview(self) -> str | None:
        return self.without_model() or (None if self.controller.preview else "Nothing has run.")

    def _update_action(self, action: QAction) -> None:
        obstacle, tip = self._obstacles[action]
        reason = obstacle()
        if self._described.get(action) == (action.text(), reason):
            return
        self._described[action] = action.text(), reason
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        name = _plain(action.text()) + (f" ({keys})" if keys else "")
        action.setEnabled(reason is None)
        action.setToolTip(tooltip("\n".join(filter(None, (name, reason or tip)))))

    def _build_menus(self) -> None:
        for name, sections in MENUS.items():
            menu = self.menuBar().addMenu(f"&{name}")
            menu.setToolTipsVisible(True)
            menu.aboutToShow.connect(partial(assign_mnemonics, menu))
            menu.menuAction().setVisible(False)
            for section in sections:
                self._section_ends[f"{name}/{section}"] = (menu, menu.addSeparator())

    def _place(self, place: str | QMenu, action: QAction, name: str = "") -> None:
        if isinstance(place, QMenu):
            place.addAction(action)
        else:
            menu, end = self._section_ends[place]
            menu.insertAction(end, action)
            menu.menuAction().setVisible(True)
        self.addAction(action)  # so that its shortcut works with the menu bar hidden
        self.commands[name or _plain(action.text())] = action

    def _fit_dock_titles(self) -> None:
        for dock in self.docks.values():
            dock.fit_title()

    def _follow_view(self) -> None:
        self.tabs.show_view(self.controller.workspace.view)


def always() -> None:
    """The obstacle of an action that can always be used."""


def _right_width(window_width: int) -> int:
    return max(DOCK_WIDTHS["right"], round(_RIGHT_SHARE * window_width))


def _plain(text: str) -> str:
    return text.replace("&", "").removesuffix("…")
