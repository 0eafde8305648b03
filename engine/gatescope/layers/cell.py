"""One direction of a recurrent layer: its weights, options and number formats.

N is the number of units, I of inputs and P of outputs (N, unless projected).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol, Self, get_args

from gatescope.layers.activation import TANH, Activation
from gatescope.layers.signals import GATES, Kind
from gatescope.layers.tensor import Array, Quantization, Tensor

GATE_SUM_FORMAT = Quantization(2.0**-12, bits=16)  # Q3.12, as a sum enters its activation
GATE_FORMAT = Quantization(2.0**-15, bits=16)  # Q0.15, as a gate leaves it

Role = Literal[
    "input_weights",
    "aux_weights",
    "recurrent_weights",
    "bias",
    "recurrent_bias",
    "peephole",
    "norm_gain",
]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True, eq=False)
class Gate:
    """activation(W x + R h + peephole * c + bias). With layer norm, bias is added after it."""

    input_weights: Tensor  # [N, I]
    recurrent_weights: Tensor  # [N, P]
    bias: Tensor  # [N]
    activation: Activation
    peephole: Tensor | None = None  # [N]
    norm_gain: Tensor | None = None  # [N]
    #: [N], inside the reset product of a reset-after GRU's candidate. Other gates fold it in.
    recurrent_bias: Tensor | None = None
    aux_weights: Tensor | None = None  # [N, auxiliary inputs]


class PortableStep(Protocol):
    """The operators of a portable cell, as far as a description needs them; see `StepGraph`."""

    @property
    def formats(self) -> Mapping[str, Quantization]:
        """Of every signal in `signals_of(kind)`."""

    @property
    def second_products(self) -> bool:
        """Whether each product has a second one, which holds its weights' rounding error."""


@dataclass(frozen=True)
class IntegerFormats:
    """The scales of an integer cell's signals, as its file states them."""

    input: Quantization
    state: Quantization  # the output as it is fed back
    output: Quantization  # the same codes, as the next operator reads them
    cell: Quantization  # a GRU's or RNN's only memory is its state, so there it is that format
    hidden: Quantization | None = None  # before any projection; LiteRT's intermediate 4
    #: By gate: the sum before layer norm; LiteRT's intermediates 0 to 3.
    sums: Mapping[str, Quantization] = field(default_factory=dict)
    step: PortableStep | None = None  # a portable cell's operators, which hold these formats

    @classmethod
    def of_step(cls, step: PortableStep, sums: Mapping[str, Quantization]) -> Self:
        own = step.formats
        output = own["output"]
        return cls(
            own["input"], output, output, own.get("cell", output), own.get("hidden"), sums, step
        )


@dataclass(frozen=True, eq=False)
class State:
    """What a cell carries from step to step."""

    output: Tensor  # [batch, P]
    cell: Tensor | None = None  # [batch, N], for an LSTM

    def __getitem__(self, rows: slice | Array) -> "State":
        return State(self.output[rows], None if self.cell is None else self.cell[rows])


@dataclass(frozen=True, eq=False)
class Cell:
    """An LSTM, GRU or RNN cell.

    An LSTM without "input_gate" computes it as 1 - f (CIFG); one without "forget_gate" computes
    that as 1 - i. A GRU's output is z * h + (1 - z) * candidate, z being the update gate.
    """

    kind: Kind
    gates: Mapping[str, Gate]
    reverse: bool = False
    cell_activation: Activation = TANH  # LSTM: hidden = o * cell_activation(cell)
    projection: Tensor | None = None  # [P, N]
    projection_bias: Tensor | None = None  # [P]
    cell_clip: float = 0.0  # for all three clips, 0 means none
    projection_clip: float = 0.0
    sum_clip: float = 0.0  # ONNX's clip, on every gate's sum
    norm_epsilon: float = 1e-8
    reset_after: bool = True  # GRU: reset multiplies R h + b, rather than h
    reads_aux: bool = False  # takes the auxiliary input in place of the main one
    formats: IntegerFormats | None = None
    #: Float arithmetic rounds these signals to these formats. Besides the trace's signals,
    #: "{gate}_raw_sum" names a sum before layer norm, and "cell.kept" an LSTM's f c.
    simulated: Mapping[str, Quantization] = field(default_factory=dict)
    #: By gate: float arithmetic clamps W x + b to ± this before it adds R h, as integer kernels do.
    input_term_limits: Mapping[str, float] = field(default_factory=dict)
    #: Real values [width] that replace a gate or "hidden" or "output"; NaN leaves a unit alone.
    forced: Mapping[str, Array] = field(default_factory=dict)
    #: By gate and role, what an edit did to the trained values, as in "bias +2". Only for show.
    edited: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def _any_gate(self) -> Gate:
        return self.gates[GATES[self.kind][-1]]

    @property
    def step(self) -> PortableStep | None:
        """The operators that compute a portable cell."""
        return None if self.formats is None else self.formats.step

    @cached_property
    def inputs(self) -> int:
        return self._any_gate.input_weights.shape[1]

    @cached_property
    def aux_inputs(self) -> int:
        weights = self._any_gate.aux_weights
        return 0 if weights is None else weights.shape[1]

    @property
    def units(self) -> int:
        return self._any_gate.input_weights.shape[0]

    @property
    def outputs(self) -> int:
        return self.units if self.projection is None else self.projection.shape[0]

    @property
    def cifg(self) -> bool:
        return self.kind == "lstm" and len(self.gates) == 3

    @property
    def peephole(self) -> bool:
        return any(gate.peephole is not None for gate in self.gates.values())

    @property
    def layer_norm(self) -> bool:
        return any(gate.norm_gain is not None for gate in self.gates.values())

    def tensors(self) -> Iterator[tuple[str, str, Tensor]]:
        """Every weight as (gate, role, tensor); the projection counts as the gate "projection"."""
        for name in GATES[self.kind]:
            for role in ROLES:
                if name in self.gates and (tensor := getattr(self.gates[name], role)) is not None:
                    yield name, role, tensor
        if self.projection is not None:
            yield "projection", "weights", self.projection
        if self.projection_bias is not None:
            yield "projection", "bias", self.projection_bias
