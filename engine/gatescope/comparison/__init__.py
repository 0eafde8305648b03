"""Sets a run against another runtime's arithmetic, the native runtime, or a device's dump."""

from gatescope.checking.results import Comparison, Divergence
from gatescope.comparison.arithmetics import compare_runtimes
from gatescope.comparison.dump import DumpOptions, compare_dump
from gatescope.comparison.native import compare_native

__all__ = [
    "Comparison",
    "Divergence",
    "DumpOptions",
    "compare_dump",
    "compare_native",
    "compare_runtimes",
]
