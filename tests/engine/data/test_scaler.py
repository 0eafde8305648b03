import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from gatescope.api.arguments import checked_scaler
from gatescope.data import ImportOptions, load_data
from gatescope.data.options import Scaler
from gatescope.data.scaler import parse_scaler, scaler_text
from gatescope.errors import DataError
from tests.support.ports import model_taking, port, sequences

MEAN, SCALE = (20.5, -1000.0), (2.0, 0.25)


@pytest.mark.parametrize(
    "text",
    [
        '{"mean": [20.5, -1000], "scale": [2, 0.25]}',
        '\ufeff{"Mean": [[20.5, -1e3]], "STD": ["2", "0.25"], "n_samples_seen_": 9}',
        '{"mean_": [20.5, -1000], "var_": [4, 0.0625]}',
        '{"mean": {"a": 20.5, "b": -1000}, "std": {"b": 0.25, "a": 2}}',
        '{"min": [20.5, -1000], "max": [22.5, -999.75]}',
        '{"min_": [-10.25, 4000], "scale_": [0.5, 4], "data_min_": [0, 0]}',
        "{'mean': array([   20.5, -1000. ]), 'scale': array([2.  , 0.25])}",
        "const float MEAN[2] = {20.5f, -1000.0f};\nconst float STD[2] = {2.0f, 0.25f};",
        "mean: 20.5, -1000\nscale: 2, 0.25",
        "a,b,stat,remark\n20.5,-1000,mean,checked\n2,0.25,scale,checked\n",
        "feature,mean,scale\na,20.5,2\nb,-1000,0.25\nTotal,-979.5,2.25\n",
        "20.5 -1000\n2 0.25\n",
        "Scaler of run 4;;\n\nfeature;mean;std\na;20,5;2\n;;\nb;-1000;0,25\n",
        ",a,b\ncount,9,9\nmean,20.5,-1000\nstd,2,0.25\nmin,0,0\nmax,1,1\n",
    ],
)
def test_a_scaler_reads_the_same_however_it_is_written(tmp_path, text):
    (tmp_path / "scaler.txt").write_text(text, "utf-8")
    scaler = checked_scaler(tmp_path / "scaler.txt")
    assert (scaler.mean, scaler.scale) == (MEAN, SCALE)
    assert parse_scaler(scaler_text(scaler)) == scaler


def test_python_may_give_a_fitted_scaler_or_text():
    fitted = SimpleNamespace(mean_=np.array(MEAN), scale_=np.array(SCALE), with_mean=True)
    assert checked_scaler(fitted) == Scaler(MEAN, SCALE)
    fitted.with_mean = False
    assert checked_scaler(fitted) == Scaler((0, 0), SCALE)
    assert checked_scaler('{"mean": 1, "scale": [2, 4]}') == Scaler((1, 1), (2, 4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mean": [1, 2]}', "lacks a mean or a scale"),
        ('{"mean": [1, 2, 3], "scale": [1, 2]}', "3 values of mean, but 2"),
        ('{"mean": [1, 2], "scale": [1, 0]}', "feature 2.*above 0"),
        ('{"mean": [1, NaN], "scale": [1, 1]}', "value 2 of the mean"),
        ('{"x_mean": [1], "y_mean": [2], "scale": [1]}', "'mean' twice"),
        ("mean;1,234;2\nscale;1;1", "decimals or thousands"),
        ("mean = [1. 2. ... 9.]\nstd = [1. 1. ... 1.]", "value 3 of the mean"),
        ("{oops", "not valid JSON"),
    ],
)
def test_a_doubtful_scaler_names_the_cause(text, message):
    with pytest.raises(DataError, match=message):
        parse_scaler(text)


def test_a_scaler_in_another_encoding_gets_advice_that_works(tmp_path):
    (tmp_path / "scaler.txt").write_text("mean: 1\nscale: 2\n", "utf-16")
    with pytest.raises(DataError, match=r"save it as UTF-8$"):
        checked_scaler(tmp_path / "scaler.txt")


def test_a_pickled_scaler_is_not_loaded(tmp_path):
    (tmp_path / "scaler.pkl").write_bytes(pickle.dumps({"mean": [0], "scale": [1]}))
    with pytest.raises(DataError, match=r"scaler\.pkl: a pickled scaler.*json\.dump"):
        checked_scaler(tmp_path / "scaler.pkl")


def test_each_feature_is_scaled_whatever_the_layout():
    x, options = (
        np.array([[22.5, -1000], [18.5, -999], [20.5, -1001]]),
        {"scaler": Scaler(MEAN, SCALE)},
    )
    expected = np.array([[1, 0], [-1, 4], [0, -4]])
    for given in (x, x[None]):
        data = load_data(given, model_taking(port(1, None, 2)), ImportOptions(**options))
        np.testing.assert_array_equal(sequences(data), [expected])
        assert data.front_end == {"mean": list(MEAN), "scale": list(SCALE)}
    channels_first = model_taking(port(1, 2, 3, time_axis=2))
    data = load_data(x.T[None], channels_first, ImportOptions(**options))
    np.testing.assert_array_equal(sequences(data), [expected.T])
    with pytest.raises(DataError, match="has 2 features, but the data has 3"):
        load_data(x.T, model_taking(port(1, None, 3)), ImportOptions(**options))
    twice = load_data(expected, model_taking(port(1, None, 2)), ImportOptions(**options))
    assert any("scaled already" in note for note in twice.notes)


def test_named_features_are_matched_to_the_columns(tmp_path):
    (tmp_path / "x.csv").write_text("B,A\n-999,22.5\n")
    options = ImportOptions(scaler=Scaler((*MEAN, 5), (*SCALE, 5), ("a", "b", "target")))
    data = load_data(tmp_path / "x.csv", model_taking(port(1, None, 2)), options)
    assert sequences(data)[0].tolist() == [[4, 1]]
