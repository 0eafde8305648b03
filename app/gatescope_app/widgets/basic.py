"""Small widgets in the house style. All of them show users' text as text, never as markup."""

import html
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeGuard, TypeVar

from PySide6.QtCore import QBuffer, QEvent, QSize, Qt
from PySide6.QtGui import QAction, QImage, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLabel,
    QLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from gatescope_app.widgets.theme import SPACE

W = TypeVar("W", bound=QWidget)
#: A line of the data that a widget shows, as `plotted_rows` gives it.
Row = Sequence[Any]

#: The looks that resources/themes/widgets.qss defines.
Role = Literal[
    "",
    "title",
    "heading",
    "prose",
    "strong",
    "muted",
    "caption",
    "error",
    "refusal",
    "good",
    "warning",
    "danger",
    "shipped",
    "what-if",
    "primary",
    "invalid",
    "inline",
    "close",
    "link",
    "section",
    "flat",
    "pills",
    "page",
    "rule",
    "chip",
    "banner",
    "alert",
]
HEALTH_ROLES: dict[str, Role] = {"healthy": "good", "degraded": "warning", "damaged": "danger"}


def set_role(widget: QWidget, role: Role) -> None:
    if (widget.property("role") or "") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def named(widget: W, name: str) -> W:
    """The widget, with the name that a screen reader says."""
    widget.setAccessibleName(name)
    return widget


def tooltip(text: str) -> str:
    """`text` made safe for `setToolTip`, which would otherwise guess at markup."""
    return text and f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>"


def bullets(lines: Sequence[str]) -> str:
    """The markup of a list, for a label that takes rich text."""
    rows = (f"<tr><td>•&nbsp;</td><td>{html.escape(line)}</td></tr>" for line in lines)
    return f"<table cellspacing=1>{''.join(rows)}</table>"


def menu_text(text: str) -> str:
    """`text` made safe for a menu, tab or button, where & marks a key."""
    return text.replace("&", "&&")


def sentence_case(text: str) -> str:
    """Unlike `str.capitalize`, this leaves names as they are."""
    return text[:1].upper() + text[1:]


def keeping_room(widget: W) -> W:
    """The widget, whose neighbours stay put when it hides."""
    policy = widget.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    widget.setSizePolicy(policy)
    return widget


def is_shortcut_offer(event: QEvent) -> TypeGuard[QKeyEvent]:
    """Whether Qt asks if a widget wants a key for itself. Accepting keeps it from the shortcuts."""
    return event.type() == QEvent.Type.ShortcutOverride


def label(
    text: str = "", role: Role = "", *, wrap: bool = False, selectable: bool = False
) -> QLabel:
    result = QLabel(text)
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("role", role)
    result.setWordWrap(wrap)
    if wrap:
        result.setMinimumWidth(1)  # else one long file name widens the whole panel
    if selectable:
        result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return result


def button(text: str, on_click: Callable[[], object], role: Role = "") -> QPushButton:
    """A click leaves the focus where it was, so that Space still plays."""
    result = QPushButton(text)
    result.setProperty("role", role)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    result.setAutoDefault(False)
    result.clicked.connect(lambda: on_click())
    return result


def close_button(name: str, tip: str, close: Callable[[], object]) -> QToolButton:
    result = named(QToolButton(), name)
    result.setProperty("role", "close")
    result.setToolTip(tooltip(tip))
    result.clicked.connect(lambda: close())
    return result


def action_button(text: str, action: QAction, role: Role = "") -> QPushButton:
    """A button that triggers an action, and shares its tooltip and whether it is enabled."""
    result = button(text, action.trigger, role)

    def follow() -> None:
        result.setEnabled(action.isEnabled())
        result.setToolTip(action.toolTip())

    follow()
    action.changed.connect(follow)
    return result


def row(*items: QWidget | QBoxLayout | None, margin: int = 0, spacing: int = SPACE) -> QBoxLayout:
    """Side by side; None is empty space that stretches."""
    return _box(QBoxLayout.Direction.LeftToRight, items, margin, spacing)


def column(
    *items: QWidget | QBoxLayout | None, margin: int = 0, spacing: int = SPACE
) -> QBoxLayout:
    """One above the other; None is empty space that stretches."""
    return _box(QBoxLayout.Direction.TopToBottom, items, margin, spacing)


def _box(
    direction: QBoxLayout.Direction,
    items: tuple[QWidget | QBoxLayout | None, ...],
    margin: int,
    spacing: int,
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(spacing)
    for item in items:
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QWidget):
            box.addWidget(item)
        else:
            box.addLayout(item)
    return box


def framed(layout: QLayout | None = None, role: Role = "") -> QFrame:
    """A widget that holds a layout, on its role's background."""
    frame = QFrame()
    frame.setProperty("role", role)
    if layout is not None:
        frame.setLayout(layout)
    return frame


def scrolling(content: QWidget, name: str = "") -> QScrollArea:
    """Scrolls up and down. Only one with a name takes the focus."""
    area = named(QScrollArea(widgetResizable=True), name)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    if not name:
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    return area


class ProgressBar(QProgressBar):
    def __init__(self, name: str = "Progress") -> None:
        super().__init__(textVisible=False)
        self.setAccessibleName(name)

    def show_share(self, share: float | None) -> None:
        """None is work whose length is not known yet."""
        self.setRange(0, 0 if share is None else 100)
        self.setValue(round(100 * (share or 0)))


class ElidedLabel(QLabel):
    """One line that shortens with an ellipsis, and never makes its parent wider."""

    def __init__(self, text: str = "", role: Role = "") -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.setClipRect(area)  # a new text repaints no more, and an underscore hangs lower
            painter.drawText(area, self.alignment(), text)


def png_bytes(image: QImage) -> bytes:
    """For `write_atomically`. Qt's own saving hides why it failed, and refuses some paths."""
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())
