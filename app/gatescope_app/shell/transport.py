"""Moving through steps, units and sequences: the Run menu and its part of the toolbar."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, QSignalBlocker, Qt
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QSizePolicy, QSlider, QSpinBox, QWidget

from gatescope_app.controllers.drag_pace import DragPace
from gatescope_app.shell.frame import Shell, Shortcut, always
from gatescope_app.widgets.basic import label, named, row, tooltip
from gatescope_app.widgets.theme import GAP, SPACE

T = TypeVar("T")

FRAME_MILLISECONDS = 33
#: At normal speed the cursor crosses the visible range in this time, but is never slower.
CROSSING_SECONDS, SLOWEST_STEPS_PER_SECOND = 10.0, 5.0
SPEEDS = {"Quarter Speed": 0.25, "Half Speed": 0.5, "Normal Speed": 1.0, "Double Speed": 2.0}
STRIDE = 10
_MEANINGS = {
    "Step": "The time step at the cursor.",
    "Unit": "The selected unit of this layer.",
    "Row": "This layer runs several times over for one sequence, say once for each frequency band.",
    "Sequence": "The example from the input that is on show.",
}


class Picker(QWidget):
    """A labelled index with its highest value, as in "Step 57 / 199"."""

    def __init__(self, name: str, pick: Callable[[int], None]) -> None:
        super().__init__()
        self._meaning = _MEANINGS[name]
        self.box = named(QSpinBox(), name)
        self.box.setKeyboardTracking(False)
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.box.lineEdit().setAcceptDrops(False)  # files go to the window
        self.box.valueChanged.connect(pick)
        caption = label(name, "muted")
        caption.setBuddy(self.box)
        layout = row(caption, self.box, spacing=GAP + 2)
        layout.setContentsMargins(SPACE, 0, GAP, 0)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def present(self, index: int, count: int) -> None:
        last = max(count - 1, 0)
        with QSignalBlocker(self.box):
            if self.box.maximum() != last:
                self.box.setMaximum(last)
                self.box.setSuffix(f" / {last}")
            if self.box.value() != index:
                self.box.setValue(index)
        self.setEnabled(count > 1)
        reason = "There is only one." if count else "Nothing has run."
        self.setToolTip(tooltip(f"{self._meaning}\n{'Counted from 0.' if count > 1 else reason}"))


class Transport(QObject):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._shell, self._controller = shell, shell.controller
        self._speed, self._due_steps, self._ticked = 1.0, 0.0, 0.0
        self._timer = shell.controller.scheduler.timer(
            self, FRAME_MILLISECONDS, self._tick, repeats=True
        )
        self._play = self._add_step_actions()
        self._add_speed_menu()
        self._add_selection_actions()
        self._add_pickers()
        controller = self._controller
        controller.cursor_changed.connect(self._show_cursor)
        controller.selection_changed.connect(self._show_selection)
        controller.preview_changed.connect(DragPace(self, controller, self._show_selection).call)
        controller.session_changed.connect(self.pause)
        self._show_selection()

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    @property
    def rate(self) -> float:
        """Of play, in steps a second."""
        start, stop = self._controller.time_range
        return max((stop - start) / CROSSING_SECONDS, SLOWEST_STEPS_PER_SECOND) * self._speed

    def play(self) -> None:
        if self._controller.cursor >= self._controller.steps - 1:
            self._controller.set_cursor(0)
        self._due_steps, self._ticked = 0.0, self._controller.scheduler.now()
        self._timer.start()
        self._show_playing()

    def pause(self) -> None:
        self._timer.stop()
        self._show_playing()

    def _add_step_actions(self) -> QAction:
        def add(text: str, run: Callable[[], None], key: str, icon: str = "") -> QAction:
            action = self._shell.add_action("Run/transport", text, run, key, icon=icon)
            if icon:
                self._shell.toolbar.addAction(action)
            return action

        add("&First Step", lambda: self._step(-self._controller.steps), "Home", "page-first")
        add("Pre&vious Step", lambda: self._step(-1), "Left", "chevron-left")
        play = add("&Play", self._toggle, "Space", "play")
        add("&Next Step", lambda: self._step(1), "Right", "chevron-right")
        add("&Last Step", lambda: self._step(self._controller.steps), "End", "page-last")
        add(f"Back {STRIDE} Steps", lambda: self._step(-STRIDE), "Shift+Left")
        add(f"Forward {STRIDE} Steps", lambda: self._step(STRIDE), "Shift+Right")
        return play

    def _add_speed_menu(self) -> None:
        menu, group = self._shell.add_menu("Run/transport", "Spee&d"), QActionGroup(self)

        def add(number: int, text: str) -> None:
            def choose() -> None:
                self._speed = SPEEDS[text]

            action = self._shell.add_action(
                menu, text, choose, str(number), obstacle=always, checkable=True
            )
            group.addAction(action).setChecked(SPEEDS[text] == self._speed)

        for number, text in enumerate(SPEEDS, 1):
            add(number, text)

    def _add_selection_actions(self) -> None:
        shell = self._shell
        menu = shell.add_menu("Run/units", "&Select")
        moves: dict[str, tuple[Callable[[int], None], Shortcut, Shortcut]] = {
            "Unit": (self._move_unit, "Up", "Down"),
            "Signal": (self._move_signal, "Shift+Up", "Shift+Down"),
            # The second keys are for lessons, which take the first.
            "Sequence": (
                partial(self._move, "sequence"),
                ("PgUp", "Shift+PgUp"),
                ("PgDown", "Shift+PgDown"),
            ),
            "Layer": (partial(self._move, "layer"), "Ctrl+Up", "Ctrl+Down"),
        }
        for name, (move, back, forth) in moves.items():
            for word, by, keys in (("Previous", -1, back), ("Next", 1, forth)):
                run = partial(move, by)
                shell.add_action(menu, f"{word} {name}", run, keys, obstacle=shell.without_model)
            menu.addSeparator()

    def _add_pickers(self) -> None:
        controller, toolbar = self._controller, self._shell.toolbar
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "Scrub through the steps")
        self.slider.setToolTip("Move the cursor through the steps")
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the arrow keys step from anywhere
        self.slider.valueChanged.connect(controller.set_cursor)
        self.slider.sliderPressed.connect(self.pause)
        holder = QWidget()
        holder.setLayout(row(self.slider, margin=GAP))
        holder.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        toolbar.addWidget(holder)
        self.step = Picker("Step", controller.set_cursor)
        self.unit = Picker("Unit", lambda index: controller.select(unit=index))
        self.row = Picker("Row", lambda index: controller.select(row=index))
        self.sequence = Picker("Sequence", lambda index: controller.select(sequence=index))
        pickers = (self.step, self.unit, self.row, self.sequence)
        self._row_slot = [toolbar.addWidget(picker) for picker in pickers][2]
        for picker in pickers:
            picker.box.lineEdit().returnPressed.connect(self._shell.stage.setFocus)

    def _toggle(self) -> None:
        (self.pause if self.is_playing else self.play)()

    def _show_playing(self) -> None:
        self._play.setText("&Pause" if self.is_playing else "&Play")
        self._shell.set_icon(self._play, "pause" if self.is_playing else "play")
        self._shell.update_actions()

    def _tick(self) -> None:
        controller, now = self._controller, self._controller.scheduler.now()
        steps, self._due_steps = divmod(self._due_steps + self.rate * (now - self._ticked), 1)
        self._ticked = now
        controller.set_cursor(controller.cursor + int(steps))
        if controller.preview is None or controller.cursor >= controller.steps - 1:
            self.pause()

    def _step(self, by: int) -> None:
        if self.is_playing:
            self.pause()
        self._controller.set_cursor(self._controller.cursor + by)

    def _move(self, part: str, by: int) -> None:
        self._controller.select(**{part: getattr(self._controller.selection, part) + by})

    def _move_unit(self, by: int) -> None:
        """To the neighbouring row of the heat map, which may be sorted."""
        controller = self._controller
        unit, signal = controller.selection.unit, controller.selection.signal
        if controller.unit_order is None:
            controller.select(unit=unit + by)
        else:
            units = controller.unit_order[signal].tolist()
            controller.select(unit=_neighbour(units, unit, by))

    def _move_signal(self, by: int) -> None:
        if preview := self._controller.preview:
            signal = self._controller.selection.signal
            widths = preview.recording.widths
            names = [name for name in widths if not name.endswith("sum") or name == signal]
            self._controller.select(signal=_neighbour(names, signal, by))

    def _show_cursor(self) -> None:
        controller = self._controller
        steps = controller.steps if controller.preview else 0
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, max(steps - 1, 0))
            self.slider.setValue(controller.cursor)
        self.slider.setEnabled(steps > 1)
        self.step.present(controller.cursor, steps)

    def _show_selection(self) -> None:
        controller = self._controller
        preview, session, selection = controller.preview, controller.session, controller.selection
        widths = preview.recording.widths if preview else {}
        self.unit.present(selection.unit, widths.get(selection.signal, 0))
        self.sequence.present(selection.sequence, session.experiment.sequences if session else 0)
        self.row.present(selection.row, preview.rows if preview else 0)
        self._row_slot.setVisible(preview is not None and preview.rows > 1)
        self._show_cursor()


def _neighbour(items: list[T], item: T, by: int) -> T:
    return items[min(max(items.index(item) + by, 0), len(items) - 1)]
