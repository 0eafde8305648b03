"""A fused operator keeps its state itself, so the graph's own way of keeping it has to go."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.file import TFLITE, TfliteFile
from gatescope.graph.cut import Cut, fixed_value, written_by
from gatescope.graph.program import StatePair
from gatescope.graph.structure import Graph


def pairs_of(
    main: Graph, cut: Cut, cuts: Sequence[Cut], pairs: Sequence[StatePair]
) -> list[StatePair]:
    """The pairs that carry this cut's state. Refuses a state that starts from anything else."""
    if any(link.signal == "mask" for link in cut.reads):
        raise UnsupportedError(f"{cut.layer.id} has a mask, which the fused operator cannot take")
    own: list[StatePair] = []
    written = {link.tensor for link in cut.writes}
    for link in cut.states:
        value = fixed_value(main, link)
        if value is not None and (main.operands[link.tensor].variable or not value.real.any()):
            continue
        sources = TFLITE.moved_into(main, link.tensor, written_by(cuts))
        carrying = [
            pair
            for pair in pairs
            if pair.target in sources
            and written & TFLITE.moved_into(main, pair.source, written_by(cuts))
            and (pair.initial is None or not pair.initial.any())
        ]
        if not carrying:
            raise UnsupportedError(
                f"{cut.layer.id} cannot be written as a fused operator: the model gives it an "
                "initial state, and the operator always starts from zero"
            )
        own += [pair for pair in carrying if pair not in own]
    return own


def without_pairs(file: TfliteFile, pairs: Collection[StatePair]) -> TfliteFile:
    """The file without these pairs' inputs, outputs and variables, once their layers are fused."""
    main = file.main
    targets = {pair.target for pair in pairs}
    sources = {pair.source for pair in pairs}
    carried = {pair.source for pair in pairs if pair.target in main.inputs}
    outputs = tuple(t for t in main.outputs if t not in carried) or main.outputs[:1]
    operators = [
        operator
        for operator in main.operators
        if operator.name != "ASSIGN_VARIABLE" or operator.inputs[1] not in sources
    ]
    main = replace(main, operators=tuple(operators))
    needed = [main.operators[k] for k in main.ancestors(outputs)]
    if targets & {tensor for operator in needed for tensor in operator.reads}:
        raise UnsupportedError(
            "the model keeps other values in the same tensor as a fused layer's state"
        )
    stateful = ("ASSIGN_VARIABLE", "HASHTABLE", "READ_VARIABLE")
    still_set_up = any(op.name in stateful for op in needed) or any(
        op.name == "ASSIGN_VARIABLE" for op in operators
    )
    operators = [op for op in operators if still_set_up or op.name != "CALL_ONCE"]
    inputs = tuple(tensor for tensor in main.inputs if tensor not in targets)
    signatures = tuple(
        replace(
            entry,
            inputs={name: t for name, t in entry.inputs.items() if t in inputs},
            outputs={name: t for name, t in entry.outputs.items() if t in outputs},
        )
        if entry.subgraph == 0
        else entry
        for entry in file.signatures
    )
    main = replace(main, operators=tuple(operators), inputs=inputs, outputs=outputs)
    return replace(file.with_main(main), signatures=signatures)
