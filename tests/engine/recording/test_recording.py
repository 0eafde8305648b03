from dataclasses import replace

import numpy as np
import pytest

from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError, DataError, UnsupportedError
from gatescope.layers import Saturation, Tensor
from gatescope.layers.build import build_layer
from gatescope.layers.metrics import measure
from gatescope.layers.trace import Feed
from gatescope.recording import (
    ErrorAbove,
    Hit,
    Passes,
    Recording,
    Saturates,
    Track,
    Window,
    find,
    track,
    unit_orders,
)
from gatescope.run import saturation
from tests.support.layers import chain_experiment, noise

STEPS, SPIKE, FEATURE = 700, 431, 2
NARROW = {"layer0.input_scale": 1 / 64, "layer0.input_zero_point": 0}
LAYERS = {
    "lstm": {},
    "options": {"cifg": True, "peephole": True, "projection": 5, "layer_norm": True},
    "bidirectional": {"bidirectional": True},
    "gru": {"kind": "gru"},
    "rnn": {"kind": "rnn", "bidirectional": True},
}


@pytest.fixture
def long_runs(monkeypatch):
    """A few hundred steps behave as a million do: in blocks, with few kept."""
    monkeypatch.setattr(track, "KEPT_CELLS", 1000)
    monkeypatch.setattr(track, "_BLOCK_CELLS", 900)


class Pair:
    """An int8 layer and its reference, on noise with one value that the input cannot hold."""

    def __init__(self, mask=None, rows=1, **options):
        x = np.clip(noise(rows, STEPS, 4), -1.5, 1.5)
        x[-1, SPIKE, FEATURE] = 9
        experiment = chain_experiment(x, build_layer(units=12, **options))
        variants = experiment.variant(Settings(None, "int8", NARROW)), experiment.reference()
        self.runners = [variant.runners[0] for variant in variants]
        self.feed, self.row = Feed(Tensor(x), mask=mask), rows - 1
        self.variant, self.reference = (runner.trace(self.feed) for runner in self.runners)

    def recording(self, cells=1 << 20, feed_steps=(STEPS, STEPS)):
        def feeds(size):
            return [self.feed.between(at, at + size, None) for at in range(0, STEPS, size)]

        sides = zip(self.runners, feed_steps, strict=True)
        tracks = [Track(runner, lambda n=size: feeds(n), self.row) for runner, size in sides]
        return Recording(*tracks, cells)

    def real(self, name):
        return self.variant.real(name)[self.row], self.reference.real(name)[self.row]


def image(recording, name, quantity, window, rows=1000):
    order = np.arange(recording.widths[name])
    return recording.summary(window).image(name, quantity, window, order, rows)


@pytest.mark.parametrize("options", LAYERS.values(), ids=LAYERS)
def test_a_short_run_holds_its_traces(options):
    pair = Pair(rows=2, **options)
    recording, whole = pair.recording().fill(), Window(0, STEPS, STEPS)
    for name in recording.widths:
        variant, reference = pair.real(name)
        assert np.array_equal(image(recording, name, "subject", whole).values, variant)
        assert np.array_equal(image(recording, name, "reference", whole).values, reference)
        assert np.array_equal(image(recording, name, "error", whole).values, variant - reference)
        flags = saturation.flags(recording.layer, pair.variant, name)[1]
        assert np.array_equal(image(recording, name, "flags", whole).values, flags)
        stats, expected = recording.stats(name), measure(reference, variant)
        assert stats.sqnr_db == pytest.approx(expected.sqnr_db, abs=1e-3)
        assert (stats.rms, stats.max_error) == pytest.approx((expected.rms, expected.max_error))


@pytest.mark.parametrize("options", LAYERS.values(), ids=LAYERS)
def test_a_long_run_replays_exactly(long_runs, options):
    pair = Pair(**options)
    recording, window = pair.recording(cells=400).fill(), Window(300, 420, 500)
    assert recording.is_coarse(window)
    assert recording.reading("output", 10, 3) is None
    recording.refine(window)
    recording.load(10)
    variant, reference = pair.real("output")
    assert not recording.is_coarse(window)
    assert np.array_equal(image(recording, "output", "subject", window).values, variant[300:420])
    reading = recording.reading("output", 10, 3)
    assert (reading.variant, reading.reference) == (variant[10, 3], reference[10, 3])


def test_activations_pool_by_mean_and_errors_by_maximum():
    pair = Pair()
    recording, window = pair.recording().fill(), Window(0, STEPS, 70)
    variant, reference = (values.reshape(70, 10, 4, 3) for values in pair.real("cell"))
    means = image(recording, "cell", "subject", window, rows=4).values
    np.testing.assert_allclose(means, variant.mean(axis=(1, 3)), atol=1e-5)
    error = np.abs(variant - reference)
    peaks = image(recording, "cell", "error", window, rows=4).values
    assert np.array_equal(np.abs(peaks), error.max(axis=(1, 3)))
    summary = recording.summary(window)
    assert np.array_equal(summary.error_series("cell", "max", window).values, error.max((1, 2, 3)))
    rms = np.sqrt(np.square(error).mean(axis=(1, 2, 3)))
    np.testing.assert_allclose(summary.error_series("cell", "rms", window).values, rms, rtol=1e-5)


@pytest.mark.parametrize("columns", [1, 7, 100, 2000])
@pytest.mark.parametrize("span", [4, 50, 400])
def test_a_lone_clamp_survives_pooling(long_runs, columns, span):
    recording = Pair().recording(cells=400).fill()
    window = Window(SPIKE - span, SPIKE + span, columns)
    for _ in ("as filled", "refined"):
        flags = image(recording, "input", "flags", window, rows=1)
        (column,) = np.flatnonzero(flags.values[:, 0] & Saturation.CLAMP)
        assert flags.edges[column] <= SPIKE < flags.edges[column + 1]
        shares = recording.summary(window).saturation_series("input", Saturation.CLAMP, window)
        assert shares.values.max() == 1 / 4
        recording.refine(window)


def test_feeds_of_any_length_give_the_same_overview(long_runs):
    pair, window = Pair(), Window(0, STEPS, 10)
    whole, feed_steps = (pair.recording(400, sizes).fill() for sizes in ((STEPS, STEPS), (37, 101)))
    assert feed_steps.steps == feed_steps.filled == STEPS
    assert feed_steps.stats().sqnr_db == pytest.approx(whole.stats().sqnr_db)
    ours, theirs = (image(r, "output", "error", Window(0, 1024, 8)) for r in (whole, feed_steps))
    assert np.array_equal(ours.values, theirs.values)
    assert image(feed_steps, "input", "flags", window).values.any()


def test_a_cancelled_fill_keeps_its_steps_and_can_be_repeated(long_runs):
    pair = Pair()
    first = pair.recording()

    def cancel_midway(share, activity):
        if share > 0.4:
            raise CancelledError

    with pytest.raises(CancelledError):
        first.fill(cancel_midway)
    assert 0 < first.filled < STEPS
    assert image(first, "output", "subject", Window(0, STEPS, STEPS)).stop == first.filled
    second = Recording(first.variant, first.reference).fill()
    second.load(5)
    assert second.reading("output", 5, 0).variant == pair.real("output")[0][5, 0]
    assert second.stats() == pair.recording().fill().stats()


@pytest.mark.parametrize("options", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_step_feed_reproduces_its_step(long_runs, options, is_masked):
    mask = np.tile(np.arange(STEPS) % 5 != 3, (2, 1)) if is_masked else None
    pair = Pair(mask, rows=2, **options)
    recording = pair.recording().fill()
    for step in (0, 4, 37, 74, 111, STEPS - 3):
        feed, row = recording.variant.step_feed(step)
        again = pair.runners[0].trace(feed).real("output")[row, 0]
        np.testing.assert_allclose(again, pair.real("output")[0][step], atol=1e-6)


@pytest.mark.parametrize("options", LAYERS.values(), ids=LAYERS)
def test_one_step_error_starts_each_step_from_the_reference(long_runs, options):
    pair = Pair(rows=2, **options)
    recording = pair.recording().fill()
    own = image(recording.one_step().fill(), "output", "subject", Window(0, STEPS, STEPS)).values
    feed, row = recording.reference.step_feed(200)
    np.testing.assert_allclose(
        own[200], pair.runners[0].trace(feed).real("output")[row, 0], atol=1e-6
    )
    no_error = Recording(recording.reference, recording.reference).one_step().fill()
    assert no_error.stats().max_error < 1e-5


def test_an_input_clamped_upstream_is_found_from_the_reference():
    pair = Pair()
    codes = replace(pair.feed, input=pair.variant.signals["input"])
    assert not pair.runners[0].trace(codes).events("input").any()
    tracks = Track(pair.runners[0], lambda: [codes]), Track(pair.runners[1], lambda: [pair.feed])
    reading = Recording(*tracks).fill().reading("input", SPIKE, FEATURE)
    assert (reading.flags, reading.code, reading.reference) == (Saturation.CLAMP, 127, 9)


def test_search_finds_the_nearest_step(long_runs):
    pair = Pair()
    recording, clamp = pair.recording(cells=400).fill(), Saturates(("input",))
    hit = Hit(SPIKE, "input", FEATURE)
    assert find(recording, clamp) == find(recording, clamp, SPIKE) == hit
    assert find(recording, clamp, STEPS, backward=True) == hit
    assert find(recording, clamp, SPIKE + 1) is None
    assert find(recording, clamp, SPIKE - 1, backward=True) is None
    error = np.abs(np.subtract(*pair.real("cell"))).max(axis=1)
    limit = float(np.quantile(error, 0.9))
    steps = np.flatnonzero(error > limit + 1e-6)
    assert find(recording, ErrorAbove(("cell",), limit + 1e-6), 100).step == steps[steps >= 100][0]
    gate = pair.real("forget_gate")[0][:, 5]
    found = find(recording, Passes(("forget_gate",), 0.6, above=False, unit=5), 600, backward=True)
    assert found == Hit(np.flatnonzero(gate[:601] < 0.6)[-1], "forget_gate", 5)


def test_orderings_keep_directions_apart():
    pair = Pair(bidirectional=True)
    recording = pair.recording().fill()
    for ordering in ("error", "saturation", "similarity"):
        orders = unit_orders(recording, ordering)
        assert sorted(orders["cell"][:12]) == list(range(12))
        assert sorted(orders["cell"][12:]) == list(range(12, 24))
        assert np.array_equal(orders["cell"], orders["output"])
    energy = np.square(np.subtract(*pair.real("output"))).sum(axis=0)
    assert unit_orders(recording, "error")["output"][0] == energy[:12].argmax()


def test_runs_that_do_not_compare_are_refused():
    plain, projected = Pair(), Pair(projection=5)
    with pytest.raises(UnsupportedError, match="differ in size"):
        Recording(plain.recording().variant, projected.recording().variant)
    shorter = Track(plain.runners[1], lambda: [plain.feed.between(0, 10, None)])
    with pytest.raises(DataError, match="different numbers of steps"):
        Recording(plain.recording().variant, shorter).fill()
