"""A model that is one operator: its ports are the operator's own operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.graph.cut import Cut, Link
from gatescope.graph.model import CutGraph
from gatescope.graph.program import Port, Program, Rest, Values
from gatescope.graph.site import LayerResult, Site
from gatescope.graph.structure import Draft, Operand, Operator
from gatescope.layers import IntegerFormats, Layer, Quantization, State

_SCRATCH = "scratch_buffer"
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

    def axes_of(self, name: str) -> str:
        return "bf" if "state" in name else self.axes


class OperatorGraph(CutGraph):
    """One NNAPI operator. Its ports take the formats of the layer, however that is edited."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        shipped = self.program([frame.layer], "shipped", {})
        (site,) = shipped.sites
        super().__init__(
            site.graph, [site.cut], shipped.inputs, shipped.outputs, frame.axes == "bf"
        )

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
            axes = frame.axes_of(name)
            sizes = {"b": frame.rows, "t": None, "f": width}
            quantization = _format_of(name, formats) if formats else None
            dtype = quantization.dtype if quantization else np.dtype("f2" if is_half else "f4")
            batch_axis = None if name == _SCRATCH else axes.index("b")
            time_axis = axes.index("t") if "t" in axes else None
            shape = tuple(sizes[axis] for axis in axes)
            return Port(name, shape, dtype, quantization, batch_axis, time_axis)

        inputs = tuple(port(*pair) for pair in frame.inputs.items())
        outputs = tuple(port(name, _width_of(name, frame.layer)) for name in frame.outputs)
        return Program(inputs, outputs, (_site(frame, inputs, outputs),))


def _format_of(name: str, formats: IntegerFormats) -> Quantization:
    by_name = {"input": formats.input, "output": formats.output, "cell_state_out": formats.cell}
    return by_name.get(name, formats.state)


def _width_of(name: str, layer: Layer) -> int:
    cell = layer.cells[name.startswith("bw_")]
    if name == _SCRATCH:
        return len(cell.gates) * cell.units
    return layer.outputs if name == "output" else cell.units if "cell" in name else cell.outputs


def _site(frame: Frame, inputs: Sequence[Port], outputs: Sequence[Port]) -> Site:
    draft = Draft()
    given, results = (
        [draft.add(Operand.declared(p.name, p.dtype, p.shape, p.quantization)) for p in ports]
        for ports in (inputs, outputs)
    )
    reads = [Link(given[0], frame.axes), *(Link(t, frame.axes, "aux") for t in given[1:])]
    for k, state in enumerate(frame.initial):
        start = Link(
            draft.add(Operand.constant(state.output, "state")), "bf", "output", direction=k
        )
        reads.append(start)
        if state.cell is not None:
            cell = draft.add(Operand.constant(state.cell, "cell"))
            reads.append(replace(start, tensor=cell, signal="cell"))
    named = zip(results, frame.outputs, strict=True)
    writes = tuple(_result(t, name, frame.axes_of(name)) for t, name in named if name != _SCRATCH)
    operands = tuple(link.tensor for link in reads)
    draft.operators.append(Operator(frame.layer.name, operands, tuple(results)))
    kind = _SiteWithScratch if _SCRATCH in frame.outputs else Site
    return kind(
        draft.finish(given, results), Cut(frame.layer, frozenset({0}), tuple(reads), writes)
    )


def _result(tensor: int, name: str, axes: str) -> Link:
    if name == "output":
        return Link(tensor, axes, "output")
    link = Link(tensor, axes, "output", direction=int(name.startswith("bw_")))
    return replace(link, signal="cell" if "cell" in name else "state") if "state" in name else link


class _SiteWithScratch(Site):
    """NNAPI's LSTM also writes its gates, one after the other, into its first output."""

    @property
    def needs_cell(self) -> bool:
        return True

    def publish(self, result: LayerResult, values: Values, calls: int) -> Values:
        present = (gate for gate in _SCRATCH_GATES if gate in self.cut.layer.cells[0].gates)
        gates = np.hstack([result.gates[gate].real.reshape(calls, -1) for gate in present])
        operand = self.graph.operands[self.graph.outputs[0]]
        scratch = gates.reshape(calls, operand.shape[0], -1).astype(operand.dtype, copy=False)
        return {**super().publish(result, values, calls), _SCRATCH: scratch}
