"""The Memory view's choices: each value's text and tooltip."""

SUBJECTS = {
    "unit": ("Unit", "The selected unit's output at the cursor, or its cell if that is selected"),
    "class": ("Class", "A class's score at the cursor, before any softmax or sigmoid"),
    "output": (
        "Whole output",
        "The length of the layer's output at the cursor, which does not depend on how a model "
        "numbers its units",
    ),
}
LOG_TIP = "Colour the maps by the gradient's size on a log scale, so that faint steps show"
_SIZE = (
    "The gradient's size by one step's whole {}, on a log axis. “Steps over 1%” is the furthest "
    "distance at which it still has a hundredth of its peak."
)
#: By each lane's name. A lesson's `lanes` chooses among these, "input" and "half-life".
LANE_TIPS = {
    "influence": "The gradient by each feature of each step: how fast the value would rise "
    "with that feature there.",
    "by input": _SIZE.format("input"),
    "by state": _SIZE.format("state, which is an LSTM's cell or another cell's output")
    + " A step is marked where a clip, a clamp or a probe stops a tenth of it or more.",
    "carried by": "The gradient by each unit's state at each step: which units hold the memory.",
}
