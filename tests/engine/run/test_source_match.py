"""A source whose inputs and outputs are not laid out as the model's."""

from dataclasses import replace

import numpy as np
import pytest

import gatescope
from gatescope.api.samples import sample
from gatescope.graph.chain import Chain
from gatescope.run.experiment import Experiment
from tests.support.tflite_graphs import (
    Builder,
    classifier,
    experiment_on,
    saved,
    sequences,
    shown_outputs,
)

LAYER = gatescope.build_layer()


def two_of_each(reverse=False):
    """Two inputs of one shape and two outputs of one shape; the signature names stay."""
    builder = Builder()
    x, side = builder.input(name="serving_x:0"), builder.input(name="serving_side:0")
    file = builder.file(builder.dense(builder.layer(LAYER, x), 3), builder.dense(side, 3))
    main = replace(file.main, inputs=file.main.inputs[::-1], outputs=file.main.outputs[::-1])
    return file.with_main(main) if reverse else file


def with_reference(experiment, file, folder):
    source = gatescope.load(saved(file, folder, "source.tflite"))
    return Experiment(experiment.model, experiment.data, source)


def assert_same_truth(experiment, other):
    truths = (shown_outputs(each, each.reference()) for each in (experiment, other))
    for own, theirs in zip(*truths, strict=True):
        np.testing.assert_allclose(theirs, own, atol=1e-6)


@pytest.fixture
def two(tmp_path):
    arrays = {"in1": sequences(seed=1), "in0": sequences()}
    return experiment_on(saved(two_of_each(), tmp_path), arrays)


def test_arrays_may_be_named_as_in_the_signature(two):
    assert not two.data.notes
    assert np.array_equal(two.data.groups[0]["serving_side:0"].ravel(), sequences(seed=1).ravel())


def test_reordered_ports_are_paired_by_name(two, tmp_path):
    referred = with_reference(two, two_of_each(reverse=True), tmp_path)
    assert_same_truth(two, referred)
    assert not referred.reference().notes


@pytest.mark.parametrize("softmax", [True, False])
def test_a_softmax_on_one_side_is_evened_out(softmax, tmp_path):
    experiment = experiment_on(saved(classifier(LAYER, softmax=softmax), tmp_path))
    referred = with_reference(experiment, classifier(LAYER, softmax=not softmax), tmp_path)
    assert_same_truth(experiment, referred)
    assert "softmax" in referred.reference().notes[0]


def test_a_source_with_other_ports_lends_its_layers(two, tmp_path):
    referred = with_reference(two, classifier(LAYER), tmp_path)
    assert_same_truth(two, referred)
    assert "inputs cannot be paired" in referred.reference().notes[0]


def test_a_source_of_bare_layers_vouches_for_the_layers_alone():
    model = gatescope.load(sample("lstm").model)
    bare = replace(model, graph=Chain(model.layers))
    x = np.load(sample("lstm").input)[:2]
    assert "recurrent layers match" in repr(gatescope.Session(model, x, reference=bare).diagnose())
    assert "The model matches" in repr(gatescope.Session(model, x, reference=model).diagnose())
