from PySide6.QtWidgets import QApplication

from gatescope.edits.settings import Settings
from gatescope_app.controllers import output_scores
from gatescope_app.window.status import PATIENCE_MILLISECONDS
from tests.support.window import diagnose_only_when_asked, open_layer, open_sample


def test_figures_say_which_sequences_they_cover(window, monkeypatch):
    monkeypatch.setattr(output_scores, "MAX_EPISODES", 3)
    diagnose_only_when_asked(window)
    for sequences, layer, model in (
        (1, "SQNR", "model output"),
        (3, "this sequence: SQNR", "all 3: model output"),
        (5, "this sequence: SQNR", "3 of 5: model output"),
    ):
        open_layer(window, sequences=sequences)
        assert window.status.sqnr.label.text().startswith(layer)
        assert window.status.outputs.label.text().startswith(model)


def test_a_built_layer_was_never_shipped(window):
    controller = open_layer(window)
    controller.set_settings(Settings(), "Precision")
    controller.wait_until_idle()
    assert window.status.status.label.text() == "as built"


def test_a_jobs_title_stays_clear_of_its_bar_in_a_narrow_window(window, qtbot):
    controller, work = open_sample(window), window.status.work
    window.resize(960, 600)
    controller.jobs.submit("job", lambda _: None, lambda _: None, title="Comparing runtimes")
    QApplication.processEvents()
    assert not work.isVisible()
    controller.scheduler.advance(PATIENCE_MILLISECONDS)
    assert work.isVisible()
    width = work.title.width()
    controller.jobs.changed.emit()
    assert work.title.width() == width
    qtbot.waitUntil(lambda: work.width() == work.sizeHint().width())
    assert window.status.outputs.geometry().right() < work.x()


def test_the_value_under_the_pointer_comes_before_the_layers_figures(window, qtbot):
    controller, status = open_sample(window), window.status
    controller.readout_changed.emit(
        "forget gate, unit 7, step 57: quantized 0.4123 (code 13510), reference 0.4121, "
        "difference 2e−4"
    )
    qtbot.waitUntil(lambda: status.readout.width() >= status.readout.sizeHint().width())
    figure = status.sqnr.label
    assert figure.width() < figure.sizeHint().width()
    controller.readout_changed.emit("")
    qtbot.waitUntil(lambda: figure.width() == figure.sizeHint().width())


def test_the_verdict_returns_after_an_undo_whose_run_is_cancelled(window):
    diagnose_only_when_asked(window)
    controller = open_layer(window)
    controller.edit({"layer0.cifg": True})
    controller.undo()
    controller.cancel(controller.main_task)
    controller.wait_until_idle()
    assert controller.preview is not None
    assert window.scores.verdict is not None
