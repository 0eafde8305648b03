"""Undo and redo, as snapshots."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_STEPS = 200


@dataclass(frozen=True)
class _Step(Generic[T]):
    snapshot: T
    title: str


class History(Generic[T]):
    def __init__(self) -> None:
        self._past: deque[_Step[T]] = deque(maxlen=MAX_STEPS)
        self._future: list[_Step[T]] = []
        self._is_dragging = False

    @property
    def undo_title(self) -> str | None:
        return self._past[-1].title if self._past else None

    @property
    def redo_title(self) -> str | None:
        return self._future[-1].title if self._future else None

    def record(self, before: T, title: str, dragging: bool = False) -> None:
        """Note the state that a change leaves. A drag's changes make one step until `end_drag`."""
        if not (dragging and self._is_dragging):
            self._past.append(_Step(before, title))
        self._future.clear()
        self._is_dragging = dragging

    def end_drag(self) -> None:
        self._is_dragging = False

    def withdraw(self, present: T) -> None:
        """Forget the last step if it has been taken back, so that it leads from `present`."""
        if self._past and self._past[-1].snapshot == present:
            self._past.pop()
            self.end_drag()

    def undo(self, present: T) -> T:
        self.end_drag()
        step = self._past.pop()
        self._future.append(_Step(present, step.title))
        return step.snapshot

    def redo(self, present: T) -> T:
        step = self._future.pop()
        self._past.append(_Step(present, step.title))
        return step.snapshot
