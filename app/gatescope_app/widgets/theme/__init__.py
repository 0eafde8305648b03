"""One palette, spacing and type for widgets, plots and icons."""

from gatescope_app.widgets.theme.palette import GAP, SPACE, MapName, Theme, ThemeName
from gatescope_app.widgets.theme.styling import Mode, current, font, icon, manager

__all__ = [
    "GAP",
    "SPACE",
    "MapName",
    "Mode",
    "Theme",
    "ThemeName",
    "current",
    "font",
    "icon",
    "manager",
]
