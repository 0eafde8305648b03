"""Applies a theme to the application, and follows the system's."""

from functools import cache
from string import Template
from typing import Literal

import msgspec
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from gatescope.util.files import bundled
from gatescope_app.widgets.theme.palette import Theme, ThemeName, read_theme

Mode = ThemeName | Literal["system"]

FONT_PIXELS = 12
_Role = QPalette.ColorRole


class ThemeManager(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.mode: Mode = "system"
        self.theme = read_theme("light")
        self._is_applied = False
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system)

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self._apply(self.theme.font_scale)

    def set_font_scale(self, scale: float) -> None:
        self._apply(scale)

    def _follow_system(self) -> None:
        self._apply(self.theme.font_scale)

    def _apply(self, font_scale: float) -> None:
        is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        name = self.mode if self.mode != "system" else "dark" if is_dark else "light"
        theme = msgspec.structs.replace(read_theme(name), font_scale=font_scale)
        app = QApplication.instance()
        if not isinstance(app, QApplication) or (self._is_applied and theme == self.theme):
            return
        if not self._is_applied:
            app.setStyle("Fusion")
        self.theme, self._is_applied = theme, True
        app.setFont(font())
        app.setPalette(_qt_palette(theme))
        app.setStyleSheet(_style_sheet(theme))
        self.changed.emit()


@cache
def manager() -> ThemeManager:
    return ThemeManager()


def current() -> Theme:
    return manager().theme


def font(size: float = 1.0, *, bold: bool = False, mono: bool = False) -> QFont:
    """The interface's font at `size` times the usual, with digits of equal width."""
    kind = QFontDatabase.SystemFont.FixedFont if mono else QFontDatabase.SystemFont.GeneralFont
    result = QFontDatabase.systemFont(kind)
    if not mono and QFontDatabase.hasFamily("Inter"):
        result.setFamily("Inter")
    result.setPixelSize(current().scaled(FONT_PIXELS * size))
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    result.setFeature(QFont.Tag("tnum"), 1)
    result.setFeature(QFont.Tag("calt"), 0)  # it would turn the x of "int16x8" into a times sign
    return result


def icon(name: str, color: str | None = None) -> QIcon:
    """A Material Design icon, such as "play", in the present theme's colours."""
    import qtawesome  # its fonts take a tenth of a second to load

    theme = current()
    drawn: QIcon = qtawesome.icon(
        f"mdi6.{name}", color=color or theme.text, color_disabled=theme.disabled
    )
    return drawn


def _qt_palette(theme: Theme) -> QPalette:
    palette = QPalette(QColor(theme.raised), QColor(theme.window))
    texts = (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText)
    colors = dict.fromkeys(texts, theme.text) | {
        _Role.Base: theme.surface,
        _Role.AlternateBase: theme.window,
        _Role.ToolTipBase: theme.raised,
        _Role.PlaceholderText: theme.muted,
        _Role.Highlight: theme.accent,
        _Role.HighlightedText: theme.on_accent,
        _Role.Accent: theme.accent,
        _Role.Link: theme.accent,
        _Role.Mid: theme.border,
    }
    for role, color in colors.items():
        palette.setColor(role, QColor(color))
    for role in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(theme.disabled))
    return palette


def _style_sheet(theme: Theme) -> str:
    folder = bundled("resources") / "themes"
    sizes = {"small": 0.92, "prose": 1.15, "large": 1.5, "indicator": 1.1}
    return Template((folder / "widgets.qss").read_text(encoding="utf-8")).substitute(
        msgspec.structs.asdict(theme),
        folder=folder.as_posix(),
        **{name: f"{theme.scaled(FONT_PIXELS * size)}px" for name, size in sizes.items()},
    )
