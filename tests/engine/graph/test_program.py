"""Every format gives one kind of graph, and programs that are plain data."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import samples
from gatescope.data.generated import generate
from gatescope.data.options import Signal
from gatescope.errors import ModelError
from gatescope.graph.cut import Cut, Link
from gatescope.graph.program import Segment
from gatescope.graph.schedule import schedule
from gatescope.graph.structure import Draft, Operand
from gatescope.host.execution import Execution
from gatescope.runtimes.layer_runner import LayerRunner


@pytest.mark.parametrize("sample", samples(), ids=lambda sample: sample.key)
def test_a_program_computes_the_same_after_being_sent(sample):
    model = gatescope.load(sample.model)
    program = model.graph.program(model.layers, "shipped", {})
    given = generate(model, Signal(sequences=1)).groups[0]
    inputs = {port.name: port.encoded(given[port.name], port) for port in program.inputs}

    def outputs(program):
        layers = [site.cut.layer for site in program.sites]
        runners = [LayerRunner(layer, layer.origin.runtime) for layer in layers]
        return [y.data for y in Execution(program, runners, False).advance(inputs).outputs]

    np.testing.assert_equal(outputs(pickle.loads(pickle.dumps(program))), outputs(program))
    for cut in model.graph.cuts:
        assert cut.operators <= set(model.graph.main.ancestors(model.graph.main.outputs))


def branching():
    """x feeds two layers and a side branch; the three meet, with a constant, in the output."""
    draft, layer = Draft(), gatescope.build_layer("rnn", 2, 2)
    t = {name: draft.add(Operand(name)) for name in ("x", "a", "p", "q", "side", "c", "y")}
    draft.apply("SCALE", [t["x"]], t["a"])
    draft.apply("RNN", [t["a"]], t["p"])
    draft.apply("RNN", [t["x"]], t["q"])
    draft.apply("FILL", [draft.indices("size", [2])], t["c"])
    draft.apply("SCALE", [t["a"], t["c"]], t["side"])
    draft.apply("SUM", [t["p"], t["q"], t["side"], t["c"]], t["y"])
    cuts = [
        Cut(
            replace(layer, index=k),
            frozenset({k + 1}),
            (Link(t[x], "btf"),),
            (Link(t[y], "btf", "output"),),
        )
        for k, (x, y) in enumerate(("ap", "xq"))
    ]
    return draft.finish([t["x"]], [t["y"]]), cuts


def test_operators_run_as_early_as_they_can_and_constants_are_not_handed_on():
    graph, cuts = branching()

    def names(*sides):
        return [[graph.operands[tensor].name for tensor in side] for side in sides]

    steps = schedule(graph, cuts, graph.inputs, graph.outputs, names)
    assert [step.runnable if isinstance(step, Segment) else step.layer for step in steps] == [
        [["x"], ["a", "side"]],
        0,
        1,
        [["p", "q", "side"], ["y"]],
    ]


def test_a_layer_that_needs_its_own_output_is_refused():
    graph, (first, second) = branching()
    looped = replace(first, reads=(Link(graph.outputs[0], "btf"),))
    with pytest.raises(ModelError, match="cycle"):
        schedule(graph, [looped, second], graph.inputs, graph.outputs, lambda *_: None)
