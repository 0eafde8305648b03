"""Cells that a .tflite file spells out as WHILE loops or primitive operators."""

from gatescope.formats.tflite.cut import Cut
from gatescope.formats.tflite.spelled.graph import TracedFile
from gatescope.formats.tflite.structure import File
from gatescope.layers import Origin
from gatescope.recognition.finder import recognise

_ORIGIN = Origin("tflite", runtime="litert")
_SIGNS_OF_A_CELL = frozenset({"WHILE", "FULLY_CONNECTED", "BATCH_MATMUL"})


def spelled_cuts(file: File) -> tuple[list[Cut], list[str]]:
    """The main subgraph's spelled-out layers, and why whatever resembles one is left out."""
    main = file.main
    if not any(operator.name in _SIGNS_OF_A_CELL for operator in main.operators):
        return [], []
    found = recognise(TracedFile(file), _ORIGIN)
    if found.refusals and any(main.operands[tensor].signature for tensor in main.inputs):
        # Older converters declare a free batch, yet build loops that only take one row.
        again = recognise(TracedFile(file, free_batch=1), _ORIGIN)
        found = again if len(again.layers) > len(found.layers) else found
    cuts = [Cut(s.layer, s.operators, s.reads, s.writes, s.continues) for s in found.layers]
    return cuts, found.refusals
