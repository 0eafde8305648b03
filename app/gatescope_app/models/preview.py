"""What the views show: the selected layer on the selected sequence, beside its reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gatescope.api.session import Session, slate_of
from gatescope.edits.settings import Settings
from gatescope.layers import Layer, Quantization
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress
from gatescope_app.models.workspace import Selection

if TYPE_CHECKING:
    from gatescope.recording import Recording, Track

_COMPARED_STEPS = 256


@dataclass(frozen=True)
class AxisNames:
    """What the data calls a sequence's steps and the layer's input features, if anything."""

    steps: int = 0  # of the model's input. The next two hold only for a layer with as many.
    tokens: tuple[str, ...] = ()
    step_seconds: float | None = None
    features: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Preview:
    """Always consistent in itself; the workspace may already have moved on."""

    session: Session
    settings: Settings
    variant: Variant
    reference: Variant
    sequence: int
    row: int
    rows: int  # how many rows the layer sees for each sequence; nearly always 1
    recording: Recording  # still filling, unless `complete`
    names: AxisNames
    formats: tuple[Mapping[str, Quantization], ...]  # of the rounded signals, in each direction

    @property
    def experiment(self) -> Experiment:
        return self.session.experiment

    @property
    def layer(self) -> Layer:
        """As it ran, with the edits applied."""
        return self.recording.layer

    @property
    def step_names(self) -> AxisNames:
        """`names`, unless the layer has other steps than the input, as after pooling."""
        return self.names if self.names.steps == self.recording.steps else AxisNames()

    @property
    def episode(self) -> int:
        return self.sequence // self.session.data.rows

    @property
    def place(self) -> tuple[int, int, int]:
        return self.layer.index, self.sequence, self.row


def subject_of(session: Session) -> object:
    """What a run is of. Drawings on one slate count as one, so the last stands in for the next."""
    return slate_of(session) or session


def run_preview(
    session: Session,
    settings: Settings,
    selection: Selection,
    earlier: Preview | None,
    progress: Progress,
    publish: Callable[[Preview], None],
) -> Preview:
    """Runs on a worker. The reference's run is taken from `earlier` if it is the same."""
    if earlier is None:
        progress(0.0, "Preparing the kernels. The very first start compiles them.")
    from gatescope.recording import Recording, Track  # imports Numba
    from gatescope.run.signal_formats import signal_formats

    progress(0.0, "Preparing the layers, and calibrating them if they need it.")
    experiment, layer = session.experiment, selection.layer
    variant, reference = experiment.variant(settings), experiment.reference(settings)
    episode, member = divmod(selection.sequence, session.data.rows)
    done = 0.0

    def feeds(of: Variant) -> Iterator[Feed]:
        return experiment.feeds(
            of, layer, episode, lambda _, activity: progress(done, activity), in_pieces=True
        )

    if earlier and earlier.session is session and earlier.place[:2] == selection.place[:2]:
        rows, names = earlier.rows, earlier.names
    else:
        rows = max(next(feeds(variant)).batch // session.data.rows, 1)
        names = _axis_names(experiment, selection.sequence, lambda: next(feeds(reference)))
    row = min(selection.row, rows - 1)

    def track(of: Variant) -> Track:
        return Track(of.runners[layer], partial(feeds, of), member * rows + row)

    kept = _same_track(earlier, session, reference, (layer, selection.sequence, row))
    recording = Recording(track(variant), kept or track(reference))
    ran = recording.layer
    formats = tuple(signal_formats(ran, direction) for direction in range(len(ran.cells)))
    place = selection.sequence, row, rows
    preview = Preview(session, settings, variant, reference, *place, recording, names, formats)

    def report(share: float, activity: str) -> None:
        nonlocal done
        done = share
        progress(share, activity)
        if recording.filled:
            publish(preview)

    recording.fill(report)
    return preview


def unedited_recording(preview: Preview) -> Recording:
    """An unfilled recording of the preview's reference, against the unedited one."""
    from gatescope.recording import Recording, Track

    experiment, edited, k = preview.experiment, preview.recording.reference, preview.layer.index
    unedited = experiment.reference()
    feeds = partial(experiment.feeds, unedited, k, preview.episode, in_pieces=True)
    return Recording(edited, Track(unedited.runners[k], feeds, edited.row))


def _axis_names(experiment: Experiment, sequence: int, first_feed: Callable[[], Feed]) -> AxisNames:
    """Features keep their names only in a layer that is seen to get the model's input as it is."""
    data, axes = experiment.data, experiment.data.axes
    tokens = data.tokens(sequence, experiment.carry)
    if not (axes.step_seconds or axes.feature_names):
        return AxisNames(len(tokens), tokens)
    given, row = experiment.input_of(sequence), sequence % data.rows
    is_direct = False
    if len(axes.feature_names) == given.shape[1] and (feed := first_feed()).batch > row:
        got = feed.input[row, :_COMPARED_STEPS].real
        sent = given[: len(got)]
        is_direct = got.shape == sent.shape and np.allclose(got, sent, 0, 0.02 * np.abs(sent).max())
    return AxisNames(len(given), tokens, axes.step_seconds, axes.feature_names * is_direct)


def _same_track(
    earlier: Preview | None, session: Session, reference: Variant, place: tuple[int, int, int]
) -> Track | None:
    if earlier is None or earlier.session is not session or earlier.place != place:
        return None
    pairs = zip(earlier.reference.runners, reference.runners, strict=True)
    is_same = all(old.layer is new.layer for old, new in pairs)
    return earlier.recording.reference if is_same and earlier.recording.complete else None
