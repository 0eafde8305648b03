"""The import dialog: a file beside the shape that the model expects, and ways to read it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QPlainTextEdit,
    QSizePolicy,
    QWidget,
)

from gatescope.api.sources import model_for_input
from gatescope.data import ImportOptions, ImportPreview, TypedText, preview
from gatescope.data.layout import Layout, describe
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import quoted
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import Task, TaskQueue
from gatescope_app.dialogs.base import Dialog, FieldForm
from gatescope_app.dialogs.import_fields import OptionFields, PathField, option_label, with_scalers
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import (
    bullets,
    button,
    column,
    label,
    named,
    row,
    scrolling,
    sentence_case,
    set_role,
)
from gatescope_app.widgets.columns import text_columns
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.small_chart import Margins, SmallChart
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP, SPACE

SETTLE_MILLISECONDS = 200


MAX_CURVES = 4
_COLORS = ("output_gate", "forget_gate", "input_gate", "candidate")


class Sparkline(SmallChart):
    def __init__(self) -> None:
        super().__init__("The first sequence, as the model gets it")
        self.hide()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(theme.current().scaled(110))
        self._signal: Array = np.zeros((1, 1))
        self._subject = ""

    def present(self, signal: Array | None, fits: bool) -> None:
        """`signal` is [time, features]."""
        self.setVisible(signal is not None and len(signal) > 1)
        if signal is not None:
            self._signal = signal
            self._subject = "As the model gets it" if fits else "The file's features"
            self.update()

    def margins(self) -> Margins:
        return SPACE, self.look.line + SPACE + GAP, SPACE, SPACE

    def draw_chart(self, painter: QPainter) -> None:
        look, (steps, features) = self.look, self._signal.shape
        chosen = np.linspace(0, features, min(features, MAX_CURVES), endpoint=False).astype(int)
        low, high = float(self._signal.min()), float(self._signal.max())
        caption = (
            f"{self._subject}: {len(chosen)} of {features:,} features over "
            f"{steps:,} steps; values from {number(low, 4)} to {number(high, 4)}"
        )
        whole = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        painter.fillRect(whole, look.colors.surface)
        self.draw_frame(painter, whole)
        look.text(painter, QRectF(SPACE, GAP + 1, self.area.width(), look.line), caption)
        x, y = self.axes_around(np.arange(steps), self._signal[:, chosen], margin=0)
        for feature, name in zip(chosen, _COLORS, strict=False):
            xs, ys = x.at(np.arange(steps)), y.at(self._signal[:, feature])
            self.draw_curve(painter, xs, ys, look.colors.signal_color(name))


class ImportDialog(Dialog):
    """Shows how a file or typed text would be read, and offers to use it while it fits."""

    def __init__(
        self,
        parent: QWidget,
        queue: TaskQueue,
        model: Model,
        given: Path | TypedText,
        options: ImportOptions,
        labels: Path | None,
        inputs: Mapping[str, Path],
        targets: Path | None = None,
        classes: tuple[str, ...] = (),
    ) -> None:
        is_file = isinstance(given, Path)
        title = f"Import {given.name}" if isinstance(given, Path) else "Type the model's input"
        super().__init__(parent, title, verb="Import" if is_file else "Run")
        self.given, self.options, self.labels, self.inputs = given, options, labels, dict(inputs)
        self.targets, self._classes, self._model = targets, classes, model
        beside = given if isinstance(given, Path) else model.path
        folder = beside.parent if beside else None
        self.fields = OptionFields(options, folder, queue)
        self.fields.refused.connect(lambda message: self._judge(message, fits=False))
        self.text = None if isinstance(given, Path) else self._text_box(given.text)
        main = Layout.of(model).port
        self.further: dict[str, PathField] = {}
        for port in model.graph.inputs:
            if port.name in inputs or (port is not main and port.shape and not port.counts_steps):
                name, empty = f"Input {port.name}", f"a file of {describe(port.shape)}"
                self.further[port.name] = PathField(name, inputs.get(port.name), folder, empty)
        for chooser in self.further.values():
            chooser.changed.connect(self.read)
        self.table = Table("The first rows")
        self.table.setShowGrid(True)
        self.table.verticalHeader().show()
        self.table.setSelectionBehavior(Table.SelectionBehavior.SelectColumns)
        self.table.selectionModel().selectionChanged.connect(self._use_selected_columns)
        self._cells: object = None
        self.plot = Sparkline()
        self.verdict = label("Reading…", "muted", wrap=True)
        self.notes = label(role="muted", wrap=True)
        self.notes.setTextFormat(Qt.TextFormat.RichText)
        self.notes.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.notes.setMinimumHeight(2 * self.fontMetrics().height())
        self._drop_labels = button("Leave Out the Labels", self._leave_out_labels)
        self.buttons.insertWidget(0, self._drop_labels)
        self._drop_labels.hide()
        self._arrange()
        self._reading: AsyncValue[tuple[ImportOptions, ImportPreview]] = AsyncValue(
            queue, f"import {id(self)}", debounce=SETTLE_MILLISECONDS
        )
        self._reading.changed.connect(self._show_reading)
        self.fields.changed.connect(lambda: self.read())
        self.finished.connect(self._reading.discard)
        self.read(at_once=True)

    @property
    def classes(self) -> tuple[str, ...]:
        """The model keeps its class names, unless it turns out to be a regression."""
        return () if self.targets or self.options.target_column else self._classes

    def _text_box(self, text: str) -> QPlainTextEdit:
        box = named(QPlainTextEdit(text), "The text")
        box.setPlaceholderText("Each line is a sequence.")
        box.setTabChangesFocus(True)
        box.setFixedHeight(5 * self.fontMetrics().height())
        box.textChanged.connect(self.read)
        return box

    def read(self, *, at_once: bool = False) -> None:
        """Read the file with the fields' options, by default once the typing has paused."""
        self.confirm.setEnabled(False)
        self._reading.clear()
        try:
            self.options = self.fields.value()
        except DataError as error:
            self._judge(str(error), fits=False)
            return
        if self.text is not None:
            self.given = TypedText(self.text.toPlainText())
        self.inputs = {name: path for name, f in self.further.items() if (path := f.value())}
        task = self.labels, self.inputs, self.targets, self.classes
        given, model, plain = self.given, self._model, self.options
        scalers = self.fields.scaler_texts()

        def work(_: Task) -> tuple[ImportOptions, ImportPreview]:
            options = with_scalers(plain, scalers)
            return options, preview(given, model_for_input(model, given, options), options, *task)

        ask = self._reading.run if at_once else self._reading.request
        ask((given, model, plain, scalers, *task), work)

    def _arrange(self) -> None:
        shown = column()
        form = FieldForm(shown)
        self.expected = form.add("The model takes", label(role="strong", wrap=True))
        self.found = label(role="strong", wrap=True)
        if self.text is None:
            form.add("The file holds", self.found)
        else:
            shown.addWidget(self.text)
        for name, chooser in self.further.items():
            form.add(
                f"Input {quoted(name)}", chooser, "A file for this further input of the model."
            )
        for widget in (self.table, self.plot, self.verdict, self.notes):
            shown.addWidget(widget, int(widget is self.table))
        area = scrolling(self.fields)
        area.setFixedWidth(theme.current().scaled(310))
        self.content.addLayout(row(shown, area, spacing=2 * SPACE))
        self.resize(960, 660)

    def _show_reading(self) -> None:
        if self._reading.failure:
            self._judge(self._reading.failure, fits=False)
        elif self._reading.value:
            self.options, result = self._reading.value
            self._show(result)

    def _leave_out_labels(self) -> None:
        self.labels = self.targets = None
        self.read(at_once=True)

    def _show(self, result: ImportPreview) -> None:
        self.expected.setText(result.expected)
        self.found.setText(result.found or "nothing readable")
        self.fields.offer(result)
        self.plot.present(result.signal, fits=result.error is None)
        if (result.columns, result.rows) != self._cells:
            self._cells = result.columns, result.rows
            self._fill_table(result)
        if isinstance(self.given, TypedText) and not self.given.text.strip():
            self._judge("Type a sentence.", fits=False)
            set_role(self.verdict, "muted")
            return
        self._judge(result.error or "It fits.", result.error is None, result.notes)

    def _fill_table(self, result: ImportPreview) -> None:
        modes = Table.SelectionMode
        # Other files show only the columns that are already chosen.
        is_table = "table" in result.groups and result.found != "text"
        self.table.setSelectionMode(modes.ExtendedSelection if is_table else modes.NoSelection)
        self.table.setToolTip("Select columns to use only those as features." if is_table else "")
        self.table.present(text_columns(result.columns, result.rows))

    def _use_selected_columns(self) -> None:
        self.fields.set_columns(sorted({cell.column() for cell in self.table.selectedIndexes()}))

    def _judge(self, message: str, fits: bool, notes: Sequence[str] = ()) -> None:
        is_theirs = message.startswith((f"{self.labels or self.targets}:", "labels are for"))
        self._drop_labels.setText(f"Leave Out the {'Targets' if self.targets else 'Labels'}")
        self._drop_labels.setVisible(not fits and is_theirs and bool(self.labels or self.targets))
        message = _with_field_names(message.removeprefix(f"{self.given}: ").removeprefix("text: "))
        self.verdict.setText(sentence_case(message))
        self.notes.setText(bullets([_with_field_names(note) for note in notes if fits]))
        set_role(self.verdict, "good" if fits else "danger")
        self.confirm.setEnabled(fits)
        self.confirm.setToolTip("" if fits else "Change the options until the data fits.")


def _with_field_names(message: str) -> str:
    """Messages name options as the command line does; here they are fields."""
    known = {option.name for option in fields(ImportOptions)}

    def rename(match: re.Match[str]) -> str:
        name = match[1].replace("-", "_")
        return f"“{option_label(name)}”" if name in known else match[0]

    message = re.sub(r"with --input \S+=FILE", "above", message)
    message = message.replace("--classes", "“Name the Classes”")
    return re.sub(r"--([a-z]+(?:-[a-z]+)*)", rename, message)
