"""Where one build of a runtime departs from its family, and what that costs on this data."""

from dataclasses import replace

from gatescope.checking.overflow import ARM64, norm_overflows
from gatescope.diagnosis.findings.evidence import NOTABLE_DB, Evidence
from gatescope.diagnosis.results import finite_db
from gatescope.diagnosis.wording import FLOAT_DB
from gatescope.findings import Finding
from gatescope.layers import RUNTIMES, Runtime
from gatescope.util.progress import Progress, portion


def overflow_findings(evidence: Evidence, progress: Progress) -> list[Finding]:
    """ARM64's overflow in layer norm. Under another build of LiteRT it is information."""
    variant = evidence.simulation.variant
    runtimes = {part.runtime for part in variant.resolved}
    if not all(RUNTIMES[runtime].family in ("litert", "textbook") for runtime in runtimes):
        return []
    findings = norm_overflows(evidence.experiment, variant, portion(progress, 0, 0.5))
    findings = [priced(evidence, each, ARM64, portion(progress, 0.5, 1)) for each in findings]
    if ARM64 not in runtimes:
        return [replace(each, severity="info", cost_db=None) for each in findings]
    return [
        replace(each, severity="error") if evidence.severity(each.cost_db or 0) == "error" else each
        for each in findings
    ]


def priced(evidence: Evidence, finding: Finding, build: Runtime, progress: Progress) -> Finding:
    """With the output SQNR that this build loses against its family's usual one."""
    family = RUNTIMES[build].family
    settings = (replace(evidence.settings, runtime=each) for each in (build, family))
    variants = list(map(evidence.experiment.variant, settings))
    scores = evidence.scorer.scores(variants, progress, "Running another build")
    here, usual = (min(finite_db(score.sqnr_db), FLOAT_DB) for score in scores)
    cost = max(usual - here, 0.0)
    price = f"That takes the output from {usual:.1f} dB to {here:.1f} dB."
    if cost < NOTABLE_DB:
        price = f"On this data that costs less than {NOTABLE_DB:g} dB."
    return replace(finding, message=f"{finding.message} {price}", cost_db=cost)
