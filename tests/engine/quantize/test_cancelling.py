from itertools import count

import pytest

from gatescope.data import Signal, generate
from gatescope.edits.settings import Settings
from gatescope.errors import CancelledError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.layers.build import build_layer
from gatescope.run.experiment import Experiment
from gatescope.util.progress import stoppable


def test_calibration_stops_midway_and_caches_nothing_of_it():
    layers = (build_layer("lstm", 4, 16),)
    model = Model(None, "built", layers, Chain(layers))
    data, int8 = generate(model, Signal("noise", 100_000, 1)), Settings(precision="int8")
    chances = count()
    with stoppable(lambda: next(chances)):
        expected = Experiment(model, data).variant(int8).layers[0].cells[0].formats
    left = next(chances)
    assert left >= 4

    def stop_at_the_last_but_one():
        nonlocal left
        left -= 1
        if left == 1:
            raise CancelledError("cancelled")

    experiment = Experiment(model, data)
    with stoppable(stop_at_the_last_but_one), pytest.raises(CancelledError):
        experiment.variant(int8)
    assert experiment.variant(int8).layers[0].cells[0].formats == expected
