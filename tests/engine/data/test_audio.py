from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from gatescope.data import ImportOptions, load_data, preview
from gatescope.data.known_models import with_framing
from gatescope.errors import DataError
from tests.engine.data.recorded.record import RATE, sound
from tests.support.ports import model_taking, port, sequences

SPEECH = {"audio": "mfcc", "fft_size": 512, "frame": 400, "frame_hop": 160, "mel_bands": 40}
#: For each array that `recorded/record.py` saved, the options that say the same.
RECORDED = {
    "librosa": {
        "speech": SPEECH,
        "resampled": SPEECH | {"sample_rate": RATE},
        "other": SPEECH
        | {"audio": "logmel", "centre": "no", "mel_scale": "htk", "mel_norm": "peak", "power": 1.0}
        | {"mel_low": 20, "mel_high": 7000, "taper": "hamming", "top_db": 60, "log_floor": 1e-5},
    },
    "torchaudio": {
        "speech": SPEECH,
        "other": SPEECH
        | {"mel_norm": "area", "mel_scale": "slaney", "centre": "zeros", "mel_low": 60}
        | {"log": "ln", "preemphasis": 0.97},
    },
    "tensorflow": {
        "spectrum": {"audio": "spectrum", "frame": 255, "frame_hop": 128},
        "other": {"audio": "mfcc", "frame": 1024, "frame_hop": 256, "mel_bands": 80}
        | {"mel_low": 80, "mel_high": 7600},
    },
}
CASES = [
    pytest.param(preset, name, options, id=f"{preset}-{name}")
    for preset, own in RECORDED.items()
    for name, options in ({k: {"audio": k} for k in ("spectrum", "logmel", "mfcc")} | own).items()
]


@pytest.fixture
def wav(tmp_path):
    def wav(samples, rate=RATE, name="x.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, samples, rate, "FLOAT")
        return tmp_path / name

    return wav


def taking(features):
    return model_taking(port(1, None, features))


@pytest.mark.parametrize(("preset", "name", "options"), CASES)
def test_a_preset_gives_what_its_library_gave(wav, preset, name, options):
    with np.load(Path(__file__).with_name("recorded") / f"{preset}.npz") as recorded:
        expected = recorded[name]
    rate = 44100 if name == "resampled" else RATE
    chosen = ImportOptions(preset=preset, **options)
    (found,) = sequences(load_data(wav(sound(rate), rate), taking(expected.shape[1]), chosen))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_frames_overlap_or_start_with_their_context(wav):
    path = wav(np.arange(1, 10) / 16)
    (overlapping,) = sequences(load_data(path, taking(4), ImportOptions(audio="raw", frame_hop=2)))
    assert (16 * overlapping).tolist() == [[1, 2, 3, 4], [3, 4, 5, 6], [5, 6, 7, 8]]
    (following,) = sequences(load_data(path, taking(4), ImportOptions(audio="raw", context=1)))
    assert (16 * following).tolist() == [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]


def test_a_model_with_sileros_ports_gets_its_rate_and_framing(wav):
    rate = port(name="sr", dtype="i8", batch_axis=None, time_axis=None, default=np.array(8000))
    model = model_taking(port(None, None, name="input", time_axis=None), rate, streaming=True)
    outputs = [port(name="output"), port(name="stateN")]
    model = replace(model, graph=SimpleNamespace(**vars(model.graph) | {"outputs": outputs}))
    path = wav(np.sin(2 * np.pi * 500 * np.arange(44100) / 44100), 44100)
    data = load_data(path, with_framing(model, {}))
    frames = data.groups[0]["input"][:, 0]
    assert (frames.shape, data.axes.step_seconds) == ((31, 288), 0.032)
    np.testing.assert_allclose(frames[3], np.sin(np.arange(736, 1024) * np.pi / 8), atol=1e-3)
    assert any("Silero" in note for note in data.notes)
    plain = load_data(path, with_framing(model, {"framing": "none"}))
    assert plain.groups[0]["input"].shape == (15, 1, 512)
    with pytest.raises(DataError, match="--assume sr=16000"):
        load_data(path, model, ImportOptions(sample_rate=16000))


def test_a_folder_is_brought_to_one_rate_and_length(wav, tmp_path):
    wav(sound(44100), 44100, "no/1.wav")
    wav(sound(8000)[:900], 8000, "yes/1.wav")
    options = ImportOptions(audio="mfcc", sample_rate=RATE, duration=0.25)
    data = load_data(tmp_path, model_taking(port(1, 23, 13)), options)
    assert (np.shape(sequences(data)), data.labels.tolist()) == ((2, 23, 13), [0, 1])
    assert (data.axes.step_seconds, data.axes.feature_names[1]) == (0.01, "MFCC 1")
    assert (data.front_end["fft_size"], data.front_end_summary) == (512, "MFCC at 16 kHz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audio": "raw", "mel_bands": 8}, "--mel-bands does not apply to --audio raw"),
        ({"audio": "logmel", "mel_bands": 40}, "40 log-mel energies.*13 features"),
        ({"audio": "mfcc", "mel_bands": 12}, "cannot give 13 coefficients"),
        ({"mel_high": 9000}, "within 0 to 8000 Hz"),
        ({"frame": 400, "fft_size": 256}, "cannot hold a frame"),
        ({"top_db": 40}, "needs --log db"),
        ({"frame": 4000}, "too few for one frame"),
        ({"duration": 1e9}, "the limit is"),
        ({"sample_rate": 2**31 - 1, "frame": 400, "frame_hop": 1}, "the limit is"),
        ({"fft_size": 2**30}, "the limit is"),
    ],
)
def test_options_that_cannot_hold_are_named_before_any_work(wav, monkeypatch, options, message):
    path = wav(sound())
    monkeypatch.delattr(soundfile.SoundFile, "read")
    with pytest.raises(DataError, match=message):
        load_data(path, taking(13), ImportOptions(**options))


def test_audio_options_are_not_silently_set_aside():
    data = load_data(np.ones((1, 4, 2)), taking(2), ImportOptions(sample_rate=RATE))
    assert "no use of --sample-rate" in data.notes[-1]


@pytest.mark.parametrize("options", [{"frame": 400}, {"coefficients": 13}])
def test_a_model_of_one_sample_a_step_refuses_what_gives_more(wav, options):
    with pytest.raises(DataError, match="1 feature"):
        load_data(wav(sound()), taking(1), ImportOptions(**options))


def test_raw_frames_are_not_said_to_follow_a_preset(wav):
    data = load_data(wav(sound()), taking(4), ImportOptions(audio="raw", preset="librosa"))
    assert "Raw frames make no use of --preset." in data.notes


def test_columns_are_not_silently_set_aside(wav):
    data = load_data(wav(sound()), taking(1), ImportOptions(columns=("2",)))
    assert any("--columns is not used" in note for note in data.notes)


def test_loud_float_audio_is_not_said_to_be_scaled(wav):
    data = load_data(wav([0.5, -3.0]), taking(1))
    assert sequences(data)[0].ravel().tolist() == [0.5, -3]
    assert [note for note in data.notes if "±1" in note] == [
        "Its samples reach past ±1, and were left as they are."
    ]


def test_flac_without_a_length_is_named(tmp_path):
    soundfile.write(path := tmp_path / "piped.flac", sound(), RATE)
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # the count of samples in STREAMINFO
    path.write_bytes(content)
    assert "gives no length" in preview(path, taking(1)).error


def test_mixed_rates_come_to_the_commonest_and_notes_count_their_files(wav, tmp_path):
    wav(np.stack([sound(44100)] * 2, 1), 44100, "no/1.wav")
    for name in ("no/2.wav", "yes/1.wav"):
        wav(sound(RATE), RATE, name)
    found = load_data(tmp_path, taking(13))
    stated = load_data(tmp_path, taking(13), ImportOptions(sample_rate=RATE))
    np.testing.assert_equal(sequences(found), sequences(stated))
    assert found.front_end["sample_rate"] == RATE
    assert any("brought to the commonest" in note for note in found.notes)
    assert "In 1 of 3 files: 2 channels were averaged." in found.notes
    assert preview(tmp_path, model_taking(port(1, 9999, 13))).front_end["sample_rate"] == RATE
