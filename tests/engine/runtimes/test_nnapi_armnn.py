"""How NNAPI's and Arm NN's quantized LSTMs depart from LiteRT's. Neither can be installed."""

from dataclasses import replace

import numpy as np
import pytest

from gatescope.errors import UnsupportedError
from gatescope.layers import Origin, Quantization, Tensor
from gatescope.layers.activation import RELU
from gatescope.runtimes.layer_runner import LayerRunner
from tests.support import integer_layers as make
from tests.support.integer_layers import integer_layer, random_codes, traced
from tests.support.litert import run_layer

QLSTM = Origin("operator", "QUANTIZED_LSTM", "nnapi", single_step=True)
CENTRED = Quantization(1 / 127)
both_runtimes = pytest.mark.parametrize("runtime", ["nnapi", "armnn"])


def centred(layer):
    layer = make.with_cell(layer, cell_clip=0, projection_clip=0)
    return make.with_formats(layer, state=CENTRED, output=CENTRED, hidden=CENTRED)


def unbiased(layer):
    def zero(name, gate):
        return {"bias": replace(gate.bias, data=0 * gate.bias.data)}

    return make.with_gates(layer, zero)


def outputs(layer, runtime):
    return traced(layer, random_codes(layer), runtime)["output"].astype(int)


def real_litert(layer):
    return run_layer(layer, random_codes(layer)).output


@pytest.mark.parametrize("seed", range(4))
def test_nnapi_equals_litert_where_no_defect_applies(seed):
    layer = centred(integer_layer(seed, cifg=seed % 2, projection=seed > 1, layer_norm=True))
    assert np.array_equal(outputs(layer, "nnapi"), real_litert(layer))


def test_nnapi_drops_the_bias_without_layer_norm():
    layer = centred(integer_layer(0))
    assert np.array_equal(outputs(layer, "nnapi"), real_litert(unbiased(layer)))
    assert not np.array_equal(outputs(layer, "nnapi"), real_litert(layer))


def test_nnapi_subtracts_the_hidden_zero_point():
    layer = centred(integer_layer(0, layer_norm=True))
    above, below = (
        make.with_formats(layer, hidden=replace(CENTRED, zero_point=z)) for z in (9, -9)
    )
    assert np.array_equal(outputs(above, "nnapi"), real_litert(below))


def test_nnapi_divides_the_projection_clip_by_the_weights_scale():
    layer = centred(integer_layer(0, projection=True, layer_norm=True))
    clip = 5.5 * layer.cells[0].projection.quantization.scale
    assert np.abs(outputs(make.with_cell(layer, projection_clip=clip), "nnapi")).max() == 5


def test_nnapi_joins_uint8_weights_recurrent_first():
    layer = make.uint8_layer(0)

    def rejoined(name, gate):
        w, r = gate.input_weights, gate.recurrent_weights
        joined = np.hstack([r.data, w.data])
        return {
            "input_weights": Tensor(joined[:, : layer.inputs], w.quantization),
            "recurrent_weights": Tensor(joined[:, layer.inputs :], r.quantization),
        }

    # The two differ in how ties round, too.
    assert (
        np.abs(outputs(layer, "nnapi") - real_litert(make.with_gates(layer, rejoined))).max() <= 1
    )
    assert np.abs(outputs(layer, "nnapi") - real_litert(layer)).max() > 20


@pytest.mark.parametrize("options", make.COMBINATIONS[::2], ids=make.combination_id)
def test_armnn_is_near_litert_without_a_bias(options):
    layer = make.with_cell_exponent(centred(integer_layer(2, **options)), -12)
    if options["projection"]:  # LiteRT misplaces peepholes beside a narrower projection
        layer = make.with_gates(layer, lambda name, gate: {"peephole": None})
        bias = layer.cells[0].projection_bias  # whose scale only Arm NN reads
        layer = make.with_cell(layer, projection_bias=replace(bias, data=0 * bias.data))
    assert np.abs(outputs(layer, "armnn") - real_litert(unbiased(layer))).max() <= 6


def test_armnn_holds_gates_at_the_cells_scale():
    layer = make.with_cell_exponent(integer_layer(0), -9)
    trace = traced(layer, random_codes(layer), "armnn")
    assert trace.signals["forget_gate"].quantization.scale == 2.0**-9
    expected = 1 / (1 + np.exp(-trace.real("forget_gate_sum")))
    np.testing.assert_allclose(trace.real("forget_gate"), expected, atol=2.0**-10 + 1e-6)


@both_runtimes
def test_without_layer_norm_only_an_operator_description_sets_the_sums_scale(runtime):
    layer = integer_layer(0)
    stated = dict.fromkeys(layer.cells[0].gates, Quantization(2.0**-8, bits=16))
    coarse, x = make.with_formats(layer, sums=stated), random_codes(layer, steps=1)
    default = traced(layer, x, runtime)["candidate_sum"]
    assert np.array_equal(traced(coarse, x, runtime)["candidate_sum"], default)
    described = traced(replace(coarse, origin=QLSTM), x, runtime)["candidate_sum"]
    np.testing.assert_allclose(described, default / 16, atol=layer.inputs / 2 + 1)


REFUSED_BY_BOTH = {
    "no bias": make.with_cell(integer_layer(0, projection=True), projection_bias=None),
    "hidden scale": make.with_formats(integer_layer(0), hidden=None),
    "other than tanh": make.with_activation(integer_layer(0), RELU),
    "one scale each": make.with_matrices(integer_layer(0), make.per_channel),
    "no zero point": make.with_matrices(integer_layer(0), make.off_centre),
    "no int16x8": integer_layer(0, precision="int16x8"),
}
REFUSED = [
    *((runtime, *case) for runtime in ("nnapi", "armnn") for case in REFUSED_BY_BOTH.items()),
    ("nnapi", "power of two", make.with_cell_exponent(integer_layer(0), -8)),
    ("nnapi", "stale memory", make.with_cell_exponent(integer_layer(0), -16)),
    ("armnn", "no uint8", make.uint8_layer(0)),
    ("armnn", "share its hidden", make.with_formats(integer_layer(0), hidden=Quantization(1, 99))),
]


@pytest.mark.parametrize(("runtime", "reason", "layer"), REFUSED)
def test_refusals(runtime, reason, layer):
    with pytest.raises(UnsupportedError, match=reason):
        LayerRunner(layer, runtime)
