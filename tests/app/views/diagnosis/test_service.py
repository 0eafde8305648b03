import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gatescope.api.sources import Sources
from gatescope.diagnosis import find_divergence, rank_sequences
from gatescope.edits.settings import Settings
from gatescope.errors import DataError
from gatescope_app.views.diagnosis.report import save_report
from gatescope_app.views.diagnosis.service import DiagnosisService
from tests.support.diagnosis_views import cells, diagnosed, open_part_of_sample, panel_of, view_of
from tests.support.onnx_models import noise
from tests.support.shared import SHARED, needs_shared
from tests.support.stacked import stack
from tests.support.window import diagnose_only_when_asked, open_layer, opened, press

CLIP = {"layer0.cell_clip": 0.05}


@pytest.fixture
def automatic(window):
    return DiagnosisService.of(window.controller)


def test_it_runs_by_itself_but_not_during_a_drag(window, automatic):
    controller = open_layer(window)
    controller.wait_until_idle()
    assert automatic.is_current(automatic.diagnosed)
    controller.edit(CLIP, dragging=True)
    controller.wait_until_idle()
    automatic.want(at_once=True)
    assert automatic.task is None
    assert panel_of(window, "findings").status_line.text.text().startswith("Out of date")
    controller.end_drag()
    controller.wait_until_idle()
    assert automatic.is_current(automatic.diagnosed)
    assert automatic.diagnosed.diagnosis.causes[0].source == "cell_clip"


def test_views_share_one_run_and_undo_needs_none(window, automatic):
    controller = open_layer(window)
    first = view_of(window, "causes").results
    assert view_of(window, "sequences").results is first
    controller.edit(CLIP)
    assert window.view("sequences").figure.graphicsEffect() is not None
    controller.undo()
    assert automatic.diagnosed is first
    assert window.view("sequences").figure.graphicsEffect() is None


def test_a_cancelled_run_waits_to_be_asked(window):
    diagnose_only_when_asked(window)
    controller, service = open_layer(window), DiagnosisService.of(window.controller)
    service.set_automatic(True)
    controller.show_view("causes")
    view = window.view("causes")
    view.status_line.offer.click()
    controller.wait_until_idle()
    service.want(at_once=True)
    assert (service.task, service.diagnosed) == (None, None)
    assert "Choose Diagnose" in view.message.text()
    view.status_line.offer.click()
    controller.wait_until_idle()
    assert view.figure.isVisible()


def test_a_model_of_many_layers_is_diagnosed_unasked(window, automatic, tmp_path):
    path = stack(6, 3, tmp_path)
    np.save(tmp_path / "x.npy", noise(2, 6, 3))
    opened(window, Sources(model=path, data=tmp_path / "x.npy"), diagnose=True)
    window.controller.wait_until_idle()
    assert automatic.diagnosed is not None
    assert "of 6 are not listed" in view_of(window, "causes").unexplained.text()


def test_the_verdict_and_first_findings_show_before_the_rest(window, automatic, tmp_path):
    seen, panel = [], panel_of(window, "findings")

    def look():
        if automatic.diagnosed is None and automatic.ranked is not None:
            cards = [card.finding.code for card in panel.cards if card.fix_button.isEnabled()]
            seen.append((panel.headline.isVisible(), panel.status_line.text.text(), cards))

    open_part_of_sample(window, "clipped", tmp_path)
    automatic.changed.connect(look)
    diagnosed(window)
    assert seen[0][:2] == (True, "Diagnosing…")
    assert "converter-cell-clip" in seen[-1][2]


def test_it_gives_way_to_the_cursor(window, automatic):
    controller, waits = open_layer(window), []
    for moves in (False, True):
        controller.scheduler.advance(1000)
        if moves:
            controller.set_cursor(1)
        start = controller.scheduler.now()
        automatic.run()
        controller.wait_until_idle()
        waits.append(controller.scheduler.now() - start)
    assert waits == [0, pytest.approx(0.2, abs=0.06)]


def test_it_gives_way_to_the_plots_run(window, automatic):
    controller = open_layer(window)
    controller.wait_until_idle()
    controller.scheduler.advance(1000)
    start = controller.scheduler.now()
    automatic.run()
    controller.run()
    controller.wait_until_idle()
    assert controller.scheduler.now() - start == pytest.approx(2, abs=0.1)


def test_a_failure_is_told_in_the_view(window, monkeypatch):
    def fail(*_):
        raise DataError("the disk has gone")

    monkeypatch.setattr("gatescope.diagnosis.rank_sequences", fail)
    controller = open_layer(window)
    DiagnosisService.of(controller).run()
    assert "the disk has gone" in view_of(window, "causes").message.text()
    assert "the disk has gone" in panel_of(window, "findings").summary.text()


def test_large_data_is_sampled_and_can_be_run_whole(window, monkeypatch):
    monkeypatch.setattr("gatescope.api.jobs.examine.DIAGNOSIS_BUDGET", 5000)
    open_layer(window, sequences=40)
    diagnosed(window)
    status_line = view_of(window, "causes").status_line
    assert status_line.text.text() == "On 5 of 40 sequences"
    status_line.offer.click()
    window.controller.wait_until_idle()
    assert status_line.text.text() == "On all 40 sequences"


@pytest.mark.parametrize("timeless", ["weights", "model"])
def test_worst_opens_where_the_worst_sequence_diverges(window, timeless):
    controller = open_layer(window, sequences=6)
    controller.edit({"layer0.input_scale": 0.004})
    controller.show_view(timeless)
    controller.wait_until_idle()
    press(window, Qt.Key.Key_W)
    experiment, settings = controller.session.experiment, controller.settings
    worst = int(rank_sequences(experiment, settings).order[0])
    start = find_divergence(experiment, settings, worst)
    selection = controller.selection
    assert (selection.sequence, controller.cursor) == (worst, start.step)
    assert (selection.signal, selection.unit) == (start.signal, start.unit)
    assert controller.workspace.view == "gates"


def test_a_finding_is_shown_fixed_and_undone(window, tmp_path):
    controller = open_part_of_sample(window, "clipped", tmp_path)
    before, panel = diagnosed(window), panel_of(window, "findings")
    card, note = panel.cards[0], panel.cards[-1]
    assert (note.finding.severity, note.isVisible()) == ("info", False)
    panel.information.header.setFocus()
    press(window, Qt.Key.Key_Space)
    assert note.isVisible()
    assert card.isVisible()
    assert card.finding.code == "converter-cell-clip"
    assert f"{card.finding.cost_db:.1f} dB" in card.cost.text()
    assert card.title.text() == "The converter's clip cuts the cell"
    assert "dB" not in card.message.text()
    card.show_button.click()
    controller.wait_until_idle()
    place = card.finding.place
    assert (place.view, place.signal) == ("traces", "cell")
    assert (controller.workspace.view, controller.cursor) == (place.view, place.step)
    card.fix_button.click()
    assert not card.fix_button.isEnabled()
    assert diagnosed(window).sqnr_db == pytest.approx(before.sqnr_db + card.finding.cost_db)
    controller.undo()
    assert not controller.settings.edits


def test_carried_state_is_fixed_by_resetting_it(window):
    controller = open_layer(window, steps=4, sequences=8)
    controller.change_sources("State", state="carry")
    controller.wait_until_idle()
    diagnosed(window)
    cards = {card.finding.code: card for card in panel_of(window, "findings").cards}
    cards["state-not-reset"].fix_button.click()
    controller.wait_until_idle()
    assert not controller.session.experiment.carry


def test_a_refused_layer_still_has_its_findings(window):
    controller = open_layer(window, cifg=True)
    controller.set_settings(Settings("litert", "int8", {"layer0.cell_exponent": -8}), "Exponent")
    controller.wait_until_idle()
    assert controller.preview is None
    card = panel_of(window, "findings").cards[0]
    assert card.finding.code == "cell-scale-without-tanh"
    assert panel_of(window, "support").answers[0].answer == "refused"
    card.fix_button.click()
    controller.wait_until_idle()
    assert controller.preview is not None


def test_support_follows_the_toggles(window):
    controller = open_layer(window)
    panel = panel_of(window, "support")
    rows = {row.name.text(): row for row in panel.rows}
    micro = rows["TFLite Micro, reference"]
    assert micro.answer.text() == "Differs"
    assert micro.reason.text().startswith("Off by up to")
    assert not micro.basis.isVisible()
    assert rows["ONE cpu"].basis.isVisible()
    controller.edit({"layer0.cifg": True})
    controller.wait_until_idle()
    assert micro.answer.text() == "Refused"
    assert "CIFG" in micro.accessibleDescription()


def test_the_report_is_saved(window, tmp_path):
    controller = open_layer(window)
    save_report(window, tmp_path / "report.html")
    controller.wait_until_idle()
    assert "on 3 sequences" in (tmp_path / "report.html").read_text(encoding="utf-8")
    save_report(window, tmp_path / "missing" / "report.html")
    controller.wait_until_idle()
    assert window.stage.banner.property("role") == "alert"


@needs_shared
def test_the_clip_is_seen_as_the_cause_in_one_click(window, tmp_path):
    tuning = SHARED / "tuning"
    np.save(tmp_path / "x.npy", np.load(tuning / "data" / "accum_test.npy")[:60])
    sources = Sources(model=tuning / "accum0_clipped/int8.tflite", data=tmp_path / "x.npy")
    opened(window, sources, diagnose=True)
    tabs = window.tabs.groups
    tab = tabs.tabRect([tabs.tabText(k) for k in range(tabs.count())].index("Causes"))
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tab.center())
    window.controller.wait_until_idle()
    assert cells(window.view("causes").table, "Source")[0] == "cell clip"
    assert "cell clip" in panel_of(window, "findings").cards[0].message.text()
