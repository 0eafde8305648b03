"""The errors a user can cause. Their messages are written to be shown as they are."""

from collections.abc import Iterator
from contextlib import contextmanager

#: What no input can cause. Code that turns a parser's failure into a message lets these pass.
DEFECTS = (NameError, ImportError, AssertionError)


class GatescopeError(Exception):
    """Base of every error that bad input raises."""


class ModelError(GatescopeError):
    """A model file is unreadable, malformed or past a limit."""


class DataError(GatescopeError):
    """Input data, labels or a dump are unreadable or do not fit the model."""


class EditError(GatescopeError):
    """An edit is unknown or its value is invalid. `key` names the field, as in `layer0.cifg`."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(key, reason)
        self.key = key
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.key}: {self.reason}"


class UnsupportedError(GatescopeError):
    """The numbers cannot be reproduced, so none are given."""


class HostError(GatescopeError):
    """A native runtime failed, crashed or hung."""


class WriteError(GatescopeError):
    """A file could not be written."""


class CancelledError(GatescopeError):
    """The user stopped a job."""


@contextmanager
def parsing(kind: type[GatescopeError]) -> Iterator[None]:
    """Blame the file for a library's failure to parse it. Put only the library's calls within."""
    try:
        yield
    except (GatescopeError, MemoryError, *DEFECTS):
        raise
    except Exception as error:  # parsers fail on damaged bytes in more ways than can be listed
        detail = f"{type(error).__name__}: {str(error)[:200]}"
        raise kind(f"the file is damaged or truncated ({detail})") from error
