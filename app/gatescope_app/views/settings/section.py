"""A section of the settings form, with a row for each field."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QWidget

from gatescope.edits.fields import Field
from gatescope_app.views.settings.rows import FieldRow, row_for
from gatescope_app.widgets.basic import label, tooltip
from gatescope_app.widgets.controls import Section

#: In these groups a field waits for a part that the layer lacks, such as a projection.
_HIDDEN_WHILE_IDLE = ("options", "parameters", "signals", "clips", "weights")


class FieldSection(Section):
    """A section of fields. Its rows are built when it is first opened, and for other fields."""

    def __init__(
        self, title: str, is_open: bool, tip: str, adopt: Callable[[FieldRow], None]
    ) -> None:
        super().__init__(title, is_open)
        self.rows: dict[str, FieldRow] = {}
        self.fields: Sequence[Field] = ()
        self.hide()
        self.header.setToolTip(tooltip(tip))
        self._adopt = adopt
        self._reason = label(role="caption", wrap=True)
        self.content.addWidget(self._reason)
        self.header.toggled.connect(self._fill)

    def restyle(self) -> None:
        super().restyle()
        for line in self.rows.values():
            line.restyle()

    def present(self, fields: Sequence[Field]) -> None:
        if [field.name for field in fields] != list(self.rows):
            for line in self.rows.values():
                line.hide()
                line.deleteLater()
            self.rows = {}
        self.fields = fields
        edited = sum(field.edited for field in fields)
        self.header.setText(self.title + (f" · {edited} edited" if edited else ""))
        self.setVisible(bool(fields))
        self._fill()

    def _fill(self) -> None:
        if not self.header.isChecked():
            return
        if not self.rows:
            self._build_rows()
        # Fields that all wait for the same thing give way to one sentence.
        reasons = {field.disabled for field in self.fields}
        shared = reasons.pop() if len(reasons) == 1 else None
        self._reason.setText(shared or "")
        self._reason.setVisible(bool(shared))
        for field in self.fields:
            line = self.rows[field.name]
            is_switch = field.key.group == "options" and field.key.type is bool
            gives_way = shared or field.key.group in _HIDDEN_WHILE_IDLE
            is_idle = field.disabled and gives_way and not (field.edited or is_switch)
            line.present(field)
            line.setVisible(not is_idle)

    def _build_rows(self) -> None:
        previous: QWidget = self.header
        for index, field in enumerate(self.fields):
            line = self.rows[field.name] = row_for(field)
            self.content.insertWidget(index, line)
            self._adopt(line)
            for control in (line.editor, line.reset):
                self.setTabOrder(previous, control)
                previous = control
