"""What the fused recurrent operators of LiteRT, TFLite Micro, NNAPI and Arm NN have in common."""

import math

from gatescope.errors import UnsupportedError
from gatescope.layers import RUNTIME_NAMES, Activation, Cell, IntegerFormats, Layer, Runtime
from gatescope.layers.activation import IDENTITY, SIGMOID

#: The cell exponents for which the integer LSTM has a tanh: Q0.15 to Q6.9, or ±1 to ±64.
CELL_EXPONENTS = range(-15, -8)


def refusal(layer: Layer, runtime: Runtime, reason: str) -> UnsupportedError:
    """The error for what a runtime cannot run. `reason` follows the runtime's name."""
    return UnsupportedError(f"{layer.id}: {RUNTIME_NAMES[runtime]} {reason}")


def is_fused(layer: Layer) -> bool:
    """Whether the file holds the layer as one such operator, leaving a converter no choice."""
    return layer.origin.format in ("tflite", "operator") and not layer.origin.spelled_out


def is_bidirectional_operator(layer: Layer) -> bool:
    return is_fused(layer) and layer.origin.operator.startswith("BIDIRECTIONAL")


def activation_of(cell: Cell) -> Activation:
    """The one activation that a fused LSTM or RNN operator lets a model choose."""
    return cell.gates["candidate" if cell.kind == "lstm" else "output"].activation


def foreign_feature(cell: Cell) -> str | None:
    """Something about the cell that none of these operators can express."""
    if cell.kind == "gru":
        return "a GRU"
    if cell.sum_clip:
        return "a clip on the gate sums"
    if cell.kind == "rnn":
        return None
    if "forget_gate" not in cell.gates:
        return "a forget gate tied to the input gate"
    if any(gate.activation != SIGMOID for name, gate in cell.gates.items() if name != "candidate"):
        return "gates that are not sigmoids"
    if cell.cell_activation != activation_of(cell):
        return "different activations for the candidate and the cell"
    return None


def runs_spelled_out(layer: Layer, cell: Cell, activations: tuple[Activation, ...]) -> bool:
    """Whether a float cell would reach a runtime with these activations as primitive operators."""
    if layer.origin.spelled_out or foreign_feature(cell):
        return True
    # No fused LSTM computes a linear activation properly, so no converter chooses one for it.
    is_linear_lstm = cell.kind == "lstm" and activation_of(cell) == IDENTITY
    return not is_fused(layer) and (is_linear_lstm or activation_of(cell) not in activations)


def cell_exponent(formats: IntegerFormats) -> int | None:
    """The cell's scale as a power of two, to the runtimes' tolerance; None if it is not one."""
    exponent = math.log2(formats.cell.scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def check_integer_lstm(layer: Layer, cell: Cell, runtime: Runtime) -> None:
    feature = "an RNN" if cell.kind == "rnn" else foreign_feature(cell)
    if cell.aux_inputs:
        feature = "auxiliary weights"
    if feature:
        raise refusal(layer, runtime, f"has no integer operator for {feature}")
