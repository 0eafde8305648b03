"""What a model's ports tell about the audio that it takes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from gatescope.data.options import ImportOptions
from gatescope.graph.model import Assumption, Model

_FRAMING = "framing"
_RATE_INPUT = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)
#: Silero VAD by its outputs, with the seconds of context before each frame. Version 4 has none.
_SILERO_CONTEXT = {("output", "stateN"): 0.004, ("output", "hn", "cn"): 0.0}
_SILERO_FRAME = 0.032


def rate_of(model: Model) -> tuple[str, int] | None:
    """The input through which the model is told its sample rate, and that rate."""
    for port in model.graph.inputs:
        value = port.default
        if _RATE_INPUT.fullmatch(port.name) and value is not None and value.size == 1:
            return (port.name, int(value.item())) if value.item() >= 1 else None
    return None


def with_framing(model: Model, assume: Mapping[str, str]) -> Model:
    """The model with an assumption on its audio frames, if its ports are those of a known one."""
    if _silero_context(model) is None:
        return model
    value = assume.get(_FRAMING, "silero")
    framing = Assumption(_FRAMING, value, ("silero", "none"), "Framing of audio files")
    return replace(model, assumptions=(*model.assumptions, framing))


def known_framing(model: Model, options: ImportOptions) -> tuple[ImportOptions, str]:
    """The options with the model's assumed framing, unless they state one; and a note on it."""
    is_assumed = any((a.key, a.value) == (_FRAMING, "silero") for a in model.assumptions)
    is_stated = options.frame or options.context is not None or options.audio not in ("auto", "raw")
    if is_stated or not is_assumed or not (told := rate_of(model)):
        return options, ""
    frame, context = (round(s * told[1]) for s in (_SILERO_FRAME, _silero_context(model) or 0))
    note = "That is Silero VAD's framing, assumed from the model's ports."
    return replace(options, audio="raw", frame=max(frame, 1), context=context), note


def _silero_context(model: Model) -> float | None:
    if not {"input", "sr"} <= {port.name for port in model.graph.inputs}:
        return None
    return _SILERO_CONTEXT.get(tuple(port.name for port in model.graph.outputs))
