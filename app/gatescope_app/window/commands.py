"""The Edit, View and Help menus' own actions."""

from dataclasses import replace
from functools import partial

from PySide6.QtGui import QAction, QActionGroup

from gatescope_app.dialogs.help import AboutDialog, ShortcutsDialog
from gatescope_app.dialogs.manual import ManualDialog
from gatescope_app.shell.frame import Shell, always
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import menu_text

THEMES: dict[theme.Mode, str] = {"system": "Follow the &System", "light": "&Light", "dark": "&Dark"}


def add_history_actions(shell: Shell) -> QAction:
    """Returns Undo."""
    controller = shell.controller
    undo = shell.add_action(
        "Edit/history",
        "&Undo",
        controller.undo,
        "Ctrl+Z",
        icon="undo",
        obstacle=lambda: None if controller.history.undo_title else "Nothing to undo.",
    )
    redo = shell.add_action(
        "Edit/history",
        "&Redo",
        controller.redo,
        ("Ctrl+Shift+Z", "Ctrl+Y"),
        icon="redo",
        obstacle=lambda: None if controller.history.redo_title else "Nothing to redo.",
    )
    shell.add_action(
        "Edit/history",
        "Reset &All Edits",
        lambda: controller.set_settings(replace(controller.settings, edits={}), "Reset All Edits"),
        "Ctrl+Shift+R",
        obstacle=lambda: None if controller.settings.edits else "Nothing has been edited.",
    )

    def name_steps() -> None:
        undo.setText(f"&Undo {menu_text(controller.history.undo_title or '')}".strip())
        redo.setText(f"&Redo {menu_text(controller.history.redo_title or '')}".strip())

    controller.settings_changed.connect(name_steps)
    shell.toolbar.addActions([undo, redo])
    return undo


def add_theme_menu(shell: Shell) -> None:
    menu, group = shell.add_menu("View/look", "&Theme"), QActionGroup(shell)
    manager = theme.manager()

    def add(mode: theme.Mode) -> None:
        action = shell.add_action(
            menu, THEMES[mode], lambda: manager.set_mode(mode), obstacle=always, checkable=True
        )
        group.addAction(action)
        menu.aboutToShow.connect(lambda: action.setChecked(manager.mode == mode))

    def switch() -> None:
        manager.set_mode("light" if theme.current().name == "dark" else "dark")

    for mode in THEMES:
        add(mode)
    menu.addSeparator()
    shell.add_action(menu, "S&witch Light and Dark", switch, "Ctrl+Shift+L", obstacle=always)


def add_help_actions(shell: Shell) -> None:
    def show_shortcuts() -> None:
        ShortcutsDialog(shell).open()

    def read(page: str) -> None:
        manual = shell.findChild(ManualDialog) or ManualDialog(shell)
        manual.turn_to(page)
        manual.show()
        manual.raise_()

    for text, page, keys in (
        ("&Manual", "tutorial", "Ctrl+F1"),
        ("&Glossary", "glossary", "Ctrl+F2"),
    ):
        shell.add_action("Help/help", text, partial(read, f"{page}.md"), keys, obstacle=always)
    shell.add_action("Help/help", "&Keyboard Shortcuts", show_shortcuts, "F1", obstacle=always)
    shell.add_action(
        "Help/about",
        "&About Gatescope",
        lambda: AboutDialog(shell).open(),
        "F12",
        obstacle=always,
    )
