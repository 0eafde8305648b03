"""A cell's equations, in the markup of `typeset`."""

from dataclasses import dataclass

from gatescope_app.views.cell.wiring import LETTERS, Wiring


@dataclass(frozen=True)
class Equation:
    signal: str
    right: str

    @property
    def left(self) -> str:
        return f"{LETTERS[self.signal]}_t"


def equations(wiring: Wiring) -> list[Equation]:
    if wiring.kind == "rnn":
        return [_gate(wiring, "output")]
    return _lstm(wiring) if wiring.kind == "lstm" else _gru(wiring)


def _clipped(term: str, limit: float) -> str:
    return f"clip({term}, ±{limit:.4g})" if limit else term


def _gate(wiring: Wiring, gate: str, recurrent: str = "") -> Equation:
    if not wiring.has_weights(gate):
        return Equation(gate, "1 − f_t" if gate == "input_gate" else "1 − i_t")
    own = "" if gate == "output" else f"_{LETTERS[gate]}"
    terms = [f"W{own} x_t", *([f"A{own} a_t"] if wiring.aux else [])]
    terms.append(recurrent or f"R{own} h{wiring.before}")
    if gate in wiring.peepholes:
        terms.append(f"p{own} ⊙ c{'_t' if gate == 'output_gate' else wiring.before}")
    total = " + ".join(terms)
    if wiring.layer_norm:
        total = f"γ{own} ⊙ norm({total})"
    total = _clipped(f"{total} + b{own}", wiring.sum_clip)
    return Equation(gate, f"{wiring.function_in_full(gate)}({total})")


def _lstm(wiring: Wiring) -> list[Equation]:
    gates = sorted(("forget_gate", "input_gate"), key=wiring.has_weights, reverse=True)
    hidden = f"o_t ⊙ {wiring.function_in_full('cell')}(c_t)"
    outputs = [Equation("output", hidden)]
    if wiring.projection:
        projected = _clipped("P m_t + b_P", wiring.projection_clip)
        outputs = [Equation("hidden", hidden), Equation("output", projected)]
    return [
        *(_gate(wiring, gate) for gate in (*gates, "candidate")),
        Equation("cell", _clipped(f"f_t ⊙ c{wiring.before} + i_t ⊙ g_t", wiring.cell_clip)),
        _gate(wiring, "output_gate"),
        *outputs,
    ]


def _gru(wiring: Wiring) -> list[Equation]:
    state = f"h{wiring.before}"
    reset = f"r_t ⊙ (R_g {state} + b_R)" if wiring.reset_after else f"R_g (r_t ⊙ {state})"
    return [
        _gate(wiring, "update_gate"),
        _gate(wiring, "reset_gate"),
        _gate(wiring, "candidate", reset),
        Equation("output", f"z_t ⊙ {state} + (1 − z_t) ⊙ g_t"),
    ]
