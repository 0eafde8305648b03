"""Searches for edits that bring a quantized model's output closer to its reference."""

from gatescope.tuning.procedure import Repair, Tuning, starting_points, tune
from gatescope.tuning.search import Trial

__all__ = ["Repair", "Trial", "Tuning", "starting_points", "tune"]
