"""A model that is one operator: its ports are the operator's own operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.program import LayerResult, Port, Program, Rest, Values
from gatescope.layers import Array, IntegerFormats, Layer, Quantization, State, Tensor
from gatescope.layers.trace import Feed

#: The order of the [batch, units] blocks in LSTM's scratch buffer.
_SCRATCH_GATES = ("input_gate", "candidate", "forget_gate", "output_gate")


@dataclass(frozen=True, eq=False)
class Frame:
    """How the operator's tensors are laid out, and the states that it starts from."""

    layer: Layer
    axes: str  # of its input and output: "bf" for one step a call, else "btf" or "tbf"
    initial: tuple[State, ...]
    inputs: Mapping[str, int]  # the width of "input" and any "aux_input"
    outputs: Sequence[str]

    @property
    def rows(self) -> int:
        return self.initial[0].output.shape[0]


class OperatorGraph:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        shipped = self.program([frame.layer], "shipped", {})
        self.inputs, self.outputs = shipped.inputs, shipped.outputs
        self.streaming = frame.axes == "bf"

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> Program:
        if edited:
            raise UnsupportedError("an operator's outputs are its layer's; edit the layer's scales")
        frame, (layer,) = self._frame, layers
        as_shipped = rest == "shipped" and not layer.output_maps
        formats = layer.cells[0].formats if as_shipped and frame.layer.cells[0].formats else None
        is_half = as_shipped and layer.precision == frame.layer.precision == "float16"

        def port(name: str, width: int) -> Port:
            axes = "bf" if "state" in name else frame.axes
            sizes = {"b": frame.rows, "t": None, "f": width}
            quantization = _format_of(name, formats) if formats else None
            dtype = quantization.dtype if quantization else np.dtype("f2" if is_half else "f4")
            batch_axis = None if name == "scratch_buffer" else axes.index("b")
            time_axis = axes.index("t") if "t" in axes else None
            shape = tuple(sizes[axis] for axis in axes)
            return Port(name, shape, dtype, quantization, batch_axis, time_axis)

        inputs = tuple(port(*pair) for pair in frame.inputs.items())
        outputs = tuple(port(name, _width_of(name, frame.layer)) for name in frame.outputs)
        return Program(inputs, outputs, (_OperatorSite(frame, inputs, outputs),))


def _format_of(name: str, formats: IntegerFormats) -> Quantization:
    by_name = {"input": formats.input, "output": formats.output, "cell_state_out": formats.cell}
    return by_name.get(name, formats.state)


def _width_of(name: str, layer: Layer) -> int:
    cell = layer.cells[name.startswith("bw_")]
    if name == "scratch_buffer":
        return len(cell.gates) * cell.units
    return layer.outputs if name == "output" else cell.units if "cell" in name else cell.outputs


@dataclass(frozen=True, eq=False)
class _OperatorSite:
    frame: Frame
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    layer: int = 0
    continues: bool = True

    @property
    def needs_cell(self) -> bool:
        return "scratch_buffer" in self.frame.outputs

    def feed(self, values: Values, calls: int) -> Feed:
        def sequences(port: Port) -> Tensor:
            x = values[port.name].swapaxes(1, 2) if self.frame.axes == "tbf" else values[port.name]
            return Tensor(x.reshape(calls * self.frame.rows, -1, x.shape[-1]), port.quantization)

        main, *aux = map(sequences, self.inputs)
        each_call = np.tile(np.arange(self.frame.rows), calls)
        state = tuple(initial[each_call] for initial in self.frame.initial)
        return Feed(main, state, aux=aux[0] if aux else None, call_rows=self.frame.rows)

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        published = {}
        for port in self.outputs:
            if port.name == "scratch_buffer":
                array = self._scratch(result, calls)
            else:
                array = self._result(port.name, result).encoded(port.quantization)
                array = array.reshape(calls, self.frame.rows, *array.shape[1:])
            if port.time_axis == 0:
                array = array.swapaxes(1, 2)
            elif port.time_axis is None:
                array = array.reshape(calls, self.frame.rows, -1)
            published[port.name] = array.astype(port.dtype, copy=False)
        return published

    def _result(self, name: str, result: LayerResult) -> Tensor:
        state = result.state[name.startswith("bw_")]
        if "state" in name:
            return state.cell if "cell" in name and state.cell else state.output
        forward = self.frame.layer.cells[0].outputs
        halves = {"fw_output": slice(forward), "bw_output": slice(forward, None)}
        return result.output[..., halves.get(name, slice(None))]

    def _scratch(self, result: LayerResult, calls: int) -> Array:
        present = (gate for gate in _SCRATCH_GATES if gate in self.frame.layer.cells[0].gates)
        return np.hstack([result.gates[gate].real.reshape(calls, -1) for gate in present])
