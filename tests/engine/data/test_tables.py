import numpy as np
import pytest

from gatescope.data import ImportOptions, load_data, preview
from gatescope.errors import DataError
from tests.support.ports import model_taking, port, sequences

CLEAN = [[0.5, -1.25], [1200.5, 2], [3, 0.004]]
MODEL = model_taking(port(1, None, 2))


@pytest.fixture
def load(tmp_path):
    def load(text, model=MODEL, **options):
        path = tmp_path / "in put.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_data(path, model, ImportOptions(**options))

    return load


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25\n1200.5,2\n3,0.004",
        "\ufeffa,b\r\n0.5,-1.25\r\n1200.5,2\r\n3,4e-3\r\n",
        "a;b\n0,5;-1,25\n1.200,5;2\n3;0,004\n",
        "sep=;\na;b\n0,5;−1,25\n1\u00a0200,5;2\n3;0,004\n",
        'a,b\n"0,5","-1,25"\n"1200,5",2\n3,"0,004"\n',
        'a,b\n0.5,-1.25\n"1,200.5",2\n3,.004\n',
        "a\tb\n0.5\t-1.25\n1200.5\t2\n3\t0.004\n",
        "# a b\n  0.5   -1.25\n1200.5 2\n3 0.004\n",
        "Run 4;;\nRate;100;\n;;\ntime;a;b\n0;0,5;-1,25\n;;\n0,1;1200,5;2\n0,2;3;0,004\n\n",
        "when,a,b\n,g,g\n10:00,0.5,-1.25\n10:01,1200.5,2\n10:02,3,0.004\nTotal,1204,0.754\n",
        "a,b,remark\ng,g\n0.5,-1.25,ok\n1200.5,2,ok\n3,0.004,ok\n",
        "time,a,b,label\n,-,-\n0,0.5,-1.25\n1,1200.5,2\n2,3,0.004\n",
        ",0,1\n0,0.5,-1.25\n1,1200.5,2\n2,3,0.004\n",
        "0,1\n0.5,-1.25\n1200.5,2\n3,0.004\n",
        "10,0.5,-1.25\n20,1200.5,2\n30,3,0.004\n",
        "a,b,\n0.5,-1.25,\na,b,\n# pause\n1200.5,2,\n3,0.004,\nEnd of file\n",
    ],
)
def test_untidy_tables_give_the_clean_result(load, text):
    np.testing.assert_array_equal(sequences(load(text)), np.float32([CLEAN]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,NaN\n5,6\n", "line 3, column 'b'.*NaN"),
        ("1,2\n\n-inf,4\n5,6\n", "line 3, column 1.*infinity"),
        ("a,b\n1,2\n3,\n5,6\n", "line 3, column 'b': the value is missing"),
        ("1,oops\n3,4\n5,6\n", "line 1, column 2: 'oops' is not a number"),
        ("a,b\nNA,NA\n3,4\n5,6\n", "line 2, column 'a'"),
        ("a,b\n1,2\n3,1_0\n5,6\n", "'1_0' is not a number"),
        ("a,b\n1,2\n3,4,5\n5,6\n7,8\n", "line 3 has 3 cells"),
        ('a,b\n"1,234",2\n3,4\n', "decimals or thousands"),
        ("a;b\n1,5;2\n3.5;4\n", "line 3.*decimal comma"),
        ("a,b,c\n1,2,3\n9,5,6\n", "3 numeric columns.*--columns"),
        ("a,b\n", "no column holds numbers"),
        ("µ,b\n1,2\n".encode("cp1252"), "--encoding"),
    ],
)
def test_doubtful_tables_name_the_file_and_cause(load, text, message):
    with pytest.raises(DataError, match=f"in put.csv: .*{message}"):
        load(text)


def test_options_settle_doubts(load):
    assert sequences(load('a,b\n"1,234",2\n', decimal="point"))[0].tolist() == [[1234, 2]]
    assert sequences(load("a,b,c\n1,2,3\n", columns=("C", "1")))[0].tolist() == [[3, 1]]
    assert sequences(load("µ,b\n1,2\n".encode("utf-16"), encoding="utf-16"))[0].tolist() == [[1, 2]]
    assert sequences(load("7,8\n1,2\n", header="yes"))[0].tolist() == [[1, 2]]
    assert sequences(load("1,2,3\n7,5,9\n", transpose=True))[0].tolist() == [[1, 7], [2, 5], [3, 9]]
    single = load("1,5\n9,25\n", model_taking(port(1, None, 1)), decimal="comma")
    assert sequences(single)[0].tolist() == [[1.5], [9.25]]


def test_a_rising_feature_is_not_taken_for_a_clock(load):
    assert sequences(load("1,2\n3,4\n5,6\n"))[0].tolist() == [[1, 2], [3, 4], [5, 6]]


def test_columns_divide_and_label_sequences(load):
    data = load("seq,a,b,label\n1,1,2,walk\n1,3,4,walk\n2,5,6,run\n")
    assert [x.tolist() for x in sequences(data)] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert data.labels.tolist() == [1, 0]
    assert "0 'run', 1 'walk'" in data.notes[-1]


def test_rows_may_be_whole_sequences(load):
    data = load("5,2,3,1\n4,9,6,0\n", model_taking(port(1, 3, 1)), label_column="4")
    assert [x.ravel().tolist() for x in sequences(data)] == [[5, 2, 3], [4, 9, 6]]
    assert data.labels.tolist() == [1, 0]


def test_a_preview_shows_the_table_even_when_it_does_not_fit(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("a,b,c\n1,2,3\n9,5,6\n")
    shown = preview(path, MODEL)
    assert (shown.columns, shown.rows[1]) == (("a", "b", "c"), ("9", "5", "6"))
    assert (shown.found, shown.dataset) == ("2 rows of 3 columns", None)
    assert "--columns" in shown.error
    fixed = preview(path, MODEL, ImportOptions(columns=("2-3",)))
    assert (fixed.error, fixed.signal.tolist()) == (None, [[2, 3], [5, 6]])


ROWS = ["0.5,-1.25", "1200.5,2", "3,0.004"]
NAMED = ["x:0.5,y:-1.25", "x:1200.5,y:2", "x:3,y:0.004"]


@pytest.mark.parametrize(
    "lines",
    [
        [f"10:00:0{k}.100 -> {row}" for k, row in enumerate(ROWS)],
        [
            f"[2024-03-01 10:00:00.123] {row}"
            for row in ("Ready", ROWS[0], "Low battery", *ROWS[1:])
        ],
        [f"10:00:00.100 > {row}" for row in ("25", *ROWS, "0.")],
        NAMED,
        ["Booting", *(f"I (120) imu: {row}" for row in ROWS)],
        ["0.100 -> 7,8", *(f"10:00:00.200 -> {row}" for row in ROWS)],
        [NAMED[0].upper(), *(f"{row}, still" for row in NAMED[1:])],
        [f">{pair}" for row in NAMED for pair in row.split(",")],
        ["-0.3", "Booting...", *(row.replace(",", "\t").replace(":", ": ") for row in NAMED)],
        [f"10:00:00.100 -> {row.replace(',', ' ')}" for row in ("y:7", *NAMED, "x:4")],
        [f"{row};" for row in ROWS],
        [f"{row}\t" for row in ROWS],
        [f"{row.replace(',', ' ')}," for row in ROWS],
        ["a,b", *ROWS, "7"],
        ["a,b", *ROWS, "7,-"],
        [".25", *ROWS],
        ["name,a,b", *(f"count down,{row}" for row in ROWS)],
        ["name,a,b", f"Walk,{ROWS[0]}", f"Walk,{ROWS[1]}", f"Mean,{ROWS[2]}"],
        ["name,a,b", *(f"Walk,{row}" for row in ROWS), "Total,1204,0.754", "Mean,401.33,0.25"],
    ],
)
def test_captures_and_rows_named_like_totals_give_the_clean_result(load, lines):
    np.testing.assert_array_equal(sequences(load("\n".join(lines))), np.float32([CLEAN]))


def test_a_line_that_is_cut_short_is_named(load):
    assert "Left out line 4, which is cut short." in load("1,2\n3,4\n9,6\n7,").notes
    with pytest.raises(DataError, match=r"3 steps, but 4 are needed.*line 4, which is cut short"):
        load("1,2\n3,4\n9,6\n7,", model_taking(port(1, 4, 2)))
    with pytest.raises(DataError, match="line 4, column 2: the value is missing"):
        load("1,2\n3,4\n9,6\n7,\n")
    assert any("may be cut short" in note for note in load("1.25,2.75\n" * 9 + "1.25,2.7").notes)


@pytest.mark.parametrize(
    ("text", "first", "warns"),
    [
        ("n_in,n_out\n1,0\n1,0\n1,1\n", [1, 0], False),
        ("time,n_in,n_out\n5,1,0\n6,1,0\n7,1,1\n", [1, 0], False),
        ("a,target\n5,0.5\n1,2\n7,1\n", [5, 0.5], False),
        ("time,a\n10,5\n20,1\n30,7\n", [10, 5], True),
    ],
)
def test_a_column_that_the_model_needs_is_kept_whatever_its_name(load, text, first, warns):
    data = load(text)
    assert (sequences(data)[0][0].tolist(), data.labels) == (first, None)
    assert any("looks like a clock" in note for note in data.notes) == warns


@pytest.mark.parametrize(
    ("text", "steps", "first", "note"),
    [
        ("0\n0.5\n2.0\n", None, 0.5, "taken for the header"),
        ("0\n0.5\n2.5\n", 2, 0.5, "taken for the header"),
        ("0\n0.5\n2.5\n", None, 0, "--header yes"),
    ],
)
def test_a_lone_zero_on_top_is_never_read_silently(load, text, steps, first, note):
    data = load(text, model_taking(port(1, steps, 1)))
    assert sequences(data)[0][0, 0] == first
    assert any(note in each for each in data.notes)


@pytest.mark.parametrize(
    ("dates", "seconds"),
    [
        (["2024-03-01T10:00", "2024-03-01T11:00", "2024-03-01T12:00"], 3600),
        (["01.01.2009 00:10:00", "01.01.2009 00:20:00", "01.01.2009 00:30:00"], 600),
        (["1/12/2024", "1/13/2024", "1/14/2024"], 86400),
        (["01/01/2024", "01/02/2024", "01/03/2024"], None),  # days, or months
    ],
)
def test_a_table_names_its_features_and_dates_give_the_step(load, dates, seconds):
    axes = load("when,a,b\n" + "".join(f"{date},1,2\n" for date in dates)).axes
    assert (axes.feature_names, axes.step_seconds) == (("a", "b"), seconds)
