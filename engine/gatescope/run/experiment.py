"""A model with its data and its reference: what the window and every command work on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from gatescope.data.dataset import Dataset
from gatescope.data.layout import Layout
from gatescope.edits.keys import changes_model, group_of
from gatescope.edits.resolve import Resolved, resolve_reference
from gatescope.edits.settings import Settings, StateMode
from gatescope.edits.stack import resolve_stack
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.graph.program import Program, Rest, Values, calls_in
from gatescope.host.execution import Execution, Run, join_runs
from gatescope.layers import Array
from gatescope.layers.trace import Feed, join_feeds
from gatescope.quantize.calibration import Calibration, CalibrationData
from gatescope.run.chunking import ChunkInput, Division, chunk_inputs
from gatescope.run.conversion import Conversion, study_conversion
from gatescope.run.division import divided
from gatescope.run.prepared import PreparedModel
from gatescope.run.sampling import Budget, Sample, hold_out
from gatescope.run.variant import Variant
from gatescope.util.memo import Memo
from gatescope.util.progress import Progress, checkpoint, silent

if TYPE_CHECKING:
    from gatescope.run.integer_model import IntegerModel

#: Past this many unit-steps, calibration takes evenly spaced episodes, or the start of a long one.
CALIBRATION_VALUES = 1 << 24


def opening_settings(model: Model) -> Settings:
    """The settings that a model opens with: an int8 what-if for a float file, else as shipped."""
    is_float = all(layer.precision == "float32" for layer in model.layers)
    return Settings(precision="int8" if is_float else "shipped")


class Experiment:
    """A prepared model on its data, which calibrates its variants.

    It holds only caches besides its arguments, so threads may share it.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        reference: Model | None = None,
        state: StateMode | None = None,
    ) -> None:
        self.prepared = PreparedModel(model, reference)
        self.carry = model.graph.carries(data.groups) if state is None else state == "carry"
        self.division: Division | None = None  # if set, chunks of a long call are its pieces
        self._take(data)
        self._calibrate_afresh()
        #: The experiment that this one's data came from, and what is known of the output on that.
        self.origin = self, Memo(1)

    @property
    def model(self) -> Model:
        return self.prepared.model

    @property
    def reference_model(self) -> Model | None:
        return self.prepared.reference

    @property
    def conversion(self) -> Conversion:
        """How the model differs from its reference file. The first use runs both on a sample."""
        return self._conversion.get(None, self.calibrated_on._study_conversion)

    @property
    def carried_layers(self) -> list[int]:
        """The layers in which each call continues the one before."""
        return [k for k, cut in enumerate(self.model.graph.cuts) if self.carry and cut.continues]

    @property
    def unit_steps(self) -> int:
        """Roughly how much work the data is: its steps times the widest layer's units."""
        return sum(map(self.unit_steps_of, self.data.groups))

    def unit_steps_of(self, calls: Values) -> int:
        return calls_in(calls) * self._values_per_call(calls)

    def count_calls(self, episodes: Sequence[int] | None = None) -> int:
        """How many calls these episodes take, or all of the data."""
        wanted = range(self.episodes) if episodes is None else episodes
        return sum(map(calls_in, self.data.calls_of(wanted, True))) if self.carry else len(wanted)

    def input_of(self, sequence: int) -> Array:
        """The main input's real values [steps, features], or its token ids."""
        layout, (episode, row) = Layout.of(self.model), divmod(sequence, self.data.rows)
        calls = next(self.data.calls_of([episode], self.carry))
        return layout.real_steps(calls[layout.port.name], row)

    def on(self, data: Dataset, state: StateMode | None = None) -> "Experiment":
        """The same model on other data, calibrated on that. It can run this one's variants too."""
        other = copy(self)
        other.carry = self.carry if state is None else state == "carry"
        other.division = None
        other._take(data)
        other._calibrate_afresh()
        return other

    def on_part(self, data: Dataset) -> "Experiment":
        """On other data, mostly a part, with this calibration: settings give the same variants."""
        part = copy(self)
        part._take(data)
        return part

    def with_division(self, division: Division | None) -> "Experiment":
        other = copy(self)
        other.division = division
        return other

    def subset(self, episodes: Sequence[int]) -> "Experiment":
        """As `on_part`, on these episodes."""
        return self.on_part(self.data.subset(episodes, self.carry))

    def checked(self, settings: Settings) -> Settings:
        """The settings with their edits converted. Raises `EditError`; computes nothing."""
        return self.prepared.checked(settings)

    def resolved(self, settings: Settings) -> tuple[Resolved, ...]:
        """The layers under these settings, whether or not their runtime can run them."""
        settings = self.checked(settings)
        if settings.precision != "portable":
            return self.resolved_alone(settings)
        whole = self.in_integers(settings)
        return whole.experiment.resolved_alone(whole.searched(settings))

    def resolved_alone(self, settings: Settings) -> tuple[Resolved, ...]:
        """As `resolved`, with nothing chosen by the model's output. The settings are checked."""
        return self._resolved.get(
            settings, lambda: resolve_stack(self.model.layers, settings, self.calibrations)
        )

    @property
    def split(self) -> tuple["Experiment", "Experiment | None"]:
        """The data that a whole integer model is calibrated on, and any that it never sees."""
        return self._split.get(None, lambda: hold_out(self.calibrated_on))

    def in_integers(self, settings: Settings, keep_float: bool = False) -> "IntegerModel":
        """The whole model in integers, for the toggles of these settings."""
        from gatescope.run.integer_model import IntegerModel  # it needs the .tflite schema

        reference = self.reference(settings)
        return self._integer_models.get(
            (reference, keep_float), lambda: IntegerModel(self.split[0], reference, keep_float)
        )

    def first_call(self, group: Values) -> list[Array]:
        """As `Program.resize` takes it."""
        return [group[port.name][:1] for port in self.model.graph.inputs]

    def program_for(self, program: Program, group: Values) -> Program:
        """The program, made to fit these calls if its shapes are fixed."""
        return program.resize(self.first_call(group)) if program.resize else program

    def variant(self, settings: Settings) -> Variant:
        """The model under these settings, or a `GatescopeError` that says why there is none."""
        settings = self.checked(settings)
        return self._variants.get(settings, lambda: self._make_variant(settings))

    def reference(self, settings: Settings | None = None) -> Variant:
        """The float reference, with the edits of `settings` that change the model, and no other."""
        edits = self.checked(settings).edits if settings else {}
        kept = {k: v for k, v in edits.items() if changes_model(k)}
        toggled = any(group_of(k.partition(".")[2]) == "options" for k in kept)
        kept |= {k: v for k, v in edits.items() if toggled and k.endswith(".weights")}
        return self._references.get(
            frozenset(kept.items()), lambda: self._make_reference(Settings(edits=kept))
        )

    def in_float(self, settings: Settings | None = None) -> Variant:
        """What the model would compute with nothing rounded, which its ranges must fit.

        That is the reference, unless the conversion has changed more than that.
        """
        reference, conversion = self.reference(settings), self.conversion
        if conversion.is_faithful:
            return reference
        parts = [replace(p, layer=conversion.converted(p.layer)) for p in reference.resolved]
        return self.compose(parts, "float")

    def isolated(self, variant: Variant, layer: int) -> Variant:
        """One layer of a variant with the rest of the model in float, as a file of it is used."""
        parts = list(self.in_float().resolved)
        parts[layer] = variant.resolved[layer]
        return replace(self.compose(parts, "float"), settings=variant.settings)

    def compose(self, resolved: Sequence[Resolved], rest: Rest | None = None) -> Variant:
        """Any layers inside the model's graph, or inside the reference's if `rest` is None."""
        layers = [part.layer for part in resolved]
        program = None if rest else self.conversion.program
        program = program or self.model.graph.program(layers, rest or "float", {})
        return Variant(tuple(resolved), tuple(map(self.prepared.runner, resolved)), program)

    def chunks(
        self,
        variant: Variant,
        episodes: Sequence[int] | None = None,
        traced: bool = False,
        until: int | None = None,
        progress: Progress = silent,
        results_only: bool = False,
    ) -> Iterator[Run]:
        """The run of each chunk of calls, in order. Every variant is cut into the same chunks.

        `episodes` chooses some of the data, `traced` keeps the layers' traces where they are not
        too long, and `until` stops at that layer's input where the graph allows. With
        `results_only`, the outputs that are not among `Program.results` come without values.
        """
        for chunk in chunk_inputs(self, episodes, progress):
            if chunk.is_fresh:
                advance = self._execution(variant, chunk, traced, until, results_only)
            yield chunk.placed(advance(chunk.values))

    def branches(
        self, trunk: Variant, variants: Sequence[Variant], progress: Progress = silent
    ) -> Iterator[tuple[Run, Iterator[Run]]]:
        """For each chunk: the trunk's run, then those of the variants, which have only results.

        A variant starts at the first layer that it does not share with the trunk. Draw all the
        runs of one chunk before the next.
        """

        def advanced(chunk: ChunkInput, program: Program, execution: Execution) -> Run:
            return chunk.placed(execution.advance(self._encoded(chunk.values, program)))

        for chunk in chunk_inputs(self, None, progress):
            if chunk.is_fresh:
                own, *programs = (
                    self.program_for(each.program, chunk.group) for each in (trunk, *variants)
                )
                lead = Execution(
                    own, trunk.runners, chunk.carry, progress=checkpoint, results_only=True
                )
                others = [
                    lead.branch(p, v.runners) for p, v in zip(programs, variants, strict=True)
                ]
            yield advanced(chunk, own, lead), map(partial(advanced, chunk), programs, others)

    def run(
        self, variant: Variant, episodes: Sequence[int] | None = None, traced: bool = True
    ) -> Run:
        """The chunks joined in memory. The episodes must be equally long."""
        runs = list(self.chunks(variant, episodes, traced))
        if self.carry:
            by_episode = groupby(runs, lambda run: run.episodes)
            runs = [join_runs(list(parts), variant.runners, True) for _, parts in by_episode]
        if len({tuple(feed.steps for feed in run.feeds.values()) for run in runs}) > 1:
            raise DataError(f"{self.data.name}: sequences of unequal length cannot be joined")
        return join_runs(runs, variant.runners, False)

    def feeds(
        self,
        variant: Variant,
        layer: int,
        episode: int,
        progress: Progress = silent,
        in_pieces: bool = False,
    ) -> Iterator[Feed]:
        """A layer's input for one episode, in feeds that follow one another in time.

        A later feed without a state continues from the one before. With `in_pieces`, a long call
        may be several feeds too, so that what comes before the layer never takes it whole.
        """
        is_first, rows = variant.program.steps[0] is variant.program.sites[layer], []
        own = divided(self, variant) if in_pieces and not is_first else self
        for run in own.chunks(
            variant, [episode], until=layer, progress=progress, results_only=True
        ):
            if run.joins_in_time(layer, variant.runners[layer]):
                feed = run.feeds[layer]
                if run.first_call == 0 and run.done < 1:
                    feed = replace(feed, steps_to_come=round(feed.steps / run.done) - feed.steps)
                yield feed
            else:
                rows.append(run.feeds[layer])
        if rows:
            yield join_feeds(rows, 0)

    def _take(self, data: Dataset) -> None:
        self.episodes = data.episodes(self.carry)
        self.sequences = self.episodes * data.rows
        if (given := data.truth) and (truth := given.regrouped(self.sequences)) is not given:
            what = "Labels" if given.is_classes else "Targets"
            note = (
                f"{what} left out: they are for {given.sequences} sequences, not {self.sequences}."
            )
            data = replace(data, truth=truth, notes=data.notes if truth else (*data.notes, note))
        self.data = data
        self.divisions = Memo(4)  # what `divided` has found on this data

    def _calibrate_afresh(self) -> None:
        """Forget all that depends on the data. It is computed again when it is needed."""
        reference = self.reference_model
        sources = reference.layers if reference else (None,) * len(self.model.layers)
        self.calibrations = tuple(
            Calibration(partial(self._calibration_data, k), source)
            for k, source in enumerate(sources)
        )
        self._variants, self._references, self._resolved = Memo(6), Memo(3), Memo(6)
        self._calibration_feeds, self._conversion = Memo(1), Memo(1)
        self._split, self._integer_models = Memo(1), Memo(3)
        self.calibrated_on = self  # which its parts keep

    def _make_variant(self, settings: Settings) -> Variant:
        graph = self.model.graph
        if settings.precision == "portable":
            variant = self.in_integers(settings).what_if(settings)
            notes = (*variant.graph_notes, *self.prepared.unused_format_edits(settings))
            return replace(variant, graph_notes=notes)
        resolved, rest = self.resolved(settings), self.prepared.rest_under(settings)
        formats = self.prepared.edited_formats(settings)
        program = graph.program([part.layer for part in resolved], rest, formats)
        notes = tuple(f"The format of {owner} was changed." for owner in formats)
        if rest == "float":
            is_quantized = any(port.quantization for port in graph.outputs)
            notes = ("The rest of the model runs in float.",) * is_quantized
            notes += self.prepared.unused_format_edits(settings)
        return Variant(
            resolved, tuple(map(self.prepared.runner, resolved)), program, notes, settings
        )

    def _make_reference(self, settings: Settings) -> Variant:
        # Toggles reshape a layer's own weights, unless those are not what the source has.
        parts = zip(self.model.layers, self.calibrations, self.conversion.mistakes, strict=True)
        first, *others = (
            resolve_reference(own.source if own.source and mistakes else layer, settings, own)
            for layer, own, mistakes in parts
        )
        first = replace(first, notes=(*first.notes, *self.conversion.notes))
        return replace(self.compose([first, *others]), settings=settings)

    def _study_conversion(self) -> Conversion:
        if self.reference_model is None:
            return Conversion(self.prepared.mistakes)
        own, theirs = [], []
        for layer, calibration in zip(self.model.layers, self.calibrations, strict=True):
            theirs.append(resolve_reference(layer, Settings(), calibration))
            own.append(resolve_reference(layer, Settings(), calibration, own_weights=True))
        return study_conversion(self, own, theirs)

    def _execution(
        self, variant: Variant, chunk: ChunkInput, traced: bool, until: int | None, lean: bool
    ) -> Callable[[Values], Run]:
        """A function that runs this chunk, and those that go on from it."""

        def through(program: Program, traced: bool) -> Callable[[Values], Run]:
            runners = variant.runners
            run = Execution(program, runners, chunk.carry, traced, until, chunk.progress, lean)
            return lambda calls: run.advance(self._encoded(calls, program))

        program = self.program_for(variant.program, chunk.group)
        if program.layers_seen_in is None:
            return through(program, traced)
        watch, answer = through(program.layers_seen_in, traced), through(program, False)
        return lambda calls: replace(watch(calls), outputs=answer(calls).outputs, finish=None)

    def _encoded(self, calls: Values, program: Program) -> dict[str, Array]:
        """The data in a program's own input formats; its inputs pair with the model's in order."""
        pairs = zip(program.inputs, self.model.graph.inputs, strict=True)
        return {port.name: port.encoded(np.asarray(calls[own.name]), own) for port, own in pairs}

    def _values_per_call(self, group: Values) -> int:
        """Roughly how many unit-steps of the widest layer one call takes."""
        port = self.model.graph.inputs[0]
        shape = group[port.name].shape[1:]
        steps = math.prod(shape[:-1])
        if port.time_axis is not None:
            steps = shape[port.time_axis] * self.data.rows
        return steps * max(max(layer.units, layer.outputs) for layer in self.model.layers)

    def _calibration_data(self, layer: int) -> CalibrationData:
        feeds, complete = self._calibration_feeds.get(None, self._run_sample)
        return CalibrationData(feeds[layer], complete)

    def _run_sample(self) -> tuple[Mapping[int, list[Feed]], bool]:
        """Every layer's input in float, and whether that is all of the data."""
        sample = Sample.of(self, Budget(CALIBRATION_VALUES))
        feeds: dict[int, list[Feed]] = {layer.index: [] for layer in self.model.layers}
        for run in sample.experiment.chunks(
            self.in_float(), progress=checkpoint, results_only=True
        ):
            for k, feed in run.feeds.items():
                feeds[k].append(feed)
        return feeds, sample.is_whole
