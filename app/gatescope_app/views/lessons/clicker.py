"""A presenter's clicker sends Page Down and Page Up. In a lesson they only ever turn its pages."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeySequence, QShortcut

from gatescope_app.shell.frame import Shell
from gatescope_app.widgets.basic import is_shortcut_offer

#: Each key's direction, and the command that has it at other times.
_KEYS = {
    Qt.Key.Key_PageDown: (1, "Next Sequence"),
    Qt.Key.Key_PageUp: (-1, "Previous Sequence"),
}


class Clicker(QObject):
    def __init__(self, shell: Shell, turn: Callable[[int], None]) -> None:
        super().__init__(shell)
        self._shell = shell
        self._usual = {key: shell.commands[name].shortcuts() for key, (_, name) in _KEYS.items()}
        self._shortcuts = {key: QShortcut(shell) for key in _KEYS}
        for key, (by, _) in _KEYS.items():
            self._shortcuts[key].activated.connect(partial(turn, by))

    def set_on(self, is_on: bool) -> None:
        for key, (_, name) in _KEYS.items():
            self._shortcuts[key].setKey(QKeySequence(key) if is_on else QKeySequence())
            kept = [keys for keys in self._usual[key] if not (is_on and keys == QKeySequence(key))]
            self._shell.commands[name].setShortcuts(kept)
        (self._shell.installEventFilter if is_on else self._shell.removeEventFilter)(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keeps the window from leaving these keys to a focused box, slider or table."""
        return is_shortcut_offer(event) and event.key() in _KEYS
