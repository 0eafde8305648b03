"""The Embedding before a PyTorch file's layers and the Linear head after them, found by width."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gatescope.errors import ModelError
from gatescope.formats.pytorch.containers import CLASS, StateDict
from gatescope.layers import Array

NONE = "none"
READINGS = ("each_step", "last_step", "final_state", "mean")
ACTIVATIONS = ("relu", "tanh", "sigmoid", NONE)

_TABLE_NAME = re.compile("emb|lookup|wte", re.IGNORECASE)
_HEAD_NAME = re.compile("fc|head|out|class|linear|dense|decoder|pred|2tag|2label", re.IGNORECASE)
_MOST_MATRICES = 256

#: Asks for an assumption: its key, default, choices and question.
Ask = Callable[[str, str, Sequence[str], str], str]


@dataclass(frozen=True, eq=False)
class Matrix:
    """A Linear's [outputs, inputs], or an Embedding's [tokens, width]."""

    name: str
    weight: Array
    bias: Array | None
    kind: str | None  # "Linear" or "Embedding", where the file or the name tells
    tensors: tuple[str, ...]
    is_late: bool  # defined after the recurrent modules

    def checked(self) -> "Matrix":
        if not all(np.isfinite(a).all() for a in (self.weight, self.bias) if a is not None):
            raise ModelError(f"the weights of '{self.name}' hold NaN or infinity")
        return self


@dataclass(frozen=True)
class Ends:
    """What is assumed to stand around the layers."""

    embedding: Matrix | None = None
    head: tuple[Matrix, ...] = ()
    reading: str = READINGS[0]  # which of the last layer's outputs the head gets
    activation: str = NONE  # between the head's layers

    @property
    def used(self) -> set[str]:
        return {name for part in (self.embedding, *self.head) if part for name in part.tensors}


def find_ends(
    state: StateDict, recurrent: Collection[str], widths: tuple[int, int], ask: Ask
) -> Ends:
    """`recurrent` are the layers' own tensors, and `widths` those of their input and output."""
    matrices, has_norm = _spare(state, recurrent, widths[1])
    tables = [m for m in matrices if m.kind != "Linear" and m.weight.shape[1] == widths[0]]
    # Without a bias, a matrix that comes before the layers is more likely their table.
    heads = [
        m for m in matrices if m.kind != "Embedding" and (m.kind or m.is_late or m not in tables)
    ]
    tables = [m for m in tables if m.kind or not m.is_late] or tables
    names = [NONE, *(table.name for table in tables)]
    chosen = ask("embedding", NONE, names, "Embedding that takes token ids")
    embedding = next((table.checked() for table in tables if table.name == chosen), None)

    chains = _chains([m for m in heads if m is not embedding], widths[1])
    likeliest = max(chains, key=lambda name: _likelihood(chains[name]), default=NONE)
    # A normalisation of this width probably stands before the head, and is not run.
    chosen = ask("head", NONE if has_norm else likeliest, [*chains, NONE], "Linear head")
    if chosen == NONE:
        return Ends(embedding)
    head = tuple(matrix.checked() for matrix in chains[chosen])
    reading = ask("head.reads", READINGS[0], READINGS, "What the head reads")
    choices = ACTIVATIONS if len(head) > 1 else (NONE,)
    activation = ask("head.activation", choices[0], choices, "Activation within the head")
    return Ends(embedding, head, reading, activation)


def _spare(state: StateDict, recurrent: Collection[str], width: int) -> tuple[list[Matrix], bool]:
    """The other modules' matrices in order, and whether a normalisation has this width."""
    names = state.names
    first = next(k for k, name in enumerate(names) if name in recurrent)
    spare = [(k, n) for k, n in enumerate(names) if n.endswith(".weight") and n not in recurrent]
    matrices, has_norm = [], False
    for position, name in spare[:_MOST_MATRICES]:
        module = name.removesuffix(".weight")
        tensors = tuple(each for each in (name, f"{module}.bias") if each in state.tensors)
        try:
            weight, *bias = (state.tensors[each]() for each in tensors)
        except ModelError:  # not of floats: it is listed as unused
            continue
        has_norm |= weight.shape == (width,)
        if weight.ndim != 2 or not weight.size or (bias and bias[0].shape != weight.shape[:1]):
            continue
        kind = str(state.attributes.get(f"{module}.{CLASS}", "")).rpartition(".")[2] or None
        if kind not in ("Linear", "Embedding"):
            kind = "Linear" if bias else "Embedding" if _TABLE_NAME.search(module) else None
        is_late = position > first if state.ordered else bool(_HEAD_NAME.search(module))
        matrices.append(Matrix(module, weight, next(iter(bias), None), kind, tensors, is_late))
    return matrices, has_norm


def _chains(matrices: Sequence[Matrix], width: int) -> dict[str, tuple[Matrix, ...]]:
    """Each run of matrices whose widths lead on from `width`, named as in "fc1+fc2"."""
    chains: dict[str, tuple[Matrix, ...]] = {}
    for start, first in enumerate(matrices):
        chain: tuple[Matrix, ...] = ()
        for matrix in matrices[start:] if first.weight.shape[1] == width else ():
            taken = len(chain[-1].weight) if chain else width
            if matrix.weight.shape[1] == taken and matrix.is_late == first.is_late:
                chain += (matrix,)
                chains["+".join(each.name for each in chain)] = chain
    return chains


def _likelihood(chain: Sequence[Matrix]) -> tuple[bool, bool, int]:
    return chain[0].is_late, bool(_HEAD_NAME.search(chain[-1].name)), len(chain)
