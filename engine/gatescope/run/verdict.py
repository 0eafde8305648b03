"""The one verdict on a variant, from the harm that it is measured to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gatescope.edits.settings import Settings
from gatescope.graph.chain import Chain
from gatescope.layers import Array
from gatescope.layers.metrics import energies, sqnr_db
from gatescope.run.experiment import Experiment
from gatescope.run.saturation import overdriven_sums
from gatescope.run.scoring import Score, Scorer, ScoreTally
from gatescope.run.stream import stream
from gatescope.util.progress import Progress, portion, silent

Health = Literal["healthy", "degraded", "damaged"]  # from the mildest word to the gravest
#: The shares of the task's metric whose loss makes a model degraded, and damaged.
DEGRADING_LOSS, DAMAGING_LOSS = 0.02, 0.05
#: Below the first an output is degraded. Below the second it is damaged, unless the task's metric
#: shows otherwise. Below the third, an output or a layer is ruined whatever that shows.
DEGRADED_DB, DAMAGED_DB, RUINED_DB = 25.0, 20.0, 10.0
#: An input is out of scale if it alone saturates this share of the first layer's gates,
_OVERDRIVEN_SHARE = 0.5
#: unless the reference beats a constant answer by this much, and so was trained on such input.
_SKILL = 0.2


def judge(
    task_loss: float | None, output_db: float, worst_layer_db: float, is_out_of_scale: bool
) -> Health:
    """The gravest word that any one measure earns, so a worse model never gets a milder one."""
    loss = task_loss or 0.0
    if loss >= DAMAGING_LOSS or output_db < (DAMAGED_DB if task_loss is None else RUINED_DB):
        return "damaged"
    is_poor = loss >= DEGRADING_LOSS or output_db < DEGRADED_DB or worst_layer_db < RUINED_DB
    return "degraded" if is_poor or is_out_of_scale else "healthy"


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a variant does to the model's outputs and layers, and the word for it."""

    rounding: Score  # the variant against its reference, which shares its edits of the model
    edit: Score | None  # that reference against the unedited one; None if they are the same
    total: Score  # the variant against the unedited reference
    layer_energies: Array  # [layer, 2] at its output: the reference's, and the error's
    input_sums: Array  # of the first layer's gates: those that the input saturates, and all
    has_wrong_sizes: bool = False  # a conversion mistake leaves no outputs to compare
    is_of_layers: bool = False  # the reference lends only its layers, so the rest goes unchecked

    @classmethod
    def joined(cls, parts: Sequence["Verdict"]) -> "Verdict":
        """Of consecutive parts of the data."""
        edits = [part.edit for part in parts if part.edit]
        return cls(
            Score.joined([part.rounding for part in parts]),
            Score.joined(edits) if edits else None,
            Score.joined([part.total for part in parts]),
            np.sum([part.layer_energies for part in parts], axis=0),
            np.sum([part.input_sums for part in parts], axis=0),
            parts[0].has_wrong_sizes,
            parts[0].is_of_layers,
        )

    @property
    def health(self) -> Health:
        if self.has_wrong_sizes:
            return "damaged"
        worst_layer_db = float(self.layers_db.min())
        return judge(self.total.task_loss, self.total.sqnr_db, worst_layer_db, self.is_out_of_scale)

    @property
    def edit_health(self) -> Health:
        """The word for the edits of the model alone."""
        edit = self.edit
        return judge(edit.task_loss, edit.sqnr_db, np.inf, False) if edit else "healthy"

    @property
    def sequences(self) -> int:
        return len(self.total.error_energy)

    @property
    def layers_db(self) -> Array:
        return sqnr_db(*self.layer_energies.T)

    @property
    def ruined_layers(self) -> list[int]:
        """The worst first."""
        return [int(k) for k in np.argsort(self.layers_db) if self.layers_db[k] < RUINED_DB]

    @property
    def overdriven_share(self) -> float:
        return float(self.input_sums[0] / max(self.input_sums[1], 1))

    @property
    def is_out_of_scale(self) -> bool:
        """Whether the input saturates the float model too, so that agreeing with it says little."""
        skill = self.total.metric.skill if self.total.metric else 0.0
        return self.overdriven_share >= _OVERDRIVEN_SHARE and skill < _SKILL


def measure_verdict(
    experiment: Experiment, settings: Settings, progress: Progress = silent
) -> Verdict:
    """One pass of the variant and its reference; with an edited model, one more of each."""
    variant, reference = experiment.variant(settings), experiment.reference(settings)
    layer_energies, input_sums = np.zeros((len(variant.layers), 2)), np.zeros(2, np.int64)
    shipped = experiment.model.layers[0].cells[0].formats
    split = 0.4 if reference.what_if else 1.0

    tally = ScoreTally(experiment, variant.program.results, course=True)
    within, sides = portion(progress, 0, split), (reference, variant)
    for chunk in stream(experiment, *sides, traced=True, progress=within, results_only=True):
        for k in chunk.spans:
            for blocks in chunk.blocks(k, *sides):
                wanted, found = (block.trace.real("output") for block in blocks)
                layer_energies[k] += np.sum(energies(wanted, found, keep=0), axis=1)
        exact = chunk.runs[reference]
        input_sums += overdriven_sums(reference.layers[0], exact.feeds[0], shipped)
        tally.add(tuple(output.real for output in exact.outputs), chunk.runs[variant])
    rounding = tally.result()
    lends_layers = experiment.reference_model is not None and experiment.conversion.program is None
    has_more = not isinstance(experiment.model.graph, Chain)
    scope = experiment.conversion.changes_sizes, lends_layers and has_more
    if not reference.what_if:
        return Verdict(rounding, None, rounding, layer_energies, input_sums, *scope)
    unedited = Scorer(experiment)
    edit = unedited.score(reference, portion(progress, split, 0.8))
    total = unedited.score(variant, portion(progress, 0.8, 1))
    return Verdict(rounding, edit, total, layer_energies, input_sums, *scope)
