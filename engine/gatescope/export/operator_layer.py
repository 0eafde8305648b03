"""One layer as an operator description, with an input and the outputs that it gives."""

from dataclasses import replace

import msgspec
import numpy as np

from gatescope.data import default_data
from gatescope.edits.settings import Settings
from gatescope.errors import WriteError
from gatescope.export.options import Content
from gatescope.export.preflight import check_writable
from gatescope.formats.nnapi_json.reader import model_of
from gatescope.formats.nnapi_json.writer import describe, operand
from gatescope.run.experiment import Experiment

MAX_STEPS = 256
_TOLERANCES = {"float32": 1e-5, "hybrid": 2e-2, "float16": 5e-3}  # integers have none


def operator_layer(
    experiment: Experiment, settings: Settings, index: int | None, sequence: int
) -> Content:
    episode = experiment.data.episode_of(sequence, experiment.carry)
    variant, k = experiment.variant(settings), index or 0
    part = variant.resolved[k]
    layer = part.layer
    check_writable(layer)
    feed = next(experiment.feeds(variant, k, episode))
    feed = feed.rows(0, feed.call_rows or feed.batch)
    feed = replace(feed.between(0, MAX_STEPS, feed.state), mask=None)
    description = describe(layer, part.runtime, feed)

    # The outputs come from reading the description back, which also proves it.
    model = model_of(description)
    reopened = Experiment(model, default_data(model))
    run = reopened.run(reopened.variant(Settings()))
    tolerance = _TOLERANCES.get(layer.precision, 0.0)
    shown = variant.runners[k].trace(feed).real("output")
    if not np.allclose(run.traces[0].real("output"), shown, tolerance, tolerance):
        raise WriteError(f"{layer.id} does not keep its values as {description.op}")
    outputs = [
        operand(port.name, output if description.steps else output[0], layer.precision)
        for port, output in zip(model.graph.outputs, run.outputs, strict=True)
    ]
    description = msgspec.structs.replace(
        description,
        outputs=outputs,
        source=f"{layer.id} of {experiment.model.name} in Gatescope: {part.arithmetic}",
        licence="that of the model",
        tolerance={"atol": tolerance, "rtol": tolerance},
    )
    summary = f"{layer.id} ({layer.title}) as {description.op}, with {feed.steps} steps of input"
    return Content(msgspec.json.encode(description), summary, notes=part.notes)
