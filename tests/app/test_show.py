"""`Session.show`, which hands a session to the window in another process."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gatescope import GatescopeError, Session
from gatescope.api.jobs import show
from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.api.workspace_file import read_workspace, write_workspace
from gatescope_app.models.workspace import Selection, Workspace

X = np.load(sample("lstm").input)[:3]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    ("key", "given", "precision"),
    [
        ("lstm", {"input": X, "labels": [2, 0, 1], "edits": {"layer0.cell_clip": 1.0}}, "int8"),
        ("rnn", {"input": {"x": X}, "precision": "shipped", "gain": 0.5}, "shipped"),
        ("lstm_int8", {"input": [X[0], X[1, :40]], "pad": True, "runtime": "tflm"}, "shipped"),
    ],
)
def test_the_window_gets_bytes_arrays_and_settings(
    window, temporary, monkeypatch, key, given, precision
):
    monkeypatch.setattr(show, "WINDOW_COMMAND", (sys.executable, "-c", "print('up')"))
    chosen = sample(key)
    reference = chosen.reference and chosen.reference.read_bytes()
    session = Session(chosen.model.read_bytes(), reference=reference, **given)
    session.show(wait=True)
    (workspace,) = temporary.glob("*/*.gatescope")
    window.document.open(workspace)
    window.controller.wait_until_idle()
    shown, settings = window.controller.session, window.controller.settings
    assert (settings.precision, settings.edits) == (precision, given.get("edits", {}))
    assert settings.runtime == given.get("runtime")
    assert (shown.reference is None) == (reference is None)
    np.testing.assert_equal(shown.data.labels, session.data.labels)
    np.testing.assert_equal(dict(shown.with_settings(session.settings).run()), dict(session.run()))


def test_a_workspace_keeps_its_view_and_selection(tmp_path, temporary, monkeypatch):
    monkeypatch.setattr(show, "WINDOW_COMMAND", (sys.executable, "-c", "print('up')"))
    saved = Workspace(Sources(sample("lstm").model), selection=Selection(unit=3), view="error")
    write_workspace(saved, tmp_path / "work.gatescope")
    Session(tmp_path / "work.gatescope", X).show(wait=True)
    shown = read_workspace(next(temporary.glob("*/*.gatescope")), Workspace)
    assert (shown.selection.unit, shown.view, shown.settings) == (3, "error", saved.settings)


def test_it_returns_once_the_real_window_is_up(monkeypatch):
    start, started = show._start, []
    monkeypatch.setattr(show, "_start", lambda *a: started.append(start(*a)) or started[0])
    Session(sample("lstm").model, X).show()
    try:
        assert started[0].poll() is None
        assert Path(started[0].args[-1]).exists()
    finally:
        started[0].kill()
        started[0].wait()


@pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")
def test_without_a_display_it_says_so_and_leaves_nothing(temporary, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(GatescopeError, match="there is no display"):
        Session(sample("lstm").model, X).show()
    assert not list(temporary.iterdir())
