"""The facts about a cell that decide its drawing and its equations."""

from dataclasses import dataclass

from gatescope.layers import Activation, Cell, Function, Kind

#: The letter of each signal, in the drawing and in the equations.
LETTERS = {
    "input": "x",
    "input_gate": "i",
    "forget_gate": "f",
    "candidate": "g",
    "output_gate": "o",
    "update_gate": "z",
    "reset_gate": "r",
    "cell": "c",
    "hidden": "m",
    "output": "h",
}
_SHORT_NAMES = {
    Function.IDENTITY: "id",
    Function.SIGMOID: "σ",
    Function.TANH: "tanh",
    Function.RELU: "ReLU",
    Function.HARD_SIGMOID: "hard σ",
    Function.ELU: "ELU",
}


def group_of(signal: str) -> str:
    """The signal that a sum leads to; any other is its own."""
    return "output" if signal == "sum" else signal.removesuffix("_sum")


@dataclass(frozen=True)
class Wiring:
    kind: Kind
    activations: tuple[tuple[str, Activation], ...]  # of the gates with weights, and of "cell"
    peepholes: frozenset[str]
    layer_norm: bool
    projection: bool
    cell_clip: float
    projection_clip: float
    sum_clip: float
    reset_after: bool
    reverse: bool
    aux: bool

    @classmethod
    def of(cls, cell: Cell) -> "Wiring":
        activations = [(name, gate.activation) for name, gate in cell.gates.items()]
        return cls(
            cell.kind,
            (*activations, ("cell", cell.cell_activation)),
            frozenset(name for name, gate in cell.gates.items() if gate.peephole is not None),
            cell.layer_norm,
            cell.projection is not None,
            cell.cell_clip,
            cell.projection_clip if cell.projection is not None else 0.0,
            cell.sum_clip,
            cell.reset_after,
            cell.reverse,
            cell.aux_inputs > 0,
        )

    @property
    def before(self) -> str:
        """The subscript of the step that ran before."""
        return "_{t+1}" if self.reverse else "_{t−1}"

    def has_weights(self, gate: str) -> bool:
        return gate in dict(self.activations)

    def function(self, name: str) -> str:
        """A short name for an activation; "φ" for the rare ones, which the equations spell out."""
        return _SHORT_NAMES.get(dict(self.activations)[name].function, "φ")

    def function_in_full(self, name: str) -> str:
        short = self.function(name)
        return str(dict(self.activations)[name]) if short == "φ" else short
