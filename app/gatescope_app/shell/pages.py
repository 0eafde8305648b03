"""What surrounds the views: messages, and the pages that stand in while there is nothing to see."""

from collections.abc import Callable
from functools import cached_property

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import (
    QFrame,
    QPushButton,
    QStackedLayout,
    QStackedWidget,
    QWidget,
)

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ProgressBar, button, column, label, row, set_role
from gatescope_app.widgets.theme import GAP, SPACE

ViewFactory = Callable[[Controller], View]


class LazyPage(QWidget):
    """Builds a view when it is first shown, and covers it while it has nothing to show."""

    def __init__(
        self, controller: Controller, factory: ViewFactory, title: str, width: int = 0
    ) -> None:
        super().__init__()
        self.setAccessibleName(title)
        self._controller, self._factory, self._width = controller, factory, width
        self._is_in_front = True
        self._cover = label("Nothing has run yet.", "muted", wrap=True)
        self._cover.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._cover)
        self._veil = label(role="strong", wrap=True)
        self._veil.setParent(self)
        self._veil.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._veil.hide()
        controller.shown_layer_changed.connect(self._choose)
        controller.selection_changed.connect(self._draw_veil)

    @cached_property
    def view(self) -> View:
        view = self._factory(self._controller)
        self._stack.addWidget(view)
        return view

    def set_in_front(self, is_in_front: bool) -> None:
        """Qt does not hide a dock behind another tab, so its view is covered to make it rest."""
        self._is_in_front = is_in_front
        self._choose()

    def sizeHint(self) -> QSize:
        hint = super().sizeHint()
        return QSize(theme.current().scaled(self._width) or hint.width(), hint.height())

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._choose()

    def _choose(self) -> None:
        if not self._is_in_front:
            self._stack.setCurrentWidget(self._cover)
        elif self.isVisible():
            is_covered = self.view.needs_preview and self._controller.preview is None
            self._stack.setCurrentWidget(self._cover if is_covered else self.view)
        self._draw_veil()

    def _draw_veil(self) -> None:
        """Dim a view that still shows the layer selected before."""
        controller, shown = self._controller, self._stack.currentWidget()
        preview, is_behind = controller.preview, isinstance(shown, View) and shown.needs_preview
        if not (preview and is_behind and controller.awaits_layer):
            self._veil.hide()
            return
        red, green, blue = bytes.fromhex(theme.current().surface[1:])
        self._veil.setStyleSheet(f"background: rgba({red}, {green}, {blue}, 80%)")
        self._veil.setText(f"Still {preview.layer.id}. Running layer{controller.selection.layer}…")
        self._veil.setGeometry(self.rect())
        self._veil.raise_()
        self._veil.show()


class Banner(QFrame):
    """A message above the views that stays until it is dismissed or another model opens."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()
        self.message = label(wrap=True, selectable=True)
        self.offer = button("", self._accept, "primary")
        self._on_accept: Callable[[], object] = self.hide
        self.setLayout(row(self.message, self.offer, button("Dismiss", self.hide), margin=SPACE))
        self.layout().setStretch(0, 1)  # type: ignore[union-attr]

    def tell(
        self,
        message: str,
        offer: tuple[str, Callable[[], object]] | None = None,
        *,
        is_error: bool = False,
    ) -> None:
        """`offer` is a button's text and what it does."""
        set_role(self, "alert" if is_error else "banner")
        self.message.setText(message)
        self.offer.setVisible(offer is not None)
        if offer is not None:
            self.offer.setText(offer[0])
            self._on_accept = offer[1]
        self.show()

    def _accept(self) -> None:
        self.hide()
        self._on_accept()


class StatePage(QFrame):
    """The empty, loading and failed states."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        set_role(self, "page")
        self._controller = controller
        self.title = label(role="title")
        self.detail = label(role="muted", wrap=True, selectable=True)
        self._bar = ProgressBar()
        self._bar.setFixedWidth(240)
        self._offers: list[tuple[QPushButton, QAction]] = []
        self._buttons = row(None, None)
        for text in (self.title, self.detail):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        parts = (self.title, self.detail, row(None, self._bar, None), self._buttons)
        self.setLayout(column(None, *parts, None, margin=6 * SPACE, spacing=3 * GAP))
        controller.previews.changed.connect(self._update)
        controller.preview_changed.connect(self._update)

    def offer(self, text: str, action: QAction) -> None:
        """Suggest an action, whenever it is enabled and nothing is loading."""
        offered = button(text, action.trigger)
        self._buttons.insertWidget(self._buttons.count() - 1, offered)
        self._offers.append((offered, action))

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._update()

    def _update(self) -> None:
        if not self.isVisible():
            return
        controller, task = self._controller, self._controller.main_task
        if task is not None:
            title, detail = task.title, ", ".join(filter(None, (task.activity, task.time_left)))
            self._bar.show_share(task.share or None)
        elif controller.failure:
            title, detail = "No result with these settings", controller.failure
        else:
            title = "Open a recurrent model"
            detail = (
                "Drop a .tflite, .onnx, Keras or PyTorch file here, with its input if you have it."
            )
        self.title.setText(title)
        self.detail.setText(detail)
        self._bar.setVisible(task is not None)
        for offered, action in self._offers:
            offered.setVisible(task is None and action.isEnabled())


class CentralArea(QWidget):
    """The middle of the window."""

    def __init__(self, controller: Controller, tabs: QWidget) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._controller, self._tabs = controller, tabs
        self.banner, self.state_page = Banner(), StatePage(controller)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.state_page)
        self.pages.addWidget(tabs)
        self.box = column(self.banner, self.pages, spacing=0)
        self.box.setStretchFactor(self.pages, 1)
        self.setLayout(self.box)
        controller.preview_changed.connect(self._choose)
        controller.session_changed.connect(self.banner.hide)
        controller.failed.connect(self._report)

    def _choose(self) -> None:
        self.pages.setCurrentWidget(self._tabs if self._controller.preview else self.state_page)

    def _report(self, message: str) -> None:
        self.banner.tell(message, is_error=True)
