"""The views are grouped, and keep their names and keys."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.window import open_layer, press


def texts(bar):
    return [bar.tabText(k) for k in range(bar.count())]


def click(bar, text):
    place = bar.tabRect(texts(bar).index(text)).center()
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=place)


def test_a_group_returns_to_the_view_last_seen_in_it(window):
    controller, tabs = open_layer(window), window.tabs
    click(tabs.groups, "Quantization")
    assert texts(tabs.members) == ["Error", "Saturation", "Ranges", "Weights"]
    click(tabs.members, "Ranges")
    click(tabs.groups, "Signals")
    assert controller.workspace.view == "gates"
    click(tabs.groups, "Quantization")
    assert controller.workspace.view == "ranges"
    assert window.view("ranges").isVisible()


def test_the_released_keys_open_the_same_views(window):
    open_layer(window)
    released = ("gates", "saturation", "error", "ranges", "weights", "sequences", "causes", "cell")
    for number, name in enumerate(released, 1):
        press(window, str(number), Qt.KeyboardModifier.ControlModifier)
        members = window.tabs.members
        assert window.tabs.current == members.tabData(members.currentIndex()) == name


def test_the_right_column_grows_back_after_a_narrow_window_has_squeezed_it(window):
    controller, dock = open_layer(window), window.docks["cell"]
    widths = []
    for width in (1366, 940, 1366):
        window.resize(width, 720)
        controller.wait_until_idle()
        widths.append(dock.width())
    assert widths[0] == widths[2] > widths[1] + 20
