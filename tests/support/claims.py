"""Measures a lesson's claims in the window, and compares them with what the lesson says."""

import math
import re

import numpy as np

from gatescope.api.jobs.quantize import size_points
from gatescope.export.quantized.request import QuantizeRequest
from gatescope.layers import Saturation
from gatescope.recording.prediction import predict
from gatescope.util.progress import silent
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.memory import lanes as memory_lanes
from gatescope_app.views.settings.fields import form_fields
from gatescope_app.views.signals.state import PlotState
from tests.support.window import recorded

_FIGURE = re.compile(r"(−?[\d,]+(?:\.(\d+))?)(%| dB|)")


def agrees(says, measured):
    """Whether the measure, a number or a class's name, rounds to the stated figure."""
    if isinstance(measured, str):
        return says == measured
    digits, decimals, unit = _FIGURE.fullmatch(says).groups()
    stated = float(digits.replace("−", "-").replace(",", ""))
    value = 100 * measured if unit == "%" else measured
    return abs(value - stated) <= 0.5 * 10.0 ** -len(decimals or "") + 1e-9


class Gauge:
    """Each public method is a measure. The signal, unit and step are the window's own, unless
    the claim names others."""

    def __init__(self, window, claim):
        self._window, self._claim = window, claim
        self._controller = controller = window.controller
        pins = {pin.letter: run for pin, run in controller.pins.ready}
        self._preview = pins[claim.name or "A"] if claim.of == "pin" else controller.preview
        self._recording = self._preview.recording
        self._signal = claim.signal or controller.selection.signal
        self._unit = controller.selection.unit if claim.unit is None else claim.unit
        self._step = controller.cursor if claim.step is None else claim.step

    def value(self):
        return self._value(self._step, self._unit)

    def complement(self):
        return 1 - self.value()

    def self_weight(self):
        """Of an RNN's unit."""
        weights = self._preview.layer.cells[0].gates["output"].recurrent_weights.real
        return weights[self._unit, self._unit]

    def code_levels(self):
        return 2 ** self._preview.formats[0][self._signal].bits

    def chance(self):
        return 1 / self.classes()

    def smallest_streaming_file(self):
        """In kB. It is the first that the Quantize dialog offers."""
        session = self._preview.session.with_settings(self._preview.settings)
        request = QuantizeRequest("portable", streaming=True)
        return next(size_points(session, request, silent)).size / 1000

    def distance(self):
        """From the claim's step to the cursor."""
        return self._controller.cursor - self._step

    def faded_share(self):
        """The share of its peak at which the Memory view counts a gradient as faded."""
        return memory_lanes._FADED

    def reach(self):
        """The steps within which the gradient by the state fades."""
        influence = self._influence()
        return influence.distance_above(influence.state_size, self.faded_share())

    def orders_lost(self):
        """By the gradient of the state, from the cursor back to the claim's step."""
        influence = self._influence()
        sizes = influence.state_size
        return math.log10(sizes[-1] / sizes[self._step - influence.start])

    def gradient_trend(self):
        return "fades" if self.orders_lost() > 0 else "grows"

    def next_token(self):
        scores = self._outputs([self._preview.sequence])[0, self._step]
        return self._preview.session.sources.classes[scores.argmax()]

    def foreseen(self):
        """The share of all steps with this label at which the model predicts it."""
        wanted = self._preview.session.sources.classes.index(self._claim.name)
        predicted = self._outputs(range(self.sequences())).argmax(axis=2)
        return (predicted[np.load(self._preview.session.sources.labels) == wanted] == wanted).mean()

    def best_marking_unit(self):
        return self._window.view("units").table.order[0]

    def correlation(self):
        """Of the unit with what the text says, after each of this sequence's characters."""
        text = "".join(self._preview.names.tokens)
        meanings = {
            "bracket depth": lambda read: read.count("(") - read.count(")"),
            "inside quotes": lambda read: read.count('"') % 2,
            "position in line": lambda read: len(read.rpartition("\n")[2]),
        }
        meant = [meanings[self._claim.name](text[: step + 1]) for step in range(len(text))]
        return np.corrcoef(meant, recorded(self._controller, self._signal)[:, self._unit])[0, 1]

    def code(self):
        return self._recording.reading(self._signal, self._step, self._unit).code

    def largest_change(self):
        """Of any unit, from the second cursor."""
        before = self._controller.second_cursor
        units = range(self.width())
        return max(abs(self._value(self._step, u) - self._value(before, u)) for u in units)

    def width(self):
        return self._recording.widths[self._signal]

    def last_step(self):
        return self._controller.steps - 1

    def sequences(self):
        return self._preview.experiment.sequences

    def classes(self):
        return len(self._preview.session.sources.classes)

    def parameters(self):
        return sum(tensor.data.size for _, _, tensor in self._preview.layer.cells[0].tensors())

    def field(self):
        return self._field().value

    def range_low(self):
        return self._field().real_range[0]

    def range_high(self):
        return self._field().real_range[1]

    def levels(self):
        """How many values the signal's format can hold."""
        scale = self._field()
        return (scale.real_range[1] - scale.real_range[0]) / scale.value + 1

    def flat(self):
        """The share of the signal's values at a flat end of its activation."""
        count = self._recording.overview.saturated(self._signal, Saturation.FLAT)
        return count / (self._recording.steps * self.width())

    def saturated(self):
        """The share of the whole layer's values, as in the status bar."""
        return self._recording.events().share

    def sqnr(self):
        return self._recording.stats(self._signal).sqnr_db

    def one_step_sqnr(self):
        return PlotState.of(self._controller).one_step().stats(self._signal).sqnr_db

    def model_sqnr(self):
        return self._score().sqnr_db

    def agreement(self):
        return self._score().agreement

    def accuracy(self):
        metric = self._score().metric
        return metric.reference if self._claim.of == "reference" else metric.value

    def prediction(self):
        return self._class_name(self._score().predictions)

    def label(self):
        return self._class_name(self._score().labels)

    def cause(self):
        """The model's SQNR with this source of error alone."""
        (found,) = (c for c in self._diagnosis().causes if c.title.startswith(self._claim.name))
        return found.alone_db

    def finding(self):
        """Its cost."""
        (found,) = (f for f in self._diagnosis().findings if f.code == self._claim.name)
        return found.cost_db

    def _value(self, step, unit):
        reading = self._recording.reading(self._signal, step, unit)
        return reading.reference if self._claim.of == "reference" else reading.variant

    def _influence(self):
        return self._window.view("memory").source.gradients.value.influences["live"]

    def _outputs(self, sequences):
        """[sequence, step, class]"""
        preview, steps = self._preview, self._recording.steps
        runs = (predict(preview.experiment, preview.variant, k, steps, silent) for k in sequences)
        return np.stack([run.outputs.values for run in runs])

    def _field(self):
        preview = self._preview
        formats = preview.variant.program.formats
        groups = form_fields(
            preview.session,
            preview.settings,
            preview.layer,
            formats,
            preview.variant.resolved[preview.layer.index].runtime,
        )
        (found,) = (f for group in groups.values() for f in group if f.name == self._claim.name)
        return found

    def _score(self):
        score = self._window.scores.verdict.rounding
        assert len(score.error_energy) == self.sequences()
        return score

    def _class_name(self, classes):
        return self._preview.session.sources.classes[classes[self._preview.sequence]]

    def _diagnosis(self):
        service = DiagnosisService.of(self._controller)
        if not service.is_current(service.diagnosed):
            service.run()
            self._controller.wait_until_idle()
        return service.diagnosed.diagnosis


def measure(window, claim):
    window.controller.edit(claim.edits)
    window.controller.wait_until_idle()
    for name in claim.after:
        assert window.commands[name].isEnabled(), name
        window.commands[name].trigger()
        window.controller.wait_until_idle()
    return getattr(Gauge(window, claim), claim.measure)()
