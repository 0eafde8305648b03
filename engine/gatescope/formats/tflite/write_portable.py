"""Writes a portable cell's operators into a graph: one step, or a WHILE loop over a sequence.

Tensors have four axes: a sequence is [1, rows, steps, width], and a state [1, rows, 1, width].
"""

from dataclasses import replace
from typing import NamedTuple

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import Signature, TfliteFile, options
from gatescope.formats.tflite.integer_draft import IntegerDraft
from gatescope.formats.tflite.write_layer import join_directions
from gatescope.graph.step import StepGraph, step_of
from gatescope.graph.structure import Graph, Operand
from gatescope.layers import Cell, Layer

_TIME = 2


class CellTensors(NamedTuple):
    """What one direction leaves in a graph."""

    sequence: int | None  # every step's output, in input order
    output: int  # the state after the last step
    cell: int | None  # likewise, for an LSTM


def portable_layer_file(layer: Layer, batch: int, steps: int) -> TfliteFile:
    """A one-layer model on [batch, time, features]. With one step, its states are ports too."""
    draft, subgraphs = IntegerDraft(), list[Graph]()
    inputs: dict[str, int] = {}
    outputs: dict[str, int] = {}

    def entering(name: str, step: StepGraph, tensor: int, length: int) -> int:
        shape = (batch, length, step.whole(tensor).width)
        inputs[name] = draft.add(Operand.holding(step.format(tensor), name, shape))
        return draft.reshaped(inputs[name], (1, *shape))

    def leaving(name: str, tensor: int) -> None:
        outputs[name] = draft.reshaped(tensor, draft.shape(tensor)[1:])
        draft.operands[outputs[name]] = replace(draft.operands[outputs[name]], name=name)

    first = step_of(layer.cells[0])
    x, sequences = entering("input", first, first.graph.inputs[0], steps), []
    states: dict[str, int] = {}
    for k, step in enumerate(map(step_of, layer.cells)):
        names = [f"{'backward_' * k}{name}" for name in ("state", "cell")] if steps == 1 else []
        ports = zip(names, step.graph.inputs[1:], strict=False)
        given = [entering(name, step, tensor, 1) for name, tensor in ports]
        written = write_direction(draft, subgraphs, layer, k, x, *given)
        assert written.sequence is not None
        sequences.append(written.sequence)
        states |= {
            f"next_{n}": t for n, t in zip(names, written[1:], strict=False) if t is not None
        }
    leaving("output", join_directions(draft, sequences))
    for name, tensor in states.items():
        leaving(name, tensor)
    main = draft.finish(inputs.values(), outputs.values())
    return TfliteFile((main, *subgraphs), (Signature("serving_default", 0, inputs, outputs),))


def write_step(
    draft: IntegerDraft,
    layer: Layer,
    direction: int,
    x: int,
    output: int | None = None,
    cell: int | None = None,
    mask: int | None = None,
) -> CellTensors:
    """One step from the state `output` and `cell`, which default to zero.

    Tensors in another format than the cell's are rescaled. `mask` is bool [1, rows, 1, 1].
    """
    own = layer.cells[direction]
    if own.forced:
        raise UnsupportedError(f"{layer.id}: no file can hold a probe; remove it first")
    x, *before = _entering(draft, own, x, output, cell)
    after = _copy_step(draft, own, [x, *before])
    shown = after[0]
    if mask is not None:
        after = [_chosen(draft, mask, *pair) for pair in zip(after, before, strict=True)]
        if layer.masked_output == "held":
            shown = after[0]
        else:
            shown = _chosen(
                draft, mask, shown, draft.zeros(draft.shape(shown), draft.format(shown))
            )
    return CellTensors(shown, after[0], after[1] if len(after) > 1 else None)


def write_direction(
    draft: IntegerDraft,
    subgraphs: list[Graph],
    layer: Layer,
    direction: int,
    x: int,
    output: int | None = None,
    cell: int | None = None,
    mask: int | None = None,
    *,
    sequence: bool = True,
) -> CellTensors:
    """All the steps of x, as `write_step` takes one. `mask` is bool [1, rows, steps, 1].

    `subgraphs` are those that follow the main graph; the loop's condition and body are appended.
    """
    own, steps = layer.cells[direction], draft.shape(x)[_TIME]
    if steps == 1:
        written = write_step(draft, layer, direction, x, output, cell, mask)
        return written if sequence else written._replace(sequence=None)
    x, *states = _entering(draft, own, x, output, cell)
    carried = {
        "count": draft.indices("", [0]),
        "position": draft.indices("", [0, 0, steps - 1 if own.reverse else 0, 0]),
        "input": x,
        **dict(zip(("output", "cell"), states, strict=False)),
    }
    if mask is not None:
        carried["mask"] = mask
    if sequence:
        carried["sequence"] = _room_for(draft, states[0], steps)
    operands = {name: _computed(draft.operands[tensor]) for name, tensor in carried.items()}
    subgraphs += [_condition(operands, steps), _body(operands, layer, direction)]
    last = len(subgraphs)
    results = {name: draft.add(operand) for name, operand in operands.items()}
    table = options("WhileOptions", condSubgraphIndex=last - 1, bodySubgraphIndex=last)
    draft.append("WHILE", list(carried.values()), list(results.values()), table)
    return CellTensors(results.get("sequence"), results["output"], results.get("cell"))


def _entering(
    draft: IntegerDraft, own: Cell, x: int, output: int | None, cell: int | None
) -> list[int]:
    """The step's inputs, in its formats."""
    step, rows = step_of(own), draft.shape(x)[1]
    return [
        draft.zeros((1, rows, 1, step.whole(inner).width), step.format(inner))
        if given is None
        else draft.rescaled(given, step.format(inner))
        for inner, given in zip(step.graph.inputs, (x, output, cell), strict=False)
    ]


def _copy_step(draft: IntegerDraft, own: Cell, inputs: list[int]) -> list[int]:
    graph, rows = step_of(own).graph, draft.shape(inputs[0])[1]
    numbers = dict(zip(graph.inputs, inputs, strict=True))
    for position in graph.ancestors(graph.outputs):
        operator = graph.operators[position]
        for tensor in (*operator.reads, *operator.outputs):
            if tensor not in numbers:
                operand = graph.operands[tensor]
                if operand.data is None:
                    operand = replace(_computed(operand), shape=(1, rows, 1, operand.size))
                numbers[tensor] = draft.add(operand)
        draft.operators.append(operator.rewired(numbers))
    return [numbers[tensor] for tensor in graph.outputs]


def _computed(like: Operand) -> Operand:
    return Operand("", like.type, like.shape, like.quantization)


def _chosen(draft: IntegerDraft, mask: int, real: int, skipped: int) -> int:
    return draft.write("SELECT_V2", [mask, real, skipped], draft.shape(real), draft.format(real))


def _room_for(draft: IntegerDraft, state: int, steps: int) -> int:
    """A sequence to overwrite. It is padded out of one step, since a constant would be stored."""
    one, rows, _, width = draft.shape(state)
    padding = draft.integers([(0, 0), (0, 0), (0, steps - 1), (0, 0)])
    return draft.write("PAD", [state, padding], (one, rows, steps, width))


def _condition(carried: dict[str, Operand], steps: int) -> Graph:
    draft = IntegerDraft(carried.values())
    proceeds = draft.add(Operand("", "BOOL", (1,)))
    draft.append("LESS", [0, draft.indices("", [steps])], [proceeds])
    return draft.finish(range(len(carried)), [proceeds], "")


def _body(carried: dict[str, Operand], layer: Layer, direction: int) -> Graph:
    draft = IntegerDraft(carried.values())
    given = {name: tensor for tensor, name in enumerate(carried)}
    position = given["position"]

    def this_step(sequence: int) -> int:
        one, rows, _, width = draft.shape(sequence)
        shape = (one, rows, 1, width)
        return draft.write("SLICE", [sequence, position, draft.indices("", shape)], shape)

    def advanced(counter: int, by: list[int]) -> int:
        table = options("AddOptions")
        return draft.write("ADD", [counter, draft.indices("", by)], (len(by),), table=table)

    x, mask = this_step(given["input"]), this_step(given["mask"]) if "mask" in given else None
    step = write_step(draft, layer, direction, x, given["output"], given.get("cell"), mask)
    results = given | {"output": step.output}
    if step.cell is not None:
        results["cell"] = step.cell
    if "sequence" in given and step.sequence is not None:
        inputs = [given["sequence"], step.sequence, position]
        results["sequence"] = draft.write("DYNAMIC_UPDATE_SLICE", inputs, draft.shape(inputs[0]))
    results["count"] = advanced(given["count"], [1])
    results["position"] = advanced(position, [0, 0, -1 if layer.cells[direction].reverse else 1, 0])
    body = draft.finish(given.values(), results.values(), "")
    return body.part(body.inputs, body.outputs).compacted()[0]
