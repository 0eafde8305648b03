"""The Memory view: how strongly each earlier step moves a unit or a class at the cursor."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from gatescope.gradients.influence import reach_of
from gatescope.util.text import counted, visible
from gatescope_app.controllers.controller import Controller
from gatescope_app.views.memory.following import LIVE, REFERENCE, Gradients
from gatescope_app.views.memory.half_lives import Bars, HalfLifeChart
from gatescope_app.views.memory.lanes import GradientMap, SizeCurves
from gatescope_app.views.memory.source import MemorySource
from gatescope_app.views.memory.text import InfluenceText
from gatescope_app.views.memory.wording import LOG_TIP, SUBJECTS, ZOOM_TIP
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.time_view import TimeView
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, column, row, tooltip
from gatescope_app.widgets.controls import Chooser, Segments, toggle
from gatescope_app.widgets.plot_stack import Lane
from gatescope_app.widgets.theme import GAP, SPACE

_HALF_LIFE = "half-life"
_DIED_AWAY = 1e-6  # of a gradient's peak
_OWN_LANES = ("influence", "by input", "by state", "carried by")


class MemoryView(TimeView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "Memory")
        state = self.state
        self.source = source = MemorySource(state)
        self.subject = Segments("Memory of", SUBJECTS, lambda value: state.set(memory_of=value))
        self.chosen_class = Chooser("Class", lambda value: state.set(memory_class=value))
        self.log = toggle("Log Colours", self._take_scale)
        self.log.setToolTip(tooltip(LOG_TIP))
        self.heading, self.remark = ElidedLabel(role="strong"), ElidedLabel(role="caption")
        self.half_lives = HalfLifeChart()
        self.half_lives.unit_clicked.connect(self._select_state_unit)
        self.half_lives.read_out.connect(controller.show_readout)
        self.text = InfluenceText(source)
        self.text.hide()
        self.footers = self.text, self.half_lives
        self.arrange([self.subject, self.chosen_class, None, self.log], *self.footers)
        self.zoom = toggle("Zoom to Memory", self.zoom_to_memory)
        self.zoom.setCheckable(False)
        self.zoom.setToolTip(tooltip(ZOOM_TIP))
        words = row(column(self.heading, self.remark, spacing=0), self.zoom)
        words.setStretch(0, 1)
        words.setContentsMargins(GAP + 2, 0, SPACE, 0)
        self.box.insertLayout(1, words)
        self.watch(controller.cursor_changed, source.update)
        for value in (source.gradients, source.heads):
            self.watch(value.changed, self.refresh)
        self.watch(source.half_lives.changed, self._show_half_lives)
        for signal in (controller.preview_changed, controller.pins.changed):
            signal.connect(self._let_go_if_unseen)

    def layout_key(self) -> object:
        return self._wanted_lanes()

    def make_lanes(self) -> list[Lane]:
        source, wanted = self.source, self._wanted_lanes()
        makers: dict[str, Callable[[], Lane]] = {
            "input": partial(SignalMap, self.state, "input", weight=0.7),
            "influence": partial(GradientMap, source, "input", 1.0),
            "by input": partial(SizeCurves, source, "input", 1.5),
            "by state": partial(SizeCurves, source, "state", 1.5),
            "carried by": partial(GradientMap, source, "state", 1.0),
        }
        return [make() for name, make in makers.items() if name in wanted]

    def selected_lane(self) -> Lane | None:
        """No lane here is a signal's, so the lane commands take the last curves on show."""
        lanes = self.figure.lanes
        return next((lane for lane in lanes[::-1] if isinstance(lane, SizeCurves)), lanes[0])

    def select_in(self, lane: Lane, unit: int | None) -> None:
        if lane.name == "carried by" and unit is not None:
            self._select_state_unit(unit)

    def zoom_to_memory(self) -> None:
        found = self.source.gradients.value
        runs = found.influences.values() if found else ()
        if spans := [run.steps_above(run.state_size, _DIED_AWAY) for run in runs]:
            start, stop = min(span.start for span in spans), max(span.stop for span in spans)
            margin = max((stop - start) // 20, 1)
            self.controller.set_time_range(start - margin, stop + margin)

    def plotted_rows(self) -> Iterator[Row]:
        """The half-lives follow the lanes' values, as of the whole sequence."""
        steps, (_, *bars) = self.state.preview.recording.steps, self.half_lives.plotted_rows()
        rows = [(_HALF_LIFE, run, 0, steps, unit, 1, value) for run, unit, value in bars]
        return chain(self.figure.plotted_rows(), rows * (not self.half_lives.isHidden()))

    def refresh(self) -> None:
        source = self.source
        source.update()
        super().refresh()
        self._show_controls()
        self.text.setVisible(
            "text" in self._wanted_lanes() and bool(self.state.preview.step_names.tokens)
        )
        found = source.gradients.value
        self.heading.setText(self._heading(found))
        self.setAccessibleDescription(f"Memory: {self.heading.text()}" if found else "")
        self.remark.setText(" ".join(self._remarks(found) if found else source.remarks))
        self.remark.setToolTip(self.remark.text() and tooltip(self.remark.text()))
        self._show_half_lives()

    def _show_half_lives(self) -> None:
        state, looks, signal = self.state, self.source.looks(), self._state_signal()
        looks[REFERENCE] = replace(looks[REFERENCE], color=theme.current().disabled)  # as its curve
        runs = (self.source.half_lives.value or {}).items()
        bars = [Bars(looks[role].name, looks[role].color, steps) for role, steps in runs]
        self.half_lives.present(bars, state.order_of(signal), state.unit_in(signal))
        self.half_lives.setVisible(_HALF_LIFE in self._wanted_lanes())

    def _take_scale(self) -> None:
        self.state.set(memory_scale="log" if self.log.isChecked() else "linear")

    def _show_controls(self) -> None:
        source, options = self.source, self.state.options
        for kind, button in self.subject.buttons.items():
            button.setEnabled(source.obstacle(kind) is None)
            button.setToolTip(tooltip(source.obstacle(kind) or SUBJECTS[kind][1]))
        self.subject.show_value(source.kind)
        self.log.setChecked(options.memory_scale == "log")
        names = self._class_names() if source.kind == "class" else []
        self.chosen_class.setVisible(len(names) > 1)
        choices = {"top": "Top class"} | {str(k): name for k, name in enumerate(names)}
        chosen = options.memory_class if options.memory_class in choices else "top"
        self.chosen_class.show_value(chosen, choices)

    def _class_names(self) -> list[str]:
        count = self.source.head.classes if self.source.head else 0
        data = self.state.preview.experiment.calibrated_on.data  # a drawn input has its classes
        if len(data.classes) == count:
            return [name if name.strip() else visible(name) for name in data.classes]
        word = "class" if data.truth and data.truth.is_classes else "index"
        return [f"{word} {k}" for k in range(count)]

    def _heading(self, found: Gradients | None) -> str:
        if found is None:
            is_running = not self.state.preview.recording.complete
            waiting = "Waiting for the run to finish…" if is_running else "Following the gradient…"
            return self.source.gradients.failure or waiting
        target, layer, names = found.target, self.state.preview.layer, self._class_names()
        what = "the length of the whole output"
        if target.kind == "unit" and target.index is not None:
            is_backward = found.influences[LIVE].stop > target.step + 1
            way = " (backward)" if is_backward and layer.bidirectional else ""
            what = f"the {target.signal} of unit {target.index}{way}"
        elif target.kind == "class" and target.index is not None and target.index < len(names):
            what = (
                f"the score of “{names[target.index]}”" if len(names) > 1 else "the model's score"
            )
        when = "for the whole sequence" if found.ignores_cursor else f"at step {target.step:,}"
        return f"How strongly each step moves {what} {when}"

    def _remarks(self, found: Gradients) -> Iterator[str]:
        """The most pressing first. With none, what a gradient is."""
        source, live, target = self.source, found.influences[LIVE], found.target
        said = list(source.remarks)
        if source.obstacle("unit") and target.kind != "unit":
            same = "the same class" if target.kind == "class" else "their whole output"
            said = [f"Units differ between these runs, so they are compared on {same}."]
            said += [text for text in source.remarks if text != source.obstacle("unit")]
        if len(live.input_size) == 1 < self.controller.steps:
            said.append("No step comes before this one. Click another, or press Home or End.")
        elif not live.input_size.any():
            cut = "clipped" if source.is_float else "clipped, clamped"
            said.append(f"No gradient gets through: this value is {cut}, forced, masked or flat.")
        if live.left_out:
            reach = reach_of(self.state.preview.layer)
            said.append(
                f"Followed for {reach:,} steps; {counted(live.left_out, 'further step')} left out."
            )
        looks = source.looks()
        said += [
            f"{looks[role].name}: {why}" for role, why in found.problems.items() if role in looks
        ]
        head = source.head if target.kind == "class" and not found.ignores_cursor else None
        if head and head.reads != "each" and target.step < self.controller.steps - 1:
            said.append("The score is as if the sequence ended at the cursor.")
        yield from said or ["A gradient is the change in that value for a small change at a step."]

    def _wanted_lanes(self) -> tuple[str, ...]:
        """A lesson's choice, unless that was for another view. Text takes the input's place."""
        lanes, given = (
            self.state.options.lanes,
            "text" if self.state.preview.step_names.tokens else "input",
        )
        return lanes if {*lanes} & {*_OWN_LANES} else (given, *_OWN_LANES, _HALF_LIFE)

    def _state_signal(self) -> str:
        return "cell" if self.state.preview.layer.kind == "lstm" else "output"

    def _select_state_unit(self, unit: int) -> None:
        """The selected signal stays, if it has that unit."""
        signal, selected = self._state_signal(), self.controller.selection.signal
        is_shared = self.state.unit_in(signal) is not None
        self.controller.select(unit=unit, signal=selected if is_shared else signal)

    def _let_go_if_unseen(self) -> None:
        if self.controller.preview is None or not self.isVisible():
            self.source.clear()
