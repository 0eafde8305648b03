"""Records the pictures in docs/images from the real window. It needs no display.

.venv/bin/python docs/record_pictures.py [FOLDER]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageQt
from PySide6.QtWidgets import QAbstractButton, QWidget

from gatescope.api.samples import sample
from gatescope.api.sources import Sources
from gatescope.edits.settings import Settings
from gatescope_app.views.diagnosis.findings import FindingsView
from gatescope_app.views.diagnosis.service import DiagnosisService
from gatescope_app.views.lessons.library import lesson
from gatescope_app.views.lessons.player import Player
from gatescope_app.views.repair.quantize_dialog import QuantizeDialog
from gatescope_app.views.repair.tune_dialog import TuneDialog
from gatescope_app.views.settings.panel import ModelPanel
from gatescope_app.widgets import theme
from gatescope_app.window.launch import collect_garbage_on_ui_thread, start_qt
from gatescope_app.window.main import MainWindow

STILL_SIZE, TOUR_SIZE = (1400, 840), (1280, 720)
TOUR_BYTES = 2_000_000
UNCHANGED = 255  # the palette's last entry, which is left free to be transparent

#: A picture, and how many milliseconds it stays.
Frame = tuple[Image.Image, int]


class Studio:
    """A window that remembers nothing, and ways to pose it."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.window = MainWindow()
        self.controller = self.window.controller
        self.window.resize(*size)
        self.window.install_features()
        self.window.show()

    def open(self, key: str, view: str, *panels: str, **selection: int | str) -> None:
        self.controller.open(Sources.of_sample(sample(key)))
        self.controller.wait_until_idle()
        self.controller.select(**selection)
        self.show(view, *panels)

    def show(self, view: str, *panels: str) -> None:
        """The first of the panels that share a place is in front."""
        self.controller.show_view(view)
        for name, dock in self.window.docks.items():
            dock.setVisible(name in panels)
        self.controller.wait_until_idle()
        for name in reversed(panels):
            self.window.docks[name].raise_()

    def picture(self, widget: QWidget | None = None) -> Image.Image:
        widget = widget or self.window
        self.controller.wait_until_idle()
        DiagnosisService.of(self.controller).want(at_once=True)
        for _ in range(3):  # a view learns its size when painted, and may then ask for more
            self.controller.wait_until_idle()
            pixmap = widget.grab()
        return ImageQt.fromqpixmap(pixmap).convert("RGB")

    def click(self, button: QAbstractButton, stay: int) -> Iterator[Frame]:
        """A ring stands in for the pointer."""
        ringed = self.picture()
        corner = button.mapTo(self.window, button.rect().topLeft())
        width = min(button.width(), button.sizeHint().width())
        box = (
            corner.x() - 4,
            corner.y() - 4,
            corner.x() + width + 4,
            corner.y() + button.height() + 4,
        )
        ImageDraw.Draw(ringed).rounded_rectangle(box, 8, outline=theme.current().danger, width=3)
        yield ringed, 700
        button.click()
        yield self.picture(), stay

    def play(self, steps: range) -> Iterator[Frame]:
        for step in steps:
            self.controller.set_cursor(step)
            yield self.picture(), 130


def stills(studio: Studio) -> Iterator[tuple[str, Image.Image]]:
    window = studio.window
    studio.open("clipped", "traces", *window.docks, sequence=77, signal="cell", unit=7, step=52)
    window.docks["findings"].raise_()
    yield "window", studio.picture()
    studio.open("clipped", "gates", sequence=77, signal="cell", unit=7, step=60)
    yield "gates", studio.picture()
    studio.show("causes", "model", "findings")
    yield "causes", studio.picture()
    studio.open("miscalibrated", "ranges", "model", "findings", signal="input")
    yield "ranges", studio.picture()
    window.commands["Tune"].trigger()
    dialog = window.part(TuneDialog)
    yield "tune", studio.picture(dialog)
    dialog.reject()
    studio.open("gru", "gates")
    window.commands["Quantize"].trigger()
    sizes = window.part(QuantizeDialog)
    yield "quantize", studio.picture(sizes)
    sizes.reject()
    studio.open("four_options", "cell", "arithmetic", signal="cell", unit=7, step=20)
    yield "cell", studio.picture()
    yield "memory", rivals(studio)
    studio.open("characters", "units", sequence=1, signal="cell", unit=38, step=220)
    studio.controller.set_second_cursor(197)
    yield "units", studio.picture()
    window.part(Player).go_to(lesson("gates"), 5, is_answer=True)
    yield "lesson", studio.picture()


def rivals(studio: Studio) -> Image.Image:
    """Three cells' gradients on one input, in float."""
    controller = studio.controller
    studio.show("memory")
    for key in ("recall_rnn", "recall_gru", "recall_lstm"):
        is_first = key == "recall_rnn"
        controller.pins.add(None if is_first else controller.preview)
        controller.open(Sources.of_sample(sample(key)), Settings(), keeps_pins=not is_first)
        controller.wait_until_idle()
    return studio.picture()


def tour(studio: Studio) -> Iterator[Frame]:
    window = studio.window
    studio.open("lstm", "gates", "model", "cell", "arithmetic", unit=27, step=48)
    yield studio.picture(), 900
    yield from studio.play(range(49, 72))

    studio.show("cell", "model")
    yield studio.picture(), 1000
    for option in ("cifg", "peephole", "layer_norm"):
        row = window.part(ModelPanel).form.row(f"layer0.{option}")
        yield from studio.click(row.findChild(QAbstractButton), 1200)

    studio.open("clipped", "gates", "model", "findings")
    yield studio.picture(), 1800
    yield from studio.click(window.part(FindingsView).cards[0].show_button, 2200)
    yield from studio.click(window.part(FindingsView).cards[0].fix_button, 2500)
    yield rivals(studio), 3000


def save_tour(frames: list[Frame], path: Path) -> None:
    """Each frame holds only the pixels that changed, in a palette of its own, undithered."""
    pictures = [picture for picture, _ in frames]
    changes = [_indexed(pictures[0]), *map(_change, pictures, pictures[1:])]
    durations = [duration for _, duration in frames]
    changes[0].save(
        path, save_all=True, append_images=changes[1:], duration=durations, loop=0, disposal=1
    )
    if path.stat().st_size > TOUR_BYTES:
        sys.exit(f"{path} is larger than {TOUR_BYTES:,} bytes; shorten the tour")


def _indexed(picture: Image.Image) -> Image.Image:
    return picture.quantize(UNCHANGED, Image.Quantize.MEDIANCUT, kmeans=1, dither=Image.Dither.NONE)


def _change(before: Image.Image, after: Image.Image) -> Image.Image:
    differs = ImageChops.difference(before, after).point(lambda v: 255 * bool(v)).convert("L")
    change = _indexed(after)
    change.paste(UNCHANGED, mask=differs.point(lambda v: 255 * (v == 0)))
    change.info["transparency"] = UNCHANGED
    return change


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    start_qt(offscreen=True)
    theme.manager().set_mode("light")
    with collect_garbage_on_ui_thread():
        studio = Studio(STILL_SIZE)
        for name, picture in stills(studio):
            _indexed(picture).save(folder / f"{name}.png", optimize=True)
        studio.window.close_without_asking()
        studio = Studio(TOUR_SIZE)
        frames = list(tour(studio))
        studio.window.close_without_asking()
    save_tour(frames, folder / "tour.gif")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "images")
