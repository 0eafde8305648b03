import json
import shutil

import numpy as np
from msgspec.structs import replace

from gatescope.api.samples import sample
from gatescope.api.sources import Sources


def texts_of(sample):
    return [path.read_text() for path in sorted(sample.input.iterdir())]


def input_array(sample):
    """[sequences, steps, features], with text as one-hot rows."""
    if sample.vocabulary is None:
        return np.load(sample.input)
    known = json.loads(sample.vocabulary.read_text())
    ids = [list(map(known.index, text)) for text in texts_of(sample)]
    return np.eye(len(known), dtype=np.float32)[ids]


def input_flags(sample):
    vocabulary = ("--vocabulary", sample.vocabulary) if sample.vocabulary else ()
    return "--input", sample.input, *vocabulary


def typed(text):
    """The sources of the character model on a text."""
    return replace(Sources.of_sample(sample("characters")), data=None, labels=None, text=text)


def small_copy(sample, folder, prefix=""):
    """The paths of a sample's model, input and labels, cut down to a few sequences."""
    names = sample.model.name, f"{sample.input.stem}.npy", sample.labels.name
    model, data, labels = copies = [folder / f"{prefix}{name}" for name in names]
    shutil.copy(sample.model, model)
    np.save(data, input_array(sample)[:6])
    np.save(labels, np.load(sample.labels)[:6])
    return copies
