"""What a diagnosis finds, as plain values. Every SQNR is in dB, and +inf where nothing differs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.findings import Finding
from gatescope.layers import Array
from gatescope.run.metric import Metric
from gatescope.run.saturation import EventCount
from gatescope.run.scoring import Score
from gatescope.run.verdict import Verdict

#: Far beyond what float32 resolves, so no measured figure reaches it by chance.
EXACT_DB = 200.0
_SATURATION_CODES = (
    "data-outside-range",
    "converter-cell-clip",
    "harmful-cell-clip",
    "cell-range-too-narrow",
    "gate-sums-clamped",
)

Source = Literal[
    "conversion",
    "input",
    "input_weights",
    "recurrent_weights",
    "bias",
    "peephole",
    "layer_norm",
    "gate_sums",
    "activations",
    "cell_clip",
    "cell",
    "hidden",
    "projection",
    "rest_of_model",
]
MilestoneName = Literal["source", "converted float", "quantized"]
#: What each source is, in the order in which a value meets them.
SOURCE_TITLES: dict[Source, str] = {
    "conversion": "conversion mistake",
    "input": "input quantization",
    "input_weights": "input weight rounding",
    "recurrent_weights": "recurrent weight rounding",
    "bias": "bias rounding",
    "peephole": "peephole rounding",
    "layer_norm": "layer norm gain rounding",
    "gate_sums": "gate sum quantization",
    "activations": "activation rounding",
    "cell_clip": "cell clip",
    "cell": "cell quantization",
    "hidden": "hidden state quantization",
    "projection": "projection",
    "rest_of_model": "rest of the model",
}


@dataclass(frozen=True)
class Switch:
    """An error source in one layer; the rest of the model belongs to none."""

    layer: int | None
    source: Source

    @property
    def title(self) -> str:
        """As in "cell clip in layer0"."""
        return SOURCE_TITLES[self.source] + ("" if self.layer is None else f" in layer{self.layer}")


@dataclass(frozen=True)
class Cause(Switch):
    """An error source with its measured effect on the model's outputs."""

    #: What it is ranked by: `alone_db`, unless errors upstream hide most of that. Then it is the
    #: change that the source makes to the output once those are switched on.
    sqnr_db: float
    alone_db: float  # the output with only this source on
    without_db: float  # the output with every other source on
    worst_sequence: int  # where it alone does most damage
    #: An earlier source that does the same damage, so that removing either gains little.
    masked_by: Switch | None = None
    without_metric: float | None = None  # accuracy or RMSE with every other source on

    @property
    def switch(self) -> Switch:
        return Switch(self.layer, self.source)

    @property
    def caveat(self) -> str:
        """Why its share is smaller than its effect alone suggests, to follow its name."""
        if self.masked_by:
            return f" (masked by the {SOURCE_TITLES[self.masked_by.source]})"
        return " (partly hidden by errors upstream)" * self.hidden_by_upstream

    @property
    def hidden_by_upstream(self) -> bool:
        return self.sqnr_db > self.alone_db


@dataclass(frozen=True)
class Attribution:
    """The causes of the error, and how much of it they explain."""

    causes: tuple[Cause, ...]  # worst first
    simulated_db: float  # the output with every source on
    #: The share of the real error's energy that the simulation's error falls short of.
    unexplained: float
    residual_db: float  # the real output against the simulated one, value by value
    excess_db: float  # by how much the simulation's error is larger than the real one
    exact_db: float  # the output in the real arithmetic, on the same data
    #: The layers whose sources were not told apart, each with the output when they alone are on.
    left_out: Mapping[int, float] = field(default_factory=dict)

    @property
    def is_incomplete(self) -> bool:
        """Whether most of the real error lies outside the causes."""
        return self.unexplained > 0.5

    @property
    def overstates(self) -> bool:
        """Whether most of the simulated error is not in the real output."""
        return self.excess_db > 3


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One cause, opened."""

    gates: tuple[tuple[str, float], ...]  # each gate's part alone, as output SQNR; worst first
    signal: str  # whose units `unit_shares` counts
    #: Of that signal's error energy with the cause alone, and for the input of what its error adds
    #: to the gates' sums. It sums to 1 or 0.
    unit_shares: Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """Every sequence's error in the variant's own arithmetic, and the verdict on them all."""

    verdict: Verdict

    @property
    def score(self) -> Score:
        return self.verdict.rounding

    @cached_property
    def order(self) -> Array:
        """Sequence numbers, from the largest error at the model's outputs to the smallest."""
        return np.argsort(-self.score.error_energy, kind="stable")

    @cached_property
    def shares(self) -> Array:
        """Each sequence's share of the error."""
        return shares_of(self.score.error_energy)

    def share_of_worst(self, count: int) -> float:
        return float(self.shares[self.order[:count]].sum())


@dataclass(frozen=True)
class Onset:
    """Where a sequence starts to leave its reference."""

    sequence: int
    layer: int
    step: int
    signal: str
    unit: int


@dataclass(frozen=True)
class Milestone:
    """The model at one point on its way from the source to the device."""

    name: MilestoneName
    sqnr_db: float
    agreement: float | None
    metric: Metric | None
    simulated: bool = False

    @property
    def title(self) -> str:
        return self.name + " (simulated)" * self.simulated


@dataclass(frozen=True, eq=False)
class LayerError:
    """SQNR at a layer's output."""

    layer: int
    total_db: float
    own_db: float  # its arithmetic on the reference's input
    inherited_db: float  # what the error in its input does in float arithmetic
    steps: Array  # the first step of each bin of time
    by_step_db: Array  # the total for each bin, pooled over the sequences
    saturation: Mapping[str, EventCount]  # by counted signal


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """All that is found about one variant on its data."""

    settings: Settings
    label: str  # as in "as shipped | int8, LiteRT arithmetic"
    what_if: bool
    verdict: Verdict  # the ranking's, or one from more data
    ranking: Ranking
    divergence: Onset | None  # of the worst sequence
    stages: tuple[Milestone, ...]
    layers: tuple[LayerError, ...]
    attribution: Attribution
    findings: tuple[Finding, ...]  # gravest first
    notes: tuple[str, ...]
    sampled: str | None = None  # if the causes are of a part of the data: which, in words

    @property
    def sqnr_db(self) -> float:
        return self.ranking.score.sqnr_db

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.attribution.causes

    @property
    def causes_metric(self) -> Metric | None:
        """The task's metric, if the causes have a figure of it. A sample may have none."""
        has_figures = all(cause.without_metric is not None for cause in self.causes)
        return self.ranking.score.metric if has_figures else None

    def harmful_saturation(self, layer: int) -> frozenset[str]:
        """The signals of a layer, and the model's ports, whose saturation a warning blames."""
        return frozenset(
            finding.place.signal
            for finding in self.findings
            if finding.layer in (layer, None) and finding.severity != "info"
            if finding.code in _SATURATION_CODES and finding.place and finding.place.signal
        )


def shares_of(energies: Array) -> Array:
    """Shares of the sum. Infinite energies divide it among themselves."""
    weights = np.isinf(energies) if np.isinf(energies).any() else energies
    shares: Array = weights / (weights.sum() or 1.0)
    return shares


def finite_db(decibels: float) -> float:
    """For arithmetic and for JSON: an exact match is 200 dB, and a broken output -200."""
    return float(np.clip(decibels, -EXACT_DB, EXACT_DB))
