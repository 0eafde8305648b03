"""The model's own input for one sequence, drawn as the kind of thing it is. For a worker."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatescope.data.layout import main_port
from gatescope.graph.program import Port
from gatescope.layers import Array, Tensor
from gatescope.recording.summary import Pooled, Window
from gatescope.run.experiment import Experiment

InputStyle = Literal["waveform", "spectrogram", "image"]

#: Up to this many features are channels of a signal. More are a frame of samples, or a spectrum.
MOST_CHANNELS = 8
_SHORTEST_FRAME = 128
_LONGEST_FFT, _FLOOR_DB = 256, 60


@dataclass(frozen=True, eq=False)
class Stimulus:
    """Input `values` [time, features], spread evenly over the `steps` of the layer being shown."""

    values: Array
    steps: int

    @classmethod
    def of(cls, experiment: Experiment, sequence: int, steps: int) -> "Stimulus":
        port, rows = main_port(experiment.model), experiment.data.rows
        episode, row = divmod(sequence, rows)
        calls = np.asarray(next(experiment.data.calls_of([episode], experiment.carry))[port.name])
        if port.time_axis is not None and port.batch_axis is not None:
            calls = np.moveaxis(calls, (port.batch_axis + 1, port.time_axis + 1), (0, 2))[row]
        else:
            calls = _time_first(own_row(calls, port, row, rows), steps)
        codes = port.quantization if calls.dtype.kind in "iu" else None
        return cls(Tensor(calls.reshape(calls.shape[0] * calls.shape[1], -1), codes).real, steps)

    def waveforms(self, window: Window) -> list[Pooled]:
        """A curve for each channel. Where samples crowd, it swings between their extremes."""
        columns, firsts = self._spread(self._samples()).cut(window)
        part = columns.values
        if len(firsts) < len(part):
            ends = np.minimum.reduceat(part, firsts), np.maximum.reduceat(part, firsts)
            part = np.stack(ends, axis=1).reshape(-1, part.shape[1])
            columns = replace(columns, span=columns.span / 2)
        return [replace(columns, values=channel) for channel in part.T]

    def rows(self, window: Window) -> Pooled:
        """The features, last first: a spectrum stands upright, and an image lies on its side."""
        return self._spread(self.values[:, ::-1]).means_within(window)

    def spectrogram(self, window: Window) -> tuple[Pooled, bool]:
        """Highest frequency first, and whether it is in decibels.

        Samples are transformed. Anything else is taken to be a spectrum already: of magnitudes
        if nothing is negative, and otherwise on a scale of its own.
        """
        start, features = self.values[:1000], self.values.shape[1]
        is_frames = features >= _SHORTEST_FRAME and abs(start.mean()) < 0.1 * start.std()
        if features <= MOST_CHANNELS or is_frames:
            picture = self._spectra(window)
        else:
            picture = self.rows(window)
            if self.values.min() < 0:
                return picture, False
        decibels = 20 * np.log10(np.maximum(picture.values, 1e-12))
        return replace(picture, values=np.maximum(decibels, decibels.max() - _FLOOR_DB)), True

    def _samples(self) -> Array:
        has_channels = self.values.shape[1] <= MOST_CHANNELS
        return self.values if has_channels else self.values.reshape(-1, 1)

    def _spectra(self, window: Window) -> Pooled:
        """The first channel's magnitudes around the middle of each column."""
        samples = self._samples()
        columns, firsts = self._spread(samples).cut(window)
        length = min(_LONGEST_FFT, max(len(samples) // 4, 4))
        middle = int((columns.start + columns.span / 2) * len(samples) / self.steps)
        taken = firsts[:, None] + np.arange(length) + middle - length // 2
        frames = samples[taken.clip(0, len(samples) - 1), 0] * np.hanning(length)
        return replace(columns, values=np.abs(np.fft.rfft(frames))[:, ::-1])

    def _spread(self, samples: Array) -> Pooled:
        return Pooled(samples, 0, self.steps, self.steps / len(samples))


def own_row(calls: Array, port: Port, row: int, rows: int) -> Array:
    """A port's values [calls, ...] without the axis of independent rows."""
    axis = 1 + (port.batch_axis or 0)
    has_rows = calls.ndim > axis and calls.shape[axis] == rows
    return np.moveaxis(calls, axis, 0)[row] if has_rows else calls


def _time_first(calls: Array, steps: int) -> Array:
    """[calls, time, ...], where the model does not say which axis is time.

    It is the axis that has the layer's steps; or none, with a step a call; or else the longest.
    """
    if calls.ndim == 1 or (len(calls) == steps > 1):
        return calls[:, None]
    sizes = calls.shape[1:]
    fits = steps // len(calls) if steps // len(calls) in sizes else max(sizes)
    return np.moveaxis(calls, 1 + sizes.index(fits), 1)
