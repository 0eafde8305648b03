"""The runtimes' known defects, with their cost on this data, and unexplained error."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatescope.compatibility import static_findings
from gatescope.compatibility.findings import STATE_FORGOTTEN
from gatescope.diagnosis.findings.builds import overflow_findings, priced
from gatescope.diagnosis.findings.evidence import Evidence, at_most_warning
from gatescope.diagnosis.findings.trials import best_fix
from gatescope.diagnosis.wording import FLOAT_DB, UNSIMULATED
from gatescope.findings import Finding, Place
from gatescope.util.progress import Progress
from gatescope.util.text import percent


def defect_findings(
    evidence: Evidence, known: Sequence[Finding], progress: Progress
) -> list[Finding]:
    """Findings on the runtime's defects, apart from those `known` from the data already."""
    variant, shipped = evidence.simulation.variant, evidence.experiment.model.layers
    seen = {(finding.code, finding.layer) for finding in known}
    findings = []
    for finding in static_findings(variant.resolved, evidence.experiment.carried_layers):
        k = finding.layer
        if (finding.code, k) in seen:
            continue
        if k is not None and variant.layers[k].precision != shipped[k].precision:
            # The file is sound; only a conversion that has not been made would suffer.
            finding = replace(finding, severity=at_most_warning(finding.severity))
        if k is not None and finding.code == STATE_FORGOTTEN and finding.severity != "info":
            finding = priced(evidence, finding, variant.resolved[k].runtime, progress)
        elif finding.fix and finding.severity != "info":
            trial = best_fix(evidence, [finding.fix], progress)
            gain = max(min(trial.sqnr_db, FLOAT_DB) - evidence.sqnr_db, 0.0) if trial else None
            finding = replace(finding, cost_db=gain)
        findings.append(finding)
    findings += overflow_findings(evidence, progress)
    explaining = [f for f in (*known, *findings) if f.code in UNSIMULATED]
    explained_db = sum(finding.cost_db or 0.0 for finding in explaining)
    return [*findings, *_unexplained(evidence, findings, explained_db)]


def _unexplained(
    evidence: Evidence, defects: Sequence[Finding], explained_db: float
) -> Iterator[Finding]:
    """`explained_db` is what faults outside the simulation are measured to cost."""
    attribution = evidence.attribution
    cost = min(attribution.simulated_db, FLOAT_DB) - evidence.sqnr_db - explained_db
    if (severity := evidence.severity(cost)) != "info":
        yield Finding(
            "unexplained-error",
            at_most_warning(severity),
            None,
            f"The simulation leaves {percent(attribution.unexplained)} of the error unexplained; "
            "it arises inside the runtime's arithmetic.",
            "The runtime has a known defect here, which is the likely cause."
            if any(defect.severity != "info" for defect in defects)
            else "Compare with another runtime, and step through the worst sequence's arithmetic.",
            cost,
            Place("error", int(evidence.ranking.order[0])),
        )
