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
ZOOM_TIP = "Show just the steps at which the gradient has not yet died away"
