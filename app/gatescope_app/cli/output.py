"""How commands speak: plain text or one JSON object on standard output, the rest on error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from gatescope.api.result import JobResult, TextGrid, TextLine
from gatescope.util import json_text
from gatescope.util.progress import Progress, TimeLeft

_STYLES = {"strong": "bold", "muted": "dim", "warning": "yellow", "error": "red"}


def _console(stderr: bool = False) -> Console:
    # Markup is off because names from users' files may hold square brackets.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    _console().print(text, style=style, soft_wrap=True)


def say_result(result: JobResult, as_json: bool) -> None:
    if as_json:
        sys.stdout.flush()
        sys.stdout.buffer.write(json_text.encode(result.to_dict()))
        sys.stdout.buffer.flush()
        return
    for part in result.account():
        if isinstance(part, TextLine):
            say(part.text, _STYLES.get(part.tone))
        else:
            _say_grid(part)


def _say_grid(grid: TextGrid) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in grid.columns:
        table.add_column(Text(column), overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    _console().print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A passing bar with the time left, on standard error, if that is a terminal."""
    console = _console(stderr=True)
    columns = BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    estimate = TimeLeft()
    with ProgressBar(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1.0)

        def show(share: float, activity: str) -> None:
            left = estimate.after(share, time.monotonic())
            bar.update(task, completed=share, description=", ".join(filter(None, (activity, left))))

        yield show
