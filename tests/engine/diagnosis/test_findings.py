from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.data import fit
from gatescope.diagnosis import diagnose, rank_sequences
from gatescope.edits.settings import Settings
from gatescope.layers import Quantization, Tensor
from gatescope.run.experiment import Experiment
from tests.support.diagnosis import (
    INT8,
    X,
    accumulator,
    changed,
    converted,
    edits,
    in_file,
    in_int8,
    lstm,
    shifted,
)
from tests.support.layers import chain_experiment, noise
from tests.support.tflite_graphs import Builder, saved

SHIPPED = Settings()


def found(experiment, settings=SHIPPED):
    """The gravest finding of each code."""
    return {f.code: f for f in reversed(diagnose(experiment, settings).findings)}


def glitched():
    x = X.copy()
    x[0, 0, :2] = 150, -150
    return x


def up_and_down():
    """Cells count far up and then back through zero, which a clip makes them reach too soon."""
    x = X.copy()
    x[:, :, 0] = 0
    x = np.concatenate([x / 4 + [3, 0, 0, 0], x / 4 - [3, 0, 0, 0]], axis=1)
    return x.astype(np.float32)


def in_converter_file(layer):
    return replace(layer, origin=replace(layer.origin, format="tflite"))


COUNTER = shifted(lstm(), input_gate=4, forget_gate=5)
FAULTS = {
    "data-outside-range": lambda: (converted(lstm(), in_int8(lstm(), X / 5)), SHIPPED),
    "range-wasted": lambda: (converted(lstm(), in_int8(lstm(), glitched())), SHIPPED),
    "harmful-cell-clip": lambda: (converted(lstm(), in_int8(lstm(), cell_clip=0.3)), SHIPPED),
    "converter-cell-clip": lambda: (
        chain_experiment(
            up_and_down(), in_converter_file(in_int8(COUNTER, up_and_down(), cell_clip=10))
        ),
        SHIPPED,
    ),
    "cell-range-too-narrow": lambda: (
        converted(accumulator(), in_int8(accumulator(), cell_exponent=-15)),
        SHIPPED,
    ),
    "cell-scale-too-coarse": lambda: (
        chain_experiment(X, lstm()),
        Settings("tflm", "int8", edits(cell_exponent=-3)),
    ),
    "gate-sums-clamped": lambda: (
        chain_experiment(X, lstm(layer_norm=True)),
        INT8.edited(edits(candidate_sum_scale=1e-5)),
    ),
    "weights-too-coarse": lambda: (
        converted(lstm(), in_int8(lstm(), candidate_input_weights_range=40)),
        SHIPPED,
    ),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_an_error_whose_fix_gains_its_cost_and_removes_it(code):
    experiment, settings = FAULTS[code]()
    diagnosis = diagnose(experiment, settings)
    finding = diagnosis.findings[0]
    assert (finding.code, finding.severity, finding.layer) == (code, "error", 0)
    assert 0 <= finding.place.sequence < experiment.sequences

    repaired = diagnose(experiment, settings.edited(finding.fix))
    assert repaired.sqnr_db - diagnosis.sqnr_db == pytest.approx(finding.cost_db)
    assert not [f for f in repaired.findings if f.severity == "error" or f.code == code]


@pytest.mark.parametrize("options", [{}, {"layer_norm": True}, {"cifg": True}], ids=str)
def test_a_sound_model_has_no_finding(options):
    assert not found(converted(lstm(**options)))


def test_a_clip_that_cuts_much_and_costs_nothing_is_only_mentioned():
    """Cells that only ever grow are flat on their tanh long before they reach 10."""
    source = shifted(lstm(), input_gate=4, forget_gate=5, candidate=3)
    layer = in_converter_file(in_int8(source, cell_clip=10))
    finding = found(chain_experiment(X, layer))["converter-cell-clip"]
    assert (finding.severity, finding.fix) == ("info", {})
    assert finding.cost_db < 1


def test_a_clip_that_may_be_trained_is_questioned_only_without_a_reference():
    layer = in_int8(lstm(), cell_clip=0.3)
    assert found(chain_experiment(X, layer))["cell-clip-assumed-trained"].cost_db > 10
    assert "cell-clip-assumed-trained" not in found(converted(lstm(), layer))
    assert not found(chain_experiment(X, in_int8(lstm(), cell_clip=30)))


def test_generated_input_proves_no_error():
    experiment, _ = FAULTS["data-outside-range"]()
    made_up = experiment.on(replace(experiment.data, generated=True))
    assert found(made_up)["data-outside-range"].severity == "warning"


def test_a_narrow_output_range_is_widened(tmp_path):
    experiment = in_file(tmp_path, in_int8(lstm()))
    narrow = Settings(edits={"output0.scale": 0.001})
    finding = found(experiment, narrow)["data-outside-range"]
    assert (finding.severity, finding.layer) == ("error", None)
    assert rank_sequences(experiment, narrow.edited(finding.fix)).score.sqnr_db > 30


@pytest.mark.parametrize("gain", [1, 6])
def test_input_clamped_ahead_of_other_operators_is_found(gain, tmp_path):
    layer, builder = in_int8(lstm(), 1.5 * X), Builder()
    x = builder.input(quantization=Quantization(1 / 32))
    x = builder.layer(layer, builder.unary("QUANTIZE", x, layer.cells[0].formats.input))
    model = gatescope.load(saved(builder.file(x), tmp_path))
    findings = diagnose(Experiment(model, fit(gain * X[:, :6], model)), SHIPPED).findings
    outside = [f for f in findings if f.layer is None and f.code == "data-outside-range"]
    assert [f.severity for f in outside] == ["error"] * (gain > 1)


def test_error_that_grows_with_time_points_to_the_fix_of_its_cause():
    findings = found(*FAULTS["converter-cell-clip"]())
    assert findings["error-grows-with-time"].fix == findings["converter-cell-clip"].fix
    assert findings["error-grows-with-time"].cost_db > 10


def test_error_that_grows_in_a_healthy_model_is_only_mentioned():
    clipped = sample("clipped")
    session = gatescope.Session(clipped.model, np.load(clipped.input)[:40], None, clipped.reference)
    diagnosis = diagnose(session.experiment, SHIPPED.edited(edits(cell_clip=0, cell_exponent=-9)))
    assert diagnosis.verdict.health == "healthy"
    assert "error-grows-with-time" in {finding.code for finding in diagnosis.findings}
    assert {finding.severity for finding in diagnosis.findings} == {"info"}


def test_state_carried_between_whole_sequences_is_found(tmp_path):
    layer = in_int8(lstm())
    carried, reset = (found(in_file(tmp_path, layer, state=mode)) for mode in ("carry", "reset"))
    assert carried["state-not-reset"].severity == "warning"
    assert carried["state-not-reset"].cost_db > 10
    assert "state-not-reset" not in reset
    assert reset["state-needs-reset"].severity == "info"


def test_a_model_that_forgets_at_once_needs_no_reset(tmp_path):
    def cut(gate, role, tensor):
        return Tensor(tensor.real / 1000) if role == "recurrent_weights" else tensor

    layer = in_int8(shifted(changed(lstm(), cut), forget_gate=-12))
    assert "state-not-reset" not in found(in_file(tmp_path, layer, state="carry"))


def test_units_idle_in_the_source_too_cost_nothing():
    source = shifted(lstm(), output_gate=np.where(np.arange(8) == 3, -30, 0))
    findings = found(converted(source))
    for code, signal in (("dead-units", "output"), ("stuck-units", "output_gate")):
        finding = findings[code]
        assert (finding.severity, finding.cost_db) == ("info", 0)
        assert (finding.place.unit, finding.place.signal) == (3, signal)


def test_units_that_rounding_kills_have_a_cost():
    source = shifted(lstm(), output_gate=np.where(np.arange(8) < 6, -2.5, 0))
    settings = INT8.edited(edits(output_scale=0.25, output_zero_point=0))
    finding = found(chain_experiment(noise(24, 24, 4) / 2, source), settings)["dead-units"]
    assert finding.cost_db > 0.3
    assert "more than in the reference" in finding.message


def test_a_shipped_runtime_defect_is_an_error_with_a_measured_cost():
    finding = found(converted(lstm(), in_int8(lstm(), cell_exponent=-7)))["cell-scale-without-tanh"]
    assert finding.severity == "error"
    assert finding.cost_db > 20
