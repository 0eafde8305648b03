from dataclasses import replace

import numpy as np
import pytest

from gatescope.checking.results import Match
from gatescope.comparison import DumpOptions, compare_dump
from gatescope.edits.settings import Settings
from gatescope.errors import DataError
from gatescope.export import ExportOptions, export
from gatescope.loading.tflite.native import run_native
from tests.support.dumps import changed, layer_experiment, stack_experiment, trace_arrays, where
from tests.support.litert import needs_tflm
from tests.support.tflite_graphs import sequences

PLANTED = (2, 4, 0, 3, "output")  # sequence, step, layer, unit and stage


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    return stack_experiment(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def trace(experiment, tmp_path_factory):
    return trace_arrays(experiment, tmp_path_factory.mktemp("trace"))


@pytest.fixture
def codes(trace):
    return changed(trace["layer0_output"], 2, 4, 3)


@pytest.fixture
def compare(experiment, tmp_path):
    def run(content, suffix=".npz", on=experiment, **options):
        path = tmp_path / f"dump{suffix}"
        if isinstance(content, dict):
            np.savez(path, **content)
        elif isinstance(content, str):
            path.write_text(content)
        elif suffix == ".npy":
            np.save(path, content)
        else:
            path.write_bytes(content.tobytes())
        return compare_dump(on, Settings(), path, DumpOptions(**options))

    return run


def real(trace, codes):
    return (codes - trace["layer0_output_zero_point"]) * trace["layer0_output_scale"]


def table(rows, header="", delimiter=","):
    return header + "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def numbered(codes):
    return [(s, t, *codes[s, t]) for s, t in np.ndindex(codes.shape[:2])]


def test_a_whole_trace_file_agrees(compare, trace):
    result = compare(trace)
    assert result.agree
    assert (result.readings, result.notes, result.matches) == ((), (), None)
    assert len(result.signals) == 2 * (12 + 2) + 1


def test_the_earliest_stage_is_named_whatever_the_order_in_the_file(compare, trace, codes):
    cell, later = changed(trace["layer0_cell"], 2, 4, 4), changed(trace["layer1_cell"], 2, 0, 0)
    result = compare({"layer1_cell": later, "layer0_output": codes, "layer0_cell": cell})
    assert where(result) == (2, 4, 0, 4, "cell")
    assert result.first.theirs.code == cell[2, 4, 4]
    assert [signal.max_codes for signal in result.signals] == [3, 3, 3]
    assert result.matches == ()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x[:3],
        lambda x: x[:, :5],
        lambda x: x.swapaxes(0, 1),
        lambda x: x.reshape(4, 2, 6, 5).swapaxes(1, 2),
        lambda x: x.reshape(-1, 5)[:17],
        lambda x: x.astype(np.int32),
    ],
    ids=["whole", "sequences", "steps", "time-major", "time-major-calls", "cut", "wide"],
)
@pytest.mark.parametrize("suffix", [".npy", ".bin"])
def test_unnamed_values_are_recognised(compare, codes, arrange, suffix):
    result = compare(arrange(codes), suffix)
    assert where(result) == PLANTED
    assert result.signals[0].differing == 1
    assert "layer0_output" in result.readings[0]


def test_real_values_and_a_transposed_array(compare, trace, codes):
    assert where(compare(real(trace, codes).astype(np.float32), ".raw")) == PLANTED
    assert where(compare({"output": codes.swapaxes(1, 2)})) == PLANTED


@pytest.mark.parametrize("key", ["layer1_forget_gate", "layer0_cell", "layer1_candidate_sum"])
def test_any_signal_is_recognised_in_a_raw_file(compare, trace, key):
    result = compare(changed(trace[key], 1, 2, 0), ".bin")
    assert where(result) == (1, 2, int(key[5]), 0, key[7:])


def test_the_last_step_and_the_models_output(compare, trace):
    last = changed(trace["layer1_output"][:, -1], 5, 1)
    assert where(compare(last, ".bin")) == (5, 5, 1, 1, "output")
    output = changed(trace["model_output0"].reshape(8, 3), 6, 2)
    assert where(compare(table(output), ".csv")) == (6, 0, None, 2, "model_output0")


def test_a_dump_may_start_at_a_later_sequence(compare, codes):
    assert where(compare(codes[2:4], ".npy", sequence=2)) == PLANTED


TABLES = {
    "plain": lambda x: table(x.reshape(-1, 5)),
    "column": lambda x: table(x.reshape(-1, 1)),
    "row": lambda x: table(x.reshape(1, -1)),
    "sequence a row": lambda x: table(x.reshape(8, -1)),
    "pandas": lambda x: table(x.reshape(-1, 5), "0,1,2,3,4\n"),
    "numbered": lambda x: table(numbered(x)[::-1], "Run 7\nSequence;Step;a;b;c;d;e\n", ";"),
    "from one": lambda x: table([(t + 1, *v) for _, t, *v in numbered(x)], "step,a,b,c,d,e\n"),
    "shuffled": lambda x: table(x.reshape(-1, 5)[:, ::-1], "u4,u3,u2,u1,u0\n"),
    "counter": lambda x: table(row[1:] for row in numbered(x)),
    "serial": lambda x: table([("h:", *row) for row in x.reshape(-1, 5)], "# booting\n", " "),
    "long": lambda x: table(
        [(*at, x[at]) for at in np.ndindex(x.shape)], "sequence,step,unit,value\n"
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_devices_and_spreadsheets_write_them(compare, codes, form):
    result = compare(TABLES[form](codes), ".csv")
    assert where(result) == PLANTED
    assert (result.signals[0].values, result.signals[0].differing) == (codes.size, 1)


def test_columns_may_name_several_signals(compare, trace, codes):
    header = ",".join(f"{name}[{k}]" for name in ("cell", "output") for k in range(5)) + "\n"
    rows = np.concatenate([trace["layer0_cell"], codes], 2).reshape(-1, 10)
    result = compare(table(rows, header), ".csv")
    assert [(s.signal, s.differing) for s in result.signals] == [
        ("layer0_cell", 0),
        ("layer0_output", 1),
    ]


def test_few_printed_decimals_are_allowed_for_and_noted(compare, trace):
    gate = (trace["layer0_forget_gate"].reshape(-1, 5) / 2**15).round(3)
    result = compare(table(gate, delimiter=";").replace(".", ","), ".csv")
    assert result.agree
    assert "0.0005" in result.notes[0]


def test_golden_vectors_read_back(experiment, tmp_path):
    export(experiment, Settings(), tmp_path / "golden.csv", ExportOptions(sequence=4))
    options = DumpOptions(sequence=4)
    assert compare_dump(experiment, Settings(), tmp_path / "golden.csv", options).agree
    assert not compare_dump(experiment, Settings(), tmp_path / "golden.csv").agree


def test_another_runtime_is_recognised(compare, experiment, tmp_path):
    result = compare(trace_arrays(experiment, tmp_path, runtime="armnn")["layer0_cell"], ".bin")
    assert result.matches == (Match("armnn", None),)


@needs_tflm
@pytest.mark.parametrize("carry", [False, True])
def test_a_dump_of_the_real_tflite_micro_is_recognised(compare, tmp_path, carry):
    experiment = stack_experiment(tmp_path)
    experiment = experiment.on(
        replace(experiment.data, groups=[{"x": sequences(40).reshape(20, 2, 6, 4)}])
    )
    (run,) = run_native(experiment.model.path.read_bytes(), experiment.data, carry, "tflm")
    result = compare({"layer0_output": run.layer_outputs[0].data}, on=experiment)
    alike = () if carry else (Match("cmsis-nn", None),)  # on a first call
    assert result.matches == (Match("tflm", "carry" if carry else None), *alike)


@pytest.mark.parametrize(("ours", "theirs"), [("reset", "carry"), ("carry", "reset")])
@pytest.mark.parametrize("key", [None, "layer0_output", "model_output0"])
def test_the_other_state_mode_is_recognised(compare, tmp_path, ours, theirs, key):
    arrays = trace_arrays(stack_experiment(tmp_path, theirs), tmp_path)
    content = (arrays[key], ".bin") if key else (arrays,)
    result = compare(*content, on=stack_experiment(tmp_path, ours))
    forgetting = {Match("cmsis-nn", None), Match("cmsis-nn-single-rounding", None)}
    assert [match for match in result.matches if match not in forgetting] == [Match(None, theirs)]
    if key != "model_output0":
        assert where(result)[:2] == ((2, 0) if ours == "reset" else (0, 6))


def test_a_backward_direction_differs_first_at_its_latest_step(compare, tmp_path):
    experiment = layer_experiment(bidirectional=True)
    arrays = trace_arrays(experiment, tmp_path)
    assert compare(arrays, on=experiment).agree
    output = changed(changed(arrays["layer0_output"], 1, 2, 8), 1, 7, 9)
    assert where(compare({"output": output}, on=experiment)) == (1, 7, 0, 9, "output")


def test_sequences_of_unequal_length(compare, tmp_path):
    experiment = layer_experiment()
    ((name, x),) = experiment.data.groups[0].items()
    groups = [{name: x[:1, :, :4]}, {name: x[1:]}]
    experiment = experiment.on(replace(experiment.data, groups=groups))
    arrays = trace_arrays(experiment, tmp_path)
    assert compare(arrays, on=experiment).agree
    padded = changed(arrays["layer0_output"], 1, 6, 2)
    flat = np.concatenate([padded[0, :4], *padded[1:]])
    assert where(compare(flat, ".bin", on=experiment)) == (1, 6, 0, 2, "output")


def test_not_a_number_is_a_difference(compare, trace):
    values = real(trace, trace["layer0_output"]).astype(np.float32)
    values[2, 4, 3] = np.nan
    assert where(compare({"layer0_output": values})) == PLANTED


def test_a_stated_signal_is_compared_even_if_it_resembles_nothing(compare, codes):
    noise = np.random.default_rng(0).integers(-128, 128, codes.shape, np.int8)
    with pytest.raises(DataError, match=r"resembles none.*--signal"):
        compare(noise, ".npy")
    assert where(compare(noise, ".npy", signal="layer0_output")) == (0, 0, 0, 0, "output")


@pytest.mark.parametrize(
    ("content", "suffix", "options", "cause"),
    [
        (
            {"layer0_output": np.zeros((8, 6, 4), np.int8)},
            ".npz",
            {},
            r"layer0_output is \[8, 6, 5",
        ),
        ({"layer0_output": np.zeros((9, 6, 5), np.int8)}, ".npz", {}, "does not fit"),
        ({"layer7_cell": np.zeros(3)}, ".npz", {}, "does not have"),
        ({"a": np.zeros(3), "b": np.zeros(3)}, ".npz", {}, "named after a signal"),
        ({"cell": np.array(["x"])}, ".npz", {}, "no real numbers"),
        ({"cell": np.zeros(5)}, ".npz", {"signal": "gate"}, "no signal 'gate'"),
        ({"cell": np.zeros(5)}, ".npz", {"layer": 2}, "no layer 2"),
        (np.zeros(0), ".bin", {}, "empty"),
        (np.zeros(7, np.int8), ".bin", {}, "7 bytes"),
        ("1,2,3\n4,x,6\n7,8,9\n", ".csv", {}, "line 2"),
        ("step,unit,value\n0,1e12,3\n", ".csv", {}, "no count"),
    ],
)
def test_bad_dumps_are_refused_by_file_and_cause(compare, content, suffix, options, cause):
    with pytest.raises(DataError, match=rf"dump\{suffix}: .*{cause}"):
        compare(content, suffix, **options)


def test_a_raw_file_past_the_limit_is_refused_unread(experiment, tmp_path):
    with (tmp_path / "big.bin").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(DataError, match="limit"):
        compare_dump(experiment, Settings(), tmp_path / "big.bin")
