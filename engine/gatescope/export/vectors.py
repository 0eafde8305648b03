"""Golden vectors: every stage of one sequence, with the constants that produce it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatescope.errors import WriteError
from gatescope.host.execution import join_runs
from gatescope.layers import Array, Tensor
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.integer.plan import IntegerPlan
from gatescope.runtimes.layer_runner import LayerRunner, States
from gatescope.util.progress import Progress

MAX_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Vectors:
    """Golden vectors, ready to be written in any form."""

    label: str  # whose arithmetic
    arrays: dict[str, Array]  # by names that are C identifiers; scalars have no axes


def golden_vectors(
    experiment: Experiment, variant: Variant, layer: int | None, sequence: int, progress: Progress
) -> Vectors:
    """The episode that holds `sequence`, for one layer or for all with the model's outputs."""
    episode = experiment.data.episode_of(sequence, experiment.carry)
    chosen = range(len(variant.runners)) if layer is None else [layer]
    runs, total = [], 0
    for run in experiment.chunks(variant, [episode], True, None, progress):
        traces = [run.traces.get(k) for k in chosen]
        total += sum(array.size for trace in traces if trace for array in trace.values())
        if total > MAX_VALUES or None in traces:
            raise WriteError(
                f"golden vectors hold at most {MAX_VALUES:,} values; choose one layer or a "
                "shorter input"
            )
        runs.append(run)
    whole = join_runs(runs, variant.runners, experiment.carry)
    arrays: dict[str, Array] = {}
    for k in chosen:
        prefix = variant.layers[k].id
        for name, tensor in whole.traces[k].signals.items():
            arrays |= _with_scales(f"{prefix}_{name}", tensor)
        for name, tensor in _inputs(variant.runners[k], whole.feeds[k].aux, whole.feeds[k].state):
            arrays |= _with_scales(f"{prefix}_{name}", tensor)
        arrays |= {f"{prefix}_{name}": value for name, value in _constants(variant.runners[k])}
    for j, output in enumerate(whole.outputs if layer is None else ()):
        arrays |= _with_scales(f"model_output{j}", output)
    return Vectors(variant.label, arrays)


def _with_scales(name: str, tensor: Tensor) -> dict[str, Array]:
    data, quantization = tensor.data, tensor.quantization
    arrays = {name: data.astype(np.float32) if data.dtype.kind == "f" else data}
    if quantization is not None:
        arrays[f"{name}_scale"] = np.asarray(quantization.scale, np.float32)
        arrays[f"{name}_zero_point"] = np.asarray(quantization.zero_point, np.int32)
    return arrays


def _direction(runner: LayerRunner, k: int) -> str:
    return ("forward_", "backward_")[k] if runner.layer.bidirectional else ""


def _inputs(
    runner: LayerRunner, aux: Tensor | None, states: States | None
) -> Iterator[tuple[str, Tensor]]:
    """What the layer is given besides its input."""
    if aux is not None:
        yield "aux_input", aux
    for k, state in enumerate(states or ()):
        formats = runner.layer.cells[k].formats
        if state is not None:
            for name, tensor in (("output", state.output), ("cell", state.cell)):
                wanted = (
                    None if formats is None else formats.cell if name == "cell" else formats.state
                )
                if tensor is not None:
                    yield (
                        f"{_direction(runner, k)}initial_{name}",
                        Tensor(tensor.encoded(wanted), wanted),
                    )


def _constants(runner: LayerRunner) -> Iterator[tuple[str, Array]]:
    """Weights, clips, and for integer arithmetic each stage's multiplier and shifts."""
    for k, (cell, plan) in enumerate(zip(runner.layer.cells, runner.plans, strict=True)):
        prefix = _direction(runner, k)
        for gate, role, tensor in cell.tensors():
            yield from _with_scales(f"{prefix}{gate}_{role}", tensor).items()
        if cell.kind == "lstm":
            yield f"{prefix}cell_clip", np.asarray(cell.cell_clip, np.float32)
            yield f"{prefix}projection_clip", np.asarray(cell.projection_clip, np.float32)
        for stage, rescale in (
            plan.recipe.rescales().items() if isinstance(plan, IntegerPlan) else ()
        ):
            name = prefix + stage.replace(".", "_")
            yield f"{name}_multiplier", np.asarray(rescale.mantissa, np.int32)
            yield f"{name}_shift", np.asarray(rescale.left - rescale.right, np.int32)
            yield f"{name}_fraction_bits", np.asarray(rescale.product_shift, np.int32)
