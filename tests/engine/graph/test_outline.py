import gatescope
from gatescope.graph.chain import Chain
from gatescope.graph.outline import OutlineNode, outline_of
from gatescope.layers.build import build_layer
from tests.support.shared import SHARED, needs_shared
from tests.support.stacked import forked_model


def test_operators_are_folded_between_layers_with_shortcuts_and_feedback(tmp_path):
    outline = outline_of(gatescope.load(forked_model(tmp_path)).graph)
    (x,), (before,), (gru,), (between,), (left, right), (after,), (y,) = outline.ranks
    assert (gru, left, right) == tuple(OutlineNode("layer", k) for k in range(3))
    assert outline.operators[before] == {"Tanh": 1}
    assert outline.operators[after] == {"Squeeze": 2, "Sum": 1}
    chain = {(x, before), (before, gru), (gru, between), (after, y)}
    fork = {(between, left), (between, right), (left, after), (right, after)}
    assert outline.edges == chain | fork | {(between, after)}
    assert outline.loops == (("state", {gru}, {gru}),)


def test_carried_layers_without_state_ports_loop_on_themselves():
    graph, layer = Chain([build_layer("lstm", 3, 4)]), OutlineNode("layer", 0)
    assert outline_of(graph).loops == ()
    assert outline_of(graph, carry=True).loops == (("layer0's own state", {layer}, {layer}),)


@needs_shared
def test_every_layer_of_a_deep_model_appears_once_and_every_edge_runs_down():
    model = gatescope.load(SHARED / "models/gtcrn_stream_onnx/gtcrn.onnx")
    outline = outline_of(model.graph)
    rank = {node: k for k, nodes in enumerate(outline.ranks) for node in nodes}
    assert sorted(node.number for node in rank if node.kind == "layer") == list(range(14))
    assert all(rank[source] < rank[target] for source, target in outline.edges)
    assert len(outline.loops) == 3
