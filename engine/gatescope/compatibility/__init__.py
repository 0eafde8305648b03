"""Where a layer will run, and which known defects of the runtimes touch it. Nothing is run."""

from gatescope.compatibility.findings import defects_in, forgotten_state, static_findings
from gatescope.compatibility.support import Support, support_of

__all__ = ["Support", "defects_in", "forgotten_state", "static_findings", "support_of"]
