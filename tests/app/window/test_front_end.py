"""Raw files through the input dialog."""

import numpy as np
from PySide6.QtTest import QTest

from gatescope.data.scaler import read_scaler
from gatescope.util.files import bundled
from gatescope_app.dialogs.importing import ImportDialog
from gatescope_app.views.settings.sources import SourcesView
from gatescope_app.views.signals.time_view import TimeView
from tests.support.ports import with_second_input
from tests.support.window import diagnose_only_when_asked, dialog, drop, wait

SAMPLES = bundled("sample_models")


def confirm(window, shown):
    wait(window, 300)
    assert (shown.verdict.text(), shown.confirm.isEnabled()) == ("It fits.", True)
    shown.confirm.click()
    window.controller.wait_until_idle()
    return window.controller.session


def test_a_folder_of_recordings_gets_its_front_end_in_the_dialog(window):
    diagnose_only_when_asked(window)
    drop(window, SAMPLES / "keywords_lstm.onnx", SAMPLES / "keywords")
    shown = dialog(window, ImportDialog)
    editors = shown.fields.editors
    assert "44,100 Hz" in shown.found.text()
    assert not shown.confirm.isEnabled()
    assert editors["frame_hop"].placeholderText() == "441 (auto)"
    editors["audio"].setCurrentText("MFCC")
    editors["preset"].setCurrentText("librosa")
    typed = {"sample_rate": 16000, "duration": 0.4, "frame_hop": 160, "fft_size": 512}
    for name, value in (typed | {"mel_bands": 40}).items():
        QTest.keyClicks(editors[name], str(value))
    editors["scaler"].entry.setPlainText("mean: 1, 2\nscale: 3, 4")
    wait(window, 300)
    assert "“Scaler” has 2 features, but the data has 13" in shown.verdict.text()
    editors["scaler"].fill_from(SAMPLES / "keywords_scaler.json")
    wait(window, 300)
    assert editors["frame"].placeholderText() == "512 (auto)"
    assert editors["mel_scale"].currentText() == "Slaney (auto)"
    session = confirm(window, shown)
    assert session.run()["model_output0"].argmax(1).tolist() == np.arange(3).repeat(3).tolist()
    assert window.findChild(SourcesView).rows["front end"].value.text() == "MFCC at 16 kHz, scaled"
    window.commands["Input Options"].trigger()
    window.controller.wait_until_idle()
    assert dialog(window, ImportDialog).options == session.sources.options


def test_the_dialog_asks_for_a_file_for_each_further_input(window, tmp_path):
    diagnose_only_when_asked(window)
    np.save(tmp_path / "shift.npy", np.full((80, 4), 7.0))
    drop(window, with_second_input(tmp_path / "two.onnx"), SAMPLES / "motions.npy")
    shown = dialog(window, ImportDialog)
    assert "no data for input 'shift'" in shown.verdict.text()
    shown.further["shift"].entry.setText(str(tmp_path / "shift.npy"))
    session = confirm(window, shown)
    assert session.sources.inputs == {"shift": tmp_path / "shift.npy"}
    assert (session.data.groups[0]["shift"] == 7).all()


def test_a_typed_sentence_labels_the_time_axis(window):
    diagnose_only_when_asked(window)
    drop(window, SAMPLES / "reviews_lstm.onnx")
    window.commands["Type Text"].trigger()
    shown = dialog(window, ImportDialog)
    QTest.keyClicks(shown.text, "The pizza was great")
    wait(window, 300)
    assert "“Vocabulary”" in shown.verdict.text()
    shown.fields.editors["vocabulary"].entry.setText(str(SAMPLES / "reviews_vocabulary.txt"))
    assert confirm(window, shown).sources.text == "The pizza was great"
    (axis,) = (view.figure.time_axis for view in window.findChildren(TimeView) if view.isVisible())
    assert axis.tokens[:5] == ("the", "<unk>", "was", "great", "<pad>")
    window.commands["Undo"].trigger()
    window.controller.wait_until_idle()
    assert axis.tokens == ()


def test_a_dropped_scaler_or_vocabulary_is_recognised(window):
    diagnose_only_when_asked(window)
    model, table, scaler = (
        SAMPLES / f"weather{end}" for end in ("_lstm.onnx", ".csv", "_scaler.json")
    )
    for drops in ([[model, table, scaler]], [[model, table], [scaler]], [[model, scaler], [table]]):
        for paths in drops:
            drop(window, *paths)
        sources = window.controller.session.sources
        assert (sources.data, sources.options.scaler) == (table, read_scaler(scaler))
    words = SAMPLES / "reviews_vocabulary.txt"
    drop(window, SAMPLES / "reviews_lstm.onnx", words)
    sources = window.controller.session.sources
    assert (sources.data, sources.options.vocabulary) == (None, words)


def test_the_dialog_leaves_reading_a_scaler_to_the_worker(window):
    diagnose_only_when_asked(window)
    drop(window, SAMPLES / "weather_lstm.onnx", SAMPLES / "weather.csv")
    window.commands["Input Options"].trigger()
    shown = dialog(window, ImportDialog)
    field = shown.fields.editors["scaler"]
    field.entry.setPlainText("mean: 1")
    assert "lacks" not in shown.verdict.text()
    wait(window, 300)
    assert "lacks a mean or a scale" in shown.verdict.text()
    field.fill_from(SAMPLES / "weather_scaler.json")
    assert field.entry.toPlainText() == "mean: 1"
    window.controller.wait_until_idle()
    assert confirm(window, shown).sources.options.scaler == read_scaler(
        SAMPLES / "weather_scaler.json"
    )
