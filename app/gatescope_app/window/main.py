"""The main window: the shell with its own parts, and its life from first paint to closing."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QScrollArea,
    QTabBar,
    QWidget,
)

from gatescope.api.samples import default_sample
from gatescope.errors import WriteError
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.output_scores import OutputScores
from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preferences import Preferences, write_preferences
from gatescope_app.shell.document import Document
from gatescope_app.shell.frame import Shell, always
from gatescope_app.shell.model_watcher import ModelWatcher
from gatescope_app.shell.transport import Transport
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import is_shortcut_offer
from gatescope_app.window import commands
from gatescope_app.window.files import FileCommands
from gatescope_app.window.status import StatusBar

DEFAULT_SIZE = (1440, 860)
_SCREEN_SHARE = 0.9  # on a screen where that is more
#: Room for the title bar and borders, whose true size is unknown until the window shows.
_FRAME_SIZE = (8, 40)
#: None of them may make a Qt object as it loads.
_SLOW_IMPORTS = (
    "gatescope_app.window.features",
    "qtawesome",
    "gatescope_app.views.signals.gates",
)


_Key = Qt.Key
_ACROSS = {_Key.Key_Left, _Key.Key_Right}
_UP_DOWN = {_Key.Key_Up, _Key.Key_Down}
_SCROLLING = _UP_DOWN | {_Key.Key_PageUp, _Key.Key_PageDown, _Key.Key_Home, _Key.Key_End}
_OWN_KEYS: dict[type[QWidget], set[Qt.Key]] = {
    QAbstractButton: {_Key.Key_Space},
    QComboBox: _SCROLLING | {_Key.Key_Space},
    QAbstractItemView: _SCROLLING,
    QScrollArea: _SCROLLING,
    QAbstractSlider: _SCROLLING | _ACROSS,
    QAbstractSpinBox: _SCROLLING,
    QLineEdit: _UP_DOWN,
    QTabBar: _ACROSS,
}


def belongs_to_control(event: QKeyEvent, focused: QWidget | None) -> bool:
    chords = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
    return not event.modifiers() & chords and any(
        isinstance(focused, kind) and event.key() in keys for kind, keys in _OWN_KEYS.items()
    )


class MainWindow(Shell):
    """The whole window. It is cheap to show; call `load_features` once it is painted."""

    painted = Signal()  # once, just after the first paint
    _imported = Signal()

    def __init__(
        self, preferences: Preferences | None = None, scheduler: Scheduler | None = None
    ) -> None:
        """Without `preferences`, nothing is remembered."""
        super().__init__(Controller(scheduler))
        self.controller.setParent(self)
        self._is_remembered = preferences is not None
        self._is_closing = self._is_painted = False
        self.preferences = preferences or Preferences()
        self.document = Document(self)
        self.model_watcher = ModelWatcher(self)
        self.files = FileCommands(self, self.document, self.preferences)
        self.toolbar.addSeparator()
        undo = commands.add_history_actions(self)
        self.toolbar.addSeparator()
        self.transport = Transport(self)
        self.scores = OutputScores(self.controller)
        self.status = StatusBar(self.controller, self.scores)
        self.setStatusBar(self.status)
        self._add_actions(undo)
        self.setAcceptDrops(True)
        if not self.restoreGeometry(self.preferences.geometry):
            room = self.screen().availableSize() - QSize(*_FRAME_SIZE)
            self.resize(room.boundedTo(QSize(*DEFAULT_SIZE).expandedTo(room * _SCREEN_SHARE)))
        self.stage.setFocus()
        self.document.path_changed.connect(self._save_preferences)
        theme.manager().changed.connect(self._save_preferences)

    def load_features(self, then: Callable[[], None]) -> None:
        """Import the features on a worker and install them. `then` is dropped if the user opens
        something meanwhile."""

        def load(task: Task) -> None:
            for name in _SLOW_IMPORTS:
                import_module(name)
            from gatescope_app.views.lessons.library import course

            course()  # the Learn menu lists it
            self._imported.emit()

        self._imported.connect(self.install_features)
        self.controller.before_opening("Starting", load, then)

    def install_features(self) -> None:
        from gatescope_app.window import features

        features.install(self, self.preferences, self.scores, self.files.inputs.menus)
        self.draw_icons()
        self.fit_right_column()
        original = self.saveState()
        self.add_action(
            "View/look",
            "&Reset Layout",
            lambda: self.restoreState(original),
            "Alt+0",
            obstacle=always,
        )
        self.restoreState(self.preferences.layout)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and not self._is_painted:
            self._is_painted = True
            QTimer.singleShot(0, self, self.painted.emit)
        if is_shortcut_offer(event) and belongs_to_control(event, self.focusWidget()):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.stage.setFocus()
        elif event.text().isalpha() and self.controller.preview:
            self.explain_key(QKeySequence(event.keyCombination()))
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        event.acceptProposedAction()
        self.files.open_paths([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._is_closing and any(objects() for objects in self.objections):
            event.ignore()
            return
        if self.document.is_modified and not self._is_closing:
            event.ignore()
            self.document.after_asking(self.close_without_asking)
            return
        self.closing.emit()
        self.transport.pause()
        self.controller.previews.close()
        self.controller.jobs.close()
        if self._is_remembered and (last := self.document.keep_last_work()):
            self.preferences.last_work = str(last.absolute())
        self.document.close()
        self.preferences.geometry = bytes(self.saveGeometry().data())
        self.preferences.layout = bytes(self.saveState().data())
        self._save_preferences()

    def offer_earlier_work(self, with_last: bool) -> None:
        """Edits that a crash left behind and, if the user named nothing to open, the last work."""
        if with_last and self.preferences.last_work:
            self.document.offer_last_work(Path(self.preferences.last_work))
        self.document.offer_recovery()

    def close_without_asking(self) -> None:
        self._is_closing = True
        self.close()

    def _add_actions(self, undo: QAction) -> None:
        controller = self.controller
        commands.add_theme_menu(self)
        commands.add_help_actions(self)
        work = self.status.work
        again = self.add_action(
            "Run/work", "&Run Again", controller.run, "F5", obstacle=self.without_model
        )
        self.add_action(
            "Run/work", "&Cancel the Work", work.cancel, "Ctrl+.", obstacle=work.obstacle
        )
        work.toggled.connect(self.update_actions)
        offer = self.stage.state_page.offer
        offer("Undo", undo)
        offer("Run Again", again)
        offer("Open a Model…", self.files.open_action)
        offer("Try a Sample", self.files.sample_actions[default_sample().key])

    def _save_preferences(self) -> None:
        """A folder that cannot be written costs only the memory of this run, so work goes on."""
        if self._is_remembered:
            self.preferences.theme = theme.manager().mode
            try:
                write_preferences(self.preferences)
            except WriteError as error:
                self._is_remembered = False
                print(f"gatescope: settings will not be remembered: {error}", file=sys.stderr)
                self.stage.banner.tell(f"Settings will not be remembered. {error}")
