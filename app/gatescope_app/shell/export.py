"""Takes any view away as a picture, and its plotted data as CSV.

A view may narrow the picture to a widget in its `figure` attribute, which may paint itself with
`draw(painter)`. One of the two gives the table, header first, from `plotted_rows()`. The widgets in
the view's `footers` are drawn below the figure.
"""

import csv
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QBuffer, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QContextMenuEvent, QGuiApplication, QImage, QPainter
from PySide6.QtWidgets import QMenu, QWidget

from gatescope.errors import WriteError
from gatescope.util.files import atomic_path, write_atomically
from gatescope.util.progress import Progress, silent
from gatescope_app.controllers.controller import Controller
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.shell.view import View
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import Row, png_bytes

#: Pictures have twice the pixels of the layout, whatever the screen.
PICTURE_SCALE = 2
_CAPTION_HEIGHT = 24


class Annotations(QWidget):
    """What is drawn over a window's views, and belongs in their pictures."""

    def draw_over(self, figure: QWidget, painter: QPainter) -> None:
        """The painter works in the figure's coordinates."""
        raise NotImplementedError


def render_image(view: QWidget) -> QImage:
    image = QImage(picture_size(view) * PICTURE_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(PICTURE_SCALE)
    with QPainter(image) as painter:
        _draw(view, painter)
    return image


def render_svg(view: QWidget) -> bytes:
    from PySide6.QtSvg import QSvgGenerator

    buffer, generator = QBuffer(), QSvgGenerator()
    generator.setOutputDevice(buffer)
    generator.setResolution(view.logicalDpiX())
    generator.setSize(picture_size(view))
    generator.setViewBox(QRect(QPoint(), picture_size(view)))
    generator.setTitle(view.accessibleName() or "Gatescope")
    generator.setDescription("")
    with QPainter(generator) as painter:
        _draw(view, painter)
    return bytes(buffer.data().data())


def picture_size(view: QWidget) -> QSize:
    more = theme.current().scaled(_CAPTION_HEIGHT) + sum(one.height() for one in _footers(view))
    return _figure(view).size() + QSize(0, more)


def caption(view: QWidget) -> str:
    """Says what a picture is of, since it leaves the window's controls and status bar behind."""
    parts = [view.accessibleDescription() or view.accessibleName()]
    if isinstance(view, View) and (preview := view.controller.preview):
        place = f"layer {preview.layer.index}, sequence {preview.sequence}"
        is_plain = view.controller.hides_quantization
        parts += [preview.session.name, place, "" if is_plain else preview.variant.label]
        others = (pin for pin, _ in view.controller.pins.ready if not pin.shares_units)
        parts += [f"{pin.letter}: {pin.model_name}" for pin in others]
    return " | ".join(filter(None, parts))


def save_picture(view: QWidget, path: Path) -> None:
    """As SVG if the name says so, else as PNG."""
    if path.suffix.lower() == ".svg":
        write_atomically(path, render_svg(view))
        return
    write_atomically(path, png_bytes(render_image(view)))


def copy_picture(view: QWidget) -> None:
    QGuiApplication.clipboard().setImage(render_image(view))


def plotted_rows(view: QWidget) -> Iterable[Row]:
    """The view's own, or else its figure's. They hold their data, so a worker may write them."""
    owner: Any = view if hasattr(view, "plotted_rows") else _figure(view)
    rows: Iterable[Row] = owner.plotted_rows()
    return rows


def write_csv(rows: Iterable[Row], path: Path, progress: Progress = silent) -> None:
    # With a byte-order mark, or spreadsheets misread anything beyond ASCII.
    with atomic_path(path) as temporary, temporary.open("w", newline="", encoding="utf-8-sig") as f:
        writer = csv.writer(f)
        for row in rows:
            progress(0.0, path.name)
            writer.writerow([_inert(cell) for cell in row])


def ask_and_save_picture(view: View, suffix: str) -> None:
    def save(path: Path) -> None:
        try:
            save_picture(view, path)
        except WriteError as error:
            view.controller.report(error)

    _ask(view, f"{suffix.upper()} picture", (suffix,), save)


def ask_and_save_for_print(view: View) -> None:
    """In the light theme, whichever the window has."""

    def save(path: Path) -> None:
        themes = theme.manager()
        mode = themes.mode
        themes.set_mode("light")
        try:
            save_picture(view, path)
        except WriteError as error:
            view.controller.report(error)
        finally:
            themes.set_mode(mode)

    _ask(view, "picture for print", ("png", "svg"), save)


def ask_and_save_data(view: View) -> None:
    rows, jobs = plotted_rows(view), view.controller.jobs

    def save(path: Path) -> None:
        write = partial(write_csv, rows, path)
        jobs.submit(f"save {path}", write, lambda _: None, title="Saving the plotted data")

    _ask(view, "CSV table", ("csv",), save)


#: Each command's text, its shortcut, and what it does to a view.
COMMANDS: tuple[tuple[str, str, Callable[[View], None]], ...] = (
    ("Copy &Picture", "Ctrl+Shift+C", copy_picture),
    ("Save Picture as P&NG…", "Ctrl+Shift+P", lambda view: ask_and_save_picture(view, "png")),
    ("Save Picture as S&VG…", "", lambda view: ask_and_save_picture(view, "svg")),
    ("Save Light Picture for Print…", "", ask_and_save_for_print),
    ("Save Plotted Data as &CSV…", "", ask_and_save_data),
)


def fill_menu(menu: QMenu, view: View) -> None:
    """Add the commands to a view's context menu."""
    for text, _, run in COMMANDS:
        menu.addAction(text, partial(run, view))


def show_menu(view: View, event: QContextMenuEvent, menu: QMenu | None = None) -> None:
    """A context menu of the commands, after any that `menu` has."""
    menu = menu or QMenu(view)
    menu.aboutToHide.connect(menu.deleteLater)
    fill_menu(menu, view)
    menu.popup(event.globalPos())


def file_stem(controller: Controller) -> str:
    """What the names of saved pictures and reports start with."""
    model = controller.workspace.sources.model
    return model.stem if model else "gatescope"


def _figure(view: QWidget) -> QWidget:
    return getattr(view, "figure", view)


def _footers(view: QWidget) -> list[QWidget]:
    return [footer for footer in getattr(view, "footers", ()) if not footer.isHidden()]


def _draw(view: QWidget, painter: QPainter) -> None:
    figure, colors, whole = _figure(view), theme.current(), QRect(QPoint(), picture_size(view))
    painter.fillRect(whole, colors.surface)
    strip = whole.adjusted(theme.SPACE, 0, -theme.SPACE, 0)
    strip.setHeight(colors.scaled(_CAPTION_HEIGHT))
    painter.setFont(theme.font(0.92))
    painter.setPen(colors.muted)
    text = painter.fontMetrics().elidedText(
        caption(view), Qt.TextElideMode.ElideMiddle, strip.width()
    )
    painter.drawText(strip, Qt.AlignmentFlag.AlignVCenter, text)
    painter.translate(0, strip.height())
    if draw := getattr(figure, "draw", None):
        draw(painter)
    else:
        QWidget.render(figure, painter, QPoint())
    top = figure.height()
    for footer in _footers(view):
        footer.render(painter, QPoint(0, top), renderFlags=QWidget.RenderFlag(0))
        top += footer.height()
    for annotations in view.window().findChildren(Annotations):
        annotations.draw_over(figure, painter)


def _ask(view: View, kind: str, suffixes: tuple[str, ...], then: Callable[[Path], None]) -> None:
    stem = file_stem(view.controller)
    name = f"{stem}-{(view.accessibleName() or view.controller.workspace.view).lower()}"
    endings = tuple(f".{suffix}" for suffix in suffixes)
    start = Path(name + endings[0])
    choose_path(view, f"Save {kind}", then, {kind: endings}, mode="save", start=start)


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text, such as a tensor's name, as a formula."""
    if not isinstance(cell, str) or not cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return cell
    try:
        float(cell)
    except ValueError:
        return f"'{cell}"
    return cell
