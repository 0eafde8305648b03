"""What keeps the diagnosis of a deep model quick must not change what it finds."""

import numpy as np
import pytest

import gatescope
from gatescope.diagnosis import causes, diagnose
from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.wording import simulation_sentence
from gatescope.layers import Tensor
from gatescope.run.scoring import Scorer
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support.diagnosis import INT8, changed
from tests.support.layers import chain_experiment
from tests.support.onnx_models import noise
from tests.support.stacked import forked_model, stack


@pytest.mark.parametrize("form", ["stack", "stream"])
def test_an_ablation_starts_at_its_layer_and_scores_the_same(form, tmp_path, monkeypatch):
    path = stack(3, 3, tmp_path) if form == "stack" else forked_model(tmp_path)
    experiment = gatescope.Session(path, noise(2, 9, 3)).experiment
    simulation, scorer = Simulation(experiment, INT8), Scorer(experiment)
    variants = [simulation.with_sources([switch]) for switch in simulation.switches]
    expected = [scorer.score(variant).error_energy for variant in variants]
    np.testing.assert_equal([score.error_energy for score in scorer.scores(variants)], expected)

    ran, trace = [], LayerRunner.trace
    monkeypatch.setattr(
        LayerRunner, "trace", lambda r, *a: ran.append(r.layer.index) or trace(r, *a)
    )
    scorer.scores(variants[-1:])
    assert ran.count(2) == 2 * ran.count(0) == 2 * ran.count(1)


def test_a_fault_in_a_deep_model_is_found_and_the_other_layers_are_named(tmp_path, monkeypatch):
    experiment = gatescope.Session(stack(7, 3, tmp_path), noise(4, 12, 3)).experiment
    settings = INT8.edited({"layer4.cell_clip": 0.05})
    found = diagnose(experiment, settings)
    assert (found.causes[0].layer, found.causes[0].source) == (4, "cell_clip")
    assert (found.findings[0].code, found.findings[0].layer) == ("harmful-cell-clip", 4)
    left_out = found.attribution.left_out
    assert {cause.layer for cause in found.causes} == {*range(7)} - left_out.keys()
    assert f"The causes in {len(left_out)} layers of 7 are not listed" in simulation_sentence(found)

    monkeypatch.setattr(causes, "_FEW_LAYERS", 7)
    complete = diagnose(experiment, settings)
    assert not complete.attribution.left_out
    assert found.causes[:3] == complete.causes[:3]


def test_every_layer_that_does_harm_gets_its_causes():
    def loud(gate, role, tensor):
        return Tensor(tensor.real * (8 if role == "input_weights" else 1))

    layers = (changed(gatescope.build_layer("lstm", 4, 4, seed=k), loud) for k in range(6))
    experiment = chain_experiment(noise(2, 8, 4), *layers)
    found = diagnose(experiment, INT8.edited({f"layer{k}.cell_clip": 0.2 for k in range(6)}))
    assert {c.layer for c in found.causes if c.source == "cell_clip"} == {*range(6)}
