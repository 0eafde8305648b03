"""What the three comparisons share: a job, its report, and the jump to a difference."""

from typing import Any

from PySide6.QtCore import QTimer

from gatescope.comparison import Comparison, Divergence, wording
from gatescope.edits.settings import Settings
from gatescope.util.progress import Progress
from gatescope_app.controllers.tasks import Task
from gatescope_app.dialogs.base import Dialog
from gatescope_app.models.preview import Preview
from gatescope_app.shell.frame import Shell
from gatescope_app.views.compare.report import Report
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ProgressBar, Role, button, column

_JOB = "compare"


class ComparisonDialog(Dialog):
    """The frame of a comparison, which runs as a job.

    A subclass puts its fields in `choices`, and calls `compare` whenever they change.
    """

    def __init__(self, shell: Shell, preview: Preview, title: str, about: str) -> None:
        super().__init__(shell, title, about)
        self.shell, self.controller = shell, shell.controller
        self.session, self.settings = preview.session, preview.settings
        self.choices, self.report = column(), Report()
        self._bar = ProgressBar()
        self.content.addLayout(self.choices)
        self.content.addWidget(self._bar)
        self.content.addWidget(self.report, 1)
        self.reveal = button("Show Difference", self._reveal)
        self.buttons.addWidget(self.reveal)
        scaled = theme.current().scaled
        self.resize(min(scaled(780), shell.width()), scaled(380))
        self.report.signals.opened.connect(self._reveal)
        self.finished.connect(self._stop)
        self.controller.session_changed.connect(self.reject)

    def compare(self, settings: Settings, **how: Any) -> None:
        """Start a comparison under these settings, with the arguments of `Session.compare`."""
        session = self.session

        def work(progress: Progress) -> Comparison:
            return session.with_settings(settings).compare(progress=progress, **how).comparison

        self.report.say("Comparing…", "muted")
        self._bar.show_share(0)
        task: Task = self.controller.jobs.submit(
            _JOB,
            work,
            self.present,
            failed=lambda error: self._end_with(str(error), "error"),
            progressed=lambda: self._bar.show_share(task.share),
            cancelled=lambda: self._end_with("The comparison was cancelled.", "muted"),
            title=self.windowTitle(),
        )
        self._set_working(True)

    def show_place(self, comparison: Comparison, at: Divergence) -> None:
        """Move the views there. A model's output is seen best at the last layer."""
        if at.layer is None:
            last = len(self.session.model.layers) - 1
            self.controller.select(layer=last, sequence=at.sequence, signal="output", step=at.step)
        else:
            self.controller.select(
                layer=at.layer,
                sequence=at.sequence,
                row=at.row,
                signal=at.stage,
                unit=at.unit,
                step=at.step,
            )
        self.controller.show_view("gates")
        self.shell.stage.banner.tell(summary(comparison, at))

    def present(self, comparison: Comparison) -> None:
        self.report.present(comparison)
        self._set_working(False)
        QTimer.singleShot(0, self, self._grow)  # once the layout has seen the new text

    def _grow(self) -> None:
        """To show all of the report, as far as the window's height allows."""
        missing = max(self.report.wanted_height - self.report.height(), 0)
        around = self.shell.geometry()
        height = max(min(self.height() + missing, around.height() * 9 // 10), self.height())
        top = min(self.geometry().top(), around.center().y() - height // 2)
        self.setGeometry(self.geometry().left(), top, self.width(), height)

    def _end_with(self, text: str, role: Role) -> None:
        self.report.say(text, role)
        self._set_working(False)

    def _set_working(self, is_working: bool) -> None:
        self._bar.setVisible(is_working)
        self.confirm.setText("Cancel" if is_working else "Close")
        has_place = self.report.chosen is not None
        self.reveal.setEnabled(has_place)
        self.reveal.setDefault(has_place)
        self.confirm.setDefault(not (has_place or is_working))
        tip = "Go to the first difference, or to that of the selected signal."
        self.reveal.setToolTip(tip if has_place else "No difference has been found.")

    def _reveal(self) -> None:
        if (comparison := self.report.comparison) and (at := self.report.chosen):
            self.accept()
            self.show_place(comparison, at)

    def _stop(self) -> None:
        self.controller.jobs.withdraw(_JOB)


def summary(comparison: Comparison, at: Divergence) -> str:
    return f"At {wording.place(at)}: {wording.both_values(comparison, at)}"
