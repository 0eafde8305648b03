"""The portable recipe: a cell as built-in operators on 16-bit signals and 8-bit weights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from gatescope.formats.tflite.integer_draft import (
    HEADROOM,
    LOGISTIC_INPUT,
    TANH_INPUT,
    UNIT_FORMAT,
    IntegerDraft,
    Spread,
    covering,
    reach,
)
from gatescope.graph.step import Columns, StepGraph
from gatescope.graph.structure import Operand
from gatescope.layers import (
    Activation,
    Array,
    Cell,
    Function,
    IntegerFormats,
    Quantization,
    Tensor,
    raw_sum_of,
    sum_of,
)
from gatescope.layers.cell import GATE_FORMAT
from gatescope.layers.tensor import concatenate
from gatescope.quantize.floats import map_tensors
from gatescope.quantize.formats import FormatChooser
from gatescope.quantize.recipes import BOUNDED
from gatescope.quantize.weights import has_row_codes, round_blocks
from gatescope.util.memo import Memo

#: The runtimes take a product's multiplier down to 2^-31, and its sums up to 2^47.
_LEAST_MULTIPLIER = 2.0**-28


def portable_cell(chooser: FormatChooser, memo: Memo) -> Cell:
    """The cell with its operators in `formats.step`, and the weights that those hold."""
    return _StepWriter(chooser, memo).finish()


class _Signal(NamedTuple):
    """A tensor of the step, and its float values on the calibration's sample of steps."""

    tensor: int
    sample: Array


class _Term(NamedTuple):
    """One kind of weights of some gates, and what they multiply."""

    role: str
    operand: _Signal


class _StepWriter:
    """Writes one step's operators, choosing formats and rounding weights as it comes to them."""

    def __init__(self, chooser: FormatChooser, memo: Memo) -> None:
        self._chooser, self._cell, self._memo = chooser, chooser.cell, memo
        self._options = chooser.options
        self._measured = chooser.measure()[chooser.direction]
        self._samples = self._measured.samples
        self._draft = IntegerDraft()
        self._exact = {(gate, role): tensor for gate, role, tensor in self._cell.tensors()}
        self._rounded: dict[tuple[str, str], Tensor] = {}
        self._signals: dict[str, Columns] = {}
        self._raw_sums: dict[str, Quantization] = {}
        self._output = self._output_format()
        self._x = self._port("input", self._format("input"))
        self._h = self._port("previous_output", self._output)
        self._inputs = [self._x.tensor, self._h.tensor]

    def finish(self) -> Cell:
        cell, draft = self._cell, self._draft
        self._name("input", self._x.tensor)
        outputs = {"lstm": self._lstm, "gru": self._gru, "rnn": self._rnn}[cell.kind]()
        self._name("output", outputs[0])
        graph = draft.finish(self._inputs, outputs)
        step = StepGraph(graph, self._signals, self._options.second_products)
        rounded = map_tensors(
            cell, lambda gate, role, exact: self._rounded.get((gate, role), Tensor(exact.real))
        )
        formats = IntegerFormats.of_step(step, self._raw_sums)
        bias = self._rounded.get(("projection", "bias"))
        return replace(rounded, projection_bias=bias, formats=formats)

    # The cells

    def _rnn(self) -> list[int]:
        (output,) = self._gates(["output"])
        return [self._draft.rescaled(output, self._output)]

    def _gru(self) -> list[int]:
        """h = z h + (1 - z) candidate."""
        draft, h = self._draft, self._h
        opened = self._open(["update_gate", "reset_gate"])
        update, reset = opened["update_gate"], opened["reset_gate"]
        if self._cell.reset_after:
            candidate = self._candidate_reset_after(reset)
        else:
            gated = draft.times(reset, h.tensor, self._output)
            state = _Signal(gated, self._samples["reset_gate"] * h.sample)
            (candidate,) = self._gates(["candidate"], state)
        kept = draft.times(update, h.tensor, self._output)
        admitted = draft.times(self._complement(update), candidate, draft.format(candidate))
        return [draft.plus(kept, admitted, self._output)]

    def _candidate_reset_after(self, reset: int) -> int:
        """activation(W x + b + r (R h + b'))."""
        draft, names = self._draft, ["candidate"]
        wanted = self._sum_format("candidate")
        (weighted,) = self._products(names, [_Term("input_weights", self._x)], "bias", wanted)
        on_state = [_Term("recurrent_weights", self._h)]
        (recurrent,) = self._products(names, on_state, "recurrent_bias", wanted)
        gated = draft.times(reset, recurrent, draft.format(recurrent))
        return self._activated(names, draft.plus(weighted, gated, wanted))[0]

    def _lstm(self) -> list[int]:
        """c = f c + i candidate, and h = o activation(c), projected."""
        draft, cell = self._draft, self._cell
        format = self._chooser.cell_format(limited=False)
        before = self._port("previous_cell", format)
        self._inputs.append(before.tensor)
        late = ["output_gate"] if cell.peephole else []  # its peephole sees the new cell
        opened = self._open([name for name in cell.gates if name not in late], before)
        for tied, source in (("input_gate", "forget_gate"), ("forget_gate", "input_gate")):
            if tied not in cell.gates:
                opened[tied] = self._name(tied, self._complement(opened[source]))
                self._signals[sum_of(tied)] = draft.subtracted(self._signals[sum_of(source)], 0)
        candidate = opened["candidate"]
        kept = draft.times(opened["forget_gate"], before.tensor, format)
        admitted = draft.times(opened["input_gate"], candidate, draft.format(candidate))
        after = self._name(
            "cell", self._clipped(draft.plus(kept, admitted, format), cell.cell_clip)
        )
        opened |= self._open(late, _Signal(after, self._samples["cell"]))
        format = self._output if cell.projection is None else self._hidden_format()
        hidden = draft.times(
            opened["output_gate"], self._apply(cell.cell_activation, after), format
        )
        self._name("hidden", hidden)
        return [hidden if cell.projection is None else self._projected(hidden), after]

    def _projected(self, hidden: int) -> int:
        terms = [_Term("weights", _Signal(hidden, self._samples["hidden"]))]
        (output,) = self._products(["projection"], terms, "bias", self._output, final=True)
        return self._clipped(output, self._cell.projection_clip)

    # Gates

    def _open(self, names: Sequence[str], cell: _Signal | None = None) -> dict[str, int]:
        """Each gate's value. Plain gates of one activation share their operators."""
        groups: dict[object, list[str]] = {}
        for name in names:
            gate = self._cell.gates[name]
            is_plain = gate.peephole is None and gate.norm_gain is None
            shares = is_plain and gate.activation.function in BOUNDED
            groups.setdefault(gate.activation if shares else name, []).append(name)
        return {
            name: value
            for group in groups.values()
            for name, value in zip(group, self._gates(group, cell=cell), strict=True)
        }

    def _gates(
        self, names: Sequence[str], state: _Signal | None = None, cell: _Signal | None = None
    ) -> list[int]:
        """activation(W x + R h + p c + b) for gates side by side, with any layer norm before b."""
        draft, name = self._draft, names[0]
        gate, wanted = self._cell.gates[name], self._sum_format(name)
        terms = [_Term("input_weights", self._x), _Term("recurrent_weights", state or self._h)]
        normalizes = gate.norm_gain is not None
        format = self._raw_sum_format(name) if normalizes else wanted
        parts = self._products(names, terms, None if normalizes else "bias", format)
        if gate.peephole is not None and cell is not None:
            peak = np.abs(gate.peephole.real * cell.sample).max()
            parts.append(self._weighted(name, "peephole", cell.tensor, _part_format(peak, format)))
        total = parts[0]
        if len(parts) == 3:
            widest = max((draft.format(part) for part in parts), key=reach)
            total = draft.plus(total, parts[1], covering(2 * reach(widest), format))
        total = draft.plus(total, parts[-1], format)
        return self._activated(
            names, self._normalized(name, total, wanted) if normalizes else total
        )

    def _normalized(self, name: str, raw: int, format: Quantization) -> int:
        """gain (raw - mean) / deviation + b."""
        draft, epsilon = self._draft, self._cell.norm_epsilon
        spread = Spread.of(self._samples[raw_sum_of(name)], epsilon)
        peak = spread.normalized * np.abs(self._exact[name, "norm_gain"].real).max()
        normal = draft.normalized(raw, epsilon, spread)
        gained = self._weighted(name, "norm_gain", normal, _part_format(peak, format))
        return draft.plus(gained, self._vector(name, "bias", format), format)

    def _activated(self, names: Sequence[str], total: int) -> list[int]:
        units, total = self._cell.units, self._clipped(total, self._cell.sum_clip)
        activated = self._apply(self._cell.gates[names[0]].activation, total)
        values = self._draft.split(activated, len(names))
        for k, (name, value) in enumerate(zip(names, values, strict=True)):
            self._signals[sum_of(name)] = Columns(total, k * units, units)
            self._name(name, value)
        return values

    def _apply(self, activation: Activation, x: int) -> int:
        draft = self._draft
        match activation.function:
            case Function.SIGMOID:
                return draft.logistic(x)
            case Function.TANH:
                return draft.tanh(x)
            case Function.HARD_SIGMOID:
                return draft.hard_sigmoid(x, activation.alpha, activation.beta)
            case Function.RELU:
                return draft.write("RELU", [x], draft.shape(x))
        return x

    def _complement(self, gate: int) -> int:
        """1 - gate."""
        draft = self._draft
        format = draft.format(gate)
        ones = draft.constant(np.ones(draft.shape(gate)), UNIT_FORMAT)
        wanted = format if format == GATE_FORMAT else covering(1 + reach(format))
        return draft.minus(ones, gate, wanted)

    def _clipped(self, x: int, clip: float) -> int:
        return self._draft.clipped(x, -clip, clip) if clip else x

    # Weights

    def _products(
        self,
        names: Sequence[str],
        terms: Sequence[_Term],
        bias_role: str | None,
        format: Quantization,
        final: bool = False,
    ) -> list[int]:
        """A product for each term; the first adds the bias. If `final`, it is in `format` itself.

        The terms are rounded together, so that one's weights can absorb another's errors.
        """
        draft, exact = self._draft, self._exact
        matrices = [concatenate([exact[name, term.role] for name in names], 0) for term in terms]
        bias = np.zeros(len(matrices[0].data))
        if bias_role and (names[0], bias_role) in exact:
            bias += np.concatenate([exact[name, bias_role].real for name in names])
        formats, least_scales = [], []
        for k, (term, matrix) in enumerate(zip(terms, matrices, strict=True)):
            peak = np.abs(term.operand.sample @ matrix.real.T + (0 if k else bias)).max()
            formats.append(format if final else _part_format(peak, format))
            ratio = formats[k].scale / draft.format(term.operand.tensor).scale
            least_scales.append(_LEAST_MULTIPLIER * ratio)
        rounded, drift = self._round(names, terms, matrices, least_scales)
        # A layer norm's bias comes after the normalization, so it cannot cancel the mean error.
        if bias_role:
            bias += drift * self._options.bias_correction
        results, first = [], len(draft.operators)
        for k, (term, parts) in enumerate(zip(terms, rounded, strict=True)):
            x, biases = term.operand.tensor, (None if k else bias, None)
            each = [
                draft.product(x, *pair, formats[k]) for pair in zip(parts, biases, strict=False)
            ]
            results.append(draft.plus(each[0], each[1], formats[k]) if each[1:] else each[0])
            self._keep(names, term.role, reduce(lambda a, b: Tensor(a.real + b.real), parts))
        if bias_role and (codes := draft.operands[draft.operators[first].inputs[2]].tensor):
            self._keep(names, bias_role, codes)
        return results

    def _round(
        self,
        names: Sequence[str],
        terms: Sequence[_Term],
        matrices: Sequence[Tensor],
        least_scales: Sequence[float],
    ) -> tuple[list[list[Tensor]], Array | float]:
        """Each term's one or two int8 matrices, and what rounding took from the mean."""
        second, steered = self._options.second_products, self._options.error_feedback
        if not second and all(map(has_row_codes, matrices, least_scales)):
            return [[matrix] for matrix in matrices], 0.0
        tensors = tuple(self._exact[name, term.role] for name in names for term in terms)
        reals, samples = [m.real for m in matrices], [term.operand.sample for term in terms]
        return self._memo.get(
            (tensors, self._measured, *least_scales, second, steered),
            lambda: round_blocks(reals, samples, least_scales, second, steered),
        )

    def _keep(self, names: Sequence[str], role: str, stacked: Tensor) -> None:
        rows = len(stacked.data) // len(names)
        for k, name in enumerate(names):
            self._rounded[name, role] = stacked[k * rows : (k + 1) * rows]

    def _weighted(self, name: str, role: str, x: int, format: Quantization) -> int:
        """x times a weight for each unit."""
        return self._draft.times(x, self._vector(name, role, format), format)

    def _vector(self, name: str, role: str, like: Quantization) -> int:
        """As a 16-bit constant whose scale is a power of two from that of `like`."""
        real = self._exact[name, role].real
        peak = max(float(np.abs(real).max()) * (1 + 2.0**-14), like.scale)
        format = covering(peak, like)
        self._rounded[name, role] = Tensor(format.quantize(real), format)
        return self._draft.constant(real.reshape(1, 1, 1, -1), format)

    # Formats

    def _format(self, signal: str, is_bounded: bool = False, edit: str = "") -> Quantization:
        """The user's format, else the file's, else one that covers the calibrated range."""
        if scale := self._options.scales.get(edit) or self._options.scales.get(signal):
            return Quantization(scale, bits=16)
        if shipped := self._chooser.shipped_format(signal):
            return shipped
        return GATE_FORMAT if is_bounded else covering(HEADROOM * self._peak(signal))

    def _peak(self, signal: str) -> float:
        """A signal that calibration saw only as zero gets the room of one that reaches 1."""
        peak = self._chooser.measured_peak(signal)
        if signal == "output":
            peak = max(peak, self._chooser.measured_peak("previous_output"))
        return peak or 1.0

    def _output_format(self) -> Quantization:
        cell = self._cell
        if cell.projection is not None:
            return self._format("output")
        # The state that the model is given may be larger than any that the cell makes.
        is_bounded = self._is_bounded() and self._peak("output") <= 1 + 2.0**-15
        return self._format("output", is_bounded, edit="hidden")

    def _hidden_format(self) -> Quantization:
        return self._format("hidden", self._is_bounded())

    def _is_bounded(self) -> bool:
        """Whether the activations keep the cell's result within ±1."""
        cell = self._cell
        shaping = [gate.activation for gate in cell.gates.values()]
        if cell.kind == "lstm":
            shaping = [cell.gates["output_gate"].activation, cell.cell_activation]
        return all(activation.function in BOUNDED for activation in shaping)

    def _sum_format(self, name: str) -> Quantization:
        """A bounded activation is flat beyond some point, so its sum needs no wider range."""
        activation = self._cell.gates[name].activation
        match activation.function:
            case Function.SIGMOID:
                return LOGISTIC_INPUT
            case Function.TANH:
                return TANH_INPUT
            case Function.HARD_SIGMOID:
                slope, offset = abs(activation.alpha), activation.beta
                return covering(HEADROOM * max(abs(offset), abs(1 - offset)) / slope, TANH_INPUT)
        return covering(HEADROOM * self._peak(sum_of(name)))

    def _raw_sum_format(self, name: str) -> Quantization:
        self._raw_sums[name] = self._format(raw_sum_of(name), edit=sum_of(name))
        return self._raw_sums[name]

    def _port(self, signal: str, format: Quantization) -> _Signal:
        sample = self._samples[signal]
        operand = Operand.holding(format, "", (1, 1, 1, sample.shape[1]))
        return _Signal(self._draft.add(operand), sample)

    def _name(self, signal: str, tensor: int) -> int:
        self._signals[signal] = Columns(tensor, 0, self._draft.shape(tensor)[3])
        return tensor


def _part_format(peak: float, total: Quantization) -> Quantization:
    """For a term of a sum. Terms may cancel, so one may need more range than the sum has."""
    return covering(max(HEADROOM * float(peak), reach(total) / 2), total)
