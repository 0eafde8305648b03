"""Shortcuts that suit the system. None may use Ctrl+Alt, which is AltGr on Windows."""

import sys

from PySide6.QtGui import QKeySequence

#: On macOS, Qt's Ctrl is Command and its Meta is Control. Option with a letter types a character
#: or a dead key, F11 shows the desktop, Command+M minimizes, and Command+F5 starts VoiceOver.
_ON_MACOS = {
    **{f"Alt+{letter}": f"Meta+{letter}" for letter in "CPJN"},
    "Ctrl+M": "Meta+M",
    "F11": "Ctrl+Meta+F",
    "Ctrl+F5": "Meta+R",
}


def key_sequence(keys: str) -> QKeySequence:
    return QKeySequence(_ON_MACOS.get(keys, keys) if sys.platform == "darwin" else keys)
