"""What users should know about a spelled-out layer's own arithmetic."""

from gatescope.findings import Finding, Place
from gatescope.layers import Layer
from gatescope.recognition.own_operators import OwnOperatorsPlan


def narrow_cell_finding(layer: Layer) -> Finding | None:
    """The finding for an LSTM whose own operators keep the cell state in 8 bits."""
    plans = layer.own_operators() if layer.own_operators else ()
    steps = [taps for plan in plans if isinstance(plan, OwnOperatorsPlan) for taps in plan.taps]
    formats = [taps["cell"].format for taps in steps if "cell" in taps]
    scales = [found.scale for found in formats if found is not None and found.bits <= 8]
    if not scales:
        return None
    return Finding(
        "8-bit-cell-state",
        "warning",
        layer.index,
        f"The cell state is kept in 8 bits, in steps of up to {max(scales):.3g}, so smaller "
        "updates are lost and rounding errors build up over time.",
        "Export the layer as a fused int8 LSTM, whose cell state has 16 bits, or convert the "
        "model with 16-bit activations.",
        place=Place("error", signal="cell"),
    )
