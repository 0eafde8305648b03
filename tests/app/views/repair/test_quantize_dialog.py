import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope_app.views.repair.quantize_dialog import QuantizeDialog
from tests.support.window import dialog, open_layer, opened


@pytest.fixture
def quantizer(window, tmp_path):
    files = sample("gru")
    np.save(tmp_path / "x.npy", np.load(files.input)[:20])
    opened(window, Sources(files.model, data=tmp_path / "x.npy"))
    window.commands["Quantize"].trigger()
    window.controller.wait_until_idle()
    return dialog(window, QuantizeDialog)


def test_the_picked_point_is_the_file_that_is_written(window, quantizer, tmp_path):
    plot, out = quantizer.plot, tmp_path / "model.tflite"
    QTest.mouseClick(plot, Qt.MouseButton.LeftButton, pos=QPoint(plot.width() - 10, 10))
    assert plot.point is plot.points[-1]
    QTest.keyClick(plot, Qt.Key.Key_Left)
    picked = plot.point
    assert f"{picked.size:,} bytes" in quantizer.status.text()
    quantizer.write(out)
    window.controller.wait_until_idle()
    assert out.stat().st_size == picked.size == plot.points[-2].size > plot.points[0].size
    quantizer.copy.click()
    assert "zero point" in QApplication.clipboard().text()
    quantizer.copy_constants.click()
    assert "#define MODEL_INPUT0_SCALE" in QApplication.clipboard().text()


def test_an_option_measures_the_sizes_again(window, quantizer):
    loop = quantizer.plot.points[0]
    quantizer.form.setCurrentIndex(1)
    assert not quantizer.confirm.isEnabled()
    window.controller.wait_until_idle()
    step = quantizer.plot.points[0]
    assert (step.size < loop.size, step.sqnr_db) == (True, loop.sqnr_db)


def test_cancelling_leaves_no_file(window, quantizer, tmp_path, monkeypatch):
    submit = window.controller.jobs.submit

    def cancelled_at_once(name, work, *arguments, **options):
        return submit(name, lambda task: (task.cancel(), work(task)), *arguments, **options)

    monkeypatch.setattr(window.controller.jobs, "submit", cancelled_at_once)
    quantizer.write(tmp_path / "model.cc")
    window.controller.wait_until_idle()
    assert [path.name for path in tmp_path.glob("model*")] == []


def test_a_generated_signal_is_not_offered(window):
    open_layer(window)
    assert not window.commands["Quantize"].isEnabled()
