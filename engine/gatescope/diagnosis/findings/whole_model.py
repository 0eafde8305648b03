"""Findings that restate the verdict: what an edit costs, unscaled input and ruined layers."""

from collections.abc import Iterator, Sequence

from gatescope.compatibility.findings import STATE_FORGOTTEN
from gatescope.diagnosis.findings.evidence import Observations
from gatescope.diagnosis.results import SOURCE_TITLES, Cause, finite_db
from gatescope.diagnosis.wording import FLOAT_DB, edit_sentence
from gatescope.edits.keys import changes_model
from gatescope.findings import Finding, Place, Severity
from gatescope.layers.metrics import format_db
from gatescope.run.verdict import Health
from gatescope.util.text import percent, span

_SEVERITIES: dict[Health, Severity] = {"healthy": "info", "degraded": "warning", "damaged": "error"}


def edit_findings(evidence: Observations) -> Iterator[Finding]:
    """The cost is how far the SQNR against the unedited model lies below that of rounding."""
    verdict = evidence.verdict
    if verdict.edit is None:
        return
    keys = list(filter(changes_model, evidence.settings.edits))
    owners = {key.partition(".")[0] for key in keys}
    layers = [layer.index for layer in evidence.experiment.model.layers if layer.id in owners]
    severity = _SEVERITIES[verdict.edit_health]
    yield Finding(
        "edit-changes-model",
        severity,
        layers[0] if len(layers) == 1 else None,
        edit_sentence(verdict.edit),
        "On this data the model does about as well with it."
        if severity == "info"
        else "Take the edit back, or train the model with it.",
        max(min(evidence.sqnr_db, FLOAT_DB) - finite_db(verdict.total.sqnr_db), 0.0),
        Place("gates", int(verdict.edit.error_energy.argmax()), signal="output"),
        {} if severity == "info" else dict.fromkeys(keys),
    )


def scale_findings(evidence: Observations) -> Iterator[Finding]:
    """Input that saturates the float model, or that is too constant to calibrate on."""
    verdict, calibration = evidence.verdict, evidence.experiment.calibrations[0]
    if verdict.is_out_of_scale:
        inputs = calibration.measure(evidence.simulation.reference.layers[0])[0].extremes["input"]
        yield Finding(
            "input-out-of-scale",
            "warning",
            0,
            f"The input of layer0 spans {span(*inputs)}, and alone saturates "
            f"{percent(verdict.overdriven_share)} of its gates, in the float model too.",
            "Scale the input as in training. Until then the other figures say little.",
            place=Place("ranges", signal="input"),
        )
    if calibration.is_constant:
        yield Finding(
            "input-constant",
            "warning",
            0,
            "The input of layer0 is constant, so it calibrates no range and tests none.",
            "Use data like that which the model will see.",
            place=Place("ranges", signal="input"),
        )


def layer_findings(
    evidence: Observations, known: Sequence[Finding], causes: Sequence[Cause]
) -> Iterator[Finding]:
    """One for each ruined layer that no `known` warning or error accounts for."""
    blamed = {finding.layer for finding in known if finding.severity != "info"}
    if any(f.code == STATE_FORGOTTEN and f.severity != "info" for f in known):
        blamed.update(evidence.experiment.carried_layers)  # that one finding speaks for them all
    for k in evidence.verdict.ruined_layers:
        error = evidence.survey[k].error
        is_inherited = error.inherited_db < error.own_db
        if k in blamed or (is_inherited and blamed):
            continue
        own = next((c for c in causes if c.layer == k), None)
        if is_inherited or not any(s.layer == k for s in evidence.simulation.switches):
            why, remedy = "", "Look at what comes before it."
        else:
            why = f" Its largest simulated cause is the {SOURCE_TITLES[own.source]}." if own else ""
            remedy = "Try 16-bit activations, or keep the layer in float."
        yield Finding(
            "layer-ruined",
            "warning",
            k,
            f"The output of layer{k} has only {format_db(error.total_db)} of SQNR"
            f"{', mostly from the error in its input' * is_inherited}.{why}",
            remedy,
            place=Place("error", int(evidence.ranking.order[0]), signal="output"),
        )
