"""The declared dependencies are those that are imported, and the constraints fit them."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
DECLARED = {canonicalize_name(r.name): r for r in map(Requirement, PROJECT["dependencies"])}
#: Ours, an optional extra, and those that ONNX and PySide6 bring along in a matching version.
UNDECLARED = {"gatescope", "gatescope_app", "tflite_micro", "google", "shiboken6"}


def test_what_is_imported_is_declared_and_nothing_else():
    sources = (
        p.read_text("utf-8") for top in ("engine", "app") for p in ROOT.glob(f"{top}/**/*.py")
    )
    statement = r"(?m)^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )"
    modules = {"".join(names) for text in sources for names in re.findall(statement, text)}
    owners = packages_distributions()
    outside = modules - UNDECLARED - sys.stdlib_module_names
    assert {canonicalize_name(o) for module in outside for o in owners[module]} == set(DECLARED)


@pytest.mark.parametrize("name", ["numba", "llvmlite", "pyqtgraph", "ai-edge-litert"])
def test_a_library_whose_internals_matter_has_an_upper_bound(name):
    assert "<" in {bound.operator for bound in DECLARED[name].specifier}


def test_the_constraints_are_plain_versions_within_the_bounds():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [re.fullmatch(r"([\w-]+)==([\w.]+)( ; [^/@]+)?", s) for s in lines if s[0] != "#"]
    assert all(pins)
    assert DECLARED.keys() <= {pin[1] for pin in pins}
    assert all(pin[2] in DECLARED[pin[1]].specifier for pin in pins if pin[1] in DECLARED)
