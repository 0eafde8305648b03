"""A recurrent layer: one or two cells, and how its file holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gatescope.layers.cell import Cell
from gatescope.layers.plan import Plan
from gatescope.layers.runtime import Runtime
from gatescope.layers.signals import Kind
from gatescope.layers.tensor import Array

#: "uint8" is LiteRT's BASIC kernel and NNAPI's QUANTIZED_16BIT_LSTM.
#: "simulated" is float arithmetic on rounded weights, with `Cell.simulated` applied.
#: "portable" is built-in int16 operators with int8 weights, which `Cell.step` lists.
Precision = Literal[
    "float32", "float16", "hybrid", "int8", "int16x8", "uint8", "portable", "simulated"
]
INTEGER_PRECISIONS: tuple[Precision, ...] = ("int8", "int16x8", "uint8", "portable")

Format = Literal["tflite", "onnx", "keras", "pytorch", "operator", "built"]


@dataclass(frozen=True)
class Origin:
    """Facts about the operator behind a layer, which runtimes' quirks and rules depend on."""

    format: Format = "built"
    operator: str = ""  # as its format names it: "UNIDIRECTIONAL_SEQUENCE_LSTM", "WHILE", "GRU"
    runtime: Runtime = "textbook"  # the format's own
    spelled_out: bool = False  # a loop or primitive operators, not one fused operator
    single_step: bool = False  # the operator takes one step a call and has no time axis
    time_major: bool = False
    batch: int | None = None  # rows a call, where the file fixes it
    merged_outputs: bool = True  # bidirectional: one output holds both directions
    state_outputs: bool = False  # NNAPI sequence operators: the final states are outputs too
    asymmetric_inputs: bool = False  # hybrid: vectors are quantized with a zero point
    operands: int | None = None  # how many inputs the operator lists
    intermediates: int = 0  # .tflite: how many intermediate tensors it lists
    notes: tuple[str, ...] = ()  # sentences for the user


@dataclass(frozen=True, eq=False)
class OutputMap:
    """Turns a reshaped cell's output into what the rest of the model expects."""

    matrix: Array  # [original outputs, P]
    bias: Array  # [original outputs]
    clip: float = 0.0


@dataclass(frozen=True, eq=False)
class Layer:
    """A recurrent layer. It is immutable: edits make new ones; see `gatescope.edits`."""

    index: int
    name: str
    cells: tuple[Cell, ...]  # forward, then backward if bidirectional
    precision: Precision = "float32"
    origin: Origin = Origin()
    #: What a masked step outputs: zero (ONNX), or the last real step's output (Keras).
    masked_output: Literal["zero", "held"] = "zero"
    #: One for each cell, when a projection toggle changed the output's meaning.
    output_maps: tuple[OutputMap, ...] = ()
    #: For a quantized spelled-out layer: makes a plan for each cell that runs the file's own
    #: operators. Any edit drops it.
    own_operators: Callable[[], tuple[Plan, ...]] | None = None

    def __repr__(self) -> str:
        return f"<Layer {self.index}: {self.title}, {self.precision}>"

    @property
    def id(self) -> str:
        """The prefix of this layer's edits and trace keys."""
        return f"layer{self.index}"

    @property
    def kind(self) -> Kind:
        return self.cells[0].kind

    @property
    def bidirectional(self) -> bool:
        return len(self.cells) == 2

    @cached_property
    def inputs(self) -> int:
        return self.cells[0].inputs

    @property
    def units(self) -> int:
        """The units of one direction."""
        return self.cells[0].units

    @property
    def outputs(self) -> int:
        """The outputs of both directions together, after any projection."""
        return sum(cell.outputs for cell in self.cells)

    @property
    def title(self) -> str:
        """A short label, as in "BiLSTM 40→128"."""
        return f"{'Bi' if self.bidirectional else ''}{self.kind.upper()} {self.inputs}→{self.units}"

    @property
    def full_title(self) -> str:
        """With the width of any projection, as in "LSTM 6→32→16"."""
        cell = self.cells[0]
        return self.title if cell.projection is None else f"{self.title}→{cell.outputs}"
