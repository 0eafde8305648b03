"""What a newcomer meets: the introduction, its ways on, and the manual."""

from PySide6.QtCore import QUrl

from gatescope.api.samples import default_sample
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope_app.dialogs.manual import ManualDialog
from gatescope_app.views.lessons.player import Player
from tests.support.window import diagnose_only_when_asked, dialog, recorded

BUILT = Sources(recipe=LayerSpec(), signal=Signal("noise", 30, 2))


def test_a_sample_is_introduced_with_a_lively_unit_and_ways_on(window):
    controller, welcome = window.controller, window.files.welcome
    diagnose_only_when_asked(window)
    window.files.open_sample(default_sample())
    controller.wait_until_idle()
    assert welcome.isVisible()
    assert default_sample().description in welcome.sentence.text()
    assert "as if it were int8, on 80 sequences" in welcome.sentence.text()
    spread = recorded(controller).std(axis=0)
    assert spread[controller.selection.unit] > 0.9 * spread.max()
    assert controller.cursor > controller.steps / 2

    for width, fitting in ((960, 2), (1280, 3)):
        window.resize(width, 720)
        controller.wait_until_idle()
        ways = [way for way in welcome.buttons.values() if way.isVisible()]
        assert [way.width() >= way.sizeHint().width() for way in ways] == [True] * fitting

    welcome.buttons["See a Broken One Repaired"].click()
    controller.wait_until_idle()
    assert controller.session.name == "turnstile_lstm_int8.tflite"
    assert not welcome.buttons["See a Broken One Repaired"].isVisible()
    welcome.buttons["Learn How Gates Work"].click()
    controller.wait_until_idle()
    assert window.part(Player).place is not None
    assert not welcome.isVisible()


def test_the_cursor_stays_where_the_user_has_put_it(window):
    controller = window.controller
    window.files.open_sources(BUILT, then=lambda: controller.select(step=3))
    controller.wait_until_idle()
    assert (controller.cursor, controller.selection.unit) == (3, 0)


def test_an_introduction_that_is_turned_off_stays_off(window):
    window.commands["Introduce Each Model"].trigger()
    window.files.open_sources(BUILT)
    window.controller.wait_until_idle()
    assert not window.files.welcome.isVisible()
    window.commands["Introduce Each Model"].trigger()
    assert window.files.welcome.isVisible()
    assert window.files.welcome.sentence.text().startswith("This is an untrained LSTM 4→16.")


def test_the_glossary_opens_follows_links_and_is_searched(window):
    window.commands["Glossary"].trigger()
    manual = dialog(window, ManualDialog)
    manual.search.setText("sqnr")
    manual.search.returnPressed.emit()
    assert manual.text.textCursor().selectedText() == "SQNR"
    manual.text.anchorClicked.emit(QUrl("diagnosis.md#findings"))
    assert manual.text.textCursor().block().text() == "Findings"
    manual.text.anchorClicked.emit(QUrl("../sample_models/README.md#units-that-one-can-read"))
    assert manual.text.textCursor().block().text() == "Units that one can read"
    manual.text.anchorClicked.emit(QUrl("../docs/metric.md"))
    assert manual.pages.currentItem().text() == "Accuracy and RMSE"
    window.commands["Manual"].trigger()
    assert dialog(window, ManualDialog).pages.currentItem().text() == "Tutorial"
