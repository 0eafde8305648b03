"""The first place where two graphs differ around the same layers, and how they differ there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatescope.graph.cut import written_by
from gatescope.graph.model import Model
from gatescope.host.execution import Run
from gatescope.layers import Array
from gatescope.layers.metrics import format_db, measure

#: The least SQNR that rounding leaves in a graph's own operators, by the type of their weights.
_FLOAT_DB = 70.0
_ROUNDING_DB = {"FLOAT16": 40.0, "BFLOAT16": 25.0, "INT8": 15.0, "UINT8": 15.0, "INT4": 6.0}
#: By this much, the operators between two places may enlarge the rounding that reaches them.
_GROWTH_DB = 15.0
#: An explanation must bring the two this much nearer.
_EXPLAINED_DB = 20.0
_EXPORT_AGAIN = "Convert again, with the source's operators there."


@dataclass(frozen=True)
class Parting:
    """A difference outside the layers."""

    code: str  # of its finding
    layer: int | None  # the layer that it reaches first; None after the last
    problem: str  # a sentence without its full stop
    remedy: str
    signal: str = "input"
    swaps_axes: bool = False


def find_parting(
    model: Model, source: Model, ours: Run, theirs: Run, actual_db: float
) -> Parting | None:
    """`actual_db` is how near the model's outputs, with its own layers, are to the source's."""
    pairs = list(zip(theirs.outputs, ours.outputs, strict=True))
    at_outputs = [_db(a.real.ravel(), b.real.ravel()) for a, b in pairs]
    # Graphs may differ inside and still compute the same, as when a scaler is folded into weights.
    if min(at_outputs) >= _FLOAT_DB or actual_db > min(at_outputs) + _GROWTH_DB:
        return None
    limit = _FLOAT_DB
    for k in sorted(ours.feeds):
        feed, other = ours.feeds[k], theirs.feeds[k]
        x, wanted = feed.input.real, other.input.real
        if x.shape == wanted.shape and other.mask is not None:
            x = np.where(other.mask[:, :, None], x, wanted)
        limit = min(limit, *(_rounding_db(each, k) for each in (model, source)))
        calls = 1 if k in ours.along_time else ours.calls
        parting = _at_input(k, x, wanted, calls, limit)
        if parting:
            return parting
        if k in ours.traces and k in theirs.traces:
            y, wanted_y = (run.traces[k].real("output") for run in (ours, theirs))
            if _db(wanted_y, y) < limit and (what := _other_entry(ours, theirs, k, limit)):
                problem = f"layer{k} gets another {what} than in the source"
                return Parting("conversion-before-layers", k, problem, _EXPORT_AGAIN, "output")
            limit = min(limit, _db(wanted_y, y) - _GROWTH_DB)
    j = int(np.argmin(at_outputs))
    if at_outputs[j] >= min(limit, *(_rounding_db(each, None) for each in (model, source))):
        return None
    wanted, y = (tensor.real for tensor in pairs[j])
    how = _how(y, wanted.reshape(y.shape)) if y.size == wanted.size else "has another size"
    problem = f"The layers agree with the source's, but after them output {j} {how}"
    return Parting("conversion-after-layers", None, problem, _EXPORT_AGAIN, "output")


def _rounding_db(model: Model, layer: int | None) -> float:
    """What rounded weights may leave at a layer's input, or for None at the outputs."""
    main, cuts = model.graph.main, model.graph.cuts
    ends = main.outputs if layer is None else [link.tensor for link in cuts[layer].reads]
    operands = (
        main.operands[t] for t in main.upstream(ends, written_by(cuts).__contains__) if t >= 0
    )
    types = {operand.type for operand in operands if operand.data is not None}
    return min([_FLOAT_DB, *(_ROUNDING_DB[name] for name in types & _ROUNDING_DB.keys())])


def _db(wanted: Array, found: Array) -> float:
    return measure(wanted, found).sqnr_db if wanted.shape == found.shape else -np.inf


def _other_entry(ours: Run, theirs: Run, k: int, limit: float) -> str | None:
    """What a layer gets beside its input, if that differs."""

    def mask(run: Run) -> Array:
        feed = run.feeds[k]
        return np.ones((feed.batch, feed.steps), bool) if feed.mask is None else feed.mask

    def state(run: Run) -> Array:
        tensors = (t for s in run.feeds[k].state or () if s for t in (s.output, s.cell) if t)
        values = np.concatenate([np.zeros(0), *(tensor.real.ravel() for tensor in tensors)])
        return values if values.any() else np.zeros(1)

    if not np.array_equal(mask(ours), mask(theirs)):
        return "mask"
    return "initial state" if _db(state(theirs), state(ours)) < limit else None


def _at_input(k: int, x: Array, wanted: Array, calls: int, limit: float) -> Parting | None:
    """Both inputs are [calls * rows, steps, features]."""
    if (apart := _db(wanted, x)) >= limit:
        return None
    for code, problem, remedy, moved in _rearrangements(wanted, calls):
        if _db(moved, x) >= max(limit, apart + _EXPLAINED_DB):
            swaps = code == "conversion-layout"
            return Parting(code, k, f"layer{k} {problem}", remedy, swaps_axes=swaps)
    if x.size == wanted.size and _db(np.sort(wanted, None), np.sort(x, None)) >= _FLOAT_DB:
        problem = f"layer{k} gets the source's values in another order"
        remedy = "Look for a reshape that stands where the source transposes."
        return Parting("conversion-layout", k, problem, remedy, swaps_axes=True)
    how = f"has the shape {list(x.shape[1:])}, and the source's {list(wanted.shape[1:])}"
    where = "between the layers" if k else "before the layers"
    problem = f"The two part {where}: the input of layer{k} "
    problem += _how(x, wanted) if x.shape == wanted.shape else how
    remedy = "Convert again with the source's operators before the layer, such as its scaler."
    return Parting("conversion-before-layers", k, problem, _EXPORT_AGAIN if k else remedy)


def _rearrangements(x: Array, calls: int) -> Iterator[tuple[str, str, str, Array]]:
    """The usual ways to misplace a layer's input: code, problem, remedy and the misplaced input."""
    by_call = x.reshape(calls, -1, *x.shape[1:])
    yield (
        "conversion-layout",
        "has batch and time swapped: it steps along the source's batch",
        "Convert again with the source's batch_first or time_major. ONNX's layers take time first.",
        by_call.swapaxes(1, 2).reshape(-1, by_call.shape[1], x.shape[2]),
    )
    yield (
        "conversion-direction",
        "gets its input in reverse order of time",
        "Convert again, with the source's direction.",
        x[:, ::-1],
    )
    if x.shape[2] % 2 == 0:
        yield (
            "conversion-direction",
            "gets the two halves of its input swapped",
            "Join the two directions before it with the forward one first.",
            np.roll(x, x.shape[2] // 2, axis=2),
        )


def _how(found: Array, wanted: Array) -> str:
    """How values of one shape differ, as the end of a sentence."""
    apart = _db(wanted, found)
    x, y = (each.reshape(-1, each.shape[-1]).astype(np.float64) for each in (found, wanted))
    if len(x) > 4 and np.isfinite(x).all() and np.isfinite(y).all():
        centred = x - x.mean(0)
        gain = (centred * y).sum(0) / np.maximum(np.square(centred).sum(0), 1e-30)
        fits = {  # the simplest first
            "lacks the source's sigmoid": 0.5 + 0.5 * np.tanh(x / 2),
            "lacks the source's ReLU": np.maximum(x, 0),
            "lacks the source's tanh": np.tanh(x),
            "lacks an offset that the source's has, such as a bias or a mean": centred + y.mean(0),
            "is scaled otherwise than the source's, as when a scaler or a norm is left out": (
                centred * gain + y.mean(0)
            ),
        }
        best = max(fits.values(), key=lambda fit: _db(y, fit))
        enough = max(apart + _EXPLAINED_DB, min(_db(y, best), _FLOAT_DB) - 3, _EXPLAINED_DB)
        for text, fit in fits.items():
            if _db(y, fit) >= enough:
                return text
    return f"is {format_db(apart)} from the source's"
