"""What the diagram and the inspector show is what the plots are drawn from."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.api.session import open_session
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope.layers import signals_of
from gatescope.recording import Recording, Track
from gatescope.run.experiment import opening_settings
from gatescope.run.saturation import EVENTS
from gatescope.util.progress import silent
from gatescope_app.models.preview import run_preview
from gatescope_app.models.workspace import Selection
from gatescope_app.views.cell.geometry import FULL
from gatescope_app.views.cell.layouts import lay_out
from gatescope_app.views.cell.painting import gate_level
from gatescope_app.views.cell.readout import figure, value_of
from gatescope_app.views.cell.snapshot import (
    PREVIOUS_CELL,
    PREVIOUS_OUTPUT,
    CellUnit,
    EdgeValue,
    SnapshotKey,
)
from gatescope_app.views.cell.snapshot_builder import take_snapshot
from gatescope_app.views.cell.wiring import CellDesign
from tests.support.shared import SHARED, needs_shared

STEPS = 12
SQUEEZED = {"layer0.cell_exponent": -15, "layer0.cell_clip": 0.2, "layer0.input_scale": 0.002}
CASES = {
    "lstm": (LayerSpec(), {}),
    "saturated": (LayerSpec(), SQUEEZED | {"layer0.hidden_scale": 0.0002}),
    "every option": (LayerSpec(cifg=True, peephole=True, projection=5, layer_norm=True), {}),
    "bidirectional": (LayerSpec(bidirectional=True, projection=5), {}),
    "gru": (LayerSpec("gru"), {}),
    "gru, reset before": (LayerSpec("gru", reset_after=False), {}),
    "rnn": (LayerSpec("rnn"), {}),
}


def preview_of(recipe, edits):
    session = open_session(Sources(recipe=recipe, signal=Signal("noise", STEPS, 2)), None, silent)
    settings = session.experiment.checked(opening_settings(session.model).edited(edits))
    return run_preview(session, settings, Selection(sequence=1), None, silent, lambda _: None)


def snapshot_of(preview, step, unit):
    spot = CellUnit.selected(
        preview.layer, Selection(unit=unit, signal=signals_of(preview.layer.kind)[1])
    )
    return take_snapshot(SnapshotKey(preview, step, spot, has_run=True))


@pytest.mark.parametrize("case", CASES)
def test_signals_equal_the_trace(case):
    preview = preview_of(*CASES[case])
    layer, events = preview.layer, 0
    for step in range(STEPS):
        snapshot = snapshot_of(preview, step, (5 * step) % (layer.units * len(layer.cells)))
        last_lines = {line.stage.key: line.value for line in snapshot.lines}
        for signal in signals_of(layer.kind)[1:]:
            reading = preview.recording.reading(signal, step, snapshot.spot.index(layer, signal))
            edge = snapshot.values[signal]
            for value in (edge, last_lines[signal]):
                assert value.subject == pytest.approx(reading.variant, rel=1e-6)
                assert value.reference == pytest.approx(reading.reference, abs=1e-6)
                assert reading.code in (None, value.code)
            assert edge.events & reading.flags == reading.flags & EVENTS
            assert signal == "output" or edge.events == reading.flags & EVENTS
            events += bool(edge.events)
    assert events > STEPS or case != "saturated"


@pytest.mark.parametrize("case", CASES)
def test_every_card_has_both_numbers_and_a_format(case):
    snapshot = snapshot_of(preview_of(*CASES[case]), 4, 3)
    for node in lay_out(CellDesign.of(snapshot.cell), FULL).nodes:
        if node.shape == "value":
            value = value_of(snapshot, node.key)
            assert value.format, node.name
            assert node.key == "input" or None not in (value.subject, value.reference), node.name


@pytest.mark.parametrize(("unit", "before"), [(2, 4), (18, 6)])
def test_the_previous_state_comes_from_the_directions_own_last_step(unit, before):
    preview = preview_of(*CASES["bidirectional"])
    now, then = (snapshot_of(preview, step, unit).values for step in (5, before))
    for key, signal in ((PREVIOUS_CELL, "cell"), (PREVIOUS_OUTPUT, "output")):
        assert now[key].code == then[signal].code
        assert now[key].reference == pytest.approx(then[signal].reference, abs=1e-6)


@needs_shared
@pytest.mark.parametrize("name", ["made_keras3_unrolled_int8", "made_ort_dynamic_quant"])
def test_a_step_that_cannot_be_rerun_alone_shows_the_trace_and_says_so(name):
    session = open_session(Sources(model=next(SHARED.glob(f"models/{name}/model.*"))), None, silent)
    preview = run_preview(session, Settings(), Selection(), None, silent, lambda _: None)
    snapshot = snapshot_of(preview, 3, 1)
    assert snapshot.caveat
    for key, step in (("cell", 3), (PREVIOUS_CELL, 2)):
        value, reading = snapshot.values[key], preview.recording.reading("cell", step, 1)
        assert (value.subject, value.code) == (reading.variant, reading.code)


def test_an_output_of_a_projection_belongs_to_its_direction():
    layer = preview_of(*CASES["bidirectional"]).layer
    assert CellUnit.selected(layer, Selection(unit=6, signal="output")) == CellUnit(1, 1, 1)
    assert CellUnit.selected(layer, Selection(unit=9, signal="cell")) == CellUnit(0, 9, 4)


def test_a_clamped_input_is_marked():
    assert snapshot_of(preview_of(LayerSpec(), SQUEEZED), 3, 0).values["input"].events
    assert not snapshot_of(preview_of(LayerSpec(), {}), 3, 0).values["input"].events


def test_gates_fill_with_their_values():
    snapshot = snapshot_of(preview_of(LayerSpec(), {"layer0.force_output_gate": 1.0}), 3, 0)
    nodes = lay_out(CellDesign.of(snapshot.cell), FULL).nodes
    levels = {node.key: gate_level(snapshot, node) for node in nodes if node.shape == "gate"}
    assert levels["output_gate"] == pytest.approx((0, 1), abs=1e-4)
    assert levels["forget_gate"] == (0, snapshot.values["forget_gate"].subject)
    assert levels["candidate"] == (0.5, 0.5 + snapshot.values["candidate"].subject / 2)


def test_one_number_stands_for_both_only_where_float_agrees():
    snapshot = snapshot_of(preview_of(LayerSpec(), {}), 3, 0)
    assert not snapshot.is_plain_float
    in_float = replace(snapshot, layer=replace(snapshot.layer, precision="float32"))
    assert not in_float.is_plain_float
    assert replace(in_float, values={"cell": EdgeValue(0.5, 0.5000001)}).is_plain_float


def test_steps_without_values_say_why():
    preview = preview_of(LayerSpec(), {})
    waiting = take_snapshot(SnapshotKey(preview, 3, CellUnit(0, 0, 0), has_run=False))
    assert "not run" in waiting.note
    assert not waiting.values

    def masked(variant):
        feed = next(preview.experiment.feeds(variant, 0, 0))
        mask = np.tile(np.arange(STEPS) != 3, (feed.batch, 1))
        return Track(variant.runners[0], lambda: [replace(feed, mask=mask)])

    recording = Recording(masked(preview.variant), masked(preview.reference)).fill()
    skipped = snapshot_of(replace(preview, recording=recording), 3, 0)
    assert "masked" in skipped.note
    assert not skipped.values


def test_figures_are_short_and_only_zero_reads_as_zero():
    values = 0.0, -0.0, 0.5, -12.345, 2345.6, 4.2e-5, -123456789.0, float("nan"), -np.inf, None
    texts = "0.000", "0.000", "0.500", "−12.35", "2346", "4e−5", "−1.2e8", "NaN", "−∞", "–"
    assert tuple(map(figure, values)) == texts
