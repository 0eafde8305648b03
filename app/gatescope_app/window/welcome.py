"""The first minute with a model: what it is, where to look, and where to go next."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame

from gatescope.api.samples import SampleModel, samples
from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope.util.text import counted
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.preferences import Preferences
from gatescope_app.models.preview import Preview
from gatescope_app.shell.frame import Shell, always
from gatescope_app.widgets.basic import (
    button,
    close_button,
    column,
    framed,
    label,
    row,
    set_role,
)
from gatescope_app.widgets.theme import GAP, SPACE

#: The sample that shows a repair, and the button that opens it.
BROKEN_SAMPLE, TO_BROKEN_SAMPLE = "clipped", "See a Broken One Repaired"
_HOW_TO_REPAIR = "In Findings, click Show to see the fault, then Fix, then Write File."
_LIVELY = "lively spot"


class Welcome(QFrame):
    """A sentence above the views on the model just opened; with a sample, also the ways on."""

    def __init__(
        self, shell: Shell, preferences: Preferences, ways_on: Mapping[str, Callable[[], object]]
    ) -> None:
        super().__init__()
        self.hide()
        set_role(self, "banner")
        self._shell, self._controller, self._preferences = shell, shell.controller, preferences
        self._seeks_spot = self._is_broken_open = False
        self.sentence = label(wrap=True)
        self.buttons = {text: button(text, run) for text, run in ways_on.items()}
        set_role(next(iter(self.buttons.values())), "primary")
        self._ways = framed(row(*self.buttons.values(), None))
        self._ways.setMinimumWidth(1)  # they must not widen a small window
        self._switch = shell.add_action(
            "Help/introduction",
            "&Introduce Each Model",
            lambda: self._set_wanted(not preferences.introduces),
            tip="Say above the views what the model and its data are.",
            obstacle=always,
            checkable=True,
        )
        self._switch.setChecked(preferences.introduces)
        tip = "Close. The Help menu brings it back."
        close = close_button("Close the introduction", tip, lambda: self._set_wanted(False))
        close.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the Help menu has it
        layout = row(column(self.sentence, self._ways, spacing=GAP), close)
        layout.setContentsMargins(SPACE + GAP, GAP + 1, GAP, GAP + 1)
        layout.setStretch(0, 1)
        layout.setAlignment(close, Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)
        shell.stage.box.insertWidget(0, self)
        shell.layout_lent.connect(self._leave)
        self._controller.session_changed.connect(self._leave)
        self._controller.settings_changed.connect(self._describe)
        self._controller.preview_changed.connect(self._seek_spot)

    def greet(self) -> None:
        """For a model that has just been opened, with nothing selected yet."""
        self._seeks_spot = True
        self._set_wanted(self._preferences.introduces)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._offer_ways()

    def _set_wanted(self, is_wanted: bool) -> None:
        self._preferences.introduces = is_wanted
        self._switch.setChecked(is_wanted)
        self._describe()
        self.setVisible(is_wanted and self._controller.session is not None)

    def _leave(self) -> None:
        self._seeks_spot = False
        self._controller.previews.cancel(_LIVELY)
        self.hide()

    def _describe(self) -> None:
        if session := self._controller.session:
            sample = next((s for s in samples() if s.model == session.sources.model), None)
            self.sentence.setText(introduction(session, self._controller.settings, sample))
            self._ways.setVisible(sample is not None)
            if self._is_broken_open != (sample is not None and sample.key == BROKEN_SAMPLE):
                self._is_broken_open = not self._is_broken_open
                self._offer_ways()

    def _offer_ways(self) -> None:
        """As many as fit with their whole text, apart from the one to what is open."""
        room = self.sentence.width()
        for text, way in self.buttons.items():
            is_idle = text == TO_BROKEN_SAMPLE and self._is_broken_open
            room -= 0 if is_idle else way.sizeHint().width() + SPACE
            way.setVisible(room >= -SPACE and not is_idle)

    def _seek_spot(self) -> None:
        controller, preview = self._controller, self._controller.preview
        if not (self._seeks_spot and preview and preview.recording.complete):
            return
        self._seeks_spot = False

        def go(spot: tuple[int, int]) -> None:
            selection = controller.selection
            is_untouched = controller.cursor == selection.unit == 0
            if is_untouched and (selection.place, selection.signal) == (preview.place, "output"):
                controller.select(step=spot[0], unit=spot[1])

        controller.previews.submit(_LIVELY, partial(lively_spot, preview), go)


def introduction(session: Session, settings: Settings, sample: SampleModel | None) -> str:
    layers, data = session.model.layers, session.data
    if sample is not None:
        what = f"{sample.title}. {sample.description}"
    elif session.model.file is None:
        what = f"This is an untrained {layers[0].full_title}."
    elif len(layers) == 1:
        what = f"{session.name} has one recurrent layer, {layers[0].full_title}."
    else:
        kinds = " and ".join(dict.fromkeys(layer.kind.upper() for layer in layers))
        what = f"{session.name} has {len(layers)} {kinds} layers."
    if sample is not None and sample.key == BROKEN_SAMPLE:
        return f"{what} {_HOW_TO_REPAIR}"
    source = "generated input" if data.generated and not session.sources.drawn else data.name
    how = "with edits" if settings.edits else "as it is"
    if settings.precision != "shipped":
        how = f"as if it were {settings.precision}"
    count = counted(session.experiment.sequences, "sequence")
    return f"{what} It runs here {how}, on {count} of {source}."


def lively_spot(preview: Preview, task: Task) -> tuple[int, int]:
    """The unit whose output varies most, and the step at which it moves most.

    The step is a late one, by when the state has filled, but leaves some to play. Of a long run,
    only the first block counts.
    """
    track = preview.recording.reference
    block = track.at(0)
    outputs = track.trace(0, block.stop, block).real("output").reshape(block.stop, -1)
    outputs = np.nan_to_num(outputs).astype(np.float64)
    unit, first = int(outputs.var(axis=0).argmax()), 2 * len(outputs) // 3
    moves = np.abs(np.diff(outputs[:, unit], prepend=0))
    return first + int(moves[first : first + len(moves) // 6 + 1].argmax()), unit
