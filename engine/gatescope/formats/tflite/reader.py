"""A .tflite file as a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.cut import Cut
from gatescope.formats.tflite.directions import pair_directions
from gatescope.formats.tflite.extract import with_subgraphs
from gatescope.formats.tflite.feedback import explicit_loops, variable_loops
from gatescope.formats.tflite.graph import TfliteGraph
from gatescope.formats.tflite.parse import parse
from gatescope.formats.tflite.ports import Names
from gatescope.formats.tflite.read_operator import fused_cuts
from gatescope.formats.tflite.schedule import numbered
from gatescope.formats.tflite.spelled import spelled_cuts
from gatescope.formats.tflite.structure import File
from gatescope.graph.chain import Chain
from gatescope.graph.model import Assumption, Model
from gatescope.layers import Layer
from gatescope.util.files import content_of


def read(file: Path | bytes, assume: Mapping[str, str]) -> Model:
    return read_bytes(content_of(file), assume)


def read_bytes(content: bytes, assume: Mapping[str, str]) -> Model:
    file = parse(content)
    entry, assumptions = _entry(file, assume)
    file = swapped(file, entry)
    cuts, notes = _cuts(file)
    layers = tuple(cut.layer for cut in cuts)
    try:
        if not cuts:
            raise UnsupportedError("its recurrent operators lie inside control flow")
        loops, pairings = explicit_loops(file.main, cuts, Names(file.main), assume)
        graph = TfliteGraph(file, cuts, [*loops, *variable_loops(file)], entry)
    except UnsupportedError as error:
        layers += _nested_layers(file, len(layers))
        if layers:
            notes.append(
                f"The rest of the model cannot run: {error}. The layers take direct input."
            )
        return Model(None, "tflite", layers, Chain(layers), tuple(assumptions), tuple(notes))
    return Model(None, "tflite", layers, graph, (*assumptions, *pairings), tuple(notes))


def swapped(file: File, subgraph: int) -> File:
    """The file with this subgraph and the first in each other's place."""
    order = list(range(len(file.subgraphs)))
    order[0], order[subgraph] = subgraph, 0
    return with_subgraphs(file, order) if subgraph else file


def _entry(file: File, assume: Mapping[str, str]) -> tuple[int, list[Assumption]]:
    """The subgraph to open: the first, unless the file has several signatures."""
    entries = {signature.key: signature.subgraph for signature in file.signatures}
    if len(set(entries.values())) < 2:
        return 0, []
    key = assume.get("signature")
    if key is None or key not in entries:
        ordered = sorted(entries, key=entries.__getitem__)
        key = next((k for k in ordered if _cuts(swapped(file, entries[k]))[0]), ordered[0])
    return entries[key], [Assumption("signature", key, tuple(entries), "Signature")]


def _cuts(file: File) -> tuple[Sequence[Cut], list[str]]:
    """The main subgraph's layers in graph order, and notes on what was not understood."""
    cuts = pair_directions(file.main, fused_cuts(file.main))
    spelled, notes = spelled_cuts(file)
    return numbered(file.main, [*cuts, *spelled]), notes


def _nested_layers(file: File, first: int) -> tuple[Layer, ...]:
    """The fused layers of subgraphs that only other operators call."""
    entries = {0, *(signature.subgraph for signature in file.signatures)}
    nested = [subgraph for k, subgraph in enumerate(file.subgraphs) if k not in entries]
    cuts = [cut for subgraph in nested for cut in pair_directions(subgraph, fused_cuts(subgraph))]
    return tuple(replace(cut.layer, index=first + k) for k, cut in enumerate(cuts))
