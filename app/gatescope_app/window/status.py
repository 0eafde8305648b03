"""The status bar: what is being shown, how good it is, and what is being worked on."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QLabel,
    QSizePolicy,
    QStatusBar,
    QWidget,
)

from gatescope.run.verdict import Verdict
from gatescope.util.text import counted, percent
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.drag_pace import DragPace
from gatescope_app.controllers.output_scores import OutputScores
from gatescope_app.controllers.tasks import Task
from gatescope_app.widgets.basic import (
    HEALTH_ROLES,
    ElidedLabel,
    ProgressBar,
    Role,
    button,
    framed,
    label,
    row,
    set_role,
    tooltip,
)
from gatescope_app.widgets.numbers import db_text
from gatescope_app.widgets.theme import GAP, SPACE

#: Work that ends sooner is not worth a progress bar.
PATIENCE_MILLISECONDS = 250
_VERDICT_TIP = "Judged by the task's metric, the output's error and every layer's. See Findings."


class Figure(QWidget):
    """One item of the bar, after a dividing line. It hides while it has no text."""

    def __init__(self, name: str, divided: bool = True, shortens: bool = False) -> None:
        super().__init__()
        self.hide()
        self.label: QLabel = ElidedLabel() if shortens else label()
        self.label.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        self.label.setAccessibleName(name)
        rule = framed(role="rule")
        rule.setVisible(divided)
        rule.setFixedSize(1, 3 * GAP)
        self.setLayout(row(rule, self.label))

    def present(self, text: str, tip: str = "", role: Role = "") -> None:
        self.label.setText(text)
        self.setToolTip(tooltip(tip))
        set_role(self.label, role)
        margin = GAP if role in ("shipped", "what-if") else 0
        self.label.setContentsMargins(margin, 0, margin, 0)
        self.setVisible(bool(text))


class StatusBar(QStatusBar):
    def __init__(self, controller: Controller, scores: OutputScores) -> None:
        super().__init__(sizeGripEnabled=False)
        self._controller, self._scores = controller, scores
        self.status, self.generated = Figure("Status", False), Figure("Input", False)
        self.arithmetic = Figure("Arithmetic", False)
        self.sqnr, self.clamped = (
            Figure(name, shortens=True) for name in ("SQNR", "Share saturated")
        )
        self.health = Figure("Verdict")
        self.outputs = Figure("Model output", divided=False, shortens=True)
        self.readout = ElidedLabel(role="muted")
        self.readout.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.readout.setAccessibleName("Value under the pointer")
        self.readout.setContentsMargins(0, 1, 0, 1)
        self.work = WorkIndicator(controller)
        figures = (self.status, self.generated, self.arithmetic, self.health, self.outputs)
        self._of_layer = framed(row(self.sqnr, self.clamped))
        self._of_layer.setMinimumWidth(1)
        layout = row(*figures, self._of_layer, self.readout, self.work)
        layout.setContentsMargins(GAP, 1, SPACE, 2)
        layout.setStretchFactor(self.readout, 1)
        holder = framed(layout)
        holder.setMinimumWidth(1)  # long figures must not widen the window
        self.addPermanentWidget(holder, 1)
        controller.preview_changed.connect(DragPace(self, controller, self._show_preview).call)
        controller.readout_changed.connect(self._read_out)
        scores.changed.connect(DragPace(self, controller, self._show_outputs).call)

    def _read_out(self, text: str) -> None:
        """The layer's figures give way to the value under the pointer, and then the model's."""
        self.readout.setText(text)
        wanted, of_layer = _text_width(self.readout), self._of_layer
        # They are only narrowed, by as much as is needed, so a short readout costs them nothing.
        room = self.readout.width() + of_layer.width()
        of_layer.setMaximumWidth(max(room - wanted, 0) if text else self.maximumWidth())
        room += self.outputs.label.width() * self.outputs.isVisible()
        self.readout.setMinimumWidth(min(wanted, room))

    def _show_preview(self) -> None:
        preview = self._controller.preview
        if preview is None:
            for figure in self.findChildren(Figure):
                figure.present("")
            self._read_out("")
            return
        variant, recording = preview.variant, preview.recording
        if variant.what_if:
            why = "\n".join(("These numbers are not those of the model as it is.", *variant.notes))
            self.status.present(variant.status, why, "what-if")
        else:
            self.status.present(variant.status, "The model exactly as it is, unedited.", "shipped")
        data = preview.session.data
        self.generated.present(data.name if data.generated else "", "Not real data.", "what-if")
        if self._controller.hides_quantization:
            for figure in (self.arithmetic, self.sqnr, self.clamped):
                figure.present("")
            self._show_outputs()
            return
        self.arithmetic.present(variant.resolved[preview.layer.index].arithmetic)
        scope = "on this sequence."
        if not recording.complete:
            scope = f"over the first {recording.filled:,} steps."
        which = "this sequence: " if preview.experiment.sequences > 1 else ""
        if len(variant.layers) > 1:
            which = f"{preview.layer.id}{', ' + which if which else ': '}"
        name, against = "SQNR", "the float reference"
        if preview.reference.what_if:
            name, against = "rounding", "the edited model in float"
        elif preview.reference.program.layers_seen_in:
            name, against = "rounding", "the source's cell on this layer's own input"
        self.sqnr.present(
            f"{which}{name} {db_text(recording.stats().sqnr_db)}"
            + ("" if recording.complete else " so far"),
            f"This layer's output against {against}, {scope}",
        )
        events = recording.events()
        self.clamped.present(
            f"{percent(events.share)} of {events.values:,} saturated",
            f"{events.saturated:,} of the values of this layer's input, gates and states were "
            f"clipped, clamped or wrapped, {scope}",
        )

    def _show_outputs(self) -> None:
        found, failure = self._scores.verdict, self._scores.failure
        session = self._controller.session
        is_plain = self._controller.hides_quantization
        if found is None or session is None or failure or is_plain:
            self.health.present("")
        else:
            self.health.present(found.health, _VERDICT_TIP, HEALTH_ROLES[found.health])
        if failure:
            self.outputs.present("no model output", failure, "danger")
        elif found is None or session is None:
            self.outputs.present("")
        elif is_plain:
            self.outputs.present(*_describe_task(found, session.experiment.sequences))
        else:
            self.outputs.present(*_describe(found, session.experiment.sequences))


class WorkIndicator(QWidget):
    """The progress of the newest job, or else of a slow preview, and a button to cancel it."""

    toggled = Signal()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.hide()
        self._controller = controller
        self.title = ElidedLabel()
        self.title.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.title.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        self._bar = ProgressBar()
        self._bar.setFixedWidth(90)
        self.cancel_button = button("Cancel", self.cancel, "link")
        self.setLayout(row(self.title, self._bar, self.cancel_button))
        # Its coming and going must not change the bar's height, and with that the plots'.
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
        self._patience = controller.scheduler.timer(
            self, PATIENCE_MILLISECONDS, lambda: self._set_shown(True)
        )
        controller.previews.changed.connect(self._update)
        controller.jobs.changed.connect(self._update)

    @property
    def task(self) -> Task | None:
        controller = self._controller
        tasks = [*controller.previews.tasks.values(), *controller.jobs.tasks.values()]
        return next((task for task in reversed(tasks) if task.title), None)

    def cancel(self) -> None:
        if task := self.task:
            self._controller.cancel(task)

    def obstacle(self) -> str | None:
        return "Nothing is running." if self.isHidden() else None

    def _set_shown(self, is_shown: bool) -> None:
        if is_shown == self.isHidden():
            self.setVisible(is_shown)
            self.toggled.emit()

    def _update(self) -> None:
        task = self.task
        if task is None or self._controller.is_dragging:
            self._patience.stop()
            self._set_shown(False)
            return
        if self.isHidden() and not self._patience.isActive():
            self._patience.start()
        self.title.setText(", ".join(filter(None, (task.title, task.time_left))))
        self.title.setFixedWidth(min(_text_width(self.title), 300))
        self.setToolTip(tooltip(task.activity))
        self._bar.show_share(task.share or None)


def _text_width(line: QLabel) -> int:
    """A label's own size hint never falls below the least width that it was last given."""
    return line.fontMetrics().horizontalAdvance(line.text()) + GAP if line.text() else 0


def _describe_task(verdict: Verdict, sequences: int) -> tuple[str, str]:
    """The task's metric alone."""
    if (metric := verdict.total.metric) is None:
        return "", ""
    scored = verdict.sequences
    scope = f"{scored:,} of {sequences:,}" if scored < sequences else f"all {sequences:,}"
    text = metric.beside("was") if verdict.edit else f"{metric.name} {metric.text(metric.value)}"
    return f"{scope}: {text}", f"The whole model, over {counted(scored, 'sequence')}."


def _describe(verdict: Verdict, sequences: int) -> tuple[str, str]:
    """The task's metric leads. Once the model is edited, all is against the unedited model."""
    total, scored = verdict.total, verdict.sequences
    against = "the unedited float model" if verdict.edit else "its float reference"
    scope = f"all {sequences:,}: " if sequences > 1 else ""
    tip = f"The whole model against {against}, over {counted(scored, 'sequence')}."
    if scored < sequences:
        scope = f"{scored:,} of {sequences:,}: "
        tip += "\nThey are evenly spaced."
    parts = [f"model output {db_text(total.sqnr_db)}"]
    if verdict.edit:
        parts[0] += f" (rounding alone: {db_text(verdict.rounding.sqnr_db)})"
    share = total.agreement
    agreement = "" if share is None else f"top-1 agrees {percent(share, tenths=True)}"
    if metric := total.metric:
        other = "was" if verdict.edit else "reference"
        parts.insert(0, metric.beside(other))
        tip += f"\n{metric.mae_beside(other) or agreement.capitalize()}."
    elif agreement:
        parts.append(agreement)
    if verdict.ruined_layers and len(verdict.layers_db) > 1:
        worst = verdict.ruined_layers[0]
        parts.append(f"layer{worst} {db_text(verdict.layers_db[worst])}")
    if verdict.is_out_of_scale:
        parts.insert(0, "input out of scale")
    return scope + ", ".join(parts), tip
