import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.diagnosis import signal_ranges, weight_stats
from gatescope.diagnosis.ranges import output_ranges
from gatescope.edits.settings import Settings
from gatescope.layers.metrics import measure
from tests.support.diagnosis import INT8, X, converted, edits, in_int8, lstm
from tests.support.layers import chain_experiment


def test_a_histogram_counts_the_reference_and_outlasts_an_edit_of_the_range():
    experiment = chain_experiment(X, lstm())
    wide = signal_ranges(experiment, INT8, 0)[0]
    narrowed = INT8.edited(edits(input_scale=1 / 128, input_zero_point=0))
    narrow = signal_ranges(experiment, narrowed, 0)[0]
    assert narrow.distribution is wide.distribution
    assert wide.distribution.counts.sum() == X.size
    assert (wide.distribution.low, wide.distribution.high) == (X.min(), X.max())
    assert (wide.outside, narrow.used) == (0, 1)
    assert narrow.outside == pytest.approx(np.mean(abs(X) > 1), abs=0.005)
    assert narrow.sqnr_db < wide.sqnr_db - 20


def test_an_output_s_histogram_is_of_all_the_data_even_if_a_sample_asks_first():
    files = sample("clipped")
    whole = gatescope.Session(files.model, input=np.load(files.input)[:10]).experiment
    output_ranges(whole.subset([0]), Settings())
    assert output_ranges(whole, Settings())[0].distribution.counts.sum() == 10 * len(files.classes)


def test_the_signals_follow_the_options():
    def signals(layer):
        return {found.signal for found in signal_ranges(chain_experiment(X, layer), INT8, 0)}

    plain = signals(lstm())
    assert {"input", "cell", "output", "forget_gate_sum"} <= plain
    assert signals(lstm(projection=4)) - plain == {"hidden"}
    assert "forget_gate_raw_sum" in signals(lstm(layer_norm=True))
    assert signals(lstm(kind="rnn")) == {"input", "output", "sum"}


def test_weights_show_their_rounding_and_their_use_of_codes():
    source = lstm()
    experiment = converted(source, in_int8(source, candidate_input_weights_range=20))
    stats = {(w.gate, w.role): w for w in weight_stats(experiment, Settings(), 0)}
    coarse, sound = stats["candidate", "input_weights"], stats["forget_gate", "input_weights"]
    exact = source.cells[0].gates["candidate"].input_weights.real
    assert coarse.error == measure(exact, coarse.tensor.real)
    assert coarse.error.sqnr_db < 20 < 40 < sound.error.sqnr_db
    assert coarse.codes_used < 0.3 < 0.8 < sound.codes_used


def test_without_a_reference_a_files_rounding_is_unknown():
    stats = weight_stats(chain_experiment(X, in_int8(lstm())), Settings(), 0)
    assert {weight.error for weight in stats} == {None}
