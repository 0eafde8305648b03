"""Runs a model beside its source, to learn how they compare and where they part."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gatescope.edits.resolve import Resolved
from gatescope.errors import DataError, HostError
from gatescope.graph.chain import Chain
from gatescope.graph.model import Model
from gatescope.graph.program import Program
from gatescope.host.execution import Run
from gatescope.layers import Array, Layer
from gatescope.layers.metrics import ErrorStats, measure
from gatescope.layers.trace import Feed
from gatescope.run.mistakes import Mistake, with_mistakes
from gatescope.run.partings import Parting, find_parting
from gatescope.run.sampling import Budget, Sample
from gatescope.run.source_match import (
    is_distribution,
    pairings,
    softmax_input,
    with_softmax,
    without_softmax,
)
from gatescope.run.variant import Variant

if TYPE_CHECKING:
    from gatescope.run.experiment import Experiment

_TRIAL_VALUES = 1 << 15  # unit-steps on which the two are run
#: A model this much nearer its source than its mistakes would leave it makes up for them elsewhere.
_COMPENSATED_DB = 10.0
#: An uncertain mistake must bring the source this much nearer to the model.
_EXPLAINED_DB = 6.0
_LAYERS_ONLY = "Only the reference's recurrent layers are used, inside the model's own graph: {}."
_OTHER_AXES = (
    "The source's layers step along other axes, so the plots of a layer show the source's cell on "
    "the model's input. Outputs are compared with the source's own."
)


@dataclass(frozen=True, eq=False)
class Conversion:
    """What became of a source on its way to the model."""

    mistakes: Sequence[Sequence[Mistake]]  # for each layer
    #: The source's own graph with the model's ports; None where it can only lend its layers.
    program: Program | None = None
    parting: Parting | None = None  # where the graphs around the layers first differ
    notes: tuple[str, ...] = ()

    @property
    def is_faithful(self) -> bool:
        return self.parting is None and not any(self.mistakes)

    @property
    def changes_sizes(self) -> bool:
        """Whether a mistake gives the outputs other sizes, so that no figure can show it."""
        return self.program is None and self.parting is not None

    def converted(self, source: Layer) -> Layer:
        """A float layer of the source, with its mistakes made in it but nothing rounded."""
        return with_mistakes(source, self.mistakes[source.index])


def study_conversion(
    experiment: Experiment, own: Sequence[Resolved], theirs: Sequence[Resolved]
) -> Conversion:
    """Compare the two on a sample, given the float layers of each."""
    model, source = experiment.model, experiment.reference_model
    assert source is not None
    sample = Sample.of(experiment, Budget(_TRIAL_VALUES)).experiment
    own_graph = model.graph.program([part.layer for part in own], "float", {})

    def run(parts: Sequence[Resolved], program: Program) -> Run:
        variant = Variant(tuple(parts), tuple(map(experiment.prepared.runner, parts)), program)
        return next(sample.chunks(variant, traced=True))

    def making(mistakes: Sequence[Sequence[Mistake]]) -> list[Resolved]:
        pairs = zip(theirs, mistakes, strict=True)
        return [replace(part, layer=with_mistakes(part.layer, made)) for part, made in pairs]

    mistakes: Sequence[Sequence[Mistake]] = experiment.prepared.mistakes
    found = run(own, own_graph)
    program, notes = _source_program(model, source, found, lambda p: run(making(mistakes), p))
    is_comparable = program is not None and _has_sizes_of(found, run(theirs, program))
    graph = program if program and is_comparable else own_graph
    truth = run(theirs, graph)
    if any(mistakes):
        certain = [[mistake for mistake in made if mistake.certain] for made in mistakes]
        with_all, with_certain = (run(making(made), graph) for made in (mistakes, certain))
        if _agreement(truth, found) > _agreement(truth, with_all) + _COMPENSATED_DB:
            mistakes = [[] for _ in mistakes]
        else:
            with_all, with_certain = (run(making(made), own_graph) for made in (mistakes, certain))
            if not _agreement(found, with_all) > _agreement(found, with_certain) + _EXPLAINED_DB:
                mistakes = certain
    if program is None:
        return Conversion(mistakes, notes=notes)

    # With the same layers in both graphs, only the graphs can differ.
    layers = making(mistakes)
    ours, others = run(layers, own_graph), run(layers, program)
    actual_db = _agreement(truth, found) if is_comparable else -np.inf
    parting = find_parting(model, source, ours, others, actual_db)
    if not is_comparable:
        why = "on this data its outputs have other sizes"
        parting = parting if parting and parting.swaps_axes else None
        return Conversion(mistakes, None, parting, (_LAYERS_ONLY.format(why),))
    is_swapped = parting is not None and parting.swaps_axes and len(experiment.data.groups) > 1
    if is_swapped or list(map(_shape, _feeds(ours))) != list(map(_shape, _feeds(others))):
        program, notes = replace(program, layers_seen_in=own_graph), (*notes, _OTHER_AXES)
    return Conversion(mistakes, program, parting, notes)


def _source_program(
    model: Model, source: Model, found: Run, run: Callable[[Program], Run]
) -> tuple[Program | None, tuple[str, ...]]:
    """The source's graph with the model's ports and like outputs, or why there is none."""

    def lends(why: str) -> tuple[None, tuple[str, ...]]:
        return None, (_LAYERS_ONLY.format(why),)

    if isinstance(source.graph, Chain):
        return lends("the reference has no graph that can run")
    if isinstance(model.graph, Chain):
        return lends("the model has nothing but layers")
    whole, ours = source.graph.program(source.layers, "float", {}), model.graph
    inputs, outputs = pairings(ours.inputs, whole.inputs), pairings(ours.outputs, whole.outputs)
    if not inputs or not outputs:
        return lends(f"their {'outputs' if inputs else 'inputs'} cannot be paired")

    def candidates() -> Iterator[tuple[float, Program, Run]]:
        for given in inputs:
            result = run(replace(whole, inputs=given))
            values = dict(zip(whole.outputs, result.outputs, strict=True))
            for taken in outputs:
                paired = replace(result, outputs=tuple(values[port] for port in taken))
                yield _agreement(paired, found), replace(whole, inputs=given, outputs=taken), paired

    try:
        _, program, result = max(candidates(), key=lambda candidate: candidate[0])
    except (DataError, HostError) as error:
        return lends(f"its own graph cannot run on this data ({error})")
    return _evened(model, source, program, found, result)


def _evened(
    model: Model, source: Model, program: Program, found: Run, result: Run
) -> tuple[Program, tuple[str, ...]]:
    """The source's program with a final softmax just where the model has one."""
    added, removed, notes = [], {}, []
    for j, port in enumerate(program.outputs):
        ours, theirs = (is_distribution(run.outputs[j].real) for run in (found, result))
        scores = softmax_input(source, port)
        ends_in_one = softmax_input(model, model.graph.outputs[j]) is not None
        if ours and ends_in_one and not theirs:
            added.append(port)
            notes.append(f"Only the model ends output {j} in a softmax, so the source gets one.")
        elif scores is not None and not (ours or ends_in_one):
            removed[port] = scores
            notes.append(f"Only the source ends output {j} in a softmax, which is left out.")
    program = without_softmax(program, source, removed) if removed else program
    for port in added:
        program = with_softmax(program, port)
    return program, tuple(notes)


def _feeds(run: Run) -> list[Feed]:
    return [run.feeds[k] for k in sorted(run.feeds)]


def _shape(feed: Feed) -> tuple[int, ...]:
    return feed.input.shape


def _has_sizes_of(run: Run, other: Run) -> bool:
    return [t.data.size for t in run.outputs] == [t.data.size for t in other.outputs]


def _agreement(run: Run, other: Run) -> float:
    """The SQNR of one run's outputs against another's."""
    if not _has_sizes_of(run, other):
        return -np.inf
    pairs: Iterator[tuple[Array, Array]] = (
        (a.real.ravel(), b.real.ravel()) for a, b in zip(run.outputs, other.outputs, strict=True)
    )
    return sum((measure(*pair) for pair in pairs), ErrorStats()).sqnr_db
