import json

import numpy as np
import pytest

from gatescope.data import ImportOptions, TypedText, load_data
from gatescope.errors import DataError
from tests.support.ports import model_taking, port, sequences

TOKENS = ["<pad>", "<unk>", "the", "cat", "sat", "!", "<b>"]
LINES = "\n".join(TOKENS)
IDS = {token: number for number, token in enumerate(TOKENS)}


def taking(steps=None, indices=50):
    return model_taking(port(1, steps, dtype="i4", indices=indices))


@pytest.fixture
def load(tmp_path):
    def load(text, model=None, vocabulary=LINES, name="vocabulary.txt", **options):
        if vocabulary is not None:
            options["vocabulary"] = tmp_path / name
            options["vocabulary"].write_bytes(vocabulary.encode())
        given = TypedText(text) if isinstance(text, str) else text
        return load_data(given, model or taking(), ImportOptions(**options))

    return load


def ids(data):
    return [row.tolist() for row in sequences(data)]


@pytest.mark.parametrize(
    ("name", "vocabulary"),
    [
        ("v.txt", "\ufeff" + " \r\n".join(TOKENS) + "\r\n\r\n"),
        ("v.txt", "".join(f"{token} {number}\n" for token, number in reversed(IDS.items()))),
        ("v.csv", "Words;\n\nID;Token\n" + "".join(f"{n};{t}\n" for t, n in IDS.items())),
        ("v.csv", "".join(f'"{token}",{number}\n' for token, number in IDS.items())),
        ("v.csv", "token,id,note\n" + "".join(f"{t},{n},seen\n" for t, n in IDS.items())),
        ("v.csv", "".join(f'"{token}"\n' for token in ("Token", *TOKENS))),
        ("v.json", json.dumps(TOKENS)),
        ("v.json", json.dumps(IDS)),
        ("v.json", json.dumps(dict(enumerate(TOKENS)))),
        ("v.json", json.dumps({"config": {"num_words": None, "word_index": json.dumps(IDS)}})),
        ("v.json", json.dumps({"model": {"type": "WordLevel", "vocab": IDS}})),
    ],
)
def test_a_vocabulary_reads_the_same_however_it_is_written(load, name, vocabulary):
    data = load("The dog, the cat sat!", vocabulary=vocabulary, name=name)
    assert ids(data) == [[2, 1, 2, 3, 4, 5]]
    assert data.tokens(0, False) == ("the", "<unk>", "the", "cat", "sat", "!")
    assert {"Not in the vocabulary: 'dog' (1 token).", "Left out: ',' (1 token)."} < {*data.notes}


@pytest.mark.parametrize(
    ("name", "vocabulary", "message"),
    [
        ("v.txt", "the\ncat\nthe\n", "v.txt: it lists 'the' twice"),
        ("v.txt", "the\n\ncat\n", "line 2 is empty"),
        ("v.txt", "the 9000\ncat 12\nsat 12\n", "look like counts"),
        ("v.txt", "the\nsat\n", "'cat' is not in the vocabulary.*--unknown-token"),
        ("v.json", '{"the": 1, "cat": 70}', "'cat' has the id 70.*0 to 49"),
        ("v.json", '{"model": {"type": "BPE", "vocab": {}}}', "BPE tokenizer"),
        ("v.json", "[1, 2]", "list of tokens"),
        ("v.pkl", "anything", "pickle"),
    ],
)
def test_a_doubtful_vocabulary_names_the_cause(load, name, vocabulary, message):
    with pytest.raises(DataError, match=message):
        load("the cat", vocabulary=vocabulary, name=name)


def test_each_line_is_padded_or_cut_to_the_model(load):
    text = "cat\n\nthe cat sat !"
    assert ids(load(text, taking(3))) == [[3, 0, 0], [2, 3, 4]]
    assert ids(load(text, text_length=3, pad_side="start", pad_token="9")) == [[9, 9, 3], [3, 4, 5]]
    assert ids(load(text, taking(3), start_token="<b>", end_token="!")) == [[6, 3, 5], [6, 2, 5]]
    windows = load(text, taking(2), whole_text=True, pad=True, pad_token="<b>")
    assert ids(windows) == [[3, 2], [3, 4], [5, 6]]
    assert windows.subset([2], False).tokens(0, False) == ("!", "<b>")


def test_bytes_and_characters_need_no_vocabulary(load):
    data = load("a é", taking(indices=256), vocabulary=None)
    assert (ids(data), data.tokens(0, False)) == ([[97, 32, 195, 169]], ("a", " ", "<C3>", "<A9>"))
    assert ids(load("aé", taking(indices=300), None, tokens="characters", first_id=2)) == [
        [99, 235]
    ]
    with pytest.raises(DataError, match=r"--vocabulary.*--tokens"):
        load("a", vocabulary=None)


def test_a_model_of_one_hot_characters_gets_rows(load):
    data = load("b a", model_taking(port(1, 4, 3)), vocabulary=" \na\nb\n")
    assert ids(data) == [[[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0]]]
    assert data.tokens(0, False) == ("b", " ", "a", "<pad>")
    assert data.axes.feature_names == (" ", "a", "b")


def test_a_streaming_model_gets_a_token_a_call(load):
    data = load("the cat\nsat", model_taking(port(1, 1, dtype="i4", indices=9), streaming=True))
    assert [data.tokens(sequence, True) for sequence in (0, 1)] == [("the", "cat"), ("sat",)]


def test_word_pieces_are_the_longest_from_the_left(load):
    data = load("Unafféctedly x?", vocabulary="[PAD]\n[UNK]\nun\n##aff\n##affect\n##edly\n?")
    assert data.tokens(0, False) == ("un", "##affect", "##edly", "[UNK]", "?")


def test_text_comes_from_files_tables_and_folders(load, tmp_path):
    files = {"lines.txt": "the cat\nsat\n", "ids.txt": "2\n3\n", "set/a/1.txt": "the\ncat\n"}
    files |= {"set/b/1.txt": "sat", "rows.csv": 'id,text,label\n1,"the, cat",1\n2,sat,0\n'}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    lines, folder, table = (load(tmp_path / name) for name in ("lines.txt", "set", "rows.csv"))
    assert ids(lines) == ids(folder) == ids(table) == [[2, 3], [4]]
    assert (folder.labels.tolist(), table.labels.tolist()) == ([0, 1], [1, 0])
    for given in (tmp_path / "ids.txt", np.array([[2, 3]])):
        assert load(given).tokens(0, False) == ("the", "cat")


def test_padding_past_the_limit_is_refused(load):
    with pytest.raises(DataError, match="the limit is"):
        load("the\ncat", text_length=2**30)
