import numpy as np
import pytest
from PySide6.QtGui import QPalette

from gatescope.layers import GATES, signals_of
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel
from gatescope_app.widgets.theme.palette import read_theme

THEMES = [read_theme("light"), read_theme("dark")]


def luminance(rgb):
    """As WCAG defines it."""
    srgb = np.asarray(rgb) / 255
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def contrast(*colors):
    dim, bright = sorted(luminance(list(bytes.fromhex(color[1:]))) for color in colors)
    return (bright + 0.05) / (dim + 0.05)


@pytest.mark.parametrize("colors", THEMES, ids=lambda colors: colors.name)
class TestPalette:
    def test_text_is_legible(self, colors):
        for name in ("text", "muted", "good", "warning", "danger"):
            for ground in (colors.window, colors.surface):
                assert contrast(getattr(colors, name), ground) >= 4.4, name

    def test_each_gate_has_a_colour_of_its_own_that_stands_out(self, colors):
        for kind, gates in GATES.items():
            assert len(set(map(colors.signal_color, gates))) == len(gates)
            for signal in signals_of(kind):
                assert contrast(colors.signal_color(signal), colors.surface) >= 3

    def test_maps_can_be_read_by_lightness_alone(self, colors):
        diverging = colors.color_map("diverging")
        halves = diverging[:128], diverging[128:]
        for table in (colors.color_map("sequential"), colors.color_map("error"), *halves):
            assert len(set(np.sign(np.diff(luminance(table[::8]))))) == 1


def test_theme_and_type_size_switch_live(window):
    height = window.status.readout.fontMetrics().height()
    window.commands["Switch Light and Dark"].trigger()
    theme.manager().set_font_scale(1.5)
    window.controller.wait_until_idle()
    assert window.palette().color(QPalette.ColorRole.Window).name() == read_theme("dark").window
    assert window.status.readout.fontMetrics().height() > 1.3 * height


def test_a_label_leaves_no_ink_in_the_margin_that_a_new_text_would_not_wipe(window):
    shown = ElidedLabel("a_g_y", "strong")
    shown.setContentsMargins(0, 0, 0, 4)
    shown.resize(60, shown.sizeHint().height())
    picture = shown.grab().toImage()
    margin = range(shown.contentsRect().bottom() + 1, shown.height())
    assert len({picture.pixel(x, y) for x in range(60) for y in margin}) == 1
