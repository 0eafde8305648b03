"""Where everything goes. The state runs along the top, and the gates rise from a bus below.

Nodes stand in five columns. Wires that skip rows run in the lanes halfway between them.
"""

from functools import lru_cache

from gatescope.layers import sum_of
from gatescope_app.views.cell.geometry import Point, Schematic, Shape, Sizes, Symbol
from gatescope_app.views.cell.snapshot import PREVIOUS_CELL, PREVIOUS_OUTPUT
from gatescope_app.views.cell.wiring import LETTERS, CellDesign
from gatescope_app.views.signals.wording import signal_title

#: The key of a GRU's 1 − z, which no arithmetic keeps.
COMPLEMENT = "update_gate.complement"


@lru_cache(maxsize=64)
def lay_out(design: CellDesign, sizes: Sizes) -> Schematic:
    layout = {"lstm": _Lstm, "gru": _Gru, "rnn": _Rnn}[design.kind](design, sizes)
    layout.build()
    return layout.schematic


class _Layout:
    def __init__(self, design: CellDesign, sizes: Sizes) -> None:
        self.design, self.sizes, self.y = design, sizes, sizes.rows
        self.schematic = Schematic(sizes.bend)
        self.weights: dict[str, Symbol] = {}

    def build(self) -> None:
        raise NotImplementedError

    def x(self, column: float) -> float:
        return column * self.sizes.pitch

    def value(self, at: Point, text: str, key: str, signal: str, name: str = "") -> Symbol:
        size = self.sizes.titled_value if text else self.sizes.value
        return self.schematic.add(
            "value", at, size, text, key, signal, name or signal_title(signal)
        )

    def detail(self, at: Point, text: str, key: str, signal: str, name: str = "") -> Symbol | None:
        """A value that only the full drawing has room for."""
        return self.value(at, text, key, signal, name) if self.sizes.is_full else None

    def box(self, shape: Shape, at: Point, text: str, key: str, signal: str, name: str) -> Symbol:
        return self.schematic.add(shape, at, self.sizes.box, text, key, signal, name)

    def circle(self, shape: Shape, at: Point, key: str, signal: str, name: str) -> Symbol:
        return self.schematic.add(shape, at, (self.sizes.circle,) * 2, "", key, signal, name)

    def caption(self, at: Point, width: float, text: str) -> None:
        if self.sizes.is_full:
            self.schematic.add("caption", at, (width, 14), text, "", "", text)

    def input(self, at: Point) -> Symbol:
        if self.sizes.is_full:
            return self.value(at, "x_t", "input", "input")
        return self.schematic.add("box", at, (17, 15), "x_t", "input", "input", "input")

    def previous_output(self, at: Point) -> Symbol:
        return self.value(
            at, f"h{self.design.before}", PREVIOUS_OUTPUT, "output", "previous output"
        )

    def weighted_sum(self, at: Point, gate: str, terms: str = "") -> Symbol:
        signal, has_norm = sum_of(gate), self.design.layer_norm
        if not terms:
            peephole = " + p c" if gate in self.design.peepholes else ""
            terms = f"W x + R h{peephole}{'' if has_norm else ' + b'}"
        key, text = f"{gate}.raw_sum" if has_norm else signal, terms if self.sizes.is_full else "Σ"
        name = signal_title(signal) + (" before layer norm" if has_norm else "")
        self.weights[gate] = self.schematic.add(
            "box", at, self.sizes.weights, text, key, signal, name
        )
        return self.weights[gate]

    def tank(self, at: Point, gate: str, text: str, key: str = "") -> Symbol:
        name = "one minus the update gate" if key else signal_title(gate)
        return self.schematic.add("gate", at, self.sizes.gate, text, key or gate, gate, name)

    def gate(self, column: int, gate: str, terms: str = "") -> tuple[Symbol, Symbol]:
        """A column from the weights upwards. Returns its tank and the value above that."""
        x, y, design, is_full = self.x(column), self.y, self.design, self.sizes.is_full
        letter, signal = LETTERS[gate], sum_of(gate)
        if design.has_weights(gate):
            function, norm = design.function(gate), None
            weights = self.weighted_sum((x, y.weights), gate, terms)
            if design.layer_norm:
                text, size = "layer norm" if is_full else "LN", self.sizes.weights
                name = f"{signal_title(signal)} after layer norm"
                size = (size[0], self.sizes.box[1])
                norm = self.schematic.add("option", (x, y.norm), size, text, signal, signal, name)
            below = [weights, norm, self.detail((x, y.sum), "sum", signal, signal)]
        else:
            function, below = "1 − f" if gate == "input_gate" else "1 − i", []
        tank = self.tank((x, y.gate), gate, function if is_full or not below else letter)
        value = self.value((x, y.value), f"{letter}_t" if is_full else "", gate, gate)
        self.schematic.chain(*below, tank, value)
        return tank, value

    def bus(self, start: Symbol | Point, risers: list[Symbol], end: Symbol | None = None) -> None:
        """The input and the previous output, which every weighted sum reads whole."""
        schematic, y = self.schematic, self.y.bus
        risers = sorted(risers, key=lambda node: node.at)
        for node in risers if end else risers[:-1]:
            schematic.wire(schematic.junction((node.at[0], y)), node)
        corner = (risers[-1].at[0], y)
        if end:
            schematic.wire(start, corner)
            schematic.wire(end, corner)
        else:
            schematic.wire(start, corner, risers[-1])

    def blend(
        self, previous: Symbol, keep: Symbol, admit: Symbol, candidate: Symbol, signal: str
    ) -> Symbol:
        """The new state: a share of the old one plus a share of the candidate."""
        schematic, y, x = self.schematic, self.y, self.x(2)
        kept, admitted = ("f ⊙ c", "i ⊙ g") if signal == "cell" else ("z ⊙ h", "(1 − z) ⊙ g")
        left, old, new = self.x(0 if self.sizes.is_full else 1), "kept part", "admitted part"
        keeping = self.circle("times", (left, y.state), "cell.kept", signal, old)
        admitting = self.circle("times", (x, y.times), "cell.admitted", signal, new)
        key = "cell.unclipped" if self.design.cell_clip else signal
        total = self.circle("plus", (x, y.state), key, signal, "sum of both parts")
        schematic.wire(keep, (self.x(0), y.product), (left, y.product), keeping)
        schematic.wire(admit, (self.x(1), y.times), admitting)
        kept_value = self.detail((self.x(1), y.state), kept, "cell.kept", signal, old)
        schematic.chain(previous, keeping, kept_value, total)
        admitted_value = self.detail((x, y.product), admitted, "cell.admitted", signal, new)
        schematic.chain(candidate, admitting, admitted_value, total)
        return total


class _Lstm(_Layout):
    def build(self) -> None:
        schematic, design, y, lead = self.schematic, self.design, self.y, self.sizes.lead
        text = f"c{design.before}"
        previous = self.value((-lead, y.state), text, PREVIOUS_CELL, "cell", "previous cell")
        forget_tank, forget = self.gate(0, "forget_gate")
        input_tank, admit = self.gate(1, "input_gate")
        if not design.has_weights("input_gate"):
            schematic.wire(forget_tank, input_tank)
        elif not design.has_weights("forget_gate"):
            schematic.wire(input_tank, forget_tank)
        last = self.blend(previous, forget, admit, self.gate(2, "candidate")[1], "cell")
        if design.cell_clip:
            at, name = (self.x(2.57), y.state), f"cell, clipped to ±{design.cell_clip:g}"
            total, last = last, self.box("option", at, "clip", "cell", "cell", name)
            schematic.wire(total, last)
        cell = self.value((self.x(4), y.state), "c_t", "cell", "cell")
        schematic.wire(last, cell)
        fed_back = self._output(cell)
        source = self.input((-lead or self.x(-0.4), y.bus))
        self.bus(source, list(self.weights.values()), fed_back)
        self._peepholes(previous, cell)

    def _output(self, cell: Symbol) -> Symbol:
        """From the cell to the output, and on to the next step. Returns the previous output."""
        schematic, design, y, x, right = self.schematic, self.design, self.y, self.x(3), self.x(4)
        function, key, name = design.function("cell"), "cell.activated", "activated cell"
        squash = self.box("box", (x, y.squash), function, key, "cell", name)
        schematic.wire(schematic.junction((x, y.state), cell), squash, like=cell)
        squashed = self.detail((x, y.product), f"{function}(c)", key, "cell", name)
        signal = "hidden" if design.projection else "output"
        gate = self.gate(3, "output_gate")[1]
        times = self.circle("times", (x, y.times), signal, signal, signal)
        output = self.value((right, y.times), f"{LETTERS[signal]}_t", signal, signal)
        schematic.chain(squash, squashed, times, output)
        schematic.wire(gate, times)
        if design.projection:
            hidden, output = output, self.value((right, y.gate + 4), "h_t", "output", "output")
            text, name = "projection" if self.sizes.is_full else "P", "projected output"
            at, size = (right, y.value + 2), self.sizes.weights
            schematic.chain(
                hidden, schematic.add("option", at, size, text, "output", "output", name), output
            )
        previous = self.previous_output((right, y.bus))
        schematic.wire(output, previous, is_dashed=True)
        self.caption((right + 31, y.norm), 52, "next step")
        return previous

    def _peepholes(self, previous: Symbol, cell: Symbol) -> None:
        schematic, y, peepholes, left = self.schematic, self.y, self.design.peepholes, self.x(-0.5)
        lane = previous, (left, y.state)
        if "input_gate" in peepholes:
            bridge = (self.x(0), y.rail) if "forget_gate" in self.weights else None
            route = (left, y.rail), (self.x(0.5), y.rail), (self.x(0.5), y.weights)
            target = self.weights["input_gate"]
            schematic.wire(*lane, *route, target, is_dashed=True, bridge=bridge)
        if "forget_gate" in peepholes:
            corner, target = (left, y.weights), self.weights["forget_gate"]
            lead_in = (schematic.junction(corner, previous),) if "input_gate" in peepholes else lane
            schematic.wire(*lead_in, corner, target, like=previous, is_dashed=True)
        if peepholes & {"forget_gate", "input_gate"}:
            self.caption((left - 33, y.times), 56, "peephole")
        if "output_gate" in peepholes:
            start, x = schematic.junction((self.x(3), y.branch), cell), self.x(2.5)
            target = self.weights["output_gate"]
            schematic.wire(start, (x, y.branch), (x, y.weights), target, like=cell, is_dashed=True)


class _Gru(_Layout):
    def build(self) -> None:
        schematic, y, left = self.schematic, self.y, self.x(-0.5)
        previous = self.previous_output((-self.sizes.lead, y.state))
        tank, update = self.gate(0, "update_gate")
        complement = self.tank((self.x(1), y.gate), "update_gate", "1 − z", COMPLEMENT)
        schematic.wire(tank, complement)
        candidate = self.gate(2, "candidate", "W x + b + reset")[1]
        total = self.blend(previous, update, complement, candidate, "output")
        schematic.wire(total, self.value((self.x(4), y.state), "h_t", "output", "output"))
        recurrent = self._reset()
        start = (self.x(0), y.bus)
        schematic.wire(previous, (left, y.state), (left, y.bus), start)
        self.bus(start, [*self.weights.values(), recurrent])
        schematic.wire(self.input((self.x(1), y.norm)), schematic.junction((self.x(1), y.bus)))

    def _reset(self) -> Symbol:
        """The candidate's recurrent term. Returns the node at which the state enters it."""
        schematic, y, x, sizes = self.schematic, self.y, self.x(3), self.sizes
        signal, key, name = "candidate_sum", "candidate.reset", "recurrent term after the reset"
        gate = self.gate(4, "reset_gate")[1]
        if self.design.reset_after:
            inner, title = ("candidate.recurrent", signal, "recurrent term"), "r ⊙ (R h + b)"
            text = "R h + b" if sizes.is_full else "R"
            first = schematic.add("box", (x, y.weights), sizes.weights, text, *inner)
            times = self.circle("times", (x, y.gate), key, signal, name)
            nodes = [first, self.detail((x, y.sum), "R h + b", *inner), times]
        else:
            title, state = "R (r ⊙ h)", (PREVIOUS_OUTPUT, "output", "previous output")
            first = self.box("box", (x, y.weights), f"h{self.design.before}", *state)
            times = self.circle("times", (x, y.gate), "", signal, "previous outputs, each reset")
            nodes = [first, times, self.box("box", (x, y.value), "R", key, signal, name)]
        term = self.value((x, y.times), title if sizes.is_full else "", key, signal, name)
        schematic.chain(*nodes, term)
        schematic.wire(gate, (self.x(3.5), y.value), (self.x(3.5), y.gate), times)
        lane = self.x(2.5)
        schematic.wire(term, (lane, y.times), (lane, y.weights), self.weights["candidate"])
        return first


class _Rnn(_Layout):
    def build(self) -> None:
        schematic, below = self.schematic, 1.8 * self.sizes.titled_value[1] + self.sizes.circle
        source = self.input((self.x(0), 0))
        weights = self.weighted_sum((self.x(1), 0), "output")
        total = self.value((self.x(2), 0), "sum", "sum", "sum")
        tank = self.tank((self.x(3), 0), "output", self.design.function("output"))
        output = self.value((self.x(4), 0), "h_t", "output", "output")
        schematic.chain(source, weights, total, tank, output)
        previous = self.previous_output((self.x(1), below))
        schematic.wire(previous, weights)
        schematic.wire(output, (self.x(4), below), previous, is_dashed=True)
        self.caption((self.x(2.5), below - 12), 52, "next step")
