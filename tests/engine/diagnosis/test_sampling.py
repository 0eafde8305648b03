import numpy as np

from gatescope.diagnosis import diagnose, rank_sequences
from gatescope.diagnosis.sampling import affordable_sample, renumbered
from gatescope.edits.settings import Settings
from gatescope.layers.build import build_layer
from tests.support.layers import chain_experiment, noise

INT8 = Settings(precision="int8")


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
