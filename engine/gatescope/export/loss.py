"""What a written file loses against its source, which agreeing with its runtime does not show."""

from gatescope.export.options import Loss
from gatescope.layers.metrics import ErrorStats, measure
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Scorer
from gatescope.run.stream import Replay, stream
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress

_SAMPLE = Budget(1 << 22, calls=2048)


def measure_loss(
    experiment: Experiment, variant: Variant, layer: int | None, progress: Progress
) -> Loss | None:
    """For a file of the whole variant or of one `layer`; None if nothing is there to compare."""
    if not variant.what_if and experiment.reference_model is None:
        return None
    sample, reference = Sample.of(experiment, _SAMPLE), experiment.reference()
    layer_db = None
    if layer is not None:
        variant = experiment.isolated(variant, layer)
        if not variant.layers[layer].output_maps:
            layer_db = _layer_error(sample.experiment, reference, variant, layer).sqnr_db
    score = Scorer(sample.experiment, reference).score(variant, progress)
    source = experiment.reference_model
    return Loss(
        source.name if source else "the unedited model in float",
        sample.title,
        score.sqnr_db,
        score.metric,
        layer_db,
    )


def _layer_error(
    experiment: Experiment, reference: Variant, variant: Variant, k: int
) -> ErrorStats:
    sides = [Replay(each, each.runners[k]) for each in (reference, variant)]
    total = ErrorStats()
    for chunk in stream(experiment, reference, variant, until=k):
        for blocks in chunk.blocks(k, *sides):
            total += measure(*(block.trace.real("output") for block in blocks))
    return total
