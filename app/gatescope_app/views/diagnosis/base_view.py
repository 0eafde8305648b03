"""The bases of the tabs that show a diagnosis, or a layer's ranges or weights."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QGraphicsOpacityEffect,
    QLayout,
    QStackedWidget,
    QWidget,
)

from gatescope.api.jobs.examine import Examination
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview
from gatescope_app.shell import export
from gatescope_app.shell.view import View
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.diagnosis.status_line import StatusLine
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, framed, label, named, scrolling
from gatescope_app.widgets.theme import GAP, SPACE

T = TypeVar("T")

#: Of what no longer matches the settings.
STALE_OPACITY = 0.45
_BAR_HEIGHT = 26


def mark_stale(widget: QWidget, is_stale: bool) -> None:
    """Fade what no longer matches the settings."""
    if is_stale and widget.graphicsEffect() is None:
        widget.setGraphicsEffect(QGraphicsOpacityEffect(widget, opacity=STALE_OPACITY))
    elif not is_stale:
        widget.setGraphicsEffect(None)  # type: ignore[arg-type]


class ResultView(View):
    """A view of what workers bring, which offers it for export in its context menu."""

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller)
        self.setAccessibleName(name)
        controller.session_changed.connect(self.forget)

    def forget(self) -> None:
        """Let go of the closed model and its data, even while hidden."""

    def background(self, name: str, drag_interval: int | None = None) -> AsyncValue[Any]:
        """A result that refreshes the view when it changes, and goes with the model."""
        value: AsyncValue[Any]
        value = AsyncValue(self.controller.previews, name, drag_interval=drag_interval)
        self.watch(value.changed, self.refresh)
        self.controller.session_changed.connect(value.clear)
        return value

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        export.show_menu(self, event)


class FigureView(ResultView):
    """A bar of controls above a figure, which gives way to a message while it is empty."""

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller, name)
        self.figure = framed(role="page")
        self.message = label(role="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setMargin(6 * SPACE)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.message)
        self.area = named(scrolling(self.figure), name)  # for a very low window
        self._stack.addWidget(self.area)

    @property
    def preview(self) -> Preview:
        assert self.controller.preview is not None  # the window covers the view until there is one
        return self.controller.preview

    def of_layer(self, value: AsyncValue[T], work: Callable[[Task], T], part: int = 0) -> T | None:
        """Request something measured of the preview's layer, or of a `part` of it.

        After an edit the old value stands in until the new one comes, lest a drag flicker.
        """
        subject = self.preview.session, self.preview.layer.index, part
        return value.request((subject, self.preview.settings), work, subject=subject)

    def arrange(self, bar: QBoxLayout, content: QLayout) -> None:
        bar.setContentsMargins(GAP, GAP, SPACE, 0)
        bar.setStretch(0, 1)
        bar.addStrut(theme.current().scaled(_BAR_HEIGHT))
        content.setContentsMargins(SPACE + GAP, GAP, SPACE + GAP, SPACE)
        self.figure.setLayout(content)
        box = column(bar, self._stack, spacing=0)
        box.setStretchFactor(self._stack, 1)
        self.setLayout(column(framed(box, "page")))

    def tell(self, message: str) -> None:
        """Show a message in the figure's place, or the figure for none."""
        self.message.setText(message)
        self._stack.setCurrentWidget(self.message if message else self.area)


class DiagnosisView(FigureView):
    """Shows the shared diagnosis, and has it run while it can be seen."""

    of_ranking = False  # it needs only the ranking, which comes first

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller, name)
        self.service, self.status_line = DiagnosisService.of(controller), StatusLine(controller)
        self.results: Examination | None = None
        self.watch(self.service.changed, self.refresh)

    def present(self, results: Examination) -> None:
        """Fill the figure with results that are new."""
        raise NotImplementedError

    def restyle(self) -> None:
        self.results = None

    def forget(self) -> None:
        self.results = None

    def refresh(self) -> None:
        service = self.service
        service.want()
        results = service.ranked if self.of_ranking else service.diagnosed
        is_stale = results is not None and not service.is_current(results)
        is_new, self.results = results is not self.results, results
        self.status_line.present(results, of_ranking=self.of_ranking)
        self.tell("" if results else self._why_empty())
        mark_stale(self.figure, is_stale)
        self.setAccessibleDescription(f"{self.accessibleName()}. {self.status_line.text.text()}")
        if results and is_new:
            self.present(results)

    def showEvent(self, event: QShowEvent) -> None:
        self.service.want(at_once=True)
        super().showEvent(event)

    def _why_empty(self) -> str:
        service = self.service
        if service.failure:
            return f"The diagnosis failed: {service.failure}\nChange the settings, or try again."
        if service.task is None and (service.is_stopped or not service.is_automatic):
            return "Nothing has been diagnosed. Choose Diagnose, above or in the Tools menu."
        return "Running the model on the data. The other views stay usable meanwhile."
