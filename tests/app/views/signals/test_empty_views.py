import pytest

from gatescope_app.shell.export import plotted_rows, save_picture
from tests.support.window import open_layer


@pytest.mark.parametrize("name", ["gates", "saturation", "error"])
def test_a_view_that_has_not_been_filled_yet_can_be_saved(window, tmp_path, name):
    open_layer(window).show_view("cell")
    view = type(window.view(name))(window.controller)
    view.setParent(window)
    assert not view.figure.lanes
    for file in ("empty.png", "empty.svg"):
        save_picture(view, tmp_path / file)
        assert (tmp_path / file).stat().st_size
    assert len(list(plotted_rows(view))) == 1
