"""A model's facts as plain data: what `gatescope info` prints."""

from dataclasses import asdict
from typing import Any

from gatescope.compatibility import static_findings, support_of
from gatescope.edits.fields import signal_format
from gatescope.edits.resolve import Resolved
from gatescope.edits.settings import Settings
from gatescope.graph.program import Port
from gatescope.layers import Cell, Quantization, sum_of
from gatescope.run.experiment import Experiment


def describe_model(experiment: Experiment, settings: Settings) -> dict[str, Any]:
    """Nothing runs unless an edit needs data, so this also describes what a runtime refuses."""
    model, resolved = experiment.model, experiment.resolved(settings)
    return {
        "model": model.name,
        "format": model.format,
        "status": "what-if" if any(part.what_if for part in resolved) else "as shipped",
        "state": "carry" if experiment.carry else "reset",
        "inputs": [_port(port) for port in model.graph.inputs],
        "outputs": [_port(port) for port in model.graph.outputs],
        "formats": {owner: _format(q) for owner, q in experiment.prepared.shipped_formats.items()},
        "assumptions": [asdict(assumption) for assumption in model.assumptions],
        "notes": list(model.notes),
        "layers": [_layer(part) for part in resolved],
        "findings": [asdict(finding) for finding in static_findings(resolved)],
    }


def _format(quantization: Quantization) -> dict[str, Any]:
    return {
        "scale": quantization.scale,
        "zero_point": quantization.zero_point,
        "bits": quantization.bits,
        "range": quantization.real_range,
    }


def _port(port: Port) -> dict[str, Any]:
    return {
        "name": port.name,
        "shape": port.shape,
        "dtype": port.dtype.name,
        "quantization": port.quantization and _format(port.quantization),
    }


def _layer(part: Resolved) -> dict[str, Any]:
    layer, cell = part.layer, part.layer.cells[0]
    activations = {name: str(gate.activation) for name, gate in cell.gates.items()}
    if layer.kind == "lstm":
        activations["cell"] = str(cell.cell_activation)
    scales = _scales(cell)
    if layer.bidirectional:
        scales |= {f"backward_{name}": q for name, q in _scales(layer.cells[1]).items()}
    return {
        "id": layer.id,
        "name": layer.name,
        "title": layer.title,
        "kind": layer.kind,
        "inputs": layer.inputs,
        "units": layer.units,
        "outputs": layer.outputs,
        "bidirectional": layer.bidirectional,
        "precision": layer.precision,
        "runtime": part.runtime,
        "arithmetic": part.arithmetic,
        "what_if": part.what_if,
        "operator": layer.origin.operator,
        "spelled_out": layer.origin.spelled_out,
        "time_major": layer.origin.time_major,
        "options": _options(cell),
        "activations": activations,
        "scales": scales,
        "support": [asdict(row) for row in support_of(layer)],
        "notes": [*layer.origin.notes, *part.notes],
    }


def _options(cell: Cell) -> dict[str, bool | float]:
    common = {"reverse": cell.reverse, "sum_clip": cell.sum_clip}
    if cell.kind != "lstm":
        return common | ({"reset_after": cell.reset_after} if cell.kind == "gru" else {})
    return {
        "cifg": cell.cifg,
        "peephole": cell.peephole,
        "projection": cell.projection is not None,
        "layer_norm": cell.layer_norm,
        "cell_clip": cell.cell_clip,
        "projection_clip": cell.projection_clip,
        **common,
    }


def _scales(cell: Cell) -> dict[str, dict[str, Any]]:
    formats = {name: signal_format(cell, name) for name in ("input", "cell", "hidden", "output")}
    if cell.formats is not None:
        formats["state"] = cell.formats.state
        if cell.layer_norm:
            formats |= {sum_of(gate): q for gate, q in cell.formats.sums.items()}
    for gate, role, tensor in cell.tensors():
        if role != "bias" and isinstance(tensor.quantization, Quantization):
            formats[f"{gate}_{role}"] = tensor.quantization
    return {name: _format(q) for name, q in formats.items() if q is not None}
