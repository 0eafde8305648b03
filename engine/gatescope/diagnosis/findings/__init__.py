"""Findings from data, each with a measured cost."""

from collections.abc import Callable, Sequence

from gatescope.diagnosis.findings.behaviour import (
    growth_findings,
    idle_findings,
    runaway_findings,
    state_findings,
)
from gatescope.diagnosis.findings.bias_scales import bias_findings
from gatescope.diagnosis.findings.conversion import conversion_findings
from gatescope.diagnosis.findings.defects import defect_findings
from gatescope.diagnosis.findings.evidence import Evidence, Fix, Observations
from gatescope.diagnosis.findings.outside_layers import input_findings, shared_clip_findings
from gatescope.diagnosis.findings.suspects import find_suspects
from gatescope.diagnosis.findings.trials import try_suspects
from gatescope.diagnosis.findings.whole_model import edit_findings, layer_findings, scale_findings
from gatescope.diagnosis.sampling import renumbered_finding
from gatescope.findings import Finding
from gatescope.run.sampling import Sample
from gatescope.util.progress import Progress, portion

__all__ = ["Evidence", "Observations", "findings_from", "first_findings"]

_SEVERITIES = ("error", "warning", "info")


def first_findings(whole: Observations, guilty: Sequence[Finding] = ()) -> tuple[Finding, ...]:
    """Those that need no further run, with any that are already known to be `guilty`."""
    findings = [*edit_findings(whole), *scale_findings(whole), *guilty]
    findings += [*growth_findings(whole, _root_fix(guilty)), *runaway_findings(whole, guilty)]
    return _gravest_first([*findings, *layer_findings(whole, findings, ())])


def findings_from(
    whole: Observations,
    evidence: Evidence,
    sample: Sample,
    progress: Progress,
    publish: Callable[[tuple[Finding, ...]], None],
) -> tuple[Finding, ...]:
    """All findings; the `evidence` is of the `sample`. `publish` gets them as they grow.

    The gravest first; among equals, causes come before their symptoms.
    """

    def placed(*findings: Finding) -> list[Finding]:
        return [renumbered_finding(finding, sample) for finding in findings]

    progress(0.0, "Measuring the ranges")
    guilty: list[Finding] = []
    suspects = list(find_suspects(evidence))
    for finding in try_suspects(evidence, suspects, portion(progress, 0.1, 0.8)):
        guilty += placed(finding)
        publish(first_findings(whole, guilty))
    root_fix = _root_fix(guilty)
    biases = placed(*bias_findings(evidence, portion(progress, 0.8, 0.8)))
    findings = [
        *placed(*conversion_findings(evidence, portion(progress, 0.8, 0.8))),
        *edit_findings(whole),
        *scale_findings(whole),
        *biases,
        *placed(*input_findings(evidence, portion(progress, 0.8, 0.83))),
        *guilty,
        *placed(*shared_clip_findings(evidence, portion(progress, 0.83, 0.86))),
        *placed(*defect_findings(evidence, [*guilty, *biases], portion(progress, 0.86, 0.9))),
        *growth_findings(whole, root_fix),
        *runaway_findings(whole, guilty),
        *idle_findings(evidence, root_fix, portion(progress, 0.9, 0.95)),
        *placed(*state_findings(evidence, portion(progress, 0.95, 1))),
    ]
    findings += layer_findings(whole, findings, evidence.attribution.causes)
    return _gravest_first(findings)


def _root_fix(guilty: Sequence[Finding]) -> Fix:
    return next((finding.fix for finding in guilty if finding.fix), {})


def _gravest_first(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)))
