"""Shortens the very first start, by compiling some kernels on another core."""

import threading
from contextlib import suppress

import numpy as np

import gatescope
from gatescope.api.samples import sample
from gatescope.util import child
from gatescope.util.files import kernel_folder


def compile_ahead() -> None:
    """The window needs the float kernel first. It then finds the others on disk."""
    if not kernel_folder().exists():
        threading.Thread(target=_ask_child, name="compiling", daemon=True).start()


def _ask_child() -> None:
    with suppress(gatescope.HostError):  # the window compiles whatever is missing
        child.call_alone(_compile_integer_and_pooling)


def _compile_integer_and_pooling() -> None:
    from gatescope.recording.summary import load_kernels

    layer = gatescope.load(sample("lstm_int8").model).layers[0]
    gatescope.prepare(layer).run(np.zeros((1, 1, layer.inputs), np.float32))
    load_kernels()
