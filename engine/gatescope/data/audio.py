"""WAV and FLAC files as samples, raw frames, magnitude spectra or log-mel energies."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from gatescope.data.generated import FREE_FEATURES
from gatescope.data.layout import Layout
from gatescope.data.limits import check_size
from gatescope.data.options import AudioFeatures, ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.values import check_numbers
from gatescope.errors import DataError, parsing
from gatescope.layers import Array

_MOST_MEL_BANDS = 128
_ENERGY_FLOOR = 1e-6
_UNKNOWN_LENGTH = 0x7FFF0000  # programs that write WAV to a pipe declare this much or more


def read_audio(path: Path, layout: Layout, options: ImportOptions) -> RawInput:
    samples, rate = _decode(path)
    notes = [f"Audio at {rate:,} Hz, scaled to ±1 and not resampled."]
    features = layout.features or options.frame or FREE_FEATURES
    kind = _guess(layout, features) if options.audio == "auto" else options.audio
    if kind in ("raw", "auto") and features == samples.shape[1]:
        return RawInput([EqualSequences(samples[None])], notes)
    if samples.shape[1] > 1:
        notes.append(f"Its {samples.shape[1]} channels were averaged.")
    mono = samples.mean(axis=1)
    if kind == "logmel":
        values, how = _log_mel(mono, rate, features, options)
    elif kind == "spectrum":
        values, how = _spectra(mono, layout, features, options)
    else:
        frame = options.frame or features
        hop = options.frame_hop or frame
        values, how = _frames(mono, frame, hop), f"a raw frame of {frame} samples, every {hop}"
    notes.append(f"Each step is {how}.")
    if options.audio == "auto" and features > 1:
        notes.append(
            "That was inferred from the model's shape. It must match the model's own front end: "
            "see --audio, --frame and --frame-hop."
        )
    return RawInput([EqualSequences(values[None])], notes)


def _check_complete(path: Path) -> None:
    """libsndfile reads a WAV file that was cut short without complaint."""
    with path.open("rb") as file:
        magic, declared = file.read(4), int.from_bytes(file.read(4), "little")
    size = path.stat().st_size
    if magic == b"RIFF" and size < declared < _UNKNOWN_LENGTH:
        raise DataError(f"the audio is truncated: it has {size:,} of {declared + 8:,} bytes")


def _decode(path: Path) -> tuple[Array, int]:
    _check_complete(path)
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            check_size((sound.frames, sound.channels))
            with parsing(DataError):
                samples, rate = sound.read(dtype="float32", always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise DataError(f"the audio is damaged or truncated ({error.error_string})") from error
    check_numbers(samples)
    return samples, rate


def _is_complex(layout: Layout) -> bool:
    """Whether a step is [bins, 2]: a spectrum's real and imaginary parts."""
    return len(layout.step_shape) == 2 and layout.step_shape[1] == 2


def _guess(layout: Layout, features: int) -> AudioFeatures:
    bins = features // 2 if _is_complex(layout) else features
    half = bins - 1  # of a usual frame: a power of two, or some tens of milliseconds
    if half >= 32 and (half.bit_count() == 1 or half % 40 == 0):
        return "spectrum"
    return "logmel" if 2 < features <= _MOST_MEL_BANDS and layout.features else "raw"


def _frames(mono: Array, frame: int, hop: int) -> Array:
    if len(mono) < frame:
        raise DataError(f"it has {len(mono):,} samples, fewer than one frame of {frame:,}")
    frames = sliding_window_view(mono, frame)[::hop]
    check_size(frames.shape, "the frames")
    return frames


def _transform(mono: Array, frame: int, hop: int, size: int) -> Array:
    frames = _frames(mono, frame, hop)
    check_size((len(frames), size), "the spectra")
    periodic_hann = np.hanning(frame + 1)[:-1].astype(np.float32)
    return np.fft.rfft(frames * periodic_hann, size)


def _spectra(
    mono: Array, layout: Layout, features: int, options: ImportOptions
) -> tuple[Array, str]:
    bins = features // 2 if _is_complex(layout) else features
    size = 2 * (bins - 1)
    frame = options.frame or size
    if not 2 <= frame <= size + 1:
        raise DataError(f"the model's {bins} features cannot hold the spectrum of {frame} samples")
    hop = options.frame_hop or frame // 2
    spectra = _transform(mono, frame, hop, max(size, frame))
    how = f"spectrum of {frame} samples under a Hann window, every {hop}"
    if _is_complex(layout):
        parts = np.stack([spectra.real, spectra.imag], axis=-1)
        return parts.reshape(len(parts), -1), f"the complex {how}"
    return np.abs(spectra), f"the magnitude {how}"


def _log_mel(mono: Array, rate: int, bands: int, options: ImportOptions) -> tuple[Array, str]:
    frame = options.frame or max(round(0.025 * rate), 2)
    hop = options.frame_hop or max(round(0.010 * rate), 1)
    size = 1 << (frame - 1).bit_length()
    power = np.abs(_transform(mono, frame, hop, size)) ** 2
    energies = power @ _mel_filters(np.fft.rfftfreq(size, 1 / rate), bands)
    how = f"{bands} log-mel energies of {frame} samples under a Hann window, every {hop}"
    return np.log(energies + _ENERGY_FLOOR), how


def _mel_filters(hertz: Array, bands: int) -> Array:
    """[bins, bands]: triangles of height 1, evenly spaced on HTK's mel scale."""
    check_size((len(hertz), bands), "the mel filters")
    edges = 700 * np.expm1(np.linspace(0, np.log1p(hertz[-1] / 700), bands + 2))
    filters = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(filters, np.float32).T
