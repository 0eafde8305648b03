"""What the builders share: their command line, seeded choices, and a case's files."""

import argparse
import json
import random
import shutil
from pathlib import Path

import numpy as np


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)

    def pick(self, *choices):
        return self.choice(choices)

    def chance(self, share=0.5):
        return self.random() < share

    def noise(self, *shape, size=1.0):
        return np.asarray(self.numbers.normal(0, size, shape), np.float32)


def build_all(framework, build):
    """`build(dice, folder)` saves a model and gives (file, inputs, outputs, facts for the case).

    A draw that the framework itself rejects is counted and left out.
    """
    parser = argparse.ArgumentParser(description=f"Build random {framework} models.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    rejected = 0
    for seed in range(options.first, options.first + options.count):
        folder = options.folder / f"{framework}-{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            file, inputs, outputs, facts = build(Dice(seed), folder)
            if not all(np.isfinite(output).all() for output in outputs):
                raise ValueError("an output is not finite")
        except Exception as error:
            rejected += 1
            print(f"{folder.name}: {type(error).__name__}: {' '.join(str(error).split())[:150]}")
            shutil.rmtree(folder)
            continue
        np.savez(folder / "input.npz", **inputs)
        np.savez(folder / "expected.npz", *outputs)
        case = {"framework": framework, "model": file.name, **facts}
        (folder / "case.json").write_text(json.dumps(case))
    print(f"{framework}: built {options.count - rejected}; the framework rejected {rejected}")
