"""Splitting a .tflite graph. A loop over LiteRT's calls is quick, so parts stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.file import TFLITE, TfliteFile
from gatescope.graph.program import Runnable
from gatescope.graph.structure import Graph, Operator
from gatescope.host.litert_graph import LiteRTGraph
from gatescope.recognition.from_tflite.operators import meaning_of
from gatescope.recognition.listing import Meaning
from gatescope.splitting.splitter import GraphSplitter

_SIZED_BY_ANY = (
    "IF WHILE WHERE UNIQUE RANGE RANDOM_UNIFORM RANDOM_STANDARD_NORMAL NON_MAX_SUPPRESSION_V4 "
    "NON_MAX_SUPPRESSION_V5 FILL SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD "
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN SKIP_GRAM STABLEHLO_WHILE STABLEHLO_CASE"
)
_SIZED_BY_LATER = (
    "RESHAPE EXPAND_DIMS TRANSPOSE SLICE STRIDED_SLICE SPLIT_V TILE BROADCAST_TO PAD PADV2 "
    "MIRROR_PAD MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN "
    "TOPK_V2 ONE_HOT RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND "
    "SPARSE_TO_DENSE RFFT2D MULTINOMIAL DILATE"
)


class TfliteSplitter(GraphSplitter):
    dialect = TFLITE
    sized_by_values = (
        dict.fromkeys(_SIZED_BY_ANY.split(), 0)
        | dict.fromkeys(_SIZED_BY_LATER.split(), 1)
        | {"SCATTER_ND": 2}
    )

    def __init__(self, file: TfliteFile) -> None:
        super().__init__()
        self._file = file

    def meaning(self, graph: Graph, operator: Operator) -> Meaning | None:
        return meaning_of(operator, graph)

    def readable(self, graph: Graph, tensor: int, follows_input: bool) -> bool:
        """Weights stay as the file stores them, since that decides LiteRT's arithmetic."""
        return follows_input and graph.operands[tensor].dtype is not None

    def part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        setup = (op for op in self._file.main.operators if op.name == "CALL_ONCE")
        graph = replace(graph, operators=tuple(dict.fromkeys((*graph.operators, *setup))))
        return LiteRTGraph(extract(self._file.with_main(graph), 0, inputs, outputs))
