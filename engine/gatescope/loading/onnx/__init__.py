"""An ONNX file as a model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from gatescope.formats.onnx.fused import fused_cuts
from gatescope.formats.onnx.parsing import parse
from gatescope.graph.model import Model
from gatescope.host.onnx_graph import evaluate
from gatescope.loading.onnx.branches import specialise
from gatescope.loading.onnx.graph import assemble
from gatescope.recognition.from_onnx import spelled_cuts


def read(source: Path | bytes, assume: Mapping[str, str]) -> Model:
    branch = specialise(parse(source), assume)
    file = branch.file
    cuts, notes = fused_cuts(file, partial(evaluate, file))
    spelled, refusals = spelled_cuts(file)
    cuts, places = [*cuts, *spelled], file.main.producers
    cuts.sort(key=lambda cut: min((places.get(link.tensor, 0) for link in cut.writes), default=0))
    model = assemble("onnx", file, cuts, assume, branch.guards)
    return replace(
        model,
        assumptions=(*branch.assumptions, *model.assumptions),
        notes=(*notes, *refusals, *model.notes),
    )
