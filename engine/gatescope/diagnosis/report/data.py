"""A diagnosis as plain values for JSON. Every SQNR is finite: an exact match is 200 dB."""

from dataclasses import asdict
from typing import Any

from gatescope.diagnosis.results import Diagnosis, finite_db
from gatescope.diagnosis.wording import summary
from gatescope.run.scoring import Score

WORST_SEQUENCES = 20


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: finite_db(value) if key.endswith("_db") and value is not None else value
        for key, value in values.items()
    }


def _against_unedited(score: Score) -> dict[str, Any]:
    return {
        "sqnr_db": finite_db(score.sqnr_db),
        "agreement": score.agreement,
        "accuracy": score.accuracy,
        "unedited_accuracy": score.reference_accuracy,
    }


def as_data(diagnosis: Diagnosis) -> dict[str, Any]:
    score, attribution = diagnosis.ranking.score, diagnosis.attribution
    edit = diagnosis.verdict.edit
    layers = [
        {key: getattr(layer, key) for key in ("layer", "total_db", "own_db", "inherited_db")}
        | {"saturation": {name: asdict(count) for name, count in layer.saturation.items()}}
        for layer in diagnosis.layers
    ]
    return _finite(
        {
            "sqnr_db": diagnosis.sqnr_db,
            "health": diagnosis.verdict.health,
            "verdict": summary(diagnosis),
            "label": diagnosis.label,
            "what_if": diagnosis.what_if,
            "sequences": len(score.error_energy),
            "agreement": score.agreement,
            "accuracy": score.accuracy,
            "reference_accuracy": score.reference_accuracy,
            "edit": edit and _against_unedited(edit),
            "total": edit and _against_unedited(diagnosis.verdict.total),
            "worst_sequences": diagnosis.ranking.order[:WORST_SEQUENCES].tolist(),
            "divergence": diagnosis.divergence and asdict(diagnosis.divergence),
            "stages": [_finite(asdict(stage)) for stage in diagnosis.stages],
            "layers": list(map(_finite, layers)),
            "causes": [_finite(asdict(cause)) for cause in diagnosis.causes],
            "simulated_db": attribution.simulated_db,
            "unexplained": attribution.unexplained,
            "residual_db": attribution.residual_db,
            "findings": [_finite(asdict(finding)) for finding in diagnosis.findings],
            "notes": list(diagnosis.notes),
        }
    )
