"""Small layers, inputs and experiments that need no model file."""

from dataclasses import replace
from itertools import product

import numpy as np

from gatescope.data import fit
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.run.experiment import Experiment

OPTIONS = ("cifg", "peephole", "projection", "layer_norm")
COMBINATIONS = [
    dict(zip(OPTIONS, flags, strict=True)) for flags in product((False, True), repeat=4)
]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def chain_model(*layers):
    layers = tuple(replace(layer, index=k) for k, layer in enumerate(layers))
    return Model(None, "built", layers, Chain(layers))


def chain_experiment(x, *layers, state=None, reference=None):
    model = chain_model(*layers)
    return Experiment(model, fit(x, model, "noise"), reference, state)


def model_output(experiment, variant):
    return experiment.run(variant, traced=False).outputs[0].real
