"""Takes a snapshot from the engine. It imports Numba and may replay: use it on a worker."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gatescope.inspection import Stage, format_label, inspect_step, paired
from gatescope.layers import (
    GATES,
    Cell,
    Quantization,
    Saturation,
    Tensor,
    VaryingQuantization,
    signals_of,
    sum_of,
)
from gatescope.recording import Track
from gatescope.run.saturation import flags
from gatescope_app.views.cell.snapshot import (
    PREVIOUS_CELL,
    PREVIOUS_OUTPUT,
    CellUnit,
    EdgeValue,
    Line,
    Snapshot,
    SnapshotKey,
)

_LONE_STEP = (
    "ONNX Runtime scales the input by its range over the whole call. These stages rerun one step "
    "alone, so they differ from the plots by that rounding."
)
_OWN_OPERATORS = "This layer runs through its file's own operators, which show only their results."


def take_snapshot(request: SnapshotKey) -> Snapshot:
    if not request.has_run:
        return Snapshot.empty(request, "This step has not run yet.")
    recording, step, spot = request.preview.recording, request.step, request.spot
    layer, subject = recording.layer, recording.variant
    reference = _stages(recording.reference, step, spot)
    if not reference:
        return Snapshot.empty(request, "This step is masked, so the cell skips it.")
    if layer.own_operators:  # they may be unable to start from a given state
        stages = edges = _recorded(subject, step, spot)
        caveat = _OWN_OPERATORS
    else:
        stages = edges = _stages(subject, step, spot)
        caveat = ""
    if layer.precision == "hybrid" and subject.runner.runtime == "onnxruntime":
        edges, caveat = stages + _recorded(subject, step, spot), _LONE_STEP
    lines = _lines(stages, reference)
    values = {stage.key: EdgeValue(reference=stage.value) for stage in reference}
    cell = layer.cells[spot.direction]
    values |= _edge_values(lines if edges is stages else _lines(edges, reference), cell)
    before = dict(_entering_state(recording.reference, step, spot))
    for key, state in _entering_state(subject, step, spot):
        values[key] = replace(state, reference=before[key].subject)
    values["input"] = _input_value(request)
    return Snapshot(layer, step, spot, lines, values, caveat=caveat)


def _stages(track: Track, step: int, spot: CellUnit) -> list[Stage]:
    feed, row = track.step_feed(step)
    return inspect_step(track.runner, feed, row, spot.index(track.layer, "hidden"), spot.output)


def _recorded(track: Track, step: int, spot: CellUnit) -> list[Stage]:
    """The signals alone, as they are plotted."""
    layer, trace, stages = track.layer, track.trace(step, step + 1), []
    for signal in signals_of(layer.kind)[1:]:
        index = spot.index(layer, signal)
        one = trace.signals[signal][0, 0, index : index + 1]
        numbers = _numbers(one, layer.cells[spot.direction], signal)
        found = Saturation(int(flags(layer, trace, signal)[0, 0, index]))
        name = "before the activation" if signal.endswith("sum") else "the result"
        stages.append(Stage(signal, signal, "run", name, *numbers, found))
    return stages


def _numbers(one: Tensor, cell: Cell, signal: str) -> tuple[float, int | None, Quantization | None]:
    """The real value, code and format of a tensor's first element."""
    stated = one.quantization or cell.simulated.get(signal)
    if isinstance(stated, VaryingQuantization):
        scale, zero_point = np.ravel(stated.scale)[0], np.ravel(stated.zero_point)[0]
        stated = Quantization(float(scale), int(zero_point), bits=stated.bits, signed=stated.signed)
    if stated is None:
        return float(one.real[0]), None, None
    return float(one.real[0]), int(one.encoded(stated)[0]), stated


@lru_cache(maxsize=1024)
def _format(quantization: Quantization | None) -> str:
    return format_label(quantization) if quantization else "float"


def _lines(stages: list[Stage], reference: list[Stage]) -> tuple[Line, ...]:
    def value(stage: Stage, twin: Stage | None) -> EdgeValue:
        label, found = _format(stage.format), int(stage.saturation)
        return EdgeValue(stage.value, twin.value if twin else None, stage.code, label, found)

    return tuple(Line(stage, value(stage, twin)) for stage, twin in paired(stages, reference))


def _edge_values(lines: tuple[Line, ...], cell: Cell) -> dict[str, EdgeValue]:
    """Each quantity's last value, marked with whatever cut it on the way, as the plots are."""
    values = {line.stage.key: line.value for line in lines}

    def mark(key: str, events: int) -> None:
        if events and key in values:
            values[key] = replace(values[key], flags=values[key].flags | events)

    for line in lines:
        mark(line.stage.key, line.value.events)
        mark(line.stage.signal, line.value.events)
    for gate in GATES[cell.kind]:
        mark(gate, values[sum_of(gate)].events)
    if cell.kind == "lstm" and cell.projection is None:
        mark("output", values["hidden"].events)
    return values


def _entering_state(track: Track, step: int, spot: CellUnit) -> Iterator[tuple[str, EdgeValue]]:
    layer, block = track.layer, track.at(step)
    cell = layer.cells[spot.direction]
    before = step + 1 if cell.reverse else step - 1
    # The trace is quicker, and alone knows the scale of each step of an unrolled layer.
    is_as_traced = block.feed.mask is None and (
        not cell.formats or cell.formats.state == cell.formats.output
    )
    if is_as_traced and not track.runner.forgets_state and block.start <= before < block.stop:
        signals = track.trace(before, before + 1, block).signals
        rows = {name: signals[name][0, 0] for name in ("cell", "output") if name in signals}
    else:
        feed, row = track.step_feed(step)
        state = feed.state[spot.direction] if feed.state else None
        parts = {"cell": state.cell, "output": state.output} if state else {}
        rows = {name: tensor[row] for name, tensor in parts.items() if tensor is not None}
        spot = replace(spot, direction=0)
    for signal, tensor in rows.items():
        index = spot.index(layer, signal)
        real, code, stated = _numbers(tensor[index : index + 1], cell, signal)
        key = PREVIOUS_CELL if signal == "cell" else PREVIOUS_OUTPUT
        yield key, EdgeValue(real, None, code, _format(stated))


def _input_value(request: SnapshotKey) -> EdgeValue:
    """Every feature reaches every unit, so the input has a format and flags but no one number."""
    recording, step = request.preview.recording, request.step
    tracks = recording.variant, recording.reference
    ours, theirs = (track.trace(step, step + 1) for track in tracks)
    found = flags(recording.layer, ours, "input", theirs.real("input"))
    cell = recording.layer.cells[request.spot.direction]
    *_, stated = _numbers(ours.signals["input"][0, 0, :1], cell, "input")
    return EdgeValue(format=_format(stated), flags=int(np.bitwise_or.reduce(found, None)))
