"""Declared shapes for a rewritten graph. TFLite Micro trusts them, and converters leave gaps."""

from collections.abc import Sequence
from dataclasses import replace

from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.pack import pack
from gatescope.graph.program import Port
from gatescope.host.litert_interpreters import inferred_shapes
from gatescope.util import child


def with_fixed_batch(file: TfliteFile, ports: Sequence[Port]) -> tuple[TfliteFile, list[str]]:
    """A fused operator's state has a fixed number of rows, so the inputs must have too."""
    main, notes = file.main, []
    operands = list(main.operands)
    axes = {port.name: port.batch_axis or 0 for port in ports}
    for tensor in main.inputs:
        operand = operands[tensor]
        axis = axes.get(operand.name, 0)
        if operand.signature and operand.signature[axis] == -1:
            fixed = (*operand.signature[:axis], operand.shape[axis], *operand.signature[axis + 1 :])
            operands[tensor] = replace(operand, signature=fixed if -1 in fixed else None)
            notes.append(
                f"Input '{operand.name}' now has a fixed batch of {operand.shape[axis]}, which "
                "the fused operator needs."
            )
    if not any(operands[tensor].signature for tensor in main.inputs):
        operands = [replace(operand, signature=None) for operand in operands]
    return file.with_main(replace(main, operands=tuple(operands))), notes


def with_inferred_shapes(file: TfliteFile) -> TfliteFile:
    """Every computed tensor declared with the shape that LiteRT works out for it."""
    main = file.main
    shapes = child.call(inferred_shapes, pack(file))
    operands = tuple(
        replace(operand, shape=shapes[k])
        if k in main.producers and len(shapes.get(k, ())) == len(operand.shape) > 0
        else operand
        for k, operand in enumerate(main.operands)
    )
    return file.with_main(replace(main, operands=operands))
