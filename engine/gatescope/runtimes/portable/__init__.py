"""Portable cells: their operators, translated into the kernel's instructions and run."""
