"""Two runtimes' arithmetic on the same input."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from gatescope.checking.lines import signal_chunks
from gatescope.checking.results import Comparison
from gatescope.checking.tally import Tally, Theirs
from gatescope.checking.tolerance import float_tolerance
from gatescope.edits.settings import Settings
from gatescope.layers import RUNTIME_NAMES, Runtime
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, silent


def compare_runtimes(
    experiment: Experiment,
    settings: Settings,
    against: Runtime,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare the settings' arithmetic with another runtime's, signal by signal.

    Raises `UnsupportedError` if either runtime cannot compute a layer.
    """
    from gatescope.comparison.operations import first_operation  # imports Numba

    progress(0.0, "Preparing the layers")
    ours = experiment.variant(settings)
    theirs = experiment.variant(replace(settings, runtime=against))
    tolerance = float_tolerance(ours.layers, tolerance)
    tally = Tally(tolerance)
    for own, other in chain.from_iterable(signal_chunks(experiment, (ours, theirs), 0, progress)):
        for signal in own.signals:
            explain = partial(first_operation, own, other, signal, tolerance)
            tally.add(own, signal, Theirs(other.signals[signal], explain=explain))
    notes = (*ours.notes, *_notes(ours, theirs, against))
    return tally.result(arithmetic_name(ours), RUNTIME_NAMES[against], notes)


def arithmetic_name(variant: Variant) -> str:
    """The runtimes whose arithmetic a variant uses, as in "LiteRT"."""
    names = dict.fromkeys(RUNTIME_NAMES[part.runtime] for part in variant.resolved)
    return " and ".join(names).replace("textbook", "textbook float")


def _notes(ours: Variant, theirs: Variant, against: Runtime) -> Iterator[str]:
    pairs = zip(ours.resolved, theirs.resolved, strict=True)
    if same := [own.layer.id for own, other in pairs if own.runtime == other.runtime]:
        yield f"Both sides run {', '.join(same)} in the same arithmetic, which cannot differ."
    if any(part.runtime != against for part in theirs.resolved):
        yield f"{RUNTIME_NAMES[against]} has no arithmetic of its own for some of these layers."
    if len(ours.program.steps) > len(ours.runners):
        yield "Only the recurrent layers change arithmetic; the other operators run alike on both."
