"""The commands on targets other than Linux x86-64, and on desktops other than this one."""

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.comparison.targets import survey_targets
from gatescope.compatibility.operators import overflow_risk, refused_operator
from gatescope.formats.tflite.file import options
from gatescope.formats.tflite.write_layer import write_layer
from gatescope.graph.structure import Graph, Operand, Operator
from gatescope.host.installed_build import installed_build
from gatescope.layers import VaryingQuantization
from tests.support.cli import run_cli
from tests.support.layers import noise
from tests.support.litert import as_operator, needs_tflm
from tests.support.shared import SHARED, needs_shared
from tests.support.tflite_graphs import Builder, saved, sequences

ARM64, CMSIS_NN = ("--runtime", "litert-arm64"), ("--runtime", "cmsis-nn")
x86_linux = pytest.mark.skipif(
    installed_build("litert").runtime != "litert", reason="it takes this machine for Linux x86-64"
)


def files(folder, layer, x, precision="int8", **edits):
    """A file of the layer that takes one of x's sequences a call, and its --input."""
    layer = gatescope.prepare(layer, "litert", precision, edits, calibration=x).layer
    (folder / "model.tflite").write_bytes(write_layer(as_operator(layer), 1, x.shape[1]))
    np.save(folder / "x.npy", x)
    return folder / "model.tflite", "--input", folder / "x.npy"


@pytest.fixture
def streaming(tmp_path):
    return files(tmp_path, gatescope.build_layer(), noise(60, 1, 4))


@pytest.fixture
def overflowing(tmp_path):
    """Its sums have half the range that they need."""
    layer, x = gatescope.build_layer(units=16, layer_norm=True), noise(24, 8, 4)
    sums = gatescope.prepare(layer, "litert", "int8", calibration=x).layer.cells[0].formats.sums
    return files(tmp_path, layer, x, **{f"{g}_sum_scale": q.scale / 2 for g, q in sums.items()})


def answers(*arguments):
    return {row["target"]: row for row in run_cli("info", *arguments, "--json").json["targets"]}


def findings(*arguments):
    return {f["code"]: f for f in run_cli("diagnose", *arguments, "--json").json["findings"]}


def as_options(fix):
    return [word for key, value in fix.items() for word in ("--set", f"{key}={value}")]


def test_a_forgotten_state_is_an_error_only_where_the_state_is_carried(streaming):
    found = findings(*streaming, *CMSIS_NN)["state-forgotten"]
    assert (found["severity"], found["cost_db"] > 9) == ("error", True)
    assert "state-forgotten" not in findings(*streaming, *CMSIS_NN, *as_options(found["fix"]))
    assert "state-forgotten" not in findings(*streaming, *CMSIS_NN, "--state", "reset")
    assert findings(*streaming, "--runtime", "tflm")["state-forgotten"]["severity"] == "info"
    assert answers(*streaming)["CMSIS-NN"]["answer"] == "wrong"
    assert answers(*streaming, "--state", "reset")["CMSIS-NN"]["answer"] in ("differs", "same bits")


@needs_shared
def test_the_noise_suppressor_forgets_its_state_with_cmsis_nn():
    folder = SHARED / "models" / "dtln_fused_int8"
    given = folder / "dtln_noise_suppression.tflite", "--input", folder / "input.npz"
    first = run_cli("info", *given, *CMSIS_NN, "--json").json["findings"][0]
    assert (first["code"], first["severity"]) == ("state-forgotten", "error")


def test_no_file_is_written_whose_state_the_target_forgets(streaming, tmp_path):
    out = tmp_path / "out.tflite"
    edit = "--set", "layer0.cell_exponent=-10"
    for command, *more in ["tune"], ["export", *edit]:
        outcome = run_cli(command, *streaming, *CMSIS_NN, *more, "--out", out)
        assert (outcome.status, "forgets" in outcome.stderr, out.exists()) == (2, True, False)
    more = "--precision", "int8", "--streaming", "--out", out, "--json"
    assert run_cli("quantize", *streaming, *CMSIS_NN, *more).json["layers"][0].endswith("portable")


def test_an_overflow_is_found_with_its_cost_and_cured_by_its_fix(overflowing):
    found = findings(*overflowing, *ARM64)["layer-norm-overflows"]
    assert (found["severity"] != "info", found["cost_db"] > 3) == (True, True)
    assert findings(*overflowing)["layer-norm-overflows"]["severity"] == "info"
    assert answers(*overflowing)["LiteRT, ARM64"]["answer"] == "wrong"
    fix = as_options(found["fix"])
    assert "layer-norm-overflows" not in findings(*overflowing, *ARM64, *fix)
    assert answers(*overflowing, *fix)["LiteRT, ARM64"]["answer"] in ("differs", "same bits")


@x86_linux
@pytest.mark.parametrize(
    "command", ["tune", "quantize --precision int8", "quantize --set layer0.precision=int8"]
)
def test_files_for_arm64_leave_its_layer_norm_room(overflowing, tmp_path, monkeypatch, command):
    monkeypatch.setattr("gatescope.tuning.procedure.MAX_TRIALS", 60)
    out = tmp_path / "out.tflite"
    outcome = run_cli(*command.split(), *overflowing, *ARM64, "--out", out)
    assert "cannot be run here" in " ".join(outcome.stdout.split()), outcome.stderr
    assert answers(out, *overflowing[1:])["LiteRT, ARM64"]["answer"] in ("differs", "same bits")


def test_a_dump_is_traced_to_its_target(overflowing, tmp_path):
    run_cli("run", *overflowing, *ARM64, "--out", tmp_path / "board.npz")
    outcome = run_cli("compare", *overflowing, "--dump", tmp_path / "board.npz")
    assert "The dump matches LiteRT on ARM64 arithmetic." in outcome.stdout


@x86_linux
def test_a_known_build_must_agree_and_an_unknown_one_is_only_reported(
    overflowing, tmp_path, monkeypatch
):
    """This machine's LiteRT poses as ARM64's, whose codes it does not give."""
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    out = tmp_path / "out.tflite"
    export = "export", *overflowing, "--set", "layer0.cell_exponent=-10", "--out", out
    assert (run_cli(*export).status, out.exists()) == (2, False)

    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    check = run_cli(*export, "--json").json["checks"][0]
    assert (check["confirmed"], check["max_error"] > 0, out.exists()) == (False, True, True)
    assert "does not know the arithmetic of LiteRT 2.4.1 on Darwin arm64" in check["message"]


@needs_tflm
def test_a_c_array_is_judged_as_the_file_that_it_holds(streaming, tmp_path):
    model, *given = streaming
    source = tmp_path / "model.cc"
    source.write_text(f"unsigned char model[] = {{{','.join(map(str, model.read_bytes()))}}};")
    assert answers(source, *given) == answers(model, *given)


def test_a_model_is_still_judged_once_its_file_is_gone(streaming):
    session = gatescope.Session(streaming[0], streaming[2])
    streaming[0].unlink()
    survey = survey_targets(session.experiment, session.settings)
    found = {each.runtime: each.answer for each in survey.answers}
    assert found["tflm"] in ("differs", "same bits")


def test_the_operator_that_stops_a_model_is_named(tmp_path):
    builder = Builder()
    y = builder.unary("SIGN", builder.layer(gatescope.build_layer(), builder.input()))
    rows = answers(saved(builder.file(y), tmp_path))
    assert (rows["CMSIS-NN"]["answer"], rows["CMSIS-NN"]["reason"]) == (
        "refused",
        "It has no SIGN operator.",
    )
    assert rows["LiteRT, ARM64"]["answer"] == "not checked"  # there is no input


@needs_tflm
def test_the_installed_micro_names_the_operator_that_it_cannot_prepare(tmp_path):
    """Its FILL needs a constant shape, which no table of operators says."""
    builder = Builder()
    y = builder.layer(gatescope.build_layer(), builder.input())
    like = builder.operands[y]
    as_int32 = options("ShapeOptions", outType=2)
    shape = builder.apply("SHAPE", [y], builder.add(Operand("shape", "INT32", (3,))), as_int32)
    ones = builder.apply("FILL", [shape, builder.constant(1)], builder.result(like.shape))
    np.save(tmp_path / "x.npy", sequences())
    rows = answers(saved(builder.file(y, ones), tmp_path), "--input", tmp_path / "x.npy")
    assert rows["CMSIS-NN"]["answer"] == "refused"
    assert "FILL" in rows["CMSIS-NN"]["reason"]


def test_a_float_gru_is_not_checked_until_it_has_a_file():
    given = sample("gru").model, "--input", sample("gru").input
    assert answers(*given)["CMSIS-NN"]["answer"] == "not checked"
    portable = answers(*given, "--precision", "portable")
    assert portable["CMSIS-NN"]["answer"] == portable["LiteRT, ARM64"]["answer"] == "same bits"
    assert portable["CMSIS-NN, single rounding"]["untested"]


def product(name, inputs, quantization=None):
    weights = Operand("w", "INT8", (2, inputs), quantization, np.full((2, inputs), 127, np.int8))
    operands = Operand("x", "INT16"), weights, Operand("y", "INT16")
    return [Graph(operands, (Operator(name, (0, 1), (2,)),), (0,), (2,))]


def test_the_limits_of_cmsis_nn_s_int16_products():
    per_row = VaryingQuantization(np.ones((2, 1), np.float32), np.zeros((2, 1), int))
    assert "each row" in refused_operator(product("FULLY_CONNECTED", 4, per_row), "cmsis-nn")
    assert refused_operator(product("FULLY_CONNECTED", 4, per_row), "tflm") is None
    assert "32 bits" in overflow_risk(product("CONV_2D", 520), "cmsis-nn")
    assert overflow_risk(product("CONV_2D", 516), "cmsis-nn") is None
