"""A diagnosis as one HTML page that needs no other file and runs no script."""

from dataclasses import dataclass

import numpy as np

from gatescope.diagnosis.ranges import SignalRange, signal_ranges
from gatescope.diagnosis.report.charts import Chart, Mark, histogram_chart, line_chart
from gatescope.diagnosis.results import Diagnosis, Onset, finite_db, shares_of
from gatescope.diagnosis.sequences import side_by_side
from gatescope.diagnosis.weights import WeightStats, weight_stats
from gatescope.diagnosis.wording import change_table, simulation_sentence, summary
from gatescope.edits.settings import as_options
from gatescope.layers import Layer
from gatescope.layers.metrics import format_db
from gatescope.run.experiment import Experiment
from gatescope.run.scoring import Score
from gatescope.util.progress import Progress, silent
from gatescope.util.templates import page_template
from gatescope.util.text import percent, span, words

_LISTED_SEQUENCES = 8


@dataclass(frozen=True)
class _LayerSection:
    layer: Layer
    over_time: Chart
    ranges: list[tuple[str, SignalRange, Chart]]
    weights: tuple[WeightStats, ...]


def html_report(experiment: Experiment, diagnosis: Diagnosis, progress: Progress = silent) -> str:
    ranking, start = diagnosis.ranking, diagnosis.divergence
    noise = np.array([10 ** (-finite_db(cause.sqnr_db) / 10) for cause in diagnosis.causes])
    layers = experiment.variant(diagnosis.settings).layers
    carried = np.append(0, ranking.shares[ranking.order].cumsum()) * 100
    return page_template("report", db=format_db, percent=percent, words=words).render(
        experiment=experiment,
        diagnosis=diagnosis,
        score=ranking.score,
        total=diagnosis.verdict.total,
        health=diagnosis.verdict.health,
        verdict=summary(diagnosis),
        together=simulation_sentence(diagnosis),
        span=span,
        as_options=as_options,
        cause_shares=shares_of(noise),
        changes=change_table(ranking.score.answers, experiment.data.class_name),
        forecast=_forecast(ranking.score),
        worst=ranking.order[:_LISTED_SEQUENCES].tolist(),
        concentration=line_chart(np.arange(len(carried)), {"quantized": carried}),
        parting=start and _parting(experiment, diagnosis, start, progress),
        sections=[_section(experiment, diagnosis, layer, progress) for layer in layers],
    )


def _forecast(score: Score) -> tuple[str, Chart] | None:
    """What time is counted in, and the targets beside both predictions."""
    if score.answers is None or (course := score.answers.over_time()) is None:
        return None
    unit, _, curves = course
    lines = dict(zip(("target", "quantized", "reference"), curves[[0, 2, 1]], strict=True))
    return unit, line_chart(np.arange(curves.shape[1]), lines, width=950)


def _parting(
    experiment: Experiment, diagnosis: Diagnosis, start: Onset, progress: Progress
) -> Chart:
    """The unit in which the worst sequence starts to diverge, beside its reference."""
    variants = experiment.variant(diagnosis.settings), experiment.reference(diagnosis.settings)
    blocks = [
        np.stack([reference[:, start.unit], found[:, start.unit]])
        for _, signal, reference, found in side_by_side(
            experiment, *variants, start.sequence, progress, start.layer
        )
        if signal == start.signal
    ]
    reference, found = np.hstack(blocks)
    onset = Mark(start.step, f"step {start.step}", "onset")
    return line_chart(
        np.arange(len(reference)), {"reference": reference, "quantized": found}, [onset]
    )


def _section(
    experiment: Experiment, diagnosis: Diagnosis, layer: Layer, progress: Progress
) -> _LayerSection:
    progress(layer.index / len(diagnosis.layers), "Drawing the report")
    error, settings = diagnosis.layers[layer.index], diagnosis.settings
    ranges = [
        (found.title + ", backward" * direction, found, _histogram(found))
        for direction in range(len(layer.cells))
        for found in signal_ranges(experiment, settings, layer.index, direction)
    ]
    over_time = line_chart(error.steps, {"quantized": error.by_step_db})
    return _LayerSection(layer, over_time, ranges, weight_stats(experiment, settings, layer.index))


def _histogram(found: SignalRange) -> Chart:
    clips = [Mark(-found.clip, "", "clip"), Mark(found.clip, f"clip {found.clip:g}", "clip")]
    holds, values = found.format.real_range if found.format else None, found.distribution
    return histogram_chart(values.edges, values.counts, holds, clips if found.clip else [])
