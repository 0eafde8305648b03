"""Lanes of maps and curves on one time axis. Nothing here knows what is being plotted."""

from gatescope_app.widgets.plot_stack.colors import ColorScale, FlagColors
from gatescope_app.widgets.plot_stack.curves import (
    BarLane,
    Curve,
    CurveLane,
    Guide,
    covering,
    steps_text,
)
from gatescope_app.widgets.plot_stack.heat_map import MapLane, coarser
from gatescope_app.widgets.plot_stack.lane import Lane, Note, PlottedValue
from gatescope_app.widgets.plot_stack.pointer import Pointer
from gatescope_app.widgets.plot_stack.stack import PlotStack

__all__ = [
    "BarLane",
    "ColorScale",
    "Curve",
    "CurveLane",
    "FlagColors",
    "Guide",
    "Lane",
    "MapLane",
    "Note",
    "PlotStack",
    "PlottedValue",
    "Pointer",
    "coarser",
    "covering",
    "steps_text",
]
