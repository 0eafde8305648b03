"""The usual mistakes in converting a layer, found from its weights and options alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from gatescope.layers import GATES, Activation, Array, Cell, Gate, Layer, Tensor
from gatescope.layers.metrics import format_db, measure
from gatescope.quantize.floats import float_weights, with_true_bias_scales
from gatescope.util.text import words

#: Rounding to int8, even with a badly chosen range, keeps weights far more alike than this.
MIN_WEIGHT_SIMILARITY = 0.9
#: Another order of the gates or directions must leave at most this share of the squared error.
_CLEARLY_NEARER = 0.1
#: Float weights nearer than this may be the source's, rounded to 8 bits and stored as float.
_ROUNDED_WEIGHTS_DB = 25.0
#: How far a bias may be from the one expected, as a share of its size: in float, and quantized.
_FLOAT_BIAS, _ROUNDED_BIAS = 0.01, 0.05
_MATRICES = ("input_weights", "recurrent_weights")
_OPTIONS = {"peephole": "peepholes", "norm_gain": "layer norm"}
_PROBE = np.linspace(-8, 8, 161)

_Cells = tuple[Cell, ...]


@dataclass(frozen=True, eq=False)
class Mistake:
    """One way in which a layer differs from its source."""

    code: str  # of its finding
    problem: str  # a sentence without its full stop
    remedy: str
    signal: str  # the first gate or state that it changes
    make: Callable[[_Cells], _Cells]  # makes the same mistake in the source's float cells
    #: False for other numbers in no known pattern, which a quantizer may have chosen on purpose.
    certain: bool = True


def with_mistakes(layer: Layer, mistakes: Iterable[Mistake]) -> Layer:
    """A float layer with these mistakes made in it; the same object if there are none."""
    for mistake in mistakes:
        layer = replace(layer, cells=mistake.make(layer.cells))
    return layer


def find_mistakes(layer: Layer, source: Layer) -> tuple[list[Mistake], float]:
    """What turns the source into the layer, and the cosine between their weights after that."""
    own, theirs = (
        tuple(float_weights(with_true_bias_scales(cell)) for cell in each.cells)
        for each in (layer, source)
    )
    mistakes: list[Mistake] = []

    def note(found: Iterable[Mistake]) -> None:
        nonlocal theirs
        for mistake in found:
            mistakes.append(mistake)
            theirs = mistake.make(theirs)

    note(_direction(layer, own, theirs))
    note(_gate_order(layer, own, theirs))
    a, b = _matrices(own, theirs)
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    similarity = float(a @ b / lengths) if lengths else float(np.array_equal(a, b))
    for find in (_reset_variant, _options, _activations, _bias, _other_weights):
        note(find(layer, own, theirs))
    return mistakes, similarity


def _shared(cell: Cell, other: Cell) -> list[str]:
    return [name for name in GATES[cell.kind] if name in cell.gates and name in other.gates]


def _matrices(own: _Cells, theirs: _Cells) -> tuple[Array, Array]:
    """The weight matrices that both have, each side's as one vector."""
    pairs = []
    for cell, other in zip(own, theirs, strict=True):
        known = {(gate, role): tensor for gate, role, tensor in other.tensors()}
        pairs += [
            (tensor.real.ravel(), known[gate, role].real.ravel())
            for gate, role, tensor in cell.tensors()
            if role.endswith("weights") and (gate, role) in known
        ]
    a, b = (np.concatenate(parts).astype(np.float64) for parts in zip(*pairs, strict=True))
    return a, b


def _with_gates(cell: Cell, changes: Mapping[str, Mapping[str, Any]]) -> Cell:
    gates = {name: replace(gate, **changes.get(name, {})) for name, gate in cell.gates.items()}
    return replace(cell, gates=gates)


def _taking(own: _Cells, *fields: str, of_cell: tuple[str, ...] = ()) -> Callable[[_Cells], _Cells]:
    """Gives cells these fields of `own`'s gates, and `of_cell` of the cells themselves."""

    def taken(cell: Cell, donor: Cell) -> Cell:
        gates = {name: {f: getattr(g, f) for f in fields} for name, g in donor.gates.items()}
        return replace(_with_gates(cell, gates), **{f: getattr(donor, f) for f in of_cell})

    return lambda cells: tuple(map(taken, cells, own))


def _listed(gates: Iterable[str]) -> str:
    *others, last = (words(gate).lower() for gate in gates)
    return f"{', '.join(others)} and {last}" if others else last


def _first_gate(cell: Cell) -> str:
    return _shared(cell, cell)[0]


def _distances(cell: Cell, other: Cell, role: str) -> Array:
    """The squared distance of each of a cell's gates from each of the other's."""
    ours, theirs = (
        [getattr(each.gates[name], role).real.astype(np.float64) for name in _shared(cell, other)]
        for each in (cell, other)
    )
    return np.array([[np.square(a - b).sum() for b in theirs] for a in ours])


def _nearest_order(distances: Array) -> tuple[tuple[int, ...], float]:
    """For each gate the source's that it holds, and the distance that this leaves."""
    gates = np.arange(len(distances))
    costs = {order: float(distances[gates, order].sum()) for order in permutations(gates.tolist())}
    plain, best = next(iter(costs)), min(costs, key=costs.__getitem__)
    chosen = best if costs[best] < _CLEARLY_NEARER * costs[plain] else plain
    return chosen, costs[chosen]


def _direction(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    def distance(cells: _Cells) -> float:
        pairs = zip(own, cells, strict=True)
        return sum(_nearest_order(_distances(*p, role))[1] for p in pairs for role in _MATRICES)

    def swapped(cells: _Cells) -> _Cells:
        return tuple(replace(a, reverse=b.reverse) for a, b in zip(cells[::-1], cells, strict=True))

    def ways(cells: _Cells) -> str:
        return " and ".join("backward" if cell.reverse else "forward" for cell in cells)

    mistake = partial(Mistake, "conversion-direction", signal="output")
    if layer.bidirectional and distance(theirs[::-1]) < _CLEARLY_NEARER * distance(theirs):
        problem = f"The two directions of {layer.id} have each other's weights"
        yield mistake(problem, "Convert again, with the forward weights first.", make=swapped)
    if ways(own) != ways(theirs):
        problem = f"{layer.id} runs {ways(own)}, and its source runs {ways(theirs)}"
        remedy = "Convert again, with the source's direction."
        yield mistake(problem, remedy, make=_taking(own, of_cell=("reverse",)))


def _gate_order(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    """Each kind of tensor is tried alone, since a converter may reorder some and forget others."""
    moves: list[dict[str, dict[str, str]]] = []  # for each cell, by role: whose tensor a gate has
    for cell, other in zip(own, theirs, strict=True):
        names = _shared(cell, other)
        orders = {r: _nearest_order(_distances(cell, other, r))[0] for r in (*_MATRICES, "bias")}
        if orders["input_weights"] == orders["recurrent_weights"] != tuple(range(len(names))):
            # A GRU's two biases are stored summed for some gates only, so they may not pair up.
            orders["bias"] = orders["input_weights"] if cell.kind == "gru" else orders["bias"]
        moved = {
            r: {names[a]: names[b] for a, b in enumerate(o) if a != b} for r, o in orders.items()
        }
        moves.append({role: held for role, held in moved.items() if held})
    if not (first := next(filter(None, moves), None)):
        return

    def reordered(cell: Cell, moved: Mapping[str, Mapping[str, str]], donor: Cell) -> Cell:
        changes: dict[str, dict[str, Tensor | None]] = {name: {} for name in cell.gates}
        for role, held in moved.items():
            for name, origin in held.items():
                if name in cell.gates and origin in cell.gates:
                    changes[name][role] = getattr(cell.gates[origin], role)
        if cell.kind == "gru" and "candidate" in moved.get("bias", ()):
            for name, gate in donor.gates.items():
                changes[name]["bias"] = gate.bias
                if donor.reset_after == cell.reset_after:
                    changes[name]["recurrent_bias"] = gate.recurrent_bias
        return _with_gates(cell, changes)

    held = next(iter(first.values()))
    roles = [role for role in first if first[role] == held]
    what = "weights" if set(_MATRICES) <= set(roles) else _listed(roles)
    yield Mistake(
        "conversion-gate-order",
        f"The gates of {layer.id} are in another order: its {_listed(held)} have the {what} of "
        f"the source's {_listed(held.values())}",
        "Reorder the gates of every weight and bias when converting. "
        + (
            "PyTorch stores r, z, n; Keras and ONNX store z, r, n."
            if layer.kind == "gru"
            else "PyTorch, Keras and TFLite store i, f, g, o; ONNX stores i, o, f, g."
        ),
        next(iter(held)),
        lambda cells: tuple(map(reordered, cells, moves, own)),
    )


def _whole_bias(gate: Gate) -> Array:
    return gate.bias.real + (gate.recurrent_bias.real if gate.recurrent_bias else 0)


def _reset_variant(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    if layer.kind != "gru" or all(
        a.reset_after == b.reset_after for a, b in zip(own, theirs, strict=True)
    ):
        return

    def varied(cell: Cell, donor: Cell) -> Cell:
        """The candidate's bias keeps its sum, and is divided as the model divides it."""
        inner = donor.gates["candidate"].recurrent_bias
        outer = Tensor(_whole_bias(cell.gates["candidate"]) - (inner.real if inner else 0))
        changed = _with_gates(cell, {"candidate": {"bias": outer, "recurrent_bias": inner}})
        return replace(changed, reset_after=donor.reset_after)

    ours, other = ("after", "before") if own[0].reset_after else ("before", "after")
    yield Mistake(
        "conversion-cell-variant",
        f"{layer.id} applies its reset gate {ours} the recurrent product, and its source {other}",
        f"Convert again with linear_before_reset={int(other == 'after')} in ONNX, or "
        f"reset_after={other == 'after'} in Keras.",
        "candidate",
        lambda cells: tuple(map(varied, cells, own)),
    )


def _options(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    def has(cells: _Cells, role: str) -> bool:
        return any(r == role and t.real.any() for cell in cells for _, r, t in cell.tensors())

    def with_own_gates(cell: Cell, donor: Cell) -> Cell:
        return replace(cell, gates={n: cell.gates.get(n, g) for n, g in donor.gates.items()})

    def mistake(present: bool, option: str, make: Callable[[_Cells], _Cells]) -> Mistake:
        problem = (
            f"has {option}, which its source lacks" if present else f"lacks its source's {option}"
        )
        remedy = "Convert again, with the source's options."
        return Mistake("conversion-cell-variant", f"{layer.id} {problem}", remedy, "cell", make)

    if own[0].cifg != theirs[0].cifg:
        option = "coupled input and forget gates"
        yield mistake(own[0].cifg, option, lambda cells: tuple(map(with_own_gates, cells, own)))
    for role, option in _OPTIONS.items():
        if has(own, role) != has(theirs, role):
            yield mistake(has(own, role), option, _taking(own, role))


def _activations(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    def differ(a: Activation, b: Activation) -> bool:
        return not np.allclose(a(_PROBE), b(_PROBE), atol=1e-3)

    found: dict[tuple[str, str], dict[str, None]] = {}
    for cell, other in zip(own, theirs, strict=True):
        pairs = {
            n: (cell.gates[n].activation, other.gates[n].activation) for n in _shared(cell, other)
        }
        if cell.kind == "lstm":
            pairs["cell"] = cell.cell_activation, other.cell_activation
        for name, (a, b) in pairs.items():
            if differ(a, b):
                found.setdefault((str(a), str(b)), {})[name] = None
    remedy = "Convert again with the source's activation, or train with one that the target has."
    mistake = partial(Mistake, "conversion-activation", remedy=remedy)
    if found:
        uses = (
            f"{a} for its {_listed(at)}, where its source has {b}" for (a, b), at in found.items()
        )
        first = next(iter(next(iter(found.values()))))
        yield mistake(
            f"{layer.id} has {'; and '.join(uses)}",
            signal="hidden" if first == "cell" else first,
            make=_taking(own, "activation", of_cell=("cell_activation",)),
        )
    if not np.isclose(own[0].sum_clip, theirs[0].sum_clip):
        ours, other_clip = (
            f"±{c[0].sum_clip:g}" if c[0].sum_clip else "none" for c in (own, theirs)
        )
        problem = (
            f"The clip before {layer.id}'s activations is {ours}, and its source's is {other_clip}"
        )
        yield mistake(problem, signal=_first_gate(own[0]), make=_taking(own, of_cell=("sum_clip",)))


def _biases(cell: Cell, names: Iterable[str]) -> Array:
    """[gates, 2, units]: each gate's bias, and the one inside the reset product."""
    gates = (cell.gates[name] for name in names)
    pairs = [
        (g.bias.real, g.recurrent_bias.real if g.recurrent_bias else 0 * g.bias.real) for g in gates
    ]
    return np.array(pairs, np.float64)


def _is_rounded(bias: Tensor, source: Array) -> bool:
    """Whether a quantized bias is as near to the source as the gaps between its levels allow."""
    gaps = np.diff(np.unique(bias.real))
    is_coarse = bias.quantization is not None and gaps.size > 0
    return bool(is_coarse and np.abs(bias.real - source).max() <= 0.51 * gaps.min())


def _bias(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    names = _shared(own[0], theirs[0])
    ours, source = (np.array([_biases(cell, names) for cell in cells]) for cells in (own, theirs))
    share = _FLOAT_BIAS if layer.precision == "float32" else _ROUNDED_BIAS
    margin = share * np.linalg.norm(source) + 1e-4 * np.sqrt(source.size)
    # Where only a stated scale is off, the values were converted rightly.
    stated = np.array([_biases(cell, names) for cell in layer.cells])
    if min(np.linalg.norm(each - source) for each in (ours, stated)) <= margin:
        return
    apart = np.linalg.norm(ours - source, axis=(2, 3)) > margin / np.sqrt(len(names) * len(own))
    for k, (cell, other) in enumerate(zip(layer.cells, theirs, strict=True)):
        for g, name in enumerate(names):
            gate = cell.gates[name]
            if not gate.recurrent_bias and _is_rounded(gate.bias, other.gates[name].bias.real):
                apart[k, g] = False
    if not apart.any():
        return
    gates = [name for name, is_apart in zip(names, apart.any(axis=0), strict=True) if is_apart]
    forget = np.array([[name == "forget_gate", 0] for name in names])[:, :, None]
    patterns = {
        "is lost: it is zero, and its source's is not": 0 * source,
        "is twice its source's, as when one bias is given as both of two": 2 * source,
        "is half of its source's": source / 2,
        "is its source's plus 1, as when a forget bias is added twice": source + forget,
        "is its source's minus 1, as when a forget bias is left out": source - forget,
        "lacks the part inside the reset product": source * [[1], [0]],
        "has the part from inside the reset product outside of it": (
            source.sum(axis=2, keepdims=True) * [[1], [0]]
        ),
    }
    fitting = (
        text
        for text, pattern in patterns.items()
        if np.linalg.norm((ours - pattern)[apart]) <= min(margin, np.linalg.norm(ours - source) / 4)
    )
    pattern = next(fitting, None)
    unknown = "differs from its source's by more than rounding, as when one of two biases is lost"
    whose = layer.id if gates == names else f"{layer.id}'s {_listed(gates)}"
    if not apart.any(axis=1).all():
        whose += f", {'backward' if own[int(apart.any(axis=1).argmax())].reverse else 'forward'},"
    yield Mistake(
        "conversion-bias",
        f"The bias of {whose} {pattern or unknown}",
        "Convert again. PyTorch and ONNX have an input and a recurrent bias; "
        "a format with one bias needs their sum.",
        gates[0],
        _taking(own, "bias", "recurrent_bias"),
        certain=pattern is not None,
    )


def _other_weights(layer: Layer, own: _Cells, theirs: _Cells) -> Iterator[Mistake]:
    ours, source = _matrices(own, theirs)
    if layer.precision == "float32" and (db := measure(source, ours).sqnr_db) < _ROUNDED_WEIGHTS_DB:
        yield Mistake(
            "conversion-weights",
            f"The float weights of {layer.id} are {format_db(db)} from its source's, which is more "
            "than rounding, and follows no usual mistake",
            "Check that both files come from the same checkpoint.",
            _first_gate(own[0]),
            _taking(own, *_MATRICES),
            certain=False,
        )
