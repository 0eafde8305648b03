"""Why a quantized model is wrong: sequences, causes, findings, ranges and weights."""

from gatescope.diagnosis.causes import open_cause
from gatescope.diagnosis.procedure import diagnose
from gatescope.diagnosis.ranges import Distribution, SignalRange, signal_ranges
from gatescope.diagnosis.results import (
    SOURCE_TITLES,
    Attribution,
    Breakdown,
    Cause,
    Diagnosis,
    LayerError,
    Milestone,
    Onset,
    Ranking,
)
from gatescope.diagnosis.sequences import find_divergence, rank_sequences
from gatescope.diagnosis.weights import WeightStats, weight_stats
from gatescope.diagnosis.wording import summary

__all__ = [
    "SOURCE_TITLES",
    "Attribution",
    "Breakdown",
    "Cause",
    "Diagnosis",
    "Distribution",
    "LayerError",
    "Milestone",
    "Onset",
    "Ranking",
    "SignalRange",
    "WeightStats",
    "diagnose",
    "find_divergence",
    "open_cause",
    "rank_sequences",
    "signal_ranges",
    "summary",
    "weight_stats",
]
