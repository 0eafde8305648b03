"""What the model loses when each unit is silenced in turn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gatescope.edits.probes import apply_probes
from gatescope.layers import Array
from gatescope.run.experiment import Experiment
from gatescope.run.metric import Metric
from gatescope.run.sampling import affordable_sample
from gatescope.run.scoring import Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, portion, silent

#: The work for all units together, and the most for one, as `affordable_sample` counts it.
_ALL_UNIT_STEPS, _UNIT_STEPS = 1 << 30, 1 << 21


@dataclass(frozen=True, eq=False)
class SilencingCosts:
    """The costs of a layer's first units, as far as they have been measured."""

    sample: str  # what they were measured on
    units: int  # in all
    #: The RMS change of the model's outputs, as a share of their own RMS.
    changes: tuple[float, ...] = ()
    metrics: tuple[Metric, ...] = ()  # none without labels or targets for the sample

    def of_all(self, values: list[float] | tuple[float, ...]) -> Array:
        """A figure of each measured unit, with NaN for the others."""
        return np.append(values, np.full(self.units - len(values), np.nan))


def silence_each(
    whole: Experiment,
    reference: Variant,
    layer: int,
    earlier: SilencingCosts | None = None,
    progress: Progress = silent,
) -> Iterator[SilencingCosts]:
    """The costs after each further unit, in float. It goes on from `earlier`, if that is given."""
    subject = reference.layers[layer]
    units = subject.units * len(subject.cells)
    sample = affordable_sample(whole, min(_ALL_UNIT_STEPS / units, _UNIT_STEPS))
    scorer, costs = Scorer(sample.experiment, reference), earlier
    costs = costs or SilencingCosts(sample.title, units)
    yield costs
    for unit in range(len(costs.changes), units):
        within = portion(progress, unit / units, (unit + 1) / units)
        probes = {**reference.settings.edits_of(subject.id), f"silence_{unit}": True}
        score = scorer.score(reference.with_layer(apply_probes(subject, probes)[0]), within)
        metrics = (*costs.metrics, score.metric) if score.metric else ()
        with np.errstate(over="ignore"):
            change = float(np.power(10.0, -score.sqnr_db / 20))
        costs = replace(costs, changes=(*costs.changes, change), metrics=metrics)
        yield costs
