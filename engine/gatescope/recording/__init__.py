"""A layer's run on one sequence, in two arithmetics, ready to be drawn at any zoom."""

from gatescope.recording.ordering import Ordering, unit_orders
from gatescope.recording.recording import Reading, Recording
from gatescope.recording.search import Condition, ErrorAbove, Hit, Passes, Saturates, find
from gatescope.recording.summary import Measure, Pooled, Quantity, Summary, Window
from gatescope.recording.track import Track

__all__ = [
    "Condition",
    "ErrorAbove",
    "Hit",
    "Measure",
    "Ordering",
    "Passes",
    "Pooled",
    "Quantity",
    "Reading",
    "Recording",
    "Saturates",
    "Summary",
    "Track",
    "Window",
    "find",
    "unit_orders",
]
