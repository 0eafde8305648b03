import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PySide6.QtGui import QImage

from gatescope.api.samples import sample
from gatescope_app.window import launch
from tests.support.cli import run_cli
from tests.support.window import diagnose_only_when_asked

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")


def test_pictures_on_windows_get_the_system_s_fonts(qapp, monkeypatch, tmp_path):
    environment = {"WINDIR": str(tmp_path)}
    monkeypatch.setattr(launch, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(launch, "os", SimpleNamespace(environ=environment))
    launch.start_qt(offscreen=True)
    assert environment["QT_QPA_FONTDIR"] == str(tmp_path / "Fonts")


@linux_only
def test_a_missing_display_is_explained(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    status, _, message = run_cli()
    assert status == 2
    assert "no display" in message


def test_a_platform_that_cannot_load_names_the_packages_and_does_not_abort():
    command = [sys.executable, "-c", "from gatescope_app.cli import main; main([])"]
    environment = os.environ | {"QT_QPA_PLATFORM": "absent"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "libxcb-cursor0" in result.stderr


def test_a_screenshot_has_the_size_and_theme_asked_for(qapp, tmp_path):
    out = tmp_path / "window.png"
    options = ("--out", out, "--size", "1280x720", "--theme", "dark", "--step", 5)
    assert run_cli("screenshot", sample("lstm_int8").model, *options)[0] == 0
    image = QImage(str(out))
    assert (image.width(), image.height()) == (1280, 720)
    assert image.pixelColor(640, 4).lightness() < 60


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--view", "nothing"), "--view is one of"),
        (("--size", "10x10"), "--size is"),
        (("--step", 9999), "past the last step"),
        (("--second-step", 9999), "past the last, which is 99"),
        (("--signal", "reset_gate"), "--signal is one of input, "),
        (("absent.onnx",), "absent.onnx"),
    ],
)
def test_a_bad_screenshot_request_writes_nothing(qapp, tmp_path, options, cause):
    status, _, message = run_cli("screenshot", "--out", tmp_path / "w.png", *options)
    assert (status, cause in message) == (2, True)
    assert not list(tmp_path.iterdir())


def test_the_window_opens_on_the_view_asked_for(window, monkeypatch):
    monkeypatch.setattr("gatescope_app.cli.window.run_window", lambda first: first(window))
    diagnose_only_when_asked(window)
    assert run_cli(sample("recall").model, "--view", "memory")[0] == 0
    window.controller.wait_until_idle()
    assert window.view("memory").heading.text().startswith("How strongly each step moves")
    assert window.controller.cursor > 0
    assert "--view is one of" in run_cli("--view", "nothing")[2]
