"""The quantization of a model's inputs and outputs, which firmware has built in."""

from collections.abc import Sequence
from typing import Literal

from gatescope.edits.settings import EditValue, Settings
from gatescope.errors import UnsupportedError
from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.run.experiment import Experiment

_PARTS = ("scale", "zero_point")


def io_changes(experiment: Experiment, settings: Settings) -> tuple[str, ...]:
    """A sentence for each input and output that the settings quantize differently."""
    graph, program = experiment.model.graph, experiment.variant(settings).program
    inputs = _changes("Input", graph.inputs, program.inputs)
    return (*inputs, *_changes("Output", graph.outputs, program.outputs))


def with_locked_io(experiment: Experiment, settings: Settings) -> Settings:
    """The settings, with every edit undone that would change an input's or output's format."""
    model = experiment.model
    ports = {"input": model.graph.inputs, "output": model.graph.outputs}
    owners = [f"{edge}{j}" for edge in ports for j in range(len(ports[edge]))]
    edits: dict[str, EditValue | None] = {f"{o}.{part}": None for o in owners for part in _PARTS}
    for shipped, resolved in zip(model.layers, experiment.resolved(settings), strict=True):
        old, new = shipped.cells[0].formats, resolved.layer.cells[0].formats
        for edge in ports if old and new else ():
            kept = getattr(old, edge)
            formats = [q.with_sign(kept.signed) for p in ports[edge] if (q := p.quantization)]
            if kept != getattr(new, edge) and kept in formats:
                edits[f"{shipped.id}.{edge}_scale"] = kept.scale
                edits[f"{shipped.id}.{edge}_zero_point"] = kept.zero_point
                if edge == "output" and resolved.layer.cells[0].projection is None:
                    edits |= {f"{shipped.id}.hidden_{part}": None for part in _PARTS}
    locked = settings.edited(edits)
    if changes := io_changes(experiment, locked):
        raise UnsupportedError(
            f"the inputs and outputs cannot be locked under these settings. {' '.join(changes)}"
        )
    return locked


def _changes(role: str, old: Sequence[Port], new: Sequence[Port]) -> list[str]:
    return [
        f"{role} '{before.name}' was {_described(before)} and is now {_described(after)}."
        for before, after in zip(old, new, strict=True)
        if (before.dtype, before.quantization) != (after.dtype, after.quantization)
    ]


def _described(port: Port) -> str:
    if port.quantization is None:
        return str(port.dtype)
    scale, zero_point = port.quantization.scale, port.quantization.zero_point
    return f"{port.dtype} (scale {scale:.9g}, zero point {zero_point})"


def locked_port_type(model: Model) -> Literal["float32"]:
    """The ports with which a portable file takes the model's place."""
    if any(port.quantization for port in (*model.graph.inputs, *model.graph.outputs)):
        raise UnsupportedError(
            "the inputs and outputs cannot be locked: a portable file has scales of its own"
        )
    return "float32"
