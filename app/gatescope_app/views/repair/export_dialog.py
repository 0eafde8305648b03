"""Asks what to write and where, runs the export, and reports its checks."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QComboBox, QWidget

from gatescope.api.jobs.export import ExportResult
from gatescope.api.session import Session
from gatescope.errors import GatescopeError
from gatescope.export import KINDS, ExportKind, io_changes
from gatescope.export.quantized.c_array import file_constants
from gatescope.export.writing import is_written_whole
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.base import Dialog, FieldForm, switch
from gatescope_app.dialogs.prompts import ask
from gatescope_app.views.repair.writing_dialog import WritingDialog
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Role, label, set_role

_CHANGES, _WRITE = "export/changes", "export"
_VECTORS: tuple[ExportKind, ...] = ("npz", "csv", "header")


class ExportDialog(WritingDialog):
    """Chooses and runs an export. It stays open until then, so that a refusal can be put right."""

    def __init__(self, parent: QWidget, controller: Controller, session: Session) -> None:
        about = "A .tflite file is run in the real runtime first, and written only if it agrees."
        super().__init__(parent, "Export", about, session.model)
        self.setMinimumWidth(theme.current().scaled(560))
        self._controller = controller
        self._session = session.with_settings(controller.settings)
        self._selection = controller.selection
        self._changes: tuple[str, ...] = ()
        form = FieldForm(self.choices)
        self.shown = form.add("Model", label(session.name, wrap=True))
        self.kind = form.add("Write", QComboBox())
        for kind, (suffix, description) in KINDS.items():
            if kind != "model" or is_written_whole(session.experiment, controller.settings):
                self.kind.addItem(f"{description} ({suffix})", kind)
        self.layer = form.add("Layer", QComboBox())
        self.layer.addItems([f"{layer.id}: {layer.title}" for layer in session.model.layers])
        self.layer.setCurrentIndex(self._selection.layer)
        form.add("File", self.destination)
        self.lock = form.add("", switch("Keep the input and output quantization", False))
        self.notice = label(wrap=True, selectable=True)
        self.choices.addWidget(self.notice)
        self.choices.addStretch(1)
        self.kind.currentIndexChanged.connect(self._offer)
        self.layer.currentIndexChanged.connect(self._offer)
        self.lock.toggled.connect(self._offer)
        self.finished.connect(self._stop)
        controller.session_changed.connect(self.reject)
        self._offer()
        experiment, settings = session.experiment, controller.settings
        controller.jobs.submit(
            _CHANGES,
            lambda _: (experiment.variant(settings).label, io_changes(experiment, settings)),
            self._learn,
            failed=self._fail,
        )

    def write(self, path: Path) -> None:
        if path == self._session.model.path:
            detail = "This is the model that is open. Its original cannot be brought back."
            answers = {"Overwrite": lambda: self._start(path, overwrite=True)}
            ask(self, f"Overwrite {path.name}?", detail, answers)
        else:
            self._start(path, overwrite=False)

    @property
    def _is_whole(self) -> bool:
        return bool(self.kind.currentData() == "model")

    def _start(self, path: Path, overwrite: bool) -> None:
        export = partial(
            self._session.export,
            layer=None if self._is_whole else self.layer.currentIndex(),
            sequence=self._selection.sequence,
            lock_io=self.lock.isEnabled() and self.lock.isChecked(),
            overwrite_source=overwrite,
        )

        def work(task: Task) -> tuple[ExportResult, str]:
            result = export(path, progress=task)
            return result, file_constants(path) if path.suffix.lower() == ".tflite" else ""

        self._say(f"Checking and writing {path.name}…", "muted")
        self._controller.jobs.submit(
            _WRITE,
            work,
            lambda done: self.report(*done),
            failed=self._fail,
            title="Exporting",
        )

    def _learn(self, facts: tuple[str, tuple[str, ...]]) -> None:
        arithmetic, self._changes = facts
        self.shown.setText(f"{self._session.name}: {arithmetic}")
        self._offer()

    def _offer(self) -> None:
        changes = self._changes if self._is_whole else ()
        part = "edited" if self._is_whole else f"layer{self.layer.currentIndex()}"
        self.destination.suggest(part, *KINDS[self.kind.currentData()])
        self.layer.setEnabled(not self._is_whole)
        self.layer.setToolTip("The whole model has every layer." if self._is_whole else "")
        self.lock.setEnabled(bool(changes))
        self.lock.setToolTip("" if changes else "This export changes neither.")
        if self.kind.currentData() in _VECTORS:
            self._say(f"The vectors record sequence {self._selection.sequence}.", "muted")
        elif changes and self.lock.isChecked():
            self._say("The file keeps them, even where that leaves out an edit.", "muted")
        elif changes:
            self._say(
                "\n".join(
                    (*changes, "Firmware must use the new values, which follow as constants.")
                ),
                "warning",
            )
        else:
            self._say("", "muted")

    def _fail(self, error: GatescopeError) -> None:
        self._say(f"Nothing was written: {error}", "error")

    def _say(self, text: str, role: Role) -> None:
        self.notice.setText(text)
        set_role(self.notice, role)
        if self.isVisible() and not self.written:
            _fit_height(self)

    def _stop(self) -> None:
        for key in (_CHANGES, _WRITE):
            self._controller.jobs.cancel(key)


def _fit_height(dialog: Dialog) -> None:
    """Qt sizes wrapped text for the narrowest width that it could have, not the one it has."""

    def fit() -> None:
        dialog.resize(dialog.width(), dialog.heightForWidth(dialog.width()))

    QTimer.singleShot(0, dialog, fit)  # once the layout has seen the new text
