"""The model's own input as a waveform, a spectrogram or the rows of an image."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QPainter

from gatescope.recording import Pooled, Window
from gatescope.recording.stimulus import Stimulus
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import Task
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets.numbers import number
from gatescope_app.widgets.plot_stack import (
    ColorScale,
    Curve,
    CurveLane,
    MapLane,
    Note,
    covering,
    steps_text,
)
from gatescope_app.widgets.plot_stack.colors import as_image

_TITLE = "model input"


@dataclass(frozen=True, eq=False)
class Drawing:
    """A curve for each channel, or one map; nothing until the worker is done."""

    what: str = ""
    parts: tuple[Pooled, ...] = ()


class InputSource:
    """Has a worker draw the input in its chosen style."""

    def __init__(self, state: PlotState) -> None:
        self.state = state
        queue = state.controller.previews
        self._stimulus: AsyncValue[Stimulus] = AsyncValue(queue, "input", drag_interval=0)
        self._drawing: AsyncValue[Drawing] = AsyncValue(queue, "input picture", drag_interval=0)
        for value in (self._stimulus, self._drawing):
            value.changed.connect(state.arrived)
            state.controller.session_changed.connect(value.clear)

    def drawing(self, window: Window) -> Drawing:
        """While the view moves, the last drawing stands in: it is still true where it lies."""
        preview, style = self.state.preview, self.state.options.input_style
        place = preview.experiment, preview.sequence, preview.recording.steps
        stimulus = self._stimulus.request(place, lambda task: Stimulus.of(*place))
        if stimulus is None:
            return Drawing()
        if len(stimulus.values) == stimulus.steps <= window.columns and style != "waveform":
            window = Window(0, stimulus.steps, window.columns)

        def draw(task: Task) -> Drawing:
            if style == "waveform":
                return Drawing("waveform", tuple(stimulus.waveforms(window)))
            if style == "image":
                return Drawing("image rows", (stimulus.rows(window),))
            picture, in_decibels = stimulus.spectrogram(window)
            return Drawing("spectrum, dB" if in_decibels else "spectrum", (picture,))

        subject = stimulus, style
        return self._drawing.request((subject, window), draw, subject=subject) or Drawing()


class InputWaveform(CurveLane):
    def __init__(self, source: InputSource, weight: float) -> None:
        super().__init__(_TITLE, weight)
        self._source = source

    def pull(self, window: Window) -> None:
        channels = self._source.drawing(window).parts
        colors = list(dict.fromkeys(self.look.colors.signals.values()))
        names = [f"channel {k}" for k in range(len(channels))] if len(channels) > 1 else ["samples"]
        curves = [Curve(*parts) for parts in zip(names, colors, channels, strict=False)]
        self.show_curves(curves, covering(*(channel.values for channel in channels)))

    def notes(self, step: int) -> list[Note]:
        return [Note("waveform", is_caption=True)]


class InputPicture(MapLane):
    def __init__(self, source: InputSource, weight: float) -> None:
        super().__init__(_TITLE, weight)
        self._source = source
        self._what = ""

    def pull(self, window: Window) -> None:
        drawing = self._source.drawing(window)
        is_image = self._source.state.options.input_style == "image"
        self._what, self.axis_name = drawing.what, "pixel" if is_image else "bin"
        if not drawing.parts:
            self.show_nothing()
            return
        (picture,) = drawing.parts
        scale = ColorScale("gray" if is_image else "sequential", *covering(picture.values))
        self.show_map(picture, np.arange(picture.values.shape[1])[::-1], scale)

    def draw_key(self, painter: QPainter, area: QRectF) -> None:
        """An image lies on its side along the time axis, so a small one also stands upright."""
        features, steps = self.pixels.shape
        is_whole = self.picture.span == 1 and steps == self._source.state.preview.recording.steps
        if not (self.axis_name == "pixel" and is_whole and 0 < steps <= 4 * features):
            super().draw_key(painter, area)
            return
        upright = as_image(np.ascontiguousarray(self.pixels[::-1].T))
        size = QSizeF(upright.size()).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio)
        top = area.center().y() - size.height() / 2
        painter.drawImage(QRectF(area.left(), top, size.width(), size.height()), upright)

    def notes(self, step: int) -> list[Note]:
        return [Note(self._what, is_caption=True)]

    def readout(self, step: int, y: float) -> str:
        column, row = self.column_at(step), self.unit_at(y)
        if column is None or row is None:
            return ""
        where = f"{self.axis_name} {row}, {steps_text(self.picture, step)}"
        return f"{_TITLE} as {self._what}, {where}: {number(float(column[::-1][row]), 4)}"
