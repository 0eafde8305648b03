"""Compares Gatescope with the frameworks on built models. Exits 1 on a wrong number or a crash."""

import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import gatescope
from gatescope.errors import GatescopeError

TOLERANCE = 2e-4  # of the largest expected value, or of 1
REFUSING = re.compile("cannot run|is not shown|not describe")


def outcome(folder, case):
    """One of "matched", "refused", "wrong" and "crashed", and the reason."""
    with np.load(folder / "input.npz") as given, np.load(folder / "expected.npz") as results:
        inputs, expected = dict(given), list(results.values())
    try:
        model = gatescope.load(folder / case["model"], case.get("assume"))
        if refusals := list(filter(REFUSING.search, model.notes)):
            return "refused", refusals[0]
        trace = gatescope.Session(model, input=inputs if len(inputs) > 1 else inputs["x"]).run()
    except GatescopeError as error:
        return "refused", str(error).removeprefix(f"{folder / case['model']}: ")
    except Exception as error:
        return "crashed", repr(error)
    for k, wanted in enumerate(expected):
        found = trace.get(f"model_output{k}", np.empty(0))
        if found.shape != wanted.shape:
            return "wrong", f"output {k} has the shape {found.shape}, not {wanted.shape}"
        error = np.abs(found - wanted).max(initial=0) / np.abs(wanted).max(initial=1)
        if not error <= TOLERANCE:
            return "wrong", f"output {k} is off by {error:.2g}"
    return "matched", ""


def main(folders):
    counts, reasons = defaultdict(Counter), Counter()
    for path in sorted(path for folder in folders for path in Path(folder).rglob("case.json")):
        case = json.loads(path.read_text())
        word, reason = outcome(path.parent, case)
        counts[case["framework"]][word] += 1
        if word == "refused":
            reasons[case["framework"], re.sub(r"'[^']*' \(", "(", reason)[:200]] += 1
        if word != "matched":
            print(f"{path.parent.name} {word}: {reason[:300]} {case['about']}", flush=True)
    for (framework, reason), count in reasons.most_common(10):
        print(f"{count:4} {framework}: {reason}")
    for framework, own in counts.items():
        print(framework, dict(own))
    return int(any(own["wrong"] or own["crashed"] for own in counts.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
