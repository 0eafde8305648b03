"""Fields of the Model panel beside a lesson's text, where a presentation can reach them too."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtWidgets import QGridLayout

from gatescope.edits.fields import Field
from gatescope.edits.keys import MATRICES
from gatescope.util.text import words
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.view import View
from gatescope_app.views.settings.fields import fields_of
from gatescope_app.views.settings.panel import ModelPanel
from gatescope_app.views.settings.rows import FieldRow, row_for
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column
from gatescope_app.widgets.theme import GAP

WIDTH = 240


def _standing_alone(field: Field) -> Field:
    """In the panel, a section's title says what these numbers are."""
    key = field.key
    if key.group == "bits":
        return replace(field, key=replace(key, label=f"{key.label} bits"))
    if (role := key.name.removesuffix("_factor")) in MATRICES:
        return replace(field, key=replace(key, label=f"{words(role)} ×"))
    return field


class LessonControls(View):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell.controller)
        self._form = shell.part(ModelPanel).form
        self._names: Sequence[str] = ()
        self.rows: dict[str, FieldRow] = {}
        self._grid = QGridLayout()
        self._grid.setSpacing(GAP)
        self.setLayout(column(None))
        self.layout().insertLayout(0, self._grid)  # type: ignore[union-attr]
        self.watch(shell.controller.previews.drag_ended, self.refresh)
        shell.controller.edit_refused.connect(self._revert)

    def present(self, names: Sequence[str]) -> None:
        """Their rows come with the next run."""
        if names != self._names:
            self._names = names
            for row in self.rows.values():
                row.hide()
                row.deleteLater()
            self.rows = {}
        self.setVisible(bool(names))

    def restyle(self) -> None:
        self.setFixedWidth(theme.current().scaled(WIDTH))
        for row in self.rows.values():
            row.restyle()

    def refresh(self) -> None:
        controller, preview = self.controller, self.controller.preview
        if not (preview and (preview.settings == controller.settings or controller.is_dragging)):
            return
        known = {field.name: field for group in fields_of(preview).values() for field in group}
        shown = [_standing_alone(known[name]) for name in self._names if name in known]
        columns = 2 if all(field.key.type is bool for field in shown) else 1
        for field in shown:
            if field.name not in self.rows:
                place = divmod(self._names.index(field.name), columns)
                self._grid.addWidget(self.rows.setdefault(field.name, row_for(field)), *place)
                self._form.adopt(self.rows[field.name])
            self.rows[field.name].present(field)
        for name, row in self.rows.items():
            row.setEnabled(name in known)

    def _revert(self) -> None:
        for row in self.rows.values():
            row.revert()
