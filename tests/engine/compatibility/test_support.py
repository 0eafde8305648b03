from dataclasses import replace

import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.compatibility import support_of
from gatescope.layers import Origin
from tests.support.cli import run_cli
from tests.support.integer_layers import uint8_layer
from tests.support.layers import noise

TARGETS = ["LiteRT", "TFLite Micro", "NNAPI 1.0", "NNAPI 1.2", "NNAPI 1.3"]
TARGETS += ["Arm NN CpuRef", "Arm NN Neon", "Arm NN CL", "ONE cpu", "ONE acl"]
BUILDS = ["LiteRT on ARM64", "CMSIS-NN", "CMSIS-NN with single rounding", "LiteRT on Windows"]

STEP = Origin("operator", "LSTM", "nnapi", single_step=True)
SEQUENCE = Origin("operator", "UNIDIRECTIONAL_SEQUENCE_LSTM", "nnapi")
BOTH_WAYS = Origin("operator", "BIDIRECTIONAL_SEQUENCE_LSTM", "nnapi")


def verdicts(layer):
    rows = support_of(layer)
    assert [row.target for row in rows] == TARGETS + BUILDS
    assert all(row.runs or row.reason.endswith(".") for row in rows)
    marks = "".join("y" if row.runs else "-" for row in rows)
    assert marks[10:] == marks[0] + 2 * marks[1] + marks[0]  # each build as its family
    return marks[:10]


@pytest.mark.parametrize(
    ("origin", "precision", "options", "expected"),
    [
        (STEP, "float32", {}, "yyyyyyyyyy"),
        (replace(STEP, operands=27), "float32", {}, "yy-yyyyyyy"),
        (STEP, "float32", {"layer_norm": True}, "y--yyyyyy-"),
        (STEP, "float16", {}, "y--yyyyy--"),
        (STEP, "float32", {"kind": "rnn"}, "y-yyy-----"),
        (SEQUENCE, "float32", {}, "yy-yyyyyy-"),
        (SEQUENCE, "float32", {"cifg": True}, "y--yyyyyy-"),
        (replace(SEQUENCE, state_outputs=True), "float32", {}, "yy--yyyyy-"),
        (BOTH_WAYS, "float32", {"bidirectional": True}, "y--yy-----"),
        (STEP, "int8", {"layer_norm": True, "projection": 16}, "y---yyyy--"),
        (STEP, "int8", {}, "yy----yy--"),
        (SEQUENCE, "int8", {}, "yy--------"),
        (SEQUENCE, "int8", {"peephole": True, "projection": 5}, "----------"),
        (SEQUENCE, "hybrid", {}, "y---------"),
        (SEQUENCE, "int16x8", {}, "-y--------"),
        (Origin(), "int8", {"kind": "gru"}, "yy--------"),
    ],
)
def test_the_table(origin, precision, options, expected):
    layer = replace(gatescope.build_layer(**options), origin=origin)
    layer = gatescope.prepare(layer, None, precision, calibration=noise(2, 9, 4)).layer
    assert verdicts(layer) == expected


def test_the_uint8_lstm():
    assert verdicts(replace(uint8_layer(0), origin=STEP)) == "y--yy-yy--"


def test_info_follows_the_toggles_and_marks_rules_from_source():
    def rows(*options):
        (layer,) = run_cli("info", sample("lstm_int8").model, *options, "--json").json["layers"]
        return {row["target"]: row for row in layer["support"]}

    assert rows()["TFLite Micro"]["runs"]
    toggled = rows("--set", "layer0.cifg=true")
    assert not toggled["TFLite Micro"]["runs"]
    assert "CIFG" in toggled["TFLite Micro"]["reason"]
    assert (toggled["LiteRT"]["from_source"], toggled["ONE cpu"]["from_source"]) == (False, True)


def test_info_lists_findings_for_a_layer_that_its_runtime_cannot_run():
    options = "--precision", "hybrid", "--runtime", "tflm"
    assert "hybrid-in-micro" in run_cli("info", sample("lstm").model, *options).stdout
