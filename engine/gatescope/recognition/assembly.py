"""Makes layers of placed recurrences, joining a forward one to its backward twin."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np

from gatescope.graph.cut import Cut
from gatescope.layers import Layer, Origin, signals_of
from gatescope.recognition.layouts import holders
from gatescope.recognition.own_operators import OwnOperatorsPlan
from gatescope.recognition.placement import Placed
from gatescope.recognition.taps import own_plan, precision_of
from gatescope.recognition.tracer import Tracer


def pair_directions(tracer: Tracer, placed: Sequence[Placed]) -> list[tuple[Placed, ...]]:
    layers: list[tuple[Placed, ...]] = [(one,) for one in placed]
    for forward, backward in permutations(placed, 2):
        if {(forward,), (backward,)} <= set(layers) and _are_twins(tracer, forward, backward):
            layers[layers.index((forward,))] = (forward, backward)
            layers.remove((backward,))
    return layers


def _run_opposite_ways(tracer: Tracer, forward: Placed, backward: Placed) -> bool:
    first, second = forward.recurrence, backward.recurrence
    if not np.array_equal(first.input, second.input[:, ::-1]):
        return False
    if first.input.shape[1] > 1:
        return second.is_reversed and not first.is_reversed
    # One step has no direction. What is left of the pair is that its outputs are joined.
    both = np.concatenate([first.output, second.output], axis=2)
    return any(holders(tracer, both)) and not forward.states and not backward.states


def _are_twins(tracer: Tracer, forward: Placed, backward: Placed) -> bool:
    def facts(one: Placed) -> tuple[object, ...]:
        found, cell = one.recurrence, one.recurrence.cell
        sizes = cell.kind, cell.units, cell.outputs, found.mask is None, found.masked_output
        return *sizes, precision_of(tracer, found)

    if not _run_opposite_ways(tracer, forward, backward):
        return False
    shares_mask = not forward.masks or any(link in backward.masks for link in forward.masks)
    shares_input = any(way in backward.inputs for way in forward.inputs)
    written = {link.tensor for one in (forward, backward) for link in one.writes}
    starts = tracer.listing.main.upstream(link.tensor for link in forward.states + backward.states)
    is_apart = written.isdisjoint(starts)
    return shares_input and shares_mask and is_apart and facts(forward) == facts(backward)


def assemble(tracer: Tracer, directions: Sequence[Placed], origin: Origin) -> Cut:
    first, listing = directions[0], tracer.listing
    found = first.recurrence
    inputs = next(way for way in first.inputs if way in directions[-1].inputs)
    masks = [link for link in first.masks if link in directions[-1].masks][:1]
    states = [replace(link, direction=k) for k, d in enumerate(directions) for link in d.states]
    writes = [replace(link, direction=k) for k, d in enumerate(directions) for link in d.writes]
    precision = precision_of(tracer, found)
    plans: tuple[OwnOperatorsPlan, ...] = ()
    if precision not in ("float32", "float16", "portable"):
        formats = {None if link.handed_over else listing.format(link.tensor) for link in inputs}
        shared = formats.pop() if len(formats) == 1 else None
        plans = tuple(own_plan(tracer, one.recurrence, shared) for one in directions)
    batch, steps, _ = found.input.shape
    last = tracer.pass_of(tracer.circuit.node_of(found.steps[-1].signals["output"]))
    assert last is not None
    form = "unrolled" if steps > 1 else "primitives"
    turns = (False, True) if len(directions) == 2 else (found.is_reversed,)
    layer = Layer(
        0,
        listing.name((found.loop or last.operator).outputs[0]),
        tuple(
            replace(d.recurrence.cell, reverse=r) for d, r in zip(directions, turns, strict=True)
        ),
        precision,
        replace(
            origin,
            operator=found.loop.label if found.loop else form,
            spelled_out=True,
            single_step=steps == 1 and not found.loop,
            time_major=inputs[0].axes.startswith("t"),
            batch=batch,
            notes=_notes(plans),
        ),
        found.masked_output,
        own_operators=partial(tuple, plans) if plans else None,
    )
    own = frozenset().union(*(one.operators for one in directions))
    operators = frozenset(k for k, operator in enumerate(listing.main.operators) if operator in own)
    # With one step a call and no state, carrying would be the default, and unlike the runtime.
    continues = (steps > 1 or bool(states)) and all(plan.takes_state for plan in plans)
    return Cut(layer, operators, (*inputs, *masks, *states), tuple(writes), continues)


def _notes(plans: Sequence[OwnOperatorsPlan]) -> tuple[str, ...]:
    missing = {
        name: None
        for plan in plans
        for name in signals_of(plan.cell.kind)[1:]
        if any(name not in taps for taps in plan.taps)
    }
    if not missing:
        return ()
    names = ", ".join(name.replace("_", " ") for name in missing)
    everywhere = any(name not in plans[0].taps[-1] for name in missing)
    return (
        f"The file has no tensor for these signals{'' if everywhere else ' at the first step'}, "
        f"so they are computed in float from the runtime's input and state: {names}.",
    )
