"""Smaller files from larger ones: a part of a subgraph, or a file without its dead parts."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatescope.errors import ModelError
from gatescope.formats.tflite.file import TfliteFile, second_options
from gatescope.formats.tflite.operands import FORMS
from gatescope.graph.structure import ABSENT, Operator

#: Operators that count although nothing reads a result of theirs.
SIDE_EFFECTS = frozenset({"ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT"})


def extract(
    file: TfliteFile, subgraph: int, inputs: Sequence[int], outputs: Sequence[int]
) -> TfliteFile:
    """A file whose main subgraph computes `outputs` from `inputs`, in the order given."""
    source = file.subgraphs[subgraph]
    part = source.part(inputs, outputs)
    if any(operator.name == "HASHTABLE" for operator in part.operators):
        setup = (operator for operator in source.operators if operator.name == "CALL_ONCE")
        part = replace(part, operators=(*setup, *part.operators))
    whole = TfliteFile((*file.subgraphs, part.in_running_order(_state_of).compacted()[0]))
    return with_subgraphs(whole, _reachable(whole, [len(file.subgraphs)]))


def pruned(file: TfliteFile) -> TfliteFile:
    """Without the operators, tensors and subgraphs that no signature or output needs."""
    main = file.main
    effects = [k for k, operator in enumerate(main.operators) if operator.name in SIDE_EFFECTS]
    wanted = [*main.outputs, *(t for k in effects for t in main.operators[k].reads)]
    kept = {*main.ancestors(wanted), *effects}
    for k, operator in enumerate(main.operators):
        # A fused operator may be needed only for the state that it leaves in a variable.
        if operator.name in FORMS:
            kept |= {k, *main.ancestors(operator.reads)}
    main = replace(main, operators=tuple(main.operators[k] for k in sorted(kept)))
    main, numbers = main.in_running_order(_state_of).compacted()

    def renumbered(tensors: Mapping[str, int]) -> dict[str, int]:
        return {name: numbers[tensor] for name, tensor in tensors.items()}

    signatures = tuple(
        replace(entry, inputs=renumbered(entry.inputs), outputs=renumbered(entry.outputs))
        if entry.subgraph == 0
        else entry
        for entry in file.signatures
    )
    file = replace(file.with_main(main), signatures=signatures)
    entries = [0, *(entry.subgraph for entry in signatures)]
    return with_subgraphs(file, sorted(_reachable(file, entries)))


def _state_of(operator: Operator) -> list[int]:
    directions = FORMS[operator.name].directions if operator.name in FORMS else ()
    places = [at for part in directions for at in (part.state, part.cell) if at is not None]
    return [operator.input(at) for at in places if operator.input(at) != ABSENT]


def _subgraph_fields(operator: Operator) -> Iterator[tuple[str, str, int | list[int]]]:
    """Each option that names subgraphs: its table's attribute, its own name and its value."""
    tables = {"options": operator.options, "source": second_options(operator)}
    for attribute, table in tables.items():
        for name, value in vars(table).items() if table is not None else ():
            if "subgraph" in name.lower() and value is not None:
                yield attribute, name, np.asarray(value).tolist()


def called_subgraphs(operator: Operator) -> list[int]:
    return [int(k) for _, _, value in _subgraph_fields(operator) for k in np.ravel(value)]


def _reachable(file: TfliteFile, entries: Sequence[int]) -> list[int]:
    found = list(dict.fromkeys(entries))
    for index in found:
        if index not in range(len(file.subgraphs)):
            raise ModelError(f"the file is damaged: it calls subgraph {index}, which is missing")
        for operator in file.subgraphs[index].operators:
            found += [k for k in dict.fromkeys(called_subgraphs(operator)) if k not in found]
    return found


def with_subgraphs(file: TfliteFile, order: Sequence[int]) -> TfliteFile:
    """The file with these subgraphs only, in this order."""
    numbers = {old: new for new, old in enumerate(order)}

    def redirected(operator: Operator) -> Operator:
        for attribute, name, value in _subgraph_fields(operator):
            table = copy.deepcopy(getattr(operator, attribute))
            renumbered = numbers[value] if isinstance(value, int) else [numbers[k] for k in value]
            setattr(table if attribute == "options" else table.builtinOptions2, name, renumbered)
            operator = replace(operator, **{attribute: table})
        return operator

    subgraphs = tuple(
        replace(subgraph, operators=tuple(map(redirected, subgraph.operators)))
        for subgraph in (file.subgraphs[old] for old in order)
    )
    signatures = tuple(
        replace(entry, subgraph=numbers[entry.subgraph]) for entry in file.signatures
    )
    return replace(file, subgraphs=subgraphs, signatures=signatures)


def swapped(file: TfliteFile, subgraph: int) -> TfliteFile:
    """The file with this subgraph and the first in each other's place."""
    order = list(range(len(file.subgraphs)))
    order[0], order[subgraph] = subgraph, 0
    return with_subgraphs(file, order) if subgraph else file
