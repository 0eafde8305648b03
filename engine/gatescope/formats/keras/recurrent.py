"""Cuts the graph at Keras's recurrent layers, and shapes their results as Keras returns them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, tensors_in
from gatescope.formats.keras.cells import layers_of, mirrors_mask
from gatescope.formats.keras.spec import Spec
from gatescope.graph.cut import Cut, Link
from gatescope.graph.structure import Operator
from gatescope.layers import Layer

MERGES = {"sum": "Add", "mul": "Mul", "ave": "Mean"}


@dataclass(frozen=True)
class _Direction:
    """What one direction gives."""

    steps: str  # its output at every step, in input order
    last: str  # the output of its last real step
    states: list[str]
    reverse: bool
    mask: str  # the one that it ran under, or ""


def recurrent(b: Builder, call: LayerCall) -> list[KerasTensor]:
    direction = _run_stack(b, call, call.spec, _initial_states(call))
    (direction,) = _with_mirrored_masks(b, [direction], [call.spec])
    return _results(call, call.config, [_returned(b, direction, call.spec)], direction.states)


def bidirectional(b: Builder, call: LayerCall) -> list[KerasTensor]:
    specs, initial = call.spec.children, _initial_states(call)
    config = specs[0].config
    sequences = bool(config.get("return_sequences"))
    if len(layers := layers_of(call.spec)) == 1:
        directions = _run(b, call, layers[0], call.x.name, initial, config)
    else:
        directions = [_run_stack(b, call, spec, initial) for spec in specs]
    directions = _with_mirrored_masks(b, directions, specs)
    # Keras turns the second direction's outputs round, whichever way it ran.
    flips = directions[0].reverse, not directions[1].reverse
    outputs = [
        (b.slice(d.steps, 1, step=-1) if flip else d.steps) if sequences else d.last
        for d, flip in zip(directions, flips, strict=True)
    ]
    mode = call.config.get("merge_mode", "concat")
    if mode == "concat":
        outputs = [b.op("Concat", *outputs, axis=-1)]
    elif mode is not None:
        outputs = [b.op(MERGES[mode], *outputs)]
    return _results(call, config, outputs, [name for d in directions for name in d.states])


def _with_mirrored_masks(
    b: Builder, directions: list[_Direction], specs: Sequence[Spec]
) -> list[_Direction]:
    """Where a direction zeroes the wrong steps, the layer holds its output and this zeroes them."""
    if not (directions[0].mask and any(map(mirrors_mask, specs))):
        return directions
    b.notes.append(
        f"As in Keras, '{b.scope}' zeroes the mirror image of its masked steps, since it is "
        "unrolled backwards."
    )
    zeroed = []
    for own, spec in zip(directions, specs, strict=True):
        mask = b.slice(own.mask, 1, step=-1) if mirrors_mask(spec) else own.mask
        zeroed.append(replace(own, steps=b.op("Mul", own.steps, b.unsqueeze(mask, 2))))
    return zeroed


def _initial_states(call: LayerCall) -> Iterator[str]:
    """Keras 2 lists them after the input; Keras 3 passes them by keyword."""
    if call.spec.version.major > 2 and len(call.args) > 2:
        raise UnsupportedError("a mask is supported only as a keyword argument")
    given = call.inputs[1:] or tensors_in(call.kwargs.get("initial_state"))
    return (value.name for value in given)


def _returned(b: Builder, direction: _Direction, spec: Spec) -> str:
    if spec.config.get("return_sequences"):
        return b.slice(direction.steps, 1, step=-1) if direction.reverse else direction.steps
    if spec.config.get("zero_output_for_mask"):
        return b.pick(direction.steps, 1, 0 if direction.reverse else -1)
    return direction.last


def _results(
    call: LayerCall, config: dict[str, object], outputs: Sequence[str], states: Sequence[str]
) -> list[KerasTensor]:
    sequences = config.get("return_sequences")
    values = [
        KerasTensor(name, 3, call.passed_mask) if sequences else KerasTensor(name, 2)
        for name in outputs
    ]
    return values + [KerasTensor(name, 2) for name in states if config.get("return_state")]


def _run_stack(b: Builder, call: LayerCall, spec: Spec, initial: Iterator[str]) -> _Direction:
    """One direction: a single cell, or several that each feed the next."""
    x, states = call.x.name, []
    for layer in layers_of(spec):
        (direction,) = _run(b, call, layer, x, initial, spec.config)
        x = direction.steps
        states += direction.states
    return replace(direction, states=states)


def _run(
    b: Builder,
    call: LayerCall,
    layer: Layer,
    x: str,
    initial: Iterator[str],
    config: dict[str, object],
) -> list[_Direction]:
    if config.get("time_major"):
        raise UnsupportedError("time_major is not supported")
    parts = range(2 if layer.kind == "lstm" else 1)
    starts = [[next(initial, "") for _ in parts] for _ in layer.cells]
    ends = [[b.fresh() for _ in parts] for _ in layer.cells]
    sees_mask = call.spec.version.masks_with_initial_state or not starts[0][0]
    mask = (call.mask or "") if sees_mask or tensors_in(call.kwargs.get("mask")) else ""
    if call.mask and not mask:
        b.notes.append(
            f"As in Keras 3, '{layer.name}' ignores its mask, since it is given a state."
        )
    elif mask and config.get("return_sequences") and call.kept_mask and not call.passed_mask:
        b.notes.append(
            f"As in the Keras that saved it (3.16 or later), '{layer.name}' passes no mask on."
        )
    y = b.fresh()
    cut = _cut(b, layer, x, mask, starts, y, ends)
    b.cuts.append(replace(cut, stateful=bool(config.get("stateful"))))
    directions = []
    for k, cell in enumerate(layer.cells):
        steps, last = y, ends[k][0]
        if layer.bidirectional:
            steps = b.slice(steps, 2, k * cell.outputs, (k + 1) * cell.outputs)
        if mask and starts[k][0]:
            # Until a row's first real step Keras outputs zeros, not the initial state.
            seen = b.op("CumSum", mask, b.integers(1), reverse=int(cell.reverse))
            steps = b.op("Mul", steps, b.unsqueeze(b.op("Sign", seen), 2))
            last = b.op("Mul", last, b.reduce("Max", mask, [1], keep=True))
        directions.append(_Direction(steps, last, ends[k], cell.reverse, mask))
    return directions


def _cut(
    b: Builder,
    layer: Layer,
    x: str,
    mask: str,
    starts: Sequence[Sequence[str]],
    y: str,
    ends: Sequence[Sequence[str]],
) -> Cut:
    """Add an operator that stands for the layer. Each direction's states are h, then any c."""
    number = b.draft.number
    reads, writes = [Link(number(x), "btf")], [Link(number(y), "btf", "output")]
    reads += [Link(number(mask), "bt", "mask")] if mask else []
    for k, ((h, *c), (last_h, *last_c)) in enumerate(zip(starts, ends, strict=True)):
        reads += [Link(number(h), "bf", "output", direction=k)] if h else []
        reads += [Link(number(name), "bf", "cell", direction=k) for name in c if name]
        writes.append(Link(number(last_h), "bf", "state", direction=k))
        writes += [Link(number(name), "bf", "cell", direction=k) for name in last_c]
    inputs, outputs = (tuple(link.tensor for link in links) for links in (reads, writes))
    b.draft.operators.append(Operator(layer.kind.upper(), inputs, outputs))
    return Cut(layer, frozenset({len(b.draft.operators) - 1}), tuple(reads), tuple(writes))
