"""The task's metric, from labels or targets, against figures computed from the outputs."""

import json
from collections import Counter

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.edits.settings import Settings
from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Score, Scorer
from gatescope.util.files import bundled
from tests.engine.formats.pytorch.test_ends import LSTM, hidden, through
from tests.support.cli import run_cli
from tests.support.torch_files import save

RNG = np.random.default_rng(5)
X = RNG.normal(size=(20, 6, 3)).astype("f4")
HEAD = RNG.normal(size=(4, 4)).astype("f4")
COARSE = Settings(None, "simulated", {"layer0.weight_bits": 3})
LAST = {"head.reads": "last_step"}


@pytest.fixture
def net(tmp_path):
    """A model with so many outputs at each step, and a function that computes it."""

    def net(width):
        tensors = LSTM | {"fc.weight": HEAD[:width], "fc.bias": np.zeros(width, "f4")}
        tensors["fc.bias"] -= through(tensors, "fc", hidden(X)).mean((0, 1)).astype("f4")
        return save(tmp_path / "m.pt", tensors), lambda x: through(tensors, "fc", hidden(x))

    return net


def scored(session):
    """The score of a coarse variant, and that variant's outputs."""
    experiment = session.experiment
    found = session.with_settings(COARSE).run()["model_output1"]
    return Scorer(experiment).score(experiment.variant(COARSE)), found


@pytest.mark.parametrize("form", ["grid", "flat", "one-hot", "names"])
def test_labels_for_each_step(net, form):
    (path, forward), labels = net(3), RNG.integers(0, 3, (20, 6))
    names = np.array(["z", "<b>", "a"])
    given = {"grid": labels, "flat": labels.ravel(), "one-hot": np.eye(3)[labels]}
    session = gatescope.Session(path, X, given.get(form, names[labels]), classes=names.tolist())
    score, found = scored(session)
    tops = forward(X).argmax(2), found.argmax(2)
    assert (score.metric.reference, score.metric.value) == tuple(np.mean(t == labels) for t in tops)
    assert score.metric.name == "accuracy by step"
    meetings = Counter(zip(labels.flat, *(top.flat for top in tops), strict=True))
    assert {tuple(row[:3]): row[3] for row in score.answers.confusion.tolist()} == meetings
    changes = score.answers.changes
    assert sum(change.count for change in changes) == (tops[0] != tops[1]).sum() > 0
    assert sum(c.broken - c.fixed for c in changes) == round(score.metric.drop * 1.2)


def test_steps_without_a_label_and_padding_are_not_scored(net):
    (path, forward), labels = net(3), RNG.integers(0, 3, 120)
    labels[:5] = -100
    session = gatescope.Session(path, X.reshape(120, 3), labels, window=50, pad=True)
    tops = np.concatenate([forward(X.reshape(1, 120, 3)[:, k : k + 50])[0] for k in (0, 50, 100)])
    metric = scored(session)[0].metric
    assert (metric.answers, metric.reference) == (115, np.mean(tops.argmax(1)[5:] == labels[5:]))


def test_a_stream_keeps_its_labels_when_it_is_sampled_or_held_out(net):
    path, forward = net(3)
    x = RNG.normal(size=(1, 800, 3)).astype("f4")
    labels = forward(x)[0].argmax(1)
    experiment = gatescope.Session(path, x[0, :, None, None], labels).experiment
    start = Sample.of(experiment, Budget(calls=100)).experiment
    for part, count in ((experiment, 800), (start, 100), (experiment.split[0], 600)):
        metric = Scorer(part).score(part.reference()).metric
        assert (metric.value, metric.answers) == (1, count)
    assert experiment.split[1].data.truth.values.tolist() == labels[600:].tolist()


def test_one_output_is_a_logit_on_every_part_of_the_data(net):
    path, forward = net(1)
    logits = forward(X)[:, -1, 0]
    labels = np.where(logits > 0, "yes", "no")
    session = gatescope.Session(path, X, labels, assume=LAST, classes=["no", "yes"])
    parts = [session.experiment.subset([k]) for k in range(20)]
    assert ((logits > 0) & (logits < 0.5)).any()
    assert Score.joined([Scorer(p).score(p.reference()) for p in parts]).metric.value == 1


@pytest.mark.parametrize(
    ("labels", "classes", "outcome"),
    [
        ([1, 2, 3], None, [0, 1, 2]),
        ([7, 3, 5], "3,5,7", [2, 0, 1]),
        (["B", "c ", "a"], "c,b,a", [1, 0, 2]),
        ([0, 1, 3], None, "label 3, but the model has 3 classes"),
        (["a", "b", "x"], "a,b,c", "'x' is not among"),
        ([0, 1, 2], "a,b", "2 names, but the model has 3"),
        ([0, 1, 2], "a,b,a", "twice"),
        (["a", "b", "a"], None, None),
    ],
)
def test_labels_are_the_models_classes_or_say_why_not(net, labels, classes, outcome):
    def opened():
        return gatescope.Session(net(3)[0], X[:3], labels, assume=LAST, classes=classes)

    if isinstance(outcome, str):
        with pytest.raises(gatescope.DataError, match=outcome):
            opened()
    elif outcome:
        assert opened().data.labels.tolist() == outcome
    else:
        with pytest.raises(gatescope.GatescopeError, match=r"left out.*--classes"):
            opened().diagnose(max_drop=1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "\ufeffsit down\r\n\r\nrun\r\nwalk\r\n"),
        ("c.txt", "2 walk\n0 sit down\n1 run\n"),
        ("c.txt", "sit down, run, walk\n"),
        ("c.csv", "Classes of May\n\nid;name\n1;sit down\n2;run\n3;walk\n"),
        ("c.csv", "display_name,mid,index\nrun,/m/1,1.0\nsit down,/m/2,0.0\nwalk,/m/3,2.0\n"),
        ("c.json", '{"run": 1, "walk": 2, "sit down": 0}'),
        ("c.json", '["sit down", "run", "walk"]'),
    ],
)
def test_class_names_from_a_file(net, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    session = gatescope.Session(net(3)[0], X, classes=tmp_path / name)
    assert session.data.classes == ("sit down", "run", "walk")


@pytest.mark.parametrize("each_step", [False, True])
def test_targets_give_rmse_and_mae(net, each_step):
    path, forward = net(2)
    part = np.s_[:] if each_step else np.s_[:, -1]
    targets = RNG.normal(size=(20, 6, 2))[part]
    score, found = scored(gatescope.Session(path, X, targets=targets))
    metric, errors = score.metric, [y[part] - targets for y in (forward(X), found)]
    rmse = [np.sqrt(np.mean(error**2)) for error in errors]
    np.testing.assert_allclose([metric.reference, metric.value], rmse, 1e-5)
    np.testing.assert_allclose(
        [metric.reference_mae, metric.mae],
        np.abs(errors).mean(tuple(range(1, targets.ndim + 1))),
        1e-5,
    )
    assert score.agreement is None
    with pytest.raises(gatescope.DataError, match=r"targets: .*gives 2 values"):
        gatescope.Session(path, X, targets=np.zeros((20, 3)))


@pytest.fixture
def table(tmp_path):
    """Dated rows of a, b and c in their own units, with the scaler that standardizes them."""
    rows = X.reshape(120, 3) * [2, 30, 5] + [10, 1000, -4]
    days = np.datetime64("2024-01-01") + np.arange(120)
    lines = (f"{day},{a},{b},{c}" for day, (a, b, c) in zip(days, rows, strict=True))
    (tmp_path / "log.csv").write_text("\n".join(("date,a,b,c", *lines)))
    return tmp_path / "log.csv", rows, {"mean": [10, 1000, -4], "scale": [2, 30, 5]}


@pytest.mark.parametrize(("width", "horizon"), [(1, None), (1, 3), (4, 2)])
def test_a_column_at_a_horizon_is_scored_in_its_own_units(net, table, width, horizon):
    (path, forward), (log, rows, scaler) = net(width), table
    options = {"scaler": scaler, "window": 10, "hop": 1, "horizon": horizon}
    session = gatescope.Session(path, log, assume=LAST, target_column="b", **options)
    starts = range(120 - 10 - (horizon or 1) - width + 2)
    windows = np.stack([X.reshape(120, 3)[k : k + 10] for k in starts])
    targets = np.stack([rows[k + 9 + (horizon or 1) :][:width, 1] for k in starts])
    errors = forward(windows)[:, -1] * 30 + 1000 - targets
    assert scored(session)[0].metric.reference == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-4)


def test_a_target_that_is_no_feature_is_taken_as_it_is_or_by_its_own_scaler(net, tmp_path):
    path, forward = net(1)
    y = forward(X.reshape(1, 120, 3))[0]
    for targets, options in ((y, {}), (y * 4 + 9, {"target_scaler": {"mean": 9, "scale": 4}})):
        rows = np.hstack([targets, X.reshape(120, 3)])
        np.savetxt(tmp_path / "t.csv", rows, delimiter=",", header="target,a,b,c")
        session = gatescope.Session(path, tmp_path / "t.csv", target_column="target", **options)
        metric = scored(session)[0].metric
        assert (metric.reference < 1e-5 < metric.value, metric.answers) == (True, 120)


def test_the_commands_lead_with_rmse(net, table, tmp_path):
    (path, _), (log, _, scaler) = net(1), table
    given = path, "--input", log, "--window", 10, "--hop", 2, "--target-column", "b"
    given += "--scaler", json.dumps(scaler), "--assume", "head.reads=last_step"
    report = run_cli("diagnose", *given, "--json", "--html", tmp_path / "r.html").json
    assert report["accuracy"] is None
    assert (
        f"RMSE {report['rmse']:#.4g} (reference {report['reference_rmse']:#.4g})"
        in report["verdict"][0]
    )
    assert 'class="target"' in (tmp_path / "r.html").read_text()
    written = run_cli("quantize", *given, "--out", tmp_path / "q.tflite", "--json").json
    assert written["rmse"] == pytest.approx(written["reference_rmse"], 0.01)


def test_max_drop_and_the_costs_in_accuracy(tmp_path):
    files, names = sample("miscalibrated"), [f"<i>{k}" for k in range(10)]
    x, labels = np.load(files.input)[:40], np.load(files.labels)[:40]
    session = gatescope.Session(files.model, x, labels, files.reference, classes=names)
    result = session.diagnose(max_drop=5, html=tmp_path / "r.html")
    report = result.to_dict()
    drop = 100 * (report["reference_accuracy"] - report["accuracy"])
    assert (drop > 5, result.passed) == (True, False)
    assert session.diagnose(max_drop=round(drop, 1)).passed
    assert f"The fix takes accuracy from {report['accuracy']:.1%} to" in result.findings[0].remedy
    right = (row["count"] for row in report["confusion"] if row["label"] == row["prediction"])
    assert sum(right) / 40 == report["accuracy"]
    page = (tmp_path / "r.html").read_text()
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_the_sample_forecaster_has_the_rmse_that_pytorch_gave():
    model, log, scaler = (
        bundled("sample_models") / f"weather{end}" for end in ("_lstm.onnx", ".csv", "_scaler.json")
    )
    options = {"scaler": scaler, "hop": 1, "target_column": "temperature", "horizon": 3}
    experiment = gatescope.Session(model, log, **options).experiment
    metric = Scorer(experiment).score(experiment.reference()).metric
    assert (metric.text(metric.value), metric.text(metric.mae)) == ("0.4868", "0.3983")


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        ([2, 0, 1], None),
        ([3, 1, 2], None),
        ([2, 0, 1], ["a", "b", "c"]),
        (["c", "a", "b"], None),
        (["C", "A", "B"], ["b", "a", "c"]),
    ],
)
def test_a_proposed_order_of_classes_does_what_it_promises(spellings, classes, net):
    path, outputs = net(3)
    labels = np.array(spellings)[outputs(X).argmax(-1)]

    def metric(classes):
        return scored(gatescope.Session(path, X, labels, classes=classes))[0].metric

    order, promised = metric(classes).better_order
    assert metric(order).reference == promised == 1
    assert not metric(order).doubt
