"""Listing a model's layers, their options and scales, and where they will run."""

from dataclasses import asdict, dataclass
from typing import Any

from gatescope.api.result import Account, JobResult, TextGrid, TextLine, note_lines
from gatescope.api.session import Session
from gatescope.comparison.targets import survey_targets
from gatescope.compatibility import static_findings, support_of
from gatescope.edits.fields import signal_format
from gatescope.edits.resolve import Resolved
from gatescope.graph.program import Port
from gatescope.layers import Cell, Quantization, sum_of
from gatescope.util.text import span


@dataclass(frozen=True, eq=False, repr=False)
class InfoResult(JobResult):
    """A model's facts."""

    _facts: dict[str, Any]
    _front_end: list[str]

    def _data(self) -> dict[str, Any]:
        return self._facts

    def _headline(self) -> str:
        return "{model} ({format}), {status}".format(**self._facts)

    def account(self) -> Account:
        facts = self._facts
        yield TextLine(self._headline(), "strong")
        for side in ("inputs", "outputs"):
            for port in facts[side]:
                shape = ", ".join("any" if size is None else str(size) for size in port["shape"])
                yield TextLine(f"  {side[:-1]} {port['name']}: {port['dtype']} [{shape}]")
        for owner, q in facts["formats"].items():
            stated = f"scale {q['scale']:.6g}, zero point {q['zero_point']}"
            yield TextLine(f"  {owner} in the file: {stated}")
        yield TextLine(f"  state between calls: {facts['state']}")
        for each in facts["assumptions"]:
            choices = f" ({', '.join(each['choices'])})" if each["choices"] else ""
            yield TextLine("  {question}: --assume {key}={value}".format(**each) + choices)
        if self._front_end:
            yield TextLine(f"  front end: {'; '.join(self._front_end)}")
        yield from note_lines(facts["notes"])
        for layer in facts["layers"]:
            yield from _layer_account(layer)
        yield from _targets_account(facts)
        for finding in facts["findings"]:
            yield TextLine()
            yield TextLine("{severity}: {code} in layer{layer}".format(**finding), "strong")
            yield TextLine(f"  {finding['message']} {finding['remedy']}")


def info(session: Session) -> InfoResult:
    """This also describes what a runtime refuses. With an input, a sample runs for each target."""
    experiment = session.experiment
    model, resolved = session.model, experiment.resolved(session.settings)
    carried = experiment.carried_layers
    formats = experiment.prepared.edited_formats(session.settings)
    survey = survey_targets(experiment, session.settings, measure=not experiment.data.generated)
    facts = {
        "model": model.name,
        "format": model.format,
        "status": "what-if" if formats or any(part.what_if for part in resolved) else "as shipped",
        "state": session.state,
        "inputs": [_port(port) for port in model.graph.inputs],
        "outputs": [_port(port) for port in model.graph.outputs],
        "formats": {owner: _format(q) for owner, q in experiment.prepared.shipped_formats.items()},
        "assumptions": [asdict(assumption) for assumption in model.assumptions],
        "front_end": dict(session.data.front_end),
        "notes": [*model.notes, *(() if session.data.generated else session.data.notes)],
        "layers": [_layer(part, part.layer.index in carried) for part in resolved],
        "findings": [asdict(finding) for finding in static_findings(resolved, carried)],
        "targets": [asdict(answer) for answer in survey.answers],
        "target_notes": list(filter(None, (survey.basis, *survey.notes))),
    }
    return InfoResult(facts, session.data.front_end_lines())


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


def _layer(part: Resolved, carried: bool) -> dict[str, Any]:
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
        "support": [asdict(row) for row in support_of(layer, carried)],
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


def _layer_account(layer: dict[str, Any]) -> Account:
    yield TextLine()
    yield TextLine(f"{layer['id']}: {layer['title']}, {layer['arithmetic']}", "strong")
    yield TextLine(
        f"  {layer['operator'] or 'weights'} '{layer['name']}', {layer['outputs']} outputs"
    )
    options = [
        name.replace("_", " ") + ("" if value is True else f" {value:g}")
        for name, value in layer["options"].items()
        if value
    ]
    yield TextLine(f"  options: {', '.join(options) or 'none'}")
    activations = (f"{name} {function}" for name, function in layer["activations"].items())
    yield TextLine(f"  activations: {', '.join(activations).replace('_', ' ')}")
    yield from note_lines(layer["notes"])
    if layer["scales"]:
        rows = (
            (name, f"{q['scale']:.6g}", q["zero_point"], span(q["range"][0], q["range"][1], 4))
            for name, q in layer["scales"].items()
        )
        yield TextGrid(("signal", "scale", "zero point", "real range"), list(rows))


def _targets_account(facts: dict[str, Any]) -> Account:
    yield TextLine()
    rows = [
        (
            row["device"].partition(",")[0],
            row["target"],
            row["answer"] + "*" * row["untested"],
            row["reason"],
        )
        for row in facts["targets"]
    ]
    yield TextGrid(("will it run on", "build", "answer", ""), rows)
    yield TextLine("  * by rules that have not been held against the real build", "muted")
    yield from note_lines(facts["target_notes"])
