"""Everything can be reached without a mouse, and has a name for screen readers."""

import re
from collections import Counter
from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAction, QShortcut
from PySide6.QtWidgets import QDialog, QFileDialog, QMenu, QWidget

from gatescope_app.shell.keys import key_sequence
from gatescope_app.shell.mnemonics import mnemonic
from tests.support.window import open_layer, open_sample


def menus(parent):
    """The entries of a menu or menu bar, and of each below it."""
    entries = [action for action in parent.actions() if action.text()]
    yield entries
    for submenu in filter(None, map(QMenu.menuInAction, entries)):
        submenu.aboutToShow.emit()
        yield from menus(submenu)


def repeated(items):
    return {item for item, count in Counter(items).items() if count > 1}


def unnamed_controls(root):
    found = set()
    for widget in root.findChildren(QWidget):
        takes_focus = widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value
        if takes_focus and widget.isVisible() and not widget.focusProxy():
            name = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
            if not (name or widget.accessibleName()):
                found.add(f"{type(widget).__name__} in {type(widget.parent()).__name__}")
    return found


def test_every_command_is_in_a_menu_with_a_shortcut_or_a_mnemonic(window):
    entries = [action for menu in menus(window.menuBar()) for action in menu]
    assert [name for name, action in window.commands.items() if action not in entries] == []
    keyless = [a for a in entries if not (a.shortcuts() or mnemonic(a.text()))]
    assert [a.text() for a in keyless if a in window.commands.values()] == []


def test_no_menu_has_a_mnemonic_twice(window):
    clashes = []
    for entries in menus(window.menuBar()):
        twice = repeated(filter(None, (mnemonic(action.text()) for action in entries)))
        clashes += [action.text() for action in entries if mnemonic(action.text()) in twice]
    assert clashes == []


def test_no_two_shortcuts_clash(window):
    open_layer(window)
    for name in window.view_names:
        window.view(name)
    keys = [key for action in window.findChildren(QAction) for key in action.shortcuts()]
    keys += [key for shortcut in window.findChildren(QShortcut) for key in shortcut.keys()]  # noqa: SIM118
    bar = [f"Alt+{mnemonic(action.text()).upper()}" for action in window.menuBar().actions()]
    assert repeated([*(key.toString() for key in keys if not key.isEmpty()), *bar]) == set()


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_no_shortcut_is_the_system_s_own(window, monkeypatch, system):
    keys = [key.toString() for a in window.findChildren(QAction) for key in a.shortcuts()]
    monkeypatch.setattr("gatescope_app.shell.keys.sys", SimpleNamespace(platform=system))
    there = [key_sequence(key).toString() for key in keys]
    taken = {"win32": r"Ctrl\+Alt\+.*", "darwin": r"Ctrl\+([MH]|F5|Shift\+\d)|F11|Alt\+[A-Z]"}
    assert [key for key in there if re.fullmatch(taken[system], key)] == []
    assert repeated(filter(None, there)) == set()


def test_controls_of_views_and_docks_have_names(window):
    controller, unnamed = open_sample(window, "clipped"), set()
    for name in window.view_names:
        controller.show_view(name)
        controller.wait_until_idle()
        unnamed |= unnamed_controls(window)
    for dock in window.docks.values():
        dock.show()
        dock.raise_()
        controller.wait_until_idle()
        unnamed |= unnamed_controls(window)
    assert unnamed == set()


def test_controls_of_dialogs_have_names(window):
    open_sample(window, "rnn")
    unnamed, titles = set(), set()
    for name, action in window.commands.items():
        if action.text().endswith("…") or name in ("Keyboard Shortcuts", "About Gatescope"):
            action.trigger()
            for dialog in (found for found in window.findChildren(QDialog) if found.isVisible()):
                if not isinstance(dialog, QFileDialog):
                    titles.add(dialog.windowTitle())
                    unnamed |= unnamed_controls(dialog)
                dialog.reject()
    assert unnamed == set()
    assert len(titles) >= 7


def test_the_key_of_a_panel_behind_another_raises_it_before_it_closes_it(window):
    controller = open_layer(window)
    dock = window.docks["support"]
    states = []
    for _ in range(3):
        dock.toggleViewAction().trigger()
        controller.wait_until_idle()
        states.append(not dock.visibleRegion().isEmpty())
    assert states == [True, False, True]
