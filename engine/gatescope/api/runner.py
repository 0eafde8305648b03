"""Running one layer from Python."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from gatescope.edits.keys import checked_edits
from gatescope.edits.resolve import Resolved, resolve
from gatescope.edits.settings import EditValue, Settings
from gatescope.errors import DataError, EditError, ModelError
from gatescope.layers import Array, Layer, Precision, Quantization, Runtime, State, Tensor
from gatescope.layers.tensor import detached
from gatescope.layers.trace import Feed, Trace
from gatescope.layers.validation import validate
from gatescope.quantize.calibration import Calibration, CalibrationData
from gatescope.runtimes.layer_runner import LayerRunner, check_feed
from gatescope.util.progress import silent


class _NoDataYetError(Exception):
    """Resolving asked for calibration data before any was given."""


class Runner:
    """A layer in one arithmetic; `prepare` makes one.

    Float input holds real values. Integer input to a quantized layer holds the codes of its file,
    as on the command line, whatever the edits and the precision.
    """

    def __init__(self, layer: Layer, settings: Settings, calibration: ArrayLike | None) -> None:
        self._shipped, self._settings = layer, settings
        self._ready: tuple[Resolved, LayerRunner] | None = None
        with suppress(_NoDataYetError):
            self._resolve(calibration)

    def __repr__(self) -> str:
        if self._ready is None:
            return f"<Runner: {self._shipped.title}, {self._settings.precision}, awaiting data>"
        part = self._resolved()
        return f"<Runner: {part.layer.title}, {part.arithmetic}{', what-if' * part.what_if}>"

    @property
    def layer(self) -> Layer:
        """The layer with its edits applied."""
        return self._resolved().layer

    @property
    def what_if(self) -> bool:
        return self._resolved().what_if

    @property
    def notes(self) -> tuple[str, ...]:
        """What the edits invented or dropped."""
        return self._resolved().notes

    def run(
        self, x: ArrayLike, out: Trace | None = None, state: Sequence[State] | None = None
    ) -> Trace:
        """Run x, [batch, time, feature], from `state` (an earlier `trace.state`) or from zero.

        `out` is an earlier trace whose buffers are reused, and which is then no longer valid.
        """
        if out is not None and not isinstance(out, Trace):
            raise DataError(f"out must be an earlier trace, not {type(out).__name__}")
        runner, feed = self._fed(x, state)
        return runner.trace(feed, out)

    def step(self, x: ArrayLike, state: Sequence[State] | None = None) -> Trace:
        """Advance by one step of x, [batch, feature]. Warns if it must calibrate on that."""
        if self._ready is None:
            warnings.warn(
                "these settings need data, and are being calibrated on one step, which fits the "
                "later ones badly: pass calibration= to prepare(), or call run() first",
                stacklevel=2,
            )
        return self.run(np.expand_dims(detached(x), -2), state=state)

    def gradient(
        self, x: ArrayLike, step: int, unit: int, state: Sequence[State] | None = None
    ) -> Array:
        """d output[step, unit] / d x, in real values, as float64 shaped like x.

        x is [batch, time, feature], where each row gets the gradient of its own output, or
        [time, feature]. `step` and `unit` index `run(x)["output"]`. Rounding passes the gradient
        straight through; a clip, a clamp or a forced value stops it.
        """
        from gatescope.gradients.backward import Backpropagation, Seed  # these import Numba
        from gatescope.recording import Track

        given = _as_array(x)
        rows = given[None] if given.ndim == 2 else given
        runner, feed = self._fed(rows, state)
        check_feed(runner.layer, feed)
        place = _index("step", step, feed.steps), _index("unit", unit, runner.layer.outputs)
        track = Track(runner, lambda: [feed])
        for _ in track.blocks(silent):
            pass
        gradient = np.zeros(rows.shape)
        for leg in Backpropagation(track).follow(Seed.of_unit(runner.layer, *place)):
            gradient[:, leg.steps] = leg.by_input
        return gradient.reshape(given.shape)

    def _fed(self, x: ArrayLike, state: Sequence[State] | None) -> tuple[LayerRunner, Feed]:
        _, runner = self._ready or self._resolve(x)
        given = self._input(x, runner.plans[0].input_format)
        return runner, Feed(given, tuple(state) if state else None)

    def _input(self, x: ArrayLike, own: Quantization | None = None) -> Tensor:
        """A float layer that was quantized here takes codes only in their `own` dtype."""
        data, shipped = _as_array(x), self._shipped.cells[0].formats
        if shipped is not None and data.dtype.kind in "iu":
            return Tensor(_as_codes(data, shipped.input), shipped.input)
        return Tensor(data, own if own and own.dtype == data.dtype else None)

    def _resolved(self) -> Resolved:
        if self._ready is None:
            raise DataError("these settings need data: pass calibration=, or call run() first")
        return self._ready[0]

    def _resolve(self, x: ArrayLike | None) -> tuple[Resolved, LayerRunner]:
        def data() -> CalibrationData:
            if x is None:
                raise _NoDataYetError
            feed = Feed(self._input(x))
            check_feed(self._shipped, feed)
            return CalibrationData([feed], complete=True)

        resolved = resolve(self._shipped, self._settings, Calibration(data))
        self._ready = resolved, LayerRunner(resolved.layer, resolved.runtime)
        return self._ready


def _as_array(x: ArrayLike) -> Array:
    try:
        data = np.asarray(detached(x))
    except ValueError as error:
        raise DataError("the input's rows have unequal lengths") from error
    may_be_infinite = data.dtype.kind == "f" and not math.isfinite(np.vdot(data, data))  # one pass
    if may_be_infinite and len(places := np.argwhere(~np.isfinite(data))):
        raise DataError(f"the input holds NaN or infinity at {places[0].tolist()}")
    return data


def _index(name: str, index: int, count: int) -> int:
    """A negative one counts from the end."""
    if isinstance(index, bool) or not isinstance(index, Integral) or not -count <= index < count:
        raise DataError(f"{name} must be a whole number from {-count} to {count - 1}; not {index}")
    return int(index) % count


def _as_codes(data: Array, quantization: Quantization) -> Array:
    lowest, highest = quantization.limits
    if data.dtype != quantization.dtype and ((data < lowest) | (data > highest)).any():
        raise DataError(
            f"integers are codes from {lowest} to {highest}; pass real values as floats"
        )
    return data.astype(quantization.dtype, copy=False)


def prepare(
    layer: Layer,
    runtime: Runtime | None = None,
    precision: Precision | Literal["shipped"] = "shipped",
    edits: Mapping[str, EditValue] | None = None,
    *,
    calibration: ArrayLike | None = None,
) -> Runner:
    """Make a layer ready to run.

    `edits` are named as on the command line, with or without the "layer0." prefix. Where
    quantizing or a toggle needs data, it takes `calibration`, or else the first input run.
    """
    choices = {"runtime": get_args(Runtime), "precision": ("shipped", *get_args(Precision))}
    for name, value in (("runtime", runtime or "textbook"), ("precision", precision)):
        if value not in choices[name]:
            raise EditError(name, f"must be one of {', '.join(choices[name])}; not '{value}'")
    if not isinstance(layer, Layer):
        raise ModelError(f"prepare takes a layer, as model.layers[0], not {type(layer).__name__}")
    if not isinstance(edits, Mapping | None):
        raise EditError("edits", 'must map names to values, as in {"cifg": True}')
    validate(layer)
    named = {k if "." in k else f"{layer.id}.{k}": v for k, v in (edits or {}).items()}
    return Runner(layer, Settings(runtime, precision, checked_edits(named, [layer])), calibration)
