"""The pinned runs. Each is run again whenever the live run moves to other input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs
from PySide6.QtCore import QObject, Signal

from gatescope.api.sources import Sources
from gatescope.errors import GatescopeError
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import TaskQueue
from gatescope_app.models.pin import LETTERS, Pin, run_beside
from gatescope_app.models.preview import Preview, subject_of
from gatescope_app.models.workspace import PinnedRun


class Pins(QObject):
    """Iterating gives every `Pin` in the order of their letters; `ready` gives those to draw."""

    changed = Signal()

    def __init__(self, queue: TaskQueue) -> None:
        super().__init__(queue)
        self._pins: dict[str, Pin] = {}
        self._live: Preview | None = None
        self._beside: dict[str, object] = {}  # by letter, where each was last asked to run
        self._latest: dict[str, Pin] = {}  # each as it last ran, whose work the next run reuses
        self._runs: dict[str, AsyncValue[Pin]] = {}
        for letter in LETTERS:
            run = self._runs[letter] = AsyncValue(queue, f"pin {letter}", drag_interval=0)
            run.arrived.connect(partial(self._take, letter))
            run.failed.connect(partial(self._fail, letter))
            run.cancelled.connect(partial(self._fail, letter, "Its run was cancelled."))

    def __iter__(self) -> Iterator[Pin]:
        return iter([self._pins[letter] for letter in LETTERS if letter in self._pins])

    def __len__(self) -> int:
        return len(self._pins)

    @property
    def ready(self) -> list[tuple[Pin, Preview]]:
        """Those that have run on the live run's sequence, each with its preview."""
        return [(pin, pin.preview) for pin in self if pin.preview]

    def holding(self, preview: Preview) -> Pin | None:
        """The pin of this very model and settings."""
        run = preview.session.sources.without_input(), preview.settings
        return next((pin for pin in self if (pin.sources, pin.run.settings) == run), None)

    def obstacle(self, preview: Preview | None) -> str | None:
        """Why `add` would refuse."""
        if preview is None or not preview.recording.complete:
            return "The run has not finished."
        if pin := self.holding(preview):
            return f"This run is pinned already, as {pin.letter}."
        is_full = len(self) == len(LETTERS)
        return f"At most {len(LETTERS)} runs can be pinned. Unpin one first." if is_full else None

    def add(self, preview: Preview | None) -> Pin | None:
        """Pin a run under the first free letter. Returns its pin, if it has one now."""
        if preview is None or self.obstacle(preview):
            return self.holding(preview) if preview else None
        letter, session = self._free_letters()[0], preview.session
        sources = session.sources.without_input()
        run = PinnedRun(preview.settings, sources, preview.layer.index, letter)
        self._pins[letter] = self._latest[letter] = Pin(letter, run, session, preview)
        self._beside[letter] = session, preview.place
        self.follow(self._live)
        self.changed.emit()
        return self._pins[letter]

    def remove(self, *letters: str) -> None:
        for letter in letters:
            self._runs[letter].clear()
            for kept in (self._pins, self._beside, self._latest):
                kept.pop(letter, None)
        if letters:
            self.changed.emit()

    def clear(self) -> None:
        self.remove(*self._pins)

    def restore(self, runs: Sequence[PinnedRun], own: Sources) -> None:
        """Pin these in place of the present ones. A run that names no model is of `own`."""
        self.clear()
        for run in runs[: len(LETTERS)]:
            free = self._free_letters()
            letter, sources = run.letter if run.letter in free else free[0], run.sources or own
            named = structs.replace(run, letter=letter, sources=sources.without_input())
            self._pins[letter] = Pin(letter, named)
        self.follow(self._live)
        self.changed.emit()

    def put_back(self, pins: Sequence[Pin]) -> None:
        """As `restore`, for pins that were set aside. It needs none of their files."""
        self.clear()
        for pin in pins:
            self._pins[pin.letter], self._latest[pin.letter] = replace(pin, preview=None), pin
        self.follow(self._live)
        self.changed.emit()

    def to_save(self, own: Sources) -> tuple[PinnedRun, ...]:
        """A run of a model whose file has since been replaced cannot be made again."""
        own = own.without_input() if self._pins else own  # the title asks at every edit
        return tuple(
            structs.replace(pin.run, sources=None) if pin.sources == own else pin.run
            for pin in self
            if pin.sources.model != own.model or pin.sources.model_hash in ("", own.model_hash)
        )

    def follow(self, live: Preview | None) -> None:
        """Silent, since views hear of it with the new preview."""
        earlier, self._live = self._live, live
        if live is None:
            return
        place = live.session, live.place
        subject = subject_of(live.session), live.place
        stands_in = earlier and subject == (subject_of(earlier.session), earlier.place)
        for pin in self:
            if self._beside.get(pin.letter) != place:
                self._beside[pin.letter] = place
                if not stands_in:
                    self._pins[pin.letter] = replace(pin, preview=None, problem="")
                work = partial(run_beside, self._latest.get(pin.letter, pin), live)
                title = f"Running {pin.model_name}"
                self._runs[pin.letter].run(place, work, subject=subject, title=title)

    def _free_letters(self) -> list[str]:
        return [letter for letter in LETTERS if letter not in self._pins]

    def _take(self, letter: str) -> None:
        if pin := self._runs[letter].value:
            self._pins[letter] = self._latest[letter] = pin
            self.changed.emit()

    def _fail(self, letter: str, why: GatescopeError | str) -> None:
        self._pins[letter] = replace(self._pins[letter], preview=None, problem=str(why))
        self.changed.emit()
