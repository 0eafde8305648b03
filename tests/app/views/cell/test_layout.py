"""The geometry of a schematic. A page only scales it, so what holds here holds at every size."""

from itertools import combinations, pairwise, product

import pytest
from PySide6.QtCore import QPointF, QRectF

from gatescope_app.views.cell.geometry import COMPACT, FULL
from gatescope_app.views.cell.layouts import lay_out
from gatescope_app.views.cell.page import fit_page
from gatescope_app.views.cell.typeset import formula, spoken
from gatescope_app.views.cell.wiring import equations
from tests.support.cells import all_designs

WIRINGS = all_designs()
SHEETS = {
    f"{name}-{size}": lay_out(design, sizes)
    for name, design in WIRINGS.items()
    for size, sizes in (("full", FULL), ("compact", COMPACT))
}
#: The least room between two things that are not joined.
CLEARANCE = 2.0


def grown(rect, by):
    return rect.adjusted(-by, -by, by, by)


def segments(wire):
    return [QRectF(QPointF(*a), QPointF(*b)).normalized() for a, b in pairwise(wire.points)]


def meeting(first, second):
    """Where two rectangles come too close, or None."""
    shared = grown(first, CLEARANCE / 2).intersected(grown(second, CLEARANCE / 2))
    return None if shared.isEmpty() else shared


def test_nodes_and_labels_keep_apart():
    for name, schematic in SHEETS.items():
        for a, b in combinations(schematic.nodes, 2):
            assert not meeting(a.rect, b.rect), (name, a.name, b.name)


def test_wires_run_straight_and_touch_only_their_own_ends():
    for name, schematic in SHEETS.items():
        for wire in schematic.wires:
            parts = segments(wire)
            assert all((part.width() == 0) != (part.height() == 0) for part in parts), name
            for (index, part), node in product(enumerate(parts), schematic.nodes):
                assert not grown(part, 0.01).intersects(grown(node.rect, -0.1)), (name, node.name)
                is_leaving = node is wire.source and index == 0
                is_arriving = node is wire.target and index == len(parts) - 1
                assert is_leaving or is_arriving or not meeting(part, node.rect), (name, node.name)


def test_wires_meet_only_at_junctions_and_bridges():
    for name, schematic in SHEETS.items():
        junctions = {at for at, _ in schematic.junctions}
        for first, second in combinations(schematic.wires, 2):
            allowed = junctions | {first.bridge, second.bridge}
            for a, b in product(segments(first), segments(second)):
                if shared := meeting(a, b):
                    assert max(shared.width(), shared.height()) < 1.01 * CLEARANCE, name
                    assert (shared.center().x(), shared.center().y()) in allowed, name


def test_only_the_peephole_to_the_input_gate_needs_a_bridge():
    for name, schematic in SHEETS.items():
        bridged = [wire.target.signal for wire in schematic.wires if wire.bridge]
        has_both_gates = "cifg" not in name and "tied" not in name
        assert bridged == ["input_gate_sum"] * ("peephole" in name and has_both_gates), name


def test_nothing_dangles():
    for name, schematic in SHEETS.items():
        joined = {end for wire in schematic.wires for end in (wire.source, wire.target)}
        assert joined >= {node for node in schematic.nodes if node.shape != "caption"}, name
        junctions = {at for at, _ in schematic.junctions}
        for wire in schematic.wires:
            assert wire.source or wire.points[0] in junctions, name
            assert wire.target or wire.points[-1] in junctions, name


def test_each_combination_has_its_own_drawing():
    def outline(schematic):
        return tuple(n.text for n in schematic.nodes), tuple(
            wire.points for wire in schematic.wires
        )

    assert len({outline(schematic) for schematic in SHEETS.values()}) == len(SHEETS)


@pytest.mark.parametrize("font_scale", [1.0, 1.5])
def test_pages_fit_any_size(qapp, font_scale):
    sizes = (1, 1), (290, 150), (290, 300), (290, 480), (738, 598), (1280, 500), (1920, 1000)
    for (name, design), (width, height) in product(WIRINGS.items(), sizes):
        page = fit_page(design, width, height, font_scale)
        parts = [page.heading, page.schematic.bounds, *(box for _, box in page.equations)]
        for a, b in combinations(parts, 2):
            assert not grown(a, -0.01).intersects(b), (name, width, height)
        assert all(QRectF(0, 0, width, height).contains(page.transform.mapRect(p)) for p in parts)


def test_type_is_legible_in_both_homes(qapp):
    for name, design in WIRINGS.items():
        dock, view = fit_page(design, 290, 298, 1.0), fit_page(design, 738, 598, 1.0)
        assert (dock.sizes, view.sizes) == (COMPACT, FULL), name
        assert dock.scale * COMPACT.type_size >= 10.5, name
        assert view.scale * FULL.type_size >= 10.5, name
        assert [equation for equation, _ in view.equations] == equations(design)


def written(name):
    return [spoken(f"{line.left} = {line.right}") for line in equations(WIRINGS[name])]


def test_equations_follow_the_options():
    assert written("lstm")[0] == "f[t] = σ(W[f] x[t] + R[f] h[t−1] + b[f])"
    assert written("lstm-cifg")[1] == "i[t] = 1 − f[t]"
    assert written("lstm-tied")[1] == "f[t] = 1 − i[t]"
    assert written("lstm-peephole-layer_norm")[4] == (
        "o[t] = σ(γ[o] ⊙ norm(W[o] x[t] + R[o] h[t−1] + p[o] ⊙ c[t]) + b[o])"
    )
    assert written("lstm-projection-clips")[-1] == "h[t] = clip(P m[t] + b[P], ±1.5)"
    assert "r[t] ⊙ (R[g] h[t−1] + b[R])" in written("gru-after")[2]
    assert "R[g] (r[t] ⊙ h[t−1])" in written("gru-before")[2]
    assert written("rnn") == ["h[t] = tanh(W x[t] + R h[t−1] + b)"]
    assert "c[t+1]" in written("backward")[3]


def test_variables_are_italic_and_functions_upright(qapp):
    runs = formula("tanh(c_{t−1})").runs
    assert [run.text for run in runs if run.font.italic()] == ["c", "t"]
    assert [run.text for run in runs if run.at.y() > 0] == ["t", "−1"]
