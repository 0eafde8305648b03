"""Presentation mode: the full screen, large type, and no side panels."""

from PySide6.QtCore import QByteArray, QCoreApplication, QEvent, QObject, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QWidget

from gatescope_app.shell.frame import Shell, always
from gatescope_app.views.lessons.panels import Panels
from gatescope_app.views.settings.panel import ModelPanel
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import action_button, keeping_room, row
from gatescope_app.widgets.theme import GAP, SPACE

#: The type is as large as lets the window hold what one of this size holds at the usual size.
_ROOM = QSize(1024, 576)
_SMALLEST_SCALE = 1.2


class Presentation(QObject):
    """Enters and leaves presentation mode. There is one for each window; `Shell.part` finds it."""

    def __init__(self, shell: Shell, panels: Panels) -> None:
        super().__init__(shell)
        self._shell, self._panels = shell, panels
        self.is_on = False
        self._own_geometry = QByteArray()  # from before the screen was filled
        self._is_menu_native = shell.menuBar().isNativeMenuBar()
        self._toggle = shell.add_action(
            "Learn/present",
            "&Presentation Mode",
            lambda: self.leave() if self.is_on else self._fill_screen(),
            "F11",
            tip="The full screen in large type, for a projector",
            obstacle=always,
            checkable=True,
        )
        leave = shell.add_action(
            "Learn/present",
            "&Leave Presentation",
            self.leave,
            "Esc",
            obstacle=lambda: None if self.is_on else "Presentation mode is off.",
        )
        self.options = _options_strip(shell, panels, leave)
        shell.menuBar().setCornerWidget(self.options)
        self.options.hide()
        shell.closing.connect(self.leave)

    def enter(self, size: QSize) -> None:
        """Fit the type to a window of this size."""
        scale = min(size.width() / _ROOM.width(), size.height() / _ROOM.height())
        self._switch(True, max(scale, _SMALLEST_SCALE))

    def leave(self) -> None:
        if self.is_on:
            self._switch(False, 1.0)
            # The window's least size is still that of the large type, until it is laid out again.
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
            # Restoring a maximized window would keep it full screen too.
            self._shell.setWindowState(self._shell.windowState() & ~Qt.WindowState.WindowFullScreen)
            self._shell.restoreGeometry(self._own_geometry)

    def _fill_screen(self) -> None:
        self._own_geometry = self._shell.saveGeometry()
        self._shell.showFullScreen()  # first, or the large type might widen the ordinary window
        self.enter(self._shell.screen().size())

    def _switch(self, is_on: bool, font_scale: float) -> None:
        self.is_on = is_on
        # The panels are away for as long as the type is large, or they would widen the window.
        if is_on:
            self._panels.set_presenting(True)
        self._shell.menuBar().setNativeMenuBar(self._is_menu_native and not is_on)
        self.options.setVisible(is_on)
        theme.manager().set_font_scale(font_scale)
        if not is_on:
            self._panels.set_presenting(False)
        self._toggle.setChecked(is_on)
        self._shell.update_actions()


def _options_strip(shell: Shell, panels: Panels, leave: QAction) -> QWidget:
    """The four options, for the free end of the menu bar."""
    boxes = [_check_box(action, panels) for action in shell.part(ModelPanel).options]
    layout = row(None, *boxes, action_button("Leave (Esc)", leave, "link"), spacing=2 * SPACE)
    layout.setContentsMargins(0, GAP, SPACE, 0)
    strip = QWidget(shell.menuBar())
    strip.setLayout(layout)
    return strip


def _check_box(action: QAction, panels: Panels) -> QCheckBox:
    box = keeping_room(QCheckBox(action.text()))  # the menu bar lays its corner out only once
    box.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # so that Space still plays after a click
    box.clicked.connect(action.trigger)

    def follow() -> None:
        box.setChecked(action.isChecked())
        box.setHidden(not (action.isEnabled() and panels.wants_options))
        box.setToolTip(action.toolTip())

    action.changed.connect(follow)
    panels.changed.connect(follow)
    return box
