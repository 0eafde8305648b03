"""The strip across the top of the window that holds a lesson's text, or its editor."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QLayout, QWidget

from gatescope_app.shell.frame import Shell
from gatescope_app.widgets.basic import column


class LessonBand(QDockWidget):
    """It lies above the panels too, so that its buttons stay put when a scene shows one."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.setObjectName("lesson")
        self.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        no_title = QWidget()
        no_title.setLayout(column())  # else its height counts as −1
        self.setTitleBarWidget(no_title)
        self.toggleViewAction().setVisible(False)
        self._bars: list[QWidget] = []
        self._box, holder = column(spacing=0), QWidget()
        self._box.setSizeConstraint(QLayout.SizeConstraint.SetMinAndMaxSize)  # as high as its bar
        holder.setLayout(self._box)
        self.setWidget(holder)
        shell.addDockWidget(Qt.DockWidgetArea.TopDockWidgetArea, self)
        self.hide()
        # A restored layout has its own idea of whether this is on show.
        self.visibilityChanged.connect(self._follow_bars, Qt.ConnectionType.QueuedConnection)

    def add(self, bar: QWidget) -> None:
        bar.hide()
        self._bars.append(bar)
        self._box.addWidget(bar)

    def set_shown(self, bar: QWidget, is_shown: bool) -> None:
        bar.setVisible(is_shown)
        self._follow_bars()

    def _follow_bars(self) -> None:
        self.setVisible(not all(bar.isHidden() for bar in self._bars))
