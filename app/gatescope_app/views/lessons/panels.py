"""Lends the window's layout to a lesson or a presentation, and gives it back."""

from collections.abc import Collection

from PySide6.QtCore import QByteArray, QObject, Qt, Signal

from gatescope_app.shell.frame import Shell

#: Of the window's height, for the Cell panel.
_DIAGRAM_SHARE = 0.45


class Panels(QObject):
    """The docks on loan to a lesson or a presentation.

    The two may begin and end in any order. The user's layout returns when both have ended.
    """

    changed = Signal()

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell = shell
        self._of_lesson: Collection[str] | None = None
        self._is_presenting = False
        self._own_layout: QByteArray | None = None

    @property
    def wants_options(self) -> bool:
        """Whether a presentation should offer the four options in place of the Model panel."""
        return self._of_lesson is None or "model" in self._of_lesson

    def set_lesson(self, docks: Collection[str] | None) -> None:
        """The docks that the lesson's step needs, or None when the lesson ends."""
        self._of_lesson = docks
        self._arrange()
        self.changed.emit()

    def set_presenting(self, is_presenting: bool) -> None:
        self._is_presenting = is_presenting
        self._arrange()

    def _arrange(self) -> None:
        # A lesson chooses its views and moves its cursor, so on a projector those bars give way.
        has_bars = self._of_lesson is None or not self._is_presenting
        self._shell.toolbar.setVisible(has_bars)
        self._shell.tabs.bars.setVisible(has_bars)
        if self._of_lesson is None and not self._is_presenting:
            self._give_back()
            return
        if self._own_layout is None:
            self._shell.layout_lent.emit(True)
            self._own_layout = self._shell.saveState()
        wanted = set(self._of_lesson or ()) - ({"model"} if self._is_presenting else set())
        for name, dock in self._shell.docks.items():
            dock.setVisible(name in wanted)
        self.fit_diagram()

    def fit_diagram(self) -> None:
        """A lesson's bar takes its room from the Cell panel, which does not grow back by itself."""
        if "cell" in (self._of_lesson or ()):
            height = round(_DIAGRAM_SHARE * self._shell.height())
            self._shell.resizeDocks([self._shell.docks["cell"]], [height], Qt.Orientation.Vertical)

    def _give_back(self) -> None:
        if self._own_layout is not None:
            self._shell.restoreState(self._own_layout)
            self._own_layout = None
            self._shell.layout_lent.emit(False)
