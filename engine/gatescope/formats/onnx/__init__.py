"""ONNX files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gatescope.formats.onnx import fused, spelled
from gatescope.formats.onnx.branches import specialise
from gatescope.formats.onnx.graph import assemble
from gatescope.formats.onnx.parsing import parse
from gatescope.graph.model import Model


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    branch = specialise(parse(file), assume)
    network = branch.network
    cuts, notes = fused.find_cuts(network)
    spelled_cuts, refusals = spelled.find_cuts(network)
    cuts, notes = [*cuts, *spelled_cuts], [*notes, *refusals]
    cuts.sort(key=lambda cut: min((network.producers.get(n, 0) for n in cut.writes), default=0))
    model = assemble("onnx", network, cuts, assume, branch.guards)
    return replace(
        model,
        assumptions=(*branch.assumptions, *model.assumptions),
        notes=(*notes, *model.notes),
    )
