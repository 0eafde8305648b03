"""Keras's LSTM, GRU and SimpleRNN cells as this engine's."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.errors import ModelError, UnsupportedError
from gatescope.formats.keras.activations import cell_activation
from gatescope.formats.keras.settings import check_settings
from gatescope.formats.keras.spec import Spec
from gatescope.layers import GATES, Activation, Array, Cell, Gate, Kind, Layer, Origin, Tensor

KINDS: dict[str, Kind] = {
    "LSTM": "lstm",
    "GRU": "gru",
    "SimpleRNN": "rnn",
    "CuDNNLSTM": "lstm",
    "CuDNNGRU": "gru",
}
RECURRENT = (*KINDS, "RNN", "Bidirectional")


def layers_of(spec: Spec) -> list[Layer]:
    """One layer, except for stacked cells and for directions that are not mirror images."""
    for part in spec.walk():
        if part.kind.removesuffix("Cell") not in (*RECURRENT, "StackedRNNCells"):
            raise UnsupportedError(f"{part.label} is not a cell that Gatescope knows")
        check_settings(part)
    if spec.kind != "Bidirectional":
        masked_zero = bool(spec.config.get("zero_output_for_mask")) and not mirrors_mask(spec)
        return [_layer(spec, (cell,), masked_zero) for cell in _cells(spec)]
    forward, backward = (layers_of(direction) for direction in spec.children)
    cells = tuple(layer.cells[0] for layer in (*forward, *backward))
    mirrored = [cell.reverse for cell in cells] == [False, True]
    if mirrored and len({(cell.kind, cell.units, cell.inputs) for cell in cells}) == 1:
        return [_layer(spec, cells, masked_zero=not mirrors_mask(spec.children[1]))]
    return [*forward, *backward]


def mirrors_mask(spec: Spec) -> bool:
    """Whether it zeroes the wrong steps: unrolled backwards, Keras does not turn that mask."""
    settings = ("unroll", "go_backwards", "zero_output_for_mask", "return_sequences")
    return all(map(spec.config.get, settings))


def _layer(spec: Spec, cells: tuple[Cell, ...], masked_zero: bool) -> Layer:
    origin = Origin("keras", spec.kind)
    return Layer(
        0, spec.name, cells, origin=origin, masked_output="zero" if masked_zero else "held"
    )


def _cells(layer: Spec) -> Iterator[Cell]:
    for spec in layer.walk():
        if spec.kind in ("RNN", "StackedRNNCells"):
            continue
        if (kind := KINDS.get(spec.kind.removesuffix("Cell"))) is None:
            raise UnsupportedError(f"{spec.label} cannot serve as a cell")
        config = spec.config
        if len(spec.weights) != 2 + bool(config.get("use_bias", True)):
            raise ModelError(f"the weights of layer {layer.label} are missing or incomplete")
        is_cudnn = spec.kind.startswith("CuDNN")
        gates = config.get("recurrent_activation", "sigmoid")
        yield make_cell(
            layer.name,
            kind,
            from_cudnn(kind, *spec.weights) if is_cudnn else spec.weights,
            cell_activation(gates, spec.version),
            cell_activation(config.get("activation", "tanh"), spec.version),
            reverse=bool(layer.config.get("go_backwards")),
            reset_after=bool(config.get("reset_after", is_cudnn)),  # absent in the oldest files
        )


def from_cudnn(kind: Kind, kernel: Array, recurrent: Array, bias: Array) -> list[Array]:
    """cuDNN keeps each gate's matrix as [units, inputs] in memory, and always two biases."""

    if kernel.ndim != 2 or recurrent.ndim != 2 or kernel.shape[1] % len(GATES[kind]):
        raise ModelError(f"a CuDNN kernel has the shape {list(kernel.shape)}")

    def turned(matrix: Array) -> Array:
        gates = np.hsplit(matrix, len(GATES[kind]))
        return np.hstack([gate.reshape(gate.shape[::-1]).T for gate in gates])

    biases = bias.reshape(2, -1)
    return [turned(kernel), turned(recurrent), biases if kind == "gru" else biases.sum(0)]


def make_cell(
    name: str,
    kind: Kind,
    weights: Sequence[Array],
    gate_activation: Activation,
    activation: Activation,
    *,
    reverse: bool,
    reset_after: bool,
) -> Cell:
    """From a kernel [inputs, gates * units], a recurrent kernel and perhaps a bias."""
    order = GATES[kind]  # Keras's order too
    two_biases = kind == "gru" and reset_after
    kernel, recurrent = weights[:2]
    units = recurrent.shape[0] if recurrent.ndim else 0
    width = len(order) * units
    bias_shape = (2, width) if two_biases else (width,)
    bias = weights[2] if len(weights) > 2 else np.zeros(bias_shape, np.float32)
    expected = ((*kernel.shape[:1], width), (units, width), bias_shape)
    roles = ("kernel", "recurrent_kernel", "bias")
    for role, array, shape in zip(roles, (kernel, recurrent, bias), expected, strict=True):
        if array.shape != shape:
            raise ModelError(
                f"tensor '{name}/{role}' has shape {list(array.shape)}; expected {list(shape)}"
            )

    def gate(k: int) -> Gate:
        def own(array: Array, role: str) -> Tensor:
            part = array[..., k * units : (k + 1) * units].T
            return Tensor(np.ascontiguousarray(part, np.float32), name=f"{name}/{role}")

        is_gate = order[k].endswith("_gate")
        apart = two_biases and not is_gate
        return Gate(
            own(kernel, "kernel"),
            own(recurrent, "recurrent_kernel"),
            own(bias[0] if apart else np.atleast_2d(bias).sum(0), "bias"),
            gate_activation if is_gate else activation,
            recurrent_bias=own(bias[1], "bias") if apart else None,
        )

    gates = {gate_name: gate(k) for k, gate_name in enumerate(order)}
    if kind == "lstm":
        return Cell(kind, gates, reverse, cell_activation=activation)
    return Cell(kind, gates, reverse, reset_after=reset_after or kind == "rnn")
