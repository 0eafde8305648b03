"""The manual, read from the Markdown pages that ship with the program."""

import re
from collections.abc import Iterator

from PySide6.QtCore import QSignalBlocker, QSize, Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QImage,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextTable,
)
from PySide6.QtWidgets import QLineEdit, QListWidget, QTextBrowser, QWidget

from gatescope.util.files import bundled
from gatescope_app.dialogs.base import Dialog
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, named, row, set_role
from gatescope_app.widgets.theme import GAP, SPACE

_FIRST_PAGES = ("tutorial.md", "window.md", "lessons.md", "glossary.md")
_SAMPLES_PAGE = "../sample_models/README.md"
#: The character that stands for a picture in a text document.
_PICTURE = "\ufffc"
_PICTURE_WIDTH = 620


class ManualDialog(Dialog):
    """It is not modal, so that the tutorial can be followed in the window beside it."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Manual")
        self._folder, scaled = bundled("docs"), theme.current().scaled
        names = (
            *_FIRST_PAGES,
            *sorted(path.name for path in self._folder.glob("*.md")),
            _SAMPLES_PAGE,
        )
        self._texts = {name: (self._folder / name).read_text("utf-8") for name in names}
        self._names = list(self._texts)
        self.pages = named(QListWidget(), "Pages")
        self.pages.addItems([text.partition("\n")[0].lstrip("# ") for text in self._texts.values()])
        self.pages.setFixedWidth(scaled(170))
        self.search = named(QLineEdit(placeholderText="Find on this page"), "Find on this page")
        self.search.setFixedWidth(scaled(170))
        self.text = named(QTextBrowser(openLinks=False), "Text of the page")
        self.text.setSearchPaths([str(self._folder)])
        self.text.setFont(theme.font(1.1))
        self.text.document().setDocumentMargin(2 * SPACE)
        self.content.addLayout(row(column(self.search, self.pages), self.text))
        self.confirm.setDefault(False)  # Enter finds the next match
        self.pages.currentRowChanged.connect(lambda k: self.turn_to(self._names[k]))
        self.text.anchorClicked.connect(self._follow)
        self.search.returnPressed.connect(self._find)
        self.resize(QSize(scaled(920), scaled(700)).boundedTo(parent.size() * 0.95))

    def turn_to(self, page: str, anchor: str = "") -> None:
        with QSignalBlocker(self.pages):
            self.pages.setCurrentRow(self._names.index(page))
        self.text.setMarkdown(self._texts[page])
        self._typeset()
        self.text.moveCursor(QTextCursor.MoveOperation.Start)
        for block in _blocks(self.text.document()):
            if block.blockFormat().headingLevel() and _anchor(block.text()) == anchor:
                self.text.moveCursor(QTextCursor.MoveOperation.End)  # so that it scrolls up to it
                self.text.setTextCursor(QTextCursor(block))

    def _typeset(self) -> None:
        """Qt's Markdown is cramped, wraps no code, and shows pictures at their full size."""
        document = self.text.document()
        for frame in document.rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                look = frame.format()
                look.setCellPadding(GAP)
                look.setBorderBrush(self.palette().mid())
                frame.setFormat(look)
        for block in _blocks(document):
            spacing, cursor = block.blockFormat(), QTextCursor(block)
            is_code = spacing.nonBreakableLines()
            if not (is_code or cursor.currentTable()):
                spacing.setTopMargin(3 * SPACE if spacing.headingLevel() > 1 else GAP)
                spacing.setBottomMargin(SPACE)
            if is_code:
                spacing.setBackground(self.palette().window())
            spacing.setNonBreakableLines(False)
            cursor.setBlockFormat(spacing)
            for found in re.finditer(_PICTURE, block.text()):
                self._fit_picture(block.position() + found.start())

    def _fit_picture(self, position: int) -> None:
        cursor = QTextCursor(self.text.document())
        cursor.setPosition(position)
        cursor.setPosition(position + 1, QTextCursor.MoveMode.KeepAnchor)
        picture, document = cursor.charFormat().toImageFormat(), self.text.document()
        image, ratio = QImage(str(self._folder / picture.name())), self.devicePixelRatio()
        width = min(image.width(), theme.current().scaled(_PICTURE_WIDTH))
        image = image.scaledToWidth(
            round(width * ratio), Qt.TransformationMode.SmoothTransformation
        )
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(picture.name()), image)
        picture.setWidth(width)
        cursor.setCharFormat(picture)

    def _follow(self, link: QUrl) -> None:
        page = link.path().removeprefix("../docs/") or self._names[self.pages.currentRow()]
        if link.scheme() == "https":
            QDesktopServices.openUrl(link)
        elif page in self._texts:
            self.turn_to(page, link.fragment())

    def _find(self) -> None:
        is_found = self.text.find(self.search.text())
        if not is_found:
            self.text.moveCursor(QTextCursor.MoveOperation.Start)
            is_found = self.text.find(self.search.text())
        set_role(self.search, "" if is_found else "invalid")


def _blocks(document: QTextDocument) -> Iterator[QTextBlock]:
    return map(document.findBlockByNumber, range(document.blockCount()))


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
