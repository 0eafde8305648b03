"""A killed child, an unexpected exception, Ctrl+C, a closed pipe and a folder that is no use."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QGuiApplication

from gatescope.api.samples import sample
from gatescope.util import child
from gatescope_app.dialogs.crash import CrashDialog, CrashReporter
from tests.support.cli import run_cli
from tests.support.freshness import assert_fresh
from tests.support.hardship import posix_only, start_gatescope, start_python
from tests.support.window import banner, dialog, open_layer, open_sample


def kill_child_during_calls(patch, times=10**6):
    """It dies after the check that it is alive, as it would in the middle of a call."""
    exchange, calls = child._Child.exchange, count()

    def killing(self, request):
        if next(calls) < times:
            self.process.kill()
        return exchange(self, request)

    patch.setattr(child._Child, "exchange", killing)


@posix_only
@pytest.mark.parametrize("key", ["lstm_int8", "gru"])
def test_a_child_killed_at_rest_is_replaced_unnoticed(window, key):
    controller = open_sample(window, key)
    process = child.start()
    os.kill(process, signal.SIGKILL)
    os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
    controller.edit({"layer0.input_scale": 0.01})
    assert assert_fresh(window, ["gates", "status bar"])
    assert (banner(window), window.scores.failure) == ("", "")
    assert window.scores.verdict is not None


@pytest.mark.parametrize("key", ["lstm_int8", "gru"])
def test_a_child_killed_at_work_is_reported_and_run_again_recovers(window, monkeypatch, key):
    controller = open_sample(window, key)
    with monkeypatch.context() as patch:
        kill_child_during_calls(patch)
        controller.edit({"layer0.input_scale": 0.01})
        controller.wait_until_idle()
    assert "the runtime crashed" in controller.failure + window.scores.failure
    window.commands["Run Again"].trigger()
    assert assert_fresh(window, ["gates", "status bar"])
    assert controller.settings.edits == {"layer0.input_scale": 0.01}
    assert (window.scores.failure, window.scores.verdict is None) == ("", False)


@pytest.mark.parametrize("key", ["lstm_int8", "gru", "rnn"])
def test_a_child_killed_once_changes_no_result(monkeypatch, key):
    arguments = "info", sample(key).model, "--json"
    expected = run_cli(*arguments).json
    kill_child_during_calls(monkeypatch, times=1)
    assert run_cli(*arguments).json == expected


@pytest.mark.parametrize("key", ["lstm_int8", "rnn"])
def test_a_command_reports_a_child_that_keeps_dying(tmp_path, monkeypatch, key):
    kill_child_during_calls(monkeypatch)
    status, _, message = run_cli("run", sample(key).model, "--out", tmp_path / "trace.npz")
    assert (status, "the runtime crashed" in message) == (2, True), message
    assert not list(tmp_path.iterdir())


def test_an_unexpected_exception_shows_details_and_keeps_the_workspace(window, monkeypatch):
    controller = open_layer(window)
    monkeypatch.setattr(sys, "excepthook", CrashReporter(window))
    with monkeypatch.context() as patch:
        patch.setattr("gatescope_app.controllers.live_run.run_preview", lambda *_: 1 / 0)
        controller.edit({"layer0.cifg": True})
        controller.wait_until_idle()
    crash = dialog(window, CrashDialog)
    crash.copy.click()
    assert "ZeroDivisionError" in QGuiApplication.clipboard().text()
    assert controller.preview is None  # the plots were of other settings
    crash.accept()
    window.commands["Run Again"].trigger()
    assert assert_fresh(window, ["gates", "status bar"])
    assert controller.preview.layer.cells[0].cifg


def test_running_out_of_memory_is_a_message(window, monkeypatch):
    controller = open_layer(window)
    monkeypatch.setattr(
        "gatescope_app.controllers.live_run.run_preview", lambda *_: np.empty(1 << 58)
    )
    controller.edit({"layer0.cifg": True})
    controller.wait_until_idle()
    assert "not enough memory" in controller.failure


def test_work_goes_on_without_a_config_folder(make_window, config_folder, tmp_path):
    config_folder.write_text("a file, so that not even root can make folders here")
    window = make_window()
    controller = open_layer(window)
    assert "will not be remembered" in banner(window)
    controller.edit({"layer0.cifg": True})
    window.document.keep_recovery_copy()
    assert "save them yourself" in banner(window)
    window.document.write(tmp_path / "work.gatescope")
    assert not window.document.is_modified


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_ends_a_command_quietly_and_leaves_no_file(tmp_path, name, status):
    interrupt_when_half_written = (
        "import os, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from gatescope.export.npz_stream import Spool;"
        f"Spool.write = lambda *_: os.kill(os.getpid(), signal.{name});"
        "from gatescope_app.cli import main; main()"
    )
    options = ("run", sample("lstm").model, "--out", tmp_path / "trace.npz")
    running = start_python(interrupt_when_half_written, *options)
    errors = running.communicate()[1]
    assert (running.returncode, errors.strip()) == (status, b"")
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_closed_pipe_ends_a_command_quietly(options):
    reading, writing = os.pipe()
    os.close(reading)
    running = start_gatescope("info", sample("lstm").model, *options, stdout=writing)
    os.close(writing)
    assert running.communicate()[1] == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_a_message():
    with Path("/dev/full").open("wb") as full:
        running = start_gatescope("info", sample("lstm").model, stdout=full, PYTHONUNBUFFERED="")
    assert running.communicate()[1] == b"gatescope: the output: No space left on device\n"
    assert running.returncode == 2
