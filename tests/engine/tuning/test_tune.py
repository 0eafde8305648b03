from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.data import fit, load_data
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.layers import Quantization, Tensor
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Scorer
from gatescope.tuning import tune
from gatescope.tuning.knobs import find_knobs
from gatescope.tuning.ranges import promising_formats, safe_format
from tests.support.layers import chain_experiment, chain_model, noise

X = noise(30, 12, 4)


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 70)


def miscalibrated(*layers):
    """The layers in int8, calibrated on input five times too quiet."""
    return chain_experiment(X / 5, *layers).variant(Settings(None, "int8")).layers


def unseen_sqnr(experiment, settings, x):
    fresh = experiment.on(fit(x, experiment.model, "unseen"))
    return Scorer(fresh).score(experiment.variant(settings)).sqnr_db


@pytest.mark.parametrize("runtime", ["litert", "tflm"])
def test_stacked_layers_are_repaired_from_the_int8_weights_alone(runtime):
    layers = miscalibrated(gatescope.build_layer(units=8), gatescope.build_layer("lstm", 8, 6))
    experiment, trials = chain_experiment(X, *layers), []
    tuning = tune(experiment, Settings(runtime), watch=trials.append)
    unseen = noise(20, 12, 4, seed=1)
    assert tuning.accepted
    assert unseen_sqnr(experiment, Settings(runtime), unseen) < 16
    assert unseen_sqnr(experiment, tuning.settings, unseen) > 28
    assert max(tuning.repairs, key=lambda repair: repair.worth_db).title == "layer0 input range"
    assert len(trials) == tuning.trials > 20
    assert (tuning.searched_sequences, len(tuning.before.error_energy)) == (20, 10)
    assert tuning.with_repairs(()) == Settings(runtime)


def test_layer_norm_scales_are_searched():
    (layer,) = miscalibrated(gatescope.build_layer(units=8, layer_norm=True))
    tuning = tune(chain_experiment(X, layer), Settings())
    assert any(key.endswith("_sum_scale") for key in tuning.settings.edits)
    assert tuning.after.sqnr_db > tuning.before.sqnr_db + 10


def test_a_streaming_model_is_tuned_on_parts_of_one_recording(tmp_path):
    (layer,) = miscalibrated(gatescope.build_layer(units=8))
    (tmp_path / "stream.tflite").write_bytes(write_layer(layer, 1, 1))
    model = gatescope.load(tmp_path / "stream.tflite")
    experiment = Experiment(model, fit(X.reshape(-1, 4), model, "recording"))
    assert (experiment.carry, experiment.episodes) == (True, 1)
    assert tune(experiment, Settings()).after.sqnr_db > 28


def test_a_tuned_model_is_kept_as_it_is():
    source = gatescope.build_layer(units=8)
    experiment = chain_experiment(X, *miscalibrated(source), reference=chain_model(source))
    tuned = tune(experiment, Settings()).settings
    again = tune(experiment, tuned)
    assert not again.accepted
    assert again.settings == tuned
    assert again.verdict.startswith("Kept the original")


def test_finer_cell_scales_are_tried_where_the_cell_outgrows_them_all():
    layer = gatescope.build_layer(units=8)
    (cell,) = layer.cells
    opened = {n: replace(g, bias=Tensor(g.bias.real + 12)) for n, g in cell.gates.items()}
    experiment = chain_experiment(
        noise(6, 700, 4), replace(layer, cells=(replace(cell, gates=opened),))
    )
    start = experiment.variant(Settings(None, "int8", {"layer0.cell_clip": 10.0}))
    (knob,) = (
        k for k in find_knobs(experiment, experiment.reference(), start) if "cell" in k.title
    )
    tried = {tuple(position.values()) for position in knob.positions(start)}
    assert {(-9, 0.0), (-10, 0.0), (-11, 10.0), (-12, 0.0)} <= tried


@pytest.mark.parametrize("damaged", [1, 2])
def test_a_clip_that_harms_few_sequences_is_lifted(damaged):
    """With one, the held-out part has none of them; with two, too few for any statistics."""
    layer = gatescope.build_layer(units=4)
    (cell,) = layer.cells
    zero = {n: replace(g, bias=Tensor(0 * g.bias.real)) for n, g in cell.gates.items()}
    opened = {
        n: replace(g, bias=Tensor(g.bias.real + 2 * (n != "candidate"))) for n, g in zero.items()
    }
    x = X / 50
    x[:damaged] = 1
    experiment = chain_experiment(x, replace(layer, cells=(replace(cell, gates=opened),)))
    start = Settings(None, "int8", {"layer0.cell_clip": 1.0})
    tuning = tune(experiment, start)
    assert tuning.accepted
    assert unseen_sqnr(experiment, tuning.settings, x) > unseen_sqnr(experiment, start, x) + 3


def test_a_simulated_gain_is_measured_from_a_simulated_start():
    experiment = chain_experiment(X[:9], gatescope.build_layer("gru", units=4))
    tuning = tune(experiment, Settings(None, "simulated"))
    assert tuning.before.sqnr_db == tuning.held_out.score(experiment.variant(tuning.start)).sqnr_db
    assert "Both figures are simulated" in tuning.verdict


def test_a_locked_interface_stays():
    files = sample("miscalibrated")
    model = gatescope.load(files.model)
    experiment = Experiment(model, load_data(files.input, model).subset(range(30), False))
    tuning = tune(experiment, Settings(), lock_interface=True)
    program = experiment.variant(tuning.with_repairs(tuning.repairs)).program
    assert [port.quantization for port in (*program.inputs, *program.outputs)] == [
        port.quantization for port in (*model.graph.inputs, *model.graph.outputs)
    ]


def test_cancelling_stops_the_search():
    def cancel(share, activity):
        if share > 0.1:
            raise CancelledError

    with pytest.raises(CancelledError):
        tune(chain_experiment(X, gatescope.build_layer()), Settings(), progress=cancel)


def test_too_little_or_generated_data_is_refused():
    experiment = chain_experiment(X[:1, :6], gatescope.build_layer())
    with pytest.raises(gatescope.DataError, match="holds out"):
        tune(experiment, Settings())
    with pytest.raises(gatescope.DataError, match="real input"):
        tune(experiment.on(replace(experiment.data, generated=True)), Settings())


def test_evenly_spaced_values_get_an_exact_format():
    levels = (np.arange(17, dtype=np.float32) - 4.8) / 8
    best = promising_formats(np.tile(levels, 50), Quantization(1.0))[0]
    np.testing.assert_allclose(best.dequantize(best.quantize(levels)), levels, atol=1e-6)


def test_an_output_range_leaves_room_only_where_there_is_a_tail():
    rng = np.random.default_rng(0)
    heavy, flat = rng.laplace(size=500), rng.uniform(-1, 1, 500)
    assert safe_format(heavy, Quantization(1.0)).real_range[1] > 1.3 * heavy.max()
    assert safe_format(flat, Quantization(1.0)).real_range[1] < 1.15
