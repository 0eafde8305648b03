"""Compares a dump with the run, and looks for another way of running that reproduces it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gatescope.checking.lines import signal_blocks
from gatescope.checking.results import Comparison, Match
from gatescope.checking.tally import Tally
from gatescope.checking.tolerance import float_tolerance
from gatescope.comparison.arithmetics import arithmetic_name
from gatescope.comparison.dump.entry import DumpEntry
from gatescope.comparison.dump.fitting import Fitted, Fitter, UnrecognisedError
from gatescope.comparison.dump.options import DumpOptions
from gatescope.comparison.dump.placed import count_placed
from gatescope.comparison.dump.reading import read_dump
from gatescope.data.fitting import reading
from gatescope.edits.settings import Settings, StateMode
from gatescope.errors import DataError, UnsupportedError
from gatescope.graph.program import calls_in
from gatescope.layers import RUNTIMES, TARGETS, Runtime, signals_of
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, portion, silent

_Arithmetic = tuple[Runtime | None, Variant]
_Matches = dict[Match, Fitted]
_GENERATED = "The input is a generated signal. Give the input that the device had."


def compare_dump(
    experiment: Experiment,
    settings: Settings,
    path: Path,
    options: DumpOptions | None = None,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    options = options or DumpOptions()
    progress(0.0, f"Reading {path.name}")
    with reading(path):
        entries, notes = read_dump(path, options)
    variant = experiment.variant(settings)
    tolerance = float_tolerance(variant.layers, tolerance)
    part, first_sequence = _from_sequence(experiment, options.sequence)
    search = _Search(experiment, settings, entries, options, tolerance)
    try:
        fitted = search.fit(part, portion(progress, 0.0, 0.0))
    except DataError as error:
        advice = f". {_GENERATED}" if experiment.data.generated else ""
        raise DataError(f"{path}: {error}{advice}") from error

    def count(chosen: Fitted, progress: Progress) -> Tally:
        tally, blocks = Tally(tolerance), signal_blocks(part, variant, first_sequence, progress)
        count_placed(tally, blocks, chosen.placed)
        return tally

    tally = count(fitted, portion(progress, 0.0, 0.3))
    if tally.is_empty:
        raise DataError(f"{path}: it holds no step that the model computes on this input")
    keys = {values.slot.key for values in fitted.placed}
    matches = search.matches(part, keys, portion(progress, 0.3, 0.7)) if tally.differs else None
    if matches:  # a reading that some run reproduces is surer than one that only resembles ours
        fitted = next(iter(matches.values()))
        tally = count(fitted, portion(progress, 0.7, 1.0))
    result = tally.result(f"Gatescope ({arithmetic_name(variant)})", "the dump")
    notes = [*[_GENERATED] * experiment.data.generated, *notes, *dict.fromkeys(fitted.notes)]
    return replace(
        result,
        notes=(*notes, *_on_missing_stages(result, variant), *variant.notes),
        matches=None if matches is None or result.agree else tuple(matches),
        readings=tuple(fitted.readings),
    )


def _from_sequence(experiment: Experiment, sequence: int) -> tuple[Experiment, int]:
    """The experiment from the call that holds a sequence on, and that call's first sequence."""
    episode = experiment.data.episode_of(sequence, experiment.carry)
    if not episode:
        return experiment, 0
    return experiment.subset(range(episode, experiment.episodes)), episode * experiment.data.rows


def _on_missing_stages(result: Comparison, variant: Variant) -> Iterator[str]:
    first, held = result.first, {signal.signal for signal in result.signals}
    if first is None or (first.layer, first.stage) == (0, "input"):
        return
    layer = variant.layers[-1 if first.layer is None else first.layer]
    if any(f"{layer.id}_{signal}" not in held for signal in signals_of(layer.kind)):
        yield "The dump lacks some stages, so the difference may have begun in an earlier one."


@dataclass(frozen=True, eq=False)
class _Search:
    """Runs on a part of the input. Variants come from the whole, which calibrates a what-if."""

    experiment: Experiment
    settings: Settings
    entries: Sequence[DumpEntry]
    options: DumpOptions
    tolerance: float

    def fit(self, part: Experiment, progress: Progress) -> Fitted:
        """A dump that is unlike our own run may still be recognised by another runtime's."""
        try:
            return Fitter(part, self._own, self.options, progress).fit(self.entries)
        except UnrecognisedError:
            for _, variant in self._others():
                with suppress(UnrecognisedError, UnsupportedError):
                    return Fitter(part, variant, self.options, progress).fit(self.entries)
            raise

    def matches(self, part: Experiment, keys: set[str], progress: Progress) -> _Matches:
        """The smallest changes that reproduce the dump: of runtime, of state mode, or of both."""

        def found(on: Experiment, mode: StateMode | None, ways: list[_Arithmetic]) -> _Matches:
            return {
                Match(runtime, mode): fitted
                for runtime, variant in ways
                if (fitted := self._reproduced(on, variant, keys, progress))
            }

        others = list(self._others())
        by_runtime = found(part, None, others)
        if all(calls_in(group) == 1 for group in part.data.groups):
            return by_runtime
        state: StateMode = "reset" if part.carry else "carry"
        other = part.on(part.data, state)
        # A runtime that forgets its state looks like a reset, so both are named.
        return found(other, state, [(None, self._own)]) | by_runtime or found(other, state, others)

    @property
    def _own(self) -> Variant:
        return self.experiment.variant(self.settings)

    def _others(self) -> Iterator[_Arithmetic]:
        """The other arithmetics that can compute the model, each family's usual build first."""
        for runtime in sorted(TARGETS, key=lambda each: RUNTIMES[each].family != each):
            try:
                variant = self.experiment.variant(replace(self.settings, runtime=runtime))
            except UnsupportedError:
                continue
            if arithmetic_name(variant) != arithmetic_name(self._own):
                yield runtime, variant

    def _reproduced(
        self, part: Experiment, variant: Variant, keys: set[str], progress: Progress
    ) -> Fitted | None:
        """The reading under which this run gives the dump's very values, if there is one."""
        tally = Tally(self.tolerance)
        try:
            fitted = Fitter(part, variant, self.options, progress).fit(self.entries, keys)
            blocks = signal_blocks(part, variant, 0, progress)
            count_placed(tally, blocks, fitted.placed, first_only=True)
        except (DataError, UnsupportedError):  # then the dump is not of such a run
            return None
        return None if tally.differs or tally.is_empty else fitted
