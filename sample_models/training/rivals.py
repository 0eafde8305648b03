"""Cells trained against one another: `python -m sample_models.training.rivals [TASK ...]`.

Rivals get the same data, units, updates, rate and seeds. The first seed's network is saved,
however it did.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sample_models.training import tasks
from sample_models.training.networks import NormalizedLSTM, gru, lstm, to_onnx, train
from sample_models.training.tasks import Task

FOLDER = Path(__file__).parents[1]
SEEDS, RATE = range(5), 0.02


def enter(
    name: str,
    cell: Callable[[], nn.Module],
    make: Callable[[], Task],
    updates: int,
    saved: bool = True,
) -> None:
    """Train with each seed, and print the accuracies."""
    scores = []
    for seed in SEEDS:
        torch.manual_seed(seed)
        task = make()
        network, x = train(cell(), task, updates, RATE), torch.from_numpy(task.test[0])
        if saved and seed == SEEDS[0]:
            logits = to_onnx(network, x, FOLDER / f"{name}.onnx", task.name)
        else:
            logits = network(x).numpy()
        scores.append(f"{np.mean(logits.argmax(1) == task.test[1]):.1%}")
    print(f"{name}, {x.shape[1]} steps: {', '.join(scores)}", flush=True)


def save_input(name: str, task: Task) -> None:
    np.save(FOLDER / f"{name}.npy", task.test[0])
    np.save(FOLDER / f"{name}_labels.npy", task.test[1].astype(np.uint8))


def long_recall() -> None:
    rnn, longer = partial(nn.RNN, 3, 8, batch_first=True), partial(tasks.recall, 200)
    enter("recall_rnn", rnn, tasks.recall, 400, saved=False)  # it often copes with 60 steps
    save_input("long_recall", longer())
    enter("long_recall_rnn", rnn, longer, 400)
    enter("long_recall_gru", partial(gru, 3, 8, (2, 5)), longer, 400)
    enter("long_recall_lstm", partial(lstm, 3, 8, (2, 5)), longer, 400)


def melodies() -> None:
    save_input("melodies", tasks.melodies())
    plain = partial(lstm, 6, 16, (0, 2))
    enter("melodies_lstm", plain, tasks.melodies, 400)
    enter("melodies_norm_lstm", lambda: NormalizedLSTM(plain()), tasks.melodies, 400)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or ("long_recall", "melodies"):
        {"long_recall": long_recall, "melodies": melodies}[name]()
