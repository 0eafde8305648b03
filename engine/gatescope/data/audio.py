"""Audio files: decoded, brought to the model's rate and length, and turned into steps."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from gatescope.data.audio_features import AudioFrontEnd
from gatescope.data.dataset import Axes
from gatescope.data.known_models import known_framing, rate_of
from gatescope.data.layout import Layout
from gatescope.data.limits import check_size
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.data.values import check_numbers
from gatescope.errors import DataError, parsing
from gatescope.graph.model import Model
from gatescope.layers import Array
from gatescope.util.text import counted

_UNKNOWN_LENGTH = 0x7FFF0000  # programs that write WAV to a pipe declare this much or more
_NO_FRAME_COUNT = 2**63 - 1  # what libsndfile reports for a header without a length


def read_audio(path: Path, model: Model, layout: Layout, options: ImportOptions) -> RawInput:
    _check_complete(path)
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            return _read(sound, model, layout, options)
    except soundfile.LibsndfileError as error:
        raise DataError(f"the audio is damaged or truncated ({error.error_string})") from error


def describe_audio(path: Path) -> str:
    """What the file holds, in words."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            seconds = sound.frames / sound.samplerate
            length = "audio" if sound.frames == _NO_FRAME_COUNT else f"{seconds:,.2f} s of audio"
            return f"{length} at {sound.samplerate:,} Hz, {counted(sound.channels, 'channel')}"
    except soundfile.LibsndfileError:
        return "audio"


def sample_rate(path: Path) -> int | None:
    """None if the file cannot be opened, which reading it will report."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            return int(sound.samplerate)
    except (soundfile.LibsndfileError, OSError):
        return None


def _check_complete(path: Path) -> None:
    """libsndfile reads a WAV file that was cut short without complaint."""
    with path.open("rb") as file:
        magic, declared = file.read(4), int.from_bytes(file.read(4), "little")
    size = path.stat().st_size
    if magic == b"RIFF" and size < declared < _UNKNOWN_LENGTH:
        raise DataError(f"the audio is truncated: it has {size:,} of {declared + 8:,} bytes")


def _read(
    sound: soundfile.SoundFile, model: Model, layout: Layout, options: ImportOptions
) -> RawInput:
    if sound.frames == _NO_FRAME_COUNT:
        raise DataError(
            "its header gives no length, as when audio is written to a pipe; write it again to a "
            "file, as with 'ffmpeg -i IN OUT.wav'"
        )
    rate = _rate(options, model) or sound.samplerate
    options, assumed = known_framing(model, options)
    is_plain = options.audio in ("auto", "raw") and options.preset == "none"
    is_plain &= not (options.context or options.preemphasis)
    is_plain &= options.frame in (None, 1, sound.channels)
    is_plain &= not options.given("spectrum", "mel", "mfcc")
    by_channel = is_plain and (layout.features or options.frame) == sound.channels
    if by_channel:  # each step is one sample of every channel
        front_end = AudioFrontEnd("raw", rate, 1, options.frame_hop or 1)
    else:
        front_end = AudioFrontEnd.of(options, layout, rate)
    length = math.ceil(sound.frames * rate / sound.samplerate)
    check_size((sound.frames, sound.channels))
    check_size((length, sound.channels if by_channel else 1), "the resampled audio")
    wanted = round(options.duration * rate) if options.duration else length
    check_size((wanted, sound.channels if by_channel else 1))
    front_end.steps_in(wanted)

    with parsing(DataError):
        samples = sound.read(dtype="float32", always_2d=True)
    check_numbers(samples)
    notes = [_rate_note(sound, rate, options, model), _level_note(sound, samples)]
    if sound.channels > 1 and not by_channel:
        notes.append(f"{sound.channels} channels were averaged.")
        samples = samples.mean(axis=1, keepdims=True)
    if rate != sound.samplerate:
        samples = _of_length(soxr.resample(samples, sound.samplerate, rate, "HQ"), length)
    parameters = front_end.parameters()
    if options.duration:
        notes.append(f"Cut, or filled with silence, to {options.duration:g} s.")
        samples, parameters["duration"] = _of_length(samples, wanted), options.duration
    if by_channel:
        values = samples[:: front_end.frame_hop]
    else:
        values = front_end.features(samples[:, 0])
        notes += [f"Each step is {front_end.description}.", assumed or _source_note(options)]
    axes = Axes(front_end.feature_names(), front_end.frame_hop / rate)
    source = RawInput([EqualSequences(values[None])], list(filter(None, notes)))
    return replace(source, axes=axes, front_end=parameters)


def _rate(options: ImportOptions, model: Model) -> int | None:
    told = rate_of(model)
    if told and options.sample_rate not in (None, told[1]):
        raise DataError(
            f"--sample-rate is {options.sample_rate}, but the model is told {told[1]} through its "
            f"input '{told[0]}'; change that with --assume {told[0]}={options.sample_rate}"
        )
    return told[1] if told else options.sample_rate


def _of_length(samples: Array, length: int) -> Array:
    return np.pad(samples[:length], ((0, max(length - len(samples), 0)), (0, 0)))


def _rate_note(sound: soundfile.SoundFile, rate: int, options: ImportOptions, model: Model) -> str:
    if rate != sound.samplerate:
        return f"Audio at {sound.samplerate:,} Hz, resampled to {rate:,} Hz."
    if options.sample_rate or rate_of(model):
        return f"Audio at {rate:,} Hz."
    return f"Audio at {rate:,} Hz, not resampled; give the model's rate with --sample-rate."


def _level_note(sound: soundfile.SoundFile, samples: Array) -> str:
    if sound.subtype.startswith("PCM"):
        return "Full scale is ±1."
    is_loud = max(samples.max(), -samples.min()) > 1
    return "Its samples reach past ±1, and were left as they are." if is_loud else ""


def _source_note(options: ImportOptions) -> str:
    if options.audio == "auto":
        return (
            "That was inferred from the model's shape. It must match the model's own front end: "
            "see --audio, --preset, --frame and --frame-hop."
        )
    if options.preset == "none":
        return ""
    if options.audio == "raw":
        return "Raw frames make no use of --preset."
    return f"The conventions are those of {options.preset}."
