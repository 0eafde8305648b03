"""Adds the Memory view, and its menu entries."""

from functools import partial
from typing import TYPE_CHECKING, cast

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.view import View
from gatescope_app.views.memory.wording import LOG_TIP, SUBJECTS, ZOOM_TIP
from gatescope_app.views.signals.state import PlotState

if TYPE_CHECKING:
    from gatescope_app.views.memory.page import MemoryView

_PAST_ANY_END = 1 << 62


def install(shell: Shell) -> None:
    controller, state = shell.controller, PlotState.of(shell.controller)

    def make_view(controller: Controller) -> View:
        from gatescope_app.views.memory.page import MemoryView

        return MemoryView(controller)

    def choose(**options: str) -> None:
        state.set(**options)
        controller.show_view("memory")
        _leave_first_step(controller)

    def toggle_log() -> None:
        choose(memory_scale="linear" if state.options.memory_scale == "log" else "log")

    shell.add_view("memory", "Memory", make_view)
    menu = shell.add_menu("View/plots", "Memor&y Of")
    subjects = {
        value: shell.add_action(
            menu,
            text.title(),
            partial(choose, memory_of=value),
            tip=tip,
            checkable=True,
            name=f"Memory of {text.title()}",
        )
        for value, (text, tip) in SUBJECTS.items()
    }
    menu.addSeparator()
    log = shell.add_action(menu, "Log Colours", toggle_log, tip=LOG_TIP, checkable=True)

    shell.add_action(
        "View/zoom",
        "Zoom to Memory",
        lambda: cast("MemoryView", shell.view("memory")).zoom_to_memory(),
        "Shift+F",
        tip=ZOOM_TIP,
        obstacle=lambda: shell.without_preview() or _elsewhere(controller),
    )

    def mark() -> None:
        for value, action in subjects.items():
            action.setChecked(value == state.options.memory_of)
        log.setChecked(state.options.memory_scale == "log")

    mark()
    for signal in (state.options_changed, menu.triggered):
        signal.connect(mark)
    for signal in (controller.opened, shell.tabs.chosen, shell.commands["Memory"].triggered):
        signal.connect(lambda: _leave_first_step(controller))


def _elsewhere(controller: Controller) -> str | None:
    return None if controller.workspace.view == "memory" else "Open the Memory view first."


def _leave_first_step(controller: Controller) -> None:
    """Nothing comes before step 0, so someone who arrives there is taken to the last step."""
    session = controller.session
    if session is None or _elsewhere(controller):
        return
    is_backward = session.model.layers[controller.selection.layer].cells[0].reverse
    if not (controller.viewpoint.cursor or controller.is_zoomed or is_backward):
        controller.select(step=_PAST_ANY_END)
