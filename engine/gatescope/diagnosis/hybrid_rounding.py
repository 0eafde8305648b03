"""Float arithmetic with a hybrid kernel's rounding of the input, of the state, or of both."""

from dataclasses import dataclass, replace

import numpy as np

from gatescope.layers import Array, Layer, Plan, Record, State, Tensor
from gatescope.layers.tensor import concatenate
from gatescope.runtimes.layer_runner import LayerRunner


@dataclass(frozen=True)
class DynamicRounding:
    """What a hybrid kernel rounds, and how.

    Hybrid kernels take each vector to 8 bits, at a scale found from the vector itself.
    """

    input: bool
    state: bool
    asymmetric: bool
    whole_calls: bool  # one scale spans a call's rows and steps, as in ONNX Runtime

    def rounded(self, values: Array, call_rows: int) -> Array:
        size = call_rows * values[0].size if self.whole_calls else values.shape[-1]
        vectors = values.reshape(-1, size)
        low = vectors.min(axis=1, keepdims=True, initial=0)
        high = vectors.max(axis=1, keepdims=True, initial=0)
        step = (high - low) / 255 if self.asymmetric else np.maximum(high, -low) / 127
        step = np.where(step > 0, step, 1)
        result: Array = (np.rint(vectors / step) * step).reshape(values.shape)
        return result


class DynamicRunner(LayerRunner):
    """A float layer that rounds as `rounding` says."""

    def __init__(self, layer: Layer, rounding: DynamicRounding) -> None:
        super().__init__(layer, "textbook")
        self.plans = tuple(_DynamicPlan(plan, rounding) for plan in self.plans)
        self._rounding = rounding

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.layer, self._rounding)


class _DynamicPlan:
    input_format = None

    def __init__(self, exact: Plan, rounding: DynamicRounding) -> None:
        self._exact, self._rounding = exact, rounding
        self.resumable = not (rounding.whole_calls and rounding.input)

    def run(
        self, x: Array, state: State | None, call_rows: int, reuse: Record | None = None
    ) -> Record:
        rounded = self._rounding.rounded
        x = rounded(x, call_rows) if self._rounding.input else x
        if not self._rounding.state:
            return self._exact.run(x, state, call_rows, reuse)
        # Only the copy that is fed back is rounded, so the steps are taken one by one.
        steps = []
        for step in range(x.shape[1]):
            if state is not None:
                state = replace(state, output=Tensor(rounded(state.output.real, call_rows)))
            steps.append(self._exact.run(x[:, step : step + 1].copy(), state, call_rows))
            state = steps[-1].state
        signals = {n: concatenate([step.signals[n] for step in steps], 1) for n in steps[0].signals}
        return Record(signals, np.concatenate([step.events for step in steps], 1), steps[-1].state)
