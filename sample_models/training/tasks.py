"""The tasks that the samples solve. Sequences are [sequence, time, feature]."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

#: Sequences and their classes: one for each sequence, or one for each step.
Examples = tuple[np.ndarray, np.ndarray]
UNSCORED = -100  # the class that PyTorch's loss skips


@dataclass(frozen=True)
class Task:
    name: str
    classes: int
    draw: Callable[[int], Examples]  # a fresh training batch of this size
    test: Examples  # ships as the sample's input; never trained or calibrated on

    @property
    def shape(self) -> tuple[int, ...]:
        return self.test[0].shape[1:]


def _read_aeon(name: str, split: str) -> tuple[list[np.ndarray], np.ndarray]:
    folder = Path(find_spec("aeon").origin).parent / "datasets" / "data" / name
    header, body = (folder / f"{name}_{split}.ts").read_text().split("@data")
    classes = header.split("@classLabel true")[1].split()
    rows = [line.split(":") for line in body.split()]
    series = [np.array([part.split(",") for part in row[:-1]], np.float32).T for row in rows]
    return series, np.array([classes.index(row[-1]) for row in rows])


def _drawing(x: np.ndarray, y: np.ndarray, noise: float) -> Callable[[int], Examples]:
    rng = np.random.default_rng(0)

    def draw(count: int) -> Examples:
        chosen = rng.integers(len(x), size=count)
        return x[chosen] + rng.normal(0, noise, x[chosen].shape).astype(np.float32), y[chosen]

    return draw


def _last_labels(x: np.ndarray, y: np.ndarray) -> Examples:
    return x, y[:, -1]


def motions() -> Task:
    """Name the activity that a smart watch last recorded, as the wearer changes activity."""
    rng = np.random.default_rng(0)
    (train, train_y), (test, test_y) = (_read_aeon("BasicMotions", s) for s in ("TRAIN", "TEST"))
    spread = 2 * np.std(train, axis=(0, 1))
    train, test = np.array(train) / spread, np.array(test) / spread

    def splice(x: np.ndarray, y: np.ndarray, sources: np.ndarray) -> Examples:
        cuts = rng.integers([20, 55], [40, 70], (len(sources), 2))
        part = (np.arange(100)[None, :, None] >= cuts[:, None]).sum(2)
        owner = np.take_along_axis(sources, part, 1)
        time = (np.arange(100) + rng.integers(100, size=(len(sources), 1))) % 100
        return x[owner, time], y[owner]

    def draw(count: int) -> Examples:
        sources = rng.integers(len(train), size=(count, 3))
        sources[: count // 4] = sources[: count // 4, :1]
        x, y = splice(train, train_y, sources)
        return (x * rng.uniform(0.8, 1.2, (count, 1, 6))).astype(np.float32), y

    sources = rng.integers(len(test), size=(40, 3))
    sources[0] = 22, 3, 12  # the window opens on walking, then standing, then running
    x, y = splice(test, test_y, sources)
    return Task("motions", 4, draw, (np.concatenate([x, test]), np.append(y[:, -1], test_y)))


def vowels() -> Task:
    """Tell nine speakers apart. Utterances are padded in front to 29 frames."""

    def padded(split: str) -> Examples:
        series, labels = _read_aeon("JapaneseVowels", split)
        return np.array([np.pad(x, ((29 - len(x), 0), (0, 0))) for x in series]), labels

    return Task("vowels", 9, _drawing(*padded("TRAIN"), noise=0.08), padded("TEST"))


def digits() -> Task:
    """Read a handwritten digit of 8 by 8 pixels, a row a step."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    x, y = (data.images[order] / 16).astype(np.float32), data.target[order]
    return Task("digits", 10, _drawing(x[500:], y[500:], noise=0.05), (x[:500], y[:500]))


def turnstile() -> Task:
    """People enter a room, then leave. Is it empty at the end, or are about 6 or 12 left?"""
    rng = np.random.default_rng(0)

    def draw(count: int) -> Examples:
        left = rng.integers(3, size=count)
        x = np.zeros((count, 120, 2), np.float32)
        for sequence, label in zip(x, left, strict=True):
            staying = 6 * label + (rng.integers(-1, 2) if label else 0)
            leaving = int(min(2 + rng.exponential(16), 46))
            sequence[rng.choice(60, leaving + staying, replace=False), 0] = 1
            sequence[60 + rng.choice(60, leaving, replace=False), 1] = 1
        inside = np.cumsum(x[..., 0] - x[..., 1], axis=1)
        return x, np.digitize(inside, [2.5, 9])

    return Task("turnstile", 3, draw, _last_labels(*draw(200)))


def recall(steps: int = 60) -> Task:
    """One of three cues shows early on. Name it after the noise that fills the other steps."""
    rng = np.random.default_rng(0)

    def draw(count: int) -> Examples:
        cue = rng.integers(3, size=count)
        x = rng.normal(0, 0.15, (count, steps, 3)).astype(np.float32)
        start = rng.integers(4, 10, (count, 1))
        x[np.arange(count)[:, None], start + np.arange(3), cue[:, None]] += 1
        return x, np.where(np.arange(steps) > start, cue[:, None], UNSCORED)

    return Task("recall", 3, draw, _last_labels(*draw(60)))


def melodies() -> Task:
    """Does a tune of three notes rise, fall, peak or dip? Its loudness is anywhere in 80 dB."""
    rng, shapes = np.random.default_rng(0), np.array([[0, 1, 2], [2, 1, 0], [0, 2, 1], [2, 0, 1]])

    def draw(count: int) -> Examples:
        shape = rng.integers(4, size=count)
        pitches = np.sort(rng.random((count, 6)).argsort(1)[:, :3], 1)
        changes = rng.integers([4, 11], [8, 15], (count, 2))
        note = (np.arange(18)[None, :, None] >= changes[:, None]).sum(2)
        band = np.take_along_axis(np.take_along_axis(pitches, shapes[shape], 1), note, 1)
        x = np.eye(6)[band] + rng.normal(0, 0.1, (count, 18, 6))
        return (x * 10 ** rng.uniform(0, 4, (count, 1, 1))).astype(np.float32), shape

    return Task("melodies", 4, draw, draw(200))
