"""The one shape in which every arithmetic runs a cell."""

from dataclasses import dataclass
from typing import Protocol

from gatescope.layers.cell import State
from gatescope.layers.tensor import Array, Quantization, Tensor


@dataclass(frozen=True, eq=False)
class Record:
    """What one direction computed, in the order in which it saw the steps."""

    signals: dict[str, Tensor]  # all of `signals_of(kind)` but "input"; each [batch, time, width]
    events: Array  # uint32 [batch, time, at least the widest signal]; see `event_slots`
    state: State  # after the last step; owns its memory
    storage: object = None  # the plan's buffers, for reuse


class Plan(Protocol):
    """A cell made ready for one arithmetic. Immutable, so threads may share it."""

    @property
    def input_format(self) -> Quantization | None:
        """The codes that `run` takes, or None for float32."""

    @property
    def resumable(self) -> bool:
        """Whether a call cut at any step, and run on from the state there, gives the same."""

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        """Advance through x, first step first, from `state` (any format; None is zero).

        x is C-contiguous and writable, [batch, time, features], with any auxiliary features
        last. The batch stacks independent calls of `call_rows` rows each, which matters where a
        runtime's result depends on a row's place in its call. `reuse` is an earlier record
        whose buffers may be overwritten if they fit.
        """
