"""Seeded truncation and corruption of a file's bytes."""

import numpy as np

import gatescope
from gatescope.data.generated import generate
from gatescope.data.options import Signal
from gatescope.edits.settings import Settings
from gatescope.run.experiment import Experiment


def damaged_copies(content, count=60):
    rng = np.random.default_rng(len(content))
    for trial in range(count):
        if trial % 3 == 0:
            yield content[: rng.integers(len(content))]
            continue
        changed = np.frombuffer(content, np.uint8).copy()
        reach = len(content) if trial % 3 == 1 else min(len(content), 200)  # headers matter most
        changed[rng.integers(reach, size=3)] = rng.integers(256, size=3)
        yield changed.tobytes()


def _run(path):
    model = gatescope.load(path)
    experiment = Experiment(model, generate(model, Signal(sequences=1)))
    experiment.run(experiment.variant(Settings()))


def assert_survives_damage(path, count=60):
    """The model runs, and each damaged copy of it runs or fails with one of our errors."""
    _run(path)
    messages = []
    for content in damaged_copies(path.read_bytes(), count):
        path.write_bytes(content)
        try:
            _run(path)
        except gatescope.GatescopeError as error:
            messages.append(str(error))
    assert any(message.startswith(str(path)) for message in messages)
