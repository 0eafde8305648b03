"""A fused recurrent operator as a layer and its place in the graph."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatescope.errors import ModelError, UnsupportedError
from gatescope.formats.tflite.operands import (
    ACTIVATIONS,
    BASIC_GATES,
    BASIC_KERNEL,
    BASIC_OPERANDS,
    FORMS,
    Direction,
    Form,
)
from gatescope.formats.tflite.read_weights import Weights, integer_formats
from gatescope.graph.cut import Cut, Link
from gatescope.graph.structure import ABSENT, Graph, Operand, Operator
from gatescope.layers import GATES, Activation, Cell, Gate, Layer, Origin, Precision
from gatescope.layers.activation import SIGMOID, TANH
from gatescope.layers.validation import validate

_INTERMEDIATES_OF_8X8_8 = 12
#: The options that are reproduced. Kernels tell diagonal weights by their shape, as this does.
_OPTIONS = (
    *("fusedActivationFunction", "cellClip", "projClip", "timeMajor", "mergeOutputs"),
    *("kernelType", "asymmetricQuantizeInputs", "diagonalRecurrentTensors"),
)
_INTEGER_PRECISIONS: dict[str, Precision] = {"INT8": "int8", "INT16": "int16x8", "UINT8": "uint8"}


def fused_cuts(subgraph: Graph) -> list[Cut]:
    """A cut for each fused recurrent operator, in running order."""
    positions = [k for k, operator in enumerate(subgraph.operators) if operator.name in FORMS]
    return [_Reader(subgraph, position).cut(index) for index, position in enumerate(positions)]


@dataclass(frozen=True)
class _Reader:
    subgraph: Graph
    position: int

    @property
    def operator(self) -> Operator:
        return self.subgraph.operators[self.position]

    @property
    def form(self) -> Form:
        return FORMS[self.operator.name]

    @property
    def basic(self) -> bool:
        return bool(self.operator.option("kernelType") == BASIC_KERNEL)

    @property
    def directions(self) -> tuple[Direction, ...]:
        return (Direction({}, 1, 4),) if self.basic else self.form.directions

    @property
    def axes(self) -> str:
        if self.form.single_step:
            return "bf"
        return "tbf" if self.operator.option("timeMajor") else "btf"

    @property
    def aux(self) -> int:
        return ABSENT if self.form.aux is None else self.operator.input(self.form.aux)

    def cut(self, index: int) -> Cut:
        self._check_options()
        self._check_operands()
        x = self.subgraph.operands[self.operator.inputs[0]]
        weights = Weights(self.subgraph, self.operator, x)
        if self.basic:
            cells: tuple[Cell, ...] = (self._basic_cell(weights),)
        else:
            cells = tuple(self._cell(weights, k) for k in range(len(self.directions)))
        precision = _INTEGER_PRECISIONS.get(x.type) or weights.float_precision(cells)
        name = self.subgraph.operands[self.operator.outputs[0]].name
        layer = Layer(index, name, cells, precision, self._origin(x, precision))
        validate(layer)
        cut = Cut(layer, frozenset({self.position}), self._reads(), self._writes())
        self._check_shapes(cut, x)
        return cut

    def _check_options(self) -> None:
        """A later schema may add options, and a damaged file may hold another operator's."""
        name, table = self.operator.name, self.operator.options
        if table is None or type(table).__name__ != f"{self.form.options}T":
            raise ModelError(f"{name} lacks its {self.form.options}")
        for option, value in vars(table).items():
            if value and option not in _OPTIONS:
                raise UnsupportedError(f"{name} has the option {option}, which is not reproduced")
        if self.operator.option("kernelType", 0) not in (0, BASIC_KERNEL):
            raise ModelError(f"{name} has the unknown kernel type {table.kernelType}")

    def _check_operands(self) -> None:
        operator = self.operator
        counts = (BASIC_OPERANDS,) if self.basic else self.form.operand_counts
        if len(operator.inputs) not in counts:
            raise ModelError(
                f"{operator.name} lists {len(operator.inputs)} operands; it takes {counts[-1]}"
            )
        states = [at for part in self.directions for at in (part.state, part.cell) if at]
        two_outputs = self.basic or (len(self.directions) == 2 and not self._merged)
        needed = [operator.inputs[at] for at in (0, *states)] + list(operator.outputs)
        if ABSENT in needed or len(operator.outputs) <= two_outputs:
            raise ModelError(f"{operator.name} lacks its input, a state or an output tensor")
        if len(operator.intermediates) == _INTERMEDIATES_OF_8X8_8:
            raise UnsupportedError(
                "LiteRT's 8x8->8 LSTM kernel is not reproduced: an indexing fault makes it drop "
                "the output gate's recurrent term"
            )
        x = self.subgraph.operands[operator.inputs[0]]
        types = ["FLOAT32"]
        if self.form.kind == "lstm" and len(self.directions) == 1:
            types += ["UINT8"] if self.basic else ["INT8", "INT16"]
        if x.type not in types:
            raise UnsupportedError(f"{operator.name} has no kernel for {x.type} input '{x.name}'")
        if len(x.shape) != len(self.axes):
            raise ModelError(
                f"tensor '{x.name}' (input of {operator.name}) has shape {list(x.shape)}; "
                f"expected {len(self.axes)} axes"
            )

    @property
    def _merged(self) -> bool:
        return bool(self.operator.option("mergeOutputs", len(self.directions) == 1))

    def _activation(self) -> Activation:
        code = self.operator.option("fusedActivationFunction")
        if code not in range(len(ACTIVATIONS)):
            raise ModelError(f"{self.operator.name} has the unknown activation {code}")
        return ACTIVATIONS[int(code)]

    def _cell(self, weights: Weights, k: int) -> Cell:
        kind, direction, activation = self.form.kind, self.directions[k], self._activation()
        tensors = weights.of(direction)
        gates = {
            name: weights.gate(name, tensors, SIGMOID if name.endswith("_gate") else activation)
            for name in GATES[kind]
            if name != "input_gate" or any(gate == name for gate, _ in tensors)
        }
        has_aux_weights = any(role == "aux_weights" for _, role in tensors)
        if has_aux_weights and self.aux == ABSENT:
            raise ModelError(f"{self.operator.name} has auxiliary weights but no auxiliary input")
        cell = Cell(
            kind,
            gates,
            reverse=k == 1,
            cell_activation=activation if kind == "lstm" else TANH,
            projection=tensors.get(("projection", "weights")),
            projection_bias=tensors.get(("projection", "bias")),
            cell_clip=self.operator.option("cellClip", 0.0),
            projection_clip=self.operator.option("projClip", 0.0),
            reads_aux=k == 1 and self.aux != ABSENT and not has_aux_weights,
        )
        return integer_formats(cell, self.subgraph, self.operator, direction)

    def _basic_cell(self, weights: Weights) -> Cell:
        joined, bias = weights.at(2), weights.at(3)
        inputs = weights.x.shape[-1]
        if joined is None or bias is None:
            raise ModelError("LSTM's BASIC kernel lacks its weights or its bias")
        if joined.data.ndim != 2 or joined.shape[0] % 4 or bias.shape != joined.shape[:1]:
            raise ModelError(
                f"tensors '{joined.name}' and '{bias.name}' (weights and bias) have shapes "
                f"{list(joined.shape)} and {list(bias.shape)}; expected four blocks of rows"
            )
        units = joined.shape[0] // 4
        gates = {}
        for name in GATES["lstm"]:
            rows = np.s_[BASIC_GATES.index(name) * units : (BASIC_GATES.index(name) + 1) * units]
            activation = SIGMOID if name.endswith("_gate") else TANH
            gates[name] = Gate(joined[rows, :inputs], joined[rows, inputs:], bias[rows], activation)
        return integer_formats(Cell("lstm", gates), self.subgraph, self.operator, *self.directions)

    def _origin(self, x: Operand, precision: Precision) -> Origin:
        operator = self.operator
        # LiteRT cannot load these two; only TFLite Micro runs them.
        micro_only = precision == "int16x8" or (precision == "int8" and not operator.intermediates)
        return Origin(
            format="tflite",
            operator=operator.name,
            runtime="tflm" if micro_only else "litert",
            single_step=self.form.single_step,
            time_major=self.axes == "tbf",
            batch=x.shape[self.axes.index("b")],
            merged_outputs=self._merged,
            asymmetric_inputs=bool(operator.option("asymmetricQuantizeInputs")),
            operands=len(operator.inputs),
            intermediates=len(operator.intermediates),
        )

    def _states(self) -> list[Link]:
        links = []
        for k, direction in enumerate(self.directions):
            places: dict[Literal["output", "cell"], int | None]
            places = {"output": direction.state, "cell": direction.cell}
            links += [
                Link(self.operator.inputs[at], "bf", signal, direction=k)
                for signal, at in places.items()
                if at is not None
            ]
        return links

    def _reads(self) -> tuple[Link, ...]:
        links = [Link(self.operator.inputs[0], self.axes)]
        if self.aux != ABSENT:
            links.append(Link(self.aux, self.axes, "aux"))
        given = [link for link in self._states() if not self._operand(link).variable]
        if given and not self.basic:
            raise ModelError(
                f"tensor '{self._operand(given[0]).name}' (state of {self.operator.name}) is not "
                "marked as a variable, so no runtime loads it"
            )
        # LiteRT clears a uint8 variable to code 0, which is not the real value zero.
        given += [
            link
            for link in self._states()
            if link not in given and self._operand(link).type == "UINT8"
        ]
        return (*links, *given)

    def _writes(self) -> tuple[Link, ...]:
        first, *others = self.operator.outputs
        if self.basic:
            return Link(first, "bf", "output"), Link(others[0], "bf", "cell")
        if self._merged:
            links = [Link(first, self.axes, "output")]
        else:
            links = [
                Link(t, self.axes, "output", direction=k) for k, t in enumerate((first, others[0]))
            ]
        for state in self._states():
            readers = set(self.subgraph.consumers[state.tensor]) - {self.position}
            if any(self.subgraph.operators[k].name in FORMS for k in readers):
                raise UnsupportedError(
                    f"two recurrent operators share the state tensor '{self._operand(state).name}'"
                )
            if readers or state.tensor in self.subgraph.outputs:
                links.append(state)
        return tuple(links)

    def _operand(self, link: Link) -> Operand:
        return self.subgraph.operands[link.tensor]

    def _check_shapes(self, cut: Cut, x: Operand) -> None:
        """LiteRT runs some of these mismatches, reading past its buffers."""
        layer, batch = cut.layer, x.shape[self.axes.index("b")]
        expected = [(x, "input", (*x.shape[:-1], layer.inputs))]
        if self.aux != ABSENT:
            last = layer.cells[-1]
            width = last.inputs if last.reads_aux else last.aux_inputs
            aux = self.subgraph.operands[self.aux]
            expected.append((aux, "auxiliary input", (*x.shape[:-1], width)))
        for link in self._states():
            cell, operand = layer.cells[link.direction or 0], self._operand(link)
            shape = (batch, cell.units if link.signal == "cell" else cell.outputs)
            # The runtimes count a state's elements and ignore its axes.
            fitted = replace(operand, shape=shape) if operand.size == np.prod(shape) else operand
            expected.append((fitted, f"{link.signal} state", shape))
        for operand, role, wanted in expected:
            if operand.shape != wanted or min(wanted) < 1:
                raise ModelError(
                    f"{layer.id}: tensor '{operand.name}' ({role}) has shape "
                    f"{list(operand.shape)}; expected {[max(size, 1) for size in wanted]}"
                )
        for link in cut.writes:
            if link.signal == "output" and self._operand(link).type != x.type:
                raise ModelError(
                    f"{layer.id}: tensor '{self._operand(link).name}' (output) is "
                    f"{self._operand(link).type}, but the input is {x.type}"
                )
