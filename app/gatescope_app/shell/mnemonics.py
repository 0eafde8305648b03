"""The underlined letters of menus, settled here because features do not know of each other."""

import re

from PySide6.QtWidgets import QMenu

_MARK = re.compile("&&|&(.)")


def assign_mnemonics(menu: QMenu) -> None:
    """Give each entry of a menu and its submenus a letter of its own, as far as they go round.

    Entries without a shortcut choose first, since the letter is their only key.
    """
    entries = [action for action in menu.actions() if action.text()]
    taken = {""}
    for has_shortcut in (False, True):
        group = [action for action in entries if bool(action.shortcuts()) == has_shortcut]
        for action in sorted(group, key=lambda action: not mnemonic(action.text())):
            if mnemonic(action.text()) in taken:
                action.setText(_marked(action.text(), taken))
            taken.add(mnemonic(action.text()))
    for submenu in filter(None, map(QMenu.menuInAction, entries)):
        assign_mnemonics(submenu)


def mnemonic(text: str) -> str:
    """The marked letter in lower case, or ""."""
    return "".join(_MARK.findall(text))[:1].lower()


def _marked(text: str, taken: set[str]) -> str:
    """The text with its mark on a free letter: the first of a word, if there is one."""
    plain = _MARK.sub(lambda mark: mark[1] or mark[0], text)
    for pattern in (r"\b[A-Za-z0-9]", "[A-Za-z0-9]"):
        for letter in re.finditer(pattern, plain):
            if letter[0].lower() not in taken:
                return f"{plain[: letter.start()]}&{plain[letter.start() :]}"
    return plain
