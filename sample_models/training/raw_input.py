"""The manual's keyword and text models: `python -m sample_models.training.raw_input`.

Their features come from librosa and from plain Python, never from Gatescope.
"""

import json
import tempfile
from pathlib import Path

import librosa
import numpy as np
import soundfile
import torch
from scipy.signal import lfilter
from torch import nn

from sample_models.training.networks import lstm, train
from sample_models.training.tasks import UNSCORED, Task

FOLDER = Path(__file__).parents[1]
FILE_RATE, MODEL_RATE, SECONDS = 44100, 16000, 0.4

#: Each word as the first two formants of the vowels that it glides through, in Hz.
_AH, _EE, _OO = (730, 1090), (290, 2250), (320, 850)
WORDS = {"eye": (_AH, _AH, _EE), "wow": (_OO, _AH, _OO), "you": (_EE, _OO, _OO)}

THINGS = ("film", "food", "book", "room", "service", "music")
PRAISE = ("good", "great", "lovely", "fun", "excellent")
BLAME = ("bad", "awful", "dull", "poor", "terrible")
VOCABULARY = ("<pad>", "<unk>", "the", "this", "was", "is", "not", "very", "really", "but")
VOCABULARY += (*THINGS, *PRAISE, *BLAME)
LENGTH = 14


def spoken(word: str, rng: np.random.Generator) -> np.ndarray:
    """A buzz through two moving resonances, in noise."""
    count = int(FILE_RATE * rng.uniform(0.25, 0.35))
    pitch = rng.uniform(100, 220) * np.linspace(1.1, 0.9, count)
    wave = np.cumsum(pitch / FILE_RATE) % 1 - 0.5
    for targets in np.transpose(WORDS[word]) * rng.uniform(0.85, 1.15, (2, 1)):
        state, parts = np.zeros(2), np.array_split(wave, 30)
        for k, hertz in enumerate(np.interp(np.linspace(0, 2, 30), range(3), targets)):
            poles = [1, -2 * 0.992 * np.cos(2 * np.pi * hertz / FILE_RATE), 0.992**2]
            parts[k], state = lfilter([sum(poles)], poles, parts[k], zi=state)
        wave = np.concatenate(parts)
    wave *= np.hanning(count) ** 0.5 * rng.uniform(0.2, 0.8) / np.abs(wave).max()
    return wave + rng.normal(0, rng.uniform(0.002, 0.02), count)


def mfccs(path: Path) -> np.ndarray:
    wave, _ = librosa.load(path, sr=MODEL_RATE)
    wave = librosa.util.fix_length(wave, size=round(SECONDS * MODEL_RATE))
    settings = {"n_mfcc": 13, "n_fft": 512, "hop_length": 160, "n_mels": 40}
    return librosa.feature.mfcc(y=wave, sr=MODEL_RATE, **settings).T


def recorded(folder: Path, each: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Write WAV files into a folder for each word, and give their features and classes."""
    paths = [folder / word / f"{number}.wav" for word in WORDS for number in range(each)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, spoken(path.parent.name, rng), FILE_RATE)
    return np.array([mfccs(path) for path in paths]), np.arange(len(WORDS)).repeat(each)


def save(network: nn.Module, task: Task, port: str, name: str) -> None:
    x, labels = task.test
    names = {"input_names": [port], "output_names": ["logits"]}
    torch.onnx.export(network, torch.from_numpy(x[:1]), FOLDER / name, dynamo=False, **names)
    logits = network(torch.from_numpy(x)).numpy()
    print(f"{name}: accuracy {np.mean(logits.argmax(1) == labels):.1%}; first logits {logits[0]}")


def keywords() -> None:
    rng = np.random.default_rng(0)
    test, test_labels = recorded(FOLDER / "keywords", 3, rng)
    with tempfile.TemporaryDirectory() as folder:
        x, labels = recorded(Path(folder), 100, rng)
    mean, scale = (np.round(np.float64(v), 3) for v in (x.mean((0, 1)), x.std((0, 1))))
    scaler = {"mean": mean.tolist(), "scale": scale.tolist()}
    (FOLDER / "keywords_scaler.json").write_text(json.dumps(scaler) + "\n")
    x, test = (np.float32((each - mean) / scale) for each in (x, test))

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.integers(len(x), size=count)
        return x[chosen], labels[chosen]

    task = Task("keywords", len(WORDS), draw, (test, test_labels))
    save(train(lstm(13, 16, (1, 3)), task, 300), task, "mfcc", "keywords_lstm.onnx")


class Reader(nn.Module):
    """An embedding and an LSTM, in the place of a `Classifier`'s recurrent layer."""

    proj_size, hidden_size = 0, 12

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(VOCABULARY), 8)
        self.lstm = lstm(8, self.hidden_size, (1, 3))

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, object]:
        return self.lstm(self.embedding(ids))


def reviews() -> None:
    """Is a review for or against? "not" turns a word round, and the clause after "but" decides."""
    rng = np.random.default_rng(0)

    def clause() -> tuple[list[str], int]:
        is_praise, is_negated = rng.random(2) < (0.5, 0.3)
        words = [rng.choice(["the", "this"]), rng.choice([*THINGS, "<unk>"])]
        words += [rng.choice(["was", "is"]), *["not"] * int(is_negated)]
        words += [*rng.choice(["very", "really"], rng.integers(2))]
        return [*words, rng.choice(PRAISE if is_praise else BLAME)], int(is_praise != is_negated)

    def ids(words: list[str]) -> list[int]:
        return [VOCABULARY.index(word) for word in words] + [0] * (LENGTH - len(words))

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        """Every step from a clause's last word on has that clause's class, until the next one."""
        x, y = np.zeros((count, LENGTH), np.int64), np.full((count, LENGTH), UNSCORED)
        for row in range(count):
            words, label = clause()
            y[row, len(words) - 1 :] = label
            if rng.random() < 0.5:
                y[row, len(words) :] = UNSCORED
                more, label = clause()
                words += ["but", *more]
                y[row, len(words) - 1 :] = label
            x[row] = ids(words)
        return x, y

    x, y = draw(200)
    x[0], y[0] = (
        ids(["the", "room", "was", "lovely", "but", "the", "food", "was", "not", "good"]),
        0,
    )
    task = Task("reviews", 2, draw, (x, y[:, -1]))
    (FOLDER / "reviews_vocabulary.txt").write_text("\n".join(VOCABULARY) + "\n")
    save(train(Reader(), task, 600, rate=0.02), task, "words", "reviews_lstm.onnx")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for recipe in (keywords, reviews):
        torch.manual_seed(0)
        recipe()
