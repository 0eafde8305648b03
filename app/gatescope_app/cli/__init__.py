"""The command line. Each command is a module here with a function named `command`."""

import io
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import NoReturn

from gatescope.errors import GatescopeError
from gatescope_app.exit_status import BAD_INPUT, INTERRUPTED, TERMINATED

COMMANDS = (
    "window",
    "info",
    "run",
    "diagnose",
    "compare",
    "quantize",
    "tune",
    "export",
    "screenshot",
)
_ABOUT = """An oscilloscope for recurrent neural network layers.

Without a command, `gatescope [MODEL] [--input FILE]` opens the window."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack a character of a name
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except GatescopeError as error:
        _fail(str(error))
    except OSError as error:
        _give_up_unwritable_output()
        _fail(f"{error.filename or 'the output'}: {error.strerror or error}")
    except MemoryError:
        _fail("there is not enough memory for this model and input")


def _run(words: list[str]) -> None:
    import typer  # here, so that Ctrl+C is handled while it loads

    if not words or words[0] not in (*COMMANDS, "--help", "-h"):
        words.insert(0, "window")
    app = typer.Typer(
        help=_ABOUT,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)  # keeps a lone command a subcommand
    # Importing only the command that runs keeps the others' libraries out of its start-up.
    for name in [words[0]] if words[0] in COMMANDS else COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    # Qt's event loop would swallow the exception, so the signal stops those commands outright.
    with nullcontext() if words[0] in ("window", "screenshot") else _unwinding_on_sigterm():
        app(words, prog_name="gatescope")


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """End by an exception, as after Ctrl+C, so that half-written files are removed."""
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _give_up_unwritable_output() -> None:
    """Else Python would try again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _fail(message: str) -> NoReturn:
    print(f"gatescope: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
