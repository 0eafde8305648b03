"""Shows what the whole model can become, and writes the file that the user picks."""

from dataclasses import asdict, replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from gatescope.api.jobs.quantize import QuantizeResult, size_points, suggested_precision
from gatescope.api.session import Session
from gatescope.errors import GatescopeError
from gatescope.export.quantized.c_array import port_constants
from gatescope.export.quantized.request import QuantizeRequest, SizePoint
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.base import FieldForm, choice_box, switch
from gatescope_app.views.repair.size_plot import SizePlot
from gatescope_app.views.repair.writing_dialog import WritingDialog
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    ProgressBar,
    Role,
    keeping_room,
    label,
    sentence_case,
    set_role,
)
from gatescope_app.widgets.numbers import db_text

_ABOUT = (
    "One integer file of the whole model, with your edits. It is run in the real runtimes first, "
    "and saved only if they agree with Gatescope."
)
_PRECISIONS = {
    "portable": "Portable: 16-bit activations, the same bits everywhere",
    "int8": "int8: the fused LSTM, and 8 bits around it",
}
_FORMS = {False: "A whole sequence", True: "One step, with state ports (microcontrollers)"}
_PORTS = {None: "As the precision", "int16": "int16", "int8": "int8", "float32": "float32"}
_FILES = {".tflite": "TFLite model", ".cc": "C array, with its header"}
_WRITE = "quantize"


class QuantizeDialog(WritingDialog):
    def __init__(self, parent: QWidget, controller: Controller, session: Session) -> None:
        super().__init__(parent, "Quantize the whole model", _ABOUT, session.model)
        self._controller = controller
        self._session = session.with_settings(controller.settings)
        self._points: AsyncValue[tuple[SizePoint, ...]] = AsyncValue(
            controller.jobs, "quantize/sizes"
        )
        self._is_writing = False

        form = FieldForm(self.choices)
        self.precision = form.add("Precision", choice_box(_PRECISIONS))
        self.precision.setCurrentIndex(self.precision.findData(suggested_precision(self._session)))
        self.form = form.add("Each call takes", choice_box(_FORMS))
        form.setRowVisible(self.form, session.state != "carry")
        self.ports = form.add("Ports", choice_box(_PORTS))
        self.suffix = form.add(
            "Write", choice_box({k: f"{text} ({k})" for k, text in _FILES.items()})
        )
        form.add("File", self.destination)
        self.keep_float = form.add("", switch("Leave other operators in float", False))
        form.setRowVisible(self.keep_float, session.model.format == "tflite")
        self.plot, self.status = SizePlot(), label(role="strong", wrap=True)
        self.progress = keeping_room(ProgressBar())
        self.status.setMinimumHeight(2 * self.status.fontMetrics().lineSpacing())
        for widget in (self.plot, self.status, self.progress):
            self.choices.addWidget(widget, int(widget is self.plot))
        self.resize((QSize(680, 620) * theme.current().font_scale).boundedTo(parent.size() * 0.9))

        for choice in (self.precision, self.form, self.ports):
            choice.currentIndexChanged.connect(self._measure)
        self.keep_float.toggled.connect(self._measure)
        for choice in (self.precision, self.suffix):
            choice.currentIndexChanged.connect(self._suggest)
        self.plot.picked.connect(self._describe)
        self._points.changed.connect(self._present)
        self._points.progressed.connect(self._advance)
        self.finished.connect(self._stop)
        controller.session_changed.connect(self.reject)
        self._suggest()
        self._measure()

    @property
    def request(self) -> QuantizeRequest:
        return QuantizeRequest(
            self.precision.currentData(),
            streaming=self.form.currentData(),
            io=self.ports.currentData(),
            keep_float=self.keep_float.isChecked(),
        )

    def write(self, path: Path) -> None:
        session, point = self._session, self.plot.point
        least = point.sqnr_db if point and point is not self.plot.points[0] else None
        request = replace(self.request, min_sqnr=least)
        self._set_writing(True)
        self._say(f"Checking and writing {path.name}…")
        task: Task = self._controller.jobs.submit(
            _WRITE,
            lambda task: session.quantize(path, **asdict(request), progress=task),
            self._finish,
            failed=self._fail,
            progressed=lambda: self.progress.show_share(task.share),
            cancelled=lambda: self._fail(GatescopeError("it was cancelled.")),
            title="Quantizing",
        )

    def _suggest(self) -> None:
        suffix = self.suffix.currentData()
        self.destination.suggest(self.request.precision, suffix, _FILES[suffix])

    def _measure(self) -> None:
        session, request = self._session, self.request

        def work(task: Task) -> tuple[SizePoint, ...]:
            found: tuple[SizePoint, ...] = ()
            for point in size_points(session, request, task):
                task.publish(found := (*found, point))
            return found

        self._points.request(request, work, title="Measuring sizes")
        self.progress.show_share(0)
        self._present()

    def _present(self) -> None:
        self.progress.setVisible(self._points.task is not None or self._is_writing)
        self.plot.present(self._points.value or ())

    def _advance(self) -> None:
        if self._points.task and not self._is_writing:
            self.progress.show_share(self._points.task.share)

    def _describe(self) -> None:
        point, found = self.plot.point, self.plot.points
        self.confirm.setEnabled(point is not None and not self._is_writing)
        self.confirm.setToolTip("" if point else "There is no file to write yet.")
        if self._is_writing:
            return
        if self._points.failure:
            self._say(sentence_case(self._points.failure), "error")
        elif point is None:
            self._say("Cancelled." if self._points.is_cancelled else "Calibrating…")
        else:
            added = ", ".join(each.added for each in found[1 : found.index(point) + 1])
            figures = f"{point.size:,} bytes, {db_text(point.sqnr_db)} on {point.judged_on}"
            figures += f": {point.metric.beside('float')}" if point.metric else ""
            text = f"{figures}. With {added}." if added else f"{figures}. The smallest file."
            doubt = point.metric.doubt if point.metric else ""
            self._say(f"{text} {doubt}".rstrip(), "warning" if doubt else "strong")

    def _set_writing(self, is_writing: bool) -> None:
        self._is_writing = is_writing
        for control in (
            self.precision,
            self.form,
            self.ports,
            self.suffix,
            self.destination,
            self.keep_float,
            self.plot,
        ):
            control.setEnabled(not is_writing)
        self._present()

    def _say(self, text: str, role: Role = "strong") -> None:
        self.status.setText(text)
        set_role(self.status, role)

    def _fail(self, error: GatescopeError) -> None:
        self._set_writing(False)
        self._say(f"Nothing was written: {error}", "error")

    def _finish(self, result: QuantizeResult) -> None:
        self._points.clear()
        report = result.report
        self.report(result, port_constants(result.path.stem, report.inputs, report.outputs))

    def _stop(self) -> None:
        self._points.discard()
        self._controller.jobs.withdraw(_WRITE)
