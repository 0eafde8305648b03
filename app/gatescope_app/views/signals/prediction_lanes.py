"""The model's output on the layer's time axis."""

from dataclasses import replace
from functools import partial

import numpy as np

from gatescope.recording import Pooled, Window
from gatescope.recording.prediction import Prediction, has_head, predict, truth_along
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import Task
from gatescope_app.models.pin import LETTERS
from gatescope_app.models.preview import Preview
from gatescope_app.views.signals.state import PlotState
from gatescope_app.widgets.numbers import number, round_up
from gatescope_app.widgets.plot_stack import (
    ColorScale,
    Curve,
    CurveLane,
    MapLane,
    Note,
    covering,
    steps_text,
)

#: Past this many unit-steps there is no prediction lane: it would run the model twice more.
MOST_PREDICTED = 1 << 23
#: Up to this many outputs are drawn as a curve; more make a map.
MOST_CURVES = 2
#: Without labels, an output wider than this is taken for a signal rather than for scores.
_MOST_CLASSES = 100

_TIMINGS = {
    "running": "",
    "stopped": ", had the last layer stopped here",
    "final": " at the end of the sequence",
}

#: By "subject", "reference", "unedited" and each pin's letter, unless it has other outputs.
Predictions = dict[str, Prediction]


class PredictionSource:
    """Has a worker run the whole model on the sequence."""

    def __init__(self, state: PlotState) -> None:
        self.state = state
        self.runs: AsyncValue[Predictions] = state.derived("prediction", drag_interval=0)
        self.outputs = MOST_CURVES + 1  # as last seen, so that the lane keeps its kind meanwhile

    def lane_kind(self) -> "type[PredictionMap | PredictionCurves] | None":
        preview = self.state.preview
        is_short = preview.recording.steps * preview.layer.units <= MOST_PREDICTED
        if not (self.state.options.prediction and is_short and has_head(preview.variant.program)):
            return None
        if subject := self.predictions().get("subject"):
            self.outputs = subject.outputs.values.shape[1]
        is_few = self.outputs <= MOST_CURVES
        return PredictionCurves if is_few or self.targets() else PredictionMap

    @property
    def message(self) -> str:
        """Why there is nothing to draw, if there is not."""
        is_awaited = self.runs.value is None and not self.runs.is_stopped
        return "computing…" if is_awaited else self.runs.failure

    def targets(self) -> Pooled | None:
        """The first of the sequence's regression targets, without any padding."""
        found = self._truth()
        if found is None or found.values.ndim == 1:
            return None
        known = max(int(np.isfinite(found.values[:, 0]).sum()), 1)
        return replace(found, values=found.values[:known, 0], stop=round(known * found.span))

    def label_at(self, step: int) -> int | None:
        found = self._truth()
        label = int(found.at(step)) if found and found.values.ndim == 1 else -1
        return None if label < 0 else label

    def _truth(self) -> Pooled | None:
        preview = self.state.preview
        return truth_along(preview.experiment, preview.sequence, preview.recording.steps)

    def predictions(self) -> Predictions:
        state = self.state
        runs = state.preview, {pin.letter: run for pin, run in state.pins()}
        is_complete = state.preview.recording.complete
        work = partial(_predict, *runs)
        return self.runs.request(runs, work, subject=state.subject, start=is_complete) or {}


def _predict(preview: Preview, pinned: dict[str, Preview], task: Task) -> Predictions:
    ours = preview.experiment
    runs = {"subject": (ours, preview.variant), "reference": (ours, preview.reference)}
    runs |= {"unedited": (ours, ours.reference())} if preview.reference.what_if else {}
    for letter, run in pinned.items():
        if has_head(run.variant.program):
            runs[letter] = run.experiment, run.variant
    found = {
        side: predict(*run, preview.sequence, preview.recording.steps, task)
        for side, run in runs.items()
    }
    width = found["subject"].outputs.values.shape[1]
    return {side: one for side, one in found.items() if one.outputs.values.shape[1] == width}


class PredictionMap(MapLane):
    """The model's outputs, such as a classifier's scores, in the run that the view shows."""

    axis_name = "class"

    def __init__(self, source: PredictionSource, weight: float, letter: str = "") -> None:
        """With a `letter`, it always shows that pinned run."""
        super().__init__(f"prediction {letter}".strip(), weight)
        self._source, self._letter = source, letter
        self._run: Prediction | None = None
        self._outputs: Pooled | None = None  # the run's, or their difference from another's
        self._label: int | None = None  # of the whole sequence
        self._each_step = False

    def _label_at(self, step: int) -> int | None:
        return self._source.label_at(step) if self._each_step else self._label

    def pull(self, window: Window) -> None:
        state, found = self._source.state, self._source.predictions()
        showing, truth = state.options.showing, state.preview.experiment.data.truth
        self._each_step = bool(truth and truth.each_step)
        self._label = None if self._each_step else self._source.label_at(0)
        self.message = self._source.message
        compared = pin.letter if (pin := state.compared()) else ""
        less = {"error": "reference", "change": compared}.get(showing)
        side = {"reference": "reference", "pinned": compared}.get(showing, "subject")
        self._run = run = found.get(self._letter or side)
        if self._letter:
            self.color = self.look.colors.pin_color(self._letter)
            is_unlike = run is None and self._source.runs.is_current
            self.message = "no prediction like this model's" if is_unlike else self.message
        is_comparable = run and less in found and _shape(found[less]) == _shape(run)
        if run is None or (less and not is_comparable):
            self._run = self._outputs = None
            self.show_nothing()
            return
        values = run.outputs.values - (found[less].outputs.values if less else 0)
        self._outputs = replace(run.outputs, values=values)
        data = state.preview.experiment.calibrated_on.data  # a drawn input has the same classes
        self.row_names = data.classes if len(data.classes) == values.shape[1] else ()
        self.axis_name = "index" if data.truth is None and not self.row_names else "class"
        peak = round_up(float(np.abs(values).max()))
        scale = ColorScale("sequential", 0, peak)
        if less or values.min() < 0:
            scale = ColorScale("diverging", -peak, peak)
        picture = _highest_rows(self._outputs.means_within(window), self.most_rows)
        self.show_map(picture, np.arange(values.shape[1]), scale)

    def notes(self, step: int) -> list[Note]:
        label = self._label_at(step)
        if self._run is None or (label is None and len(self.order) > _MOST_CLASSES):
            return []
        best, colors = int(self._run.outputs.at(step).argmax()), self.look.colors
        text = ("final: " if self._run.timing == "final" else "") + self._name(best)
        unedited = None if self._letter else self._source.predictions().get("unedited")
        if unedited and (before := int(unedited.outputs.at(step).argmax())) != best:
            return [Note(text), Note(f"was {self._name(before)}", colors.warning)]
        if label is None:
            return [Note(text)]
        if best == label:
            return [Note(text, colors.good)]
        # Before the end, a wrong answer may only mean that the evidence is still to come.
        is_last = step + self._run.outputs.span >= self._run.outputs.stop
        if is_last or self._each_step:
            return [Note(text, colors.danger), Note(f"≠ {self._name(label)}")]
        return [Note(text), Note(f"end: {self._name(label)}")]

    def marked_row(self) -> float | None:
        return self.row_of(self._label) if self._label is not None and self._run else None

    def readout(self, step: int, y: float) -> str:
        output = self.unit_at(y)
        if self._run is None or self._outputs is None or output is None:
            return ""
        timing, label = self._run.timing, " (the label)" if output == self._label_at(step) else ""
        when = "" if timing == "final" else f", {steps_text(self._outputs, step)}"
        value = number(float(self._outputs.at(step)[output]), 4)
        return f"{self.title}, {self._name(output)}{label}{when}: {value}{_TIMINGS[timing]}"

    def _name(self, output: int) -> str:
        """Never "output", which is the layer's own signal in the lane above."""
        is_named = output < len(self.row_names)
        return self.row_names[output] if is_named else f"{self.axis_name} {output}"


class PredictionCurves(CurveLane):
    """The model's last output value, in each run. Of two scores, that is the positive class's.

    With regression targets it is the first value, in their units, beside the target.
    """

    def __init__(self, source: PredictionSource, weight: float) -> None:
        super().__init__("prediction", weight)
        self._source = source
        self._subject: Prediction | None = None
        self._target: Pooled | None = None
        self._output = -1

    def pull(self, window: Window) -> None:
        source, colors, found = self._source, self.look.colors, self._source.predictions()
        self.message, self._subject = source.message, found.get("subject")
        state, self._target = source.state, source.targets()
        self._output = -1 if self._target is None else 0
        looks = {
            "reference": ("reference", colors.reference),
            "unedited": ("unedited", colors.warning),
            **{pin.letter: (pin.name, colors.pin_color(pin.letter)) for pin, _ in state.pins()},
            "subject": (state.live_name, colors.quantized),
        }
        if source.state.controller.hides_quantization:
            del looks["reference"]
        whole = {
            side: replace(found[side].outputs, values=found[side].outputs.values[:, self._output])
            for side in looks
            if side in found
        }
        if whole and self._target and np.isfinite(self._target.values).all():
            looks["target"], whole = ("target", colors.good), {"target": self._target} | whole
        curves = [
            Curve(*looks[side], data.means_within(window), side == "reference", side in LETTERS)
            for side, data in whole.items()
        ]
        extent = covering(*(data.values for data in whole.values())) if whole else self.value_range
        self.show_curves(curves, extent)

    def notes(self, step: int) -> list[Note]:
        if self._subject is None:
            return []
        value = float(self._subject.outputs.at(step)[self._output])
        classes, name = self._source.state.preview.session.data.classes, ""
        if self._target:
            name = f"target {number(float(self._target.at(step)), 4)}"
        return [
            Note(("final: " if self._subject.timing == "final" else "") + number(value, 4)),
            Note(name or (classes[-1] if classes else f"index {self._source.outputs - 1}")),
        ]

    def readout(self, step: int, y: float) -> str:
        text = super().readout(step, y)
        return text + _TIMINGS[self._subject.timing] if text and self._subject else text


def _shape(prediction: Prediction) -> tuple[int, ...]:
    return prediction.outputs.values.shape


def _highest_rows(data: Pooled, rows: int) -> Pooled:
    """At most `rows` rows, each its highest output, so that the winning class is never lost."""
    outputs = -(-data.values.shape[1] // rows)
    firsts = np.arange(0, data.values.shape[1], outputs)
    return replace(data, values=np.maximum.reduceat(data.values, firsts, axis=1), units=outputs)
