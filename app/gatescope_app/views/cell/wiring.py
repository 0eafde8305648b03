"""The facts about a cell that decide its drawing, and its equations in the markup of `typeset`."""

from dataclasses import dataclass, replace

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
class CellDesign:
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
    def of(cls, cell: Cell) -> "CellDesign":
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

    def with_every_option(self) -> "CellDesign":
        """The largest design that switching the options of this one can give."""
        if self.kind != "lstm":
            return self
        gates, own = ("forget_gate", "input_gate", "output_gate"), dict(self.activations)
        activations = dict.fromkeys(gates, own["output_gate"]) | own
        return replace(
            self,
            activations=tuple(activations.items()),
            peepholes=frozenset(gates),
            layer_norm=True,
            projection=True,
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


@dataclass(frozen=True)
class Equation:
    signal: str
    right: str

    @property
    def left(self) -> str:
        return f"{LETTERS[self.signal]}_t"


def equations(design: CellDesign) -> list[Equation]:
    if design.kind == "rnn":
        return [_gate(design, "output")]
    return _lstm(design) if design.kind == "lstm" else _gru(design)


def _clipped(term: str, limit: float) -> str:
    return f"clip({term}, ±{limit:.4g})" if limit else term


def _gate(design: CellDesign, gate: str, recurrent: str = "") -> Equation:
    if not design.has_weights(gate):
        return Equation(gate, "1 − f_t" if gate == "input_gate" else "1 − i_t")
    own = "" if gate == "output" else f"_{LETTERS[gate]}"
    terms = [f"W{own} x_t", *([f"A{own} a_t"] if design.aux else [])]
    terms.append(recurrent or f"R{own} h{design.before}")
    if gate in design.peepholes:
        terms.append(f"p{own} ⊙ c{'_t' if gate == 'output_gate' else design.before}")
    total = " + ".join(terms)
    if design.layer_norm:
        total = f"γ{own} ⊙ norm({total})"
    total = _clipped(f"{total} + b{own}", design.sum_clip)
    return Equation(gate, f"{design.function_in_full(gate)}({total})")


def _lstm(design: CellDesign) -> list[Equation]:
    gates = sorted(("forget_gate", "input_gate"), key=design.has_weights, reverse=True)
    hidden = f"o_t ⊙ {design.function_in_full('cell')}(c_t)"
    outputs = [Equation("output", hidden)]
    if design.projection:
        projected = _clipped("P m_t + b_P", design.projection_clip)
        outputs = [Equation("hidden", hidden), Equation("output", projected)]
    return [
        *(_gate(design, gate) for gate in (*gates, "candidate")),
        Equation("cell", _clipped(f"f_t ⊙ c{design.before} + i_t ⊙ g_t", design.cell_clip)),
        _gate(design, "output_gate"),
        *outputs,
    ]


def _gru(design: CellDesign) -> list[Equation]:
    state = f"h{design.before}"
    reset = f"r_t ⊙ (R_g {state} + b_R)" if design.reset_after else f"R_g (r_t ⊙ {state})"
    return [
        _gate(design, "update_gate"),
        _gate(design, "reset_gate"),
        _gate(design, "candidate", reset),
        Equation("output", f"z_t ⊙ {state} + (1 − z_t) ⊙ g_t"),
    ]
