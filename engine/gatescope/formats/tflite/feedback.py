"""State that a streaming model keeps outside its layers: in inputs and outputs, or in variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.cut import Cut
from gatescope.formats.tflite.extract import called_subgraphs
from gatescope.formats.tflite.relink import MOVING
from gatescope.formats.tflite.structure import File, Subgraph
from gatescope.graph.links import Link
from gatescope.graph.model import Assumption
from gatescope.layers import Array

NOT_FED = "none"
_CARRYING = MOVING | {"QUANTIZE", "DEQUANTIZE", "CAST"}


@dataclass(frozen=True, eq=False)
class Loop:
    """One call's `source` tensor is the next call's `target`."""

    source: int
    target: int
    initial: Array | None = None  # real values; None is zero


def state_inputs(subgraph: Subgraph, cuts: Sequence[Cut]) -> dict[int, set[tuple[int, str]]]:
    """The model's inputs that hold initial states, each with its (cut, signal) pairs."""
    found: dict[int, set[tuple[int, str]]] = {}
    for k, cut in enumerate(cuts):
        for link in cut.states:
            for tensor in origins_of(subgraph, link.tensor, cuts) & set(subgraph.inputs):
                found.setdefault(tensor, set()).add((k, link.signal))
    return found


def explicit_loops(
    subgraph: Subgraph, cuts: Sequence[Cut], names: Mapping[int, str], assume: Mapping[str, str]
) -> tuple[list[Loop], list[Assumption]]:
    """Pair state inputs with outputs, by the states that they hold or as the user says."""
    states = state_inputs(subgraph, cuts)
    plain = [tensor for tensor in subgraph.inputs if tensor not in states]
    guesses = _guesses(subgraph, cuts, states)
    main_input = next((t for t in plain if t in _feeding(subgraph, cuts[0].inputs)), None)
    loops, assumptions = [], []
    for target in subgraph.inputs:
        fitting = {names[t]: t for t in subgraph.outputs if _alike(subgraph, t, target)}
        if target == main_input or not fitting:
            continue
        key = f"state.{names[target]}"
        value = assume.get(key, names[guesses[target]] if target in guesses else NOT_FED)
        question = f"Output fed back to '{names[target]}'"
        assumptions.append(Assumption(key, value, (*fitting, NOT_FED), question))
        if value in fitting:
            loops.append(Loop(fitting[value], target))
    return loops, assumptions


def _alike(subgraph: Subgraph, first: int, second: int) -> bool:
    a, b = subgraph.operands[first], subgraph.operands[second]
    return first != second and (a.shape, a.type) == (b.shape, b.type)


def _feeding(subgraph: Subgraph, links: Sequence[Link]) -> set[int]:
    tensors = [link.tensor for link in links]
    return {
        *tensors,
        *(t for k in subgraph.ancestors(tensors) for t in subgraph.operators[k].reads),
    }


def _guesses(
    subgraph: Subgraph, cuts: Sequence[Cut], states: Mapping[int, set[tuple[int, str]]]
) -> dict[int, int]:
    """For each input that looks like state, the output that holds its next value."""
    origins = {output: origins_of(subgraph, output, cuts) for output in subgraph.outputs}
    guesses: dict[int, int] = {}

    def free_outputs(target: int) -> list[int]:
        free = [t for t in reversed(subgraph.outputs) if t not in guesses.values()]
        return [t for t in free if _alike(subgraph, t, target)]

    for target, held in states.items():
        for output in free_outputs(target):
            written = {
                (k, link.signal)
                for k, cut in enumerate(cuts)
                for link in cut.writes
                if link.tensor in origins[output]
            }
            if written == held:
                guesses.setdefault(target, output)
    for target in subgraph.inputs:
        # A buffer of past frames comes out again, shifted, with the new frame joined to it.
        for output in free_outputs(target) if target not in guesses else ():
            if target in origins[output] and len(subgraph.inputs) > 1:
                guesses.setdefault(target, output)
    return guesses


def origins_of(subgraph: Subgraph, tensor: int, cuts: Sequence[Cut]) -> set[int]:
    """The tensors whose values reach this one unchanged, itself included."""
    written = {link.tensor for cut in cuts for link in cut.writes}
    found, pending = set(), [tensor]
    while pending:
        if (current := pending.pop()) not in found:
            found.add(current)
            producer = subgraph.producer(current)
            if current not in written and producer is not None and producer.name in _CARRYING:
                pending += producer.reads
    return found


def variable_loops(file: File) -> list[Loop]:
    """The main subgraph's resource variables, each read as the last call assigned it."""
    main = file.main
    initial = {}
    for operator in main.operators:
        for index in called_subgraphs(operator) if operator.name == "CALL_ONCE" else ():
            setup = file.subgraphs[index]
            for name, value in _assignments(setup).items():
                initial[name] = setup.constant(value)
    assigned = _assignments(main)
    loops, overwritten = [], set()
    needed = _needed_operators(main, assigned)
    for position, operator in enumerate(main.operators):
        if operator.name == "ASSIGN_VARIABLE":
            overwritten.add(_variable_name(main, operator.inputs[0]))
        elif operator.name == "READ_VARIABLE" and position in needed:
            name, target = _variable_name(main, operator.inputs[0]), operator.outputs[0]
            first = initial.get(name)
            if name in overwritten or (name in initial and first is None):
                raise UnsupportedError(f"the variable '{name}' is computed before it is read")
            loops.append(Loop(assigned.get(name, target), target, first.real if first else None))
    return loops


def _needed_operators(main: Subgraph, assigned: Mapping[str, int]) -> set[int]:
    """Those that reach an output in this call or a later one; Keras's dropout seeds do not."""
    wanted, needed = set(main.outputs), set[int]()
    while (found := set(main.ancestors(wanted))) != needed:
        needed = found
        reads = (main.operators[k] for k in found if main.operators[k].name == "READ_VARIABLE")
        names = {_variable_name(main, operator.inputs[0]) for operator in reads}
        wanted |= {assigned[name] for name in names & assigned.keys()}
    return needed


def _assignments(subgraph: Subgraph) -> dict[str, int]:
    return {
        _variable_name(subgraph, operator.inputs[0]): operator.inputs[1]
        for operator in subgraph.operators
        if operator.name == "ASSIGN_VARIABLE"
    }


def _variable_name(subgraph: Subgraph, handle: int) -> str:
    producer = subgraph.producer(handle)
    if producer is None or producer.name != "VAR_HANDLE":
        raise UnsupportedError("a resource variable is passed between subgraphs")
    parts = (producer.option("container", None), producer.option("sharedName", None))
    return b"".join(part or b"" for part in parts).decode(errors="replace")
