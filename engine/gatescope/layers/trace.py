"""What goes into a layer, and everything that it computed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from gatescope.layers import Array, Kind, Record, Saturation, State, Tensor
from gatescope.layers.signals import EVENT_BITS, event_slots
from gatescope.layers.tensor import concatenate

_SLOT_MASK = (1 << EVENT_BITS) - 1


@dataclass(frozen=True, eq=False)
class Feed:
    """A layer's input."""

    input: Tensor  # [batch, time, features]
    state: tuple[State | None, ...] | None = None  # for each cell; None is zero
    mask: Array | None = None  # bool [batch, time]; False steps are skipped
    aux: Tensor | None = None  # [batch, time, auxiliary features]
    call_rows: int | None = None  # rows in each call, if the batch stacks several
    call_steps: int | None = None  # steps in each call, if the feed is not just one call long
    first_step: int = 0  # how many steps after the start of a call the feed begins
    steps_to_come: int = 0  # in the feeds that follow it, if it is the first of a sequence's

    @property
    def batch(self) -> int:
        return self.input.shape[0]

    @property
    def steps(self) -> int:
        return self.input.shape[1]

    def between(self, start: int, stop: int, state: tuple[State | None, ...] | None) -> "Feed":
        """Steps `start` to `stop`, entered in `state`."""
        return replace(
            self._cut((slice(None), slice(start, stop))),
            state=state,
            call_steps=self.call_steps or self.steps,
            first_step=self.first_step + start,
            steps_to_come=0,
        )

    def steps_into_call(self, reverse: bool) -> int:
        """How many steps of its call a direction has already taken when it enters the feed."""
        taken = -(self.first_step + self.steps) if reverse else self.first_step
        return taken % (self.call_steps or self.steps)

    def rows(self, start: int, stop: int) -> "Feed":
        """Rows `start` to `stop`, which should hold whole calls."""
        if start == 0 and stop >= self.batch:
            return self
        rows = slice(start, stop)
        state = self.state and tuple(part and part[rows] for part in self.state)
        return replace(self._cut(rows), state=state)

    def _cut(self, index: slice | tuple[slice, slice]) -> "Feed":
        return replace(
            self,
            input=self.input[index],
            mask=None if self.mask is None else self.mask[index],
            aux=self.aux and self.aux[index],
        )


@dataclass(frozen=True, eq=False)
class Trace(Mapping[str, Array]):
    """Every signal at every step. `trace[name]` is [batch, time, unit], in its own dtype.

    A bidirectional layer's units are the forward ones, then the backward ones, both in input order.
    """

    kind: Kind
    signals: Mapping[str, Tensor]
    event_words: tuple[Array, ...]  # for each direction, as in `Record.events`
    state: tuple[State, ...]  # for each direction, after its last step
    input_clamped: Array | None = None  # bool, where quantizing the input clamped it
    mask: Array | None = None
    records: tuple[Record, ...] = field(default=(), repr=False)  # kept for their buffers

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        size = f"batch {self.batch}, {self.steps} steps"
        return f"<Trace of {self.kind.upper()}, {size}: {', '.join(self)}>"

    def __getitem__(self, name: str) -> Array:
        return self.signals[name].data

    def __iter__(self) -> Iterator[str]:
        return iter(self.signals)

    def __len__(self) -> int:
        return len(self.signals)

    @property
    def batch(self) -> int:
        return self.signals["output"].shape[0]

    @property
    def steps(self) -> int:
        return self.signals["output"].shape[1]

    def part(self, rows: slice, steps: slice) -> "Trace":
        """Views of some rows and steps. The state stays the whole's."""
        if (rows, steps) == (slice(0, self.batch), slice(0, self.steps)):
            return self
        return Trace(
            self.kind,
            {name: tensor[rows, steps] for name, tensor in self.signals.items()},
            tuple(words[rows, steps] for words in self.event_words),
            self.state,
            None if self.input_clamped is None else self.input_clamped[rows, steps],
            None if self.mask is None else self.mask[rows, steps],
        )

    def real(self, name: str) -> Array:
        """A signal as float32, whatever its dtype."""
        return self.signals[name].real

    def events(self, name: str) -> Array:
        """uint8 `Saturation` flags (clip, clamp, wrap), shaped like the signal."""
        shape = self.signals[name].shape
        if name == "input" and self.input_clamped is not None:
            clamped: Array = self.input_clamped * np.uint8(Saturation.CLAMP)
            return clamped
        slot = event_slots(self.kind).get(name)
        if slot is None or not self._any_events >> (EVENT_BITS * slot) & _SLOT_MASK:
            return np.zeros(shape, np.uint8)
        width = shape[2] // len(self.event_words)
        flags = np.empty(shape, np.uint8)
        for k, words in enumerate(self.event_words):
            own = flags[:, :, k * width : (k + 1) * width]
            np.right_shift(words[:, :, :width], EVENT_BITS * slot, out=own, casting="unsafe")
        flags &= _SLOT_MASK
        return flags

    @cached_property
    def _any_events(self) -> int:
        """The union of all event words. Most signals have none."""
        return reduce(or_, (int(np.bitwise_or.reduce(words, None)) for words in self.event_words))


def _join_optional(parts: Sequence[Array | None], axis: int) -> Array | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present, axis) if len(present) == len(parts) else None


def stack_states(states: Sequence[State]) -> State:
    cells = [state.cell for state in states if state.cell is not None]
    outputs = concatenate([state.output for state in states], 0)
    return State(outputs, concatenate(cells, 0) if cells else None)


def _stack_entering_states(feeds: Sequence[Feed], direction: int) -> State | None:
    states = [feed.state[direction] if feed.state else None for feed in feeds]
    if (given := next(filter(None, states), None)) is None:
        return None

    def zeros(like: Tensor, rows: int) -> Tensor:
        zero = Tensor(np.zeros((rows, like.shape[1]), np.float32))
        return Tensor(zero.encoded(like.quantization), like.quantization)

    return stack_states(
        [
            state or State(zeros(given.output, f.batch), given.cell and zeros(given.cell, f.batch))
            for state, f in zip(states, feeds, strict=True)
        ]
    )


def join_feeds(feeds: Sequence[Feed], axis: int) -> Feed:
    """Join consecutive feeds along batch (0) or time (1)."""
    first = feeds[0]
    if len(feeds) == 1:
        return first
    state = first.state
    if axis == 0 and any(feed.state for feed in feeds):
        cells = range(max(len(feed.state or ()) for feed in feeds))
        state = tuple(_stack_entering_states(feeds, k) for k in cells)
    return Feed(
        concatenate([feed.input for feed in feeds], axis),
        state,
        _join_optional([feed.mask for feed in feeds], axis),
        first.aux and concatenate([feed.aux for feed in feeds if feed.aux], axis),
        first.call_rows or first.batch,
        first.call_steps or first.steps,
        first.first_step,
    )


def join_traces(traces: Sequence[Trace], axis: int) -> Trace:
    """Join consecutive traces along batch (0) or time (1)."""
    first = traces[0]
    if len(traces) == 1:
        return first
    states = zip(*(trace.state for trace in traces), strict=True)
    words = zip(*(trace.event_words for trace in traces), strict=True)
    return Trace(
        first.kind,
        {name: concatenate([trace.signals[name] for trace in traces], axis) for name in first},
        tuple(np.concatenate(parts, axis) for parts in words),
        tuple(stack_states(parts) if axis == 0 else parts[-1] for parts in states),
        _join_optional([trace.input_clamped for trace in traces], axis),
        _join_optional([trace.mask for trace in traces], axis),
    )
