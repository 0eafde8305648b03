from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.diagnosis import SOURCE_TITLES, diagnose, open_cause
from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.results import Switch
from gatescope.edits.settings import Settings
from gatescope.layers import GATES, Tensor
from tests.support.diagnosis import (
    INT8,
    X,
    accumulator,
    changed,
    coarsened,
    converted,
    edits,
    in_file,
    in_int8,
    lstm,
)
from tests.support.layers import chain_experiment, model_output

FULL = lstm(peephole=True, projection=8, layer_norm=True)
SIMULATED = Settings(precision="simulated")


def edited(settings=INT8, layer=FULL, **own):
    return lambda folder: (chain_experiment(X, layer), settings.edited(edits(**own)))


def stored(role):
    def coarsen(gate, found, tensor):
        return coarsened(tensor) if found == role and gate != "projection" else tensor

    return lambda folder: (converted(FULL, changed(in_int8(FULL), coarsen)), Settings())


def doubled(gate, role, tensor):
    return replace(tensor, data=2 * tensor.data) if role == "bias" else tensor


PLANTED = {
    "conversion": lambda folder: (converted(FULL, changed(in_int8(FULL), doubled)), Settings()),
    "input": edited(input_scale=0.7),
    "input_weights": edited(candidate_input_weights_range=40),
    "recurrent_weights": edited(candidate_recurrent_weights_range=60),
    "bias": stored("bias"),
    "peephole": stored("peephole"),
    "layer_norm": stored("norm_gain"),
    "gate_sums": edited(candidate_sum_scale=1e-5),
    "activations": edited(SIMULATED, forget_gate_bits=2),
    "cell": edited(layer=accumulator(), cell_exponent=-15),
    "cell_clip": edited(cell_clip=0.4),
    "hidden": edited(hidden_scale=0.2),
    "projection": edited(projection_weights_range=40),
    "rest_of_model": lambda folder: (
        in_file(folder, in_int8(lstm())),
        Settings(edits={"output0.scale": 0.4}),
    ),
}


@pytest.mark.parametrize("source", SOURCE_TITLES)
def test_a_planted_source_is_ranked_first(source, tmp_path):
    diagnosis = diagnose(*PLANTED[source](tmp_path))
    first, second = diagnosis.causes[:2]
    assert first.source == source
    assert first.layer == (None if source == "rest_of_model" else 0)
    assert first.sqnr_db < second.sqnr_db - 6
    assert first.without_db > diagnosis.attribution.simulated_db + 5
    assert first.alone_db == pytest.approx(diagnosis.sqnr_db, abs=3)


@pytest.mark.parametrize(
    ("precision", "options"),
    [
        ("int8", {"bidirectional": True}),
        ("int8", {"kind": "gru"}),
        ("int16x8", {}),
        ("hybrid", {"bidirectional": True}),
        ("hybrid", {"kind": "rnn"}),
        ("float16", {}),
        ("simulated", {"kind": "rnn"}),
    ],
    ids=str,
)
def test_all_sources_together_give_the_real_error(precision, options):
    diagnosis = diagnose(chain_experiment(X, lstm(**options)), Settings(precision=precision))
    assert diagnosis.attribution.simulated_db == pytest.approx(diagnosis.sqnr_db, abs=1)
    assert diagnosis.attribution.unexplained < 0.2
    assert all(finding.severity == "info" for finding in diagnosis.findings)
    ranked = [cause.sqnr_db for cause in diagnosis.causes]
    assert ranked == sorted(ranked)


def test_with_no_source_on_the_simulation_is_the_reference():
    experiment = converted(FULL)
    nothing = Simulation(experiment, Settings()).with_sources([])
    expected = model_output(experiment, experiment.reference())
    np.testing.assert_array_equal(model_output(experiment, nothing), expected)


def test_a_range_calibrated_behind_a_fault_is_not_blamed_for_it():
    """The cell's range fits the clipped cell. Alone it is as bad as the clip, or worse."""
    settings = INT8.edited(edits(cell_clip=1.0, cell_exponent=-15))
    clip, *others = diagnose(chain_experiment(X, accumulator()), settings).causes
    cell = next(cause for cause in others if cause.source == "cell")
    assert clip.source == "cell_clip"
    assert cell.alone_db <= clip.alone_db
    assert cell.hidden_by_upstream
    assert cell.sqnr_db > clip.sqnr_db + 20


def test_a_runtime_defect_shows_as_unexplained():
    """LiteRT applies peepholes to only as many units as the projection has outputs."""
    diagnosis = diagnose(chain_experiment(X, lstm(peephole=True, projection=3)), INT8)
    assert diagnosis.attribution.unexplained > 0.8
    severities = {finding.code: finding.severity for finding in diagnosis.findings}
    assert severities["unexplained-error"] == severities["peephole-wrong-units"] == "warning"


def test_a_later_layer_inherits_the_error_of_an_earlier_one():
    experiment = chain_experiment(X, lstm(), gatescope.build_layer("gru", 8, 6))
    diagnosis = diagnose(experiment, INT8.edited(edits(cell_clip=0.2)))
    first, second = diagnosis.layers
    assert diagnosis.causes[0].switch == Switch(0, "cell_clip")
    assert first.own_db == first.total_db
    assert first.inherited_db == np.inf
    assert second.inherited_db == pytest.approx(second.total_db, abs=0.5)
    assert second.total_db == pytest.approx(diagnosis.sqnr_db)
    assert diagnosis.divergence.layer == 0

    second = diagnose(experiment, INT8.edited({"layer1.output_bits": 3})).layers[1]
    assert second.own_db < second.inherited_db - 15


def test_a_cause_opens_into_its_gates_and_units():
    def spoil(gate, role, tensor):
        codes = tensor.data.copy()
        if (gate, role) == ("candidate", "input_weights"):
            codes[5] = 0
        return replace(tensor, data=codes)

    experiment = converted(lstm(), changed(in_int8(lstm()), spoil))
    breakdown = open_cause(experiment, Settings(), Switch(0, "input_weights"))
    assert breakdown.gates[0][0] == "candidate"
    assert {gate for gate, _ in breakdown.gates} == set(GATES["lstm"])
    assert breakdown.unit_shares.argmax() == 5
    assert breakdown.unit_shares.sum() == pytest.approx(1)


def test_damage_done_by_conversion_is_shown_apart_from_rounding():
    source = accumulator()
    experiment = converted(source, in_int8(source, cell_clip=1.0))
    stages = {stage.name: stage.sqnr_db for stage in diagnose(experiment, Settings()).stages}
    assert stages["source"] == np.inf
    assert stages["converted float"] == pytest.approx(stages["quantized"], abs=0.5)
    assert diagnose(converted(source), Settings()).stages[1].sqnr_db == np.inf


def test_a_model_that_overflows_is_still_diagnosed():
    layer = gatescope.build_layer("rnn", units=8)
    gate = replace(layer.cells[0].gates["output"], activation=gatescope.layers.activation.RELU)
    layer = replace(layer, cells=(replace(layer.cells[0], gates={"output": gate}),))
    layer = changed(layer, lambda gate, role, tensor: Tensor(abs(tensor.real) * 50))
    diagnosis = diagnose(chain_experiment(X, layer), Settings(precision="float16"))
    assert diagnosis.sqnr_db == -np.inf


def test_clamping_its_own_input_is_not_inherited(tmp_path):
    (layer,) = diagnose(in_file(tmp_path, in_int8(lstm(), X / 5)), Settings()).layers
    assert layer.own_db == layer.total_db < 10
    assert layer.inherited_db == np.inf
