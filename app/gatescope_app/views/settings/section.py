"""A titled part of a panel that folds away."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QSizePolicy, QToolButton, QWidget

from gatescope.edits.fields import Field
from gatescope_app.views.settings.rows import FieldRow, row_for
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, label, named, row, set_role
from gatescope_app.widgets.theme import GAP


class Section(QWidget):
    def __init__(self, title: str, is_open: bool = True) -> None:
        super().__init__()
        self.title = title
        self.header = named(QToolButton(), title)
        self.header.setText(title)
        self.header.setCheckable(True)
        self.header.setChecked(is_open)
        self.header.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.header.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.header.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        set_role(self.header, "section")
        self.body = QWidget()
        self.content = column(spacing=GAP - 1)
        self.content.setContentsMargins(GAP, 0, 0, GAP)
        self.body.setLayout(self.content)
        self.heading = row(self.header, spacing=0)
        self.setLayout(column(self.heading, self.body, spacing=GAP // 2))
        self.body.setVisible(is_open)
        self.header.toggled.connect(self._fold)

    def restyle(self) -> None:
        side = theme.current().scaled(14)
        self.header.setIconSize(QSize(side, side))
        name = "chevron-down" if self.header.isChecked() else "chevron-right"
        self.header.setIcon(theme.icon(name, theme.current().muted))

    def _fold(self, is_open: bool) -> None:
        self.body.setVisible(is_open)
        self.restyle()


class FieldSection(Section):
    """Rows are built when the section is first opened, and again when the fields are others."""

    def __init__(self, title: str, is_open: bool, adopt: Callable[[FieldRow], None]) -> None:
        super().__init__(title, is_open)
        self.rows: dict[str, FieldRow] = {}
        self.fields: Sequence[Field] = ()
        self.hide()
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
            is_option = field.key.group == "options"
            is_switch = is_option and field.key.type is bool
            is_idle = field.disabled and (shared or is_option) and not (field.edited or is_switch)
            line.present(field)
            line.setVisible(not is_idle)

    def _build_rows(self) -> None:
        previous: QWidget = self.header
        for index, field in enumerate(self.fields):
            line = self.rows[field.name] = row_for(field)
            self.content.insertWidget(index, line)
            if field.key.group == "options" and field.key.type is not bool:
                line.setContentsMargins(5 * GAP + 1, 0, 0, 0)  # under the switch it belongs to
            self._adopt(line)
            for control in (line.editor, line.reset):
                self.setTabOrder(previous, control)
                previous = control
