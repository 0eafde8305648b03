"""All views and the JSON agree on saturation and on the verdict."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest

from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import Signal
from gatescope.edits.settings import Settings
from gatescope.layers import Saturation
from gatescope.recording import Window
from gatescope.util.text import percent
from gatescope_app.views.diagnosis.findings import FindingsView
from gatescope_app.views.signals.gates import GatesView
from gatescope_app.views.signals.saturation import SaturationView
from gatescope_app.widgets import theme
from tests.support.window import field, open_layer, open_sample, opened

EDITS = {
    "cifg": [True],
    "peephole": [True],
    "force_forget_gate": [0.0, 1.0],
    "cell_clip": [0.1, 0.6],
    "cell_exponent": [-15],
    "input_scale": [0.004, 0.3],
    "hidden_scale": [0.0005, 0.002],
}
KINDS = {"clipped": Saturation.CLIP, "clamped": Saturation.CLAMP, "wrapped": Saturation.WRAP}


def random_settings(rng):
    names = rng.choice(list(EDITS), rng.integers(4), replace=False)
    edits = {f"layer0.{name}": rng.choice(EDITS[name]).item() for name in names}
    return Settings(precision="int8", edits=edits)


def shown(window, name, kind):
    window.controller.show_view(name)
    window.controller.wait_until_idle()
    view = window.findChild(kind)
    view.figure.settle()
    return view


@pytest.mark.parametrize("recipe", [{}, {"projection": 8}], ids=str)
def test_views_and_json_agree_over_random_edits(window, recipe, tmp_path):
    controller = open_layer(window, sequences=1, units=8, **recipe)
    rng, healths, saturated = np.random.default_rng(1), set(), set()
    for _ in range(7):
        controller.set_settings(random_settings(rng), "Random edits")
        view, page = shown(window, "saturation", SaturationView), tmp_path / "report.html"
        report = controller.session.with_settings(controller.settings).diagnose(html=page).to_dict()

        assert window.status.health.label.text() == report["health"]
        assert window.findChild(FindingsView).headline.text() == report["verdict"][0]
        assert f'class="verdict {report["health"]}"' in page.read_text()
        healths.add(report["health"])

        counts = report["layers"][0]["saturation"]
        values, hit = (sum(c[key] for c in counts.values()) for key in ("values", "saturated"))
        assert window.status.clamped.label.text().startswith(
            f"{percent(hit / values)} of {values:,}"
        )
        assert list(view.signals()) == list(counts)
        overview = controller.preview.recording.overview
        for lane, (signal, count) in zip(view.figure.lanes, counts.items(), strict=False):
            for key, kind in KINDS.items():
                share = count[key] / count["values"]
                assert overview.saturated(signal, kind) == count[key]
                assert np.mean(lane.colors.shares.get(kind, 0)) == pytest.approx(share, abs=0.01)
            is_red = theme.current().danger in lane.colors.colors.values()
            blamed = [f for f in report["findings"] if f["severity"] != "info" and f["place"]]
            assert not is_red or signal in [f["place"]["signal"] for f in blamed]
            saturated |= {signal} if count["saturated"] else set()
    assert len(healths) > 1
    assert {"input", "cell"} <= saturated


def test_clamped_outputs_show_in_red_and_by_their_share_at_any_zoom(window):
    controller = open_layer(window, steps=64, sequences=1, units=8)
    controller.set_settings(Settings(None, "int8", {"layer0.hidden_scale": 0.0005}), "Narrow")
    lane = shown(window, "saturation", SaturationView).figure.lanes[-2]
    assert lane.signal == "output"
    assert (lane.pixels == QColor(theme.current().danger).rgb()).mean() > 0.2
    overview = controller.preview.recording.overview
    coarse = overview.grown(64, 4)
    pixel = coarse.share_image("output", Saturation.CLAMP, Window(0, 64, 1), np.arange(8), 1)
    assert pixel.values.item() == pytest.approx(overview.events("output").share)


def test_a_toggles_cost_is_the_headline_beside_it_and_in_the_plots(window):
    controller = open_sample(window)
    field(window, "layer0.cifg").switch.click()
    lanes = shown(window, "gates", GatesView).figure.lanes
    assert window.status.health.label.text() == "damaged"
    assert "accuracy 83.8% (was 90.0%)" in window.status.outputs.label.text()
    assert field(window, "layer0.cifg").cost.text().startswith("−6.")
    assert "unedited" in [curve.name for lane in lanes for curve in getattr(lane, "curves", ())]
    controller.undo()
    controller.wait_until_idle()
    assert field(window, "layer0.cifg").cost.isHidden()


def test_the_readout_follows_an_edit_under_a_resting_pointer(window):
    controller = open_layer(window)
    figure = shown(window, "gates", GatesView).figure
    lane = next(lane for lane in figure.lanes if lane.signal == "forget_gate")
    centre = lane.area.center()
    QTest.mouseMove(figure.viewport(), QPoint(int(centre.x()), int(lane.y() + centre.y())))
    assert "reference 0" not in figure.crosshair[1]
    controller.edit({"layer0.force_forget_gate": 0.0})
    shown(window, "gates", GatesView)
    assert "reference 0" in figure.crosshair[1]


def test_the_last_models_fields_go_while_the_next_one_loads(window):
    controller, seen = open_layer(window), []
    sources = Sources(recipe=LayerSpec(kind="gru"), signal=Signal("noise", 8, 1))
    controller.opened.connect(lambda: seen.append(field(window, "layer0.cifg")))
    opened(window, sources)
    assert seen == [None]
