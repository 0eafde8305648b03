"""A pinned run: a model under fixed settings, which goes along with the live run's input."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gatescope.api.session import Session, open_session
from gatescope.api.sources import Sources
from gatescope.data import Signal
from gatescope.errors import DataError, ModelError
from gatescope.run.source_match import match_layers
from gatescope.util.progress import Progress
from gatescope.util.text import counted
from gatescope_app.models.preview import Preview, run_preview
from gatescope_app.models.workspace import PinnedRun, Selection, replace

#: More runs than these and the live one could not be told apart.
LETTERS = ("A", "B", "C")


@dataclass(frozen=True, eq=False)
class Pin:
    letter: str
    run: PinnedRun  # with its sources
    session: Session | None = None  # None until its model has been read
    #: Complete, and on the live run's sequence. None while it runs, or if there is a `problem`.
    preview: Preview | None = None
    problem: str = ""  # its first line says it in short
    #: Whether it has the live model's weights, so that a unit's number means the same in both.
    shares_units: bool = True

    @property
    def sources(self) -> Sources:
        assert self.run.sources is not None
        return self.run.sources

    @property
    def model_name(self) -> str:
        return model_name(self.sources)

    @property
    def name(self) -> str:
        """Short, for a legend: "run A", or "A: GRU" beside another model."""
        if self.shares_units or self.preview is None:
            return f"run {self.letter}"
        return f"{self.letter}: {self.preview.layer.kind.upper()}"


def model_name(sources: Sources) -> str:
    if sources.model is None and sources.recipe is not None:
        return f"new {sources.recipe.kind.upper()} of {counted(sources.recipe.units, 'unit')}"
    return sources.model.name if sources.model else ""


def run_beside(pin: Pin, live: Preview, progress: Progress) -> Pin:
    """The pin on the live run's input and sequence. For a worker."""
    session = live.session
    if pin.sources != session.sources.without_input():
        try:
            session = open_on_input(pin.sources, session, live.sequence, pin.session, progress)
        except DataError as error:
            raise DataError(f"it does not fit this input.\n{error}") from error
        if pin.sources.model_hash not in ("", session.sources.model_hash):
            raise ModelError("its file has changed since it was pinned")
    shares_units = session is live.session or _has_same_weights(session, live.session)
    layer = min(max(pin.run.layer, 0), len(session.model.layers) - 1)
    selection = Selection(*live.place) if shares_units else Selection(layer, live.sequence)
    settings, preview = session.experiment.checked(pin.run.settings), pin.preview
    if not (preview and preview.session is session and preview.place == selection.place):
        preview = run_preview(session, settings, selection, preview, progress, lambda _: None)
    run = PinnedRun(settings, session.sources.without_input(), selection.layer, pin.letter)
    return Pin(pin.letter, run, session, preview, shares_units=shares_units)


def open_on_input(
    sources: Sources, of: Session, sequence: int, earlier: Session | None, progress: Progress
) -> Session:
    """A model on another session's input. Raises `DataError` unless it gets the same values."""
    wanted = sources.on_input_of(of.sources)
    own = of.experiment.calibrated_on  # under any drawing
    if own.data.generated:  # its length would otherwise be each model's own choice
        steps = len(own.input_of(0))
        signal = dataclasses.replace(of.sources.signal or Signal(), steps=steps)
        wanted = replace(wanted, signal=signal)
    if earlier is not None and earlier.sources == wanted:
        session = earlier
    else:
        try:
            session = open_session(wanted, earlier, progress)
        except DataError:  # the labels may be all that does not fit
            session = open_session(wanted.without_task(), earlier, progress)
    if not _gets_same_values(session, of, sequence):
        raise DataError(f"it would not get the same values from {of.data.name}")
    return session


def _gets_same_values(first: Session, second: Session, sequence: int) -> bool:
    both = first.experiment, second.experiment
    if sequence >= both[0].sequences:
        return False
    tokens = [one.data.tokens(sequence, one.carry) for one in both]
    if any(tokens):  # each model may number them in its own way
        return tokens[0] == tokens[1]
    ours, theirs = (one.input_of(sequence) for one in both)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, equal_nan=True)


def _has_same_weights(first: Session, second: Session) -> bool:
    with suppress(ModelError):
        match_layers(first.model, second.model)
        return True
    return False
