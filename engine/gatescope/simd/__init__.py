"""A tracing compiler from Python to SIMD code, on Numba and LLVM. The guide is docs/kernels.md.

Import from this package, never from its modules. Numba fails if a second thread reaches into it
while the first is importing it, and Python's lock on this package makes the second one wait.
"""

import numba  # noqa: F401  (unlike its submodules, it waits if other code is importing it)

from gatescope.simd import ops
from gatescope.simd.alignment import aligned, aligned_copy
from gatescope.simd.compiler import kernel, traced, with_fixed_types
from gatescope.simd.control_flow import Variable, rarely, span, when
from gatescope.simd.ops import LANES, REGISTERS
from gatescope.simd.tracing import Data, Memory, Number, Operand, TracingError, Vector, quotient

__all__ = [
    "LANES",
    "REGISTERS",
    "Data",
    "Memory",
    "Number",
    "Operand",
    "TracingError",
    "Variable",
    "Vector",
    "aligned",
    "aligned_copy",
    "kernel",
    "ops",
    "quotient",
    "rarely",
    "span",
    "traced",
    "when",
    "with_fixed_types",
]
