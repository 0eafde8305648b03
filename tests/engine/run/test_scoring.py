from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.data.truth import Truth
from gatescope.edits.settings import Settings
from gatescope.layers.metrics import measure
from gatescope.run import scoring
from tests.support.layers import chain_experiment, model_output, noise


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
def test_scores_agree_with_the_outputs(monkeypatch, kept_bytes):
    monkeypatch.setattr(scoring, "_KEPT_BYTES", kept_bytes)
    experiment = chain_experiment(noise(7, 20, 4), gatescope.build_layer(units=5))
    variant = experiment.variant(Settings(None, "simulated", {"layer0.weight_bits": 3}))
    truth, found = (model_output(experiment, v)[:, 0] for v in (experiment.reference(), variant))
    labels = truth[:, -1].argmax(axis=1)
    scorer = scoring.Scorer(
        experiment.on(replace(experiment.data, truth=Truth.of_sequences(labels)))
    )
    for score in (scorer.score(variant), scorer.score(variant)):
        assert score.sqnr_db == pytest.approx(measure(truth, found).sqnr_db)
        assert score.sequence_sqnr_db[3] == pytest.approx(measure(truth[3], found[3]).sqnr_db)
        assert score.agreement == pytest.approx(np.mean(truth.argmax(2) == found.argmax(2)))
        assert score.metric.value == np.mean(found[:, -1].argmax(axis=1) == labels)
        assert score.metric.reference == 1


def test_a_bare_layer_without_labels_has_no_classes():
    experiment = chain_experiment(noise(2, 5, 4), gatescope.build_layer(units=5))
    assert scoring.Scorer(experiment).score(experiment.reference()).agreement is None
