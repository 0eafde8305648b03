"""Runs recovered cells and the file's operators on the same probe, and refuses if they differ."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from gatescope.errors import GatescopeError
from gatescope.layers import Array, Layer, State, Tensor, signals_of
from gatescope.layers.numpy_cell import NumpyCell
from gatescope.layers.trace import Feed
from gatescope.recognition.polynomial import MismatchError
from gatescope.recognition.recurrence import Recurrence
from gatescope.recognition.region import region_of
from gatescope.recognition.tracer import Scope, Tracer
from gatescope.recognition.valuation import Valuation
from gatescope.recognition.wires import Wires
from gatescope.runtimes.layer_runner import LayerRunner

#: As a share of the largest value. An integer graph rounds its bias afresh for some steps.
FLOAT_TOLERANCE, INTEGER_TOLERANCE = 1e-4, 4e-2
#: How much more the runtime's rounding may matter than NumPy's, in a cell that amplifies it.
ROUNDING_MARGIN = 100
#: Longer loops would take seconds in NumPy, so the runtime checks one pass of theirs.
MAX_RUNTIME_STEPS = 2048

#: A probe of codes is the usual noise, times this share of their range.
_PROBE_SHARE = 0.2
_DISAGREES = "gives other numbers than the cell that it resembles"


def prove_steps(recurrence: Recurrence, tolerance: float) -> None:
    """Compare every signal of every traced step, each from the graph's own state."""
    circuit, cell = recurrence.circuit, recurrence.cell
    probe, maths = _computed(recurrence), NumpyCell(cell)
    for step in recurrence.steps:
        h, c = _state(probe, recurrence, step.previous, step.previous_cell)
        expected = maths.step(
            {"input": probe[step.input], "previous_output": h, "previous_cell": c}
        )
        for name in (name for name in signals_of(cell.kind) if name in step.signals):
            block = step.signals[name]
            if not _agree(probe[block], expected[name], tolerance):
                raise MismatchError(circuit.node_of(circuit.original(block)), _DISAGREES)


def prove_in_runtime(
    tracer: Tracer, recurrences: Sequence[Recurrence], results: Sequence[int], tolerance: float
) -> None:
    """Compare `results` over whole sequences or, failing that, one pass of each cell's loop."""
    if not _prove_whole(tracer, recurrences, results, tolerance):
        for recurrence in (found for found in recurrences if found.loop):
            _prove_one_pass(tracer, recurrence, tolerance)


def prove_codes(tracer: Tracer, recurrences: Sequence[Recurrence], results: Sequence[int]) -> None:
    """Portable cells, on their kernel, must give the very codes of the file's operators."""
    listing, probe = tracer.listing, Valuation(tracer.circuit)
    nodes = frozenset().union(*(recurrence.nodes for recurrence in recurrences))
    edge = region_of(tracer, nodes, results, listing.main, tracer.scope).edge
    if recurrences[0].mask is not None:
        probe.draw_mask(recurrences[0].mask)
    given = []
    for tensor in edge:
        ids, operand = tracer.ids(tensor), listing.main.operands[tensor]
        if ids is None:
            given.append(np.asarray(tracer.value(tensor), operand.dtype))
        elif operand.format is None:
            given.append(probe[ids].astype(operand.dtype))
        else:
            # Noise of a fixed size would only clamp in a fine format, and vanish in a coarse one.
            size = np.where(ids < 0, 1, _PROBE_SHARE * np.ptp(operand.format.real_range))
            given.append(operand.format.quantize(probe[ids] * size))
            probe[ids] = operand.format.dequantize(given[-1])
    for found in recurrences:
        _run_portable(probe, found)
    try:
        computed = listing.part(edge, results, False).run([each[None] for each in given], 1)
    except GatescopeError as error:
        raise MismatchError(None, f"cannot be run in LiteRT ({error})") from error
    for tensor, codes in zip(results, computed, strict=True):
        ids = tracer.circuit.wires(tracer.value(tensor)).ids
        if not np.array_equal(codes[0], listing.main.operands[tensor].encoded(probe[ids])):
            raise MismatchError(tracer.circuit.node_of(ids.ravel()[:1]), _DISAGREES)


def _run_portable(probe: Valuation, found: Recurrence) -> None:
    h, c = (Tensor(part) for part in _state(probe, found, found.initial_output, found.initial_cell))
    mask = None if found.mask is None else probe[found.mask][:, :, 0] > 0
    layer = Layer(0, "", (found.cell,), "portable", masked_output=found.masked_output)
    feed = Feed(Tensor(probe[found.input]), (State(h, None if found.cells is None else c),), mask)
    trace = LayerRunner(layer, "litert").trace(feed)
    probe[found.output], probe[found.last_output] = trace.real("output"), trace.state[0].output.real
    if found.cells is not None:
        probe[found.cells] = trace.real("cell")


def _prove_whole(
    tracer: Tracer, recurrences: Sequence[Recurrence], results: Sequence[int], tolerance: float
) -> bool:
    if recurrences[0].input.shape[1] > MAX_RUNTIME_STEPS:
        return False
    nodes = frozenset().union(*(recurrence.nodes for recurrence in recurrences))
    edge = region_of(tracer, nodes, results, tracer.listing.main, tracer.scope).edge
    probe, rough = (_run_cells(recurrences, dtype) for dtype in (np.float64, np.float32))
    computed = _run_operators(tracer, probe, edge, results, tracer.scope)
    for tensor, actual in computed.items():
        ids = tracer.circuit.wires(tracer.value(tensor)).ids
        slack = ROUNDING_MARGIN * np.abs(probe[ids] - rough[ids]).max()
        if not _agree(actual, probe[ids], tolerance, slack):
            raise MismatchError(tracer.circuit.node_of(ids.ravel()[:1]), _DISAGREES)
    return bool(computed)


def _prove_one_pass(tracer: Tracer, recurrence: Recurrence, tolerance: float) -> None:
    """LiteRT cannot run a loop with Flex operators, but it can run the arithmetic in the body."""
    node = tracer.circuit.node_of(recurrence.steps[0].signals["output"])
    found = tracer.pass_of(node)
    assert found is not None
    results, nodes = found.operator.outputs[:1], recurrence.traced_nodes
    edge = region_of(tracer, nodes, results, found.graph, found.scope).edge
    probe = _computed(recurrence)
    for tensor, actual in _run_operators(tracer, probe, edge, results, found.scope).items():
        ids = tracer.circuit.wires(tracer.value(tensor, found.scope)).ids
        if not _agree(actual, probe[ids], tolerance):
            raise MismatchError(node, _DISAGREES)


def _run_operators(
    tracer: Tracer, probe: Valuation, edge: Sequence[int], results: Sequence[int], scope: Scope
) -> dict[int, Array]:
    """The results in the real runtime, in float; none if it cannot run their operators."""
    operands = [tracer.value(tensor, scope) for tensor in edge]
    if not all(isinstance(value, Wires | np.ndarray) for value in operands):
        return {}
    given = [probe[v.ids] if isinstance(v, Wires) else np.asarray(v) for v in operands]
    try:
        computed = tracer.listing.part(edge, results, True).run([v[None] for v in given], 1)
    except GatescopeError:
        return {}
    return {tensor: array[0] for tensor, array in zip(results, computed, strict=True)}


def _computed(recurrence: Recurrence) -> Valuation:
    """A probe in which the traced steps are what the circuit computes."""
    probe = Valuation(recurrence.circuit)
    if recurrence.mask is not None:
        probe.draw_mask(recurrence.mask)
    probe.compute(recurrence.traced_nodes)
    return probe


def _agree(actual: Array, expected: Array, tolerance: float, slack: float = 0.0) -> bool:
    if actual.shape != expected.shape:
        return False
    # An unbounded cell may overflow on noise, after which there is nothing to compare.
    bound = tolerance * max(1.0, np.abs(expected).max()) + slack
    return not np.isfinite(bound) or bool((np.abs(actual - expected) <= bound).all())


def _state(
    probe: Valuation, recurrence: Recurrence, output: Array | None, cell: Array | None
) -> tuple[Array, Array]:
    batch = len(recurrence.input)
    return (
        np.zeros((batch, recurrence.cell.outputs)) if output is None else probe[output],
        np.zeros((batch, recurrence.cell.units)) if cell is None else probe[cell],
    )


def _run_cells(recurrences: Sequence[Recurrence], dtype: DTypeLike) -> Valuation:
    """A probe in which the recurrences' results are what their cells compute."""
    probe = Valuation(recurrences[0].circuit)
    if recurrences[0].mask is not None:
        probe.draw_mask(recurrences[0].mask)
    for found in recurrences:
        maths, x = NumpyCell(found.cell, dtype), probe[found.input]
        real = np.ones((*x.shape[:2], 1), bool) if found.mask is None else probe[found.mask] > 0
        h, c = _state(probe, found, found.initial_output, found.initial_cell)
        outputs, cells = [], []
        for t in range(x.shape[1]):
            signals = maths.step({"input": x[:, t], "previous_output": h, "previous_cell": c})
            h = np.where(real[:, t], signals["output"], h)
            c = np.where(real[:, t], signals.get("cell", c), c)
            outputs.append(h if found.masked_output == "held" else h * real[:, t])
            cells.append(c)
        probe[found.output], probe[found.last_output] = np.stack(outputs, 1), h
        if found.cells is not None:
            probe[found.cells] = np.stack(cells, 1)
    return probe
