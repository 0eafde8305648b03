"""Each finding is raised by one layer, and not by its nearest healthy neighbour."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.compatibility import defects_in, static_findings
from gatescope.compatibility.findings import DEFECTS
from gatescope.edits.resolve import Resolved
from gatescope.layers import Origin, Quantization, Tensor
from gatescope.layers.activation import IDENTITY, RELU, RELU1
from tests.support import integer_layers as change
from tests.support.layers import noise

SEQUENCE = Origin("tflite", "UNIDIRECTIONAL_SEQUENCE_LSTM", "litert", intermediates=5)
X = noise(2, 12, 4)


def make(precision="int8", edits=None, origin=None, **options):
    layer = replace(gatescope.build_layer(**options), origin=SEQUENCE)
    layer = gatescope.prepare(layer, "litert", precision, edits, calibration=X).layer
    return with_origin(layer, **origin or {})


def with_origin(layer, **fields):
    return replace(layer, origin=replace(layer.origin, **fields))


def both_ways(precision="float32", kind="lstm", **origin):
    operator = f"BIDIRECTIONAL_SEQUENCE_{kind.upper()}"
    return make(precision, None, origin | {"operator": operator}, kind=kind, bidirectional=True)


def with_backward(layer, **fields):
    return replace(layer, cells=(layer.cells[0], replace(layer.cells[1], **fields)))


def with_aux(layer, width):
    aux = Tensor(np.ones((layer.units, width), np.float32))
    return change.with_gates(layer, lambda name, gate: {"aux_weights": aux})


def with_lowest_code(layer):
    def lowered(name, gate):
        weights = gate.input_weights
        return {"input_weights": replace(weights, data=np.full_like(weights.data, -128))}

    return change.with_gates(layer, lowered)


def with_wide_bias(layer):
    def widened(name, gate):
        return {"bias": replace(gate.bias, data=np.full_like(gate.bias.data, 1 << 31))}

    return change.with_gates(layer, widened)


def rnn_with(activation):
    return change.with_gates(make("float32", kind="rnn"), lambda *_: {"activation": activation})


def odd_cell(layer):
    return change.with_formats(layer, cell=Quantization(3e-4, bits=16))


def unscaled(layer):
    sums = {**layer.cells[0].formats.sums, "input_gate": Quantization(0.0)}
    return change.with_formats(layer, sums=sums)


def cases():
    plain, floats, hybrid = make(), make("float32"), make("hybrid")
    normed, projected = make(layer_norm=True, cifg=True), make(projection=5)
    centred = {"output_zero_point": 0}
    clipped = make(edits=centred | {"projection_clip": 0.3}, projection=5)
    tiny_clip = change.with_cell(plain, cell_clip=1e-6)
    other_hidden = change.with_formats(plain, hidden=Quantization(0.02, 7))
    linear = change.with_activation(floats, IDENTITY)
    one_step = with_origin(plain, single_step=True)
    stated = with_origin(plain, format="operator")
    wide = change.integer_layer(0, precision="int16x8")
    rnn = both_ways(kind="rnn")
    projected_floats = make("float32", projection=5)
    return {
        "cell-scale-without-tanh": (change.with_cell_exponent(plain, -18), plain),
        "cell-scale-constant-output": (change.with_cell_exponent(one_step, -8), one_step),
        "cell-scale-not-power-of-two": (odd_cell(plain), change.with_cell_exponent(plain, -8)),
        "unscaled-intermediate": (unscaled(normed), unscaled(plain)),
        "per-channel-weights": (change.with_matrices(plain, change.per_channel), plain),
        "peephole-wrong-units": (make(peephole=True, projection=5), make(peephole=True)),
        "mirrored-hidden-clamp": (make(edits={"hidden_zero_point": 9}, projection=5), projected),
        "projection-clip-off-centre": (
            make(edits={"output_zero_point": 9, "projection_clip": 0.3}, projection=5),
            clipped,
        ),
        "hidden-unlike-output": (other_hidden, plain),
        "activation-ignored": (change.with_activation(plain, RELU), plain),
        "candidate-not-activated": (change.with_activation(floats, RELU), floats),
        "float-candidate-not-activated": (
            change.with_activation(floats, RELU),
            change.with_activation(plain, RELU),
        ),
        "candidate-sigmoid": (change.with_activation(plain, RELU), plain),
        "bias-beyond-32-bits": (with_wide_bias(wide), wide),
        "activation-none-stale": (linear, change.with_activation(floats, RELU)),
        "hybrid-in-micro": (hybrid, plain),
        "hybrid-weight-minus-128": (with_lowest_code(hybrid), with_lowest_code(plain)),
        "weight-zero-point": (change.with_matrices(plain, change.off_centre), plain),
        "cell-clip-ignored": (tiny_clip, change.with_cell(plain, cell_clip=1.0)),
        "cell-stuck-at-zero": (tiny_clip, change.with_cell(plain, cell_clip=1.0)),
        "bidirectional-state-overrun": (both_ways(batch=2), both_ways(batch=2, time_major=True)),
        "bidirectional-rnn-repeats": (
            both_ways("hybrid", "rnn", time_major=True),
            both_ways("hybrid", "rnn"),
        ),
        "bidirectional-rnn-ignores-aux": (with_backward(rnn, reads_aux=True), rnn),
        "gate-bias-dropped": (plain, normed),
        "intermediate-scale-misread": (
            change.with_formats(stated, sums={"candidate": Quantization(1e-3, bits=16)}),
            stated,
        ),
        "hidden-zero-point-subtracted": (
            make(edits={"hidden_zero_point": 9}),
            make(edits={"hidden_zero_point": 0}),
        ),
        "projection-clip-misscaled": (clipped, projected),
        "peephole-reads-output-buffer": (make(peephole=True), make("float32", peephole=True)),
        "projection-bias-crash": (change.with_cell(projected, projection_bias=None), projected),
        "projection-uninitialised": (
            change.with_cell(projected_floats, projection_bias=None),
            projected_floats,
        ),
        "gates-at-cell-scale": tuple(change.with_cell_exponent(plain, k) for k in (-11, -15)),
        "zero-scale": (change.with_formats(plain, hidden=None), plain),
        "output-requantized": (other_hidden, plain),
        "activation-none-uses-candidate": (linear, floats),
        "rnn-relu1-aborts": (rnn_with(RELU1), rnn_with(RELU)),
        "weights-joined-out-of-order": (change.uint8_layer(0), plain),
        "directions-share-options": (
            with_backward(both_ways(), gates=make("float32", cifg=True).cells[0].gates),
            both_ways(),
        ),
        "cifg-needs-aux-weights": (with_aux(make("float32", cifg=True), 4), with_aux(floats, 4)),
        "aux-width-misread": (with_aux(rnn_with(RELU), 3), with_aux(rnn_with(RELU), 4)),
        "delegate-batch-from-time": (with_origin(floats, time_major=True), floats),
        "delegate-state-format": (
            plain,
            change.with_formats(plain, input=plain.cells[0].formats.state),
        ),
        "sequence-forgets-state": (plain, one_step),
        "layer-norm-dropped": (make("float32", layer_norm=True), floats),
    }


@pytest.fixture(scope="module")
def layers():
    return cases()


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.code)
def test_raised_by_one_layer_and_not_by_another_and_cured_by_its_fix(defect, layers):
    touched, healthy = layers[defect.code]
    for backend in defect.backends:
        assert defect in defects_in(touched, backend)
        assert defect not in defects_in(healthy, backend)
    if edits := defect.fix(touched.cells[0]):
        fixed = gatescope.prepare(touched, "litert", edits=edits, calibration=X).layer
        assert defect not in defects_in(fixed, defect.backends[0])


def test_the_chosen_runtime_sets_the_severity(layers):
    hybrid, _ = layers["hybrid-in-micro"]
    for runtime, severity in (("tflm", "error"), ("litert", "info")):
        (finding,) = static_findings([Resolved(hybrid, runtime, False)])
        assert (finding.code, finding.severity, finding.layer) == ("hybrid-in-micro", severity, 0)
        assert finding.message.startswith("TFLite Micro loads")
        assert finding.remedy


def test_a_healthy_layer_has_no_finding():
    assert not static_findings([Resolved(make(), "litert", False)])
