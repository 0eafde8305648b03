"""How commands speak: plain text or one JSON object on standard output, the rest on error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from gatescope.util.progress import Progress
from gatescope_app.models import json_text


def _console(stderr: bool = False) -> Console:
    # Markup is off because names from users' files may hold square brackets.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    _console().print(text, style=style, soft_wrap=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", "dim")


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    _console().print(table)


def say_json(value: object) -> None:
    def plain(unknown: object) -> object:
        if isinstance(unknown, np.generic | np.ndarray):
            return unknown.tolist()
        if isinstance(unknown, Path):
            return str(unknown)
        raise NotImplementedError(type(unknown))

    sys.stdout.flush()
    sys.stdout.buffer.write(json_text.encode(value, plain))
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A passing bar on standard error, if that is a terminal."""
    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    with ProgressBar(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda share, activity: bar.update(task, completed=share, description=activity)
