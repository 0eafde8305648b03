"""One float layer as an ONNX model."""

from dataclasses import replace

import numpy as np

from gatescope.checking.files import LayerFile
from gatescope.checking.native import check_layer
from gatescope.checking.tolerance import FLOAT_TOLERANCES
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError
from gatescope.export.options import Content
from gatescope.export.preflight import check_writable, first_call_feed
from gatescope.formats.onnx.writer import layer_model
from gatescope.layers import Layer
from gatescope.quantize.floats import as_float, has_converter_clip
from gatescope.run.experiment import Experiment
from gatescope.runtimes.layer_runner import LayerRunner


def onnx_file(layer: Layer) -> LayerFile:
    """The layer as ONNX specifies it, not yet checked."""
    check_writable(layer)
    if layer.precision not in ("float32", "float16"):
        raise UnsupportedError(
            f"{layer.id} is {layer.precision}, and only float layers are written as ONNX; choose "
            "the precision float32"
        )
    if has_converter_clip(layer):
        raise UnsupportedError(
            f"ONNX's LSTM has no cell clip; set {layer.id}.cell_clip=0 to drop the one that the "
            "TFLite converter added"
        )
    return LayerFile(layer_model(layer), "onnxruntime", LayerRunner(as_float(layer), "textbook"))


def onnx_layer(experiment: Experiment, settings: Settings, index: int | None) -> Content:
    """The layer's file, once it has passed its check."""
    variant, k = experiment.variant(settings), index or 0
    part = variant.resolved[k]
    layer = part.layer
    file, feed = onnx_file(layer), replace(first_call_feed(experiment, variant, k), aux=None)
    check, plain = check_layer(file, feed), file.expected(feed).real
    notes = [
        *part.notes,
        f"The file holds {layer.id} alone, and takes [batch, time, {layer.inputs}].",
    ]
    shown = variant.runners[k].trace(feed).real("output")
    if (gap := float(np.abs(shown - plain).max())) > FLOAT_TOLERANCES["float32"]:
        notes.append(
            f"ONNX computes the layer as specified, up to {gap:.2g} away from the "
            f"{part.arithmetic} shown."
        )
    return Content(file.content, f"{layer.id} ({layer.title})", (check,), tuple(notes))
