import threading

import numpy as np
import pytest

from gatescope.diagnosis import diagnose, find_divergence, rank_sequences
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError
from gatescope.run import parallel
from gatescope.run.scoring import Scorer
from tests.support.diagnosis import INT8, X, converted, in_file, in_int8, lstm
from tests.support.layers import chain_experiment


def with_burst(sequence=17, step=11):
    x = X.copy()
    x[sequence, step : step + 3] = 15
    return x


def test_the_worst_sequence_is_found_with_the_step_where_it_diverges():
    experiment = converted(lstm(), x=with_burst())
    ranking = rank_sequences(experiment, Settings())
    assert ranking.order[0] == 17
    assert ranking.share_of_worst(1) > 0.9
    start = find_divergence(experiment, Settings(), 17)
    assert (start.layer, start.step) == (0, 11)


def test_an_exact_model_never_diverges():
    assert find_divergence(chain_experiment(X, lstm()), Settings(), 0) is None


def test_rows_of_a_fixed_batch_are_sequences_of_their_own(tmp_path):
    experiment = in_file(tmp_path, in_int8(lstm()), with_burst(step=3)[:, :6])
    diagnosis = diagnose(experiment, Settings())
    assert (diagnosis.divergence.sequence, diagnosis.divergence.step) == (17, 3)


def test_subsets_and_blocks_change_no_result(monkeypatch):
    experiment = converted(lstm(), x=with_burst())
    whole = diagnose(experiment, Settings())
    monkeypatch.setattr(parallel, "_SUBSET_VALUES", 1000)
    monkeypatch.setattr("gatescope.runtimes.blocks.BLOCK_VALUES", 50)
    cut = diagnose(experiment, Settings())
    expected = Scorer(experiment).score(experiment.variant(Settings()))
    np.testing.assert_allclose(cut.ranking.score.error_energy, expected.error_energy)
    np.testing.assert_allclose(cut.layers[0].by_step_db, whole.layers[0].by_step_db)
    assert [c.sqnr_db for c in cut.causes] == pytest.approx([c.sqnr_db for c in whole.causes])
    assert cut.divergence == whole.divergence


def test_carried_calls_are_one_long_sequence():
    """600 calls take more than one chunk, and more steps than there are bins of time."""
    x = np.resize(X, (1, 600, 4))
    x[0, 550:553] = 15
    joined = converted(lstm(), x=x)
    calls = chain_experiment(
        x.reshape(600, 1, 1, 4),
        *joined.model.layers,
        state="carry",
        reference=joined.reference_model,
    )
    expected, found = (diagnose(experiment, Settings()) for experiment in (joined, calls))
    assert found.divergence == expected.divergence
    assert found.divergence.step == 550
    assert found.layers[0].own_db == pytest.approx(expected.layers[0].own_db)
    np.testing.assert_allclose(found.layers[0].by_step_db, expected.layers[0].by_step_db)


def test_progress_stays_on_the_calling_thread_and_can_cancel():
    experiment, seen = chain_experiment(X, lstm()), []
    diagnose(experiment, INT8, lambda share, _: seen.append((share, threading.current_thread())))
    assert {thread for _, thread in seen} == {threading.current_thread()}
    assert all(0 <= share <= 1 for share, _ in seen)

    def cancel(share, activity):
        if share > 0.1:
            raise CancelledError

    threads = threading.active_count()
    with pytest.raises(CancelledError):
        diagnose(experiment, INT8, cancel)
    assert threading.active_count() == threads
