"""How plots name signals and their options."""

from gatescope.layers import Layer
from gatescope.run.saturation import counted_signals

ORDERINGS = {
    "index": "Units in order",
    "error": "Units by error",
    "saturation": "Units by saturation",
    "similarity": "Units by similarity",
}
INPUT_STYLES = {
    "features": "Input as features",
    "waveform": "Input as waveform",
    "spectrogram": "Input as spectrogram",
    "image": "Input as image rows",
}
#: Each value's text and tooltip.
SHOWINGS = {
    "reference": ("Reference", "The float reference"),
    "subject": ("Quantized", "The chosen precision, in the chosen runtime's arithmetic"),
    "error": ("Difference", "Quantized minus reference"),
    "pinned": ("Pinned Run", "A pinned run of this model"),
    "change": ("Live − Pinned", "This run minus a pinned run of this model"),
    "beside": ("Side by Side", "The output and the prediction of every run, one above the other"),
}
MEASURES = {
    "rms": ("RMS", "The root of the mean squared error over the units"),
    "max": ("Maximum", "The largest error of any unit"),
    "sqnr": ("SQNR", "The reference's power over the error's, in decibels; higher is better"),
}
SATURATION_FORMS = {
    "where": ("Where", "Which units saturate at each step"),
    "share": ("How many", "The share of units that saturate at each step"),
}


KEEP_TIP = "Leave this unit's curves in place while you select others"
PIN_TIP = "Keep this run beside later edits, or beside the next model that you open"
FIT_TIP = "When zoomed in, scale each of a unit's curves to the steps in sight"
_SHORT_NAMES = {
    "reference": "ref.",
    "quantized": "quant.",
    "unedited": "was",
    "live run": "live",
    "this run": "value",
    "accumulated": "total",
    "one step": "1 step",
}


def short_name(curve: str) -> str:
    """A curve's name where it shares a narrow line with its value."""
    plain = curve.removesuffix(" gate").removeprefix("live ").replace("float", "f")
    return _SHORT_NAMES.get(curve, plain.replace(":", ""))


def signal_title(signal: str) -> str:
    return signal.replace("_", " ")


def unit_name(signal: str) -> str:
    return "feature" if signal == "input" else "unit"


def main_signals(layer: Layer) -> tuple[str, ...]:
    """The signals that always get a map. An RNN has no gates, so its sum gets one."""
    return ("input", "sum", "output") if layer.kind == "rnn" else counted_signals(layer)
