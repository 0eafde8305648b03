"""The whole model in integers, as `quantize` writes it and the `portable` precision shows it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gatescope.edits.resolve import Resolved
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError
from gatescope.graph.program import Program
from gatescope.layers import Layer
from gatescope.lowering.integer_graph import Widths
from gatescope.lowering.measurement import Measurement
from gatescope.lowering.programs import Call, Lowering
from gatescope.lowering.source import FloatSource
from gatescope.lowering.translation import Shaping
from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Scorer
from gatescope.run.variant import Variant
from gatescope.util.memo import Memo
from gatescope.util.progress import checkpoint

if TYPE_CHECKING:
    from gatescope.run.experiment import Experiment

_MEASURED, _SEARCHED = Budget(1 << 23, calls=2048), Budget(1 << 20, episodes=256, calls=192)
_FINEST_CELL = -13  # finer steps than this gain nothing
_CLEAR_GAIN_DB = 0.5  # that a narrower cell range must win by, as it may clip other data
_CLEAR_LOSS_DB = 3.0  # past which no narrower one is tried


class IntegerModel:
    """One float reference, calibrated on an experiment's data for any settings of its layers."""

    def __init__(self, calibrating: Experiment, reference: Variant, keep_float: bool) -> None:
        self.experiment, self.reference = calibrating, reference
        self._float, source = _float_source(calibrating, reference.settings)
        shaping = Shaping(carried=calibrating.carry, keep_float=keep_float)
        self.lowering = Lowering(source, calibrating.model.graph.inputs, shaping)
        self._memo = Memo(16)
        pairs = zip(calibrating.model.layers, reference.layers, strict=True)
        self._reference_clips = {
            f"{own.id}.cell_clip": source.cells[0].cell_clip
            for own, source in pairs
            if own.cells[0].cell_clip != source.cells[0].cell_clip
        }

    @property
    def measurement(self) -> Measurement:
        """Raises `UnsupportedError` if an operator cannot be written."""
        return self._memo.get("measurement", self._measure)

    @property
    def obstacle(self) -> str | None:
        """Why the operators around the layers cannot be written, if so."""
        return self._memo.get("obstacle", self._find_obstacle)

    def searched(self, settings: Settings) -> Settings:
        """The settings with the reference's cell clips and searched cell scales, but for edits."""
        settings = replace(settings, edits={**self._reference_clips, **settings.edits})
        layers = [part.layer for part in self.experiment.resolved_alone(settings)]
        found = {
            f"{layer.id}.cell_exponent": self._cell_exponents()[layer.index]
            for layer in layers
            if (layer.precision, layer.kind) == ("portable", "lstm")
        }
        return replace(settings, edits={**found, **settings.edits})

    def variant(self, settings: Settings, widths: Widths) -> Variant:
        """Raises `UnsupportedError` if an operator cannot be written."""
        resolved = self.experiment.resolved_alone(self.searched(settings))
        return self._under(settings, self._composed(resolved, widths))

    def what_if(self, settings: Settings) -> Variant:
        """As `variant`, but with the rest of the model in float where it must be."""
        resolved = self.experiment.resolved_alone(self.searched(settings))
        return self._under(settings, self._best_effort(resolved))

    def _under(self, settings: Settings, variant: Variant) -> Variant:
        notes = [
            f"{key} is {clip:g}, as in the float reference; set it to keep the file's."
            for key, clip in self._reference_clips.items()
            if key not in settings.edits
        ]
        return replace(variant, settings=settings, graph_notes=(*notes, *variant.graph_notes))

    def around(self, layers: Sequence[Layer]) -> Program | None:
        """The integer operators of `what_if` around other layers. None if it has none."""
        if self.obstacle is not None:
            return None
        return self.lowering.integer(self._first_call(), self.measurement, layers, Widths())

    def _first_call(self) -> Call:
        return self.experiment.first_call(self.experiment.data.groups[0])

    def _composed(self, resolved: Sequence[Resolved], widths: Widths) -> Variant:
        layers = [part.layer for part in resolved]
        program = self.lowering.integer(self._first_call(), self.measurement, layers, widths)
        return self._variant(resolved, program)

    def _best_effort(self, resolved: Sequence[Resolved]) -> Variant:
        if self.obstacle is None:
            return self._composed(resolved, Widths())
        note = f"The rest of the model runs in float, because {self.obstacle}."
        return replace(self._variant(resolved, self._float.program), graph_notes=(note,))

    def _find_obstacle(self) -> str | None:
        try:
            self.lowering.outline(self._first_call())
        except UnsupportedError as error:
            return str(error)
        return None

    def _variant(self, resolved: Sequence[Resolved], program: Program) -> Variant:
        runners = tuple(map(self.experiment.prepared.runner, resolved))
        return Variant(tuple(resolved), runners, program)

    def _measure(self) -> Measurement:
        sample = Sample.of(self.experiment, _MEASURED).experiment
        measurement = Measurement(sample.count_calls())
        program = self.lowering.measuring(self._first_call(), measurement)
        for _ in sample.chunks(replace(self._float, program=program), progress=checkpoint):
            pass
        return measurement

    def _cell_exponents(self) -> dict[int, int]:
        return self._memo.get("cells", self._search_cells)

    def _search_cells(self) -> dict[int, int]:
        """By the model's output, one layer after the other.

        A scale that covers the cell's range is often too coarse: tanh is flat long before.
        """
        base = replace(self.reference.settings, precision="portable").edited(self._reference_clips)
        scorer = Scorer(Sample.of(self.experiment, _SEARCHED).experiment, self.reference)

        def sqnr_db(exponents: dict[int, int]) -> float:
            edits = {f"layer{k}.cell_exponent": exponent for k, exponent in exponents.items()}
            variant = self._best_effort(self.experiment.resolved_alone(base.edited(edits)))
            return scorer.score(variant, checkpoint).sqnr_db

        layers = (part.layer for part in self.experiment.resolved_alone(base))
        best = {layer.index: _cell_exponent(layer) for layer in layers if layer.kind == "lstm"}
        for k, covering in list(best.items()):
            scores = {covering: sqnr_db(best)}
            for exponent in range(covering - 1, _FINEST_CELL - 1, -1):
                scores[exponent] = sqnr_db(best | {k: exponent})
                if scores[exponent] < max(scores.values()) - _CLEAR_LOSS_DB:
                    break
            best[k] = _safest(scores)
        return best


def _safest(scores: Mapping[int, float]) -> int:
    """The widest range that is about as good as any, and is not at the edge of a cliff.

    Other data has larger cells, on which a range does as the next narrower one does here.
    """
    robust = {k: min(db, scores.get(k - 1, db) + _CLEAR_LOSS_DB) for k, db in scores.items()}
    enough = max(robust.values()) - _CLEAR_GAIN_DB
    return max((k for k in robust if robust[k] >= enough), default=max(robust))


def _float_source(experiment: Experiment, settings: Settings) -> tuple[Variant, FloatSource]:
    """What is lowered: the model in float, through its reference's graph if it has lost digits."""
    variant, model, source = (
        experiment.in_float(settings),
        experiment.model,
        experiment.reference_model,
    )
    ports = {port.name for port in source.graph.outputs} if source else set()
    is_rounded = any(layer.precision != "float32" for layer in model.layers)
    is_source = (
        experiment.conversion.is_faithful and experiment.conversion.program is variant.program
    )
    if source and is_rounded and is_source and ports == {p.name for p in variant.program.outputs}:
        model = source
    else:
        variant = experiment.compose(variant.resolved, "float")
    return variant, FloatSource(model.graph, model.format, variant.program, variant.runners)


def _cell_exponent(layer: Layer) -> int:
    scales = (cell.formats.cell.scale for cell in layer.cells if cell.formats)
    return round(math.log2(max(scales)))
