"""The views' tabs: a tab for each question, and beside them the views that answer it."""

from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from gatescope_app.widgets.basic import column, framed, named, row, set_role, tooltip
from gatescope_app.widgets.theme import GAP, SPACE


class ViewPlace(NamedTuple):
    group: str
    shortcut: str
    question: str  # that the view answers


GROUPS = {
    "Model": "Where in the model is the damage?",
    "Signals": "What does this layer do, step by step?",
    "Quantization": "What do the number formats do to this layer?",
    "Causes": "Why does the output differ, and on which data?",
    "Learning": "What has this layer learned?",
}
#: By each view's name, in the order of the tabs.
VIEW_PLACES = {
    "model": ViewPlace("Model", "Ctrl+M", GROUPS["Model"]),
    "gates": ViewPlace("Signals", "Ctrl+1", "What do all the units do? A map of each signal."),
    "traces": ViewPlace("Signals", "Ctrl+9", "What does this unit do? Its signals as curves."),
    "cell": ViewPlace("Signals", "Ctrl+8", "How is this step computed?"),
    "error": ViewPlace("Quantization", "Ctrl+3", "When does the error arise, and does it grow?"),
    "saturation": ViewPlace("Quantization", "Ctrl+2", "Where do values meet their limits?"),
    "ranges": ViewPlace("Quantization", "Ctrl+4", "Does each signal fit its range?"),
    "weights": ViewPlace("Quantization", "Ctrl+5", "What does rounding do to the weights?"),
    "causes": ViewPlace("Causes", "Ctrl+7", "Which source of error costs most?"),
    "sequences": ViewPlace("Causes", "Ctrl+6", "Which sequences suffer most?"),
    "memory": ViewPlace("Learning", "Ctrl+B", "What does this output remember?"),
    "units": ViewPlace("Learning", "Ctrl+U", "Which unit does what?"),
}


class ViewTabs(QWidget):
    """Shows one page. A group's tab returns to the view that was last seen in it."""

    chosen = Signal(str)  # a view's name, by the user

    def __init__(self) -> None:
        super().__init__()
        self.current = ""
        self._pages: dict[str, QWidget] = {}
        self._last_seen: dict[str, str] = {}
        self._stack = QStackedWidget()
        self.groups, self.members = _bar("Groups of views"), _bar("Views")
        set_role(self.members, "pills")
        self._divider, rule = framed(role="rule"), framed(role="rule")
        self._divider.setFixedSize(1, 2 * SPACE)
        rule.setFixedHeight(1)
        bars = row(self.groups, self._divider, self.members, None, spacing=GAP + 2)
        bars.setAlignment(self.members, Qt.AlignmentFlag.AlignVCenter)
        self.bars = framed(bars)
        self.setLayout(column(self.bars, rule, self._stack, spacing=0))
        self.groups.currentChanged.connect(self._choose_group)
        self.members.currentChanged.connect(lambda k: self.chosen.emit(self.members.tabData(k)))

    @property
    def page(self) -> QWidget:
        return self._pages[self.current]

    def add(self, name: str, page: QWidget) -> None:
        """The page's accessible name is its title."""
        self._pages[name] = page
        self._stack.addWidget(page)
        _fill(self.groups, {g: (g, tip) for g, tip in GROUPS.items() if self._views_of(g)})
        self._show_tabs(self.current or name)

    def show_view(self, name: str) -> None:
        if name in self._pages and name != self.current:
            self._show_tabs(name)

    def last_seen(self, group: str) -> str:
        return self._last_seen.get(group) or self._views_of(group)[0]

    def _views_of(self, group: str) -> list[str]:
        return [n for n, place in VIEW_PLACES.items() if place.group == group and n in self._pages]

    def _show_tabs(self, name: str) -> None:
        group = VIEW_PLACES[name].group
        self.current = self._last_seen[group] = name
        views = self._views_of(group)
        tabs = {n: (self._pages[n].accessibleName(), VIEW_PLACES[n].question) for n in views}
        _fill(self.members, tabs)
        for bar, key in ((self.groups, group), (self.members, name)):
            with QSignalBlocker(bar):
                bar.setCurrentIndex(_keys(bar).index(key))
        for widget in (self._divider, self.members):
            widget.setVisible(len(views) > 1)
        self._stack.setCurrentWidget(self._pages[name])

    def _choose_group(self, index: int) -> None:
        self.chosen.emit(self.last_seen(self.groups.tabData(index)))


def _bar(name: str) -> QTabBar:
    bar = named(QTabBar(), name)
    bar.setExpanding(False)
    return bar


def _keys(bar: QTabBar) -> list[str]:
    return [bar.tabData(index) for index in range(bar.count())]


def _fill(bar: QTabBar, tabs: dict[str, tuple[str, str]]) -> None:
    """`tabs` gives each key's text and tooltip."""
    if _keys(bar) == list(tabs):
        return
    with QSignalBlocker(bar):
        while bar.count():
            bar.removeTab(0)
        for key, (text, tip) in tabs.items():
            index = bar.addTab(text)
            bar.setTabData(index, key)
            bar.setTabToolTip(index, tooltip(tip))
