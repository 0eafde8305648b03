import numpy as np
import pytest

from gatescope.data import fit
from gatescope.edits.settings import Settings
from gatescope.layers.build import build_layer
from gatescope.recording import Recording, Track
from gatescope.run.experiment import Experiment
from gatescope.run.stream import Replay, stream
from tests.support.layers import chain_experiment, noise
from tests.support.spelled_cells import Spelling, opened, spell
from tests.support.spelling import TfliteSpeller


def own_operators(folder, precision, form):
    speller = TfliteSpeller(precision)
    outputs = spell(speller, Spelling(build_layer("lstm", 3, 6).cells[0]), form)
    model = opened(folder, speller, speller.finish(outputs[:1]))
    return Experiment(model, fit(noise(2, 5, 3, seed=1), model))


def test_an_unrolled_quantized_layer_is_recorded_however_small_the_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("gatescope.recording.track._BLOCK_CELLS", 24)
    experiment = own_operators(tmp_path, "int8", "unrolled")
    variant = experiment.variant(Settings())
    tracks = (
        Track(each.runners[0], lambda each=each: experiment.feeds(each, 0, 0))
        for each in (variant, experiment.reference())
    )
    recording = Recording(*tracks).fill()
    expected = experiment.run(variant).traces[0]["output"]
    assert recording.reading("output", 4, 2).code == expected[0, 4, 2]


def test_a_loop_of_the_files_own_operators_may_be_split(tmp_path):
    assert own_operators(tmp_path, "hybrid", "WHILE").variant(Settings()).runners[0].resumable


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("state", ["reset", "carry"])
def test_blocks_lie_where_their_coordinates_say_and_replay(monkeypatch, state, traced):
    x = noise(5, 12, 4)
    experiment = chain_experiment(x, build_layer("lstm", 4, 8), state=state)
    variant, reference = experiment.variant(Settings(precision="int8")), experiment.reference()
    expected = experiment.run(variant).traces[0]["cell"]
    monkeypatch.setattr("gatescope.run.chunking.CHUNK_CALLS", 2)
    monkeypatch.setattr("gatescope.runtimes.blocks.BLOCK_VALUES", 80)
    runner = variant.runners[0]
    for sides in ([variant], [Replay(reference, runner), variant]):
        found = np.zeros_like(expected)
        for chunk in stream(experiment, reference, variant, traced=traced):
            row = chunk.spans[0].first_row
            for block, *_ in chunk.blocks(0, *sides):
                found[row : row + block.feed.batch, block.start : block.stop] = block.trace["cell"]
                np.testing.assert_array_equal(runner.trace(block.feed)["cell"], block.trace["cell"])
        np.testing.assert_array_equal(found, expected)


def test_a_feed_does_not_hold_on_to_the_last_layers_signals():
    layers = build_layer("lstm", 4, 8), build_layer("lstm", 8, 8)
    experiment = chain_experiment(noise(2, 6, 4), *layers)
    run = next(experiment.chunks(experiment.reference(), traced=True))
    assert not np.may_share_memory(run.feeds[1].input.data, run.traces[0]["output"])
