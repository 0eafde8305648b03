import numpy as np
import pytest

import gatescope
from gatescope.edits.settings import Settings
from gatescope.layers.metrics import measure
from tests.support.layers import COMBINATIONS, OPTIONS, chain_experiment, model_output, noise

X = noise(3, 40, 5)


def built(projection=False, **options):
    return gatescope.build_layer("lstm", 5, 12, projection=7 if projection else None, **options)


def outputs(layer, edits, precision="shipped"):
    experiment = chain_experiment(X, layer)
    settings = Settings(None, precision, {f"layer0.{k}": v for k, v in edits.items()})
    return model_output(experiment, experiment.variant(settings))


def options_of(layer):
    cell = layer.cells[0]
    flags = cell.cifg, cell.peephole, cell.projection is not None, cell.layer_norm
    return dict(zip(OPTIONS, flags, strict=True))


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize(
    "options", COMBINATIONS, ids=lambda o: "".join("01"[v] for v in o.values())
)
def test_each_toggle_flips_on_any_layer_and_back(options, precision):
    layer = gatescope.prepare(built(**options), precision=precision, calibration=X).layer
    experiment = chain_experiment(X, layer)
    original = model_output(experiment, experiment.variant(Settings()))
    for name, present in options.items():
        flipped = experiment.variant(Settings(edits={f"layer0.{name}": not present}))
        assert options_of(flipped.layers[0]) == options | {name: not present}
        assert flipped.layers[0].precision == precision
        assert flipped.what_if
        assert flipped.notes
        result = model_output(experiment, flipped)
        assert result.shape == original.shape
        assert np.isfinite(result).all()
        restored = experiment.variant(Settings(edits={f"layer0.{name}": present}))
        assert restored.layers[0] is experiment.model.layers[0]
        assert not restored.what_if


def test_cifg_on_ties_the_input_gate_to_the_forget_gate():
    trace = gatescope.prepare(built(), edits={"cifg": True}).run(X)
    np.testing.assert_allclose(trace["input_gate"], 1 - trace["forget_gate"], atol=1e-6)


@pytest.mark.parametrize("layer_norm", [False, True])
def test_cifg_off_computes_the_same(layer_norm):
    layer = built(cifg=True, peephole=True, layer_norm=layer_norm)
    np.testing.assert_allclose(outputs(layer, {"cifg": False}), outputs(layer, {}), atol=1e-5)


def test_added_peepholes_are_seeded_and_follow_the_strength():
    def weights(strength):
        edits = {"peephole": True, "peephole_strength": strength}
        return gatescope.prepare(built(), edits=edits).layer.cells[0].gates["forget_gate"].peephole

    np.testing.assert_allclose(weights(0.6).data, 3 * weights(0.2).data, rtol=1e-6)
    assert 0.1 < np.abs(weights(0.2).data).max() <= 0.2


def test_projection_at_full_rank_changes_nothing_and_less_rank_loses_more():
    original = outputs(built(), {})
    errors = [
        np.abs(outputs(built(), {"projection": True, "projection_rank": r}) - original).mean()
        for r in (12, 9, 3)
    ]
    assert errors[0] < 1e-6 < errors[1] < errors[2]


def test_projection_off_differs_only_by_its_start():
    layer = built(projection=True)
    error = np.abs(outputs(layer, {"projection": False}) - outputs(layer, {}))
    assert error[..., -5:, :].max() < 1e-4 < error[..., 0, :].max()


@pytest.mark.parametrize("present", [False, True])
def test_layer_norm_toggles_stay_near_the_original(present):
    layer = built(layer_norm=present, peephole=True)
    assert measure(outputs(layer, {}), outputs(layer, {"layer_norm": not present})).sqnr_db > 8


def test_the_next_layer_still_runs_after_a_projection():
    experiment = chain_experiment(X, built(bidirectional=True), gatescope.build_layer("gru", 24, 4))
    settings = Settings(edits={"layer0.projection": True, "layer0.projection_rank": 12})
    np.testing.assert_allclose(
        model_output(experiment, experiment.variant(settings)),
        model_output(experiment, experiment.reference()),
        atol=1e-5,
    )


def test_the_reference_takes_toggles_but_not_clips():
    experiment = chain_experiment(X, built())
    edits = {"layer0.cifg": True, "layer0.cell_clip": 0.5}
    cell = experiment.reference(Settings(None, "int8", edits)).layers[0].cells[0]
    assert (cell.cifg, cell.cell_clip) == (True, 0)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_probes_force_gates_and_silence_units(precision):
    edits = {"force_forget_gate": 0, "force_forget_gate_2": 1, "silence_4": True}
    trace = gatescope.prepare(built(), precision=precision, edits=edits).run(X)
    wanted = np.broadcast_to(np.arange(12) == 2, trace["forget_gate"].shape)
    np.testing.assert_allclose(trace.real("forget_gate"), wanted, atol=1e-4)
    assert not trace.real("output")[..., 4].any()
    assert trace.real("output")[..., 2].any()
