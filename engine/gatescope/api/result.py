"""What every job's result can do: be data, be text for a terminal, and show in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gatescope.util import json_text

if TYPE_CHECKING:
    from gatescope.api.session import Session

Tone = Literal["plain", "strong", "muted", "warning", "error"]

# A notebook may be light or dark, so these colours are readable on both.
_CSS: dict[Tone, str] = {
    "plain": "",
    "strong": "font-weight: bold",
    "muted": "opacity: 0.7",
    "warning": "color: #b7791f",
    "error": "color: #e5484d",
}


class TextLine(NamedTuple):
    text: str = ""
    tone: Tone = "plain"


class TextGrid(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


Account = Iterator[TextLine | TextGrid]


class JobResult(ABC):
    @abstractmethod
    def _data(self) -> dict[str, Any]:
        """Its facts, in any types that `json_text` takes."""

    @abstractmethod
    def _headline(self) -> str:
        """Its gist, in a line or two."""

    @abstractmethod
    def account(self) -> Account:
        """What its command prints."""

    def to_dict(self) -> dict[str, Any]:
        """What its command prints with `--json`."""
        data: dict[str, Any] = json_text.plain(self._data())
        return data

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._headline()}>"

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading dollar signs in users' names as formulas.
        parts = "\n".join(map(_html, self.account()))
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{parts}\n</div>'


def heading(session: "Session", label: str) -> TextLine:
    return TextLine(f"{session.name} on {session.data.name}: {label} | state: {session.state}")


def note_lines(notes: Iterable[str]) -> Account:
    return (TextLine(f"Note: {note}", "muted") for note in notes)


def _html(part: TextLine | TextGrid) -> str:
    if isinstance(part, TextLine):
        style = f"white-space: pre-wrap; min-height: 0.6em; {_CSS[part.tone]}"
        return f'<div style="{style}">{escape(part.text)}</div>'

    def row(tag: str, cells: Sequence[object]) -> str:
        texts = (f'<{tag} style="text-align: left">{escape(str(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    body = "".join(row("td", cells) for cells in part.rows)
    return f"<table><thead>{row('th', part.columns)}</thead><tbody>{body}</tbody></table>"
