"""The Saturation view: which units reach a limit, when, and in which of the four ways."""

from collections import defaultdict
from collections.abc import Sequence

from gatescope.layers import Saturation
from gatescope.recording import Recording
from gatescope.run.saturation import EVENTS, KIND_NAMES, KINDS
from gatescope.util.text import percent
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.signals.maps import KIND_WORDS, MapSource, SaturationMap
from gatescope_app.views.signals.series import SaturationBars
from gatescope_app.views.signals.signal_table import SignalTable, TableFigure
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.views.signals.wording import SATURATION_FORMS, signal_title
from gatescope_app.widgets import theme
from gatescope_app.widgets.controls import Segments
from gatescope_app.widgets.plot_stack import Lane

_ALL_KINDS = EVENTS | Saturation.FLAT
_FLAGS_NAME = "flags: " + " + ".join(f"{kind.value} {KIND_WORDS[kind]}" for kind in KINDS)
_IDLE_ROW = 1 + len(KIND_WORDS)
_MOST_LISTED = 24


class SaturationView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Saturation")
        state = self.state
        self.form = Segments("Show", SATURATION_FORMS, lambda value: state.set(saturation=value))
        self.table = SignalTable("Share of values saturated")
        self.table.signal_clicked.connect(self.select_signal)
        self.table.figure_clicked.connect(self._visit_idle_unit)
        self._idle: dict[str, list[int]] = {}
        self.arrange([self.form, None], self.table)

    def recordings(self) -> Sequence[Recording | None]:
        return [self.state.preview.recording]

    def layout_key(self) -> object:
        is_map = self.state.options.saturation == "where"
        return self.signals(), is_map or self.controller.selection.signal

    def make_lanes(self) -> list[Lane]:
        """Each signal in the chosen form, and the selected one in the other."""
        state = self.state
        if state.options.saturation == "where":
            maps: list[Lane] = [SaturationMap(state, name, self._source) for name in self.signals()]
            share = SaturationBars(state, "how many", self._selected, _ALL_KINDS, 1.6)
            return [*maps, share]
        where = SaturationMap(state, self.controller.selection.signal, self._source, 1.6)
        where.name = "where"
        return [*map(self._bars, self.signals()), where]

    def refresh(self) -> None:
        super().refresh()
        self.form.show_value(self.state.options.saturation)
        recording, signals, colors = self.state.preview.recording, self.signals(), theme.current()

        def share(signal: str, kind: Saturation) -> TableFigure:
            count = recording.overview.saturated(signal, kind)
            if not count:
                return TableFigure("–", colors.disabled)
            is_harmful = kind & EVENTS and signal in self.controller.harmful_saturation
            text = percent(count / (max(recording.filled, 1) * recording.widths[signal]))
            return TableFigure(text, colors.danger if is_harmful else "")

        rows = {KIND_NAMES[kind]: [share(name, kind) for name in signals] for kind in KIND_WORDS}
        totals = (recording.overview.events(name).values for name in signals)
        rows["of so many values"] = [TableFigure(f"{total:,}", colors.muted) for total in totals]
        by_state: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for idle in recording.idle_units():
            by_state[idle.signal][idle.state].append(idle.unit)
        self._idle = {
            name: sorted({unit for units in by_state[name].values() for unit in units})
            for name in signals
        }
        rows["dead or stuck units"] = [
            TableFigure(str(len(units)), colors.warning, _idle_text(by_state[name]))
            if units
            else TableFigure("–", colors.disabled)
            for name, units in self._idle.items()
        ]
        self.table.show_rows("this sequence", signals, rows, self.controller.selection.signal)

    def _source(self) -> MapSource:
        sides = self.state.subject_name, "reference"
        return MapSource(self.state.preview.recording, "flags", _FLAGS_NAME, sides)

    def _selected(self) -> list[str]:
        return [self.controller.selection.signal]

    def _bars(self, signal: str) -> Lane:
        lane = SaturationBars(self.state, signal_title(signal), lambda: [signal], _ALL_KINDS, 1)
        lane.signal = signal
        return lane

    def _visit_idle_unit(self, signal: str, row: int) -> None:
        """Each click on a count selects the next of its units."""
        if row == _IDLE_ROW and (units := self._idle[signal]):
            later = [unit for unit in units if unit > self.controller.selection.unit]
            self.controller.select(signal=signal, unit=(later or units)[0])


def _idle_text(by_state: dict[str, list[int]]) -> str:
    lines = [
        f"{state.capitalize()}: {', '.join(map(str, units[:_MOST_LISTED]))}"
        + (" and more" if len(units) > _MOST_LISTED else "")
        for state, units in by_state.items()
    ]
    return "\n".join([*lines, "Click to select the next one."]) if lines else ""
