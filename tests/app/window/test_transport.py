from collections import Counter

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QScrollBar,
)

from tests.support.window import field, open_layer, press, wait

Key = Qt.Key


def test_keys_move_through_steps_units_and_sequences(window):
    controller = open_layer(window)
    for key, step in ((Key.Key_Right, 1), (Key.Key_End, 29), (Key.Key_Left, 28), (Key.Key_Home, 0)):
        press(window, key)
        assert controller.cursor == window.transport.slider.value() == step
    press(window, Key.Key_Down)
    press(window, Key.Key_PageDown)
    assert (controller.selection.unit, controller.preview.sequence) == (1, 1)
    assert window.transport.sequence.box.text() == "1 / 2"


def test_space_plays_to_the_end_and_stops(window):
    controller = open_layer(window)
    window.transport.slider.setValue(28)
    press(window, Key.Key_Space)
    wait(window, 300)
    assert (controller.cursor, window.transport.is_playing) == (29, False)


def test_a_focused_control_keeps_its_keys_until_escape(window):
    controller = open_layer(window)
    field(window, "layer0.cifg").switch.setFocus()
    press(window, Key.Key_Space)
    assert controller.settings.edits == {"layer0.cifg": True}
    assert not window.transport.is_playing
    row = field(window, "layer0.input_scale")
    before = row.field.value
    row.entry.setFocus()
    press(window, Key.Key_Up)
    assert row.field.value > before
    press(window, Key.Key_Escape)
    press(window, Key.Key_Right)
    assert controller.cursor == 1


def test_tab_goes_down_the_form_in_order(window):
    open_layer(window)
    field(window, "layer0.cifg").switch.setFocus()
    names = []
    for _ in range(9):
        press(window, Key.Key_Tab)
        names.append(window.focusWidget().accessibleName())
    assert names == [
        "Peephole",
        "Projection",
        "Layer norm",
        "Weights and biases",
        "Forget bias +",
        "Every gate",
        "Arithmetic",
        "Precision",
        "Target",
    ]


def test_no_two_actions_share_a_shortcut(window):
    keys = Counter(key.toString() for action in window.actions() for key in action.shortcuts())
    assert [key for key, count in keys.items() if key and count > 1] == []


def test_every_control_has_a_name(window):
    open_layer(window)
    kinds = (QAbstractButton, QAbstractItemView, QAbstractSlider, QAbstractSpinBox, QComboBox)
    controls = [control for kind in (*kinds, QLineEdit) for control in window.findChildren(kind)]
    unnamed = [
        control
        for control in controls
        if control.isVisible()
        and not isinstance(control, QScrollBar | QHeaderView)
        and not isinstance(control.parent(), kinds)
        and not (control.accessibleName() or control.property("text"))
    ]
    assert unnamed == []
