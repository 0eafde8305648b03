"""The optional acceptance material in a `shared` folder beside the checkout."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
ABSENT = "the acceptance material in ../shared is absent"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=ABSENT)


def shared_paths(pattern, keep=lambda path: True):
    """Test parameters for the matching paths. Only the absence of the whole folder skips."""
    if not SHARED.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=ABSENT), id="absent")]
    paths = [path for path in sorted(SHARED.glob(pattern)) if keep(path)]
    if not paths:  # pytest would skip a test without parameters
        pytest.fail(f"../shared holds no case that matches {pattern}")
    return [pytest.param(path, id=path.stem) for path in paths]


def read_case(folder):
    return json.loads((folder / "case.json").read_text())
