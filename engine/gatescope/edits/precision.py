"""The second half of resolving: takes an edited layer to a precision."""

from dataclasses import replace
from functools import partial

import numpy as np

from gatescope.edits.options import recipe_options
from gatescope.edits.settings import Edits
from gatescope.edits.toggles import coupled, uncoupled
from gatescope.errors import UnsupportedError
from gatescope.layers import Cell, Layer, Origin, Precision
from gatescope.quantize import recipes
from gatescope.quantize.calibration import Calibration, Statistics
from gatescope.quantize.floats import as_float, float_weights
from gatescope.quantize.formats import FormatChooser

Converted = tuple[Layer, tuple[str, ...]]


def reachable(shipped: Layer, wanted: Precision) -> tuple[Precision, str | None]:
    """The precision that an edited layer can have, and why if it is not the one wanted."""
    if wanted == "uint8":
        return "int8", "The uint8 kernel has fixed options and scales, so this runs as int8."
    if wanted == "portable" and (lacking := recipes.portable_obstacle(shipped)):
        raise UnsupportedError(f"{shipped.id} cannot be portable: it has {lacking}")
    has_kernel = shipped.precision == wanted and not shipped.origin.spelled_out
    if has_kernel or wanted not in ("int8", "int16x8", "hybrid"):
        return wanted, None
    obstacle = recipes.integer_obstacle(shipped.cells[0])
    if obstacle is None or (wanted, shipped.kind) == ("hybrid", "rnn"):
        return wanted, None
    return "simulated", f"Quantization is simulated, because {obstacle}."


def converted(
    layer: Layer, precision: Precision, edits: Edits, calibration: Calibration
) -> Converted:
    """`layer` is toggled and clipped, and still has its shipped precision and origin."""
    if precision in ("float32", "float16"):
        dtype = np.float32 if precision == "float32" else np.float16
        cells = tuple(replace(float_weights(cell, dtype), formats=None) for cell in layer.cells)
        return replace(layer, cells=cells, precision=precision, own_operators=None), ()
    notes = []
    options = recipe_options(layer, edits, precision)
    if precision == "portable":
        layer = calibration.memo.get(("spelled out", layer), partial(_spelled_out, layer))
    elif precision != "simulated" and not _keeps_its_operator(layer, precision):
        if layer.own_operators is not None:
            notes.append("The file's separate operators were replaced by one fused operator.")
        source = layer
        layer = calibration.memo.get(("fused", layer, precision), lambda: _fused(source, precision))

    def measure() -> tuple[Statistics, ...]:
        return calibration.measure(calibration.memo.get(("float", layer), lambda: as_float(layer)))

    def convert(direction: int, cell: Cell) -> Cell:
        chooser = FormatChooser(cell, direction, options, measure)
        if precision == "simulated":
            return recipes.simulated_cell(chooser, calibration.memo)
        if precision == "portable":
            # Imported here because it pulls in the .tflite schema, which start-up does without.
            from gatescope.quantize.portable import portable_cell

            return portable_cell(chooser, calibration.memo)
        if precision == "hybrid":
            return recipes.hybrid_cell(chooser, calibration.memo)
        return recipes.integer_cell(chooser, calibration.memo, 16 if precision == "int16x8" else 8)

    cells = tuple(convert(*pair) for pair in enumerate(layer.cells))
    if precision != "hybrid" and (options.recalibrate or layer.cells[0].formats is None):
        method = "min/max" if options.percentile == 100 else f"percentile {options.percentile:g}"
        notes.append(f"Ranges were calibrated on {calibration.coverage()}, by {method}.")
        if calibration.is_constant:
            notes.append("That input is constant, so these ranges will not fit real data.")
    return replace(layer, cells=cells, precision=precision, own_operators=None), tuple(notes)


def _keeps_its_operator(layer: Layer, precision: Precision) -> bool:
    """Whether the file's own operator, codes and formats carry over to this precision."""
    if layer.origin.spelled_out or layer.origin.format == "onnx":
        return False
    return precision == layer.precision or {precision, layer.precision} == {"int8", "int16x8"}


def _spelled_out(layer: Layer) -> Layer:
    """As built-in operators. Only a file that is portable already has formats worth keeping."""
    if layer.precision == "portable":
        return layer
    cells = tuple(replace(cell, formats=None) for cell in layer.cells)
    operator = "primitives" if layer.origin.single_step else "WHILE"
    origin = replace(layer.origin, operator=operator, runtime="litert", spelled_out=True)
    return replace(layer, cells=cells, origin=origin)


def _fused(layer: Layer, precision: Precision) -> Layer:
    """In the form that LiteRT's operator takes: float weights, and CIFG led by the forget gate."""

    def prepared(cell: Cell) -> Cell:
        cell = replace(float_weights(cell), formats=None)
        led_by_input = cell.kind == "lstm" and "forget_gate" not in cell.gates
        return coupled(uncoupled(cell)) if led_by_input else cell

    origin = _fused_origin(layer, precision)
    return replace(layer, cells=tuple(map(prepared, layer.cells)), origin=origin)


def _fused_origin(layer: Layer, precision: Precision) -> Origin:
    hybrid = precision == "hybrid"
    origin = replace(layer.origin, asymmetric_inputs=hybrid, intermediates=0 if hybrid else 5)
    if origin.format in ("tflite", "operator") and not origin.spelled_out:
        return origin
    operator = f"UNIDIRECTIONAL_SEQUENCE_{layer.kind.upper()}"
    return replace(
        origin, operator=operator, runtime="litert", spelled_out=False, single_step=False
    )


def restates(edited: Layer, shipped: Layer) -> bool:
    """Whether the edits merely repeated what the file has."""

    def described(cell: Cell) -> tuple[object, ...]:
        tensors = [
            (gate, role, role == "bias" or tensor.quantization, tensor.data.tobytes())
            for gate, role, tensor in cell.tensors()
        ]
        return cell.formats, cell.cell_clip, cell.projection_clip, tensors

    return (
        edited.precision == shipped.precision
        and shipped.own_operators is None
        and list(map(described, edited.cells)) == list(map(described, shipped.cells))
    )
