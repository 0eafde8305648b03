"""A diagnosis as plain values for JSON. Every SQNR is finite: an exact match is 200 dB."""

from dataclasses import asdict
from typing import Any

from gatescope.data import Dataset
from gatescope.diagnosis.results import Diagnosis, Milestone, finite_db
from gatescope.diagnosis.wording import summary
from gatescope.run.metric import figures
from gatescope.run.scoring import Score

WORST_SEQUENCES = 20
_CONFUSION_ROWS = 1000


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: finite_db(value) if key.endswith("_db") and value is not None else value
        for key, value in values.items()
    }


def _against_unedited(score: Score) -> dict[str, Any]:
    return {
        "sqnr_db": finite_db(score.sqnr_db),
        "agreement": score.agreement,
        **figures(score.metric, "unedited"),
    }


def _confusion(score: Score, data: Dataset) -> list[dict[str, Any]]:
    """How often each label and the two top classes meet. Where they differ comes first."""
    if score.answers is None or score.answers.confusion is None:
        return []
    rows = sorted(score.answers.confusion.tolist(), key=lambda row: (row[1] == row[2], -row[3]))
    return [
        {
            "label": None if label < 0 else data.class_name(label),
            "reference": data.class_name(reference),
            "prediction": data.class_name(prediction),
            "count": count,
        }
        for label, reference, prediction, count in rows[:_CONFUSION_ROWS]
    ]


def _stage(stage: Milestone) -> dict[str, Any]:
    own = {key: value for key, value in vars(stage).items() if key != "metric"}
    return _finite(own | figures(stage.metric, None))


def as_data(diagnosis: Diagnosis, data: Dataset) -> dict[str, Any]:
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
            **figures(score.metric),
            "scored_by_step": bool(score.metric and score.metric.each_step),
            "classes": list(data.classes),
            "confusion": _confusion(score, data),
            "edit": edit and _against_unedited(edit),
            "total": edit and _against_unedited(diagnosis.verdict.total),
            "worst_sequences": diagnosis.ranking.order[:WORST_SEQUENCES].tolist(),
            "divergence": diagnosis.divergence and asdict(diagnosis.divergence),
            "stages": list(map(_stage, diagnosis.stages)),
            "layers": list(map(_finite, layers)),
            "causes": [_finite(asdict(cause)) for cause in diagnosis.causes],
            "simulated_db": attribution.simulated_db,
            "unexplained": attribution.unexplained,
            "residual_db": attribution.residual_db,
            "causes_sample": diagnosis.sampled,
            "layers_left_out": [
                _finite({"layer": k, "alone_db": db}) for k, db in attribution.left_out.items()
            ],
            "findings": [_finite(asdict(finding)) for finding in diagnosis.findings],
            "notes": list(diagnosis.notes),
        }
    )
