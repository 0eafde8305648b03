import numpy as np

from gatescope.diagnosis import diagnose, rank_sequences
from gatescope.diagnosis.sampling import renumbered
from gatescope.diagnosis.wording import simulation_sentence
from gatescope.edits.settings import Settings
from gatescope.layers.build import build_layer
from gatescope.run.sampling import affordable_sample
from tests.support.diagnosis import INT8, X, in_int8, lstm
from tests.support.layers import chain_experiment, noise


def test_a_sample_runs_the_wholes_calibration_and_names_its_sequences():
    whole = chain_experiment(noise(40, 20, 4), build_layer("lstm", 4, 8))
    sample = affordable_sample(whole, 3000)
    errors = rank_sequences(whole, INT8).score.error_energy
    diagnosis = renumbered(diagnose(sample.experiment, INT8), sample)
    assert sample.title == "4 of 40 sequences"
    np.testing.assert_allclose(diagnosis.ranking.score.error_energy, errors[sample.sequences], 1e-3)
    assert diagnosis.divergence.sequence == max(sample.sequences, key=errors.__getitem__)


def test_one_long_sequence_is_cut_short():
    whole = chain_experiment(noise(1, 5000, 4), build_layer("lstm", 4, 8))
    sample = affordable_sample(whole, 4000)
    assert sample.experiment.unit_steps <= 4000
    assert sample.title == "the start of the data"
    assert affordable_sample(whole).title == "the whole sequence"


def test_causes_of_a_sample_say_so_and_leave_the_verdict_whole():
    whole = chain_experiment(X, lstm())
    sampled, complete = diagnose(whole, INT8, budget=4000), diagnose(whole, INT8)
    assert (sampled.sampled, complete.sampled) == ("5 of 24 sequences", None)
    assert "costs are of 5 of 24 sequences" in simulation_sentence(sampled)
    assert sampled.sqnr_db == complete.sqnr_db != sampled.attribution.exact_db
    assert sampled.layers[0].saturation == complete.layers[0].saturation


def test_a_sample_grows_until_it_shows_a_fault_at_the_end_of_a_sequence():
    x = X.reshape(1, -1, 4).copy()
    quantized = in_int8(lstm(), x)
    x[:, -20:] *= 30
    diagnosis = diagnose(chain_experiment(x, quantized), Settings(), budget=200)
    assert diagnosis.sampled is None
    assert diagnosis.findings[0].code == "data-outside-range"


def test_a_sample_names_sequences_as_the_whole_does():
    x = X.copy()
    x[17] *= 3
    diagnosis = diagnose(chain_experiment(x, in_int8(lstm())), Settings(), budget=5300)
    assert diagnosis.causes[0].worst_sequence == 17
