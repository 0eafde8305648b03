import io
import json
import os
import shutil
import subprocess
import sys
import venv
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import gatescope
from gatescope import Session
from gatescope.api.samples import sample
from gatescope.api.sources import Setup, Sources
from gatescope.api.workspace_file import write_workspace
from gatescope.edits.settings import Settings
from tests.support.cli import run_cli

INT8, FLOAT, GRU = sample("lstm_int8"), sample("lstm"), sample("gru")
X, Y = np.load(INT8.input)[::10], np.load(INT8.labels)[::10]
CLIP = {"layer0.cell_clip": 2.0}


def assert_same_trace(first, second):
    assert list(first) == list(second)
    for key in first:
        np.testing.assert_array_equal(first[key], second[key], key, strict=True)


@pytest.fixture
def files(tmp_path):
    """The command's arguments for what `in_memory` holds."""
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    data = "--input", tmp_path / "x.npy", "--labels", tmp_path / "y.npy"
    return INT8.model, *data, "--reference", INT8.reference, "--set", "layer0.cell_clip=2"


@pytest.fixture(scope="module")
def in_memory():
    return Session(INT8.model.read_bytes(), X, Y, gatescope.load(INT8.reference), edits=CLIP)


def test_a_run_holds_what_the_trace_file_holds(in_memory, files, tmp_path):
    run_cli("run", *files, "--out", tmp_path / "trace.npz")
    with np.load(tmp_path / "trace.npz") as written:
        assert_same_trace(in_memory.run(), written)
        assert_same_trace(in_memory.run(tmp_path / "own.npz"), written)
    assert "layer0_output" not in in_memory.run(signals="cell")


@pytest.mark.parametrize(
    ("job", "options", "keywords"),
    [
        ("info", (), {}),
        ("diagnose", ("--min-sqnr", 90), {"min_sqnr": 90}),
        ("compare", ("--against", "tflm"), {"against": "tflm"}),
        ("compare", ("--real",), {"real": True}),
    ],
)
def test_to_dict_is_what_the_command_prints(in_memory, files, job, options, keywords):
    result = getattr(in_memory, job)(**keywords)
    data, printed = result.to_dict(), run_cli(job, *files, *options, "--json").json
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    names = {"input": "", "model": ""}
    assert data | names == printed | names
    assert len(repr(result)) < 250


def test_a_model_from_bytes_is_exported_as_its_file_is(in_memory, files, tmp_path):
    run_cli("export", *files, "--out", tmp_path / "command.tflite")
    written = in_memory.export(str(tmp_path / "session.tflite")).path
    assert written.read_bytes() == (tmp_path / "command.tflite").read_bytes()


def test_golden_vectors_hold_nothing_but_their_arrays(in_memory, tmp_path):
    """NumPy 2.0's `savez` stores a keyword that it does not know as a further array."""
    with np.load(in_memory.export(tmp_path / "vectors.npz").path) as vectors:
        assert "model_output0" in vectors
        assert "allow_pickle" not in vectors


@pytest.mark.parametrize("chosen", [INT8, GRU], ids=lambda chosen: chosen.key)
def test_bytes_run_as_shipped_in_the_real_runtime(chosen):
    result = Session(chosen.model.read_bytes(), X[:2]).compare(real=True)
    assert result.agree
    assert any("ran as shipped" in note for note in result.notes)


def test_input_may_be_a_dict_a_list_or_nested_lists():
    name = gatescope.load(INT8.model).graph.inputs[0].name
    expected = Session(INT8.model, X[:2]).run()
    for given in ({name: X[:2]}, list(X[:2]), X[:2].tolist()):
        assert_same_trace(Session(INT8.model, given).run(), expected)


@pytest.fixture(scope="module")
def any_length(tmp_path_factory):
    return Session(GRU.model).export(tmp_path_factory.mktemp("gru") / "layer.onnx").path


def test_sequences_may_differ_in_length(any_length):
    session = Session(any_length, [X[0, :7], X[1, :3], X[2, :7]], [1, 0, 1])
    trace, alone = session.run(), Session(any_length, X[1, :3]).run()
    assert trace["layer0_lengths"].tolist() == [7, 3, 7]
    assert session.data.labels.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(trace["layer0_output"][1, :3], alone["layer0_output"][0])


def test_options_for_the_input_and_for_a_generated_one(any_length):
    wide = np.hstack([X[0], X[0]])
    trace = Session(any_length, wide, columns=["7-12"], window=np.int64(25), gain=2).run()
    np.testing.assert_array_equal(trace["layer0_input"], 2 * X[0].reshape(4, 25, 6))
    generated = Session(any_length, generate="noise", steps=9, state="carry").run()
    assert (generated["generated_input"], generated["layer0_input"].shape) == (True, (1, 9, 6))
    assert generated.to_dict()["state"] == "carry"


def test_changing_an_array_later_does_not_change_the_session():
    x = X[:1].copy()
    session = Session(FLOAT.model, x)
    x[:] = 0
    np.testing.assert_array_equal(session.run()["layer0_input"], X[:1])


def test_a_workspace_opens_with_the_arguments_laid_over_it(tmp_path):
    path = tmp_path / "work.gatescope"
    saved = Settings("tflm", edits=CLIP | {"layer0.hidden_scale": 0.01})
    write_workspace(Setup(Sources.of_sample(INT8), saved), path)
    session = Session(path, X, Y, edits={"layer0.hidden_scale": None})
    assert session.settings == Settings("tflm", edits=CLIP)
    assert_same_trace(session.run(), Session(INT8.model, X, runtime="tflm", edits=CLIP).run())


@pytest.mark.parametrize(
    ("given", "label"),
    [({}, "int8"), ({"precision": "shipped"}, "float32"), ({"reference": FLOAT.model}, "float32")],
)
def test_a_float_file_is_diagnosed_as_int8_unless_told_otherwise(given, label):
    session = Session(FLOAT.model, X[:1], **given)
    assert label in session.diagnose().to_dict()["label"]
    assert "float32" in session.run(signals="cell").label


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.skipif(sys.platform == "win32", reason="no file can have such a name there")
def test_a_users_text_stays_text_in_a_notebook(tmp_path):
    name = "<img src=x>&amp;.tflite"
    session = Session(shutil.copy(INT8.model, tmp_path / name), X[:1])
    results = session.info(), session.run(), session.diagnose(), session.compare("tflm")
    for result in (*results, session.export(tmp_path / f"new{name}")):
        page = Page(result._repr_html_())
        assert name in page.text
        assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert "table" in Page(results[2]._repr_html_()).tags


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"model": None}, "model: must be a path, bytes or a Model"),
        ({"model": "absent.tflite"}, "absent.tflite"),
        ({"reference": X}, "reference: must be a path"),
        ({"input": 3}, "input: it must be a path, an array"),
        ({"input": b"1,2"}, "input: it must be a path, an array"),
        ({"input": []}, "input: .*no values"),
        ({"input": {}}, "input: .*no arrays"),
        ({"input": X[..., :2]}, r"input: the shape is \[8, 100, 2\]"),
        ({"input": X * np.nan}, "NaN"),
        ({"input": [X[0], X[1, :, :3]]}, "input: sequence 1: the shape"),
        ({"input": {"x": [X[0], X[1, :3]]}}, "input: it cannot become one array"),
        ({"input": ["a.npy", "b.npy"]}, "not numbers"),
        ({"input": np.ma.masked_less(X, 0)}, "masked"),
        ({"input": X, "labels": Y[:3]}, "labels: it has 3 labels"),
        ({"input": X, "labels": [None] * 8}, "labels: the labels must be numbers or names"),
        ({"input": X, "labels": []}, "labels: it has 0 labels"),
        ({"labels": Y}, "labels need the input"),
        ({"input": X, "generate": "sine"}, "cannot be combined"),
        ({"steps": 0}, "at least one"),
        ({"runtime": "tflite"}, "runtime: must be one of litert, .* tflm"),
        ({"precision": 8}, "precision: must be one of shipped"),
        ({"state": True}, "state: must be one of reset, carry"),
        ({"edits": ["layer0.cifg=true"]}, "edits: .* is not valid"),
        ({"edits": {"layer0.nothing": 1}}, "layer0.nothing"),
        ({"assume": {"nothing": "x"}}, "nothing is assumed"),
        ({"window": "5"}, "window: '5' is not valid"),
        ({"scaling": "zscore"}, "scaling: must be one of none"),
        ({"inputs": X}, "inputs: there is no such argument"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(given, complaint):
    with pytest.raises(gatescope.GatescopeError, match=complaint):
        Session(**{"model": INT8.model} | given)


def test_a_jobs_bad_argument_is_named_and_nothing_is_lost(files, tmp_path):
    session, codes = Session(INT8.model, tmp_path / "x.npy"), np.zeros((100, 32), np.int16)
    for mistake, complaint in (
        (lambda: session.run(tmp_path / "x.npy"), "one of the inputs"),
        (lambda: session.run(signals=["cel"]), "no signal 'cel'"),
        (lambda: session.diagnose(min_sqnr=np.nan), "finite"),
        (lambda: session.diagnose(html=tmp_path), "a folder"),
        (lambda: session.compare(), "exactly one of"),
        (lambda: session.compare("arm"), "against: must be one of"),
        (lambda: session.compare(dump=X, sginal="cell"), "sginal: there is no such argument"),
        (lambda: session.compare(dump={"cell": codes, "cell_scale": "a"}), "cell_scale"),
        (lambda: session.compare(dump={"cell": codes, "cell_scale": [1, 2]}), "cell_scale"),
        (lambda: session.tune(tmp_path / "tuned.onnx"), r"name a \.tflite file"),
        (lambda: session.export(None), "out: must be a path"),
        (lambda: session.export(tmp_path / "v.npz", layer="0"), "layer: '0' is not valid"),
        (lambda: session.export(tmp_path / "v.npz", sequence=-1), "sequence"),
        (lambda: session.export(tmp_path / "v.npz", sequence=None), "sequence"),
    ):
        with pytest.raises(gatescope.GatescopeError, match=complaint):
            mistake()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", "y.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), X)


def test_importing_stays_light():
    code = (
        "import sys, gatescope; assert 'gatescope.api.session' not in sys.modules;"
        "gatescope.Session; print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"numba", "PySide6", "onnx", "onnxruntime", "ai_edge_litert", "gatescope_app"}
    assert "gatescope" in loaded
    assert not heavy.intersection(loaded)


class TrackedTensor:
    """Like PyTorch's, when it requires a gradient."""

    def __init__(self, values):
        self.values = values

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")

    def detach(self):
        return SimpleNamespace(cpu=lambda: self.values)


def test_tensors_buffers_and_numbered_names_are_taken():
    model = io.BytesIO(FLOAT.model.read_bytes())
    model.seek(0, io.SEEK_END)  # as an exporter leaves it
    session = Session(model, TrackedTensor(X), classes={1: "b", 0: "a", 2: "c", 3: "d"})
    assert session.data.classes == ("a", "b", "c", "d")
    assert_same_trace(session.run(), Session(FLOAT.model, X).run())
    runner = gatescope.prepare(session.model.layers[0])
    wanted = runner.gradient(X[0], 3, 0)
    np.testing.assert_array_equal(runner.gradient(TrackedTensor(X[0]), 3, 0), wanted)
    assert gatescope.load(onnx.load(FLOAT.model.with_name("motions_gru.onnx"))).format == "onnx"


class Frame:
    """Like pandas', with a column of text."""

    columns = ("speed", "label")

    def __array__(self, *_, **__):
        return np.array([[0.5, "walk"]], object)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"model": SimpleNamespace(state_dict=dict)}, r"torch\.onnx\.export"),
        ({"reference": {"lstm.weight_ih_l0": X}}, r"reference: .*torch\.save"),
        ({"model": SimpleNamespace(get_config=dict)}, r"\.keras"),
        ({"input": Frame()}, "not numbers in the column 'label'"),
        ({"input": X.swapaxes(0, 1)}, "if time is its first axis, swap"),
        ({"label": Y}, "did you mean labels"),
    ],
)
def test_a_slip_in_a_notebook_is_told_what_to_do(given, advice):
    with pytest.raises(gatescope.GatescopeError, match=advice):
        Session(**{"model": FLOAT.model} | given)


def test_a_package_on_a_path_added_at_run_time_still_runs_its_graph(tmp_path):
    bare = f"import sys; sys.path += {sys.path!r}; import gatescope; "
    script = bare + f"print(gatescope.load({str(GRU.model)!r}).notes)"
    venv.create(tmp_path, symlinks=sys.platform != "win32")
    python = shutil.which("python", path=f"{tmp_path / 'bin'}{os.pathsep}{tmp_path / 'Scripts'}")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    assert subprocess.check_output([python, "-c", script], env=environment).strip() == b"()"
