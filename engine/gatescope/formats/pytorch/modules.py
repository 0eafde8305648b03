"""PyTorch's LSTM, GRU and RNN modules and their Cell forms, recognised by their tensors' names."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gatescope.errors import ModelError
from gatescope.formats.pytorch.containers import StateDict
from gatescope.layers import Activation, Array, Cell, Gate, Kind, Tensor
from gatescope.layers.activation import SIGMOID, TANH
from gatescope.layers.signals import GATES

MAX_LAYERS = 256

_PARAMETER = re.compile(r"(.*\.|)(?:weight|bias)_(?:ih|hh)(?:_l(\d{1,6})(_reverse)?)?")
_PART = re.compile(r"parametrizations\.|(\.original\d?|_orig|_g)$")
_ROLES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_WITHIN_STEP = re.compile(r"_(ih|hh|hr)(?![a-z])|norm|(?<![a-z])ln(?![a-z])|peep", re.IGNORECASE)
_KINDS: dict[int, Kind] = {4: "lstm", 3: "gru", 1: "rnn"}
#: The order of the gates' rows within a weight matrix.
_ORDER: dict[Kind, tuple[str, ...]] = {
    "lstm": ("input_gate", "forget_gate", "candidate", "output_gate"),
    "gru": ("reset_gate", "update_gate", "candidate"),
    "rnn": GATES["rnn"],
}


def _weight_normed(length: Array, direction: Array) -> Array:
    """The lengths have size one along the axes that each norm runs over."""
    sizes = length.shape or (1,) * direction.ndim
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    with np.errstate(all="ignore"):  # validation reports the NaN
        weight: Array = length * direction / np.sqrt((direction**2).sum(axes, keepdims=True))
    return weight


#: The ways to store a parameter: pruned, weight-normed (two ways), and plain. A pickled module
#: has the plain one besides the others, as of its last call.
_STORED_AS: tuple[tuple[tuple[str, ...], Callable[..., Array]], ...] = (
    (("{}_orig", "{}_mask"), np.multiply),
    (("{}_g", "{}_v"), _weight_normed),
    (("parametrizations.{}.original0", "parametrizations.{}.original1"), _weight_normed),
    (("{}",), np.asarray),
)


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    prefix: str  # of its tensors' names
    state: StateDict
    #: For each stacked layer and each direction, the ending of its tensors' names.
    suffixes: tuple[tuple[str, ...], ...]

    @property
    def is_cell(self) -> bool:
        return self.suffixes == (("",),)

    def attribute(self, name: str) -> str | int | None:
        """A setting that only a whole pickled module records."""
        return self.state.attributes.get(self.prefix + name)

    def cells(self, rnn_activation: Activation = TANH) -> list[tuple[Cell, ...]]:
        """The cells of each stacked layer."""
        return [tuple(self._cell(s, rnn_activation) for s in layer) for layer in self.suffixes]

    @property
    def used(self) -> set[str]:
        """The names of the tensors that its cells are made of."""
        names = (role + suffix for role in _ROLES for layer in self.suffixes for suffix in layer)
        return {part for name in names for part in (self.prefix + name, *self._stored(name)[0])}

    @property
    def foreign(self) -> list[str]:
        """Its other tensors that take part in a step, as far as their names tell.

        All of a cell's do. A whole stack may also hold a head or a learned first state.
        """
        used = self.used
        own = [name for name in self.state.tensors if name.startswith(self.prefix)]
        return [
            name
            for name in own
            if name not in used
            and not _PARAMETER.fullmatch(name)  # those of a module within it
            and (self.is_cell or _WITHIN_STEP.search(name.removeprefix(self.prefix)))
        ]

    def _stored(self, name: str) -> tuple[list[str], Callable[..., Array]]:
        """The tensors that hold a parameter, if any do, and how they give it."""
        for patterns, combine in _STORED_AS:
            parts = [self.prefix + pattern.format(name) for pattern in patterns]
            if all(part in self.state.tensors for part in parts):
                return parts, combine
        return [], np.asarray

    def _has(self, role: str, suffix: str) -> bool:
        return bool(self._stored(role + suffix)[0])

    def _read(self, role: str, suffix: str, rank: int, rows: int | None = None) -> Tensor:
        name = self.prefix + role + suffix
        parts, combine = self._stored(role + suffix)
        if not parts:
            raise ModelError(
                f"tensor '{name}' is missing; remove any spectral norm or other parametrization "
                "before saving"
            )
        arrays = [self.state.tensors[part]() for part in parts]
        try:
            array = combine(*arrays)
        except ValueError as error:
            raise ModelError(f"the shapes of {' and '.join(parts)} do not fit") from error
        if array.ndim != rank or array.size == 0 or rows not in (None, len(array)):
            expected = f"{rows or 'some'} {'rows' if rank == 2 else 'values'}"
            raise ModelError(f"tensor '{name}' has shape {list(array.shape)}; expected {expected}")
        return Tensor(array, name=name)

    def _cell(self, suffix: str, rnn_activation: Activation) -> Cell:
        recurrent = self._read("weight_hh", suffix, 2)
        projection = self._read("weight_hr", suffix, 2) if self._has("weight_hr", suffix) else None
        rows, units = recurrent.shape[0], (projection or recurrent).shape[1]
        kind = _KINDS.get(rows // units)
        if kind is None or rows % units or (projection and kind != "lstm"):
            raise ModelError(
                f"tensor '{recurrent.name}' has shape {list(recurrent.shape)}, which is that of no "
                "LSTM, GRU or RNN"
            )
        weights = self._read("weight_ih", suffix, 2, rows)
        biases: list[Array] = [np.zeros(rows, np.float32)] * 2
        if self._has("bias_ih", suffix) or self._has("bias_hh", suffix):
            biases = [self._read(role, suffix, 1, rows).data for role in ("bias_ih", "bias_hh")]

        def gate(name: str) -> Gate:
            own = slice(_ORDER[kind].index(name) * units, (_ORDER[kind].index(name) + 1) * units)
            outer, inner = (bias[own] for bias in biases)
            if (kind, name) == ("gru", "candidate"):  # the reset gate multiplies its second bias
                bias, recurrent_bias = Tensor(outer), Tensor(inner)
                return Gate(weights[own], recurrent[own], bias, TANH, recurrent_bias=recurrent_bias)
            squash = rnn_activation if kind == "rnn" else TANH if name == "candidate" else SIGMOID
            return Gate(weights[own], recurrent[own], Tensor(outer + inner), squash)

        gates = {name: gate(name) for name in GATES[kind]}
        return Cell(kind, gates, reverse=suffix.endswith("_reverse"), projection=projection)


def find_modules(state: StateDict, place: str = "") -> list[Module]:
    """The recurrent modules of a state dict that sits at `place` in its file."""
    matches: dict[str, list[re.Match[str]]] = {}
    for name in state.names:
        if match := _PARAMETER.fullmatch(_PART.sub("", name)):
            matches.setdefault(match[1], []).append(match)
    modules: list[Module] = []
    for prefix, found in matches.items():
        depth = max(int(match[2] or 0) for match in found) + 1
        if depth > MAX_LAYERS or len(modules) > MAX_LAYERS:
            raise ModelError(f"it is past the limit of {MAX_LAYERS} recurrent layers")
        directions = ("", "_reverse") if any(match[3] for match in found) else ("",)
        suffixes = tuple(tuple(f"_l{k}{way}" for way in directions) for k in range(depth))
        name = f"{place}.{prefix}".strip(".") or "module"
        modules.append(Module(name, prefix, state, suffixes if found[0][2] else (("",),)))
    return modules
