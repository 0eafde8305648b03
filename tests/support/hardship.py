"""A full disk, and the program as a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@contextmanager
def full_disk(room=16):
    """The system refuses to let any file grow past `room` bytes, whoever writes it.

    Use the `capsys` fixture with this: pytest's own capture goes to a file.
    """
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        # A module first imported here would leave a cut .pyc file, which breaks later imports.
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    """Of every file below a folder, hidden ones too."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_python(code, *arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def start_gatescope(*arguments, **options):
    return start_python("from gatescope_app.cli import main; main()", *arguments, **options)
