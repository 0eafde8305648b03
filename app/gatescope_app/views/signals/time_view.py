"""The base of the views that plot a recording against time."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QBoxLayout, QMenu, QToolButton, QWidget

from gatescope.recording import Pooled, Recording, Window
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.drag_pace import DragPace
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.workspace import Selection
from gatescope_app.shell import export
from gatescope_app.shell.view import View
from gatescope_app.views.signals import lane_commands, markers, probes
from gatescope_app.views.signals.signal_table import SignalTable, TableFigure
from gatescope_app.views.signals.state import PlotState
from gatescope_app.views.signals.wording import ORDERINGS, main_signals, short_name, unit_name
from gatescope_app.widgets.basic import column, framed, named, row, tooltip
from gatescope_app.widgets.controls import Chooser
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack import Lane, PlotStack, Pointer
from gatescope_app.widgets.theme import GAP, SPACE

#: A pan or zoom must rest this long before a long run is replayed for it.
_REST_MILLISECONDS = 80


class TimeView(View):
    """A row of controls, a plot stack, and the table of the two cursors.

    A subclass names its lanes in `layout_key` and `make_lanes`; they pull their own data.
    """

    has_cursor_table = True

    def __init__(self, controller: Controller, name: str) -> None:
        super().__init__(controller)
        self.setAccessibleName(name)
        self.state = state = PlotState.of(controller)
        self.figure = PlotStack(controller, name.lower())
        self._margins = DragPace(self, controller, self.figure.invalidate)
        self.figure.whole_run = self._whole_run
        self.figure.setAccessibleName(f"{name} plots")
        self.cursor_table = SignalTable("Values at the two cursors")
        self.cursor_table.hide()
        self.cursor_table.signal_clicked.connect(self.select_signal)
        self.ordering = Chooser("Order of the units", lambda value: state.set(ordering=value))
        self.lane_button = self._make_lane_button()
        self._layout_key: object = None
        self._selected_before = Selection()  # the last click
        # Each leaves its result in the recordings, which may later let go of it again.
        self._detail: AsyncValue[None] = AsyncValue(
            controller.previews, f"{name} detail", debounce=_REST_MILLISECONDS, drag_interval=0
        )
        self._cursor_steps: AsyncValue[None] = AsyncValue(
            controller.previews, f"{name} cursors", drag_interval=0, is_brief=True
        )
        for replay in (self._detail, self._cursor_steps):
            replay.arrived.connect(partial(self._show_replayed, replay))
            replay.failed.connect(controller.report)
        self.figure.pulled.connect(self._check_detail)

        self.pointer = pointer = Pointer(self.figure)
        pointer.selected.connect(self._click)
        pointer.click_withdrawn.connect(self._withdraw_click)
        pointer.hinted.connect(controller.show_readout)
        pointer.menu_wanted.connect(self._show_menu)
        pointer.units_zoomed.connect(state.zoom_units)
        pointer.units_panned.connect(state.pan_units)
        for signal in (
            controller.selection_changed,
            controller.unit_order_changed,
            controller.pins.changed,
            controller.examination_changed,
            state.options_changed,
            state.arrived,
        ):
            self.watch(signal, self.refresh)
        self.watch(controller.markup_changed, self.figure.arrange)
        self.watch(controller.markup_changed, self.refresh)
        self.watch(controller.time_range_changed, self.figure.invalidate)
        self.watch(controller.cursor_changed, self._move_cursors)
        controller.preview_changed.connect(self._empty_if_gone)

    def arrange(self, controls: Sequence[QWidget | None], *below: QWidget) -> None:
        """Lay out the view; None in `controls` is the space between left and right."""
        bar = row(*controls, self.ordering, self.lane_button)
        bar.setContentsMargins(GAP + 2, GAP, SPACE, 0)
        self.box: QBoxLayout = column(bar, self.figure, *below, self.cursor_table, spacing=GAP)
        self.box.setStretchFactor(self.figure, 1)
        self.setLayout(column(framed(self.box, "page")))

    def layout_key(self) -> object:
        """Changes whenever `make_lanes` would give other lanes."""
        raise NotImplementedError

    def make_lanes(self) -> list[Lane]:
        raise NotImplementedError

    def recordings(self) -> Sequence[Recording | None]:
        """Those on show, which are replayed when the plots zoom in on a long run."""
        return self.state.preview.recording, *(run.recording for _, run in self.state.pins())

    def signals(self) -> tuple[str, ...]:
        return main_signals(self.state.preview.layer)

    def select_signal(self, signal: str) -> None:
        self.controller.select(signal=signal)

    def toggle_enlarged(self) -> None:
        """Give the selected signal's lane most of the height, or share it out again."""
        if lane := self.figure.enlarged or self.selected_lane():
            self.figure.toggle_enlarged(lane)

    def selected_lane(self) -> Lane | None:
        selected = self.controller.selection.signal
        return next((lane for lane in self.figure.lanes if lane.signal == selected), None)

    def select_in(self, lane: Lane, unit: int | None) -> None:
        if lane.signal is not None:
            chosen = self.controller.selection.unit if unit is None else unit
            self.controller.select(signal=lane.signal, unit=chosen)

    def restyle(self) -> None:
        self.figure.restyle()

    def refresh(self) -> None:
        key = self.layout_key()
        if key != self._layout_key:
            self._layout_key = key
            self.figure.set_lanes(self.make_lanes())
        figure, names = self.figure, self.state.preview.step_names
        figure.name_steps(names.tokens, names.step_seconds)
        shown, known = len(figure.lanes), len(figure.all_lanes)
        self.lane_button.setText("Lanes" if shown == known else f"{shown} of {known}")
        self.ordering.show_value(self.state.options.ordering, ORDERINGS)
        self.figure.invalidate(with_margins=False)
        self._margins.call()
        self._fill_cursor_table()

    def _empty_if_gone(self) -> None:
        if self.controller.preview is None:
            self._layout_key = None
            self.figure.set_lanes([])
            self._detail.clear()
            self._cursor_steps.clear()

    def _move_cursors(self) -> None:
        self.figure.move_cursors()
        self._fill_cursor_table()
        self._load_cursors()

    def _fill_cursor_table(self) -> None:
        controller, recording = self.controller, self.state.preview.recording
        first, second = controller.cursor, controller.second_cursor
        second = second if self.has_cursor_table else None
        self.cursor_table.setVisible(second is not None)
        if second is None:
            return
        signals = [name for name in self.signals() if self.state.unit_in(name) is not None]
        use_reference = self.state.options.showing == "reference"

        def value(signal: str, step: int) -> float | None:
            reading = recording.reading(signal, step, controller.selection.unit)
            if reading is None:
                return None
            return reading.reference if use_reference else reading.variant

        here, there = ([value(signal, step) for signal in signals] for step in (first, second))
        in_time = zip(*((here, there) if first <= second else (there, here)), strict=True)
        changes = [None if a is None or b is None else b - a for a, b in in_time]
        earlier, later = sorted((first, second))
        names = f"cursor: {first:,}", f"second: {second:,}", f"change: {earlier:,} → {later:,}"
        rows = {
            name: [TableFigure("" if v is None else number(v, 4)) for v in values]
            for name, values in zip(names, (here, there, changes), strict=True)
        }
        whose = "reference" if use_reference else self.state.subject_name
        selection = controller.selection
        self.cursor_table.show_rows(
            f"{short_name(whose)}, {unit_name(selection.signal)} {selection.unit}",
            signals,
            rows,
            selection.signal,
        )

    def _check_detail(self) -> None:
        """On a long run, have the visible steps replayed if the plots could show more of them."""
        if not self.figure.lanes:
            return
        self._load_cursors()
        window = self.figure.window_shown
        coarse = [shown for shown in self.recordings() if shown and shown.is_coarse(window)]

        def refine(task: Task) -> None:
            for recording in coarse:
                recording.refine(window, task)

        self._detail.request((coarse, window), refine, start=bool(coarse))

    def _show_replayed(self, replay: AsyncValue[None]) -> None:
        if replay.is_current:
            replay.clear()
        self.state.arrived.emit()

    def _load_cursors(self) -> None:
        """On a long run, have the steps under the cursors replayed, for their exact values."""
        controller = self.controller
        steps = [step for step in (controller.second_cursor, controller.cursor) if step is not None]
        missing = [
            (shown, step)
            for shown in self.recordings()
            for step in steps
            if shown and step < shown.filled and not shown.is_at_hand(step)
        ]

        def load(task: Task) -> None:
            for shown, step in missing:
                shown.load(step)

        if missing:
            self._cursor_steps.request(missing, load, subject=self.state.preview.recording)

    def _whole_run(self, window: Window) -> Pooled:
        selection, overview = self.controller.selection, self.state.preview.recording.overview
        return overview.curve(selection.signal, "subject", window, selection.unit)

    def _make_lane_button(self) -> QToolButton:
        button, menu = named(QToolButton(), "Lanes"), QMenu(self)

        def fill() -> None:
            menu.clear()
            lane_commands.add_switches(menu, self.figure)

        menu.aboutToShow.connect(fill)
        button.setMenu(menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        tip = "Choose the lanes on show. Drag a lane's name to move it, or its edge to resize it."
        button.setToolTip(tooltip(tip))
        return button

    def _click(self, lane: Lane, unit: int | None) -> None:
        self._selected_before = self.controller.selection
        self.select_in(lane, unit)

    def _withdraw_click(self) -> None:
        self.controller.select(signal=self._selected_before.signal, unit=self._selected_before.unit)

    def _show_menu(self, lane: Lane | None, unit: int | None, at: QPoint) -> None:
        step = self.pointer.step_near(at)
        if lane is not None:
            self.select_in(lane, unit)
        menu = QMenu(self)
        menu.aboutToHide.connect(menu.deleteLater)
        probes.fill_menu(menu, self.controller)
        menu.addSeparator()
        markers.fill_menu(menu, self, self.controller, step)
        if self.controller.second_cursor is not None:
            menu.addAction("Remove Second Cursor", lambda: self.controller.set_second_cursor(None))
        menu.addAction("Zoom to Fit", self.state.zoom_to_fit)
        menu.addSeparator()
        if lane is not None:
            lane_commands.add_for_lane(menu, self.figure, lane)
        lane_commands.add_switches(menu.addMenu("Lanes"), self.figure)
        menu.addSeparator()
        export.fill_menu(menu, self)
        menu.popup(at)
