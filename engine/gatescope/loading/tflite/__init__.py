"""A .tflite file as a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.directions import pair_directions
from gatescope.formats.tflite.extract import swapped
from gatescope.formats.tflite.file import TFLITE, TfliteFile
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.read_operator import fused_cuts
from gatescope.formats.tflite.variables import variable_pairs
from gatescope.graph.chain import layers_alone
from gatescope.graph.cut import Cut, numbered
from gatescope.graph.model import Assumption, Model
from gatescope.graph.state_pairs import StateFlow
from gatescope.layers import Layer
from gatescope.loading.tflite.graph import TfliteGraph
from gatescope.recognition.from_tflite import spelled_cuts
from gatescope.util.files import content_of


def read(source: Path | bytes, assume: Mapping[str, str]) -> Model:
    file = parse(content_of(source))
    entry, assumptions = _entry(file, assume)
    file = swapped(file, entry)
    cuts, notes = _cuts(file)
    layers = tuple(cut.layer for cut in cuts)
    try:
        if not cuts:
            raise UnsupportedError("its recurrent operators lie inside control flow")
        flow = StateFlow(file.main, cuts, TFLITE)
        ports = ((t, file.main.operands[t]) for t in (*file.main.inputs, *file.main.outputs))
        pairs, pairings = flow.pairs({t: (port.shape, port.type) for t, port in ports}, assume)
        graph = TfliteGraph(file, flow, [*pairs, *variable_pairs(file)], entry)
    except UnsupportedError as error:
        model = layers_alone("tflite", (*layers, *_nested_layers(file)), str(error))
        return replace(model, assumptions=tuple(assumptions), notes=(*notes, *model.notes))
    return Model(None, "tflite", layers, graph, (*assumptions, *pairings), tuple(notes))


def _entry(file: TfliteFile, assume: Mapping[str, str]) -> tuple[int, list[Assumption]]:
    """The subgraph to open: the first, unless the file has several signatures."""
    entries = {signature.key: signature.subgraph for signature in file.signatures}
    if len(set(entries.values())) < 2:
        return 0, []
    key = assume.get("signature")
    if key is None or key not in entries:
        ordered = sorted(entries, key=entries.__getitem__)
        key = next((k for k in ordered if _cuts(swapped(file, entries[k]))[0]), ordered[0])
    return entries[key], [Assumption("signature", key, tuple(entries), "Signature")]


def _cuts(file: TfliteFile) -> tuple[Sequence[Cut], list[str]]:
    """The main subgraph's layers in graph order, and notes on what was not understood."""
    cuts = pair_directions(file.main, fused_cuts(file.main))
    spelled, notes = spelled_cuts(file)
    return numbered(file.main, sorted([*cuts, *spelled], key=lambda cut: max(cut.operators))), notes


def _nested_layers(file: TfliteFile) -> list[Layer]:
    """The fused layers of subgraphs that only other operators call."""
    entries = {0, *(signature.subgraph for signature in file.signatures)}
    nested = [subgraph for k, subgraph in enumerate(file.subgraphs) if k not in entries]
    cuts = [cut for subgraph in nested for cut in pair_directions(subgraph, fused_cuts(subgraph))]
    return [cut.layer for cut in cuts]
