import warnings
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import gatescope
from gatescope.data import load_data
from gatescope.data.truth import Truth
from gatescope.diagnosis import diagnose, open_cause, summary
from gatescope.diagnosis.report import as_data
from gatescope.diagnosis.results import Switch
from gatescope.edits.settings import Settings
from gatescope.formats.tflite.biases import misread_biases, with_biases_rescaled
from gatescope.formats.tflite.pack import pack
from gatescope.graph.program import Feedback
from gatescope.layers import Tensor
from gatescope.layers.metrics import measure
from gatescope.run.scoring import ScoreTally
from gatescope.run.verdict import Health, judge, measure_verdict
from tests.support.diagnosis import INT8, X, accumulator, changed, edits, in_int8, lstm, shifted
from tests.support.layers import chain_experiment, chain_model, model_output, noise
from tests.support.tflite_graphs import classifier


def by_code(diagnosis):
    return {finding.code: finding for finding in diagnosis.findings}


def self_labelled(experiment):
    labels = model_output(experiment, experiment.reference())[:, 0, -1].argmax(axis=1)
    return experiment.on(replace(experiment.data, truth=Truth.of_sequences(labels)))


def test_a_worse_model_never_gets_a_milder_word():
    rng, seen, words = np.random.default_rng(0), set(), get_args(Health)
    for _ in range(3000):
        loss, output, layer = rng.uniform([0, -5, -5], [0.07, 45, 45])
        more_loss, less_output, less_layer = rng.exponential([0.02, 8, 8]) * (rng.random(3) < 0.5)
        has_labels, is_unscaled, becomes_unscaled = rng.random(3) < [0.5, 0.1, 0.1]
        better = judge(loss if has_labels else None, output, layer, is_unscaled)
        worse = judge(
            loss + more_loss if has_labels else None,
            output - less_output,
            layer - less_layer,
            is_unscaled or becomes_unscaled,
        )
        assert words.index(worse) >= words.index(better)
        seen.add(better)
    assert seen == set(words)


def test_the_task_is_weighed_before_the_output():
    assert judge(0.0, 15.5, 30, False) == "degraded"
    assert judge(None, 15.5, 30, False) == "damaged"
    assert judge(0.06, 40, 40, False) == "damaged"


@pytest.mark.parametrize("edit", [{"cifg": True}, {"force_forget_gate": 0.0}], ids=str)
def test_an_edit_is_judged_against_the_unedited_model(edit):
    experiment, settings = self_labelled(chain_experiment(X, lstm())), INT8.edited(edits(**edit))
    diagnosis = diagnose(experiment, settings)
    report, finding = as_data(diagnosis, experiment.data), diagnosis.findings[0]
    assert (report["health"], finding.code) == ("damaged", "edit-changes-model")
    assert report["sqnr_db"] > 30 > report["edit"]["sqnr_db"] + 10
    assert report["total"]["accuracy"] < report["total"]["unedited_accuracy"] == 1
    assert settings.edited(finding.fix) == INT8


def test_a_ruined_layer_is_judged_though_the_output_hides_it():
    def deaf(gate, role, tensor):
        return Tensor(tensor.real / 1000) if role == "input_weights" else tensor

    head = shifted(changed(gatescope.build_layer("gru", 8, 6), deaf), candidate=1)
    experiment = chain_experiment(X, lstm(), head)
    diagnosis = diagnose(experiment, INT8.edited(edits(cell_clip=0.02)))
    assert diagnosis.sqnr_db > 35
    assert (diagnosis.verdict.health, diagnosis.verdict.ruined_layers) == ("degraded", [0])
    assert diagnosis.verdict.layers_db[0] == pytest.approx(diagnosis.layers[0].total_db)
    assert [f.layer for f in diagnosis.findings if f.severity == "warning"] == [0]


def test_a_range_stretched_by_one_whole_step_gets_a_fix():
    x = X.copy()
    x[:, 0] *= 500
    finding = by_code(diagnose(chain_experiment(x, lstm()), INT8))["range-wasted"]
    assert finding.severity != "info"
    assert finding.fix


def test_an_output_that_feeds_a_state_back_is_not_scored():
    experiment = chain_experiment(X, lstm(), gatescope.build_layer("gru", 3, 5))
    variant, reference = experiment.variant(INT8), experiment.reference()
    state = Feedback(variant.program.outputs[0].name, "state", np.zeros(1))
    scored = replace(variant.program, feedback=(state,)).results
    assert scored == (1,)
    exact, found = (next(experiment.chunks(each)) for each in (reference, variant))
    outputs = tuple(output.real for output in exact.outputs)
    tally = ScoreTally(experiment, scored)
    tally.add(outputs, found)
    score = tally.result()
    assert score.sqnr_db == pytest.approx(measure(outputs[1], found.outputs[1].real).sqnr_db)


def test_the_simulation_clamps_partial_sums_as_the_kernel_does():
    """A large bias is cancelled by the recurrent term, but only after it was clamped."""

    def opposed(gate, role, tensor):
        is_opposed = (gate, role) == ("candidate", "recurrent_weights")
        return Tensor(-24 * np.eye(8, dtype=np.float32)) if is_opposed else tensor

    layer = shifted(changed(lstm(), opposed), candidate=12, input_gate=-3, forget_gate=3)
    diagnosis = diagnose(chain_experiment(X, layer), INT8)
    assert diagnosis.causes[0].source == "gate_sums"
    assert diagnosis.attribution.simulated_db == pytest.approx(diagnosis.sqnr_db, abs=1)


def test_causes_that_mask_each_other_are_said_to():
    settings = INT8.edited(edits(cell_clip=1.0, cell_exponent=-15))
    diagnosis = diagnose(chain_experiment(X, accumulator()), settings)
    assert [c.masked_by for c in diagnosis.causes if c.masked_by] == [Switch(0, "cell_clip")]
    assert any("mask each other" in sentence for sentence in summary(diagnosis))


def test_a_feature_that_no_gate_reads_has_no_share():
    def ignoring(gate, role, tensor):
        return Tensor(tensor.real * np.float32([1, 1, 0, 1])) if role == "input_weights" else tensor

    experiment = chain_experiment(X, changed(lstm(), ignoring))
    shares = open_cause(experiment, INT8, Switch(0, "input")).unit_shares
    assert (shares > 0).tolist() == [True, True, False, True]


def test_unscaled_input_is_not_healthy_unless_the_model_is_good_at_it():
    experiment = chain_experiment(X * 300, lstm())
    diagnosis = diagnose(experiment, Settings())
    assert diagnosis.verdict.health == "degraded"
    assert by_code(diagnosis)["input-out-of-scale"].severity == "warning"
    assert measure_verdict(self_labelled(experiment), Settings()).health == "healthy"
    for calibration, is_out_of_scale in ((X, True), (X * 300, False)):
        shipped = chain_experiment(X * 300, in_int8(lstm(), calibration))
        assert measure_verdict(shipped, Settings()).is_out_of_scale == is_out_of_scale


def test_constant_data_is_warned_of():
    diagnosis = diagnose(chain_experiment(np.ones_like(X), lstm()), INT8)
    assert by_code(diagnosis)["input-constant"].severity == "warning"
    assert any("constant" in note for note in diagnosis.notes)


def test_a_runaway_cell_is_a_note_until_it_costs_something():
    only = np.arange(8) == 5
    layer = shifted(lstm(), input_gate=9 * only, forget_gate=12 * only, candidate=9 * only)
    finding = by_code(diagnose(chain_experiment(noise(2, 200, 4), layer), INT8))["cell-runs-away"]
    assert (finding.severity, finding.place.unit) == ("info", 5)


def test_a_cell_past_the_widest_range_gets_advice_that_can_be_followed():
    def driven(gate, role, tensor):
        weights = np.tile(np.float32([4, 0, 0, 0]), (8, 1))
        return Tensor(weights) if (gate, role) == ("candidate", "input_weights") else tensor

    x = noise(2, 400, 4) / 10
    x[:, :, 0] = np.where(np.arange(400) < 260, 1, -1)
    layer = shifted(changed(lstm(), driven), input_gate=6, forget_gate=12)
    experiment = chain_experiment(x, layer)
    finding = by_code(diagnose(experiment, INT8))["cell-range-too-narrow"]
    assert not finding.fix
    assert "no wider range" in finding.remedy
    in_micro = by_code(diagnose(experiment, replace(INT8, runtime="tflm")))
    assert in_micro["cell-range-too-narrow"].fix["layer0.cell_exponent"] > -9


def test_a_bias_at_the_wrong_scale_is_named_and_priced():
    sound = classifier(in_int8(lstm()))
    assert not misread_biases(sound)
    (dense,) = (op for op in sound.main.operators if op.name == "FULLY_CONNECTED")
    operands, bias = list(sound.main.operands), sound.main.operands[dense.inputs[2]]
    finer = replace(bias.quantization, scale=bias.quantization.scale / 20)
    operands[dense.inputs[2]] = replace(bias, data=bias.data * 20, quantization=finer)
    file = sound.with_main(replace(sound.main, operands=tuple(operands)))
    assert not misread_biases(with_biases_rescaled(file, misread_biases(file)))

    findings = gatescope.Session(pack(file), input=X[:, :6]).diagnose().findings
    assert [f.code for f in findings if f.severity != "info"] == ["bias-scale-mismatch"]
    assert findings[0].cost_db > 10


def test_axes_that_fit_both_ways_get_a_note():
    (note,) = load_data(noise(5, 7, 4), chain_model(lstm())).notes
    assert "5 sequences" in note
    assert "7 steps" in note
    assert not load_data(noise(1, 7, 4), chain_model(lstm())).notes


@pytest.mark.parametrize("precision", ["float32", "simulated", "float16", "hybrid"])
def test_huge_input_gets_one_message(precision, tmp_path):
    model = chain_model(lstm())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = gatescope.Session(model, input=X[:4] * 1e30, precision=precision)
        notes = session.diagnose(html=tmp_path / "report.html").to_dict()["notes"]
    assert [f"{w.filename}:{w.lineno}" for w in caught] == []
    assert sum("overflows" in note for note in notes) == 1


def test_huge_input_is_named_where_it_cannot_be_calibrated_on():
    with pytest.raises(gatescope.GatescopeError, match=r"input reaches .*e\+30"):
        chain_experiment(X * 1e30, lstm()).variant(INT8)
