"""What is wrong, in the few words that head a finding."""

from gatescope.findings import Finding
from gatescope.util.text import words

#: The other codes, all of the runtimes' defects, read as headings themselves.
_HEADINGS = {
    "8-bit-cell-state": "The cell has only 8 bits",
    "bias-scale-mismatch": "A bias has the wrong scale",
    "cell-clip-assumed-trained": "A clip cuts the cell",
    "cell-range-too-narrow": "The cell's range is too narrow",
    "cell-runs-away": "A cell grows without bound",
    "cell-scale-too-coarse": "The cell's scale is too coarse",
    "conversion-activation": "An activation differs from the source",
    "conversion-after-layers": "The graphs differ after the layers",
    "conversion-before-layers": "The graphs differ before a layer",
    "conversion-bias": "A bias differs from the source",
    "conversion-cell-variant": "The cell differs from the source",
    "conversion-direction": "A layer runs the wrong way",
    "conversion-gate-order": "The gates are out of order",
    "conversion-layout": "The axes are mixed up",
    "conversion-weights": "The weights differ from the source",
    "converter-cell-clip": "The converter's clip cuts the cell",
    "data-outside-range": "The data lies outside a range",
    "dead-units": "Some units never move",
    "edit-changes-model": "Your edits change the model",
    "error-grows-with-time": "The error grows with time",
    "gate-sums-clamped": "The gates' sums are clamped",
    "harmful-cell-clip": "A clip cuts the cell",
    "input-constant": "The input never changes",
    "input-out-of-scale": "The input is out of scale",
    "layer-ruined": "A layer is ruined",
    "range-wasted": "A range is far too wide",
    "state-needs-reset": "The runtime keeps the state",
    "state-not-reset": "The state is not reset",
    "stuck-units": "Some gates are stuck",
    "unexplained-error": "Much of the error is unexplained",
    "weights-too-coarse": "The weights are too coarse",
    # Defects whose codes do not:
    "activation-none-stale": "The runtime reads stale memory",
    "activation-none-uses-candidate": "The output comes from the candidate",
    "candidate-sigmoid": "The candidate gets a sigmoid",
    "cell-scale-constant-output": "This cell scale gives a constant",
    "cifg-needs-aux-weights": "CIFG needs auxiliary weights",
    "hybrid-in-micro": "TFLite Micro cannot run hybrid layers",
    "hybrid-weight-minus-128": "A weight of −128 is misread",
    "peephole-wrong-units": "Peepholes reach the wrong units",
    "rnn-relu1-aborts": "The runtime aborts on this RNN",
    "weight-zero-point": "The weights' zero points are ignored",
}
#: A smaller cost would read as 0.0 dB.
_LEAST_COST_DB = 0.05


def heading_of(finding: Finding) -> str:
    return _HEADINGS.get(finding.code) or words(finding.code.replace("-", " "))


def cost_of(finding: Finding) -> str:
    """As in "costs 19.2 dB"; empty where none was measured, or the message has other figures."""
    if finding.cost_db is None or finding.cost_db < _LEAST_COST_DB:
        return ""
    if " dB" in finding.message.replace(f"costs {finding.cost_db:.1f} dB", ""):
        return ""
    return f"costs {finding.cost_db:.1f} dB" + ", simulated" * ("simulation" in finding.message)
