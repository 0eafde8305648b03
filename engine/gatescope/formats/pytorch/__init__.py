"""PyTorch weights: .pt, .pth, checkpoints, whole pickled modules and .safetensors.

These files hold weights but no graph, so the wiring is assumed and the user may change it.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gatescope.errors import ModelError
from gatescope.formats.pytorch.containers import CLASS, StateDict, read_state_dicts
from gatescope.formats.pytorch.ends import Ends, find_ends
from gatescope.formats.pytorch.modules import Module, find_modules
from gatescope.graph.chain import BareWeights
from gatescope.graph.model import Assumption, Model
from gatescope.layers import Cell, Layer, Origin
from gatescope.layers.activation import RELU

OWN_INPUT = "(input)"
_LISTED_TENSORS = 6

Stack = Sequence[tuple[Cell, ...]]


class _Assumptions:
    """The user's answers, and a record of each question asked."""

    def __init__(self, answers: Mapping[str, str]) -> None:
        self._answers = answers
        self.made: list[Assumption] = []

    def ask(self, key: str, default: str, choices: Sequence[str], question: str) -> str:
        value = self._answers.get(key, default)
        if value not in choices:
            raise ModelError(f"'{key}' is one of {', '.join(choices)}; not '{value}'")
        if len(choices) > 1:
            self.made.append(Assumption(key, value, tuple(choices), question))
        return value


def read_weights(file: Path | bytes, assume: Mapping[str, str]) -> tuple[Model, Ends]:
    """The recurrent layers on direct input, and what is assumed to stand around them."""
    assumptions = _Assumptions(assume)
    states = read_state_dicts(file)
    modules = _chosen_modules(states, assumptions)
    if not modules:
        raise ModelError(
            "it has no recurrent layer: no float tensors are named like those of PyTorch's LSTM, "
            "GRU or RNN (weight_ih, weight_hh). Export a hand-written or quantized one to ONNX"
        )
    for module in modules:
        _check_plain(module, assumptions)
    recorded = "false" if modules[0].attribute("batch_first") is False else "true"
    question = "Input is [batch, time, features]"
    time_major = assumptions.ask("batch_first", recorded, ("true", "false"), question) == "false"
    stacks = {module.name: _stack(module, assumptions) for module in modules}
    feeders = _feeders(stacks, modules[0].state.ordered, assumptions)

    by_name = {module.name: module for module in modules}
    layers: list[Layer] = []
    sources: list[int | None] = []
    last: dict[str, int | None] = {OWN_INPUT: None}
    for name in _running_order(feeders):
        source = last[feeders[name]]
        for depth, cells in enumerate(stacks[name]):
            operator = cells[0].kind.upper() + "Cell" * by_name[name].is_cell
            origin = Origin("pytorch", operator, time_major=time_major)
            title = f"{name}.l{depth}" if len(stacks[name]) > 1 else name
            layers.append(Layer(len(layers), title, cells, origin=origin))
            sources.append(source)
            source = last[name] = len(layers) - 1
    used = set().union(*(module.used for module in modules))
    widths = layers[0].inputs, layers[-1].outputs
    ends = find_ends(modules[-1].state, used, widths, assumptions.ask)
    graph = BareWeights(layers, sources, time_major)
    notes = (_what_runs(ends), *_notes(modules, used | ends.used))
    return Model(None, "pytorch", tuple(layers), graph, tuple(assumptions.made), notes), ends


def _check_plain(module: Module, assumptions: _Assumptions) -> None:
    """A hand-written cell often keeps PyTorch's names for some of its tensors."""
    if not (foreign := module.foreign):
        return
    key, question = f"{module.name}.other_tensors", f"Other tensors of {module.name}"
    if assumptions.ask(key, "refuse", ("refuse", "ignore"), question) == "refuse":
        raise ModelError(
            f"'{module.name}' is not one of PyTorch's own cells: it also has {_listed(foreign)}, "
            f"which would be left unused. Export it to ONNX, or assume {key}=ignore"
        )


def _what_runs(ends: Ends) -> str:
    parts = [f"the Embedding '{ends.embedding.name}'"] if ends.embedding else []
    parts.append(
        "its recurrent layers" if ends.embedding else "its recurrent layers, on direct input"
    )
    parts += [f"the Linear '{matrix.name}'" for matrix in ends.head]
    return f"The file holds weights but no graph. What runs is assumed: {', then '.join(parts)}."


def _notes(modules: Sequence[Module], used: set[str]) -> Iterator[str]:
    names = dict.fromkeys(name for module in modules for name in module.state.tensors)
    if unused := [name for name in names if name not in used]:
        unused = unused if modules[0].state.ordered else sorted(unused)
        yield f"Not used: {_listed(unused)}."
    for module in modules:
        own = str(module.attribute(CLASS) or "torch.nn.")
        if "torch.nn." not in own:
            yield (
                f"'{module.name}' is of the class {own}, whose code is not read; it is computed as "
                "PyTorch's own."
            )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_TENSORS
    return ", ".join(names[:_LISTED_TENSORS]) + f" and {more} more" * (more > 0)


def _chosen_modules(states: Mapping[str, StateDict], assumptions: _Assumptions) -> list[Module]:
    """Of a checkpoint's copies of one network, such as an averaged one, only one is used."""
    copies: dict[frozenset[object], list[str]] = {}
    for place, state in states.items():
        if sizes := frozenset(map(_signature, find_modules(state))):
            copies.setdefault(sizes, []).append(place or "(top level)")
    modules = []
    for index, places in enumerate(copies.values()):
        key = f"weights{index or ''}"
        place = assumptions.ask(key, places[0], places, "Copy of the weights")
        state = states[place if place in states else ""]
        modules += find_modules(state, place if len(copies) > 1 else "")
    return modules


def _signature(module: Module) -> tuple[object, ...]:
    first = module.cells()[0][0]
    return module.prefix.removeprefix("module."), first.kind, first.inputs, first.units


def _stack(module: Module, assumptions: _Assumptions) -> Stack:
    stack = module.cells()
    for depth in range(1, len(stack)):
        given, taken = _outputs(stack[:depth]), stack[depth][0].inputs
        if given != taken:
            raise ModelError(
                f"layer {depth} of '{module.name}' takes {taken} inputs, but gets {given}"
            )
    if stack[0][0].kind != "rnn":
        return stack
    recorded = "relu" if module.attribute("nonlinearity") == "relu" else "tanh"
    key, question = f"{module.name}.nonlinearity", f"Nonlinearity of {module.name}"
    is_relu = assumptions.ask(key, recorded, ("tanh", "relu"), question) == "relu"
    return module.cells(RELU) if is_relu else stack


def _outputs(stack: Stack) -> int:
    return sum(cell.outputs for cell in stack[-1])


def _feeders(
    stacks: Mapping[str, Stack], ordered: bool, assumptions: _Assumptions
) -> dict[str, str]:
    """What feeds each module: by default, the nearest earlier one whose width fits.

    Where the file keeps no order, a later one may, unless the two could feed each other.
    """
    names = list(stacks)

    def fits(source: str, target: str) -> bool:
        return source != target and _outputs(stacks[source]) == stacks[target][0][0].inputs

    feeders: dict[str, str] = {}
    for index, name in enumerate(names):
        likely = [other for other in reversed(names[:index]) if fits(other, name)]
        if not ordered:
            likely += [o for o in names[index:] if fits(o, name) and not fits(name, o)]
        likely = [other for other in likely if name not in _upstream(other, feeders)]
        choices = [OWN_INPUT, *(other for other in names if fits(other, name))]
        default = likely[0] if likely else OWN_INPUT
        feeders[name] = assumptions.ask(f"{name}.source", default, choices, f"Input of {name}")
    return feeders


def _upstream(name: str, feeders: Mapping[str, str]) -> list[str]:
    """The module and those before it, first one first."""
    chain: list[str] = []
    while name != OWN_INPUT:
        if name in chain:
            raise ModelError(f"'{name}' would feed itself; give one module the source {OWN_INPUT}")
        chain.insert(0, name)
        name = feeders.get(name, OWN_INPUT)
    return chain


def _running_order(feeders: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(each for name in feeders for each in _upstream(name, feeders)))
