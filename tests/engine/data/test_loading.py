import io
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from PIL import Image

from gatescope.data import ImportOptions, load_data, preview
from gatescope.data.arrays import MAP_FROM_BYTES
from gatescope.errors import DataError
from gatescope.layers import Quantization
from tests.support.damage import damaged_copies
from tests.support.ports import model_taking, port, ramp, sequences

FREE = model_taking(port(1, None, 2))
FOUR_STEPS = model_taking(port(1, 4, 2))


@pytest.fixture
def saved(tmp_path):
    def saved(array, name="x.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, array)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "u8", "f2", ">f4", "f8", "g"])
def test_any_numeric_type_loads(saved, dtype):
    x = np.asfortranarray(ramp(4, 2).astype(dtype))
    (loaded,) = sequences(load_data(saved(x), FREE))
    assert (loaded.dtype, loaded.tolist()) == (np.float32, x.tolist())


def test_a_tables_options_are_not_silently_set_aside(saved):
    options, path = ImportOptions(label_column="a", sequence_column="b"), saved(ramp(4, 2))
    assert load_data(path, FREE, options).notes[-1].endswith("--label-column, --sequence-column.")
    (table := path.with_suffix(".csv")).write_text("x,y,a,b\n1,2,0,0\n3,4,1,1\n")
    assert not any("no use" in note for note in load_data(table, FREE, options).notes)


def test_the_name_of_an_array_is_not_silently_set_aside(saved):
    notes = load_data(saved(ramp(4, 2)), FREE, ImportOptions(array="x")).notes
    assert "There is only one array, so --array is not used." in notes


def test_a_large_file_is_mapped_and_checked_to_its_end(saved):
    x = np.zeros((MAP_FROM_BYTES // 8, 2), np.float32)
    assert not sequences(load_data(saved(x), FREE))[0].flags.writeable
    x[-1, 1] = np.inf
    with pytest.raises(DataError, match=rf"\[{len(x) - 1}, 1\] is infinity"):
        load_data(saved(x, "bad.npy"), FREE)


def test_an_array_that_does_not_fit_is_previewed_as_the_file_has_it(saved):
    shown = preview(saved(np.arange(105.0).reshape(3, 5, 7)), FOUR_STEPS)
    assert shown.error
    assert shown.columns == tuple("0123456")
    assert shown.rows[1] == tuple(map(str, range(7, 14)))


def test_an_archive_may_bring_labels_and_other_arrays(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, train=ramp(5, 4, 2), test=-ramp(3, 4, 2), y=[2, 0, 1])
    data = load_data(path, FOUR_STEPS, ImportOptions(array="test"))
    np.testing.assert_array_equal(sequences(data), -ramp(3, 4, 2))
    assert data.labels.tolist() == [2, 0, 1]
    assert preview(path, FOUR_STEPS).arrays == ("train", "test", "y")


@pytest.mark.parametrize("labels", [[-1, 1, 1], [0, 1], np.ones((3, 5))])
def test_unusable_labels_in_an_archive_are_left_out(tmp_path, labels):
    np.savez(tmp_path / "set.npz", x=ramp(3, 4, 2), labels=labels)
    data = load_data(tmp_path / "set.npz", FOUR_STEPS)
    assert (len(sequences(data)), data.labels) == (3, None)
    assert "label" in data.notes[-1]


def test_pickles_and_false_sizes_are_refused(saved, tmp_path):
    with pytest.raises(DataError, match="pickled"):
        load_data(saved(np.array([[1], [2, 3]], object)), FREE)
    header = io.BytesIO()
    layout = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**9)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(DataError, match="too short for its shape"):
        load_data(tmp_path / "huge.npz", FREE)


def test_a_long_recording_is_cut_to_the_model_and_labelled_by_step(saved):
    x, labels = ramp(10, 2), saved(np.arange(10), "labels.npy")
    data = load_data(saved(x), FOUR_STEPS, labels=labels)
    np.testing.assert_array_equal(sequences(data), [x[:4], x[4:8]])
    assert data.labels.tolist() == [3, 7]
    assert any("Left out 2 steps" in note for note in data.notes)
    padded = load_data(saved(x), FOUR_STEPS, ImportOptions(pad=True))
    np.testing.assert_array_equal(sequences(padded)[2], [*x[8:], [0, 0], [0, 0]])
    overlapping = load_data(saved(x), FREE, ImportOptions(window=6, hop=2))
    np.testing.assert_array_equal(sequences(overlapping), [x[:6], x[2:8], x[4:]])


def test_divided_sequences_are_cut_only_on_request(saved):
    with pytest.raises(DataError, match=r"8 steps.*--window"):
        load_data(saved(ramp(3, 8, 2)), FOUR_STEPS)


def test_codes_are_padded_with_the_zero_point(saved):
    model = model_taking(port(1, 3, 1, dtype="i1", quantization=Quantization(0.1, -7)))
    data = load_data(saved([[1.0], [2.0]]), model, ImportOptions(pad=True, codes=True))
    assert (sequences(data)[0].dtype, sequences(data)[0].ravel().tolist()) == (np.int8, [1, 2, -7])


def test_one_recording_fills_a_fixed_batch_with_a_note(saved):
    data = load_data(saved(ramp(4, 2)), model_taking(port(2, 4, 2)))
    np.testing.assert_array_equal(sequences(data), [ramp(4, 2)] * 2)
    assert any("repeated" in note for note in data.notes)


@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scaling": "standardize"}, [[-1, 0], [1, 0]]),
        ({"scaling": "minmax", "gain": 2, "offset": -1}, [[-1, -1], [1, -1]]),
        ({"scaling": "peak"}, [[0.25, -1], [0.75, -1]]),
    ],
)
def test_scaling(saved, shape, options, expected):
    path = saved(np.reshape([[1, -4], [3, -4]], shape))
    np.testing.assert_allclose(
        sequences(load_data(path, FREE, ImportOptions(**options))), [expected]
    )


@pytest.mark.parametrize(
    "content",
    [
        "2\n0\n1\n",
        "label\n2.0\n0.0\n1.0\n",
        "id;class\n1;2\n2;0\n3;1\n",
        "Details,Values\nid,label\n1,2\n2,0\n3,1\n",
        "2,0,1\n",
        "0,0,1\n1,0,0\n0,1,0\n",
        "Label\nwalk\nrun\nsit down\n",
        np.eye(3)[[2, 0, 1]],
        np.array([[2], [0], [1]]),
    ],
)
def test_labels_come_in_many_forms(saved, tmp_path, content):
    path = tmp_path / "labels.csv"
    if isinstance(content, str):
        path.write_text(content)
    else:
        path = saved(content, "labels.npy")
    assert load_data(saved(ramp(3, 4, 2)), FREE, labels=path).labels.tolist() == [2, 0, 1]


def test_both_encodings_of_an_accent_are_one_class(saved):
    labels = saved(["caf\u00e9", "bar", "cafe\u0301"], "labels.npy")
    assert load_data(saved(ramp(3, 4, 2)), FREE, labels=labels).labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["run", "Run", "sit"], "one class"),
        ([0, 1], "2 labels.*3 sequences"),
        ([0, 0.5, 1], "index 1"),
        ([0, 1, np.nan], "index 2"),
    ],
)
def test_bad_labels_name_their_file(saved, labels, message):
    with pytest.raises(DataError, match=rf"labels\.npy: .*{message}"):
        load_data(saved(ramp(3, 4, 2)), FREE, labels=saved(labels, "labels.npy"))


def test_a_folder_is_a_labelled_data_set_of_unequal_lengths(saved, tmp_path):
    for name, steps in {"walk/10.npy": 5, "walk/2.npy": 3, "run/1.npy": 4, "run/.x.npy": 9}.items():
        saved(ramp(steps, 2), name)
    data = load_data(tmp_path, FREE)
    assert [len(x) for x in sequences(data)] == [4, 3, 5]
    assert data.labels.tolist() == [0, 1, 1]
    table = tmp_path / "labels.csv"
    table.write_text("file,class\nwalk/10.npy,7\n1.npy,8\n2.npy,9\n")
    assert load_data(tmp_path, FREE, labels=table).labels.tolist() == [8, 9, 7]
    saved(ramp(4, 3), "walk/odd.npy")
    with pytest.raises(DataError, match=r"odd\.npy: the shape is \[4, 3\]"):
        load_data(tmp_path, FREE)


@pytest.fixture(params=["tone.wav", "tone.flac"])
def tone(request, tmp_path):
    """A quarter second of 1 kHz at half of full scale, in stereo."""
    wave = 0.5 * np.sin(2 * np.pi * np.arange(4000) / 16)
    soundfile.write(tmp_path / request.param, np.stack([wave, wave], 1), 16000)
    return tmp_path / request.param


def test_audio_takes_the_form_that_the_model_suggests(tone):
    def steps(features, **options):
        model = model_taking(port(1, None, features))
        return sequences(load_data(tone, model, ImportOptions(**options)))[0]

    assert steps(2).shape == (4000, 2)
    np.testing.assert_allclose(steps(160).ravel(), steps(1).ravel())
    assert steps(40, audio="raw", frame_hop=20).shape == (199, 40)
    spectra = steps(257)
    assert spectra.shape == (14, 257)
    np.testing.assert_allclose(spectra[:, 32], 0.5 * 512 / 4, rtol=1e-3)
    mel = steps(40)
    assert mel.shape == (23, 40)
    assert set(mel.argmax(1)) == {13}  # 1 kHz is 1000 of 2840 mel, so 14.4 of 41 intervals


def test_truncated_audio_is_refused(tone):
    tone.write_bytes(tone.read_bytes()[:-500])
    with pytest.raises(DataError, match="truncated"):
        load_data(tone, FREE)


def test_images_are_read_row_by_row(tmp_path):
    pixels = (ramp(4, 2) * 30).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.new("RGBA", (20, 40)).save(tmp_path / "transparent.png")
    loaded = sequences(load_data(tmp_path, FOUR_STEPS))
    np.testing.assert_allclose(loaded, [pixels / 255, pixels / 255, np.ones((4, 2))], atol=1e-6)
    colour = load_data(tmp_path / "a.png", model_taking(port(1, 4, 2, 3)))
    np.testing.assert_allclose(sequences(colour)[0][..., 2], pixels / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"version https://git-lfs", "Git LFS"), (b"1,2", "not that of a .npy")],
)
def test_files_that_are_not_data(tmp_path, content, message):
    (tmp_path / "x.npy").write_bytes(content)
    with pytest.raises(DataError, match=message):
        load_data(tmp_path / "x.npy", FREE)


def test_labels_are_numbers_or_names_in_any_spelling(saved):
    x = saved(ramp(2, 4, 2))
    names = saved(np.array(["é".encode(), b"a"]), "names.npy")
    assert load_data(x, FREE, labels=names).labels.tolist() == [1, 0]
    with pytest.raises(DataError, match="numbers or names"):
        load_data(x, FREE, labels=saved(np.zeros(2, "M8[D]"), "dates.npy"))


WRITERS = {
    "npy": np.save,
    "npz": np.savez_compressed,
    "csv": lambda path, x: np.savetxt(path, x, "%.3f", ",", header="a,b"),
    "wav": lambda path, x: soundfile.write(path, x, 8000),
    "flac": lambda path, x: soundfile.write(path, x, 8000),
    "png": lambda path, x: Image.fromarray((x * 255).astype("u1")).save(path),
    "jpg": lambda path, x: Image.fromarray((x * 255).astype("u1")).save(path),
}


def assert_data_survives_damage(path):
    """The whole file loads, and each damaged copy loads or is refused by name."""
    WRITERS[path.suffix[1:]](path, ramp(40, 2) / 80)
    assert preview(path, FREE).error is None
    errors = []
    for content in damaged_copies(path.read_bytes()):
        path.write_bytes(content)
        shown = preview(path, FREE)
        errors += [shown.error] if shown.error else []
        assert shown.error or all(np.isfinite(x).all() for x in sequences(shown.dataset))
    assert errors
    assert all(path.name in error for error in errors)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", WRITERS)
def test_damaged_files_load_or_are_refused_by_name(tmp_path, suffix):
    assert_data_survives_damage(tmp_path / f"damaged.{suffix}")


@pytest.mark.parametrize("fault", [NameError, TypeError])
@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("npy", "arrays._check_header"),
        ("npz", "arrays._check_header"),
        ("csv", "rows._split"),
        ("wav", "audio.check_size"),
        ("png", "images._flattened"),
    ],
)
def test_a_readers_own_fault_is_not_blamed_on_the_file(
    tmp_path, monkeypatch, suffix, reader, fault
):
    monkeypatch.setattr(f"gatescope.data.{reader}", Mock(side_effect=fault))
    with pytest.raises(fault):
        assert_data_survives_damage(tmp_path / f"damaged.{suffix}")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.mat", b"MATLAB 5.0 MAT-file\xff", "MATLAB file.*loadmat"),
        ("x", b"\x89HDF\r\n", "HDF5 file.*h5py"),
        ("x.csv", b"\x1f\x8b\x08\0", "compressed file; unpack"),
        ("x.xlsx", b"PK\x03\x04", "spreadsheet; save it as CSV"),
        ("x.m4a", b"\0\0\0 ftyp", "ffmpeg"),
        ("x.bin", np.float32([1, 2]).tobytes(), "--raw-dtype"),
    ],
)
def test_what_cannot_be_read_is_named_with_the_way_to_convert_it(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        load_data(tmp_path / name, FREE)


def test_bare_values_open_with_a_stated_type(tmp_path):
    ramp(3, 2).astype("<i2").tofile(tmp_path / "x.bin")
    for given in (tmp_path / "x.bin", tmp_path):
        data = load_data(given, FREE, ImportOptions(raw_dtype="int16"))
        np.testing.assert_array_equal(sequences(data), [ramp(3, 2)])
    with pytest.raises(DataError, match="12 bytes are no whole number of steps"):
        load_data(tmp_path / "x.bin", FREE, ImportOptions(raw_dtype="float32"))


def test_doubles_past_the_limit_are_refused_from_their_header(saved, monkeypatch):
    path = saved(np.zeros((6, 2)))
    monkeypatch.setattr("gatescope.data.limits.MAX_VALUES", 11)
    monkeypatch.delattr(np, "load")
    with pytest.raises(DataError, match="12 values; the limit"):
        load_data(path, FREE)


def test_a_linked_class_folder_is_read_and_a_loop_is_not(saved, tmp_path):
    saved(ramp(4, 2), "elsewhere/1.npy")
    (tmp_path / "set").mkdir()
    saved(ramp(3, 2), "set/run/1.npy")
    (tmp_path / "set" / "walk").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "set")
    assert load_data(tmp_path / "set", FREE).labels.tolist() == [0, 1]


@pytest.mark.parametrize("pixels", [np.float32([[0, 1.5]]), np.int32([[0, 98303]])])
def test_a_deep_image_is_not_said_to_end_at_one(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "deep.tif")
    data = load_data(tmp_path / "deep.tif", FREE)
    assert sequences(data)[0].max() == pytest.approx(1.5, abs=1e-4)
    assert "0 to 1" not in data.notes[0]


@pytest.mark.parametrize("shape", [(2, 1), (1, 2, 1)])
@pytest.mark.parametrize(
    ("values", "codes", "dtype", "note"),
    [
        (np.int64([0, 1]), False, np.float32, "as real values"),
        (np.int64([0, 100]), False, np.int8, "as int8 codes"),
        (np.int64([0, 1]), True, np.int8, None),
        (np.int8([0, 1]), False, np.int8, None),
    ],
)
def test_wide_integers_are_real_values_if_they_can_be(shape, values, codes, dtype, note):
    model = model_taking(port(1, None, 1, dtype="i1", quantization=Quantization(1 / 255, -128)))
    data = load_data(values.reshape(shape), model, ImportOptions(codes=codes))
    assert (sequences(data)[0].dtype, sequences(data)[0].ravel().tolist()) == (dtype, [*values])
    assert [note in n for n in data.notes if "were read as" in n] == [True] * bool(note)


def test_each_input_may_have_a_file_of_its_own(saved, tmp_path):
    static = port(1, 3, name="static", time_axis=None)
    model = model_taking(port(1, 2, 2), port(1, 2, 1, name="z"), static)
    (tmp_path / "static.csv").write_text("a,b,c\n1,5,3\n4,2,6\n")
    inputs = {"2": saved(-ramp(4, 1), "z.npy"), "static": tmp_path / "static.csv"}
    (group,) = load_data(saved(ramp(4, 2)), model, ImportOptions(gain=2), inputs=inputs).groups
    np.testing.assert_array_equal(group["x"], 2 * ramp(2, 1, 2, 2))
    np.testing.assert_array_equal(group["z"], -ramp(2, 1, 2, 1))
    assert group["static"].tolist() == [[[1, 5, 3]], [[4, 2, 6]]]
    for wrong, message in (("y", "no input 'y'; it has 'x', 'z'"), ("z", "'z' is given twice")):
        with pytest.raises(DataError, match=message):
            load_data(saved(ramp(4, 2)), model, inputs=inputs | {wrong: inputs["2"]})


def test_a_model_that_steps_along_the_first_axis_says_so():
    model = model_taking(port(None, 30, 4, batch_axis=None, time_axis=0))
    notes = " ".join(load_data(np.zeros((90, 30, 4), "f4"), model).notes)
    assert "one sequence of 90 steps" in notes
    assert "batch_first" in notes


def test_labels_that_count_the_steps_hint_at_swapped_axes():
    with pytest.raises(DataError, match="if time is its first axis, swap"):
        load_data(np.zeros((30, 90, 4)), model_taking(port(None, None, 4)), labels=np.zeros(90))
