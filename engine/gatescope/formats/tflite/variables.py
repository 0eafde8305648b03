"""State that a streaming model keeps in resource variables."""

from collections.abc import Mapping

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.extract import called_subgraphs
from gatescope.formats.tflite.file import TfliteFile
from gatescope.graph.program import StatePair
from gatescope.graph.structure import Graph


def variable_pairs(file: TfliteFile) -> list[StatePair]:
    """The main subgraph's resource variables, each read as the last call assigned it."""
    main = file.main
    initial = {}
    for operator in main.operators:
        for index in called_subgraphs(operator) if operator.name == "CALL_ONCE" else ():
            setup = file.subgraphs[index]
            for name, value in _assignments(setup).items():
                initial[name] = setup.constant(value)
    assigned = _assignments(main)
    pairs, overwritten = [], set()
    needed = _needed_operators(main, assigned)
    for position, operator in enumerate(main.operators):
        if operator.name == "ASSIGN_VARIABLE":
            overwritten.add(_variable_name(main, operator.inputs[0]))
        elif operator.name == "READ_VARIABLE" and position in needed:
            name, target = _variable_name(main, operator.inputs[0]), operator.outputs[0]
            first = initial.get(name)
            if name in overwritten or (name in initial and first is None):
                raise UnsupportedError(f"the variable '{name}' is computed before it is read")
            pairs.append(
                StatePair(assigned.get(name, target), target, first.real if first else None)
            )
    return pairs


def _needed_operators(main: Graph, assigned: Mapping[str, int]) -> set[int]:
    """Those that reach an output in this call or a later one; Keras's dropout seeds do not."""
    wanted, needed = set(main.outputs), set[int]()
    while (found := set(main.ancestors(wanted))) != needed:
        needed = found
        reads = (main.operators[k] for k in found if main.operators[k].name == "READ_VARIABLE")
        names = {_variable_name(main, operator.inputs[0]) for operator in reads}
        wanted |= {assigned[name] for name in names & assigned.keys()}
    return needed


def _assignments(subgraph: Graph) -> dict[str, int]:
    return {
        _variable_name(subgraph, operator.inputs[0]): operator.inputs[1]
        for operator in subgraph.operators
        if operator.name == "ASSIGN_VARIABLE"
    }


def _variable_name(subgraph: Graph, handle: int) -> str:
    producer = subgraph.producer(handle)
    if producer is None or producer.name != "VAR_HANDLE":
        raise UnsupportedError("a resource variable is passed between subgraphs")
    parts = (producer.option("container", None), producer.option("sharedName", None))
    return b"".join(part or b"" for part in parts).decode(errors="replace")
