"""A played run as a GIF."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QImage

from gatescope.util.files import atomic_path
from gatescope.util.progress import Progress
from gatescope_app.shell.frame import Shell
from gatescope_app.shell.transport import Transport
from gatescope_app.views.lessons.filming import Filming, stage_area, stage_picture

if TYPE_CHECKING:
    from PIL.Image import Image

#: A longer run has evenly spaced steps, and a larger window is scaled down.
MAX_FRAMES, MAX_PIXELS = 120, 1366 * 640
_LAST_FRAME_MILLISECONDS = 1500
#: Browsers slow down a GIF whose frames are shorter.
_SHORTEST_MILLISECONDS = 20


class GifFilming(Filming):
    """The cursor crosses the steps in sight, at the speed of Play."""

    def __init__(self, shell: Shell, path: Path) -> None:
        controller, transport = shell.controller, shell.part(Transport)
        transport.pause()
        start, stop = controller.time_range
        first, last = math.ceil(start - 0.5), min(math.floor(stop - 0.5), controller.steps - 1)
        count = min(last - first + 1, MAX_FRAMES)
        super().__init__(shell, "Saving the played run", path, count)
        self._steps = np.linspace(first, last, count).round().astype(int).tolist()
        seconds = (last - first + 1) / transport.rate
        self._milliseconds = max(round(100 * seconds / count) * 10, _SHORTEST_MILLISECONDS)
        self._cursor = controller.cursor
        area = stage_area(shell)
        self._scale = min(math.sqrt(MAX_PIXELS / (area.width() * area.height())), 1.0)

    def pose(self, number: int) -> None:
        self._controller.set_cursor(self._steps[number])

    def picture(self) -> QImage:
        return stage_picture(self._shell, self._scale)

    def develop(self, picture: QImage, progress: Progress) -> Image:
        from PIL import Image

        size, content = (picture.width(), picture.height()), bytes(picture.constBits())
        frame = Image.frombytes("RGB", size, content, "raw", "RGB", picture.bytesPerLine())
        return frame.quantize(255, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)

    def write(self, developed: Sequence[Image], path: Path, progress: Progress) -> None:
        def later_frames() -> Iterator[Image]:
            for number, frame in enumerate(developed[1:], 1):
                progress(number / len(developed), path.name)
                yield frame if frame.size == developed[0].size else frame.resize(developed[0].size)

        durations = [self._milliseconds] * (len(developed) - 1) + [_LAST_FRAME_MILLISECONDS]
        with atomic_path(path) as temporary:
            developed[0].save(
                temporary,
                "GIF",
                save_all=True,
                append_images=later_frames(),
                duration=durations,
                loop=0,
            )
            progress(1.0, path.name)

    def restore(self) -> None:
        self._controller.set_cursor(self._cursor)
