import subprocess
import sys

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope_app.window import first_start
from gatescope_app.window.main import MainWindow
from tests.support.scheduler import ManualScheduler

COUNT_QT_OBJECTS = """
import gc, importlib
from PySide6.QtCore import QObject
from gatescope_app.window.main import _SLOW_IMPORTS
for name in _SLOW_IMPORTS:
    importlib.import_module(name)
print(sum(issubclass(type(thing), QObject) for thing in gc.get_objects()))
"""


def test_what_a_worker_imports_makes_no_qt_object():
    done = subprocess.run([sys.executable, "-c", COUNT_QT_OBJECTS], capture_output=True, check=True)
    assert int(done.stdout) == 0


def test_a_model_opened_while_starting_replaces_the_sample_and_gets_every_view(qtbot):
    window, opened = MainWindow(None, ManualScheduler()), []
    qtbot.addWidget(window, before_close_func=MainWindow.close_without_asking)
    window.load_features(lambda: opened.append("the sample"))
    task = window.controller.main_task
    task.check = lambda: None  # as when it is already under way
    window.controller.open(Sources(sample("rnn").model))
    window.controller.wait_until_idle()
    assert not opened
    assert window.controller.preview.layer.kind == "rnn"
    assert {"gates", "causes"} < set(window.view_names)


def test_kernels_are_compiled_ahead_only_when_there_are_none(tmp_path, monkeypatch):
    started = []
    monkeypatch.setenv("GATESCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr("threading.Thread.start", lambda thread: started.append(thread))
    first_start.compile_ahead()
    assert len(started) == 1
    (tmp_path / "kernels").mkdir()
    first_start.compile_ahead()
    assert len(started) == 1
