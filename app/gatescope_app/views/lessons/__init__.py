"""Guided lessons and presentation mode: the Learn menu."""
