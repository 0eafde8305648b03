"""What the settings panel lists, and what its requests mean. No Qt here."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from gatescope.api.session import Session
from gatescope.edits.fields import Field, format_fields, layer_fields
from gatescope.edits.keys import NEUTRAL, Key, group_of
from gatescope.edits.options import defaults
from gatescope.edits.settings import PRECISION_CHOICES, EditValue, Settings, StateMode
from gatescope.layers import RUNTIMES, TARGETS, Layer, Quantization, Runtime
from gatescope.layers.runtime import Device
from gatescope.run.experiment import opening_settings
from gatescope_app.models.preview import Preview
from gatescope_app.views.settings.slider_scales import is_scale

OWN_RUNTIME = "own"
OPTIONS = ("cifg", "peephole", "projection", "layer_norm")

#: A section for each group of fields: its title, whether it starts open, and its tooltip.
SECTIONS = {
    "options": ("Cell options", True, "Rewire this LSTM, without training it again."),
    "memory": ("Weights and biases", True, "Change the trained values, and see the gates answer."),
    "parameters": (
        "Every gate",
        False,
        "Shift or set a bias, multiply a matrix, or force a gate. W weighs the input, and R the "
        "last output.",
    ),
    "arithmetic": ("Arithmetic", True, "The number format, and whose integer arithmetic runs it."),
    "signals": (
        "Scales",
        True,
        "real = scale × (code − zero point). Without a projection, hidden is the output.",
    ),
    "clips": ("Clips", True, "Limits that the model applies on purpose."),
    "bits": ("Bit widths", True, "How many bits the simulation gives each signal."),
    "calibration": ("Calibration", False, "How ranges are measured, and how weights are rounded."),
    "sums": ("Gate sum scales", False, "The formats of the gates' sums, before layer norm."),
    "weights": ("Weight ranges", False, "W weighs the input, and R the last output."),
    "outputs": ("Rest of the model", False, "Formats outside the recurrent layers."),
}
#: The edit that most decides how long each kind of layer remembers. It is always in sight.
MEMORY_EDITS = {
    "lstm": "forget_gate_bias_shift",
    "gru": "update_gate_bias_shift",
    "rnn": "recurrent_weights_factor",
}
_DEVICES = (OWN_RUNTIME, *get_args(Device))


def form_fields(
    session: Session,
    settings: Settings,
    layer: Layer,
    formats: Mapping[str, Quantization],
    runtime: Runtime,
) -> dict[str, list[Field]]:
    """By group. `layer`, `formats` and `runtime` are those that the settings give."""
    groups = {"arithmetic": _arithmetic_fields(session, settings, runtime)}
    for field in layer_fields(session.model.layers[layer.index], layer, settings):
        group = "parameters" if field.key.group == "probes" else field.key.group
        is_lead = field.key.name == MEMORY_EDITS[layer.kind]
        groups.setdefault("memory" if is_lead else group, []).append(field)
    # One layer needs no precision of its own, and only portable has second products.
    idle = {f"{layer.id}.precision"} if len(session.model.layers) == 1 else set()
    groups["arithmetic"] = [
        field
        for field in groups["arithmetic"]
        if field.edited or field.name == "runtime" or not (field.disabled or field.name in idle)
    ]
    groups["outputs"] = [_after_owner(field) for field in format_fields(formats, settings)]
    if all(field.disabled and not field.edited for field in groups["bits"]):
        del groups["bits"]
    if layer.kind != "lstm":
        del groups["options"]
    else:  # the switches first, so that a row which one of them adds moves none of the others
        groups["options"].sort(key=lambda field: field.key.type is not bool)
    return groups


def fields_of(preview: Preview) -> dict[str, list[Field]]:
    """As the layer ran."""
    variant, layer = preview.variant, preview.layer
    ran = layer, variant.program.formats, variant.resolved[layer.index].runtime
    return form_fields(preview.session, preview.settings, *ran)


def undoable_fields(session: Session, settings: Settings, layer: int) -> dict[str, list[Field]]:
    """For settings that give no layer at all: the choices that may be to blame."""
    model = session.model
    groups = form_fields(
        session,
        settings,
        model.layers[layer],
        session.experiment.prepared.shipped_formats,
        model.layers[layer].origin.runtime,
    )
    return {
        group: [
            replace(field, value=settings.edits.get(field.name, field.value))
            for field in fields
            if field.edited or group in ("arithmetic", "options")
        ]
        for group, fields in groups.items()
    }


def without_scales(settings: Settings) -> Settings:
    """The settings under which each scale and range has the value that its slider centres on."""
    return settings.edited(dict.fromkeys(filter(is_scale, settings.edits)))


def has_option(layer: Layer, option: str) -> bool:
    return bool(getattr(layer.cells[0], option))


def without_restatement(
    layer: Layer, settings: Settings, name: str, value: EditValue | None
) -> EditValue | None:
    """None for a choice set back to what it is anyway, so that it no longer counts as edited."""
    part, asked = name.partition(".")[2], settings.precision_of(layer.id)
    if part == "precision":
        return None if value == settings.precision else value
    if group_of(part) == "parameters" and value == NEUTRAL.get(part.rpartition("_")[2]):
        return None
    if not isinstance(value, bool):
        return value
    usual = defaults(layer, layer.precision if asked == "shipped" else asked).get(part, False)
    return None if value == (has_option(layer, part) if part in OPTIONS else usual) else value


def calibration_edits(layer: Layer, settings: Settings) -> dict[str, EditValue | None]:
    """The edits that measure every signal's range on the input afresh."""
    edits = settings.edits_of(layer.id)
    changes: dict[str, EditValue | None] = {
        name: None for name in edits if group_of(name) in ("signals", "sums")
    }
    if edits.get("calibration", "shipped") == "shipped" and "percentile" not in edits:
        changes["calibration"] = "minmax" if layer.cells[0].formats else None
    return {f"{layer.id}.{name}": value for name, value in changes.items()}


def builds_for(device: str | None) -> tuple[Runtime, ...]:
    """The usual one comes first."""
    return tuple(runtime for runtime in TARGETS if RUNTIMES[runtime].device == device)


def _arithmetic_fields(session: Session, settings: Settings, runtime: Runtime) -> list[Field]:
    def choice(name: str, hint: str, choices: tuple[str, ...], value: str, edited: bool) -> Field:
        key = Key(name, name.capitalize(), "calibration", str, hint, choices=choices)
        return Field(name, key, value, edited)

    runtime = settings.runtime or runtime
    device = settings.runtime and RUNTIMES[settings.runtime].device
    hint = "Whose arithmetic to reproduce"
    key = Key(
        "runtime", "Build", "calibration", str, hint, choices=builds_for(device) or (runtime,)
    )
    build = Field("runtime", key, runtime, False)
    return [
        choice(
            "precision",
            "The number format that every recurrent layer runs in",
            PRECISION_CHOICES,
            settings.precision,
            settings.precision not in ("shipped", opening_settings(session.model).precision),
        ),
        choice(
            "target",
            "Where the model will run",
            _DEVICES,
            device or OWN_RUNTIME,
            settings.runtime is not None,
        ),
        build if device else replace(build, disabled="Choose a target to see its builds."),
        choice(
            "state",
            "Whether each call of the model starts afresh or continues the one before",
            get_args(StateMode),
            "carry" if session.experiment.carry else "reset",
            session.sources.state is not None,
        ),
    ]


def _after_owner(field: Field) -> Field:
    owner = re.sub(r"(\d+)", r" \1", field.name.partition(".")[0]).capitalize()
    label = f"{owner} {field.key.label.lower()}"
    return replace(field, key=replace(field.key, label=label))
