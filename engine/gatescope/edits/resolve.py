"""From a shipped layer and the user's settings to the layer that runs."""

from dataclasses import dataclass

from gatescope.edits.keys import STRUCTURE_GROUPS, group_of
from gatescope.edits.options import has_effect, missing_part
from gatescope.edits.parameters import parameter_notes, with_parameters
from gatescope.edits.precision import converted, reachable, restates
from gatescope.edits.probes import apply_probes
from gatescope.edits.settings import Edits, Settings
from gatescope.edits.structure import clipped, has_same_options, toggled, unedited
from gatescope.errors import UnsupportedError
from gatescope.layers import RUNTIME_NAMES, Layer, Runtime
from gatescope.quantize.calibration import Calibration
from gatescope.quantize.floats import as_float, has_converter_clip


@dataclass(frozen=True, eq=False)
class Resolved:
    layer: Layer
    runtime: Runtime
    what_if: bool  # False only if `layer` is the file's own
    notes: tuple[str, ...] = ()  # what was invented, dropped or ignored

    @property
    def arithmetic(self) -> str:
        """As in "int8, LiteRT arithmetic"."""
        if self.layer.precision == "simulated":
            return "simulated quantization"
        if self.runtime == "textbook":
            return self.layer.precision
        return f"{self.layer.precision}, {RUNTIME_NAMES[self.runtime]} arithmetic"


def resolve(layer: Layer, settings: Settings, calibration: Calibration) -> Resolved:
    """Apply checked edits. The same arguments always give the same layer."""
    edits = {name: v for name, v in settings.edits_of(layer.id).items() if name != "precision"}
    asked = settings.precision_of(layer.id)
    wanted = layer.precision if asked == "shipped" else asked
    # Asking a spelled-out layer for its own precision asks for the fused operator.
    wants_fused = layer.own_operators is not None and asked != "shipped"
    if not edits and wanted == layer.precision and not wants_fused:
        return Resolved(layer, _runtime(layer, layer, settings.runtime), what_if=False)

    precision, substitution = reachable(layer, wanted)
    idle = [name for name in edits if not has_effect(name, precision)]
    edits = {name: value for name, value in edits.items() if name not in idle}
    from_reference = precision == "portable" and _gains_from_reference(layer, edits, calibration)
    if from_reference:
        edits["weights"] = "reference"
    shaped, toggle_notes = toggled(layer, edits, calibration)
    shaped = clipped(with_parameters(shaped, edits, calibration.memo), edits, calibration)
    lacks = ((name, missing_part(name, layer, shaped, edits, precision)) for name in edits)
    unmet = {name: why for name, why in lacks if why}
    edits = {name: value for name, value in edits.items() if name not in unmet}
    requantized = any(group_of(name) not in STRUCTURE_GROUPS for name in edits)
    reshaped = shaped is not unedited(layer, calibration)
    result, notes = layer, [*toggle_notes, *parameter_notes(shaped)]
    if precision != layer.precision or reshaped or requantized or layer.own_operators:
        result, conversion_notes = converted(shaped, precision, edits, calibration)
        result = layer if restates(result, layer) else result
        notes += [substitution] if substitution else []
        notes += ["The weights were rounded from the reference's."] if from_reference else []
        notes += conversion_notes
    result, probe_notes = apply_probes(result, edits)
    notes += probe_notes
    if idle:
        notes.append(f"These edits have no effect on this {precision} layer: {', '.join(idle)}.")
    notes += [f"The edit of {name} has no effect. {why}" for name, why in unmet.items()]
    runtime = _runtime(layer, result, settings.runtime)
    return Resolved(result, runtime, result is not layer, tuple(notes))


def _gains_from_reference(layer: Layer, edits: Edits, calibration: Calibration) -> bool:
    """Whether a reference has finer weights than the layer, and the user has not chosen any."""
    source = calibration.source
    if source is None or "weights" in edits or layer.precision in ("float32", "portable"):
        return False
    return all(map(has_same_options, source.cells, layer.cells))


def resolve_reference(
    layer: Layer, settings: Settings, calibration: Calibration, own_weights: bool = False
) -> Resolved:
    """The float truth for `resolve`'s layer: with its edits that `changes_model`.

    It is the reference file's layer, unless there is none, toggles have reshaped this one, or
    `own_weights` asks for this one.
    """
    edits = settings.edits_of(layer.id)
    truth, toggle_notes = toggled(layer, edits, calibration)
    notes = []
    source = layer if own_weights else calibration.source or layer
    if not toggle_notes:
        truth = unedited(source, calibration)
    elif source is not layer:
        notes.append("The reference file lacks these toggles, so the layer's own weights are used.")
    if has_converter_clip(truth):
        truth = clipped(truth, {"cell_clip": 0.0}, calibration)
        notes.append("The reference leaves out the cell clip of 10 that the converter added.")
    exact = calibration.memo.get(("float", truth), lambda: as_float(truth))
    edited, _ = apply_probes(with_parameters(exact, edits, calibration.memo), edits)
    return Resolved(edited, "textbook", bool(toggle_notes) or edited is not exact, tuple(notes))


def _runtime(shipped: Layer, layer: Layer, asked: Runtime | None) -> Runtime:
    own = layer.origin.runtime
    if layer.own_operators is not None:
        if asked not in (None, own):
            raise UnsupportedError(
                f"{layer.id} is spelled out in separate operators, which only "
                f"{RUNTIME_NAMES[own]} runs here; choose a precision for a fused what-if"
            )
        return own
    if layer.precision == "portable":
        return asked or "litert"
    is_float = layer.precision in ("float32", "float16")
    if layer.precision == "simulated" or (is_float and layer.origin.spelled_out):
        return "textbook"
    if asked is not None or is_float or layer is shipped:
        return asked or own
    if layer.precision == "int16x8":
        return "tflm"
    stays_on_android = own in ("nnapi", "armnn") and layer.precision == "int8"
    return own if layer.precision == shipped.precision or stays_on_android else "litert"
