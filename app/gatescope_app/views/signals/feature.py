"""Adds the views against time, and the menu entries that go with plots."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, cast

from PySide6.QtGui import QActionGroup

from gatescope_app.controllers.controller import Controller
from gatescope_app.shell import export
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.view import View
from gatescope_app.views.signals import lane_commands, markers, pin_bar, probes, wording
from gatescope_app.views.signals.run_until import Debugger
from gatescope_app.views.signals.state import PlotState

if TYPE_CHECKING:
    from gatescope_app.views.signals.time_view import TimeView

_VIEWS = ("gates", "traces", "saturation", "error")
_SHOWING_KEYS = dict(zip(wording.SHOWINGS, ("R", "Q", "D", "A", "B", "Shift+A"), strict=True))
_RELEASED_NAMES = {"pinned": "Run A", "change": "B − A"}
_ZOOM = 0.5


def install(shell: Shell) -> None:
    state = PlotState.of(shell.controller)
    for name in _VIEWS:
        shell.add_view(name, name.capitalize(), partial(_make_view, name))
    _add_zoom(shell, state)
    _add_options(shell, state)
    _add_lanes(shell)
    _add_traces(shell, state)
    _add_debugger(shell)
    markers.install(shell)
    pin_bar.install(shell)
    _add_probes(shell)
    _add_export(shell)


def _make_view(name: str, controller: Controller) -> View:
    """Imported only now, when the worker has already loaded the kernels that views read with."""
    module = import_module(f"gatescope_app.views.signals.{name}")
    view: View = getattr(module, f"{name.capitalize()}View")(controller)
    return view


def _time_view(shell: Shell) -> "TimeView":
    return cast("TimeView", shell.view(shell.controller.workspace.view))


def _without_lanes(shell: Shell) -> str | None:
    has_lanes = shell.controller.workspace.view in (*_VIEWS, "memory")
    return shell.without_preview() or (None if has_lanes else "This view has no time axis.")


def _add_lanes(shell: Shell) -> None:
    menu = shell.add_menu("View/plots", "L&anes")
    add = partial(shell.add_action, menu, obstacle=partial(_without_lanes, shell))

    def run(command: lane_commands.LaneCommand) -> None:
        view = _time_view(shell)
        if lane := view.selected_lane():
            command.run(view.figure, lane)
        else:
            shell.stage.banner.tell("The selected signal has no lane on show. Select another.")

    for command in lane_commands.COMMANDS:
        add(command.text, partial(run, command), command.shortcut, tip="The selected signal's lane")
    add("Reset Lanes", lambda: _time_view(shell).figure.reset_lanes(), "Shift+H")


def _add_traces(shell: Shell, state: PlotState) -> None:
    controller, add = shell.controller, partial(shell.add_action, "View/plots")

    def fit_values() -> None:
        state.set(fits_values=not state.options.fits_values)

    add(
        "Keep or Release Unit",
        state.toggle_kept,
        "K",
        tip=wording.KEEP_TIP,
        obstacle=lambda: shell.without_preview() or state.keep_obstacle(),
    )
    add(
        "Release All Units",
        lambda: controller.keep_units(()),
        "Shift+K",
        obstacle=lambda: None if controller.kept_units else "No unit is kept.",
    )
    fit = add("Fit Values", fit_values, "V", tip=wording.FIT_TIP, checkable=True)
    fit.setChecked(state.options.fits_values)
    state.options_changed.connect(lambda: fit.setChecked(state.options.fits_values))


def _add_zoom(shell: Shell, state: PlotState) -> None:
    controller, add = shell.controller, partial(shell.add_action, "View/zoom")

    def zoom_units(factor: float) -> None:
        selection = controller.selection
        order = state.order_of(selection.signal).tolist()
        place = order.index(selection.unit) if selection.unit in order else len(order) // 2
        state.zoom_units(factor, (place + 0.5) / len(order))

    def enlarge() -> None:
        _time_view(shell).toggle_enlarged()

    add("Zoom &In", lambda: controller.zoom(_ZOOM), ("+", "=", "Ctrl++"))
    add("Zoom &Out", lambda: controller.zoom(1 / _ZOOM), ("-", "Ctrl+-"))
    add("Zoom In on Units", lambda: zoom_units(_ZOOM), "]")
    add("Zoom Out on Units", lambda: zoom_units(1 / _ZOOM), "[")
    add("&Enlarge Selected Signal", enlarge, "Z", obstacle=partial(_without_lanes, shell))
    add("Zoom to &Fit", state.zoom_to_fit, ("F", "Ctrl+0"))


def _add_options(shell: Shell, state: PlotState) -> None:
    def obstacle(value: str) -> str | None:
        return shell.without_preview() or state.showing_obstacle(value)

    def add_choices(text: str, option: str, view: str, choices: Mapping[str, str]) -> None:
        menu, group = shell.add_menu("View/plots", text), QActionGroup(shell)

        def choose(value: str) -> None:
            state.set(**{option: value})
            if view:
                shell.controller.show_view(view)

        def mark() -> None:
            for value, action in zip(choices, group.actions(), strict=True):
                action.setChecked(value == getattr(state.options, option))

        for value, name in choices.items():
            key = _SHOWING_KEYS[value] if option == "showing" else ""
            action = shell.add_action(
                menu,
                name,
                partial(choose, value),
                key or (),
                obstacle=partial(obstacle, value),
                checkable=True,
                name=_RELEASED_NAMES.get(value, ""),
            )
            group.addAction(action)
        state.options_changed.connect(mark)
        mark()

    def texts(choices: Mapping[str, tuple[str, str]]) -> dict[str, str]:
        return {value: text for value, (text, _) in choices.items()}

    add_choices("&Gates Show", "showing", "gates", texts(wording.SHOWINGS))
    add_choices("Saturation Shows", "saturation", "saturation", texts(wording.SATURATION_FORMS))
    add_choices("Error &Measure", "measure", "error", texts(wording.MEASURES))
    add_choices("&Sort Units", "ordering", "", wording.ORDERINGS)
    add_choices("Input &Look", "input_style", "gates", wording.INPUT_STYLES)
    prediction = shell.add_action(
        "View/plots",
        "Show &Prediction",
        lambda: state.set(prediction=not state.options.prediction),
        tip="The model's output on the time axis of the Gates view",
        checkable=True,
    )
    prediction.setChecked(state.options.prediction)
    state.options_changed.connect(lambda: prediction.setChecked(state.options.prediction))


def _add_debugger(shell: Shell) -> None:
    controller, debugger = shell.controller, Debugger(shell)
    add = partial(shell.add_action, "Run/debug")
    event_tip = "A clip, clamp or wraparound in any signal"
    add("&Next Event", lambda: debugger.step_to_event(False), "N", tip=event_tip)
    add("Pre&vious Event", lambda: debugger.step_to_event(True), "Shift+N", tip=event_tip)
    until = partial(shell.add_action, shell.add_menu("Run/debug", "Run &Until"))
    until("First &Clamp", debugger.first_clamp, "U", tip="The sequence's first clamp or wraparound")
    until("&Error Above a Limit…", lambda: debugger.ask(on_error=True), "E")
    until("&Gate Past a Value…", lambda: debugger.ask(on_error=False), "G")

    def toggle_second_cursor() -> None:
        is_placed = controller.second_cursor is not None
        controller.set_second_cursor(None if is_placed else controller.cursor)

    tip = "Leave a mark at the cursor, and tabulate the changes from it. Shift+click moves it."
    second = add("Second &Cursor", toggle_second_cursor, "S", tip=tip, checkable=True)
    for signal in (controller.cursor_changed, controller.opened):
        signal.connect(lambda: second.setChecked(controller.second_cursor is not None))


def _add_probes(shell: Shell) -> None:
    controller, menu = shell.controller, shell.add_menu("Run/probes", "Pro&be")
    actions = {
        probe: shell.add_action(
            menu,
            probe.text,
            partial(probe.toggle, controller),
            probe.shortcut,
            obstacle=partial(probe.obstacle, controller),
            checkable=True,
        )
        for probe in probes.PROBES
    }

    def mark() -> None:
        for probe, action in actions.items():
            action.setChecked(probe.is_on(controller))

    controller.workspace_changed.connect(mark)
    shell.add_action(
        menu,
        "Force Gate to a &Value…",
        partial(probes.force_to_value, controller),
        "Shift+V",
        obstacle=partial(probes.PROBES[0].obstacle, controller),
    )
    shell.add_action(
        "Edit/options",
        "Edit the Gate's &Bias and Weights…",
        partial(probes.edit_weights, controller),
        "Shift+B",
        obstacle=lambda: None if probes.selected_gate(controller) else "Select a gate first.",
    )
    menu.addSeparator()
    shell.add_action(
        menu,
        "&Remove All Probes",
        lambda: probes.remove_all(controller),
        obstacle=lambda: None if probes.placed(controller) else "There are no probes.",
    )


def _add_export(shell: Shell) -> None:
    def on_current_view(run: Callable[[View], None]) -> None:
        run(shell.view(shell.tabs.current))

    for text, shortcut, run in export.COMMANDS:
        place = "Edit/copy" if run is export.copy_picture else "File/export"
        shell.add_action(place, text, partial(on_current_view, run), shortcut or ())
