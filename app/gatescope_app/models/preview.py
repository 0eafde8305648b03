"""What the views show: the selected layer on the selected sequence, beside its reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from gatescope.api.session import Session
from gatescope.edits.settings import Settings
from gatescope.layers import Layer
from gatescope.layers.trace import Feed
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress
from gatescope_app.models.workspace import Selection

if TYPE_CHECKING:
    from gatescope.recording import Recording, Track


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
    tokens: tuple[str, ...] = ()  # of the model's input, if that is text

    @property
    def experiment(self) -> Experiment:
        return self.session.experiment

    @property
    def layer(self) -> Layer:
        """As it ran, with the edits applied."""
        return self.recording.layer

    @property
    def episode(self) -> int:
        return self.sequence // self.session.data.rows

    @property
    def place(self) -> tuple[int, int, int]:
        return self.layer.index, self.sequence, self.row


def run_preview(
    session: Session,
    settings: Settings,
    selection: Selection,
    earlier: Preview | None,
    progress: Progress,
    publish: Callable[[Preview], None],
) -> Preview:
    """Runs on a worker. The reference's run is taken from `earlier` if it is the same."""
    progress(0.0, "Preparing the kernels. The very first start compiles them, which takes longer.")
    from gatescope.recording import Recording, Track  # imports Numba

    progress(0.0, "Preparing the layers, and calibrating them if they need it.")
    experiment, layer = session.experiment, selection.layer
    variant, reference = experiment.variant(settings), experiment.reference(settings)
    episode, member = divmod(selection.sequence, session.data.rows)
    done = 0.0

    def feeds(of: Variant) -> Iterator[Feed]:
        return experiment.feeds(of, layer, episode, lambda _, activity: progress(done, activity))

    if earlier and earlier.session is session and earlier.place[:2] == selection.place[:2]:
        rows = earlier.rows
    else:
        rows = max(next(feeds(variant)).batch // session.data.rows, 1)
    row = min(selection.row, rows - 1)

    def track(of: Variant) -> Track:
        return Track(of.runners[layer], partial(feeds, of), member * rows + row)

    kept = _same_track(earlier, session, reference, (layer, selection.sequence, row))
    recording = Recording(track(variant), kept or track(reference))
    if earlier and earlier.session is session and earlier.place[:2] == selection.place[:2]:
        tokens = earlier.tokens
    else:
        tokens = session.data.tokens(selection.sequence, experiment.carry)
    preview = Preview(
        session, settings, variant, reference, selection.sequence, row, rows, recording, tokens
    )

    def report(share: float, activity: str) -> None:
        nonlocal done
        done = share
        progress(share, activity)
        if recording.filled:
            publish(preview)

    recording.fill(report)
    return preview


def unedited_recording(preview: Preview) -> Recording:
    """An unfilled recording of the preview's reference, against that without toggles and probes."""
    from gatescope.recording import Recording, Track

    experiment, edited, k = preview.experiment, preview.recording.reference, preview.layer.index
    unedited = experiment.reference()
    feeds = partial(experiment.feeds, unedited, k, preview.episode)
    return Recording(edited, Track(unedited.runners[k], feeds, edited.row))


def _same_track(
    earlier: Preview | None, session: Session, reference: Variant, place: tuple[int, int, int]
) -> Track | None:
    if earlier is None or earlier.session is not session or earlier.place != place:
        return None
    pairs = zip(earlier.reference.runners, reference.runners, strict=True)
    is_same = all(old.layer is new.layer for old, new in pairs)
    return earlier.recording.reference if is_same and earlier.recording.complete else None
