"""One unit's arithmetic at one step, stage by stage."""

from gatescope.inspection.inspection import inspect_step
from gatescope.inspection.stage import Stage, by_key, format_label, paired

__all__ = ["Stage", "by_key", "format_label", "inspect_step", "paired"]
