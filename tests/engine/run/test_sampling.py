import os
from dataclasses import replace

import numpy as np
import pytest

from gatescope.data.truth import Truth
from gatescope.diagnosis import diagnose
from gatescope.edits.settings import Settings
from gatescope.layers.build import build_layer
from gatescope.run import prepared
from gatescope.run.parallel import usable_cores
from gatescope.run.sampling import Budget, Sample
from tests.support.layers import chain_experiment, chain_model

LAYER = build_layer("lstm", 4, 8)
X = np.random.default_rng(0).normal(size=(10, 6, 4)).astype(np.float32)
INT8 = Settings(precision="int8")


@pytest.mark.parametrize(
    ("budget", "episodes", "title"),
    [
        (Budget(), list(range(10)), "all 10 sequences"),
        (Budget(episodes=4), [0, 2, 5, 7], "4 of 10 sequences"),
        (Budget(unit_steps=100, episodes=4), [0, 5], "2 of 10 sequences"),
        (Budget(unit_steps=24), [0], "the start of 1 of 10 sequences"),
    ],
)
def test_a_sample_keeps_to_its_budget_and_says_what_it_holds(budget, episodes, title):
    sample = Sample.of(chain_experiment(X, LAYER), budget)
    assert (sample.episodes, sample.title) == (episodes, title)
    assert sample.experiment.unit_steps <= budget.unit_steps
    assert sample.is_whole == (budget == Budget())
    (values,) = sample.experiment.data.groups[0].values()
    np.testing.assert_array_equal(values[:, 0], X[episodes, : values.shape[2]])


def test_carried_calls_are_cut_short():
    whole = chain_experiment(X[:, None], LAYER, state="carry")
    sample = Sample.of(whole, Budget(calls=3))
    assert sample.title == "the start of the data"
    assert sample.experiment.unit_steps * 10 == whole.unit_steps * 3


def test_the_start_of_a_sequence_is_not_judged_by_the_label_of_its_end():
    whole = chain_experiment(X, LAYER)
    whole = whole.on(replace(whole.data, truth=Truth.of_sequences(np.arange(10))))
    assert Sample.of(whole, Budget(episodes=2)).experiment.data.labels.tolist() == [0, 5]
    assert Sample.of(whole, Budget(unit_steps=24)).experiment.data.labels is None


def test_a_sample_may_be_spaced_along_a_ranking():
    sample = Sample.of(chain_experiment(X, LAYER), Budget(episodes=2), among=[9, 4, 1, 6])
    assert sample.episodes == [1, 9]


def test_a_sample_keeps_the_calibration_and_other_data_does_not():
    whole = chain_experiment(X, LAYER)
    part = Sample.of(whole, Budget(episodes=1)).experiment
    kept, own, fresh = (
        each.variant(INT8).layers[0].cells[0].formats for each in (part, whole, whole.on(part.data))
    )
    assert kept == own != fresh


def test_a_diagnosis_checks_the_reference_once(monkeypatch):
    checks = []
    monkeypatch.setattr(prepared, "match_layers", lambda *models: checks.append(models) or ([],))
    diagnose(chain_experiment(X, LAYER, reference=chain_model(LAYER)), INT8)
    assert len(checks) == 1


def test_pools_use_only_the_cores_that_the_process_may(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 5}, raising=False)
    assert usable_cores() == 3
