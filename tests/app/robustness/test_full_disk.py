"""Every kind of write fails with a message, and leaves the earlier file and nothing else."""

import pytest

from gatescope.api.samples import sample
from gatescope_app.views.repair.export_dialog import ExportDialog
from tests.support.cli import run_cli
from tests.support.hardship import contents, full_disk
from tests.support.samples import small_copy
from tests.support.window import banner, choose, dialog, open_layer

pytestmark = pytest.mark.usefixtures("capsys")

WRITES = [
    ("run", "--out", "trace.npz"),
    ("diagnose", "--html", "report.html"),
    ("tune", "--out", "tuned.tflite"),
    ("screenshot", "--out", "window.png"),
    *(("export", "--out", f"layer.{suffix}") for suffix in ("tflite", "json", "npz", "csv", "h")),
]


@pytest.mark.parametrize(("command", "option", "name"), WRITES)
def test_a_command(qapp, tmp_path, command, option, name):
    model, data, _ = small_copy(sample("clipped"), tmp_path)
    out = tmp_path / name
    out.write_text("earlier")
    before = contents(tmp_path)
    with full_disk():
        status, _, message = run_cli(command, model, "--input", data, option, out)
    assert (status, f"{out}: cannot be written" in message) == (2, True), message
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    ["Save Workspace", "Save Picture as PNG", "Save Picture as SVG", "Save Plotted Data as CSV"],
)
def test_saving_from_the_window(window, tmp_path, command):
    controller = open_layer(window)
    controller.edit({"layer0.cifg": True})
    controller.wait_until_idle()
    folder = tmp_path / "saved"
    folder.mkdir()
    with full_disk():
        window.commands[command].trigger()
        choose(window, folder / "name")
    assert "cannot be written" in banner(window)
    assert not contents(folder)
    assert window.document.is_modified


def test_an_export_can_be_tried_again(window, tmp_path):
    controller = open_layer(window)
    window.commands["Export Model"].trigger()
    exporting, out = dialog(window, ExportDialog), tmp_path / "layer.tflite"
    with full_disk():
        exporting.write(out)
        controller.wait_until_idle()
    assert "cannot be written" in exporting.notice.text()
    exporting.write(out)
    controller.wait_until_idle()
    assert out.exists()


def test_a_failed_save_keeps_the_window_open(window, tmp_path):
    controller = open_layer(window)
    window.document.write(tmp_path / "work.gatescope")
    controller.edit({"layer0.cifg": True})
    window.document.keep_recovery_copy()
    before = contents(tmp_path)
    with full_disk():
        window.document.save(window.close_without_asking)
    assert window.isVisible()
    assert contents(tmp_path) == before


def test_the_last_recovery_copy_stays(window, config_folder):
    controller = open_layer(window)
    controller.edit({"layer0.cifg": True})
    window.document.keep_recovery_copy()
    before = contents(config_folder)
    controller.edit({"layer0.peephole": True})
    with full_disk():
        window.document.keep_recovery_copy()
    assert "save them yourself" in banner(window)
    assert contents(config_folder) == before


def test_the_preferences_stay(window, config_folder):
    open_layer(window)
    before = contents(config_folder)
    with full_disk():
        window.commands["Switch Light and Dark"].trigger()
    assert "will not be remembered" in banner(window)
    assert contents(config_folder) == before != {}
