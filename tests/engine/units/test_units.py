"""Each unit's figures, its silencing, and the spans that it marks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from gatescope.api.samples import sample
from gatescope.api.session import open_session
from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope.layers import Tensor
from gatescope.layers.activation import IDENTITY
from gatescope.layers.build import build_layer
from gatescope.recording import Recording, Track
from gatescope.run.scoring import Scorer
from gatescope.runtimes import blocks
from gatescope.units import silencing, spans
from gatescope.units.figures import measure_units
from gatescope.units.silencing import silence_each
from gatescope.units.spans import Span, find_like, mark_span
from tests.support.layers import chain_experiment, noise


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 64)


def follower(units):
    """A layer whose output is its input."""
    layer = build_layer("rnn", units, units)
    eye, cell = np.eye(units, dtype="f4"), layer.cells[0]
    weights = {"input_weights": eye, "recurrent_weights": 0 * eye, "bias": 0 * eye[0]}
    gate = replace(cell.gates["output"], **{name: Tensor(w) for name, w in weights.items()})
    gate = replace(gate, activation=IDENTITY)
    return replace(layer, cells=(replace(cell, gates={"output": gate}),))


def marks_of(experiment, span):
    variant = experiment.reference()
    feeds = partial(experiment.feeds, variant, 0, span.sequence)
    recording = Recording(*(Track(variant.runners[0], feeds) for _ in range(2))).fill()
    return mark_span(recording, "output", span)


def search(experiment, span):
    return find_like(experiment, experiment.reference(), 0, "output", marks_of(experiment, span))


def planted(*places, sequences=8):
    """Unit 1 is high and unit 2 low in each span. Unit 0 is noise, and unit 3 constant."""
    x = noise(sequences, 60, 4) * np.float32([1, 0.02, 0.02, 0]) + np.float32(0.3)
    for span in places:
        x[span.sequence, span.first : span.last + 1, 1:3] += 1, -2
    return x


def test_figures_are_those_of_the_whole_run(short_blocks):
    experiment = chain_experiment(3 * noise(5, 40, 2), build_layer("lstm", 2, 4))
    variant = experiment.variant(Settings(precision="int8", edits={"layer0.cell_clip": 0.75}))
    found = measure_units(experiment, variant, experiment.reference(), 0, "cell")
    trace = experiment.run(variant).traces[0]
    ours, exact = trace.real("cell"), experiment.run(experiment.reference()).traces[0]["cell"]
    np.testing.assert_array_equal(
        [found.lowest, found.highest], [ours.min((0, 1)), ours.max((0, 1))]
    )
    ratio = np.square(exact).sum((0, 1)) / np.square(ours - exact).sum((0, 1))
    np.testing.assert_allclose(found.sqnr_db, 10 * np.log10(ratio), rtol=1e-4)
    is_cut = np.any([trace.events(name) for name in trace if name != "input"], axis=0)
    assert is_cut.any()
    np.testing.assert_allclose(found.saturated, is_cut.mean((0, 1)))
    kept = trace.real("forget_gate") * (trace.events("cell") == 0)
    np.testing.assert_allclose(found.half_life, -1 / np.log2(kept.mean((0, 1))), rtol=1e-4)
    assert (found.sample, found.flat.tolist()) == ("all 5 sequences", [0] * 4)


def test_projected_outputs_and_input_features_have_no_half_life():
    experiment = chain_experiment(noise(2, 9, 3), build_layer("lstm", 3, 5, projection=2))
    exact = experiment.reference()
    for signal, width in {"input": 3, "output": 2, "hidden": 5}.items():
        found = measure_units(experiment, exact, exact, 0, signal)
        assert (len(found.saturated), found.half_life is None) == (width, signal != "hidden")


def test_silencing_costs_what_the_probe_does():
    experiment = open_session(Sources.of_sample(sample("recall"))).experiment
    *_, costs = silence_each(experiment, experiment.reference(), 0)
    probes = (Settings(edits={f"layer0.silence_{unit}": True}) for unit in range(8))
    wanted = [Scorer(experiment).score(experiment.reference(probe)).metric for probe in probes]
    assert (list(costs.metrics), costs.sample) == (wanted, "all 60 sequences")
    assert max(metric.drop for metric in wanted) > 10


def test_the_start_of_a_sequence_is_not_scored_by_the_label_of_its_end(monkeypatch):
    monkeypatch.setattr(silencing, "_UNIT_STEPS", 500)
    experiment = open_session(Sources.of_sample(sample("recall_rnn"))).experiment
    *_, costs = silence_each(experiment, experiment.reference(), 0)
    assert (costs.sample, costs.metrics) == ("the start of 1 of 60 sequences", ())


def test_without_labels_it_is_the_change_of_the_outputs_beside_the_users_probes():
    x = np.ones((2, 5, 3), "f4") * np.float32([3, 4, 12])
    experiment = chain_experiment(x, follower(3))
    reference = experiment.reference(Settings(edits={"layer0.silence_2": True}))
    *_, costs = silence_each(experiment, reference, 0)
    assert (costs.changes, costs.metrics) == (pytest.approx((0.6, 0.8, 0)), ())


def test_silencing_goes_on_from_where_it_stopped_on_a_sample_that_it_names(monkeypatch):
    monkeypatch.setattr(silencing, "_ALL_UNIT_STEPS", 8 * 2000)
    experiment = chain_experiment(noise(50, 20, 2), build_layer("gru", 2, 4, bidirectional=True))
    stages = list(silence_each(experiment, experiment.reference(), 0))
    later = list(silence_each(experiment, experiment.reference(), 0, stages[5]))
    assert [len(stage.changes) for stage in later] == [5, 6, 7, 8]
    assert (later[-1].changes, later[-1].sample) == (stages[-1].changes, "3 of 50 sequences")


def test_a_mark_is_the_correlation_with_the_span_among_its_surroundings(short_blocks):
    x = planted(span := Span(2, 0, 20, 39))
    found = marks_of(chain_experiment(x, follower(4)), span)
    near = x[2, 10:50, :3]
    wanted = np.corrcoef(np.repeat([0, 1, 0], [10, 20, 10]), near.T)[0, 1:]
    wanted /= np.sqrt(1 + (0.05 * np.ptp(x[2, :, :3], axis=0)) ** 2 / near.var(axis=0))
    np.testing.assert_allclose(found.marks, [*wanted, 0], rtol=1e-5)
    assert found.leaders.tolist() == [2, 1]
    assert found.marks[1] > 0.98 > -0.98 > found.marks[2]


def test_a_ripple_in_a_wide_range_marks_little():
    x = planted(span := Span(0, 0, 20, 29))
    x[0, 0, 2] = 200
    assert marks_of(chain_experiment(x, follower(4)), span).leaders.tolist() == [1]


def test_other_spans_are_found_in_every_sequence_the_nearest_in_length_first(short_blocks):
    places = Span(2, 0, 20, 29), Span(7, 0, 50, 59), Span(2, 0, 40, 46), Span(0, 0, 0, 39)
    found = search(chain_experiment(planted(*places), follower(4)), places[0])
    assert (tuple(match.span for match in found.matches), found.found) == (places, 3)
    likeness = [match.likeness for match in found.matches]
    assert likeness == pytest.approx([1, 1, 0.7**0.5, 0.5], abs=0.02)


def test_carried_calls_are_steps_of_one_row_or_for_a_backward_layer_rows(monkeypatch):
    monkeypatch.setattr("gatescope.run.chunking.CHUNK_CALLS", 3)
    x, ahead = planted(Span(0, 0, 20, 29), Span(7, 0, 40, 49)), follower(4)
    backward = replace(ahead, cells=(replace(ahead.cells[0], reverse=True),))
    for layer, wanted in (ahead, Span(0, 0, 460, 469)), (backward, Span(0, 7, 40, 49)):
        found = search(chain_experiment(x, layer, state="carry"), Span(0, 0, 20, 29))
        assert [match.span for match in found.matches[1:]] == [wanted]


def test_a_search_of_a_sample_names_sequences_as_the_whole_does(monkeypatch):
    monkeypatch.setattr(spans, "_UNIT_STEPS", 7500)
    monkeypatch.setattr(spans, "MOST_MATCHES", 4)
    x = planted(*(Span(k, 0, k + 5, k + 9) for k in range(40)), sequences=40)
    found = search(chain_experiment(x, follower(4)), Span(1, 0, 6, 10))
    assert (found.sample, found.found, len(found.matches)) == ("10 of 40 sequences", 10, 5)
    assert all(match.span.first == match.span.sequence + 5 for match in found.matches)


@pytest.mark.parametrize(("first", "last", "mark"), [(0, 59, np.nan), (5, 9, 0)])
def test_nothing_is_like_a_span_that_no_unit_marks(first, last, mark):
    experiment, span = (
        chain_experiment(np.ones((2, 60, 2), "f4"), follower(2)),
        Span(0, 0, first, last),
    )
    np.testing.assert_equal(marks_of(experiment, span).marks, [mark] * 2)
    assert search(experiment, span).found == 0
