"""Opening the window from Python.

The window takes over its whole process, so it gets one of its own, and a workspace to open there.
"""

import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from gatescope.api.sources import Loaded, Setup, assumed, file_hash
from gatescope.api.workspace_file import SUFFIX, write_workspace
from gatescope.data.arrays import write_arrays
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError, UnsupportedError, WriteError
from gatescope.graph.model import Model
from gatescope.loading import load
from gatescope.util.child import child_environment
from gatescope.util.files import write_atomically

#: With `--announce`, the window writes a line to standard output once it is up.
#: -P keeps the working folder off the path.
WINDOW_COMMAND = (sys.executable, "-P", "-m", "gatescope_app", "window", "--announce")

_ENDINGS = {"tflite": ".tflite", "onnx": ".onnx", "operator": ".json"}


def show(loaded: Loaded, settings: Settings, view: dict[str, Any], wait: bool) -> None:
    # The folder outlives the window, since a workspace that is saved there names its files.
    folder = Path(tempfile.mkdtemp(prefix="gatescope-"))
    try:
        window = _start(_saved(loaded, settings, view, folder), folder / "window.log")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    if wait:
        window.wait()
    else:
        threading.Thread(target=window.wait, name="window", daemon=True).start()


def _saved(loaded: Loaded, settings: Settings, view: dict[str, Any], folder: Path) -> Path:
    """A workspace in the folder, beside files for what was given in memory."""
    sources, held = loaded.sources, loaded.in_memory
    if held.model is not None:
        model = _model_file(loaded.model, folder / "model")
        assumptions = assumed(loaded.model)
        sources = replace(
            sources, model=model, model_hash=file_hash(model), assumptions=assumptions
        )
    if held.reference is not None and loaded.reference:
        reference = _model_file(loaded.reference, folder / "reference")
        if assumed(load(reference)) != assumed(loaded.reference):
            raise UnsupportedError("the window cannot open a reference under other assumptions")
        sources = replace(sources, reference=reference)
    try:
        if isinstance(held.data, dict) and sources.inputs:  # some inputs have files already
            arrays = enumerate(held.data.items())
            files = {name: write_arrays(array, folder / f"input{k}") for k, (name, array) in arrays}
            sources = replace(sources, inputs=sources.inputs | files)
        elif held.data is not None:
            sources = replace(sources, data=write_arrays(held.data, folder / "input"))
        if held.labels is not None:
            sources = replace(sources, labels=write_arrays(held.labels, folder / "labels"))
        if held.targets is not None:
            sources = replace(sources, targets=write_arrays(held.targets, folder / "targets"))
    except OSError as error:
        raise WriteError(f"{folder}: cannot be written: {error.strerror or error}") from error
    path = folder / f"session{SUFFIX}"
    write_workspace(asdict(Setup(sources, settings)) | view, path)
    return path


def _model_file(model: Model, stem: Path) -> Path:
    if model.path is not None:
        return model.path
    if model.content is None:
        raise UnsupportedError("the window opens only a model that came from a file or from bytes")
    path = stem.with_suffix(_ENDINGS.get(model.format, ""))
    write_atomically(path, model.content)
    return path


def _start(workspace: Path, log: Path) -> subprocess.Popen[bytes]:
    with log.open("wb") as errors:
        window = subprocess.Popen(
            [*WINDOW_COMMAND, workspace],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=child_environment(),
            start_new_session=True,  # interrupting a notebook's cell must not close the window
        )
    assert window.stdout is not None
    with window.stdout:
        is_up = window.stdout.readline()
    if not is_up:
        window.wait()
        said = log.read_text(errors="replace").strip().removeprefix("gatescope: ")
        raise GatescopeError(said or "the window closed before it had opened")
    return window
