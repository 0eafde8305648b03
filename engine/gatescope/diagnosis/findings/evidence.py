"""What the findings are drawn from, and what is suspected before it is measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gatescope.diagnosis.ablation import Simulation
from gatescope.diagnosis.layer_statistics import LayerSurvey
from gatescope.diagnosis.results import Attribution, Ranking, Switch, finite_db
from gatescope.diagnosis.wording import HEALTHY_DB
from gatescope.edits.settings import EditValue, Settings
from gatescope.findings import Severity
from gatescope.run.experiment import Experiment
from gatescope.run.parallel import ParallelScorer
from gatescope.run.verdict import DEGRADED_DB, Verdict

#: Gains in output SQNR: the least that is more than luck in rounding, and those that raise alarm.
NOTABLE_DB, WARNING_DB, ERROR_DB = 1.0, 3.0, 9.0

Fix = Mapping[str, EditValue | None]


@dataclass(frozen=True, eq=False)
class Observations:
    """What the variant does on the data, which is known before any cause is."""

    simulation: Simulation
    ranking: Ranking
    survey: Sequence[LayerSurvey]
    verdict: Verdict

    @property
    def experiment(self) -> Experiment:
        return self.simulation.experiment

    @property
    def settings(self) -> Settings:
        return self.simulation.variant.settings

    @property
    def sqnr_db(self) -> float:
        return finite_db(self.ranking.score.sqnr_db)

    def severity(self, cost_db: float, layer: int | None = None) -> Severity:
        """A cost is grave only where the output or that layer is poor.

        Only a damaged model has errors, and made-up input proves none.
        """
        is_damaged = self.verdict.health == "damaged" and self.sqnr_db < DEGRADED_DB
        if cost_db >= ERROR_DB and is_damaged and not self.experiment.data.generated:
            return "error"
        is_poor = self.sqnr_db < HEALTHY_DB or layer in self.verdict.ruined_layers
        return "warning" if cost_db >= WARNING_DB and is_poor else "info"


@dataclass(frozen=True, eq=False)
class Evidence(Observations):
    """With the causes. All but the survey and the verdict may be of a sample."""

    scorer: ParallelScorer
    attribution: Attribution


@dataclass(frozen=True, eq=False)
class Suspect:
    """Something that looks wrong, with edits that might prove it."""

    code: str
    switch: Switch
    signal: str | None
    problem: str  # a sentence without its full stop
    remedy: str
    fixes: Sequence[Fix]  # the likeliest first
    view: str = "ranges"
    #: It looks alarming in the plots, so users should hear of it even if it costs nothing.
    conspicuous: bool = False


def at_most_warning(severity: Severity) -> Severity:
    return "warning" if severity == "error" else severity
