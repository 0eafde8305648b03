"""The character model: `python -m sample_models.training.characters`.

It learns only to predict the next character. Nothing tells a unit what to stand for.
"""

import json
import random
import string
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sample_models.training.networks import fit, lstm, to_onnx

FOLDER = Path(__file__).parents[1]
VOCABULARY = (*string.ascii_lowercase, *' \n",.()', "<unk>")
UNITS, UPDATES, SPARSITY = 48, 3500, 0.5
WIDTH, DEEPEST = 40, 3  # a line ends at its first space past this width

NOUNS = ("cat", "dog", "fox", "owl", "king", "queen", "baker", "judge", "wizard", "child", "maid")
ADJECTIVES = ("old", "young", "quick", "lazy", "small", "brave", "grey", "wise", "jolly", "proud")
VERBS = ("saw", "met", "liked", "chased", "found", "helped", "called", "fed", "woke", "heard")
SAYING = ("said", "asked", "cried", "wrote", "sang")


def _thing(rng: random.Random, depth: int, may_quote: bool) -> str:
    """The same words stand inside and outside quotes and brackets, so only memory tells."""
    if may_quote and rng.random() < 0.3:
        return f'"{_thing(rng, depth, False)}"'
    words = [rng.choice(["the", "a"]), *rng.sample(ADJECTIVES, rng.random() < 0.4)]
    words.append(rng.choice(NOUNS))
    if depth < DEEPEST and rng.random() < (0.25, 0.45, 0.4)[depth]:
        words.append(f"({rng.choice(['who', 'that'])} {_deeds(rng, depth + 1, may_quote)})")
    return " ".join(words)


def _deeds(rng: random.Random, depth: int, may_quote: bool) -> str:
    count = 1 + (rng.random() < 0.25)
    return " and ".join(
        f"{rng.choice(VERBS)} {_thing(rng, depth, may_quote)}" for _ in range(count)
    )


def _sentence(rng: random.Random) -> str:
    if rng.random() < 0.75:
        return f"{_thing(rng, 0, True)} {_deeds(rng, 0, True)}."
    speech = f"{_thing(rng, DEEPEST, False)} {_deeds(rng, 0, False)}"
    return f'{_thing(rng, DEEPEST, False)} {rng.choice(SAYING)}, "{speech}".'


def passage(rng: random.Random, length: int) -> str:
    """Whole sentences in wrapped lines, of at least this many characters."""
    text, column = "", 0
    while len(text) < length:
        for word in _sentence(rng).split():
            column += len(word) + 1
            text += word + ("\n" if column > WIDTH else " ")
            column *= column <= WIDTH
    return text


def ids(text: str) -> np.ndarray:
    return np.array([VOCABULARY.index(character) for character in text])


def one_hot(numbers: np.ndarray) -> Tensor:
    return torch.eye(len(VOCABULARY))[torch.from_numpy(numbers)]


class Predictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = lstm(len(VOCABULARY), UNITS, (-1, 4))
        self.head = nn.Linear(UNITS, len(VOCABULARY))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


def trained() -> Predictor:
    rng, network = random.Random(0), Predictor()
    passages = np.array([ids(passage(rng, 201)[:201]) for _ in range(20_000)])
    # Only what follows a word takes a long memory, so it counts for more than spelling.
    weights = torch.tensor([1.0 if token.isalpha() else 10.0 for token in VOCABULARY])

    def loss() -> Tensor:
        batch = passages[torch.randint(len(passages), (16,))]
        # A few letters are hidden, so that the model reads on past what it does not know.
        is_hidden = (batch < 26) & (torch.rand(batch.shape) < 0.01).numpy()
        logits = network(one_hot(np.where(is_hidden, len(VOCABULARY) - 1, batch)[:, :-1]))
        error = nn.functional.cross_entropy(logits.mT, torch.from_numpy(batch[:, 1:]), weights)
        # Small weights are pushed to zero, which leaves each job to few units.
        return error + SPARSITY * network.lstm.weight_hh_l0.abs().mean()

    return fit(network, loss, UPDATES, rate=0.02)


def main() -> None:
    network, rng = trained(), random.Random(1)
    texts = [passage(rng, 601)[:601] for _ in range(12)]
    (FOLDER / "characters").mkdir(exist_ok=True)
    for number, text in enumerate(texts):
        (FOLDER / "characters" / f"{number:02}.txt").write_text(text[:-1], newline="\n")
    (FOLDER / "characters_vocabulary.json").write_text(json.dumps(VOCABULARY) + "\n")
    numbers = np.array([ids(text) for text in texts])
    np.save(FOLDER / "characters_labels.npy", numbers[:, 1:].astype(np.uint8))
    x = one_hot(numbers[:, :-1])
    logits = to_onnx(network, x, FOLDER / "characters_lstm.onnx", "characters")
    print(f"characters_lstm.onnx: accuracy {np.mean(logits.argmax(2) == numbers[:, 1:]):.1%}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    main()
