"""Hiding, moving and resizing lanes, from the menus and by key."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from gatescope_app.models.workspace import LaneArrangement

if TYPE_CHECKING:
    from gatescope_app.widgets.plot_stack import Lane, PlotStack

_GROWTH = 1.4


@dataclass(frozen=True)
class LaneCommand:
    text: str
    shortcut: str
    run: Callable[["PlotStack", "Lane"], None]


def _hide(stack: "PlotStack", lane: "Lane") -> None:
    if len(stack.lanes) > 1:
        stack.set_shown(lane, False)


def _move(by: int, stack: "PlotStack", lane: "Lane") -> None:
    place = min(max(stack.lanes.index(lane) + by, 0), len(stack.lanes) - 1)
    stack.move_lane(lane, stack.lanes[place])


COMMANDS = (
    LaneCommand("Hide Lane", "H", _hide),
    LaneCommand("Move Lane Up", "Alt+Up", partial(_move, -1)),
    LaneCommand("Move Lane Down", "Alt+Down", partial(_move, 1)),
    LaneCommand(
        "Make Lane Taller", "Alt+Shift+Up", lambda stack, lane: stack.scale_lane(lane, _GROWTH)
    ),
    LaneCommand(
        "Make Lane Lower", "Alt+Shift+Down", lambda stack, lane: stack.scale_lane(lane, 1 / _GROWTH)
    ),
)


def add_for_lane(menu: QMenu, stack: "PlotStack", lane: "Lane") -> None:
    """Add what can be done to one lane."""
    text = "Restore Height" if lane is stack.enlarged else "Enlarge Lane"
    menu.addAction(text, partial(_run_on, stack, lane.name, type(stack).toggle_enlarged))
    for command in COMMANDS if len(stack.lanes) > 1 else ():
        menu.addAction(command.text, partial(_run_on, stack, lane.name, command.run))


def add_switches(menu: QMenu, stack: "PlotStack") -> None:
    """Add a tick for each lane, and the way back to how they came."""

    def show(name: str, is_shown: bool) -> None:
        if lane := stack.all_lanes.get(name):
            stack.set_shown(lane, is_shown)

    for name in stack.arrangement.ordered(list(stack.all_lanes)):
        action, lane = menu.addAction(name.capitalize()), stack.all_lanes[name]
        action.setCheckable(True)
        action.setChecked(lane in stack.lanes)
        action.setEnabled(stack.lanes != [lane])
        action.triggered.connect(lambda is_shown, name=name: show(name, is_shown))
    menu.addSeparator()
    is_changed = stack.arrangement != LaneArrangement() or stack.enlarged is not None
    menu.addAction("Reset Lanes", stack.reset_lanes).setEnabled(is_changed)


def _run_on(stack: "PlotStack", name: str, run: Callable[["PlotStack", "Lane"], None]) -> None:
    """By name, since a result may replace the lanes while a menu is open."""
    if (lane := stack.all_lanes.get(name)) and lane in stack.lanes:
        run(stack, lane)
