import zipfile

import numpy as np
import pytest
import safetensors.numpy

import gatescope
from gatescope.data import fit
from gatescope.errors import ModelError
from gatescope.loading import load
from tests.support.cli import run_cli
from tests.support.damage import damaged_copies
from tests.support.shared import read_case, shared_paths
from tests.support.torch_files import Call, module, save

X = np.random.default_rng(0).normal(size=(2, 6, 3)).astype(np.float32)


def weights(kind, inputs=3, units=4, prefix="", suffix="_l0", projection=None, bias=True):
    rng = np.random.default_rng(len(suffix))
    rows = units * {"lstm": 4, "gru": 3, "rnn": 1}[kind]
    shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, projection or units)}
    shapes |= {"bias_ih": rows, "bias_hh": rows} if bias else {}
    shapes |= {"weight_hr": (projection, units)} if projection else {}
    return {prefix + k + suffix: rng.uniform(-1, 1, s).astype("f4") for k, s in shapes.items()}


def by_the_equations(kind, tensors, suffix, x, nonlinearity=np.tanh):
    """One direction, as PyTorch's documentation defines it."""

    def sigmoid(value):
        return 1 / (1 + np.exp(-value))

    w = {name.removesuffix(suffix): tensor for name, tensor in tensors.items()}
    h, c, outputs = np.zeros((len(x), w["weight_hh"].shape[1])), 0, []
    for step in x.swapaxes(0, 1):
        a = step @ w["weight_ih"].T + w.get("bias_ih", 0)
        b = h @ w["weight_hh"].T + w.get("bias_hh", 0)
        if kind == "lstm":
            i, f, g, o = np.split(a + b, 4, 1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            h = h @ w["weight_hr"].T if "weight_hr" in w else h
        elif kind == "gru":
            r, z, _ = np.split(sigmoid(a + b), 3, 1)
            h = z * h + (1 - z) * np.tanh(np.split(a, 3, 1)[2] + r * np.split(b, 3, 1)[2])
        else:
            h = nonlinearity(a + b)
        outputs.append(h)
    return np.stack(outputs, 1)


def output(model):
    return gatescope.prepare(model.layers[0]).run(X)["output"]


def assumed(model):
    return {assumption.key: assumption.value for assumption in model.assumptions}


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, more) for kind in ("lstm", "gru", "rnn") for more in ({}, {"bias": False})]
    + [("lstm", {"projection": 2})],
)
def test_both_directions_follow_the_equations(tmp_path, kind, options, legacy):
    forward, backward = (weights(kind, suffix=s, **options) for s in ("_l0", "_l0_reverse"))
    model = load(save(tmp_path / "m.pt", forward | backward, legacy))
    halves = [
        by_the_equations(kind, forward, "_l0", X),
        by_the_equations(kind, backward, "_l0_reverse", X[:, ::-1])[:, ::-1],
    ]
    np.testing.assert_allclose(output(model), np.concatenate(halves, 2), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_cell_forms_in_other_float_types(tmp_path, dtype):
    tensors = {name: np.round(w * 64) / 64 for name, w in weights("gru", suffix="").items()}
    stored = {
        name: (w.view("u4") >> 16).astype("u2") if dtype == "bfloat16" else w.astype(dtype)
        for name, w in tensors.items()
    }
    model = load(save(tmp_path / "m.pth", stored))
    assert model.layers[0].origin.operator == "GRUCell"
    np.testing.assert_allclose(output(model), by_the_equations("gru", tensors, "", X), atol=1e-5)


def test_a_whole_module_records_its_settings(tmp_path):
    tensors = weights("rnn")
    rnn = module("torch.nn.RNN", tensors, nonlinearity="relu", batch_first=False)
    path = save(tmp_path / "m.pt", module("__main__.Net", children={"rnn": rnn}))
    model = load(path)
    assert assumed(model) == {"batch_first": "false", "rnn.nonlinearity": "relu"}
    assert model.graph.inputs[0].time_axis == 0
    relu = by_the_equations("rnn", tensors, "_l0", X, lambda value: value.clip(0))
    np.testing.assert_allclose(output(model), relu, atol=1e-4)
    assert np.abs(output(load(path, {"rnn.nonlinearity": "tanh"}))).max() <= 1


def test_a_checkpoint_offers_its_copies(tmp_path):
    trained = weights("lstm", prefix="rnn.")
    averaged = {name: 0 * tensor for name, tensor in trained.items()}
    path = save(tmp_path / "m.ckpt", {"epoch": 3, "state_dict": trained, "ema": averaged})
    assert [layer.name for layer in load(path).layers] == ["rnn"]
    assert output(load(path)).any()
    assert not output(load(path, {"weights": "ema"})).any()


def test_wiring_follows_widths_and_can_be_changed(tmp_path):
    path = tmp_path / "m.safetensors"
    tensors = weights("lstm", prefix="encoder.") | weights("gru", 4, 5, "decoder.")
    safetensors.numpy.save_file(tensors, path)
    model = load(path)
    assert [layer.name for layer in model.layers] == ["encoder", "decoder"]
    assert (assumed(model)["decoder.source"], len(model.graph.inputs)) == ("encoder", 1)
    assert len(load(path, {"decoder.source": "(input)"}).graph.inputs) == 2


def test_an_unconnected_module_gets_zeros_with_a_note(tmp_path):
    path = save(tmp_path / "m.pt", weights("gru", prefix="a.") | weights("rnn", 7, 2, "b."))
    data = fit(X, load(path))
    np.testing.assert_array_equal(data.groups[0]["layer1_input"], np.zeros((2, 1, 6, 7)))
    assert "zeros" in data.notes[0]


def test_a_loop_in_the_wiring_is_refused(tmp_path):
    path = save(tmp_path / "m.pt", weights("gru", 4, 4, "a.") | weights("rnn", 4, 4, "b."))
    with pytest.raises(ModelError, match="would feed itself"):
        load(path, {"a.source": "b", "b.source": "a"})


@pytest.mark.parametrize("legacy", [False, True])
def test_code_in_a_pickle_stays_inert(tmp_path, legacy):
    marker = tmp_path / "marker"
    calls = (Call("os.mkdir", (str(marker),)), Call("builtins.open", (str(marker), "w")))
    model = load(save(tmp_path / "m.pt", {"hooks": calls, "net": weights("lstm")}, legacy))
    assert (len(model.layers), marker.exists()) == (1, False)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"fc.weight": np.ones((2, 2), "f4")}, "no recurrent layer"),
        ({"weight_ih_l0": np.ones((4, 2), "f4")}, "'weight_hh_l0' is missing"),
        (weights("gru") | {"bias_hh_l0": np.ones(5, "f4")}, r"'bias_hh_l0' has shape \[5\]"),
        (weights("gru") | weights("gru", 9, suffix="_l1"), "takes 9 inputs, but gets 4"),
        (weights("rnn", suffix="_l99999"), "limit"),
        (weights("gru", suffix="") | {"gain": np.ones(4, "f4")}, "also has gain"),
        (weights("gru") | {"ln_cell.weight": np.ones(4, "f4")}, "also has ln_cell.weight"),
    ],
)
def test_bad_weights_are_named(tmp_path, tensors, message):
    with pytest.raises(ModelError, match=message):
        load(save(tmp_path / "m.pt", tensors))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["zip", "legacy", "safetensors"])
def test_damaged_files_load_or_are_refused_by_name(tmp_path, form):
    path = save(tmp_path / "damaged.pt", weights("lstm"), legacy=form == "legacy")
    original = (
        safetensors.numpy.save(weights("lstm")) if form == "safetensors" else path.read_bytes()
    )
    errors = []
    for content in damaged_copies(original, 150):
        path.write_bytes(content)
        try:
            assert load(path).layers[0].inputs <= 16
        except ModelError as error:
            errors.append(str(error))
    assert len(errors) >= 50
    assert all(path.name in error for error in errors)


@pytest.mark.parametrize(
    "folder", shared_paths("models/*/", lambda path: read_case(path)["form"] == "weights")
)
def test_real_files_match_pytorch(folder, tmp_path):
    model, trace = folder / read_case(folder)["model"], tmp_path / "trace.npz"
    assert run_cli("run", model, "--input", folder / "input.npz", "--out", trace).status == 0
    with np.load(trace) as found, np.load(folder / "expected.npz") as expected:
        for key in expected:
            np.testing.assert_allclose(found[key], expected[key], atol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    "parts",
    [
        ("{}_orig", "{}_mask"),
        ("{}_v", "{}_g"),
        ("parametrizations.{}.original1", "parametrizations.{}.original0"),
    ],
)
def test_pruned_and_weight_normed_parameters_are_put_together(tmp_path, parts):
    tensors = weights("gru")
    stored, plain = dict(tensors), tensors["weight_hh_l0"]
    del stored["weight_hh_l0"]
    pair = 3 * plain, np.linalg.norm(plain, axis=1, keepdims=True)
    if "mask" in parts[1]:
        pair, tensors["weight_hh_l0"] = (plain, (plain > 0).astype("f4")), plain.clip(0)
    stored |= {part.format("weight_hh_l0"): a for part, a in zip(parts, pair, strict=True)}
    found = output(load(save(tmp_path / "m.pt", stored)))
    np.testing.assert_allclose(found, by_the_equations("gru", tensors, "_l0", X), atol=1e-5)


def test_tensors_that_are_left_out_are_named(tmp_path):
    tensors = weights("gru", prefix="cell.", suffix="") | {"cell.gain": np.ones(4, "f4")}
    model = load(save(tmp_path / "m.pt", tensors), {"cell.other_tensors": "ignore"})
    assert "Not used: cell.gain." in model.notes


def test_a_file_without_checksums(tmp_path):
    path = save(tmp_path / "m.pt", weights("gru"))
    expected, content = output(load(path)), path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            content = content.replace(member.CRC.to_bytes(4, "little"), bytes(4))
    np.testing.assert_array_equal(output(load(content)), expected)


@pytest.mark.parametrize(
    "code",
    [
        'batch_first : Final[bool] = False\n  mode : Final[str] = "RNN_RELU"',
        "y, h = torch.rnn_relu(x, hx, _0, True, 1, 0., False, False, False)",
        "batch_first : Final[bool] = False\n  y = torch.relu(torch.add_(_0, _1))",
    ],
    ids=["scripted", "traced", "traced in parts"],
)
def test_torchscript_has_its_settings_in_its_text(tmp_path, code):
    rnn = Call("__torch__.torch.nn.modules.rnn.RNN", state=weights("rnn"))
    path = save(tmp_path / "m.pt", Call("__torch__.Net", state={"_rnn": rnn}))
    with zipfile.ZipFile(path, "a") as archive:
        text = f"class RNN(Module):\n  {code}\n"
        archive.writestr("model/code/__torch__/torch/nn/modules/rnn.py", text)
    assert assumed(load(path)) == {"batch_first": "false", "_rnn.nonlinearity": "relu"}
