"""Small models with input, and the traces that a device would dump from them."""

import numpy as np

import gatescope
from gatescope.data.fitting import fit
from gatescope.edits.settings import Settings
from gatescope.export.trace_file import write_trace
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.run.experiment import Experiment
from tests.support.tflite_graphs import classifier, experiment_on, int8_stack, saved, sequences


def stack_experiment(folder, state=None):
    """Two int8 LSTMs (5 and 3 units) and a dense layer: 8 sequences of 6 steps, 2 a call."""
    return experiment_on(saved(classifier(*int8_stack()), folder), state=state)


def layer_experiment(x=None, **recipe):
    layers = (gatescope.build_layer(inputs=4, units=6, **recipe),)
    model = Model(None, "built", layers, Chain(layers))
    return Experiment(model, fit(sequences(3, 9) if x is None else x, model))


def trace_arrays(experiment, folder, **settings):
    write_trace(folder / "trace.npz", experiment, experiment.variant(Settings(**settings)))
    with np.load(folder / "trace.npz") as arrays:
        return dict(arrays)


def changed(array, *index):
    """A copy with one code moved by 3, or one float by 0.01."""
    copy = array.copy()
    copy[index] += 0.01 if array.dtype.kind == "f" else -3 if copy[index] > 0 else 3
    return copy


def where(comparison):
    first = comparison.first
    return first and (first.sequence, first.step, first.layer, first.unit, first.stage)
