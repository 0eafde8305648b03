"""Runs a layer's plans: directions, masks and input conversion."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gatescope.errors import DataError
from gatescope.layers import Array, Cell, Layer, Plan, Record, Runtime, State, Tensor, signals_of
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed, Trace
from gatescope.runtimes import forgets_state, plan_layer

States = tuple[State | None, ...]


class LayerRunner:
    """A layer in one runtime's arithmetic. It holds no state, so threads may share it."""

    def __init__(self, layer: Layer, runtime: Runtime) -> None:
        self.layer = layer
        self.runtime = runtime
        self.plans: tuple[Plan, ...] = plan_layer(layer, runtime)
        self.forgets_state = forgets_state(layer, runtime)
        self._in_order: dict[str, Any] = dict.fromkeys(signals_of(layer.kind))

    def __reduce__(self) -> tuple[object, ...]:
        """Another process makes its own plans."""
        return type(self), (self.layer, self.runtime)

    @property
    def resumable(self) -> bool:
        """Whether a call may be split in time; see `Plan.resumable`."""
        return all(plan.resumable for plan in self.plans)

    def entering_state(self, feed: Feed) -> States:
        """The state in which each direction really enters the feed."""
        states = feed.state or (None,) * len(self.plans)
        if not self.forgets_state:
            return states
        pairs = zip(self.layer.cells, states, strict=True)
        return tuple(state if feed.steps_into_call(c.reverse) else None for c, state in pairs)

    def trace(self, feed: Feed, out: Trace | None = None) -> Trace:
        """Run the feed. `out` is an earlier trace whose buffers may be overwritten."""
        layer = self.layer
        check_feed(layer, feed)
        states = self.entering_state(feed)
        spare = out.records if out is not None and len(out.records) == len(states) else None
        inputs, records = [], []
        for k, state in enumerate(states):
            inputs.append(_encode(feed, layer.cells[k], self.plans[k]))
            records.append(self._direction(k, inputs[k], feed, state, spare[k] if spare else None))
        input_format = self.plans[0].input_format
        joined = records[0].signals if len(records) == 1 else _side_by_side(records)
        signals = self._in_order | joined
        signals["input"] = Tensor(inputs[0][:, :, : layer.inputs], input_format)
        rounding = input_format or layer.cells[0].simulated.get("input")
        clamped = None
        if rounding is not None and rounding != feed.input.quantization:
            low, high = rounding.real_range
            real, margin = feed.input.real, rounding.scale / 2
            clamped = (real < low - margin) | (real > high + margin)
            if input_format is None:
                signals["input"] = Tensor(rounding.dequantize(rounding.quantize(real)))
        return Trace(
            layer.kind,
            signals,
            tuple(record.events for record in records),
            tuple(record.state for record in records),
            clamped,
            feed.mask,
            tuple(records),
        )

    def _direction(
        self, k: int, x: Array, feed: Feed, state: State | None, reuse: Record | None
    ) -> Record:
        """One cell's record, in input order."""
        plan, reverse = self.plans[k], self.layer.cells[k].reverse
        order = np.s_[:, ::-1] if reverse else np.s_[:, :]
        mask = None if feed.mask is None or feed.mask.all() else feed.mask[order]

        run = partial(self._run, plan, feed.call_rows or len(x))
        call_steps = feed.call_steps or feed.steps
        if self.forgets_state and (left := call_steps - feed.steps_into_call(reverse)) < feed.steps:
            record = _run_call_by_call(run, x[order], mask, state, left, call_steps)
        else:
            record = run(x[order], mask, state, reuse)
        if not reverse:
            return record
        signals = {name: tensor[order] for name, tensor in record.signals.items()}
        return Record(signals, record.events[order], record.state, record.storage)

    def _run(
        self,
        plan: Plan,
        call_rows: int,
        x: Array,
        mask: Array | None,
        state: State | None,
        reuse: Record | None,
    ) -> Record:
        if mask is not None:
            return _run_masked(plan, x, mask, state, self.layer.masked_output == "held")
        return plan.run(x if x.flags.carray else x.copy(), state, call_rows, reuse)


def check_feed(layer: Layer, feed: Feed) -> None:
    """Raise `DataError` unless the shapes fit; kernels do no bounds checking."""
    shape = feed.input.shape
    if feed.input.data.dtype.kind not in "fiub":
        raise DataError(f"{layer.id} takes numbers, not {feed.input.data.dtype}")
    if len(shape) != 3 or shape[2] != layer.inputs or 0 in shape:
        raise DataError(f"{layer.id} takes [batch, time, {layer.inputs}], not {list(shape)}")
    if feed.state is not None and len(feed.state) != len(layer.cells):
        raise DataError(f"{layer.id} takes one state for each of its directions")
    if feed.mask is not None and feed.mask.shape != shape[:2]:
        raise DataError(f"{layer.id} takes a mask of shape {list(shape[:2])}")
    for k, cell in enumerate(layer.cells):
        aux = (*shape[:2], cell.inputs if cell.reads_aux else cell.aux_inputs)
        if aux[2] and (feed.aux is None or feed.aux.shape != aux):
            raise DataError(f"{layer.id} needs an auxiliary input of shape {list(aux)}")
        state = feed.state and feed.state[k]
        parts = ((state.output, cell.outputs), (state.cell, cell.units)) if state else ()
        for tensor, width in parts:
            if tensor is not None and tensor.shape != (feed.batch, width):
                raise DataError(
                    f"{layer.id} takes a state of shape {[feed.batch, width]}, "
                    f"not {list(tensor.shape)}"
                )


def _encode(feed: Feed, cell: Cell, plan: Plan) -> Array:
    """The features that a cell reads, in its plan's input format."""
    main = feed.aux if cell.reads_aux and feed.aux else feed.input
    x = main.encoded(plan.input_format)
    if cell.aux_inputs and feed.aux:
        return np.concatenate([x, feed.aux.encoded(plan.input_format)], axis=2)
    return x


def _side_by_side(records: list[Record]) -> dict[str, Tensor]:
    return {name: concatenate([r.signals[name] for r in records], 2) for name in records[0].signals}


def _run_call_by_call(
    run: Callable[[Array, Array | None, State | None, None], Record],
    x: Array,
    mask: Array | None,
    state: State | None,
    left: int,
    call_steps: int,
) -> Record:
    """Run the `left` steps of the present call from `state`, and each later call from zero.

    The whole calls in between go side by side, as rows.
    """
    batch, steps, _ = x.shape
    last = steps - (steps - left) % call_steps
    records = []
    for start, stop in (0, left), (left, last), (last, steps):
        if start < stop:
            shape = -1, min(stop - start, call_steps)
            part = x[:, start:stop].reshape(*shape, x.shape[2])
            kept = None if mask is None else mask[:, start:stop].reshape(shape)
            records.append(run(part, kept, None if start else state, None))
    signals = {
        name: concatenate([r.signals[name].reshaped(batch, -1, like.shape[2]) for r in records], 1)
        for name, like in records[0].signals.items()
    }
    events = np.concatenate([r.events.reshape(batch, -1, r.events.shape[2]) for r in records], 1)
    calls = len(records[-1].events) // batch
    return Record(signals, events, records[-1].state[calls - 1 :: calls])


def _run_masked(plan: Plan, x: Array, mask: Array, state: State | None, held: bool) -> Record:
    """Run each row's real steps, then spread them out. Skipped steps keep the cell; gates are 0."""
    batch, steps = mask.shape
    # Real steps go first, so that the state after a row's last one is in the record.
    packed_order = np.argsort(~mask, axis=1, kind="stable")
    packed = plan.run(np.take_along_axis(x, packed_order[:, :, None], 1), state, batch)
    seen = np.cumsum(mask, axis=1)  # real steps up to and including each step
    rows = np.arange(batch)[:, None]
    signals, last = {}, {}
    for name, tensor in packed.signals.items():
        quantization = tensor.quantization
        zero = Tensor(np.zeros((batch, tensor.shape[2]), np.float32))
        before = (state and {"output": state.output, "cell": state.cell}.get(name)) or zero
        first = before.encoded(quantization).astype(tensor.data.dtype)[:, None]
        data = np.concatenate([first, tensor.data], axis=1)[rows, seen]
        last[name] = Tensor(data[:, steps - 1].copy(), quantization)
        if name != "cell" and not (held and name == "output"):
            data[~mask] = zero[:1].encoded(quantization)
        signals[name] = Tensor(data, quantization)
    events = packed.events[rows, np.maximum(seen - 1, 0)] * mask[:, :, None]
    return Record(signals, events, State(last["output"], last.get("cell")))
