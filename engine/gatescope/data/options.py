"""The user's choices about input, as plain values that a workspace can store."""

# ruff: noqa: RUF009 (`_option` makes a dataclass field)

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from gatescope.errors import DataError

SignalShape = Literal["sine", "noise", "step", "impulse"]
Scaling = Literal["none", "standardize", "minmax", "peak"]
AudioFeatures = Literal["auto", "raw", "spectrum", "logmel", "mfcc"]
Preset = Literal["none", "librosa", "torchaudio", "tensorflow"]
Taper = Literal["auto", "hann", "hamming", "hann-symmetric", "hamming-symmetric", "none"]
Tokens = Literal["auto", "characters", "bytes", "words", "wordpieces"]
ValueType = Literal["none", "float32", "float64", "float16", "int8", "uint8", "int16", "int32"]
Delimiter = Literal["auto", "comma", "semicolon", "tab", "space", "bar"]
Decimal = Literal["auto", "point", "comma"]
Header = Literal["auto", "yes", "no"]

SIGNAL_SHAPES: tuple[SignalShape, ...] = get_args(SignalShape)

_LARGEST = 2**31 - 1

T = TypeVar("T")


def _option(default: T, group: str, meaning: str, zero: bool = False) -> T:
    """With `zero`, an optional number may be 0. None may be negative."""
    return field(default=default, metadata={"group": group, "help": meaning, "zero": zero})


def flag(name: str) -> str:
    """An option's name on the command line and in messages: `label_column` is --label-column."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Scaler:
    """A training set's statistics, for each feature or for all. A model gets (x − mean) / scale."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    names: tuple[str, ...] = ()  # of the features, where known

    def __post_init__(self) -> None:
        if not self.mean or {len(self.scale), len(self.names or self.mean)} != {len(self.mean)}:
            raise DataError("a scaler needs one mean and one scale for each feature")
        for number, (mean, scale) in enumerate(zip(self.mean, self.scale, strict=True), 1):
            if not (math.isfinite(mean) and 0 < scale < math.inf):
                raise DataError(
                    f"feature {number} has a mean of {mean:g} and a scale of {scale:g}; both must "
                    "be finite, and the scale above 0. A constant feature takes a scale of 1"
                )


@dataclass(frozen=True)
class ImportOptions:
    """How a file becomes input. None and "auto" leave the choice to the file and the model.

    Each field's metadata has its `group` and `help`. Messages name a field by its `flag`.
    """

    array: str | None = _option(None, "arrays", "The array of an .npz file to use.")
    raw_dtype: ValueType = _option(
        "none", "raw", "Read the file as bare little-endian values of this type, step after step."
    )
    columns: tuple[str, ...] = _option(
        (), "table", "The feature columns, by name, number (from 1) or range (2-7)."
    )
    label_column: str | None = _option(
        None, "table", "The column with the class of each sequence or step."
    )
    sequence_column: str | None = _option(
        None, "table", "The column whose value changes where a new sequence starts."
    )
    delimiter: Delimiter = _option("auto", "table", "What separates the columns.")
    decimal: Decimal = _option("auto", "table", "The decimal mark.")
    header: Header = _option("auto", "table", "Whether a row of column names comes first.")
    encoding: str = _option("utf-8", "table", "The text encoding, such as cp1252 or utf-16.")
    audio: AudioFeatures = _option(
        "auto", "audio", "Raw frames, spectra, log-mel energies or MFCCs."
    )
    preset: Preset = _option("none", "audio", "The library whose conventions and defaults apply.")
    sample_rate: int | None = _option(None, "audio", "Resample to this rate, in Hz.")
    duration: float | None = _option(
        None, "audio", "Cut each file, or fill it with silence, to this many seconds."
    )
    frame: int | None = _option(None, "audio", "Samples in one audio frame.")
    frame_hop: int | None = _option(None, "audio", "Samples from one audio frame to the next.")
    context: int | None = _option(
        None, "audio", "Earlier samples put before each frame; zeros at first.", zero=True
    )
    centre: Literal["auto", "no", "zeros", "reflect"] = _option(
        "auto", "audio", "Centre each frame on its time, and what pads the two ends."
    )
    preemphasis: float | None = _option(
        None, "audio", "Subtract this share of the previous sample, such as 0.97.", zero=True
    )
    taper: Taper = _option("auto", "spectrum", "The window function; periodic unless named.")
    fft_size: int | None = _option(None, "spectrum", "Points of the FFT.")
    fft_padding: Literal["auto", "end", "both"] = _option(
        "auto", "spectrum", "Where a frame is padded to the FFT's size."
    )
    power: float | None = _option(None, "spectrum", "1 for magnitudes, 2 for power.")
    log: Literal["auto", "none", "ln", "db"] = _option(
        "auto", "spectrum", "ln(x + floor), or decibels of max(x, floor)."
    )
    log_floor: float | None = _option(None, "spectrum", "The floor of the logarithm.")
    top_db: float | None = _option(
        None, "spectrum", "Keep this many dB below each file's peak; 0 keeps all.", zero=True
    )
    mel_bands: int | None = _option(None, "mel", "The number of mel bands.")
    mel_low: float | None = _option(None, "mel", "The lowest band's edge, in Hz.", zero=True)
    mel_high: float | None = _option(None, "mel", "The highest band's edge, in Hz.")
    mel_scale: Literal["auto", "htk", "slaney", "tensorflow"] = _option(
        "auto", "mel", "TensorFlow's is HTK's, with triangles that are straight in mel."
    )
    mel_norm: Literal["auto", "peak", "area"] = _option(
        "auto", "mel", "Bands of equal height, or of equal area as Slaney's."
    )
    coefficients: int | None = _option(None, "mfcc", "The number of MFCCs.")
    dct: Literal["auto", "ortho", "htk"] = _option(
        "auto", "mfcc", "The DCT's scaling. HTK's first coefficient is √2 times as large."
    )
    vocabulary: Path | None = _option(
        None, "text", "The model's tokens: one on each line, with or without its id, or JSON."
    )
    tokens: Tokens = _option("auto", "text", "What the text is split into.")
    letter_case: Literal["auto", "keep", "lower"] = _option(
        "auto", "text", "Default: lower if the vocabulary has no capitals."
    )
    whole_text: bool = _option(False, "text", "The text is one sequence, and not each line.")
    text_length: int | None = _option(None, "text", "Pad or cut each text to this many tokens.")
    pad_side: Literal["end", "start"] = _option("end", "text", "Where a text is padded or cut.")
    pad_token: str | None = _option(None, "text", "The token or id that pads.")
    unknown_token: str | None = _option(None, "text", "The token or id for what is not listed.")
    start_token: str | None = _option(None, "text", "A token or id to put before each text.")
    end_token: str | None = _option(None, "text", "A token or id to put after each text.")
    first_id: int | None = _option(
        None, "text", "Add this to every id, where the first ones are reserved.", zero=True
    )
    target_column: str | None = _option(
        None, "targets", "The column that the model predicts, or several with commas."
    )
    horizon: int | None = _option(
        None,
        "targets",
        "How many steps ahead it predicts. Default: 1 if that column is a feature too, else 0.",
        zero=True,
    )
    unscaled_output: bool = _option(
        False, "targets", "The model predicts the column in its own units, not as it is scaled."
    )
    target_scaler: Scaler | None = _option(
        None, "targets", "The targets' own mean and scale, by which the output is scaled back."
    )

    transpose: bool = _option(False, "windows", "The file holds [features, time].")
    window: int | None = _option(None, "windows", "Cut sequences into windows of this many steps.")
    hop: int | None = _option(None, "windows", "Steps from one window to the next.")
    pad: bool = _option(False, "windows", "Fill short sequences and windows with trailing zeros.")
    scaler: Scaler | None = _option(
        None, "scaling", "The training set's mean and scale. The model gets (x − mean) / scale."
    )
    scaling: Scaling = _option(
        "none",
        "scaling",
        "By this data's own statistics: each feature to mean 0 and deviation 1, each feature to "
        "0..1, or all to a peak of 1.",
    )
    gain: float = _option(1.0, "scaling", "Multiply the values by this, after any scaling.")
    offset: float = _option(0.0, "scaling", "Add this to the values, after the gain.")
    codes: bool = _option(False, "scaling", "The values are a quantized input's integer codes.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, name = getattr(self, option.name), flag(option.name)
            if isinstance(value, float) and not math.isfinite(value):
                raise DataError(f"{name} must be a finite number, not {value}")
            if option.type in (int | None, float | None) and value is not None:
                if value < 0 or not (value or option.metadata["zero"]):
                    least = "at least 0" if option.metadata["zero"] else "above 0"
                    raise DataError(f"{name} must be {least}, not {value}")
                if value > _LARGEST:
                    raise DataError(f"{name} must be at most {_LARGEST:,}, not {value}")
        if self.scaler and self.scaling != "none":
            raise DataError("--scaler and --scaling both scale the input; give one of them")
        if self.target_scaler and self.unscaled_output:
            raise DataError("--target-scaler scales the output, so --unscaled-output cannot hold")
        if self.scaler and self.codes:
            raise DataError("--scaler applies to real values, so it cannot go with --codes")

    @classmethod
    def names(cls, *groups: str) -> list[str]:
        return [option.name for option in fields(cls) if option.metadata["group"] in groups]

    def given(self, *groups: str) -> dict[str, Any]:
        """The options of these groups that are not at their default."""
        values = {name: getattr(self, name) for name in self.names(*groups)}
        return {name: v for name, v in values.items() if v != getattr(ImportOptions, name)}

    @property
    def rescales(self) -> bool:
        return bool(self.scaler) or self.scaling != "none" or self.gain != 1 or self.offset != 0


@dataclass(frozen=True)
class Signal:
    """The recipe of a generated input."""

    shape: SignalShape = "sine"
    steps: int | None = None  # None: the model's own length, or 200 where any goes
    sequences: int = 1
    amplitude: float = 1.0  # 1 is the range of a quantized input, or ±1 for a float one
    seed: int = 0
