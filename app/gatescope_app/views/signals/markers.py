"""Naming steps, and going from one named step to the next."""

from PySide6.QtWidgets import QLineEdit, QMenu, QWidget

from gatescope_app.controllers.controller import Controller
from gatescope_app.dialogs.base import Dialog, FieldForm
from gatescope_app.shell.frame import Shell

_LONGEST_NAME = 60


class MarkerDialog(Dialog):
    """Asks for the name of a step, which may have one already."""

    def __init__(self, parent: QWidget, controller: Controller, step: int) -> None:
        marked = controller.marked_steps
        sentence = f"A marker names step {step:,} of this sequence in every plot."
        super().__init__(parent, "Marker", sentence, "Rename" if step in marked else "Add")
        usual = marked.get(step, f"Marker {len(marked) + 1}")
        self.name = FieldForm(self.content).add("Name", QLineEdit(usual, maxLength=_LONGEST_NAME))
        self.accepted.connect(lambda: controller.mark(step, self.name.text().strip() or usual))

    def open(self) -> None:
        super().open()
        self.name.setFocus()
        self.name.selectAll()


def install(shell: Shell) -> None:
    controller, menu = shell.controller, shell.add_menu("Run/debug", "Mar&kers")

    def visit(backward: bool) -> None:
        """Round and round."""
        steps, cursor = sorted(controller.marked_steps, reverse=backward), controller.cursor
        ahead = (step for step in steps if (step < cursor if backward else step > cursor))
        controller.set_cursor(next(ahead, steps[0]))

    def remove_nearest() -> None:
        controller.mark(
            min(controller.marked_steps, key=lambda s: abs(s - controller.cursor)), None
        )

    def unmarked() -> str | None:
        reason = None if controller.marked_steps else "This sequence has no markers."
        return shell.without_preview() or reason

    def ask() -> None:
        MarkerDialog(shell, controller, controller.cursor).open()

    shell.add_action(menu, "Mark This Step…", ask, "L", tip="Name the cursor's step")
    shell.add_action(menu, "Next Marker", lambda: visit(False), "J", obstacle=unmarked)
    shell.add_action(menu, "Previous Marker", lambda: visit(True), "Shift+J", obstacle=unmarked)
    shell.add_action(menu, "Remove Nearest Marker", remove_nearest, "Shift+L", obstacle=unmarked)


def fill_menu(menu: QMenu, parent: QWidget, controller: Controller, step: int) -> None:
    """Add what can be done at one step."""
    is_marked = step in controller.marked_steps
    text = "Rename Marker…" if is_marked else f"Mark Step {step:,}…"
    menu.addAction(text, lambda: MarkerDialog(parent, controller, step).open())
    if is_marked:
        menu.addAction("Remove Marker", lambda: controller.mark(step, None))
