"""The bases of the tabs that show a diagnosis, or a layer's ranges or weights."""

from collections.abc import Callable
from typing import Generic, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QGraphicsOpacityEffect,
    QLayout,
    QMenu,
    QScrollArea,
    QStackedWidget,
    QWidget,
)

from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preview import Preview
from gatescope_app.shell import export
from gatescope_app.shell.view import View
from gatescope_app.views.diagnosis.service import DiagnosisService, Results
from gatescope_app.views.diagnosis.status_line import StatusLine
from gatescope_app.views.signals.demand import Demand
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, label, named, set_role
from gatescope_app.widgets.theme import GAP, SPACE

T = TypeVar("T")

_STALE_OPACITY = 0.45
_BAR_HEIGHT = 26


def mark_stale(widget: QWidget, is_stale: bool) -> None:
    """Fade what no longer matches the settings."""
    if is_stale and widget.graphicsEffect() is None:
        widget.setGraphicsEffect(QGraphicsOpacityEffect(widget, opacity=_STALE_OPACITY))
    elif not is_stale:
        widget.setGraphicsEffect(None)  # type: ignore[arg-type]


class ResultView(View):
    """Shows what workers bring, and offers it for export in its context menu."""

    arrived = Signal()  # a worker has something that the view asked for

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller)
        self.setAccessibleName(name)
        self.watch(self.arrived, self.refresh)
        controller.session_changed.connect(self.forget)

    def forget(self) -> None:
        """Let go of the closed model and its data, even while hidden."""

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.aboutToHide.connect(menu.deleteLater)
        export.fill_menu(menu, self)
        menu.popup(event.globalPos())


class FigureView(ResultView):
    """A bar of controls above a figure, which gives way to a message while it is empty."""

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller, name)
        self.figure = QFrame()
        set_role(self.figure, "page")
        self.message = label(role="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setMargin(6 * SPACE)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.message)
        self.area = named(QScrollArea(widgetResizable=True), name)  # for a very low window
        self.area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.area.setWidget(self.figure)
        self._stack.addWidget(self.area)

    @property
    def preview(self) -> Preview:
        assert self.controller.preview is not None  # the window covers the view until there is one
        return self.controller.preview

    def arrange(self, bar: QBoxLayout, content: QLayout) -> None:
        bar.setContentsMargins(GAP, GAP, SPACE, 0)
        bar.setStretch(0, 1)
        bar.addStrut(theme.current().scaled(_BAR_HEIGHT))
        content.setContentsMargins(SPACE + GAP, GAP, SPACE + GAP, SPACE)
        self.figure.setLayout(content)
        page = QFrame()
        set_role(page, "page")
        box = column(bar, self._stack, spacing=0)
        box.setStretchFactor(self._stack, 1)
        page.setLayout(box)
        self.setLayout(column(page))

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
        self.results: Results | None = None
        self.watch(self.service.changed, self.refresh)

    def present(self, results: Results) -> None:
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


class LayerDemand(Generic[T]):
    """Something measured of the preview's layer.

    After an edit the old value stays for the moment that the new one takes, lest a drag flicker.
    """

    def __init__(self, view: FigureView, name: str) -> None:
        self._view = view
        self._demand: Demand[T] = Demand(view.controller.previews, name, view.arrived.emit)
        self._subject: object = None
        self._value: T | None = None

    @property
    def failure(self) -> str:
        return self._demand.failure

    def forget(self) -> None:
        self._demand.forget()
        self._subject = self._value = None

    def get(self, work: Callable[[Task], T], detail: object = None) -> T | None:
        preview = self._view.preview
        subject = preview.session, preview.layer.index, detail
        value = self._demand.get((subject, preview.settings), work)
        if value is not None or subject != self._subject or self.failure:
            self._subject, self._value = subject, value
        return self._value
