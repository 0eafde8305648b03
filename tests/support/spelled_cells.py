"""Spells a `Cell` out in operators, in the ways that exporters and people do."""

from dataclasses import dataclass, field

import numpy as np

import gatescope
from gatescope.data import fit
from gatescope.edits.settings import Settings
from gatescope.layers import Function
from gatescope.run.experiment import Experiment
from tests.support.layers import noise
from tests.support.spelling import OnnxSpeller, TfliteSpeller

FORMS = [
    *[(TfliteSpeller, form) for form in ("WHILE", "unrolled")],
    *[(OnnxSpeller, form) for form in ("Loop", "Scan", "unrolled")],
]
FORM_IDS = [f"{speller.suffix[1:]}-{form}" for speller, form in FORMS]


def activated(activation, x):
    return {
        Function.IDENTITY: lambda: x,
        Function.SIGMOID: lambda: x.apply("sigmoid"),
        Function.TANH: lambda: x.apply("tanh"),
        Function.RELU: lambda: x.apply("relu"),
        Function.CLAMP: lambda: x.clip(activation.alpha, activation.beta),
        Function.SOFTSIGN: lambda: x / (x.apply("abs") + 1.0),
        Function.HARD_SIGMOID: lambda: (x * activation.alpha + activation.beta).clip(0.0, 1.0),
    }[activation.function]()


def normalized(x, epsilon):
    centred = x - x.speller.mean(x)
    return centred / (x.speller.mean(centred * centred) + epsilon).apply("sqrt")


@dataclass
class Spelling:
    """Call it with one step's inputs and the states, for the output and the new states.

    `matrices` is "separate", "stacked" (all gates in one) or "joined" (input and state too).
    `twists` maps a signal to a function of its value and the step's other signals.
    """

    cell: object
    matrices: str = "stacked"
    twists: dict = field(default_factory=dict)
    norm: object = normalized
    steps: list = field(default_factory=list)  # each call's signals

    def zero_state(self, batch):
        widths = [self.cell.outputs, self.cell.units][: 1 + (self.cell.kind == "lstm")]
        return [np.zeros((batch, width), "f4") for width in widths]

    def __call__(self, inputs, states):
        self.steps.append({"input": inputs[0], "state": states[0]})
        return getattr(self, self.cell.kind)(inputs[0], *states)

    def signal(self, name, value):
        self.steps[-1][name] = self.twists.get(name, lambda v, _: v)(value, self.steps[-1])
        return self.steps[-1][name]

    def products(self, names, x, h):
        speller, gates = x.speller, [self.cell.gates[name] for name in names]
        w, r = ([getattr(g, f"{on}_weights").real for g in gates] for on in ("input", "recurrent"))
        if self.matrices == "separate":
            sums = [speller.dense(h, b) + speller.dense(x, a) for a, b in zip(w, r, strict=True)]
            return dict(zip(names, sums, strict=True))
        w, r = np.concatenate(w), np.concatenate(r)
        if self.matrices == "joined":
            whole = speller.dense(speller.concat([x, h]), np.concatenate([w, r], 1))
        else:
            whole = speller.dense(x, w) + speller.dense(h, r)
        return dict(zip(names, speller.split(whole, len(names)), strict=True))

    def gate(self, name, total, c=None):
        gate = self.cell.gates[name]
        if gate.peephole is not None:
            total = total + c * gate.peephole.real
        if gate.norm_gain is not None:
            total = self.norm(total, self.cell.norm_epsilon) * gate.norm_gain.real
        total = self.signal(f"{name}_sum", total + gate.bias.real)
        return self.signal(name, activated(gate.activation, total))

    def rnn(self, x, h):
        h = self.gate("output", self.products(["output"], x, h)["output"])
        return h, [h]

    def gru(self, x, h):
        sums = self.products(["reset_gate", "update_gate"], x, h)
        r, z = (self.gate(name, total) for name, total in sums.items())
        if self.cell.reset_after:
            gate, dense = self.cell.gates["candidate"], x.speller.dense
            inner = dense(h, gate.recurrent_weights.real) + gate.recurrent_bias.real
            n = self.gate("candidate", dense(x, gate.input_weights.real) + r * inner)
            h = self.signal("output", n + z * (h - n))
        else:
            n = self.gate("candidate", self.products(["candidate"], x, r * h)["candidate"])
            h = self.signal("output", z * h + (1.0 - z) * n)
        return h, [h]

    def lstm(self, x, h, c):
        cell = self.cell
        sums = self.products(sorted(cell.gates), x, h)
        f, g = (self.gate(name, sums[name], c) for name in ("forget_gate", "candidate"))
        i = 1.0 - f if cell.cifg else self.gate("input_gate", sums["input_gate"], c)
        c = g * i + f * c
        c = self.signal("cell", c.clip(-cell.cell_clip, cell.cell_clip) if cell.cell_clip else c)
        h = self.gate("output_gate", sums["output_gate"], c) * activated(cell.cell_activation, c)
        if cell.projection is not None:
            h = x.speller.dense(h, cell.projection.real) + cell.projection_bias.real
            h = h.clip(-cell.projection_clip, cell.projection_clip) if cell.projection_clip else h
        h = self.signal("output", h)
        return h, [h, c]


def over_time(advance, sequences, states, form):
    """Every step's output, [batch, time, width], and the last states."""
    speller = sequences[0].speller
    if form != "unrolled":
        return speller.loop(advance, sequences, states, form)
    outputs, states = [], [speller.value(state) for state in states]
    for t in range(sequences[0].sample.shape[1]):
        output, states = advance([speller.step(sequence, t) for sequence in sequences], states)
        outputs.append(output)
    return speller.stack(outputs), states


def spell(speller, spelling, form, batch=2, steps=5):
    """The outputs of a model that is one layer: its sequence, then its last states."""
    x = speller.input(noise(batch, steps, spelling.cell.inputs))
    y, states = over_time(spelling, [x], spelling.zero_state(batch), form)
    return [y, *states]


def opened(folder, speller, content):
    path = folder / f"model{speller.suffix}"
    path.write_bytes(content)
    return gatescope.load(path)


def run_model(model, arrays, **settings):
    named = dict(zip((port.name for port in model.graph.inputs), arrays, strict=True))
    experiment = Experiment(model, fit(named, model))
    return experiment.run(experiment.variant(Settings(**settings)))


def assert_runs_like_its_runtime(folder, speller, outputs):
    """Opens the model, compares its outputs on fresh input with the runtime's, and returns it."""
    content = speller.finish(outputs)
    model = opened(folder, speller, content)
    arrays = [noise(*value.sample.shape, seed=7 + k) for k, value in enumerate(speller.inputs)]
    found = run_model(model, arrays).outputs
    for ours, theirs in zip(found, speller.run(content, arrays), strict=True):
        np.testing.assert_allclose(ours.data.reshape(theirs.shape), theirs, atol=1e-5)
    assert not model.notes
    return model
