import numpy as np
import pytest

from gatescope.comparison import compare_runtimes, wording
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError, UnsupportedError
from gatescope.layers import signals_of
from tests.support.dumps import layer_experiment, stack_experiment, trace_arrays, where


def real(arrays, key):
    codes = arrays[key].astype(np.float64) - arrays[f"{key}_zero_point"]
    return codes * arrays[f"{key}_scale"]


@pytest.mark.parametrize("against", ["tflm", "nnapi", "armnn"])
def test_the_first_difference_and_the_counts_are_those_of_two_trace_files(tmp_path, against):
    experiment = stack_experiment(tmp_path)
    sides = trace_arrays(experiment, tmp_path), trace_arrays(experiment, tmp_path, runtime=against)
    result = compare_runtimes(experiment, Settings(), against)
    counts, places = {signal.signal: signal.differing for signal in result.signals}, []
    for k in range(2):
        for rank, signal in enumerate(signals_of("lstm")):
            key = f"layer{k}_{signal}"
            code = max(side[f"{key}_scale"] for side in sides)
            found = np.argwhere(np.abs(real(sides[0], key) - real(sides[1], key)) > 0.501 * code)
            assert counts[key] == len(found)
            places += [(row, k, step, rank, unit, signal) for row, step, unit in found]
    row, k, step, _, unit, signal = min(places)
    assert where(result) == (row, step, k, unit, signal)
    codes = [side[f"layer{k}_{signal}"][row, step, unit] for side in sides]
    assert [result.first.ours.code, result.first.theirs.code] == codes
    outputs = sides[0]["model_output0"] != sides[1]["model_output0"]
    assert counts["model_output0"] == outputs.sum()


def test_the_inspector_names_the_operation_within_the_stage(tmp_path):
    result = compare_runtimes(stack_experiment(tmp_path), Settings(), "tflm")
    operation = result.first.operation
    assert operation.ours != operation.theirs
    assert operation.key.split(".")[0] in result.first.stage
    assert f"They part at {operation.key}" in " ".join(wording.details(result))


def test_float_runtimes_agree_within_the_stated_tolerance():
    result = compare_runtimes(layer_experiment(), Settings(runtime="litert"), "nnapi")
    assert result.agree
    assert result.sequences == 3
    assert "0.0001" in result.tolerance


def test_one_arithmetic_on_both_sides_is_pointed_out():
    result = compare_runtimes(layer_experiment(kind="gru"), Settings(runtime="tflm"), "tflm")
    assert result.agree
    assert "cannot differ" in result.notes[0]


def test_a_runtime_that_lacks_the_layer_refuses():
    with pytest.raises(UnsupportedError, match="TFLite Micro"):
        compare_runtimes(layer_experiment(peephole=True), Settings(precision="int8"), "tflm")


def test_a_long_run_gives_the_same_result_block_by_block(monkeypatch):
    experiment, settings = layer_experiment(bidirectional=True), Settings(precision="int8")
    whole = compare_runtimes(experiment, settings, "armnn")
    monkeypatch.setattr("gatescope.host.execution.MAX_TRACED_VALUES", 1)
    monkeypatch.setattr("gatescope.runtimes.blocks.BLOCK_VALUES", 40)
    in_blocks = compare_runtimes(experiment, settings, "armnn")
    assert not whole.agree
    assert in_blocks.first == whole.first
    assert list(map(wording.table_row, in_blocks.signals)) == list(
        map(wording.table_row, whole.signals)
    )


def test_it_can_be_cancelled(tmp_path):
    def cancel(share, activity):
        if activity == "Comparing":
            raise CancelledError

    with pytest.raises(CancelledError):
        compare_runtimes(stack_experiment(tmp_path), Settings(), "tflm", progress=cancel)
