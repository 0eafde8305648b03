"""A theme's colours, as read from resources/themes."""

from functools import cache
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from gatescope.util.files import bundled

ThemeName = Literal["light", "dark"]
#: Gates use "sequential"; signed values "diverging", centred on zero; errors "error".
MapName = Literal["sequential", "diverging", "error"]

#: Margins and gaps, in logical pixels. Use these or their multiples.
SPACE = 8
GAP = 4


class Theme(msgspec.Struct, frozen=True):
    """The colours of the window, each as "#rrggbb", and the scale of its type."""

    name: ThemeName
    window: str  # bars and docks
    surface: str  # plots, tables and fields
    raised: str  # buttons, hovered rows and headers
    border: str
    grid: str
    text: str
    muted: str  # axis labels and secondary text
    disabled: str
    accent: str
    on_accent: str
    selection: str  # the background of a selected row
    good: str
    warning: str  # also marks what-if results and edited fields
    danger: str  # measured harm, and failures
    reference: str  # the float curve
    quantized: str
    pinned: str  # run A
    later_pins: dict[str, str]  # by letter
    cursor: str
    second_cursor: str
    signals: dict[str, str]
    maps: dict[MapName, tuple[str, ...]]  # evenly spaced stops
    font_scale: float = 1.0

    def signal_color(self, signal: str) -> str:
        """The one colour of a gate or signal. A gate's sum shares it."""
        return self.signals.get(signal.removesuffix("_sum"), self.signals["output"])

    def pin_color(self, letter: str) -> str:
        return self.later_pins.get(letter, self.pinned)

    def saturation_color(self, is_harmful: bool) -> str:
        """Saturation is neutral until it is measured to do harm."""
        return self.danger if is_harmful else self.muted

    def color_map(self, name: MapName) -> NDArray[np.uint8]:
        """A read-only table [256, 3] of red, green and blue."""
        return _interpolate(self.maps[name])

    def scaled(self, pixels: float) -> int:
        """A length that holds text, grown with the type in presentation mode."""
        return round(pixels * self.font_scale)


@cache
def read_theme(name: ThemeName) -> Theme:
    path = bundled("resources") / "themes" / f"{name}.toml"
    return msgspec.toml.decode(path.read_bytes(), type=Theme)


@cache
def _interpolate(stops: tuple[str, ...]) -> NDArray[np.uint8]:
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    at, known = np.linspace(0, 1, 256), np.linspace(0, 1, len(stops))
    table = np.stack([np.interp(at, known, channel) for channel in channels], axis=1)
    colors: NDArray[np.uint8] = table.round().astype(np.uint8)
    colors.flags.writeable = False
    return colors
