"""Whether a layer can be written, and whether its target would compute it properly."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.checking.overflow import ARM64, norm_overflows
from gatescope.compatibility import defects_in, forgotten_state
from gatescope.edits.toggles import coupled, uncoupled
from gatescope.errors import UnsupportedError
from gatescope.findings import Severity
from gatescope.formats.tflite.operands import ACTIVATIONS, BASIC_OPERANDS, FORMS, SEQUENCE_LSTM
from gatescope.formats.tflite.write_layer import with_fused_origin
from gatescope.host.installed_build import installed_build
from gatescope.host.litert_interpreters import Target, installed
from gatescope.layers import RUNTIME_NAMES, RUNTIMES, TARGETS, Cell, Layer, Runtime
from gatescope.layers.activation import IDENTITY
from gatescope.layers.runtime import builds_of
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.variant import Variant
from gatescope.runtimes import fused, plan_layer

KEEPS_STATE = (
    "A fused operator keeps its state from call to call. Reset it between sequences: "
    "reset_all_variables() in LiteRT, Reset() in TFLite Micro."
)
_SAMPLE = Budget(1 << 22, calls=2048)
_FUSED_NORM_EPSILON = 1e-8


def check_writable(layer: Layer) -> None:
    """Refuse what exists only inside Gatescope."""
    if layer.precision == "simulated":
        raise UnsupportedError(
            f"{layer.id}: simulated quantization runs in no runtime, so it cannot be exported"
        )
    if any(cell.forced for cell in layer.cells):
        raise UnsupportedError(f"{layer.id}: forced gates and silenced units cannot be exported")


def fusion_obstacle(layer: Layer) -> str | None:
    """Why LiteRT's fused operators cannot hold this layer, if so."""
    if layer.precision == "portable":
        return "it is portable; `quantize` writes whole models of such layers"
    if layer.own_operators is not None:
        return "its separate quantized operators compute other values; choose a precision for it"
    for cell in map(_led_by_forget_gate, layer.cells):
        if feature := fused.foreign_feature(cell):
            return f"LiteRT has no fused operator for {feature}"
        activation = fused.activation_of(cell)
        if activation not in ACTIVATIONS or (cell.kind, activation) == ("lstm", IDENTITY):
            return f"LiteRT's fused {cell.kind.upper()} has no {activation} activation"
        if cell.layer_norm and cell.formats is None and cell.norm_epsilon != _FUSED_NORM_EPSILON:
            return f"LiteRT's layer norm has an epsilon of 1e-8, not {cell.norm_epsilon:g}"
    if layer.precision == "hybrid" and layer.origin.operator == "DynamicQuantizeLSTM":
        return "ONNX Runtime's dynamic quantization differs from LiteRT's; choose a precision"
    return None


def as_written(layer: Layer) -> Layer:
    """The layer as LiteRT's operators will hold it."""
    check_writable(layer)
    if obstacle := fusion_obstacle(layer):
        raise UnsupportedError(f"{layer.id} cannot be written as a fused operator: {obstacle}")
    layer = with_fused_origin(replace(layer, cells=tuple(map(_led_by_forget_gate, layer.cells))))
    origin, cell = layer.origin, layer.cells[-1]
    if origin.operands == BASIC_OPERANDS and layer.precision != "uint8" and layer.kind == "lstm":
        origin = replace(origin, operands=FORMS["LSTM"].operand_counts[-1])
    if origin.operator == "BIDIRECTIONAL_SEQUENCE_LSTM" and (cell.formats or cell.layer_norm):
        if cell.aux_inputs or cell.reads_aux:
            raise UnsupportedError(
                f"{layer.id}: only the bidirectional operator takes an auxiliary input, and it has "
                "no integer kernel and no layer norm"
            )
        origin = replace(origin, operator=SEQUENCE_LSTM)
    return replace(layer, origin=replace(origin, format="tflite"))


def _led_by_forget_gate(cell: Cell) -> Cell:
    is_led_by_input = cell.kind == "lstm" and "forget_gate" not in cell.gates
    return coupled(uncoupled(cell)) if is_led_by_input else cell


def _needs_micro(layer: Layer) -> bool:
    return layer.precision == "int16x8" and layer.own_operators is None


def target_of(variant: Variant, layer: int | None = None) -> Runtime:
    """The build that a .tflite file of this variant, or of one of its layers, is meant for."""
    parts = variant.resolved if layer is None else [variant.resolved[layer]]
    chosen = variant.settings.runtime
    if chosen in builds_of("tflm"):
        return chosen
    if any(part.runtime == "tflm" or _needs_micro(part.layer) for part in parts):
        return "tflm"
    return chosen if chosen in builds_of("litert") else "litert"


def native_of(target: Runtime) -> Target:
    """The installed runtime that takes the same files as a target."""
    return "tflm" if RUNTIMES[target].family == "tflm" else "litert"


def stand_in_notes(chosen: Runtime | None, native: Target) -> list[str]:
    """A sentence, if the installed build is not the one that the user chose."""
    here = installed_build(native).runtime
    if chosen is None or chosen == here or chosen not in TARGETS:
        return []
    return [
        f"{RUNTIMES[chosen].label} cannot be run here, so the file was checked in "
        f"{RUNTIMES[here].label}, against that build's arithmetic."
    ]


def runtime_to_check_in(target: Runtime, layers: Sequence[Layer]) -> tuple[Target, list[str]]:
    """The target's family, or LiteRT with a note where TFLite Micro is not installed."""
    if installed(native := native_of(target)):
        return native, []
    if any(map(_needs_micro, layers)):
        raise UnsupportedError(
            "an int16x8 LSTM runs only in TFLite Micro, which is needed to check the file; "
            "install gatescope[tflm]"
        )
    return "litert", ["TFLite Micro is not installed, so the file was checked in LiteRT."]


def check_on_data(
    experiment: Experiment, variant: Variant, layers: Sequence[Layer], edited: bool = True
) -> list[str]:
    """As `check_sound`, for what the target gets wrong in these layers only on some data."""
    target, notes = target_of(variant), []
    carried = [layer for layer in layers if layer.index in experiment.carried_layers]
    if finding := forgotten_state(carried, target):
        if edited:
            raise UnsupportedError(f"{finding.message} {finding.remedy}")
        notes.append(f"This defect of the source remains. {finding.message} {finding.remedy}")
    if target == ARM64:
        for each in norm_overflows(Sample.of(experiment, _SAMPLE).experiment, variant):
            if any(layer.index == each.layer for layer in layers):
                notes.append(f"layer{each.layer}: {each.message} {each.remedy} `tune` does that.")
    return notes


def check_sound(layer: Layer, target: Runtime, edited: bool = True) -> list[str]:
    """Refuse a layer that the target would compute wrongly, and return any warnings.

    A layer that is only passed on from the source has its defects named, not refused.
    """
    plan_layer(layer, target)
    errors = defects_of(layer, target, "error")
    if errors and edited:
        raise UnsupportedError(" ".join(errors))
    warnings = [f"This defect of the source remains. {error}" for error in errors]
    warnings += defects_of(layer, target, "warning")
    if native_of(target) == "tflm" and layer.precision == "int8":
        warnings += [f"For TFLite Micro only. {e}" for e in defects_of(layer, "litert", "error")]
    return warnings


def defects_of(layer: Layer, target: Runtime, severity: Severity) -> list[str]:
    """What the target would get wrong in a written layer, as sentences."""
    return [
        f"{layer.id}: {RUNTIME_NAMES[target]} {defect.effect}. {defect.remedy}"
        for defect in defects_in(layer, target)
        if defect.severity == severity
    ]


def first_call_feed(experiment: Experiment, variant: Variant, layer: int) -> Feed:
    """A layer's input in the first call, from a zero state and without a mask."""
    first = Sample.of(experiment, Budget(episodes=1, calls=1)).experiment
    feed = next(first.on(first.data, "reset").feeds(variant, layer, 0))
    return Feed(feed.input, aux=feed.aux)
