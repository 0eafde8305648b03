"""What was invented, dropped or assumed to get the numbers on show."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from gatescope_app.controllers.controller import Controller
from gatescope_app.models.preview import Preview
from gatescope_app.shell.view import View
from gatescope_app.widgets.basic import (
    ElidedLabel,
    bullets,
    column,
    framed,
    label,
    scrolling,
    tooltip,
)
from gatescope_app.widgets.controls import Section
from gatescope_app.widgets.theme import GAP

#: The most of the window's height that notes take; the rest of them scrolls.
MAX_SHARE = 0.3


class NotesView(View):
    """The notes on the run. They sit below the form, so that a new one never moves a control."""

    follows_drags = False
    needs_preview = False

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._notes: list[str] | None = None
        self.text = label(role="caption", wrap=True, selectable=True)
        self.text.setTextFormat(Qt.TextFormat.RichText)
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._area = scrolling(self.text, "Notes")
        self._section = Section("Notes", is_open=False)
        self._section.header.setToolTip(tooltip("What was assumed to get the numbers on show."))
        self._section.header.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.gist = ElidedLabel(role="caption")
        self._section.heading.addSpacing(GAP)
        self._section.heading.addWidget(self.gist, 1)
        self._section.header.toggled.connect(self._show_gist)
        self._section.content.addWidget(self._area)
        rule = framed(role="rule")
        rule.setFixedHeight(1)
        self._box = framed(column(rule, column(self._section, margin=GAP), spacing=0))
        self.setLayout(column(self._box))

    def restyle(self) -> None:
        self._section.restyle()
        self._fit()

    def refresh(self) -> None:
        notes = _notes(self.controller.preview)
        if notes == self._notes:
            return  # laying them out again would slow every drag
        self._notes = notes
        self.text.setText(bullets(notes))
        self._section.header.setText(f"Notes · {len(notes)}")
        self._box.setVisible(bool(notes))
        self._show_gist()
        self._fit()

    def _show_gist(self) -> None:
        """While they are folded, the start of the first note, and all of them as its tooltip."""
        notes = [] if self._section.header.isChecked() else self._notes or []
        self.gist.setText("".join(notes[:1]))
        self.gist.setToolTip(tooltip("\n".join(notes)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        needed = self.text.heightForWidth(self.width() - 3 * GAP)
        self._area.setFixedHeight(min(max(needed, 0), round(MAX_SHARE * self.window().height())))


def _notes(preview: Preview | None) -> list[str]:
    if preview is None:
        return []
    index, session = preview.layer.index, preview.session
    notes = (
        *preview.variant.resolved[index].notes,
        *preview.variant.graph_notes,
        *preview.reference.resolved[index].notes,
        *preview.layer.origin.notes,
        *session.model.notes,
        *session.experiment.data.notes,
    )
    return list(dict.fromkeys(notes))
