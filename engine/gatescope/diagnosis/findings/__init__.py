"""Findings from data, each with a measured cost."""

from gatescope.diagnosis.findings.behaviour import (
    growth_findings,
    idle_findings,
    runaway_findings,
    state_findings,
)
from gatescope.diagnosis.findings.bias_scales import bias_findings
from gatescope.diagnosis.findings.conversion import conversion_findings
from gatescope.diagnosis.findings.defects import defect_findings
from gatescope.diagnosis.findings.evidence import Evidence
from gatescope.diagnosis.findings.outside_layers import input_findings, shared_clip_findings
from gatescope.diagnosis.findings.suspects import find_suspects
from gatescope.diagnosis.findings.trials import try_suspects
from gatescope.diagnosis.findings.whole_model import edit_findings, layer_findings, scale_findings
from gatescope.findings import Finding
from gatescope.util.progress import Progress, portion

__all__ = ["Evidence", "findings_from"]

_SEVERITIES = ("error", "warning", "info")


def findings_from(evidence: Evidence, progress: Progress) -> tuple[Finding, ...]:
    """All findings on the evidence.

    The gravest first; among equals, causes come before their symptoms.
    """
    progress(0.0, "Measuring the ranges")
    guilty = try_suspects(evidence, list(find_suspects(evidence)), portion(progress, 0.1, 0.8))
    root_fix = next((finding.fix for finding in guilty if finding.fix), {})
    biases = list(bias_findings(evidence, portion(progress, 0.8, 0.8)))
    findings = [
        *conversion_findings(evidence, portion(progress, 0.8, 0.8)),
        *edit_findings(evidence),
        *scale_findings(evidence),
        *biases,
        *input_findings(evidence, portion(progress, 0.8, 0.83)),
        *guilty,
        *shared_clip_findings(evidence, portion(progress, 0.83, 0.86)),
        *defect_findings(evidence, [*guilty, *biases], portion(progress, 0.86, 0.9)),
        *growth_findings(evidence, root_fix),
        *runaway_findings(evidence, guilty),
        *idle_findings(evidence, root_fix, portion(progress, 0.9, 0.95)),
        *state_findings(evidence, portion(progress, 0.95, 1)),
    ]
    findings += layer_findings(evidence, findings)
    return tuple(sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)))
