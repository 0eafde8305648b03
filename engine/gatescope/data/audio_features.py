"""From samples to a model's steps: frames, spectra, log-mel energies and MFCCs."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.data.layout import Layout
from gatescope.data.limits import check_size
from gatescope.data.options import ImportOptions, flag
from gatescope.errors import DataError
from gatescope.layers import Array
from gatescope.util.text import counted

FREE_FRAME = 512  # samples, where the model takes any number
_FREE_BANDS, _FREE_COEFFICIENTS, _MOST_GUESSED_BANDS = 40, 13, 128
_TAPERS: dict[str, Callable[[int], Array]] = {
    "hann": np.hanning,
    "hamming": np.hamming,
    "none": np.ones,
}
_BLOCK = 2**20  # values transformed at once

#: The groups of options that each kind of feature uses.
STAGES = {
    "raw": ("audio",),
    "spectrum": ("audio", "spectrum"),
    "logmel": ("audio", "spectrum", "mel"),
    "mfcc": ("audio", "spectrum", "mel", "mfcc"),
}

#: Where each library's defaults differ from those of `AudioFrontEnd`. A kind's name holds what
#: applies to that kind alone.
_PRESETS: dict[str, dict[str, Any]] = {
    "none": {},
    "librosa": {
        "fft_size": 2048,
        "fft_padding": "both",
        "centre": "zeros",
        "mel_bands": 128,
        "mel_scale": "slaney",
        "mel_norm": "area",
        "log": "db",
        "top_db": 80.0,
    },
    "torchaudio": {
        "fft_size": 400,
        "fft_padding": "both",
        "centre": "reflect",
        "mel_bands": 128,
        "log": "db",
        "spectrum": {"power": 2.0},
        "mfcc": {"top_db": 80.0},
    },
    "tensorflow": {
        "power": 1.0,
        "mel_bands": 20,
        "mel_low": 125.0,
        "mel_high": 3800.0,
        "mel_scale": "tensorflow",
        "dct": "htk",
    },
}


@dataclass(frozen=True)
class AudioFrontEnd:
    """The audio fields of `ImportOptions`, with nothing left automatic."""

    audio: str
    sample_rate: int
    frame: int
    frame_hop: int
    context: int = 0
    centre: str = "no"
    preemphasis: float = 0.0
    taper: str = "hann"
    fft_size: int = 0
    fft_padding: str = "end"
    power: float = 2.0
    log: str = "ln"
    log_floor: float = 1e-6
    top_db: float = 0.0
    mel_bands: int = _FREE_BANDS
    mel_low: float = 0.0
    mel_high: float = 0.0
    mel_scale: str = "htk"
    mel_norm: str = "peak"
    coefficients: int = _FREE_COEFFICIENTS
    dct: str = "ortho"
    complex_parts: bool = False  # a step is [bins, 2]: the real and imaginary parts

    @classmethod
    def of(cls, options: ImportOptions, layout: Layout, rate: int) -> "AudioFrontEnd":
        """Each value is the user's, or else what the model's shape decides, or the preset's."""
        kind = kind_for(options, layout)
        for group in STAGES["mfcc"][len(STAGES[kind]) :]:
            if unused := options.given(group):
                raise DataError(f"{flag(next(iter(unused)))} does not apply to --audio {kind}")
        given = options.given(*STAGES[kind])
        given = {field.name: given[field.name] for field in fields(cls) if field.name in given}
        preset = {} if kind == "raw" else _PRESETS[options.preset]
        chosen = {name: value for name, value in preset.items() if name not in STAGES}
        if kind == "spectrum":
            chosen |= {"power": 1.0, "log": "none", "complex_parts": _is_complex(layout)}
        chosen |= preset.get(kind, {})
        if layout.features and kind in ("logmel", "mfcc"):
            chosen["mel_bands" if kind == "logmel" else "coefficients"] = layout.features
        chosen |= _framing(kind, options, layout, rate) | given
        if options.preset == "tensorflow" and (chosen["frame"] + chosen.get("context", 0)) % 2:
            chosen.setdefault("taper", "hann-symmetric")  # as its "periodic" one of odd length is
        chosen.setdefault("mel_high", rate / 2)
        chosen.setdefault("log_floor", 1e-10 if chosen.get("log") == "db" else 1e-6)
        chosen.update(audio=kind, sample_rate=rate)
        front_end = cls(**chosen)
        front_end._check(layout, given)
        return front_end

    def _check(self, layout: Layout, given: dict[str, Any]) -> None:
        if self.audio != "raw" and not 2 <= self.frame + self.context <= self.fft_size:
            raise DataError(
                f"an FFT of {self.fft_size} cannot hold a frame of {self.frame + self.context} "
                "samples; see --frame and --fft-size"
            )
        if "mel" in STAGES[self.audio] and not self.mel_low < self.mel_high <= self.sample_rate / 2:
            raise DataError(
                f"the mel bands run from {self.mel_low:g} to {self.mel_high:g} Hz, but must rise "
                f"within 0 to {self.sample_rate / 2:g} Hz; see --mel-low and --mel-high"
            )
        if self.audio == "mfcc" and self.coefficients > self.mel_bands:
            raise DataError(
                f"{self.mel_bands} mel bands cannot give {self.coefficients} coefficients; "
                "see --mel-bands"
            )
        if "top_db" in given and self.log != "db":
            raise DataError("--top-db needs --log db")
        if self.complex_parts and given.keys() & {"power", "log"}:
            raise DataError("the model takes a complex spectrum, which has no --power or --log")
        if layout.features not in (None, self.width):
            raise DataError(
                f"each step would be {self.description}, which is {counted(self.width, 'value')}; "
                f"but input '{layout.port.name}' takes {layout.expected}"
            )
        if self.audio != "raw":
            check_size((self.fft_size, self.mel_bands), "the mel filters")

    @property
    def width(self) -> int:
        """Values in one step."""
        return {
            "raw": self.frame + self.context,
            "spectrum": (self.fft_size // 2 + 1) * (1 + self.complex_parts),
            "logmel": self.mel_bands,
            "mfcc": self.coefficients,
        }[self.audio]

    @property
    def description(self) -> str:
        form = "complex" if self.complex_parts else "magnitude" if self.power == 1 else "power"
        what = {
            "raw": "a raw frame",
            "spectrum": f"the {form} spectrum",
            "logmel": f"{self.mel_bands} log-mel energies",
            "mfcc": f"{self.coefficients} MFCCs from {self.mel_bands} mel bands",
        }[self.audio]
        context = f" after {self.context} of context" * bool(self.context)
        return f"{what} of {self.frame} samples{context}, every {self.frame_hop}"

    def parameters(self) -> dict[str, Any]:
        """Those that this kind of feature uses, by their options' names."""
        used = ImportOptions.names(*STAGES[self.audio])
        return {name: getattr(self, name) for name in used if hasattr(self, name)}

    def feature_names(self) -> tuple[str, ...]:
        if self.audio == "mfcc":
            return tuple(f"MFCC {number}" for number in range(self.coefficients))
        if self.audio == "logmel":
            return tuple(f"{hertz:.0f} Hz" for hertz in self._mel_edges()[1:-1])
        if self.audio == "raw":
            return ()
        parts = (", real", ", imaginary") if self.complex_parts else ("",)
        return tuple(f"{hertz:.0f} Hz{part}" for hertz in self._bins() for part in parts)

    def steps_in(self, samples: int) -> int:
        """How many steps this many samples give. Raises `DataError` for none, or too many."""
        padded = samples + self.context + 2 * self._margin
        if padded < self._span or (self.centre == "reflect" and samples <= self._margin):
            raise DataError(
                f"it has {counted(samples, 'sample')}, too few for one frame of {self._span:,}; "
                "--duration fills it with silence"
            )
        steps = (padded - self._span) // self.frame_hop + 1
        check_size([padded])
        check_size((steps, max(self.width, self.fft_size)), "the frames")
        return steps

    def features(self, mono: Array) -> Array:
        """[steps, width] for samples at `sample_rate`."""
        frames = self._frames(mono)
        if self.audio == "raw":
            return frames
        filters = self._mel_filters() if self.audio != "spectrum" else None
        blocks = np.array_split(frames, min(len(frames) * self.fft_size // _BLOCK + 1, len(frames)))
        values = self._logarithm(np.concatenate([self._energies(b, filters) for b in blocks]))
        return values @ self._cosines() if self.audio == "mfcc" else values

    @property
    def _span(self) -> int:
        """The samples that one step lies over."""
        return self.fft_size if self.fft_padding == "both" else self.frame + self.context

    @property
    def _margin(self) -> int:
        return 0 if self.centre == "no" else self._span // 2

    def _frames(self, mono: Array) -> Array:
        if self.preemphasis:
            mono = np.append(mono[:1], mono[1:] - np.float32(self.preemphasis) * mono[:-1])
        if self._margin:
            mono = np.pad(mono, self._margin, "reflect" if self.centre == "reflect" else "constant")
        if self.context:
            mono = np.pad(mono, (self.context, 0))
        return sliding_window_view(mono, self._span)[:: self.frame_hop]

    def _taper(self) -> Array:
        length = self.frame + self.context
        name, _, symmetric = self.taper.partition("-")
        curve = _TAPERS[name]
        taper = curve(length) if symmetric else curve(length + 1)[:-1]
        before = (self._span - length) // 2
        return np.pad(taper, (before, self._span - length - before))

    def _energies(self, frames: Array, filters: Array | None) -> Array:
        spectra = np.fft.rfft(frames * self._taper(), self.fft_size)
        if self.complex_parts:
            return spectra.astype(np.complex64).view(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # fitting refuses what is not finite
            energies = np.abs(spectra) ** self.power
            return np.asarray(energies if filters is None else energies @ filters, np.float32)

    def _logarithm(self, energies: Array) -> Array:
        if self.log == "none":
            return energies
        if self.log == "ln":
            return np.asarray(np.log(energies + self.log_floor))
        decibels: Array = 20 / self.power * np.log10(np.maximum(energies, self.log_floor))
        return np.maximum(decibels, decibels.max() - self.top_db) if self.top_db else decibels

    def _bins(self) -> Array:
        return np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate)

    def _mel_edges(self) -> Array:
        """In Hz: each band rises from one edge to the next, and falls to the one after."""
        to_mel, to_hertz = (
            (_slaney, _from_slaney) if self.mel_scale == "slaney" else (_htk, _from_htk)
        )
        low, high = to_mel(np.array([self.mel_low, self.mel_high]))
        return to_hertz(np.linspace(low, high, self.mel_bands + 2))

    def _mel_filters(self) -> Array:
        """[bins, bands]. TensorFlow's triangles are straight in mel, and the others' in Hz."""
        bins, edges = self._bins(), self._mel_edges()
        heights = 2 / (edges[2:] - edges[:-2]) if self.mel_norm == "area" else 1
        if self.mel_scale == "tensorflow":
            bins, edges = _htk(bins), _htk(edges)
        rising = (bins[:, None] - edges[:-2]) / np.diff(edges)[:-1]
        falling = (edges[2:] - bins[:, None]) / np.diff(edges)[1:]
        return np.asarray(np.minimum(rising, falling).clip(0) * heights)

    def _cosines(self) -> Array:
        """[bands, coefficients] of the DCT-II. HTK does not scale the first one down."""
        bands = self.mel_bands
        check_size((bands, self.coefficients), "the DCT")
        angles = np.outer(np.arange(bands) + 0.5, np.arange(self.coefficients)) * np.pi / bands
        cosines: Array = np.sqrt(2 / bands) * np.cos(angles)
        if self.dct == "ortho":
            cosines[:, 0] /= np.sqrt(2)
        return cosines.astype(np.float32)


def kind_for(options: ImportOptions, layout: Layout) -> str:
    """The kind of feature: as chosen, or as the other options or the model's width suggest."""
    if options.audio != "auto":
        return options.audio
    features = layout.features or 0
    if options.given("mfcc") or (features and (options.mel_bands or 0) > features):
        return "mfcc"
    if options.given("mel"):
        return "logmel"
    half = _bins_of(layout) - 1  # of a usual frame: a power of two, or some tens of milliseconds
    if half >= 32 and (half.bit_count() == 1 or half % 40 == 0):
        return "spectrum"
    if options.given("spectrum"):
        return "spectrum" if options.fft_size and options.fft_size // 2 == half else "logmel"
    is_mel = 2 < features <= _MOST_GUESSED_BANDS or options.preset != "none"
    return "logmel" if is_mel else "raw"


def _is_complex(layout: Layout) -> bool:
    return len(layout.step_shape) == 2 and layout.step_shape[1] == 2


def _bins_of(layout: Layout) -> int:
    return (layout.features or 0) // (1 + _is_complex(layout))


def _framing(kind: str, options: ImportOptions, layout: Layout, rate: int) -> dict[str, int]:
    """The frame, its hop and the FFT's size, each derived as the preset's library derives it."""
    context = options.context or 0
    if kind == "raw":
        frame = options.frame or max((layout.features or FREE_FRAME + context) - context, 1)
        return {"frame": frame, "frame_hop": frame}
    preset = options.preset
    size = options.fft_size or _PRESETS[preset].get("fft_size")
    if kind == "spectrum" and layout.features and not options.fft_size:
        size = 2 * (_bins_of(layout) - 1)
        size += options.frame == size + 1  # an odd size has as many bins
    if preset in ("librosa", "torchaudio") or (size and kind == "spectrum"):
        frame = options.frame or max((size or 0) - context, 1)
        hop = {"librosa": frame // 4 if kind == "spectrum" else 512}.get(preset, frame // 2)
    else:
        frame, hop = options.frame or max(round(0.025 * rate), 2), round(0.010 * rate)
    size = size or 1 << (frame + context - 1).bit_length()
    return {"frame": frame, "frame_hop": max(hop, 1), "fft_size": size}


def _htk(hertz: Array) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _from_htk(mel: Array) -> Array:
    return np.asarray(700 * np.expm1(mel / 1127))


# Slaney's scale is linear up to 1 kHz, which is 15 mel, and then has 27 mel to a factor of 6.4.
def _slaney(hertz: Array) -> Array:
    above = 27 * np.log(np.maximum(hertz, 1000) / 1000) / np.log(6.4)
    return np.asarray(np.minimum(hertz, 1000) * 0.015 + above)


def _from_slaney(mel: Array) -> Array:
    return np.asarray(np.minimum(mel, 15) / 0.015 * 6.4 ** (np.maximum(mel - 15, 0) / 27))
