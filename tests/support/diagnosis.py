"""Small int8 classifiers with their float source, into which faults are planted."""

from dataclasses import replace

import gatescope
from gatescope.data import fit
from gatescope.edits.settings import Settings
from gatescope.layers import Quantization, Tensor
from gatescope.quantize.floats import map_tensors
from gatescope.run.experiment import Experiment
from tests.support.layers import chain_experiment, chain_model, noise
from tests.support.tflite_graphs import classifier, saved

X = noise(24, 24, 4)
INT8 = Settings(precision="int8")


def lstm(**options):
    return gatescope.build_layer(units=8, **options)


def changed(layer, change):
    """The layer with `change(gate, role, tensor)` applied to every weight."""
    return replace(layer, cells=tuple(map_tensors(cell, change) for cell in layer.cells))


def shifted(layer, **biases):
    """The float layer with these amounts added to its gates' biases."""

    def change(gate, role, tensor):
        return Tensor(tensor.real + biases.get(gate, 0)) if role == "bias" else tensor

    return changed(layer, change)


def accumulator():
    """Its cells grow by most of a unit a step."""
    return shifted(lstm(), input_gate=2, forget_gate=4, candidate=0.3)


def edits(**own):
    return {f"layer0.{name}": value for name, value in own.items()}


def in_int8(layer, calibration=X, **own):
    return chain_experiment(calibration, layer).variant(INT8.edited(edits(**own))).layers[0]


def converted(source, quantized=None, x=X):
    """An int8 layer as shipped, with its float source as the reference."""
    return chain_experiment(x, quantized or in_int8(source), reference=chain_model(source))


def in_file(folder, layer, x=None, state=None):
    """The layer and a dense classifier in a .tflite file, which takes 6 steps a call."""
    model = gatescope.load(saved(classifier(layer), folder))
    return Experiment(model, fit(X[:, :6] if x is None else x, model), state=state)


def coarsened(tensor):
    """The same format, with the values on five levels."""
    levels = Quantization(float(abs(tensor.real).max()) / 1.5)
    return replace(
        tensor, data=tensor.quantization.quantize(levels.dequantize(levels.quantize(tensor.real)))
    )
